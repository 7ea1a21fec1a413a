"""From a request to its proposal: the search, the plan, its forecast and its warnings."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from nextshot.control.campaign.bounds import aims, conditions, make_request, step_limits
from nextshot.control.campaign.outlook import Assessment
from nextshot.control.campaign.proposal import expected_surfaces, predicted_traces
from nextshot.control.goals.requirements import Requirement, parse_all, room_around
from nextshot.control.log import own_code
from nextshot.control.log.entries import Alternative, LoggedProposal, LoggedRequest
from nextshot.control.log.folder import Folder
from nextshot.control.log.state import State
from nextshot.control.log.ties import same_settings
from nextshot.control.optimizers.base import (
    DEFAULT_OPTIMIZER,
    METHOD_VERSION,
    Request,
    Settings,
    checked_answer,
)
from nextshot.control.plans.access import check_predictions, launch_warnings
from nextshot.control.plans.plan import Plan
from nextshot.control.plans.planning import make_plan, plan_exactly
from nextshot.control.plans.reach import max_rates
from nextshot.control.wording import amount, label, quantity, settings_text, shots_text
from nextshot.data_pipeline.device.freeing import TIMING
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.schema import Span
from nextshot.models.forecast import Forecast
from nextshot.models.observation import Knots

if TYPE_CHECKING:
    from torch import Tensor

    from nextshot.control.optimizers.default import Advisor
    from nextshot.control.optimizers.frontier import Frontier

ALTERNATIVES = 2
MUCH_EARLIER = 0.2  # of the time at risk
ATTEMPTS = 6
CLOSE = 0.015  # above the goal's chance, a plan gives too little away to try again
RETREAT, RETREATS = 0.04, 6  # of the density, each time that the predicted plasma is refused


class Draft:
    """The work on one proposal.

    Attributes:
        limits: The hard ones, narrowed to the largest steps.
        frontier: The search for the goal, once there has been one.
        forgone: The chance that the optimizer's choice gives up in order to learn.
    """

    def __init__(
        self, folder: Folder, advisor: "Advisor", state: State, question: LoggedRequest
    ) -> None:
        self.folder, self.device, self.advisor = folder, folder.device, advisor
        self.state, self.setup, self.question = state, state.setup, question
        self.limits, self._step_warnings = step_limits(self.device, state)
        self._conditions = conditions(folder, state.setup, state.setup.limits)
        self.frontier: Frontier | None = None
        self.forgone = 0.0

    @cached_property
    def request(self) -> Request:
        return make_request(self.folder, self.state, self.question, self.limits)

    def finish(self, chosen: Plan | None) -> LoggedProposal:
        """A `chosen` plan stands in for the optimizer's."""
        from nextshot.control.campaign.reasons import Reasons, find_landing

        advisor, question, setup = self.advisor, self.question, self.setup
        shot, day, searched = question.shot, question.day, question.origin == "optimizer"
        if chosen is not None:
            plan, others = chosen, advisor.suggest(self.request, 1 + ALTERNATIVES)[1:]
        else:
            plan, others = self._optimize() if searched else (self._own_plan(), [])
        forecast = self._forecast(plan)
        assessed = Assessment(advisor, aims(self.device, setup, question), setup, plan, forecast)
        if assessed.unmet and searched and chosen is None:
            raise assessed.refusal()
        warnings = [
            *(self._step_warnings if searched else self._own_warnings(plan)),
            *assessed.warnings(searched=searched, for_goal=self.frontier is not None),
            advisor.outside_data(plan.settings),
            *plan.warnings,
            *self._launch_warnings(plan),
            *advisor.warnings,
            *setup.scenario.warnings,
            *self._record_warnings(),
        ]
        surfaces = expected_surfaces(self.folder, setup, plan)
        predictive = advisor.predictive(shot, day)
        landing = find_landing(predictive, plan.settings, surfaces)
        why = Reasons(predictive, self.state, plan.settings, forecast.p_stable, landing)
        reasons = why.of_choice(self.request, self.forgone) if searched else why.of_order(question)
        return LoggedProposal(
            question=question,
            basis=self.state.revision,
            plan=plan,
            forecast=forecast,
            alternatives=tuple(self._alternatives(plan, others)),
            warnings=tuple(dict.fromkeys(filter(None, warnings))),
            hypotheses=tuple(advisor.hypotheses(shot, day)),
            reasons=(*reasons, *advisor.carry_over(shot, day)),
            landing=landing,
            method=METHOD_VERSION,
            outlook=assessed.outlook(self.frontier),
            quantities=assessed.quantities,
            unmet=tuple(dict.fromkeys(requirement.text for requirement in assessed.unmet)),
        )

    def _optimize(self) -> tuple[Plan, list[Settings]]:
        """The plan, and other settings worth a look.

        While the gate would refuse the predicted plasma, the density is held further back.
        """
        advisor, setup, request = self.advisor, self.setup, self.request
        if setup.optimizer != DEFAULT_OPTIMIZER:
            if self.question.knot_times:
                raise InputError(
                    f"The optimizer '{setup.optimizer}' can't move controls. Give no knots."
                )
            return self._plan(_ask_another(setup.optimizer, advisor, request), self.limits), []
        for retreats_left in reversed(range(RETREATS)):
            if request.goal:
                self.frontier = advisor.frontier(request)
                plan, others = self.keeping_the_chance(self.frontier)
            else:
                (best, *others), self.forgone = advisor.choose(request, 1 + ALTERNATIVES)
                plan = self._with_knots(request, best)
            try:
                if setup.goal or setup.free or setup.requirements:
                    check_predictions(self.device, plan, predicted_traces(self.folder, setup, plan))
                break
            except InputError:
                if not retreats_left or not (held := _density_held_back(advisor, request, plan)):
                    raise
                request = replace(request, requirements=(*request.requirements, held))
        return plan, others

    def keeping_the_chance(self, frontier: "Frontier") -> tuple[Plan, list[Settings]]:
        """The best plan whose own forecast keeps the goal's chance, or else the safest.

        Real beams make a plan's chance differ from that of its settings, so the chance that is
        asked of the frontier is moved until the plan's comes out right.
        """
        from nextshot.models.space import as_settings

        objective, chance = frontier.objective, frontier.goal.chance
        asked, failure = chance, None
        tried: list[tuple[float, float, Tensor, Plan]] = []
        for attempt in range(ATTEMPTS):
            last = attempt == ATTEMPTS - 1 and not any(kept >= chance for kept, *_ in tried)
            point = frontier.best(1.0 if last else asked)
            try:
                plan = self._with_knots(objective.request, as_settings(self.device, point))
            except InputError as error:
                failure, asked = error, asked + 0.01 * 2**attempt
                continue
            kept = self._forecast(plan).p_stable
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

    def _with_knots(self, request: Request, wanted: Settings) -> Plan:
        knots: Knots = ()
        if times := self.question.knot_times:
            rates = max_rates(self.device, self.setup.hardware)
            knots = self.advisor.suggest_knots(request, times, rates, wanted)
        return self._plan(wanted, self.limits, knots)

    def _alternatives(self, plan: Plan, others: list[Settings]) -> Iterator[Alternative]:
        shown = [plan.settings]
        for wanted in others:
            try:
                settings = self._plan(wanted, self.limits).settings
            except InputError:
                continue  # an alternative that can't be run is not one
            if not any(same_settings(self.device, settings, other) for other in shown):
                shown.append(settings)
                forecast = self.advisor.forecast(settings, self.question.shot, self.question.day)
                controls = {name: settings[name] for name in self.device.controls}
                yield Alternative(controls=controls, p_stable=forecast.p_stable)

    def _own_plan(self) -> Plan:
        """An edit is planned as typed or refused. A repeat comes as close as is now possible."""
        question, setup = self.question, self.setup
        if question.origin == "edit":
            return plan_exactly(self.device, question.settings, **self._conditions)
        reused = _plan_to_reuse(self.state, question)
        return reused or self._plan(question.settings, setup.limits, question.knots)

    def _plan(self, settings: Settings, limits: Mapping[str, Span], knots: Knots = ()) -> Plan:
        """The deliverable plan nearest to `settings`, within `limits`."""
        room = room_around(self.device, parse_all(self.setup.requirements), settings, limits)
        return make_plan(self.device, settings, within=room, knots=knots, **self._conditions)

    def _forecast(self, plan: Plan) -> Forecast:
        shot, day, beams = self.question.shot, self.question.day, plan.deposition(self.device)
        return self.advisor.forecast(plan.settings, shot, day, plan.knots, beams)

    def _own_warnings(self, plan: Plan) -> Iterator[str]:
        device, question, last = self.device, self.question, self.state.last_settings
        for name, size in self.setup.max_step.items() if question.role != "control" else ():
            if name in last and abs(plan.settings[name] - last[name]) > size:
                yield (
                    f"{label(device, name)} moves further from the last shot than the largest "
                    f"step, {amount(device, name, size)}."
                )
        edited = self.state.coming_proposal
        if question.origin == "edit" and edited and edited.plan.knots:
            yield "The proposal's controls move during the shot. These are constant."
        if not same_settings(device, plan.settings, question.settings):
            typed = settings_text(device, question.settings)
            yield f"These settings can't be run as they are: {typed}. The plan is the nearest one."

    def _launch_warnings(self, plan: Plan) -> list[str]:
        """A plan knows only a reference shot's launch, and with none the archive's counts."""
        device, scenario = self.device, self.setup.scenario
        if scenario.reference is None and device.hardware and device.heating:
            heated = plan.settings[device.heating.power] > 0
            return launch_warnings(device.hardware, scenario.launch) * heated
        return []

    def _record_warnings(self) -> Iterator[str]:
        state, shot = self.state, self.question.shot
        sound = (each for each in state.shots if each.outcome not in ("fault", "not_fired"))
        if unused := [record.shot for record in sound if not record.teaches(self.device)]:
            yield f"Not used, for want of an outcome or settings: {shots_text(unused)}."
        yield from early_onsets(self.folder, state)
        if shot in state.records and state.records[shot].fired:
            yield f"Shot {shot} is already recorded. The next is {state.next_shot}."


def early_onsets(folder: Folder, state: State) -> Iterator[str]:
    """A warning if shots have had the event much earlier than any in the archive."""
    scenario = state.setup.scenario
    history = folder.scenario(scenario).history
    first = min((seen.time for seen in history if seen.event), default=scenario.start)
    limit = first - MUCH_EARLIER * (scenario.horizon - scenario.start)
    if early := [shot.shot for shot in state.shots if shot.onset and shot.onset < limit]:
        yield (
            f"The {folder.device.event.name} came much earlier in {shots_text(early)} than the "
            f"archive has it, from {quantity(first, 's')}. The forecast's timing leans on the "
            "archive, so the onset may come sooner than it says."
        )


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
    then, now = state.setup_at(ran[-1].basis), state.setup
    same = (then.hardware, then.limits, then.scenario) == (now.hardware, now.limits, now.scenario)
    return ran[-1].plan if same else None
