"""From settings to actuator waveforms, by way of a reference shot."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from nextshot.data_pipeline.deposition import gaussian_deposition
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.description import ScaledWaveform
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Shot, enclosed_volume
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
) -> dict[str, np.ndarray]:
    """Each actuator of a shot that repeats `reference` with other settings.

    Args:
        settings: Numbers, or arrays of one shape for a batch of shots.
        start, end: The part of the shot that is forecast, in s.
        heating_window: When heating comes on and goes off, in s; `start` to `end` if None.
        typical_steps: (time,) the usual change in a step, which continues the reference's
            actuators past its onset. Without it they hold their level.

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
            shape = _unit_shape(waveform, actuators.get(waveform.signal), times, start, end)
            actuators[waveform.signal] = shape * values[waveform.setting]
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
