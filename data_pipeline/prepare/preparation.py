"""From signals on a device's grids to a labelled shot with its settings."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nextshot.data_pipeline.deposition import gaussian_deposition
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.description import ScaledWaveform
from nextshot.data_pipeline.prepare.flat_top import find_disruption, find_flat_top
from nextshot.data_pipeline.prepare.heating import (
    Heating,
    heating_times,
    measure_heating,
    off_level,
)
from nextshot.data_pipeline.prepare.labelling import Label, TracedShot
from nextshot.data_pipeline.shot import (
    BEFORE_HEATING,
    NO_FACTS,
    Facts,
    Shot,
    ShotInfo,
    enclosed_volume,
)
from nextshot.data_pipeline.traces import Trace, find_ramp, held_level

DERIVED = "derived from the settings"


def prepare_shot(
    device: Device,
    number: int,
    signals: Mapping[str, np.ndarray],
    *,
    stated: Facts = NO_FACTS,
    label: Facts = NO_FACTS,
    volume: np.ndarray | None = None,
    native: Mapping[str, Trace] | None = None,
    flags: Iterable[str] = (),
    provenance: Mapping[str, str] | None = None,
    simulated: bool = False,
) -> Shot:
    """Find a shot's flat-top and outcome, and measure its settings from before the onset.

    Args:
        signals: (time,) or (time, rho), in the device's units. Settings may be among them.
        stated: What the source says of the shot; it wins over the traces.
        label: What the user says of it; it wins over both.
        volume: (rho,) enclosed volume in m³.
        native: Finer copies of the mode amplitudes and the deposition, used to label and to fit.
    """
    signals = {name: values for name, values in signals.items() if np.isfinite(values).any()}
    facts, notes, origins = stated.updated(label), list(flags), dict(provenance or {})
    outcome = _stated_outcome(facts)
    untimed = Label(flag=f"unresolved: a {device.event.name} is stated, but not its onset")
    if outcome is not None:
        origins["outcome"] = "labels" if label.has_outcome else "stated by the source"
    found: dict[str, Any] = {"settings": facts.settings, "start": facts.start, "end": facts.end}
    endings = facts.endings
    if signals:
        traces = _on_grids(device, signals) | dict(native or {})
        start, end, origins["flat_top"] = find_flat_top(device, signals, facts)
        if device.flat_top is not None and origins["flat_top"] == "the whole record":
            notes.append("flat-top not found, so the whole record is used")
        disruption = facts.disruption or find_disruption(device, signals)
        shot = TracedShot(device, traces, start, end, disruption)
        if outcome is None:
            outcome = shot.outcome()
            shot.end, origins["outcome"] = outcome.planned_end or end, "event rule"
            if facts.untimed_event and outcome.onset is None:
                outcome = untimed
        if endings is None:
            endings = shot.endings(outcome)
        before = shot.steps_before([outcome.onset, *endings.values()], outcome.stable_until)
        settings, heating = _measure_settings(shot, before, facts, notes)
        notes += _warnings(shot, outcome, heating)
        found = {"settings": settings, "start": _tidy(start), "end": _tidy(shot.end)}
        found |= {"heating_on": _tidy(heating.on), "heating_lost": _tidy(heating.lost)}
        found["scenario"] = _scenario(device, signals, before)
        if device.other_endings and outcome.onset is not None:
            found["watched_until"] = _tidy(min(shot.end, disruption or shot.end))
        derived = _derive_heating(shot, signals, settings, volume, notes)
        signals |= derived
        origins |= dict.fromkeys(derived, DERIVED)
    if outcome is None:
        unsaid = Label(flag=None if endings else "unresolved: no outcome is given")
        outcome = untimed if facts.untimed_event else unsaid
    if facts.fault or not device.other_endings:
        endings = None
    elif endings is not None:
        endings = {key: time for key, time in endings.items() if key in device.other_endings}
    info = ShotInfo(
        **found,
        shot=number,
        onset=_tidy(outcome.onset),
        stable_until=_tidy(outcome.stable_until),
        day=facts.day,
        launch=facts.launch or "unknown",
        flags=tuple(dict.fromkeys(filter(None, [outcome.flag, *notes]))),
        provenance=origins,
        simulated=simulated,
        stated=stated,
        label=label,
        endings=endings,
    )
    kept = {n: np.asarray(signals[n], np.float32) for n in device.signals if n in signals}
    return Shot(info, kept, None if volume is None else np.asarray(volume, np.float32))


def _on_grids(device: Device, signals: Mapping[str, np.ndarray]) -> dict[str, Trace]:
    times, rho = device.times, device.rho
    return {n: Trace(times, v, rho if v.ndim == 2 else None) for n, v in signals.items()}


def _tidy(time: float | None) -> float | None:
    return None if time is None else round(time, 9)


def _stated_outcome(facts: Facts) -> Label | None:
    if facts.fault is not None:
        return Label(flag=f"unresolved: {facts.fault}")
    if facts.onset is not None:
        return Label(onset=facts.onset)
    return None if facts.stable_until is None else Label(stable_until=facts.stable_until)


def _measure_settings(
    shot: TracedShot, before: np.ndarray, facts: Facts, notes: list[str]
) -> tuple[dict[str, float], Heating]:
    device, traces = shot.device, shot.traces
    levels: dict[str, float | None] = {}
    heating, shaped = Heating(), set[str]()
    for waveform in device.waveforms:
        shaped.update(waveform.settings)
        if not isinstance(waveform, ScaledWaveform):
            heating = measure_heating(device, waveform, traces, before)
            levels |= heating.settings
        elif waveform.setting not in facts.settings:
            levels[waveform.setting] = _scaled_level(shot, waveform, before, notes)
    levels |= _timing(device, traces)
    for name in (device.settings.keys() - shaped - levels.keys()) & traces.keys():
        levels[name] = held_level(traces[name].values[before])
    known = _known(levels) | facts.settings
    return {name: known[name] for name in device.settings if name in known}, heating


def _known(levels: Mapping[str, float | None]) -> dict[str, float]:
    """Traces are stored as float32, so further digits would only be noise."""
    return {name: float(f"{level:.6g}") for name, level in levels.items() if level is not None}


def _timing(device: Device, traces: Mapping[str, Trace]) -> dict[str, float]:
    """The settings that are times. Those are programmed, so what follows the onset counts too."""
    found: dict[str | None, float] = {}
    for waveform in device.waveforms:
        if isinstance(waveform, ScaledWaveform):
            trace = traces.get(waveform.signal) if waveform.ramp else None
            if trace is not None and (ramp := find_ramp(device.times, trace.values)):
                found[waveform.ramp] = ramp[1] - ramp[0]
        elif waveform.timing and waveform.total in traces:
            times = heating_times(device, traces[waveform.total].values)
            found |= zip((waveform.on, waveform.off), times or (), strict=False)
    return {name: time for name, time in found.items() if name is not None}


def with_every_setting(device: Device, shot: Shot) -> Shot:
    """A shot that was prepared before some settings were freed, with those measured too."""
    info = shot.info
    if info.start is None or info.end is None or info.settings.keys() >= device.settings.keys():
        return shot
    traced = TracedShot(device, _on_grids(device, shot.signals), info.start, info.end)
    before = traced.steps_before(info.began(device).values(), info.stable_until)
    lacking = (waveform for waveform in device.scaled if waveform.setting not in info.settings)
    levels = {waveform.setting: _scaled_level(traced, waveform, before, []) for waveform in lacking}
    known = _known(_timing(device, traced.traces) | levels)
    if known.keys() <= info.settings.keys():
        return shot
    return shot.with_info(settings=known | info.settings)


def flat_top_means(device: Device, shot: Shot) -> dict[str, float]:
    """Each quantity's mean in flat-top before any onset: as stated, or else from its trace."""
    info, samples = shot.info, dict[str, np.ndarray | float]()
    if info.start is not None and info.end is not None and info.ended(device):
        traced = TracedShot(device, {}, info.start, info.end)
        before = traced.steps_before(info.began(device).values(), info.stable_until)
        samples |= {n: shot.signals[n][before] for n in device.quantities if n in shot.signals}
    return {
        name: float(np.nanmean(np.abs(values) if device.signals[name].signed else values))
        for name, values in (samples | info.measured).items()
        if name in device.quantities and np.isfinite(values).any()
    }


