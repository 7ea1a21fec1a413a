"""A device's settings and times as an operator reads them."""

from collections.abc import Sequence

from nextshot.control import wording
from nextshot.control.log.entries import RecordedShot
from nextshot.control.report.logbook import LogbookRow
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, NextshotError, Parameter, Term

UNITS = {"1": "", "rho": "ρ"}
FIELDS = {
    "chance": "the least chance",
    "changed": "that it has been worked on",
    "ending": "an ending's time",
    "endings": "'Endings that spoil a shot'",
    "free": "'Let the optimizer choose as well'",
    "heating_window": "ECH on and off",
    "horizon": "the time to stay stable to",
    "knots": "the list of times under Options",
    "ladder": "the ladder",
    "like": "the wanted scenario",
    "maximize": "the goal",
    "minimize": "the goal",
    "offset": "how much higher a control comes out",
    "onset": "the onset",
    "proposal": "'Plan that it ran'",
    "q2": "the radius of q=2",
    "reference": "the reference shot",
    "require": "a requirement",
    "scan": "the scan",
    "shot": "the shot number",
    "shots": "'Shots in a day'",
    "shots_per_day": "'Shots a day'",
    "skip_queue": "'Skip the queue', under Options",
    "stable_until": "'Stable until'",
    "text": "the note",
    "time_zone": "the time zone",
    "trip": "the trip's time",
    "why": "the reason",
    "without": "'Gyrotrons out'",
}
PAGES = {"configure": "Setup", "logbook": "the Logbook", "predict": "What if", "propose": "Propose"}
PAGES |= {"queue": "the Queue page", "status": "the Queue page", "update": "the Model page"}
DEEDS = {
    "proposal": "proposed",
    "edit": "chose",
    "repeat": "chose to repeat",
    "change": "changed",
    "outcome": "recorded",
    "correction": "corrected a shot to",
    "withdrawal": "withdrew a shot:",
    "note": "noted:",
    "retraction": "took back",
}


def sentence(text: str) -> str:
    """With a capital first, unless that would change a Greek symbol."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def unit(raw: str) -> str:
    return UNITS.get(raw, raw.replace("^3", "³").replace("^-3", "⁻³").replace("1e19", "10¹⁹"))


def with_unit(text: str, raw: str) -> str:
    return f"{text} ({unit(raw)})" if unit(raw) else text


def name(device: Device, setting: str, prefix: str = "") -> str:
    return sentence(prefix + wording.label(device, setting))


def label(device: Device, setting: str, prefix: str = "") -> str:
    return with_unit(name(device, setting, prefix), device.settings[setting].unit)


def number(device: Device, setting: str, value: float | None) -> str:
    return "–" if value is None else f"{value:.{wording.decimals(device, setting)}f}"


def amount(device: Device, setting: str, value: float | None) -> str:
    suffix = "" if value is None else unit(device.settings[setting].unit)
    return f"{number(device, setting, value)} {suffix}".strip()


def time(seconds: float) -> str:
    return f"{seconds:.3g} s"


def outcomes(device: Device) -> dict[str, str]:
    return {
        "event": sentence(device.event.name),
        **({"ended": "Another ending"} if device.other_endings else {}),
        "stable": "Stable",
        "fault": "Hardware fault",
        "not_fired": "Not fired",
    }


def result(device: Device, record: RecordedShot) -> str:
    off_scenario = record.off_scenario or record.departures
    return sentence(record.result(device)) + (", off scenario" if off_scenario else "")


def flag(device: Device, stored: str) -> str:
    """A source's remark on a shot. It is stored with the keys of the device file."""
    labels = {key: wording.label(device, key) for key in device.settings}
    return sentence(" ".join(labels.get(word, word) for word in stored.split(" ")))


def entries(rows: Sequence[LogbookRow]) -> str:
    """Who did what, for the last two of them."""
    told = "; ".join(f"{r.who} {DEEDS.get(r.kind, r.kind)} {r.text}" for r in rows[-2:])
    return told + (f" (after {len(rows) - 2} more)" if rows[2:] else "")


def refusal(error: Exception) -> str:
    """An error's message, in terms of the pages and their fields."""
    return sentence(error.worded(_word)) if isinstance(error, NextshotError) else str(error)


def _word(term: Term) -> str:
    if isinstance(term, Command):
        return PAGES.get(term.name, f"nextshot {term.name}, on the server")
    return (isinstance(term, Parameter) and FIELDS.get(term.name)) or wording.plainly(term)
