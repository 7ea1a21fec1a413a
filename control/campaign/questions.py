"""Requests for proposals, checked and with their defaults filled in from the log."""

from collections.abc import Mapping, Sequence

from nextshot.control import checks
from nextshot.control.goals.goal import checked_goal
from nextshot.control.log.entries import Answer, Question, RecordedShot
from nextshot.control.log.recording import same_settings
from nextshot.control.log.staleness import staleness
from nextshot.control.log.state import State
from nextshot.control.wording import decimals
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import TIMING
from nextshot.data_pipeline.errors import InputError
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
) -> Question:
    shot, day = shot_and_day(state, shot, day)
    if shots_left is None:
        shots_left = state.shots_left(day)
    return Question(
        origin="optimizer",
        shot=shot,
        day=day,
        settings=checks.context(device, context),
        shots_left=checks.shot_count("shots_left", shots_left),
        exploration=checks.exploration(exploration),
        chance=_chance(device, state, chance),
        knot_times=checks.knot_times(device, knots),
    )


def _chance(device: Device, state: State, chance: float | None) -> float | None:
    """None stands for the goal's own."""
    goal = state.setup.goal
    return None if checked_goal(device, goal, None, None, chance) == goal else chance


def default_settings(device: Device, state: State) -> dict[str, float]:
    """Each setting of the newest proposal, or else of the last shot, or else of the reference."""
    reference = state.setup.scenario.reference_info
    measured = reference.settings if reference else {}
    settings = {
        name: device.settings[name].nearest(round(value, decimals(device, name)))
        for name, value in measured.items()
    }
    settings |= {n: t for n, t in state.setup.usual().items() if n in TIMING} | state.last_settings
    if (newest := state.newest_proposal) is not None:
        answer = state.answers[newest]
        if answer.question.role != "control" or newest not in state.ran:
            settings |= answer.plan.settings
    return settings


def usual_settings(device: Device, state: State) -> dict[str, float]:
    """Those of the newest optimized proposal or shot, to which other shots are compared."""
    spans = {name: spec.range for name, spec in device.settings.items()} | state.setup.limits
    settings = {name: sum(span) / 2 for name, span in spans.items()}
    if reference := state.setup.scenario.reference_info:
        settings |= {
            n: round(value, decimals(device, n)) for n, value in reference.settings.items()
        }
    settings |= {name: time for name, time in state.setup.usual().items() if name in TIMING}
    for entry in state.entries:
        if isinstance(body := entry.body, Answer) and body.question.role == "optimized":
            settings |= body.plan.settings
        elif isinstance(body, RecordedShot) and body.role == "optimized" and not body.proposal:
            settings |= body.settings
    return settings


def for_edit(device: Device, state: State, settings: Mapping[str, float]) -> Question:
    """An edit that changes nothing of a proposal that still holds is that proposal."""
    shot, day = _coming_shot(state)
    given = checks.settings(device, settings)
    filled = whole_settings(device, default_settings(device, state) | given)
    if (number := state.on_the_table) is not None:
        answer = state.answers[number]
        unchanged = (answer.plan.settings, answer.question.shot) == (filled, shot)
        if unchanged and not staleness(device, state, answer.basis):
            return answer.question
    left = state.shots_left(day)
    # It takes the place of a queued shot that is on the table, and so its role.
    coming = state.coming if state.on_the_table else None
    purpose = coming.model_dump(include={"role", "queued"}) if coming else {}
    return Question(origin="edit", shot=shot, day=day, settings=filled, shots_left=left, **purpose)


def for_repeat(device: Device, state: State) -> Question:
    """The last shot's plan if it ran that, or else what it delivered."""
    known = [r for r in state.shots if r.fired and complete_settings(device, r.settings)]
    if not known:
        raise InputError("There is no shot to repeat yet. Record one, with its settings.")
    last, knots = known[-1], []
    settings = whole_settings(device, last.settings)
    if last.proposal and last.planned and same_settings(device, last.planned, last.settings):
        plan = state.answers[last.proposal].plan
        settings = plan.settings
        knots = [(time, dict(controls)) for time, controls in plan.knots]
    shot, day = _coming_shot(state)
    return Question(
        origin="repeat",
        shot=shot,
        day=day,
        settings=settings,
        shots_left=state.shots_left(day),
        knots=tuple(knots),
        role=last.role,
    )


def _coming_shot(state: State) -> tuple[int, str]:
    """An operator's own settings take the place of a proposal, and so its run day too."""
    return state.next_shot, state.coming.day if state.coming else state.run_day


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
