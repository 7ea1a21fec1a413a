"""From the log to the advisor, and from a question to its answer."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from nextshot.control import checks
from nextshot.control.campaign import outlook as aims
from nextshot.control.campaign.bounds import narrowed, step_limits, with_aims
from nextshot.control.campaign.proposal import predicted_traces
from nextshot.control.export.plasma import rational_surfaces
from nextshot.control.goals.requirements import Requirement, parse_all, room_around
from nextshot.control.log import own_code
from nextshot.control.log.entries import Alternative, LoggedProposal, LoggedRequest, RecordedShot
from nextshot.control.log.folder import Folder
from nextshot.control.log.recording import same_settings
from nextshot.control.log.state import State
from nextshot.control.optimizers.base import (
    DEFAULT_OPTIMIZER,
    METHOD_VERSION,
    Request,
    Settings,
    checked_answer,
)
from nextshot.control.plans.access import check_predictions
from nextshot.control.plans.plan import Plan
from nextshot.control.plans.planning import envelope, make_plan, max_rates, plan_exactly
from nextshot.control.wording import (
    amount,
    label,
    quantity,
    settings_text,
    shots_text,
)
from nextshot.data_pipeline.device.freeing import TIMING
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.schema import Span
from nextshot.models.observation import Knots, Observation, departures

if TYPE_CHECKING:
    from torch import Tensor

    from nextshot.control.optimizers.default import Advisor
    from nextshot.control.optimizers.frontier import Frontier
    from nextshot.models.slow.tracking.told import Told

ALTERNATIVES = 2
TRACED_SHOTS = 32  # the latest whose traces are loaded; `Belief` looks back over 31 at most
MUCH_EARLIER = 0.2  # of the time at risk
ATTEMPTS = 6
CLOSE = 0.015  # above the goal's chance, a plan gives too little away to try again
RETREAT, RETREATS = 0.04, 6  # of the density, each time that the predicted plasma is refused


class Proposer:
    """Keeps one advisor in step with the log, telling it only the shots that are new."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.device = folder, folder.device
        self._lock = threading.RLock()
        self._advisor: Advisor | None = None
        self._scenario_name = ""
        self._records: list[RecordedShot] = []

    @contextmanager
    def advisor(self, state: State) -> Iterator["Advisor"]:
        """The advisor that knows exactly what `state` does, for one thread at a time."""
        with self._lock:
            known, self._advisor = self._advisor, None  # in case telling it is interrupted
            told, new = self._records, state.shots[len(self._records) :]
            if (
                known is None
                or self._scenario_name != state.setup.scenario.name
                or state.shots[: len(told)] != told
                or known.scenario.told_radius != _told_radius(state)
                or {r.shot for r in new} & {past.shot for past in known.scenario.history}
                or any(self._earlier(state, record) is not None for record in new)
            ):
                known, new = self._new_advisor(state), state.shots
            for observation in self.observations(state, new):
                known.tell(observation)
            known.hear(_told(state))
            self._advisor, self._records = known, state.shots
            self._scenario_name = state.setup.scenario.name
            yield known

    def _new_advisor(self, state: State) -> "Advisor":
        from nextshot.control.optimizers.default import Advisor

        earlier = {}
        for record in state.shots:
            if (reference := self._earlier(state, record)) is not None:
                earlier[reference] = self.folder.scenario(state.scenarios[record.scenario])
        scenario = self.folder.scenario(state.setup.scenario).without(state.settled)
        if (radius := _told_radius(state)) is not None:
            scenario = replace(scenario, told_radius=radius, particles=None)
        archived = partial(self.folder.measured, state.setup.scenario, scenario.history)
        return Advisor(
            scenario,
            state.setup.seed,
            earlier=earlier,
            campaign_device=self.device,
            archived=archived,
        )

    def _earlier(self, state: State, record: RecordedShot) -> int | None:
        """The reference that a shot was fired under, if it is not the present one."""
        reference = state.scenarios[record.scenario].reference
        return None if reference == state.setup.scenario.reference else reference

    def observations(self, state: State, records: list[RecordedShot]) -> list[Observation]:
        taught = [(r, seen) for r in records if (seen := r.observation(self.device))]
        older = len(taught) - TRACED_SHOTS
        return [self._in_context(state, *pair, row >= older) for row, pair in enumerate(taught)]

    def _in_context(
        self, state: State, record: RecordedShot, seen: Observation, recent: bool
    ) -> Observation:
        """With what only the campaign knows: the shot's reference, its knots and its traces."""
        traces = self.folder.traces(record) if recent or record.departures else None
        planned = state.scenarios[record.scenario].heating_window
        present = state.setup.scenario
        reference, departed = self._earlier(state, record), bool(record.departures)
        if departed and traces and not departures(self.device, present.reference_info, traces.info):
            reference, departed = None, False  # the scenario changed before the reference did
        return replace(
            seen,
            reference=reference,
            off_scenario=departed or record.off_scenario is not None,
            knots=record.knots,
            heating_window=record.heated or self.device.heating_window(seen.settings, planned),
            measured=record.measured,
            traces=traces if recent and traces and traces.signals else None,
        )

    def propose(
        self, state: State, question: LoggedRequest, chosen: Plan | None = None
    ) -> LoggedProposal:
        """Depends on nothing but its arguments and the folder, so it can be recomputed."""
        from nextshot.control.campaign.reasons import Reasons, find_landing

        self.folder.require_device(state.setup.scenario)
        self._check_context(state, question.settings)
        with self.advisor(state) as advisor:
            request = Request(question.shot, {}, {}, question.day)
            request = with_aims(request, self.device, state.setup, question)
            others: list[Settings] = []
            forgone = 0.0
            frontier, (limits, warnings) = None, step_limits(self.device, state)
            if chosen is not None:
                asked = self.request(state, question, limits)
                plan, others = chosen, advisor.suggest(asked, 1 + ALTERNATIVES)[1:]
            elif question.origin == "optimizer":
                plan, others, frontier, forgone = self._optimize(advisor, state, question, limits)
            else:
                plan, warnings = self._own_plan(state, question)
            alternatives = self._alternatives(advisor, state, question, plan, others)
            shot, day = question.shot, question.day
            deposition = plan.deposition(self.device)
            forecast = advisor.forecast(plan.settings, shot, day, plan.knots, deposition)
            quantities = aims.forecasts(advisor, request, plan)
            unmet = aims.unmet(state.setup, plan, quantities)
            if unmet and question.origin == "optimizer" and chosen is None:
                raise aims.refusal(state.setup, unmet)
            outlook = aims.outlook(advisor, request, plan, frontier, forecast.p_stable)
            warnings += aims.warnings(self.device, state.setup, bool(frontier), outlook, quantities)
            warnings += aims.doubts(state.setup, plan, quantities, question.origin == "optimizer")
            warnings += aims.over_caps(self.device, state.setup, forecast)
            warnings += [advisor.outside_data(plan.settings) or "", *plan.warnings]
            warnings += [
                *advisor.warnings,
                *state.setup.scenario.warnings,
                *self._unused_shots(state),
                *self.early_onsets(state),
            ]
            if shot in state.records and state.records[shot].fired:
                warnings.append(f"Shot {shot} is already recorded. The next is {state.next_shot}.")
            bands = predicted_traces(self.folder, state.setup, plan)
            predictive = advisor.predictive(shot, day)
            surfaces = rational_surfaces(self.device, plan, advisor.scenario.reference, bands)
            landing = find_landing(predictive, plan.settings, surfaces)
            why = Reasons(predictive, state, plan.settings, forecast.p_stable, landing)
            if question.origin == "optimizer":
                reasons = why.of_choice(self.request(state, question, limits), forgone)
            else:
                reasons = why.of_order(question)
            return LoggedProposal(
                question=question,
                basis=state.revision,
                plan=plan,
                forecast=forecast,
                alternatives=tuple(alternatives),
                warnings=tuple(dict.fromkeys(filter(None, warnings))),
                hypotheses=tuple(advisor.hypotheses(shot, day)),
                reasons=(*reasons, *advisor.carry_over(shot, day)),
                landing=landing,
                method=METHOD_VERSION,
                outlook=outlook,
                quantities=quantities,
                unmet=tuple(dict.fromkeys(requirement.text for requirement in unmet)),
            )

    def request(self, state: State, question: LoggedRequest, limits: Mapping[str, Span]) -> Request:
        conditions: dict[str, Any] = self._conditions(state) | {"limits": limits}
        bounds = envelope(self.device, **conditions)
        context = {name: question.settings[name] for name in self.device.context}
        request = Request(
            question.shot, context, bounds, question.day, question.shots_left, question.exploration
        )
        history = self.folder.scenario(state.setup.scenario).history
        past = [seen.settings for seen in history] + [r.settings for r in state.shots if r.survived]
        request = with_aims(request, self.device, state.setup, question)
        return narrowed(request, self.device, state.setup, past)

    def _optimize(
        self, advisor: "Advisor", state: State, question: LoggedRequest, limits: Mapping[str, Span]
    ) -> tuple[Plan, list[Settings], "Frontier | None", float]:
        """The plan, other settings worth a look, a goal's search, and the chance spent on learning.

        While the gate would refuse the predicted plasma, the density is held further back.
        """
        setup, request = state.setup, self.request(state, question, limits)
        if setup.optimizer != DEFAULT_OPTIMIZER:
            if question.knot_times:
                raise InputError(
                    f"The optimizer '{setup.optimizer}' can't move controls. Give no knots."
                )
            wanted = _ask_another(setup.optimizer, advisor, request)
            return self.plan(state, wanted, limits), [], None, 0.0
        for retreats_left in reversed(range(RETREATS)):
            frontier, forgone = advisor.frontier(request) if request.goal else None, 0.0
            if frontier:
                plan, others = self.keeping_the_chance(advisor, state, question, frontier)
            else:
                (best, *others), forgone = advisor.choose(request, 1 + ALTERNATIVES)
                plan = self._with_knots(advisor, state, question, request, best)
            try:
                if setup.goal or setup.free or setup.requirements:
                    check_predictions(self.device, plan, predicted_traces(self.folder, setup, plan))
                break
            except InputError:
                if not retreats_left or not (held := _density_held_back(advisor, request, plan)):
                    raise
                request = replace(request, requirements=(*request.requirements, held))
        return plan, others, frontier, forgone

    def keeping_the_chance(
        self, advisor: "Advisor", state: State, question: LoggedRequest, frontier: "Frontier"
    ) -> tuple[Plan, list[Settings]]:
        """The best plan whose own forecast keeps the goal's chance, or else the safest.

        Real beams make a plan's chance differ from that of its settings, so the chance that is
        asked of the frontier is moved until the plan's comes out right.
        """
        from nextshot.models.space import as_settings

        objective, chance = frontier.objective, frontier.goal.chance
        request, asked, failure = objective.request, chance, None
        tried: list[tuple[float, float, Tensor, Plan]] = []
        for attempt in range(ATTEMPTS):
            last = attempt == ATTEMPTS - 1 and not any(kept >= chance for kept, *_ in tried)
            point = frontier.best(1.0 if last else asked)
            try:
                wanted = as_settings(self.device, point)
                plan = self._with_knots(advisor, state, question, request, wanted)
            except InputError as error:
                failure, asked = error, asked + 0.01 * 2**attempt
                continue
            shot, day, beams = request.shot, request.day, plan.deposition(self.device)
            kept = advisor.forecast(plan.settings, shot, day, plan.knots, beams).p_stable
            repeated = any(plan.settings == other.settings for *_, other in tried)
            tried.append((kept, float(objective.goal_value(point[None])), point, plan))
            if kept >= chance:
                if kept < chance + CLOSE or repeated:
                    break
                asked -= kept - chance - CLOSE / 3
            elif frontier.reaches(asked):
                asked += max(chance - kept + CLOSE / 3, 0.004 * 2**attempt)
            else:
                break
        if failure and not tried:
            raise failure
        *_, point, plan = max(tried, key=lambda row: (min(row[0], chance), row[1], row[0]))
        others = frontier.alternatives(point, ALTERNATIVES)
        return plan, [as_settings(self.device, other) for other in others]

    def _with_knots(
        self,
        advisor: "Advisor",
        state: State,
        question: LoggedRequest,
        request: Request,
        wanted: Settings,
    ) -> Plan:
        knots: Knots = ()
        if question.knot_times:
            rates = max_rates(self.device, state.setup.hardware)
            knots = advisor.suggest_knots(request, question.knot_times, rates, wanted)
        return self.plan(state, wanted, step_limits(self.device, state)[0], knots)

    def _alternatives(
        self,
        advisor: "Advisor",
        state: State,
        question: LoggedRequest,
        plan: Plan,
        others: list[Settings],
    ) -> list[Alternative]:
        limits = step_limits(self.device, state)[0] if others else {}
        shown, alternatives = [plan.settings], []
        for wanted in others:
            try:
                settings = self.plan(state, wanted, limits).settings
            except InputError:
                continue  # an alternative that can't be run is not one
            if not any(same_settings(self.device, settings, other) for other in shown):
                shown.append(settings)
                chance = advisor.forecast(settings, question.shot, question.day).p_stable
                controls = {name: settings[name] for name in self.device.controls}
                alternatives.append(Alternative(controls=controls, p_stable=chance))
        return alternatives

    def _own_plan(self, state: State, question: LoggedRequest) -> tuple[Plan, list[str]]:
        """An edit is planned as typed or refused. A repeat comes as close as is now possible."""
        if question.origin == "edit":
            plan = plan_exactly(self.device, question.settings, **self._conditions(state))
        else:
            plan = _plan_to_reuse(state, question) or self.plan(
                state, question.settings, state.setup.limits, question.knots
            )
        warnings = [] if question.role == "control" else self._long_steps(state, plan.settings)
        if question.origin == "edit" and (edited := state.coming_proposal) and edited.plan.knots:
            warnings.append("The proposal's controls move during the shot. These are constant.")
        if not same_settings(self.device, plan.settings, question.settings):
            warnings.append(
                f"These settings can't be run as they are: "
                f"{settings_text(self.device, question.settings)}. The plan is the nearest one."
            )
        return plan, warnings

    def plan(
        self, state: State, settings: Settings, limits: Mapping[str, Span], knots: Knots = ()
    ) -> Plan:
        """The deliverable plan nearest to `settings`, within `limits`."""
        conditions = self._conditions(state)
        limits = room_around(self.device, parse_all(state.setup.requirements), settings, limits)
        return make_plan(self.device, settings, within=limits, knots=knots, **conditions)

    def _conditions(self, state: State) -> dict[str, Any]:
        setup = state.setup
        return {
            "state": setup.hardware,
            "limits": setup.limits,
            "reference": self.folder.scenario(setup.scenario).reference,
            "heating_window": setup.scenario.heating_window,
        }

    def _check_context(self, state: State, settings: Mapping[str, float]) -> None:
        for name in self.device.context:
            if name in state.setup.limits:
                checks.within(self.device, name, settings[name], state.setup.limits[name])

    def _long_steps(self, state: State, settings: Mapping[str, float]) -> list[str]:
        return [
            f"{label(self.device, name)} moves further from the last shot than the largest step, "
            f"{amount(self.device, name, size)}."
            for name, size in state.setup.max_step.items()
            if abs(settings[name] - state.last_settings.get(name, settings[name])) > size
        ]

    def early_onsets(self, state: State) -> list[str]:
        """A warning if shots have had the event much earlier than any in the archive."""
        scenario = state.setup.scenario
        history = self.folder.scenario(scenario).history
        first = min((seen.time for seen in history if seen.event), default=scenario.start)
        limit = first - MUCH_EARLIER * (scenario.horizon - scenario.start)
        early = [shot.shot for shot in state.shots if shot.onset and shot.onset < limit]
        if not early:
            return []
        return [
            f"The {self.device.event.name} came much earlier in {shots_text(early)} than the "
            f"archive has it, from {quantity(first, 's')}. The forecast's timing leans on the "
            "archive, so the onset may come sooner than it says."
        ]

    def _unused_shots(self, state: State) -> list[str]:
        waiting = [
            record.shot
            for record in state.shots
            if record.outcome not in ("fault", "not_fired") and not record.teaches(self.device)
        ]
        if not waiting:
            return []
        return [f"Not used, for want of an outcome or settings: {shots_text(waiting)}."]


