"""Shots as flat rows, for tables and JSON."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import ShotInfo

FIRST = ("onset", "stable_until", "outcome")
OUTCOMES = ("stable", "event", "unresolved", "fault", "not_fired")
NESTED = {"settings", "scenario", "provenance", "stated", "label", "origins", "planned", "measured"}
NESTED |= {"endings"}


def flat_row(device: Device, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The shot, each setting, the outcome, the other fields and the scenario, or None."""
    row = {"shot": fields["shot"], **{n: fields["settings"].get(n) for n in device.settings}}
    for name in (*FIRST, *(name for name in fields if name not in NESTED)):
        value = fields[name]
        row.setdefault(name, ("; ".join(value) or None) if isinstance(value, list) else value)
    for name in scenario_signals(device):
        row.setdefault(name, fields["scenario"].get(name))
    row |= {f"{key}_onset": (fields.get("endings") or {}).get(key) for key in device.other_endings}
    return row | {f"measured_{name}": value for name, value in fields.get("measured", {}).items()}


def archive_row(device: Device, info: ShotInfo) -> dict[str, Any]:
    fields = info.model_dump(mode="json", exclude={"watched_until"})
    fields |= {"outcome": info.outcome, "measured": info.measured, "endings": info.began(device)}
    if device.other_endings:
        fields["ending"] = (ended := info.ended(device)) and ended.ending
    return flat_row(device, fields)


def outcome_text(device: Device, info: ShotInfo) -> str:
    """With who or what says so."""
    outcome = "unresolved"
    if began := info.began(device):
        outcome = ", ".join(f"{device.endings[key].name} at {t:.4g} s" for key, t in began.items())
    elif info.stable_until is not None:
        outcome = f"stable until {info.stable_until:.4g} s"
    return outcome + (f" ({info.provenance['outcome']})" if "outcome" in info.provenance else "")


def scenario_signals(device: Device) -> list[str]:
    return [name for name, signal in device.signals.items() if signal.scenario_tolerance]


def find_column(device: Device, word: str) -> str:
    """A setting or a signal of the scenario; the latter also by a word such as "current"."""
    signals = scenario_signals(device)
    if word in (*device.settings, *signals):
        return word
    meant = [n for n in signals if word.lower() in device.signals[n].description.lower().split()]
    if len(meant) != 1:
        names = ", ".join(dict.fromkeys([*signals, *device.settings]))
        raise InputError(f"Shots are not listed by {word!r:.40}. Choose from {names}.")
    return meant[0]


def select(
    device: Device,
    rows: Iterable[dict[str, Any]],
    *,
    dates: str | None = None,
    where: Mapping[str, Span] | None = None,
    outcome: str | None = None,
) -> list[dict[str, Any]]:
    """The rows that meet every condition. One that lacks a value doesn't meet its condition.

    Args:
        dates: One date, or FIRST:LAST, of which either may be left out.
        where: By setting or signal. A signed one, such as the field, is taken by its size.
    """
    kept = list(rows)
    if dates is not None:
        first, last = _date_span(dates)
        kept = [row for row in kept if row["day"] and first <= row["day"][:10] <= last]
    for word, (low, high) in (where or {}).items():
        name = find_column(device, word)
        if not low <= high:
            raise InputError(Parameter("where"), f" allows no {name}. Give it from low to high.")
        signed = name in device.signals and device.signals[name].signed and low >= 0
        known = (row for row in kept if row[name] is not None)
        kept = [row for row in known if low <= (abs(row[name]) if signed else row[name]) <= high]
    if outcome in device.other_endings:
        kept = [row for row in kept if row[f"{outcome}_onset"] is not None]
    elif outcome is not None:
        outcome = "event" if outcome in device.event.name.split() else outcome
        if outcome not in OUTCOMES:
            choices = ", ".join([*OUTCOMES, *device.other_endings])
            raise InputError(Parameter("outcome"), f" takes one of {choices}.")
        kept = [row for row in kept if row["outcome"] == outcome]
    return kept


def _date_span(text: str) -> tuple[str, str]:
    first, colon, last = (part.strip() for part in text.partition(":"))
    ends = (first or str(date.min), last or str(date.max)) if colon else (first, first)
    try:
        first, last = (date.fromisoformat(end).isoformat() for end in ends)
    except ValueError:
        raise InputError(
            Parameter("dates"), f" is {text!r:.40}. Write it as in 2025-03-01:2025-03-31."
        ) from None
    return first, last
