"""Checks on what people type. Each returns the value in its plain form, or refuses it by name."""

import math
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from difflib import get_close_matches
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from nextshot.control.wording import amount, named, range_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError, Parameter, Part, joined
from nextshot.data_pipeline.schema import Span

EXPLORATION = {"cautious": 0.0, "balanced": 0.5, "exploring": 1.0}
LARGEST_SHOT = 10**15
LONGEST_TEXT = 10_000
MOST_KNOTS = 12
DELIVERED_MARGIN = 1.5
"""How far outside a setting's range, in widths of that range, a value is still believed."""
ASKED_MARGIN = 0.25
LIMIT_MARGIN = 20.0


def refusal(name: Part, value: Any, remedy: str) -> InputError:
    """Here and below, a `name` that is plain text is that of an argument."""
    subject = Parameter(name) if isinstance(name, str) else name
    return InputError(subject, f" is {value!r:.40}. {remedy}")


def number(name: Part, value: Any) -> float:
    try:
        if not isinstance(value, bool | str) and math.isfinite(value):
            return float(value)
    except (TypeError, OverflowError):
        pass
    raise refusal(name, value, "Give a finite number.")


def whole(name: str, value: Any, low: int, high: int) -> int:
    if not (low <= number(name, value) <= high and value == int(value)):
        raise InputError(
            Parameter(name), f" is {value}. Give a whole number from {low} to {high:,}."
        )
    return int(value)


def shot_number(value: Any, name: str = "shot") -> int:
    return whole(name, value, 0, LARGEST_SHOT)


def shot_count(name: str, value: Any) -> int:
    return whole(name, value, 1, 1000)


def share(name: str, value: Any) -> float:
    if not 0 <= number(name, value) <= 1:
        raise InputError(Parameter(name), f" is {value}. Give a number from 0 to 1.")
    return float(value)


def exploration(value: float | str) -> float:
    if isinstance(value, str):
        try:
            value = EXPLORATION[value] if value in EXPLORATION else float(value)
        except ValueError:
            remedy = f"Give {', '.join(EXPLORATION)} or a number from 0 to 1."
            raise refusal("exploration", value, remedy) from None
    return share("exploration", value)


def text(name: str, value: Any, *, required: bool = True) -> str:
    if not isinstance(value, str) or (required and not value.strip()):
        raise InputError(Parameter(name), " is empty. Give it in a few words.")
    if len(value) > LONGEST_TEXT:
        raise InputError(
            Parameter(name), f" has {len(value):,} characters. The most is {LONGEST_TEXT:,}."
        )
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(Parameter(name), " is not valid Unicode. Give it as UTF-8.") from None
    return value.strip()


def reason(why: Any) -> str:
    return text("why", why, required=False)


def texts(**given: Any) -> dict[str, str | None]:
    return {name: None if value is None else text(name, value) for name, value in given.items()}


def phrases(name: str, given: Any) -> list[str]:
    """One text or several, with single spaces."""
    several = [given] if isinstance(given, str) else given
    return [" ".join(text(name, each).split()) for each in several]


def day(value: str | date) -> str:
    try:
        parsed = value if isinstance(value, date) else date.fromisoformat(value)
    except (TypeError, ValueError):
        raise refusal("day", value, "Give a date, as in 2025-03-14.") from None
    return parsed.isoformat()[:10]


def time_zone(value: Any) -> str:
    try:
        return ZoneInfo(text("time_zone", value)).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise refusal("time_zone", value, "Name one, as in America/Los_Angeles.") from None


def choice(name: str, value: Any, among: Collection[str]) -> Any:
    if not isinstance(value, str) or value not in among:
        raise refusal(name, value, f"Choose from {', '.join(among)}.")
    return value


def time(device: Device, name: str, value: Any) -> float:
    """A time on the shot clock. A shot may outlast the device's time grid, but not by much."""
    seconds, clock = number(name, value), device.time
    if seconds < 0:
        raise InputError(
            Parameter(name), f" is {seconds:g}. A time on the shot clock can't be negative."
        )
    if seconds > device.latest_time:
        as_ms = seconds / 1e3
        hint = f" If that is in ms, give {as_ms:g}." if as_ms <= device.latest_time else ""
        raise InputError(
            Parameter(name),
            f" is {seconds:g} s, but {device.name}'s shots end by {clock.end:g} s. "
            f"Times are in seconds, not milliseconds.{hint}",
        )
    return seconds


def elapsed(device: Device, name: str, value: Any) -> float:
    """A time after the shot has begun."""
    seconds, start = time(device, name, value), max(device.time.start, 0)
    if seconds <= start:
        raise InputError(Parameter(name), f" is {seconds:g} s. Give a time after {start:g} s.")
    return seconds


def times(device: Device, **given: Any) -> dict[str, float | None]:
    return {n: None if value is None else elapsed(device, n, value) for n, value in given.items()}


def rising_times(device: Device, name: str, values: Sequence[float]) -> tuple[float, ...]:
    seconds = tuple(time(device, name, value) for value in values)
    if list(seconds) != sorted(set(seconds)) or any(t > device.time.end for t in seconds):
        raise InputError(Parameter(name), f" must be rising times, up to {device.time.end:g} s.")
    return seconds


def knot_times(device: Device, values: Sequence[float]) -> tuple[float, ...]:
    if len(values) == 1 or len(values) > MOST_KNOTS:
        raise InputError(
            Parameter("knots"), f" takes 2 to {MOST_KNOTS} times, or none for constant controls."
        )
    return rising_times(device, "knots", values)


