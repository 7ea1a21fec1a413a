"""The labels most in doubt: those that the traces dispute, and those that no forecast expected."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nextshot.control.studies.check.walk import Walk
from nextshot.control.wording import chance_text, quantity
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.prepare.labelling import TracedShot
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.data_pipeline.traces import Trace

THRESHOLDS = 1, 0.75, 1.33  # times the rule's
ONSETS_APART = 0.15  # of flat-top
SURPRISING = 0.05


@dataclass(frozen=True)
class Doubt:
    """`weight` counts the thresholds at which the rule disputes it; a surprise has less than 1."""

    info: ShotInfo
    why: str
    weight: float


def doubtful_labels(archive: Archive, infos: Sequence[ShotInfo], walk: Walk) -> list[Doubt]:
    """The most doubtful first."""
    by_shot, doubts = {info.shot: info for info in infos}, {}
    for row in walk.shots:
        if (surprise := abs(row["stable"] - row["p_stable"])) > 1 - SURPRISING:
            why = f"The forecast gave this outcome a chance of {chance_text(1 - surprise)}."
            doubts[row["shot"]] = Doubt(by_shot[row["shot"]], why, surprise)
    if archive.device.event.rule is not None:
        for shot in archive.read([info.shot for info in infos if info.survived is not None]):
            if disputes := list(_disputes(archive.device, shot)):
                doubts[shot.info.shot] = Doubt(shot.info, disputes[0], len(disputes))
    return sorted(doubts.values(), key=lambda doubt: (-doubt.weight, doubt.info.shot))


def _disputes(device: Device, shot: Shot) -> Iterator[str]:
    info, rule = shot.info, device.event.rule
    if rule is None or info.start is None or info.end is None or info.survived is None:
        return
    traces = {name: Trace(device.times, v) for name, v in shot.signals.items() if v.ndim == 1}
    apart = ONSETS_APART * (info.end - info.start)
    earliest, latest = info.survived, math.inf
    if info.onset is not None:
        earliest, latest = info.onset - apart, info.onset + apart
    for factor in THRESHOLDS:
        moved = rule.model_copy(update={"threshold": factor * rule.threshold})
        event = device.event.model_copy(update={"rule": moved})
        otherwise = device.model_copy(update={"event": event})
        found = TracedShot(otherwise, traces, info.start, info.end).outcome()
        at = f"At {quantity(moved.threshold, device.unit_of(rule.signal), 2)}, the rule finds"
        if found.onset is not None and not earliest <= found.onset <= latest:
            yield f"{at} an onset at {quantity(found.onset, 's')}."
        elif info.onset is not None and (found.stable_until or 0) >= info.onset:
            yield f"{at} no {device.event.name}."
