"""Counting a campaign: which shots count, who chose their settings, and their stable rates."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import scipy

from nextshot.control.goals.goal import value_text
from nextshot.control.log.entries import RecordedShot, ScenarioSummary
from nextshot.control.log.folder import Folder
from nextshot.control.log.state import State
from nextshot.control.log.ties import same_settings
from nextshot.control.wording import amount, decimals, label
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.prepare.preparation import flat_top_means
from nextshot.models.observation import Observation

Verdicts = Sequence[tuple[Mapping[str, float], bool | None]]
SIMILAR_CONTEXT = 0.05
"""An archived shot is comparable within this share of a context's range from the campaign's."""
OWN_CHOICE = "operators' choice"
UNCHANGED = 0.005
"""An edit within this share of each range from the optimizer's proposal only retypes it."""
SAME_RUNG = 0.02  # of a context's range: measured values scatter about the one that was asked for


@dataclass(frozen=True)
class Rate:
    """Stable shots among those that count."""

    name: str
    stable: int
    shots: int

    @classmethod
    def of(cls, name: str, verdicts: Iterable[bool | None]) -> "Rate":
        counted = [verdict for verdict in verdicts if verdict is not None]
        return cls(name, sum(counted), len(counted))

    @property
    def share(self) -> float:
        return self.stable / self.shots

    @property
    def interval(self) -> tuple[float, float]:
        """The exact (Clopper-Pearson) 95% interval."""
        stable, other = self.stable, self.shots - self.stable
        low = scipy.special.betaincinv(stable, other + 1, 0.025) if stable else 0
        high = scipy.special.betaincinv(stable + 1, other, 0.975) if other else 1
        return float(low), float(high)

    def p_value(self, other: "Rate") -> float:
        """Fisher's exact test, two-sided, of the two having one true rate."""
        return exact_test([(self, other)])


def exact_test(strata: Iterable[tuple[Rate, Rate]]) -> float:
    """Fisher's test within strata: two-sided, of the first rates' sum, given the margins."""
    chances, seen = np.ones(1), 0
    for own, other in strata:
        margins = own.shots + other.shots, own.stable + other.stable, own.shots
        chances = np.convolve(chances, scipy.stats.hypergeom.pmf(range(own.shots + 1), *margins))
        seen += own.stable
    return min(1.0, float(chances[chances <= chances[seen] * (1 + 1e-9)].sum()))


@dataclass(frozen=True)
class Counted:
    """A recorded shot in the write-up.

    Attributes:
        stable: Whether it reached its horizon; None if it is excluded, for the reason `exclusion`.
        choice: "followed", "overridden", "queued" or "no proposal".
        as_planned: It ran the settings that were forecast, to the horizon that it is judged by.
        p_range: The 80% interval of the forecast before firing.
        proposed: It followed a proposal, or repeated a shot that did.
    """

    record: RecordedShot
    stable: bool | None
    exclusion: str | None
    choice: str
    as_planned: bool
    p_range: tuple[float, float] | None
    proposed: bool = True

    @property
    def role(self) -> str:
        role = self.record.role
        return OWN_CHOICE if role == "optimized" and not self.proposed else role


@dataclass(frozen=True)
class Comparison:
    """The shots fired under one reference and horizon, beside the archive's like them.

    Attributes:
        own: Those in the `headline`.
        left_out: Similar archive shots that ended stable before the horizon.
        strata: Own and archived shots at like values of the context.
    """

    scenario: ScenarioSummary
    own: Rate
    past: Rate
    left_out: int
    strata: tuple[tuple[Rate, Rate], ...] = ()

    @property
    def p_value(self) -> float:
        return exact_test(self.strata)

    @property
    def unmatched(self) -> int:
        """Own shots with no archived one like them, which the test can't use."""
        return sum(own.shots for own, past in self.strata if not past.shots)


def headline(counted: Iterable[Counted]) -> list[Counted]:
    """The shots that count and that proposals made; if there is none, the operators' choices."""
    shots = [s for s in counted if s.stable is not None and s.record.role == "optimized"]
    return [shot for shot in shots if shot.proposed] or shots


def compare(
    device: Device,
    state: State,
    counted: list[Counted],
    history: Callable[[ScenarioSummary], Iterable[Observation]],
) -> list[Comparison]:
    """One for each reference and horizon. `device` is the archive's, with no context freed."""
    under: dict[tuple[int | None, float], list[Counted]] = {}
    for shot in headline(counted):
        scenario = state.scenarios[shot.record.scenario]
        under.setdefault((scenario.reference, scenario.horizon), []).append(shot)
    latest = {(each.reference, each.horizon): each for each in state.scenarios.values()}
    comparisons = []
    pairs = [(latest[key], shots) for key, shots in under.items()]
    for scenario, shots in pairs or [(state.setup.scenario, [])]:
        similar = comparable(device, history(scenario), shots)
        verdicts = [(o.settings, o.outcome.is_stable(device, scenario.horizon)) for o in similar]
        past = Rate.of("Similar archive shots", (stable for _, stable in verdicts))
        own = Rate.of("This campaign", (shot.stable for shot in shots))
        strata = stratified(device, [(s.record.settings, s.stable) for s in shots], verdicts)
        left_out = len(similar) - past.shots
        comparisons.append(Comparison(scenario, own, past, left_out, strata))
    return comparisons