def heating_window(device: Device, window: Sequence[float]) -> Span:
    if device.heating is None:
        raise InputError(f"{device.name} has no heating to switch on and off. Give no window.")
    on, off = rising_times(device, "heating_window", _pair("heating_window", window))
    return on, off


def known(device: Device, name: str, among: Collection[str], kind: str) -> str:
    if name not in among:
        close = get_close_matches(str(name).lower(), list(among), 1, cutoff=0.75)
        hint = f" Did you mean {close[0]}?" if close else ""
        choices = f"Its {kind}s: {', '.join(among)}." if among else "It has none."
        raise InputError(f"{name!r:.60} is not a {kind} of {device.name}.{hint} {choices}")
    return name


def setting(device: Device, name: str, value: Any, margin: float = DELIVERED_MARGIN) -> float:
    """A value may lie outside the device's range, but not so far that the unit must be wrong."""
    spec = device.settings[known(device, name, device.settings, "setting")]
    given, (low, high) = number(named(device, name), value), spec.range
    slack = margin * (high - low)
    floor = max(low - slack, low / 50) if low >= 0 else low - slack
    ceiling = high + slack
    if (heating := device.heating) and name in (heating.center, heating.width):
        floor, ceiling = (0.0 if name == heating.center else floor), min(ceiling + slack, 1.0)
    if floor <= given <= ceiling:
        return given
    rescaled = [given * factor for factor in (1e-3, 1e-6, 1e3) if low <= given * factor <= high]
    hint = f" Did you mean {amount(device, name, rescaled[0])}?" if rescaled else ""
    raise InputError(
        named(device, name),
        f" is {amount(device, name, given)}, far outside {device.name}'s range of "
        f"{range_text(device, name, spec.range)}. Check the value and its unit.{hint}",
    )


def settings(device: Device, values: Mapping[str, Any]) -> dict[str, float]:
    """Some of the device's settings, in its order."""
    if not hasattr(values, "items"):
        raise InputError(f"Give settings by name, as in {{'{device.controls[0]}': ...}}.")
    checked = {name: setting(device, name, value) for name, value in values.items()}
    return {name: checked[name] for name in device.settings if name in checked}


def context(device: Device, values: Mapping[str, Any]) -> dict[str, float]:
    """The whole context, and nothing else."""
    given = settings(device, values)
    if controls := [name for name in given if name in device.controls]:
        name = controls[0]
        raise InputError(
            named(device, name),
            " is a control, which the optimizer picks. To hold it, give it a limit with both ends "
            f"at {given[name]:g}. To try your own value, use ",
            Command("predict"),
            ".",
        )
    require(device, device.context, given, "context")
    for name, value in given.items():
        on_step(device, name, value)
    return {name: setting(device, name, value, ASKED_MARGIN) for name, value in given.items()}


def on_step(device: Device, name: str, value: float) -> None:
    spec = device.settings[name]
    if spec.spacing and abs(spec.nearest(value) - value) > 1e-6 * spec.spacing:
        raise InputError(
            named(device, name),
            f" is {amount(device, name, value)}, but it goes in steps of {spec.spacing:g}. "
            f"The nearest is {spec.nearest(value):g}.",
        )


def within(device: Device, name: str, value: float, limit: Span) -> None:
    if not limit[0] <= value <= limit[1]:
        raise InputError(
            named(device, name),
            f" is {amount(device, name, value)}, outside its limit of "
            f"{range_text(device, name, limit)}. Choose a value inside it, or change the limit.",
        )


def idle(device: Device, settings: Mapping[str, float]) -> set[str]:
    """The settings that mean nothing, because the heating is off."""
    if (heating := device.heating) and settings.get(heating.power) == 0:
        return {heating.center, heating.width}
    return set()


def require(
    device: Device, names: Collection[str], given: Collection[str], parameter: str = "settings"
) -> None:
    if missing := [name for name in names if name not in given]:
        listed = joined(named(device, name) for name in missing)
        raise InputError(
            "No value for ", listed, ". Give one for each in ", Parameter(parameter), "."
        )


def limits(device: Device, values: Mapping[str, Any]) -> dict[str, Span]:
    checked = {}
    for name, span in values.items():
        spec = device.settings[known(device, name, device.settings, "setting")]
        subject = ("The limit on ", named(device, name))
        low, high = _pair(subject, span)
        if high > 0:
            setting(device, name, high, LIMIT_MARGIN)
        if low > high or low > spec.range[1] or high < spec.range[0]:
            raise InputError(
                subject,
                f", {range_text(device, name, (low, high))}, allows nothing. Give it from low to "
                f"high, within {range_text(device, name, spec.range)}.",
            )
        checked[name] = (low, high)
    return checked


def steps(device: Device, values: Mapping[str, Any]) -> dict[str, float]:
    checked = {}
    for name, size in values.items():
        spec = device.settings[known(device, name, device.controls, "control")]
        subject = ("The largest step of ", named(device, name))
        checked[name] = number(subject, size)
        if not 0 < checked[name] <= 10 * (spec.range[1] - spec.range[0]):
            raise InputError(
                subject,
                f" is {amount(device, name, size)}. Give a size above 0 that suits its range of "
                f"{range_text(device, name, spec.range)}.",
            )
    return checked


def merged(device: Device, old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """`old` updated by setting name, where None removes an item."""
    for name in new:
        known(device, name, device.settings, "setting")
    return {name: value for name, value in {**old, **new}.items() if value is not None}


def _pair(name: Part, span: Any) -> Span:
    try:
        low, high = span
    except (TypeError, ValueError):
        raise refusal(name, span, "Give two numbers, low and high.") from None
    return number(name, low), number(name, high)
