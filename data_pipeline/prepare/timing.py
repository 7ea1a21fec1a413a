"""Settings that are times: how long a target takes to rise, and when heating is on."""

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.traces import despiked, held_level

MARKS = (0.1, 0.9)  # shares of a rise; a straight line through these two is the ramp
LEAST_RISE = 0.1  # of the level


def find_ramp(times: np.ndarray, values: np.ndarray) -> tuple[float, float] | None:
    """When a (time,) waveform leaves its first value and reaches its level, in s; if it does."""
    known = np.isfinite(values)
    if (level := held_level(values)) is None or level - values[known][0] <= LEAST_RISE * abs(level):
        return None
    times, values = times[known], values[known]
    risen = (values - values[0]) / (level - values[0])
    crossings = []
    for mark in MARKS:
        after = int(np.argmax(risen >= mark))
        crossings.append(
            np.interp(mark, risen[after - 1 : after + 1], times[after - 1 : after + 1])
        )
    duration = float(crossings[1] - crossings[0]) / (MARKS[1] - MARKS[0])
    begin = float(crossings[0]) - MARKS[0] * duration
    return begin, begin + duration


def heating_times(device: Device, power: np.ndarray) -> tuple[float, float] | None:
    """The first and the last time, in s, at which a (time,) power is on; None if it never is."""
    power = np.nan_to_num(power)
    if (peak := despiked(power).max()) <= 0:
        return None
    on = device.times[power > peak / 4]
    return float(on[0]), float(on[-1])
