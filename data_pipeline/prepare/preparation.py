"""From signals on a device's grids to a labelled shot with its settings."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nextshot.data_pipeline.deposition import gaussian_deposition
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.description import ScaledWaveform
from nextshot.data_pipeline.prepare.flat_top import find_disruption, find_flat_top
from nextshot.data_pipeline.prepare.heating import Heating, measure_heating, off_level
from nextshot.data_pipeline.prepare.labelling import Label, find_endings, find_outcome, other_mode
from nextshot.data_pipeline.prepare.timing import find_ramp, heating_times
from nextshot.data_pipeline.shot import NO_FACTS, Facts, Shot, ShotInfo, enclosed_volume
from nextshot.data_pipeline.traces import TIME_SLACK, Trace, held_level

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
        if outcome is None:
            outcome = find_outcome(device, traces, (start, end), disruption)
            end, origins["outcome"] = outcome.planned_end or end, "event rule"
            if facts.untimed_event and outcome.onset is None:
                outcome = untimed
        if endings is None:
            endings = find_endings(device, traces, (start, end), disruption, outcome)
        onsets = [outcome.onset, *endings.values()]
        before = _steps_before(device, start, end, outcome.stable_until, onsets)
        settings, heating = _measure_settings(device, traces, before, end, facts, notes)
        notes += _warnings(device, traces, outcome, heating, start, end)
        found = {"settings": settings, "start": _tidy(start), "end": _tidy(end)}
        found |= {"heating_on": _tidy(heating.on), "heating_lost": _tidy(heating.lost)}
        found["scenario"] = _scenario(device, signals, before)
        if device.other_endings and outcome.onset is not None:
            found["watched_until"] = _tidy(min(end, disruption or end))
        derived = _derive_heating(device, signals, settings, start, end, volume, notes)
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


def _steps_before(
    device: Device,
    start: float,
    end: float,
    stable_until: float | None,
    onsets: Iterable[float | None],
) -> np.ndarray:
    """(time,) mask of flat-top before any onset, or of the last few steps if that is too short."""
    times, step = device.times, device.time.step
    slack = TIME_SLACK * step
    stop = min(end, stable_until or end) + slack
    stop = min([stop, *(onset - slack for onset in onsets if onset is not None)])
    return (times >= min(start - slack, stop - 3 * step)) & (times < stop)


def _unspoiled_steps(device: Device, info: ShotInfo) -> np.ndarray:
    """Likewise, for a prepared shot that has traces."""
    assert info.start is not None and info.end is not None
    onsets = info.began(device).values()
    return _steps_before(device, info.start, info.end, info.stable_until, onsets)


def _measure_settings(
    device: Device,
    traces: dict[str, Trace],
    before: np.ndarray,
    end: float,
    facts: Facts,
    notes: list[str],
) -> tuple[dict[str, float], Heating]:
    levels: dict[str, float | None] = {}
    heating, shaped = Heating(), set[str]()
    for waveform in device.waveforms:
        shaped.update(waveform.settings)
        if not isinstance(waveform, ScaledWaveform):
            heating = measure_heating(device, waveform, traces, before)
            levels |= heating.settings
        elif waveform.setting not in facts.settings:
            levels[waveform.setting] = _scaled_level(device, waveform, traces, before, end, notes)
    levels |= _timing(device, {name: trace.values for name, trace in traces.items()})
    for name in (device.settings.keys() - shaped - levels.keys()) & traces.keys():
        levels[name] = held_level(traces[name].values[before])
    # Traces are stored as float32, so further digits would only be noise.
    known = {n: float(f"{level:.6g}") for n, level in levels.items() if level is not None}
    known |= facts.settings
    return {name: known[name] for name in device.settings if name in known}, heating


def _timing(device: Device, signals: Mapping[str, np.ndarray]) -> dict[str, float]:
    """The settings that are times. Those are programmed, so what follows the onset counts too."""
    found: dict[str | None, float] = {}
    for waveform in device.waveforms:
        if isinstance(waveform, ScaledWaveform):
            values = signals.get(waveform.signal) if waveform.ramp else None
            if values is not None and (ramp := find_ramp(device.times, values)):
                found[waveform.ramp] = ramp[1] - ramp[0]
        elif waveform.timing and waveform.total in signals:
            times = heating_times(device, signals[waveform.total])
            found |= zip((waveform.on, waveform.off), times or (), strict=False)
    return {name: time for name, time in found.items() if name is not None}


def with_every_setting(device: Device, shot: Shot) -> Shot:
    """A shot that was prepared before some settings were freed, with those measured too."""
    info = shot.info
    if info.start is None or info.end is None or info.settings.keys() >= device.settings.keys():
        return shot
    before, traces = _unspoiled_steps(device, info), _on_grids(device, shot.signals)
    levels: dict[str, float | None] = {**_timing(device, shot.signals)}
    for waveform in device.waveforms:
        if isinstance(waveform, ScaledWaveform) and waveform.setting not in info.settings:
            levels[waveform.setting] = _scaled_level(device, waveform, traces, before, info.end, [])
    known = {name: float(f"{level:.6g}") for name, level in levels.items() if level is not None}
    if known.keys() <= info.settings.keys():
        return shot
    return shot.with_info(settings=known | info.settings)


def flat_top_means(device: Device, shot: Shot) -> dict[str, float]:
    """Each quantity's mean in flat-top before any onset: as stated, or else from its trace."""
    info, samples = shot.info, dict[str, np.ndarray | float]()
    if info.start is not None and info.end is not None and info.ended(device):
        before = _unspoiled_steps(device, info)
        samples |= {n: shot.signals[n][before] for n in device.quantities if n in shot.signals}
    return {
        name: float(np.nanmean(np.abs(values) if device.signals[name].signed else values))
        for name, values in (samples | info.measured).items()
        if name in device.quantities and np.isfinite(values).any()
    }


