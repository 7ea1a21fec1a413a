"""From the log to the advisor, and from a question to its answer."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from nextshot.control.campaign import pursuit
from nextshot.control.campaign.proposal import predicted_traces
from nextshot.control.campaign.pursuit import Choice
from nextshot.control.goals.requirements import parse_all, room_around
from nextshot.control.log.entries import Alternative, Answer, Question, RecordedShot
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
from nextshot.control.plans.plan import Plan
from nextshot.control.plans.planning import envelope, make_plan, max_rates, plan_exactly
from nextshot.control.wording import (
    amount,
    label,
    named,
    quantity,
    range_text,
    settings_text,
    shots_text,
)
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import TIMING
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.schema import Span
from nextshot.models.observation import Knots, Observation, departures

if TYPE_CHECKING:
    from nextshot.control.optimizers.default import Advisor
    from nextshot.models.slow.tracking.hints import Hint

ALTERNATIVES = 2
TRACED_SHOTS = 32  # the latest whose traces are loaded; `Belief` looks back over 31 at most
MUCH_EARLIER = 0.2  # of the time at risk


def step_limits(device: Device, state: State) -> tuple[dict[str, Span], list[str]]:
    """The hard limits narrowed to the largest step from the last shot, and any warnings.

    If the last shot lay more than a step outside a limit, the two can't both hold. The limit wins,
    and the step is measured from its nearer end.
    """
    setup, warnings = state.setup, []
    limits = dict(setup.limits)
    steps = {name: size for name, size in setup.max_step.items() if name in state.last_settings}
    window = setup.scenario.heating_window
    allowed = envelope(device, setup.hardware, limits, heating_window=window) if steps else {}
    for name, size in steps.items():
        last, (low, high) = state.last_settings[name], allowed[name]
        if not low - size < last < high + size:
            warnings.append(
                f"The last shot's {label(device, name)}, {amount(device, name, last)}, is more "
                f"than a step from what is allowed now ({range_text(device, name, (low, high))}). "
                "The limits win, so the step is measured from the nearest allowed value."
            )
            last = min(max(last, low), high)
        hard_low, hard_high = limits.get(name, device.settings[name].range)
        limits[name] = (max(hard_low, last - size), min(hard_high, last + size))
    return limits, warnings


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
                or {r.shot for r in new} & {past.shot for past in known.scenario.history}
                or any(self._earlier(state, record) is not None for record in new)
            ):
                known, new = self._new_advisor(state), state.shots
            for observation in self.observations(state, new):
                known.tell(observation)
            known.belief.hear(_hints(state))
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
        present = state.setup.scenario
        reference, departed = self._earlier(state, record), bool(record.departures)
        if departed and traces and not departures(self.device, present.reference_info, traces.info):
            reference, departed = None, False  # the scenario changed before the reference did
        return replace(
            seen,
            reference=reference,
            off_scenario=departed or record.off_scenario is not None,
            knots=record.knots,
            heating_window=self.device.heating_window(
                seen.settings, state.scenarios[record.scenario].heating_window
            ),
            measured=record.measured,
            traces=traces if recent and traces and traces.signals else None,
        )

    def answer(self, state: State, question: Question, chosen: Plan | None = None) -> Answer:
        """Depends on nothing but its arguments and the folder, so it can be recomputed."""
        self.folder.require_device(state.setup.scenario)
        self._check_context(state, question.settings)
        with self.advisor(state) as advisor:
            request = Request(question.shot, {}, {}, question.day)
            request = pursuit.with_aims(request, self.device, state.setup, question)
            if chosen is not None:
                limits, warnings = step_limits(self.device, state)
                others = advisor.suggest(self.request(state, question, limits), 1 + ALTERNATIVES)
                choice = Choice(chosen, others[1:])
            elif question.origin == "optimizer":
                choice, warnings = self._optimize(advisor, state, question)
            else:
                plan, warnings = self._own_plan(state, question)
                choice = Choice(plan, [])
            plan = choice.plan
            alternatives = self._alternatives(advisor, state, question, plan, choice.others)
            shot, day = question.shot, question.day
            deposition = plan.deposition(self.device)
            forecast = advisor.forecast(plan.settings, shot, day, plan.knots, deposition)
            quantities = pursuit.forecasts(advisor, request, plan)
            unmet = pursuit.unmet(state.setup, plan, quantities)
            if unmet and question.origin == "optimizer" and chosen is None:
                raise pursuit.refusal(state.setup, unmet)
            outlook = pursuit.outlook(advisor, request, choice, forecast.p_stable)
            warnings += pursuit.warnings(self.device, state.setup, choice, outlook, quantities)
            warnings += [advisor.outside_data(plan.settings) or "", *plan.warnings]
            warnings += [
                *advisor.warnings,
                *state.setup.scenario.warnings,
                *self._unused_shots(state),
                *self.early_onsets(state),
            ]
            if shot in state.records and state.records[shot].fired:
                warnings.append(f"Shot {shot} is already recorded. The next is {state.next_shot}.")
            return Answer(
                question=question,
                basis=state.revision,
                plan=plan,
                forecast=forecast,
                alternatives=tuple(alternatives),
                warnings=tuple(dict.fromkeys(filter(None, warnings))),
                hypotheses=tuple(advisor.hypotheses(shot, day)),
                method=METHOD_VERSION,
                outlook=outlook,
                quantities=quantities,
                unmet=tuple(dict.fromkeys(requirement.text for requirement in unmet)),
            )

    def request(self, state: State, question: Question, limits: Mapping[str, Span]) -> Request:
        conditions: dict[str, Any] = self._conditions(state) | {"limits": limits}
        bounds = envelope(self.device, **conditions)
        context = {name: question.settings[name] for name in self.device.context}
        request = Request(
            question.shot, context, bounds, question.day, question.shots_left, question.exploration
        )
        history = self.folder.scenario(state.setup.scenario).history
        past = [seen.settings for seen in history] + [r.settings for r in state.shots if r.survived]
        request = pursuit.with_aims(request, self.device, state.setup, question)
        return pursuit.narrowed(request, self.device, state.setup, past)

    def _optimize(
        self, advisor: "Advisor", state: State, question: Question
    ) -> tuple[Choice, list[str]]:
        setup, (limits, warnings) = state.setup, step_limits(self.device, state)
        request = self.request(state, question, limits)
        if setup.optimizer != DEFAULT_OPTIMIZER:
            if question.knot_times:
                raise InputError(
                    f"The optimizer '{setup.optimizer}' can't move controls. Give no knots."
                )
            wanted = _ask_another(setup.optimizer, advisor, request)
            return Choice(self.plan(state, wanted, limits), []), warnings

        def planner(wanted: Settings) -> Plan:
            knots: Knots = ()
            if question.knot_times:
                rates = max_rates(self.device, setup.hardware)
                knots = advisor.suggest_knots(request, question.knot_times, rates, wanted)
            return self.plan(state, wanted, limits, knots)

        def choose(request: Request) -> Choice:
            if request.goal:
                return pursuit.toward_goal(advisor, request, planner, ALTERNATIVES)
            best, *others = advisor.suggest(request, 1 + ALTERNATIVES)
            return Choice(planner(best), others)

        if not (setup.goal or setup.free or setup.requirements):
            return choose(request), warnings
        predict = partial(predicted_traces, self.folder, setup)
        return pursuit.through_gate(advisor, request, choose, predict), warnings

    def _alternatives(
        self,
        advisor: "Advisor",
        state: State,
        question: Question,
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

    def _own_plan(self, state: State, question: Question) -> tuple[Plan, list[str]]:
        """An edit is planned as typed or refused. A repeat comes as close as is now possible."""
        if question.origin == "edit":
            plan = plan_exactly(self.device, question.settings, **self._conditions(state))
        else:
            plan = _plan_to_reuse(state, question) or self.plan(
                state, question.settings, state.setup.limits, question.knots
            )
        warnings = [] if question.role == "control" else self._long_steps(state, plan.settings)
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
            span = state.setup.limits.get(name)
            if span and not span[0] <= settings[name] <= span[1]:
                raise InputError(
                    named(self.device, name),
                    f" is {amount(self.device, name, settings[name])}, outside its limit of "
                    f"{range_text(self.device, name, span)}. Ask for another value, or change the "
                    "limit.",
                )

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


def _hints(state: State) -> list["Hint"]:
    from nextshot.models.slow.tracking.hints import Hint

    return [Hint(t.since, t.setting, t.offset, t.about == "q2") for t in state.told.values()]


def _ask_another(name: str, advisor: "Advisor", request: Request) -> Settings:
    """It is made anew for each question, so that its answer follows from the log alone.

    Freed times of the heating that it leaves out stay as they usually are.
    """
    from nextshot.control.optimizers.registry import make_optimizer

    observations = advisor.belief.observations
    optimizer = make_optimizer(name, advisor.scenario, advisor.seed + len(observations))
    for observation in observations:
        optimizer.tell(observation)
    timing = {
        name: min(max(request.usual[name], low), high)
        for name, (low, high) in request.bounds.items()
        if name in TIMING and name in request.usual
    }
    return checked_answer(name, {**timing, **optimizer.ask(request)}, request)


def _plan_to_reuse(state: State, question: Question) -> Plan | None:
    """The plan being repeated, so that no mirror moves, if nothing that it rests on has changed."""
    ran = [state.answers[shot.proposal] for shot in state.shots if shot.fired and shot.proposal]
    if not ran or ran[-1].plan.settings != question.settings:
        return None
    then, now = state.as_of(ran[-1].basis).setup, state.setup
    same = (then.hardware, then.limits, then.scenario) == (now.hardware, now.limits, now.scenario)
    return ran[-1].plan if same else None
