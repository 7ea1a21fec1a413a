"""The checks that span several parts of a device file. Each raises ValueError."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING

from nextshot.data_pipeline.device.origins import HELPERS
from nextshot.data_pipeline.units import UnitError, conversion

if TYPE_CHECKING:
    from nextshot.data_pipeline.device.description import Device

MOST_STEPS = 20_000
RESERVED = {"shot", "time", "rho", "info", "onset", "stable_until", "outcome", "enclosed_volume"}


def check_device(device: "Device", units: bool) -> None:
    _check_clock(device)
    _check_quantities(device)
    _check_scales(device)
    for where, name, profile in _signals_used(device):
        if name is not None and name not in device.signals:
            hint = _hint(name, device.signals)
            raise ValueError(f"{where} uses {name}, which is not under [signals]{hint}")
        if name is not None and device.signals[name].profile != profile:
            raise ValueError(f"{where} needs {name} to have profile = {str(profile).lower()}")
    used = [name for waveform in device.waveforms for name in waveform.settings]
    if len(set(used)) < len(used):
        raise ValueError("a setting is used by two waveforms")
    target = device.hardware.signals.beam_target if device.hardware else None
    for name in filter(None, [*used, target]):
        if name not in device.settings:
            hint = _hint(name, device.settings)
            raise ValueError(f"{name} is used as a setting, but is not under [settings]{hint}")
    if device.event_key in device.other_endings:
        raise ValueError(f"{device.event_key} is the event, so it can't be under [other_endings]")
    for rule in device.rules:
        if device.signals[rule.signal].role == "actuator":
            raise ValueError(f"{rule.signal} reveals the event, so it can't be an actuator")
    _check_sources(device, units)


def _hint(name: str, known: Iterable[str]) -> str:
    return "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, 1))


def _check_clock(device: "Device") -> None:
    clock = device.time
    if not 2 <= (clock.end - clock.start) / clock.step <= MOST_STEPS:
        raise ValueError(f"time must have 2 to {MOST_STEPS:,} steps from start to end, all in s")
    if clock.horizon is not None and not clock.start < clock.horizon <= clock.end:
        raise ValueError("time.horizon must lie between time.start and time.end")


def _check_quantities(device: "Device") -> None:
    if not device.signals and not device.settings:
        raise ValueError("it needs [signals] or [settings]")
    for name in (*device.signals, *device.settings):
        if name in RESERVED or not re.fullmatch(r"[^\W\d]\w*", name):
            raise ValueError(
                f"'{name}' can't be a name: use letters, digits and _, and none of "
                f"{', '.join(sorted(RESERVED))}. [sources] can map a column of any name"
            )
    spans = {f"settings.{name}.range": setting.range for name, setting in device.settings.items()}
    for name, signal in device.signals.items():
        optional = {"plausible": signal.plausible, "typical": signal.typical}
        spans |= {f"signals.{name}.{key}": span for key, span in optional.items() if span}
    for where, (low, high) in spans.items():
        if not low < high:
            raise ValueError(f"{where} must go from low to high")


def _check_scales(device: "Device") -> None:
    heating = device.heating
    for name, setting in device.settings.items():
        where, (low, high), step = f"settings.{name}", setting.range, setting.spacing
        if setting.scale == "log" and low <= 0:
            raise ValueError(f"{where} has a log scale, so its range must start above 0")
        if setting.scale == "log" and heating and name in heating.settings:
            raise ValueError(f"{where} shapes the heating, so its scale must be linear")
        if step is None:
            continue
        if step > high - low:
            raise ValueError(f"{where} has a step of {step:g}, which is longer than its range")
        if setting.whole and (low % 1 or step % 1):
            raise ValueError(
                f"{where} is whole, so its range must start, and step, at whole numbers"
            )
        if device.hardware and heating and name in (heating.center, heating.width):
            raise ValueError(f"{where} takes its steps from the mirrors; give each gyrotron's step")


def _signals_used(device: "Device") -> Iterator[tuple[str, str | None, bool]]:
    """Where a signal is named, its name, and whether it must be a profile."""
    for waveform in device.waveforms:
        if waveform.kind == "scaled":
            scaled = waveform.signal, waveform.achieved, waveform.through
            yield from (("a waveform", name, False) for name in scaled)
        else:
            yield "a waveform", waveform.profile, True
            yield "a waveform", waveform.total, False
    yield from (("an event rule", rule.signal, False) for rule in device.rules)
    for key, ending in device.endings.items():
        yield f"the surface of {key}", ending.surface.profile if ending.surface else None, True
    if (collapse := device.event.collapse) is not None:
        yield from (("event.collapse", n, False) for n in (collapse.signal, *collapse.drives))
    if (flat_top := device.flat_top) is not None:
        yield from (("flat_top", name, False) for name in (flat_top.current, flat_top.target))
    if device.hardware is not None:
        named = device.hardware.signals
        for name in (named.field, named.density, named.beam_power):
            yield "hardware.signals", name, False
        yield "hardware.signals", named.density_profile, True


def _check_sources(device: "Device", units: bool) -> None:
    known = [*device.signals, *device.settings, *HELPERS, *device.other_endings]
    for layout, quantities in device.sources.items():
        for name, origins in quantities.items():
            where = f"sources.{layout}.{name}"
            if name not in known:
                hint = _hint(name, known)
                raise ValueError(f"{where} is not a signal, a setting or a helper{hint}")
            for origin in origins:
                if origin.scale == 0:
                    raise ValueError(f"{where} has a scale of 0")
                try:
                    conversion(origin.unit if units else None, device.unit_of(name))
                except UnitError as error:
                    raise ValueError(f"{where}: {error}; give a scale instead") from None