def _scaled_level(
    device: Device,
    waveform: ScaledWaveform,
    traces: dict[str, Trace],
    before: np.ndarray,
    end: float,
    notes: list[str],
) -> float | None:
    for name in (waveform.signal, waveform.achieved, waveform.setting):
        if name is None or name not in traces:
            continue
        values = traces[name].values
        if waveform.at is not None:
            value = values[np.argmin(np.abs(device.times - waveform.at))]
            level = float(value) if np.isfinite(value) else None
        elif name == waveform.signal and waveform.achieved is not None:
            # A target that is zero throughout means that the feedback was not in use.
            level = _target_level(values, before, device.times <= end) or None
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
                level = np.median(np.abs(values) if signal.signed else values)
                levels[name] = float(f"{level:.6g}")
    return levels


def _warnings(
    device: Device,
    traces: dict[str, Trace],
    outcome: Label,
    heating: Heating,
    start: float,
    end: float,
) -> list[str]:
    flags = list(heating.flags)
    rule = device.event.second_mode
    if rule and (mode := other_mode(device, traces, rule, start, outcome.onset or end)):
        flags.append(f"{rule.name} at {mode[1]:.4g} s")
    waveform = device.heating
    if waveform and outcome.onset is not None and heating.settings.get(waveform.power) == 0:
        later = traces[waveform.total].values[device.times >= outcome.onset]
        if np.sum(later > off_level(device, waveform)) >= 2:
            flags.append(f"onset before {waveform.total} came on")
    return flags


def _derive_heating(
    device: Device,
    signals: Mapping[str, np.ndarray],
    settings: Mapping[str, float],
    start: float,
    end: float,
    volume: np.ndarray | None,
    notes: list[str],
) -> dict[str, np.ndarray]:
    """The heating signals that the shot lacks and that its settings imply."""
    waveform, derived = device.heating, {}
    if waveform is None:
        return {}
    power = signals.get(waveform.total)
    if power is None:
        if waveform.power not in settings:
            return {}
        on = (device.times >= start - 1e-9) & (device.times <= end + 1e-9)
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
