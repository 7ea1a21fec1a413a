"""A device's settings and times as an operator reads them."""

import math
import re

from nextshot.control.log.entries import RecordedShot
from nextshot.data_pipeline.device import Device
from nextshot.ui.messages import without_flags

SYMBOLS = {"beta_n": "βN"}
UNITS = {"1": "", "rho": "ρ"}
ARGUMENTS = {
    "onset": "The onset",
    "stable_until": "'Stable until'",
    "trip": "The trip's time",
    "knots": "A time under Options",
}


def sentence(text: str) -> str:
    """With a capital first, unless that would change a Greek symbol."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def unit(raw: str) -> str:
    return UNITS.get(raw, raw.replace("^3", "³").replace("^-3", "⁻³").replace("1e19", "10¹⁹"))


def with_unit(text: str, raw: str) -> str:
    return f"{text} ({unit(raw)})" if unit(raw) else text


def term(device: Device, setting: str) -> str:
    """A setting's symbol, or else its description."""
    return SYMBOLS.get(setting) or device.settings[setting].description or setting


def name(device: Device, setting: str, prefix: str = "") -> str:
    return sentence(prefix + term(device, setting))


def label(device: Device, setting: str, prefix: str = "") -> str:
    return with_unit(name(device, setting, prefix), device.settings[setting].unit)


def signal_name(device: Device, signal: str) -> str:
    """The first clause of its description."""
    return SYMBOLS.get(signal) or re.split("[,;]", device.signals[signal].description or signal)[0]


def decimals(device: Device, setting: str) -> int:
    """Enough to show a hundredth of the range."""
    low, high = device.settings[setting].range
    return max(0, 2 - math.floor(math.log10(high - low)))


def number(device: Device, setting: str, value: float | None) -> str:
    return "–" if value is None else f"{value:.{decimals(device, setting)}f}"


def amount(device: Device, setting: str, value: float | None) -> str:
    suffix = "" if value is None else unit(device.settings[setting].unit)
    return f"{number(device, setting, value)} {suffix}".strip()


def time(seconds: float) -> str:
    return f"{seconds:.3g} s"


def outcomes(device: Device) -> dict[str, str]:
    return {
        "event": sentence(device.event.name),
        "stable": "Stable",
        "fault": "Hardware fault",
        "not_fired": "Not fired",
    }


def result(device: Device, record: RecordedShot) -> str:
    off_scenario = record.off_scenario or record.departures
    return sentence(record.result(device)) + (", off scenario" if off_scenario else "")


def plainly(device: Device, text: str, *, ahead: str = "") -> str:
    """One of nextshot's own sentences, with words for the settings' names.

    Args:
        ahead: Replace only names that this follows, in text that may quote a person.
    """
    for setting in device.settings:
        known, words = re.escape(setting), term(device, setting).replace("\\", r"\\")
        if not ahead:
            text = re.sub(rf" \({known}\)", "", text)
        text = re.sub(rf"(?<![\w/]){known}\b(?={ahead})", words, text)
    return re.sub(r"(?<=\d) rho\b", " ρ", text)


def refusal(device: Device, text: str) -> str:
    """An error's message, in terms of the page's fields."""
    first, space, rest = plainly(device, without_flags(text)).partition(" ")
    return ARGUMENTS.get(first, first) + space + rest
