"""The campaign's shots in groups, and what was inferred of the machine as they came."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from nextshot.control.goals.goal import value_text
from nextshot.control.log.folder import Folder
from nextshot.control.log.state import State
from nextshot.control.report.statistics import Counted, Rate, comparable, headline
from nextshot.control.wording import amount, decimals, label
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.prepare.preparation import flat_top_means

SAME_RUNG = 0.02  # of a context's range: measured values scatter about the one that was asked for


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
    found = {"Run day": _rates(optimized, lambda shot: shot.record.day)}
    for name in device.context:
        known = [
            shot for shot in optimized if name in (shot.record.planned or shot.record.settings)
        ]
        rungs = _rungs(device, name, known)
        ordered = sorted(known, key=partial(_asked, name))
        found[label(device, name)] = _rates(ordered, lambda s, r=rungs: r[s.record.shot])  # type: ignore[misc]
    found["Role"] = _rates(counting, lambda shot: shot.role)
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


def _rates(shots: list[Counted], name_of: Callable[[Counted], str]) -> list[Rate]:
    names = dict.fromkeys(map(name_of, shots))
    return [Rate.of(name, (s.stable for s in shots if name_of(s) == name)) for name in names]


def _asked(name: str, shot: Counted) -> float:
    record = shot.record
    planned = record.planned if shot.as_planned or name not in record.settings else None
    return (planned or record.settings)[name]


def _rungs(device: Device, name: str, shots: list[Counted]) -> dict[int, str]:
    """By shot, the name of its rung: the lowest value among those within reach of it."""
    low, high = device.settings[name].range
    names, rung = {}, -float("inf")
    for shot in sorted(shots, key=partial(_asked, name)):
        if (value := _asked(name, shot)) > rung + SAME_RUNG * (high - low):
            rung = value
        names[shot.record.shot] = amount(device, name, round(rung, decimals(device, name)))
    return names
