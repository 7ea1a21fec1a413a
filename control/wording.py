"""Settings and numbers in words, the same on the command line, the dashboard and the report."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING

from nextshot.data_pipeline.errors import Parameter, SettingName, Term

if TYPE_CHECKING:  # so that `nextshot --help` needn't load them
    from nextshot.data_pipeline.device import Device
    from nextshot.models.forecast import Forecast

SYMBOLS = {"beta_n": "βN"}
SHOWN_OFFSET = 0.01  # rho, the least by which a beam is said to land off its aim


def label(device: Device, name: str) -> str:
    """What operators call a setting: its symbol, or else its description."""
    return SYMBOLS.get(name) or device.settings[name].description or name


def signal_label(device: Device, signal: str) -> str:
    """What operators call a signal: its symbol, or else the first clause of its description."""
    description = device.signals[signal].description or signal
    return SYMBOLS.get(signal) or description.partition(",")[0].partition(";")[0]


def heading(device: Device, name: str) -> str:
    """A setting over its column, or along its axis."""
    unit = device.settings[name].unit
    return label(device, name) + ("" if unit in ("", "1") else f" ({unit})")


def named(device: Device, name: str) -> SettingName:
    """A setting as part of an error."""
    return SettingName(name, label(device, name))


def plainly(term: Term) -> str:
    """Part of an error, for someone who types neither flags nor code."""
    if isinstance(term, SettingName):
        return term.label
    return term.name.replace("_", " ") if isinstance(term, Parameter) else f"nextshot {term.name}"


def quantity(value: float, unit: str, digits: int = 4) -> str:
    number = f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"
    return number if unit in ("", "1") else f"{number} {unit}"


def significant_digits(device: Device, name: str) -> int:
    """Enough to tell apart values of a setting that differ by a thousandth of its range."""
    low, high = device.settings[name].range
    return max(4, 3 + math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))))


def decimals(device: Device, setting: str) -> int:
    """Enough to show a hundredth of the range, or of its low end on a log scale."""
    low, high = device.settings[setting].range
    finest = low if device.settings[setting].scale == "log" else high - low
    return max(0, 2 - math.floor(math.log10(finest)))


def digits(device: Device, name: str, value: float) -> str:
    """A setting's value without its unit."""
    return quantity(value, "", significant_digits(device, name))


def amount(device: Device, name: str, value: float) -> str:
    """A setting's value with its unit."""
    return quantity(value, device.settings[name].unit, significant_digits(device, name))


def rounded(device: Device, name: str, value: float, *, unit: bool = True) -> str:
    """A setting's value as one would say it."""
    number, suffix = f"{value:.{decimals(device, name)}f}", device.settings[name].unit
    return f"{number} {suffix}" if unit and suffix not in ("", "1", "rho") else number


def beside(offset: float, place: str) -> str:
    """A radius against another, as in "0.04 inside q=2"."""
    side = "outside" if offset > 0 else "inside"
    return f"{abs(offset):.2f} {side} {place}" if abs(offset) >= 0.005 else f"on {place}"


def surface_name(device: Device) -> str:
    """The event's, as in "q=2"; empty if it has none."""
    surface = device.event.surface
    return f"{surface.profile}={Fraction(surface.level).limit_denominator(9)}" if surface else ""


def range_text(device: Device, name: str, span: tuple[float, float]) -> str:
    low = digits(device, name, span[0])
    high = amount(device, name, span[1])
    return high if span[0] == span[1] else f"{low} to {high}"


def settings_text(device: Device, settings: Mapping[str, float], *, keys: bool = False) -> str:
    """By their labels, or by the `keys` that one types."""
    return ", ".join(
        f"{name if keys else label(device, name)} = {amount(device, name, settings[name])}"
        for name in device.settings
        if name in settings
    )


def span_text(span: tuple[float, float], unit: str) -> str:
    return f"{quantity(span[0], '')} to {quantity(span[1], unit)}"


def chance_text(chance: float) -> str:
    """A percentage that rounding never turns into a certainty."""
    if chance < 0.005:
        return "under 1%"
    return "over 99%" if chance >= 0.995 else f"{chance:.0%}"


def forecast_text(device: Device, forecast: Forecast) -> str:
    low, high = map(chance_text, forecast.p_range)
    interval = low if low == high else f"{low} to {high}"
    text = (
        f"Chance of staying stable to {quantity(forecast.horizon, 's')}: "
        f"{chance_text(forecast.p_stable)} (80% interval {interval})."
    )
    shares = ending_chances(device, forecast)
    if forecast.median_onset is not None:
        what = "onset" if shares else f"time of the {device.event.name}"
        text += f" Median {what}: {quantity(forecast.median_onset, 's')}."
    return text + f" By ending: {shares}." * bool(shares)


def ending_chances(device: Device, forecast: Forecast) -> str:
    """Empty if only the device's event counts."""
    if forecast.endings.keys() <= {device.event_key}:
        return ""
    chances = forecast.endings.items()
    return ", ".join(f"{device.endings[key].name} {chance_text(chance)}" for key, chance in chances)


def endings_text(device: Device, keys: Iterable[str], joint: str = "or") -> str:
    """As in "a 3/2 mode, a locked mode or a disruption"."""
    *others, last = (f"a {device.endings[key].name}" for key in keys)
    return f"{', '.join(others)} {joint} {last}" if others else last


def shots_text(shots: Iterable[int]) -> str:
    """Shot numbers with runs shortened, as in "shots 1-3, 7"."""
    runs: list[list[int]] = []
    for shot in sorted(shots):
        if runs and shot == runs[-1][1] + 1:
            runs[-1][1] = shot
        else:
            runs.append([shot, shot])
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"shot {listed}" if listed.isdigit() else f"shots {listed}"
