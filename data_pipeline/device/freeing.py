"""Actuators that follow the reference shot unless a campaign frees them.

They are no part of a device file, so that every archive and model with the signals has them.
"""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from nextshot.data_pipeline.device.description import Device, ScaledWaveform, Setting
from nextshot.data_pipeline.errors import InputError, Parameter

HEATING_ON, HEATING_OFF = TIMING = ("ech_on", "ech_off")


class Level(NamedTuple):
    """A setting that scales `signal`. Ranges and rates are assumptions, to narrow with limits."""

    signal: str
    setting: Setting
    through: str | None = None


def _control(description: str, span: tuple[float, float], unit: str = "1", **more: Any) -> Setting:
    return Setting(role="control", unit=unit, description=description, range=span, **more)


LEVELS = {
    "torque": Level("tinj", _control("beam torque", (0.5, 9.0), "N m", max_rate=4.0)),
    "density": Level("density", _control("density", (2.0, 6.5), "1e19 m^-3", max_rate=0.8), "gas"),
    "triangularity": Level("tritop", _control("upper triangularity", (0.1, 0.8), max_rate=0.1)),
}
RAMP, RAMPED = "beta_n_ramp", "beta_n"
RAMP_RANGE = (0.3, 2.5)  # s; the least is the limit on how fast the pressure may rise


def freeable(device: Device) -> dict[str, Setting]:
    """What a campaign on this device can free: its context, and the actuators that it has."""
    found = {name: device.settings[name] for name in device.context}
    found |= _actuators(device)
    return {name: setting.model_copy(update={"role": "control"}) for name, setting in found.items()}


def checked_names(device: Device, names: Collection[str]) -> tuple[str, ...]:
    """Those that can be freed, in the device's order. A signal's name stands for its setting."""
    known = freeable(device)
    aliases = {level.signal: name for name, level in LEVELS.items() if name in known}
    given = [aliases.get(name, name) for name in ([names] if isinstance(names, str) else names)]
    for name in given:
        if name not in known and name not in device.controls:
            close = get_close_matches(str(name).lower(), list(known), 1)
            raise InputError(
                Parameter("free"),
                f" is {name!r:.60}, which can't be freed on {device.name}.",
                f" Did you mean {close[0]}?" if close else "",
                f" Choose from {', '.join(known)}." if known else " Nothing else can be.",
            )
    return tuple(name for name in known if name in given)


def freed(device: Device, names: Collection[str]) -> Device:
    """The device with these as controls. New settings come last, and the heating's timing last."""
    chosen = {name: setting for name, setting in freeable(device).items() if name in names}
    if not chosen:
        return device
    waveforms = []
    for waveform in device.waveforms:
        if isinstance(waveform, ScaledWaveform):
            added = {"ramp": RAMP} if RAMP in chosen and waveform.setting == RAMPED else {}
        else:
            added = {
                end: name for end, name in zip(("on", "off"), TIMING, strict=True) if name in chosen
            }
        waveforms.append(waveform.model_copy(update=added))
    waveforms += [
        ScaledWaveform(kind="scaled", setting=name, signal=level.signal, through=level.through)
        for name, level in LEVELS.items()
        if name in chosen and name not in device.settings
    ]
    changed = {"settings": device.settings | chosen, "waveforms": tuple(waveforms)}
    return device.model_copy(update=changed)


def rolled_out(device: Device, names: Collection[str]) -> tuple[str, ...]:
    """Those of `names` that need new rollouts. The slow model takes the others as they are."""
    return tuple(name for name in _actuators(device) if name in names and name not in TIMING)


def with_learned(device: Device, spans: Mapping[str, tuple[float, float]]) -> Device:
    """With the values of these settings about which the dynamics model may be asked."""
    waveforms = tuple(
        w.model_copy(update={"learned": spans[w.setting]})
        if isinstance(w, ScaledWaveform) and w.setting in spans
        else w
        for w in device.waveforms
    )
    return device.model_copy(update={"waveforms": waveforms})


def _actuators(device: Device) -> dict[str, Setting]:
    """Less any that the device file already has a setting for."""
    scaled = {w.setting: w for w in device.scaled}
    driven, found = device.driven_signals, {}
    for name, level in LEVELS.items():
        signal = device.signals.get(level.signal)
        mover = device.signals.get(level.through or level.signal)
        fits = signal and mover and signal.unit == level.setting.unit and mover.role == "actuator"
        if fits and driven.isdisjoint({level.signal, level.through}):
            found[name] = level.setting
    if RAMPED in scaled and scaled[RAMPED].ramp is None and device.time.end > RAMP_RANGE[1]:
        found[RAMP] = _control("βN ramp time", RAMP_RANGE, "s")
    if device.heating is not None:
        times, step = device.times.round(9).tolist(), device.time.step
        middle = len(times) // 2
        early, late = (times[0], times[max(middle - 1, 1)]), (times[middle], times[-1])
        found[HEATING_ON] = _control("ECH on at", early, "s", step=step)
        found[HEATING_OFF] = _control("ECH off at", late, "s", step=step)
    return {name: setting for name, setting in found.items() if name not in device.settings}