def stratified(device: Device, own: Verdicts, others: Verdicts) -> tuple[tuple[Rate, Rate], ...]:
    """A stratum for each of the `own` contexts that differ. Others join that of the nearest."""
    firsts: list[Mapping[str, float]] = []
    for settings, _ in own:
        if all(_apart(device, settings, first) > SIMILAR_CONTEXT for first in firsts):
            firsts.append(settings)

    def rates(shots: Verdicts) -> list[Rate]:
        rows = [np.argmin([_apart(device, at, first) for first in firsts]) for at, _ in shots]
        verdicts = list(zip(rows, (stable for _, stable in shots), strict=True))
        return [Rate.of("", (s for row, s in verdicts if row == n)) for n in range(len(firsts))]

    return tuple(zip(rates(own), rates(others), strict=True)) if own else ()


def _apart(device: Device, one: Mapping[str, float], other: Mapping[str, float]) -> float:
    """In ranges, by the context in which they differ most."""
    known = (name for name in device.context if name in one and name in other)
    return max(
        (abs(one[n] - other[n]) / np.ptp(device.settings[n].range) for n in known), default=0
    )


def count_shots(device: Device, state: State) -> list[Counted]:
    counted, proposed = [], set[int | None]()
    for record in state.shots:
        horizon = state.scenarios[record.scenario].horizon
        stable = record.ended.is_stable(device, horizon) if record.ended else None
        exclusion = _exclusion(record, stable, horizon)
        proposal = state.proposals[record.proposal] if record.proposal else None
        choice = _choice(device, state, record)
        repeats, as_planned, p_range = None, False, None
        if proposal:
            p_range = proposal.forecast.p_range
            if same_settings(device, proposal.plan.settings, record.settings):
                repeats = proposal.question.repeats
                as_planned = proposal.forecast.horizon == horizon
        if credited := choice == "followed" or repeats in proposed:
            proposed.add(record.shot)
        stable = None if exclusion else stable
        counted.append(Counted(record, stable, exclusion, choice, as_planned, p_range, credited))
    return counted


def comparable(
    device: Device, history: Iterable[Observation], counted: list[Counted]
) -> list[Observation]:
    """The archived shots whose context is near that of some shot that counts."""
    own = [shot.record.settings for shot in counted if shot.stable is not None]
    return [
        past
        for past in history
        if not own or any(_apart(device, past.settings, at) <= SIMILAR_CONTEXT for at in own)
    ]


def _exclusion(record: RecordedShot, stable: bool | None, horizon: float) -> str | None:
    if record.survived is None:
        return {"fault": "hardware fault", "not_fired": "not fired"}.get(
            record.outcome, "unresolved"
        )
    if record.tripped and (record.trip or 0) < horizon:
        return "gyrotron trip"
    if record.off_scenario or record.departures:
        return "off scenario"
    return "ended before the horizon" if stable is None else None


def _choice(device: Device, state: State, record: RecordedShot) -> str:
    """Traces that stray from an accepted proposal show a fault of delivery, not an override."""
    if record.proposal and state.proposals[record.proposal].question.origin == "queue":
        return "queued"
    offered = any(
        proposal.question.origin == "optimizer" and proposal.question.shot == record.shot
        for proposal in state.proposals.values()
    )
    if record.proposal is None or not _is_optimizers(device, state, record.proposal):
        return "overridden" if offered else "no proposal"
    accepted = state.verdict(record.proposal) == "accepted"
    chosen = {
        name: value
        for name, value in record.settings.items()
        if not (accepted and record.origins[name] == "traces")
    }
    return "followed" if same_settings(device, chosen, record.planned or {}) else "overridden"


def _is_optimizers(device: Device, state: State, proposal: int) -> bool:
    """Whether the optimizer made it, or it is an edit that retypes the proposal before it."""
    logged = state.proposals[proposal]
    before = max((number for number in state.proposals if number < proposal), default=None)
    if logged.question.origin != "edit" or before is None:
        return logged.question.origin == "optimizer"
    offered = state.proposals[before]
    return (
        offered.question.origin == "optimizer"
        and not offered.plan.knots
        and all(
            abs(offered.plan.settings[name] - value)
            <= UNCHANGED * np.ptp(device.settings[name].range)
            for name, value in logged.question.settings.items()
        )
    )


