"""From settings to actuator waveforms, by way of a reference shot."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from nextshot.data_pipeline.deposition import gaussian_deposition
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.description import ScaledWaveform
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.outcome import SAME_TIME_STEPS
from nextshot.data_pipeline.prepare.flat_top import find_disruption
from nextshot.data_pipeline.shot import Shot, enclosed_volume
from nextshot.data_pipeline.traces import find_ramp
from nextshot.models.observation import Knots

LEVEL_SAMPLES = 5  # averaged, so that noise in one last sample isn't held for the rest of a shot


def planned_actuators(
    device: Device,
    reference: Shot | None,
    settings: Mapping[str, ArrayLike],
    *,
    start: float,
    end: float,
    heating_window: tuple[float, float] | None,
    knots: Knots = (),
    typical_steps: Mapping[str, np.ndarray] | None = None,
    as_learned: bool = False,
) -> dict[str, np.ndarray]:
    """Each actuator of a shot that repeats `reference` with other settings.

    Args:
        settings: Numbers, or arrays of one shape for a batch of shots.
        start, end: The part of the shot that is forecast, in s.
        heating_window: When heating comes on and goes off, in s; `start` to `end` if None.
        typical_steps: (time,) the usual change in a step, which continues the reference's
            actuators past its onset. Without it they hold their level.
        as_learned: For the dynamics model, which must not guess at values that it never saw.

    Returns:
        (..., time) or (..., time, rho) by signal; only what the settings touch has the batch axes.
    """
    times = device.times
    actuators = continued_actuators(device, reference, typical_steps or {})
    values = {name: np.asarray(value, float)[..., None] for name, value in settings.items()}
    for name in knots[0][1] if knots else ():
        values[name] = np.interp(times, [t for t, _ in knots], [at[name] for _, at in knots])
    for waveform in device.waveforms:
        if isinstance(waveform, ScaledWaveform):
            level = values[waveform.setting]
            if as_learned and waveform.learned:
                level = level.clip(*waveform.learned)
            shape = _unit_shape(waveform, actuators.get(waveform.signal), times, start, end)
            if waveform.ramp is not None:
                shape = _ramped(shape, times, values[waveform.ramp])
            actuators[waveform.signal] = shape * level
            own = reference.info.settings.get(waveform.setting) if reference else None
            if own and waveform.through in actuators:
                actuators[waveform.through] = actuators[waveform.through] * level / own
        else:
            on, off = heating_window or (start, end)
            margin = device.time.step / 2
            power = values[waveform.power] * ((times > on - margin) & (times < off + margin))
            actuators[waveform.total] = power
            actuators[waveform.profile] = gaussian_deposition(
                values[waveform.center],
                values[waveform.width],
                power,
                enclosed_volume(device, reference),
            )
    return actuators


def _ramped(shape: np.ndarray, times: np.ndarray, duration: np.ndarray) -> np.ndarray:
    """(..., time) the (time,) shape, rising in a straight line for (..., 1) seconds instead."""
    if (ramp := find_ramp(times, shape)) is None:
        return shape
    begin, end = ramp
    top = np.interp(np.maximum(times, end + (times[1] - times[0])), times, shape)
    risen = ((times - begin) / np.maximum(duration, 1e-9)).clip(0, 1)
    return np.where(times <= begin, shape, shape[0] + risen * (top - shape[0]))


def continued_actuators(
    device: Device, shot: Shot | None, typical_steps: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """A shot's scalar actuators, (time,), with nothing kept from after its onset."""
    if shot is None:
        return {}
    before = device.times <= (np.inf if shot.info.survived is None else shot.info.survived)
    actuators = {}
    for name, values in shot.signals.items():
        signal = device.signals[name]
        if signal.role != "actuator" or signal.profile:
            continue
        known = np.flatnonzero(before & np.isfinite(values))
        if len(known):
            kept = (np.abs(values) if signal.signed else values)[known]
            trend = np.cumsum(typical_steps.get(name, np.zeros(len(values))))
            level = (kept - trend[known])[-LEVEL_SAMPLES:].mean()
            steps = np.arange(len(values))
            actuators[name] = np.where(
                steps <= known[-1], np.interp(steps, known, kept), level + trend
            )
    return actuators


def with_ramp_down(
    device: Device, reference: Shot | None, actuators: Mapping[str, np.ndarray], end: float
) -> dict[str, np.ndarray]:
    """Planned actuators as they leave for the machine: ending as the reference shot did.

    Its ramp-down starts when its flat-top ended, or at `end` (s) if the plan lasts longer. Where
    it shows none, as after a disruption, the waveform is missing. No forecast uses this.
    """
    if device.flat_top is None:
        return dict(actuators)
    times, step, heating = device.times, device.time.step, device.heating
    own_end = reference.info.end if reference else None
    delay = 0.0 if own_end is None or end - own_end < SAME_TIME_STEPS * step else end - own_end
    after = times > max(end, own_end or end) + step / 2
    scaled = {w.signal: w for w in device.scaled}
    lost = reference and (
        reference.info.stated.disruption or find_disruption(device, reference.signals)
    )
    scaled |= {w.through: w for w in scaled.values() if w.through}
    ended = dict(actuators)
    for name in actuators.keys() - ({heating.total, heating.profile} if heating else set()):
        ramp = np.full(len(times), np.nan)
        if reference and own_end is not None:
            info = reference.info
            shown = name if name in reference.signals else scaled[name].achieved
            values = reference.signals.get(shown or "", ramp)
            values = np.abs(values) if device.signals[name].signed else values
            if (known := np.isfinite(values) & (times <= (lost or np.inf))).any():
                ramp = np.interp(times - delay, times[known], values[known], right=np.nan)
                if name in scaled:
                    flat = (times >= (info.start or 0.0)) & (times <= (info.survived or np.inf))
                    ramp *= _scale(actuators[name], values, known & flat)
        ended[name] = np.where(after, ramp, actuators[name])
    return ended


def _scale(planned: np.ndarray, own: np.ndarray, where: np.ndarray) -> float:
    """The least-squares factor from a shot's own waveform to the planned one."""
    size = float(own[where] @ own[where])
    return float(planned[where] @ own[where]) / size if size else np.nan


def _unit_shape(
    waveform: ScaledWaveform, values: np.ndarray | None, times: np.ndarray, start: float, end: float
) -> np.ndarray:
    """(time,) the waveform whose setting measures 1."""
    if values is None:
        return np.ones(len(times))
    if waveform.at is None:
        level = np.median(values[(times >= start) & (times <= end)])
    else:
        level = np.interp(waveform.at, times, values)
    if level == 0:
        raise InputError(
            f"The reference shot's {waveform.signal} is zero, so {waveform.setting} can't scale "
            "it. Choose another reference shot."
        )
    return values / level