def _density_held_back(advisor: "Advisor", request: Request, plan: Plan) -> Requirement | None:
    """A step back from the plan's density, into the ECH's access; None if nothing tells it."""
    device = advisor.campaign_device
    assert device.hardware is not None
    name = device.hardware.signals.density or ""
    known = name in (*device.controls, *device.quantities)
    if not known or (now := advisor.estimate(name, plan.settings, request)) is None:
        return None
    table = next(iter(device.hardware.tables.values()))
    sign = 1.0 if now.mean > 1.5 * table.density[0] else -1.0
    return Requirement("the ECH's access", {name: sign}, sign * now.mean * (1 - sign * RETREAT))


def _told(state: State) -> list["Told"]:
    from nextshot.models.slow.tracking.told import Told

    return [Told(t.since, t.about, t.setting, t.offset) for t in state.told.values()]


def _told_radius(state: State) -> float | None:
    """Of the mode's surface, where the scenario shows none from which it could be an offset."""
    told = [each.radius for each in state.told.values() if each.setting is None]
    return next(filter(None, reversed(told)), None)


def _ask_another(name: str, advisor: "Advisor", request: Request) -> Settings:
    """It is made anew for each question, so that its answer follows from the log alone.

    Freed times of the heating that it leaves out stay as they usually are.
    """
    from nextshot.control.optimizers.registry import make_optimizer

    own_code.require_allowed("optimizer", name)
    observations = advisor.observations
    optimizer = make_optimizer(name, advisor.scenario, advisor.seed + len(observations))
    for observation in observations:
        optimizer.tell(observation)
    timing = {
        name: min(max(request.usual[name], low), high)
        for name, (low, high) in request.bounds.items()
        if name in TIMING and name in request.usual
    }
    return checked_answer(name, {**timing, **optimizer.ask(request)}, request)


def _plan_to_reuse(state: State, question: LoggedRequest) -> Plan | None:
    """The plan being repeated, so that no mirror moves, if nothing that it rests on has changed."""
    shots = [shot for shot in state.shots if question.repeats in (None, shot.shot)]
    ran = [state.proposals[shot.proposal] for shot in shots if shot.fired and shot.proposal]
    if not ran or ran[-1].plan.settings != question.settings:
        return None
    then, now = state.as_of(ran[-1].basis).setup, state.setup
    same = (then.hardware, then.limits, then.scenario) == (now.hardware, now.limits, now.scenario)
    return ran[-1].plan if same else None
