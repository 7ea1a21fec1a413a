"""Which run day it is. A run that goes on past midnight keeps its day."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

NIGHT = timedelta(hours=6)
"""A run may go on for this long after midnight, and is over after a pause as long."""

LastShot = tuple[str, datetime] | None
"""The last shot's run day, and when it was recorded."""


def clock() -> datetime:
    return datetime.now(UTC)


def coming_day(last: LastShot, zone: str | None) -> str:
    """Today in that time zone, unless the last shot was recorded in the run that is going on."""
    now = _local(clock(), zone)
    if last is not None:
        day, then = last[0], _local(last[1], zone)
        same_run = (then - NIGHT).date() == (now - NIGHT).date()
        if same_run and (then.date() == now.date() or now - then < NIGHT):
            return day
    return now.date().isoformat()


def recording_day(last: LastShot, zone: str | None, stated: str | None) -> str:
    """The `stated` date or today's; but in the night of yesterday's run, today is yesterday."""
    now = _local(clock(), zone)
    today, evening = now.date().isoformat(), (now - NIGHT).date().isoformat()
    if stated not in (None, today):
        return stated
    return evening if coming_day(last, zone) == evening else today


def _local(moment: datetime, zone: str | None) -> datetime:
    return moment.astimezone(ZoneInfo(zone) if zone else None)
