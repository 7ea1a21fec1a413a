"""The heating settings that a shot was given, and the deposition that follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nextshot.data_pipeline.deposition import cell_volumes
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.description import GaussianWaveform
from nextshot.data_pipeline.traces import Trace, despiked, runs

# Below this share of the highest power allowed, the heating is off.
OFF = 0.015
# The fall that counts as a loss, in a quiet trace and in a noisy one.
LOST = (0.1, 0.3)
# A misfit, as a share of the profile's norm.
FAR_FROM_GAUSSIAN = 0.25
# A fall must last this many steps, so that modulation isn't taken for a trip.
LOST_STEPS = 10


@dataclass
class Heating:
    """What was delivered before a shot's onset or end."""

    settings: dict[str, float] = field(default_factory=dict)
    on: float | None = None
    lost: float | None = None
    flags: list[str] = field(default_factory=list)


def off_level(device: Device, waveform: GaussianWaveform) -> float:
    """The power below which the heating counts as off."""
    return OFF * device.settings[waveform.power].range[1]


def heating_times(device: Device, power: np.ndarray) -> tuple[float, float] | None:
    """The first and the last time, in s, at which a (time,) power is on; None if it never is."""
    power = np.nan_to_num(power)
    if (peak := despiked(power).max()) <= 0:
        return None
    on = device.times[power > peak / 4]
    return float(on[0]), float(on[-1])


def measure_heating(
    device: Device, waveform: GaussianWaveform, traces: Mapping[str, Trace], before: np.ndarray
) -> Heating:
    """The power and aim over the steps `before`, a (time,) mask, up to any loss of power."""
    heating, times = Heating(), device.times[before]
    if waveform.total in traces:
        power = traces[waveform.total].take(before).without_gaps()
        if len(power.times):
            times = _measure_power(power, off_level(device, waveform), waveform.power, heating)
    if not len(times):
        return heating
    for name in (waveform.center, waveform.width):
        if name in traces and len(aim := _during(traces[name].without_gaps(), times).values):
            heating.settings[name] = float(np.median(aim))
    if waveform.width not in heating.settings and waveform.profile in traces:
        profile = _during(traces[waveform.profile], times)
        slices = profile.values[np.isfinite(profile.values).all(axis=1)]
        if profile.rho is not None and len(slices) and slices.max() > 0:
            center, width, misfit = fit_gaussian(profile.rho, slices.mean(axis=0, dtype=float))
            heating.settings = {waveform.center: center, waveform.width: width} | heating.settings
            if misfit > FAR_FROM_GAUSSIAN:
                heating.flags.append(f"{waveform.profile} is far from one Gaussian")
    return heating


def _during(trace: Trace, times: np.ndarray) -> Trace:
    return trace.take((trace.times >= times[0] - 1e-6) & (trace.times <= times[-1] + 1e-6))


def _measure_power(power: Trace, off: float, name: str, heating: Heating) -> np.ndarray:
    """Note the power, its start and any loss of it, and return the times at which it was held."""
    on = power.values[power.values > off]
    if len(on) < (2 if len(power.values) > 4 else 1):
        heating.settings[name] = 0.0
        return power.times[:0]
    top = despiked(on).max()
    noise = np.median(np.abs(np.diff(on, prepend=on[0]))) / top
    share = 1 - np.clip(4 * noise, *LOST)
    floor = share * np.median(on[on >= share * top])
    first, stop = int(np.argmax(power.values >= floor)), len(power.values)
    for fell, back in runs(despiked(power.values) < floor):
        if fell > first and back - fell >= (3 if back == stop else LOST_STEPS):
            heating.lost, stop = float(power.times[fell - 1]), fell
            heating.flags.append(f"{name} fell at {heating.lost:.4g} s")
            break
    stop = int(np.flatnonzero(power.values[:stop] >= floor)[-1]) + 1
    held = power.values[first:stop]
    # The steps at either end may be only partly heated.
    heating.settings[name] = float(np.mean(held[2:-2]) if len(held) > 8 else np.median(held))
    heating.on = float(power.times[first])
    return power.times[first:stop]


def fit_gaussian(rho: np.ndarray, profile: np.ndarray) -> tuple[float, float, float]:
    """Centre and σ of a (radius,) profile of cell means, and the misfit as a share of its norm.

    A profile far from one Gaussian gets its mean and standard deviation instead.
    """
    from scipy.optimize import leastsq
    from scipy.special import ndtr

    edges = np.concatenate([rho[:1], (rho[1:] + rho[:-1]) / 2, rho[-1:]])
    cells = np.diff(edges)
    shape = np.maximum(profile, 0.0) / profile.max()
    weights = shape * cells / (shape @ cells)
    mean = float(weights @ rho)
    spread = max(float(np.sqrt(weights @ (rho - mean) ** 2)), 0.3 * cells.max())

    def residual(guess: np.ndarray) -> np.ndarray:
        below = ndtr((edges - guess[0]) / max(abs(guess[1]), 1e-4))
        model = (below[1:] - below[:-1]) / cells
        return model * (model @ shape) / max(model @ model, 1e-300) - shape

    (center, width), *_ = leastsq(residual, [mean, spread], full_output=True, xtol=1e-5)
    misfit = float(np.linalg.norm(residual(np.array([center, width]))) / np.linalg.norm(shape))
    if misfit > FAR_FROM_GAUSSIAN or not -0.05 <= center <= 1:
        return mean, spread, misfit
    return max(float(center), 0.0), abs(float(width)), misfit


def with_power(
    profile: np.ndarray, power: np.ndarray, off: float, volume: np.ndarray
) -> np.ndarray:
    """(time, rho) deposition with the shape of `profile` and the volume integral `power`.

    A heated step that has no profile of its own takes the last one before it, or else the first.
    """
    profile = np.maximum(profile, 0.0)
    total = profile @ cell_volumes(volume)
    known = total > 0
    last = np.maximum.accumulate(np.where(known, np.arange(len(known)), np.argmax(known)))
    shape = profile[last] / np.where(known[last], total[last], np.nan)[:, None]
    return np.where(power[:, None] <= off, 0.0, shape * power[:, None])
