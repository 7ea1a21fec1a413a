"""The part of a shot in which the plasma current is held, and whether it ended in a disruption."""

from collections.abc import Mapping

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Facts
from nextshot.data_pipeline.traces import Trace, despiked, runs

# How far from its level a current may be and still count as held.
TARGET_BAND = 0.003
MEASURED_BAND = 0.015
# Shares of the current before a fall.
WHOLE, LOST = 0.9, 0.3


def find_flat_top(
    device: Device, signals: Mapping[str, np.ndarray], facts: Facts
) -> tuple[float, float, str]:
    """Its start and end in s, within the record, and what they were taken from."""
    first, last = _record(device, signals)
    start, end, basis = _held_current(device, signals) or (first, last, "the whole record")
    if facts.start is not None or facts.end is not None:
        start = start if facts.start is None else facts.start
        end, basis = end if facts.end is None else facts.end, "stated"
    start, end = max(start, first), min(end, last)
    if end < start:
        raise InputError("its flat-top lies outside its traces; check the unit of its times")
    return start, end, basis


def find_disruption(device: Device, signals: Mapping[str, np.ndarray]) -> float | None:
    """The last time, in s, before the current was lost quickly with its target still up."""
    rule = device.flat_top
    if rule is None or rule.current not in signals:
        return None
    trace = Trace(device.times, np.abs(signals[rule.current])).without_gaps()
    current = despiked(trace.values)
    later = np.searchsorted(trace.times, trace.times + rule.quench * 1.001, side="right") - 1
    held = current > max(rule.minimum, 0.7 * current.max())
    falling = np.flatnonzero(held & (current[later] < LOST * current))
    if not len(falling):
        return None
    first, lost = falling[0], later[falling[0]]
    whole = first + np.flatnonzero(current[first:lost] >= WHOLE * current[first])[-1]
    if rule.target is not None and rule.target in signals:
        moments = trace.times[[first, whole + 1, lost]]
        before, then, after = np.abs(np.interp(moments, device.times, signals[rule.target]))
        if then < WHOLE * before and after < LOST * before:
            return None
    return float(trace.times[whole])


def _record(device: Device, signals: Mapping[str, np.ndarray]) -> tuple[float, float]:
    known = np.zeros(len(device.times), bool)
    for values in signals.values():
        known |= np.isfinite(values).reshape(len(known), -1).any(axis=1)
    times = device.times[known]
    return float(times[0]), float(times[-1])


def _held_current(
    device: Device, signals: Mapping[str, np.ndarray]
) -> tuple[float, float, str] | None:
    if (rule := device.flat_top) is None:
        return None
    for name, band in ((rule.target, TARGET_BAND), (rule.current, MEASURED_BAND)):
        if name is None or name not in signals:
            continue
        trace = Trace(device.times, np.abs(signals[name])).without_gaps()
        if held := _longest_plateau(despiked(trace.values), rule.minimum, band):
            return float(trace.times[held[0]]), float(trace.times[held[1]]), name
    return None


def _longest_plateau(current: np.ndarray, minimum: float, band: float) -> tuple[int, int] | None:
    levels = np.sort(current[current >= minimum])
    if len(levels) < 3:
        return None
    # The commonest level, and a wide band that noise and drift don't leave.
    near = np.searchsorted(levels, levels * 1.04, side="right") - np.arange(len(levels))
    level = levels[np.argmax(near) + near.max() // 2]
    first, stop = max(
        runs(np.abs(current - level) <= 0.08 * level), key=lambda run: run[1] - run[0]
    )
    # The wide band takes in the tips of the ramps, which a narrow one trims.
    plateau = current[first:stop]
    quarter = max(len(plateau) // 4, 1)
    width = max(band * level, 3 * float(np.median(np.abs(np.diff(plateau, prepend=plateau[0])))))
    risen = np.flatnonzero(plateau >= np.median(plateau[:quarter]) - width)
    unfallen = np.flatnonzero(plateau >= np.median(plateau[-quarter:]) - width)
    return first + int(risen[0]), first + int(unfallen[-1])