@dataclass(frozen=True)
class Inference:
    """What the slow model said before the shot `shot`; nothing if all seemed as usual."""

    day: str
    shot: int
    sentences: tuple[str, ...]


def groups(device: Device, counted: list[Counted]) -> dict[str, list[Rate]]:
    """Optimized shots by day and by each context, and all shots by role."""
    counting = [shot for shot in counted if shot.stable is not None]
    optimized = headline(counted)
    found = {"Run day": _rates((shot.record.day, shot) for shot in optimized)}
    for name in device.context:
        found[label(device, name)] = _rates(_on_rungs(device, name, optimized))
    found["Role"] = _rates((shot.role, shot) for shot in counting)
    return {title: rates for title, rates in found.items() if rates}


def against_controls(device: Device, counted: list[Counted]) -> tuple[Rate, Rate] | None:
    """The optimized shots whose context is near that of a control shot, and the controls."""
    controls = [s for s in counted if s.record.role == "control" and s.stable is not None]
    optimized = {s.record.shot: s for s in headline(counted)}
    seen = filter(None, (shot.record.observation(device) for shot in optimized.values()))
    near = [optimized[each.shot] for each in comparable(device, seen, controls)]
    power = device.heating.power if device.heating else ""
    unheated = all(shot.record.settings.get(power) == 0 for shot in controls)
    heated = all(shot.record.settings.get(power, 0) > 0 for shot in near)
    whose = "Optimized" if all(shot.proposed for shot in near) else "Operators' choice"
    names = (
        (f"{whose}, with ECH", "Controls, without") if unheated and heated else (whose, "Controls")
    )
    pair = (
        Rate.of(names[0], (s.stable for s in near)),
        Rate.of(names[1], (s.stable for s in controls)),
    )
    return pair if all(rate.shots for rate in pair) else None


def goal_result(folder: Folder, state: State, shots: Sequence[Counted]) -> str:
    """What the goal's value came to in those of the shots that stayed stable."""
    device, goal = folder.device, state.setup.goal
    values: dict[int, float] = {}
    if goal is None:
        return ""
    for record in (shot.record for shot in shots if shot.stable):
        traces = None if goal.is_setting else folder.traces(record)
        known = record.settings if goal.is_setting else record.measured
        known = (flat_top_means(device, traces) if traces else {}) | known
        values |= {record.shot: known[goal.name]} if goal.name in known else {}
    text = f"The goal is {goal.describe(device)}."
    if not values:
        return f"{text} No stable shot has a value of it yet."
    best = max(values, key=lambda shot: goal.sign * values[shot])
    top, mean = (value_text(device, goal.name, v) for v in (values[best], fmean(values.values())))
    text += f" The best stable shot, {best}, had {top}, and the stable ones averaged {mean}."
    scenario = folder.scenario(state.setup.scenario).without(state.settled)
    stable = (o.settings for o in scenario.history if o.outcome.is_stable(device, scenario.horizon))
    if past := [settings[goal.name] for settings in stable if goal.name in settings]:
        text += f" The archive's stable ones averaged {value_text(device, goal.name, fmean(past))}."
    return text


def inferences(state: State) -> list[Inference]:
    """As logged before each day's last proposed shot, and whenever a change came into view."""
    before = {record.shot: record for record in state.shots if record.fired and record.proposal}
    last_of_day = {record.day: record.shot for record in before.values()}
    found, changed = [], False
    for shot, record in before.items():
        sentences = state.proposals[record.proposal or 0].hypotheses
        if shot in last_of_day.values() or (sentences and not changed):
            found.append(Inference(record.day, shot, sentences))
        changed = bool(sentences)
    return found


def _rates(named: Iterable[tuple[str, Counted]]) -> list[Rate]:
    verdicts: dict[str, list[bool | None]] = {}
    for name, shot in named:
        verdicts.setdefault(name, []).append(shot.stable)
    return [Rate.of(name, each) for name, each in verdicts.items()]


def _on_rungs(device: Device, name: str, shots: list[Counted]) -> Iterator[tuple[str, Counted]]:
    """From low to high, each with its rung: the lowest value among those within reach of it."""

    def asked(shot: Counted) -> float:
        record = shot.record
        planned = record.planned if shot.as_planned or name not in record.settings else None
        return (planned or record.settings)[name]

    known = (shot for shot in shots if name in (shot.record.planned or shot.record.settings))
    rung = -np.inf
    for shot in sorted(known, key=asked):
        if asked(shot) > rung + SAME_RUNG * np.ptp(device.settings[name].range):
            rung = asked(shot)
        yield amount(device, name, round(rung, decimals(device, name))), shot
