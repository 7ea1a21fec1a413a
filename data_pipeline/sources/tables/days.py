"""Run days as dates, however they are spelled."""

import re
from collections.abc import Collection
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from dateutil.parser import parse

SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_TIME_OF_DAY = re.compile(r"[T ,_]*(?<!\d)\d\d?:\d\d[:.\d]*( ?[A-Z]{1,4}\b)*( ?[+-][\d:]+)?")
_ZONED = re.compile(
    r"(?<![\d:+-])((?:[01]?\d|2[0-3])(?::[0-5]\d){1,2})[.\d]* ?"
    r"(?:(?:UTC|GMT)?([+-][01]\d(?::?[0-5]\d)?)|Z|UTC|GMT)$"
)
_YEAR_LAST = re.compile(r"(?<![\d./-])(\d\d?)([./-]) ?(\d\d?)\2 ?\d\d")


def without_time(text: str) -> str:
    return _TIME_OF_DAY.sub("", re.sub("[年月]", "-", text[:60]).replace("日", "")).strip()


def zoned_time(text: str) -> str | None:
    """The time of day in a stamp, if it is in UTC or gives its offset."""
    found = _ZONED.search(text[:60])
    return found and found[1] + (found[2] or "Z")


def day_in_zone(day: str, time: str, zone: str) -> str:
    """The date in a zone at the moment that an ISO date and a `zoned_time` give."""
    return parse(f"{day} {time}").astimezone(ZoneInfo(zone)).date().isoformat()


def dates_of(texts: Collection[str], heading: str) -> dict[str, str]:
    """The ISO date of each text that can be only one. 03/04/2025 follows the others' order."""
    year_last = [match for text in texts if (match := _YEAR_LAST.search(text))]
    day_first = {int(m[1]) > 12 for m in year_last if max(int(m[1]), int(m[3])) > 12}
    if stated := re.search(r"\b([dm])+\W[dm]+\Wy", heading.lower()):
        day_first = {stated[1] == "d"}
    day_first = day_first or {True, all(match[2] == "." for match in year_last)}
    dates = {}
    for text in texts:
        orders = day_first if _YEAR_LAST.search(text) else {False}
        # Two defaults show up a text that lacks its day, month or year.
        found = {_date(text, first, datetime(2000 + n, n, n)) for first in orders for n in (1, 3)}
        if len(found) == 1 and (date := found.pop()):
            dates[text] = date
    return dates


def _date(text: str, day_first: bool, default: datetime) -> str | None:
    try:
        if re.fullmatch(r"\d+([.,]\d*)?(e\+\d\d)?", text):
            if 30_000 <= (number := int(float(text.replace(",", ".")))) < 70_000:
                return (SPREADSHEET_EPOCH + timedelta(number)).date().isoformat()
            text = str(number) if 19_000_000 < number < 22_000_000 else ""
        return parse(text, default=default, dayfirst=day_first, ignoretz=True).date().isoformat()
    except (ValueError, ArithmeticError):
        return None