def _scaled_level(
    shot: TracedShot, waveform: ScaledWaveform, before: np.ndarray, notes: list[str]
) -> float | None:
    traces, times = shot.traces, shot.device.times
    for name in (waveform.signal, waveform.achieved, waveform.setting):
        if name is None or name not in traces:
            continue
        values = traces[name].values
        if waveform.at is not None:
            value = values[np.argmin(np.abs(times - waveform.at))]
            level = float(value) if np.isfinite(value) else None
        elif name == waveform.signal and waveform.achieved is not None:
            # A target that is zero throughout means that the feedback was not in use.
            level = _target_level(values, before, times <= shot.end) or None
        else:
            level = held_level(values[before])
        if level is not None:
            if name == waveform.achieved:
                notes.append(f"{waveform.setting} is as achieved, for want of {waveform.signal}")
            return level
    return None


def _target_level(target: np.ndarray, before: np.ndarray, in_shot: np.ndarray) -> float | None:
    """The level of a programmed waveform; if the onset came on its ramp, the level it led to."""
    if not before.any():
        return None
    earlier = target[before & np.isfinite(target)]
    later = target[in_shot & np.isfinite(target) & (np.cumsum(before) == before.sum())]
    if len(later) > 3 and len(earlier) and (later[3] > later[1] > later[0] or not earlier.any()):
        risen = later[: np.argmax(np.append(np.diff(later) <= 0, True) & (later > 0)) + 1]
        if risen[-1] > 1.01 * (held_level(earlier) or 0.0):
            return float(risen[-1])
    level = held_level(earlier)
    return None if level is None else float(np.median(earlier[earlier >= level]))


