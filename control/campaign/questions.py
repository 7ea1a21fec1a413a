"""Requests for proposals, checked and with their defaults filled in from the log."""

from collections.abc import Mapping, Sequence
from typing import Any

from nextshot.control import checks
from nextshot.control.goals.goal import checked_goal
from nextshot.control.log import usual
from nextshot.control.log.entries import LoggedRequest
from nextshot.control.log.staleness import staleness
from nextshot.control.log.state import State
from nextshot.control.wording import digits, shots_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.models.observation import complete_settings


def for_optimizer(
    device: Device,
    state: State,
    context: Mapping[str, float],
    *,
    exploration: float | str = "balanced",
    shots_left: int | None = None,
    shot: int | None = None,
    day: str | None = None,
    knots: Sequence[float] = (),
    chance: float | None = None,
) -> LoggedRequest:
    shot, day = shot_and_day(state, shot, day)
    if shots_left is None:
        shots_left = max(1, state.shots_left(day))
    goal = state.setup.goal
    return LoggedRequest(
        origin="optimizer",
        shot=shot,
        day=day,
        settings=checks.context(device, context),
        shots_left=checks.shot_count("shots_left", shots_left),
        exploration=checks.exploration(exploration),
        chance=None if checked_goal(device, goal, None, None, chance) == goal else chance,
        knot_times=checks.knot_times(device, knots),
    )


def for_edit(device: Device, state: State, settings: Mapping[str, float]) -> LoggedRequest:
    """An edit that only retypes a proposal which still holds, as printed, is that proposal."""
    given = checks.settings(device, settings)
    filled = whole_settings(device, usual.default_settings(device, state) | given)
    proposal = state.coming_proposal if state.on_the_table else None
    if proposal and not staleness(device, state, proposal):
        planned = proposal.plan.settings
        if all(filled[n] in (v, float(digits(device, n, v))) for n, v in planned.items()):
            return proposal.question
    # It takes the place of a queued shot that is on the table, and so its role.
    purpose = proposal.question.model_dump(include={"role", "queued"}) if proposal else {}
    return _own(state, None, origin="edit", settings=filled, **purpose)


def for_repeat(device: Device, state: State, of: int | None, shot: int | None) -> LoggedRequest:
    """A shot's plan if it ran that, or else what it delivered. By default, the last good shot."""
    known = {r.shot: r for r in usual.repeatable(device, state.shots)}
    good = [record.shot for record in usual.good_shots(device, state.shots)]
    if of is None and not good:
        raise InputError("There is no shot to repeat yet. Record one, with its settings.")
    if (past := known.get(good[-1] if of is None else checks.shot_number(of, "of"))) is None:
        choices = f" Choose from {shots_text(known)}." if known else ""
        raise InputError(Parameter("of"), f" is {of}, which has no settings on record.{choices}")
    settings = whole_settings(device, usual.meant_settings(device, state, past))
    if past.role == "control":
        usual.require_runnable(device, state.setup, settings)  # or a later limit would heat it
    ran = usual.plan_behind(device, state, past)
    knots = tuple((time, dict(moved)) for time, moved in (ran.plan.knots if ran else ()))
    purpose = {"role": past.role, "repeats": past.shot}
    return _own(state, shot, origin="repeat", settings=settings, knots=knots, **purpose)


def _own(state: State, shot: int | None, **fields: Any) -> LoggedRequest:
    """An operator's own settings take the place of a proposal, and so its run day too."""
    shot, day = shot_and_day(state, shot, state.coming.day if state.coming else None)
    return LoggedRequest(shot=shot, day=day, shots_left=max(1, state.shots_left(day)), **fields)


def shot_and_day(state: State, shot: int | None, day: str | None) -> tuple[int, str]:
    return (
        state.next_shot if shot is None else checks.shot_number(shot),
        state.run_day if day is None else checks.day(day),
    )


def whole_settings(device: Device, settings: Mapping[str, float]) -> dict[str, float]:
    """Every setting, or a refusal that names those that are missing."""
    if (whole := complete_settings(device, settings)) is None:
        checks.require(device, device.settings, settings)
    return whole or {}