def _scenario(
    device: Device, signals: Mapping[str, np.ndarray], before: np.ndarray
) -> dict[str, float]:
    levels = {}
    for name, signal in device.signals.items():
        if signal.scenario_tolerance is not None and name in signals:
            values = signals[name][before]
            if len(values := values[np.isfinite(values)]):
                levels[name] = np.median(np.abs(values) if signal.signed else values)
    return _known(levels)


def _warnings(shot: TracedShot, outcome: Label, heating: Heating) -> list[str]:
    device, flags = shot.device, list(heating.flags)
    rule = device.event.second_mode
    if rule and (mode := shot.other_mode(rule, outcome.onset or shot.end)):
        flags.append(f"{rule.name} at {mode[1]:.4g} s")
    waveform = device.heating
    if waveform and outcome.onset is not None and heating.settings.get(waveform.power) == 0:
        later = shot.traces[waveform.total].values[device.times >= outcome.onset]
        if np.sum(later > off_level(device, waveform)) >= 2:
            flags.append(BEFORE_HEATING.format(signal=waveform.total))
    return flags


def _derive_heating(
    shot: TracedShot,
    signals: Mapping[str, np.ndarray],
    settings: Mapping[str, float],
    volume: np.ndarray | None,
    notes: list[str],
) -> dict[str, np.ndarray]:
    """The heating signals that the shot lacks and that its settings imply."""
    device, derived = shot.device, {}
    if (waveform := device.heating) is None:
        return {}
    power = signals.get(waveform.total)
    if power is None:
        if waveform.power not in settings:
            return {}
        on = (device.times >= shot.start - 1e-9) & (device.times <= shot.end + 1e-9)
        power = derived[waveform.total] = np.where(on, settings[waveform.power], 0.0)
        if power.any():
            notes.append(f"{waveform.total} is assumed constant through flat-top")
    if waveform.profile in signals:
        return derived
    aim = []
    for name in (waveform.center, waveform.width):
        level = np.full(len(power), settings.get(name, np.nan))
        moving = signals.get(name, level)
        aim.append(np.where(moving > 0, moving, level))
    if np.isfinite(aim).all() or settings.get(waveform.power) == 0:
        volume = enclosed_volume(device) if volume is None else volume
        profile = gaussian_deposition(aim[0], np.maximum(aim[1], 1e-3), power, volume)
        is_off = power[:, None] <= off_level(device, waveform)
        derived[waveform.profile] = np.where(is_off, 0.0, profile)
        if np.any(derived[waveform.profile] > 0):
            notes.append(f"{waveform.profile} is a Gaussian made from the settings")
    return derived
