"""What a table states about each shot. Shot tables, long tables and labels all come this way."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, get_args

import numpy as np

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Facts, Launch
from nextshot.data_pipeline.sources.tables.columns import Column, Columns, require_tokamak
from nextshot.data_pipeline.sources.tables.days import dates_of, without_time, zoned_time
from nextshot.data_pipeline.sources.tables.numbers import PLACEHOLDERS, parse_flag, plain
from nextshot.data_pipeline.sources.tables.table import key
from nextshot.data_pipeline.units import conversion

OUTCOME_COLUMNS = {"onset", "event", "censored", "ending", "time_until"}
STABLE = "stable"
STABLE_WORDS = {STABLE, "ok", "good", "normal", "no", "nomode", "survived", "success", "completed"}


class Statements:
    """Each column is judged as a whole, and a bad cell refuses only a shot that needs it."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.device, self.tell = columns, columns.device, columns.table.notes.append
        self.onset, self.stable_until = self._moments("onset"), self._moments("stable_until")
        if self.onset and not key(self.onset.origin.name).startswith("onset"):
            self.tell(f"{self.onset.origin.name} is read as the onset")
        self.fault, self.event = self._parsed("fault", _fault, object), self._events()
        self.ending = self._endings()
        self.said_stable = self._said_stable()
        self.onsets = {name: self._if_legible(name) for name in self.device.other_endings}
        self.until = columns.times("time_until") if columns.is_long else None
        self.disruption = columns.times("time_until_disruption") if columns.is_long else None
        self.category, self.t_start = self._intervals()
        self.day = self._days()
        self.tokamak = self._parsed("tokamak", partial(require_tokamak, self.device), object)
        self.others = {name: self._if_legible(name) for name in ("start", "end")}
        self.others["launch"] = self._if_legible("launch", _launch)

    def facts(
        self, rows: np.ndarray, settings: Mapping[str, Column], measured: Mapping[str, Column]
    ) -> Facts:
        """What one shot's rows state. Raises InputError if they can't be used."""
        table = self.columns.table
        if table.overlong and (long := table.overlong.intersection(rows.tolist())):
            line = table.lines[min(long)]
            raise InputError(
                f"line {line} has more cells than the header; look for a stray separator"
            )
        _filled(self.tokamak, rows)
        levels = {name: _one(column, rows) for name, column in settings.items()}
        stated = {name: _one(column, rows) for name, column in self.others.items()}
        if not any((outcome := self._outcome(rows)).values()):
            stated["disruption"] = self._countdown(self.disruption, rows)
        means = {n: np.mean(v) for n, column in measured.items() if (v := _filled(column, rows))}
        day, clock_time = next(iter(_filled(self.day, rows)), (None, None))
        return Facts(
            settings={name: float(f"{v:.12g}") for name, v in levels.items() if v is not None},
            measured={name: float(f"{mean:.12g}") for name, mean in means.items()} or None,
            day=day,
            clock_time=clock_time,
            **(stated | outcome),
        )

    def _outcome(self, rows: np.ndarray) -> dict[str, Any]:
        if faults := _filled(self.fault, rows):
            return {"fault": faults[0]}
        others = {name: time for name, own in self.onsets.items() if (time := _one(own, rows))}
        ending = _one(self.ending, rows)
        if ending in others and (onset := _one(self.onset, rows)) and onset not in others.values():
            return {"onset": onset, "endings": others}
        if ending in self.device.other_endings:
            time = _one(self.onset, rows) or self._event_time(rows) or _one(self.stable_until, rows)
            if not (time := others.get(ending) or time or self._default("onset")):
                raise InputError(f"it ended in a {ending}, but has no onset; give one")
            return {"endings": others | {ending: time}}
        if self.said_stable[rows].all():
            if others:
                return {"endings": others}
            ending = STABLE
        flags = _filled(self.event, rows) if ending is None else [ending != STABLE]
        outcome = self._event_outcome(rows, flags)
        none_came = ending == STABLE and self.device.other_endings and outcome["stable_until"]
        return outcome | {"endings": others or ({} if none_came else None)}

    def _event_outcome(self, rows: np.ndarray, flags: list[bool]) -> dict[str, Any]:
        if flags and not any(flags):
            # Survival tables give one time, and say in another column which kind it is.
            until = _one(self.stable_until, rows) or _one(self.onset, rows) or self._last_time(rows)
            until = until or _one(self.others["end"], rows) or self._default("stable_until")
            return {"stable_until": until}
        onset = (
            _one(self.onset, rows) or self._countdown(self.until, rows) or self._first_mode(rows)
        )
        if flags:
            onset = onset or self._event_time(rows) or self._default("onset")
            return {"onset": onset} if onset else {"untimed_event": True}
        until = _one(self.stable_until, rows)
        if onset and until and until > onset and not (self.onset and self.onset.origin.stable):
            raise InputError("it has an onset and is also stable until later; blank one of them")
        if onset:
            return {"onset": onset}
        mapped = self.device.origins("table").keys() & OUTCOME_COLUMNS
        if not (mapped or self.device.rules or self.onset or self.event or self.until):
            until = until or self._default("stable_until")
        return {"stable_until": until or (self.until and self._last_time(rows))}

    def _default(self, quantity: str) -> float | None:
        """The time that the device file assumes for a shot that gives none."""
        origins = self.device.origins("table").get(quantity, ())
        if time := next((origin.default for origin in origins), None):
            self.tell(f"a missing {quantity} is read as {time:g} s, as the device file says")
        return time

    def _said_stable(self) -> np.ndarray:
        """(row,) whether the cell of the onset or of the ending has a word for stable."""
        said = np.zeros(len(self.columns.table.lines), bool)
        for name, unit, column in (("ending", None, self.ending), ("onset", "s", self.onset)):
            if column and column.origin.stable and (found := self.columns.find(name, unit)):
                words = {plain(word).casefold() for word in column.origin.stable}
                cells = self.columns.table.cells(found[0]).tolist()
                own = np.array([plain(str(c) if c == c else "").casefold() in words for c in cells])
                said |= own
                column.values[own] = np.nan
                for row in np.flatnonzero(own).tolist():
                    column.problems.pop(row, None)
        return said

    def _endings(self) -> Column | None:
        """Each row's ending, or `STABLE`. A device with one event must name the column."""
        if not (self.device.other_endings or "ending" in self.device.origins("table")):
            return None
        return self._if_legible("ending", self._ending)

    def _ending(self, text: str) -> str:
        own = self.device.origins("table").get("ending", ())
        words = STABLE_WORDS | {key(word) for origin in own for word in origin.stable or ()}
        return STABLE if key(text) in words else self.device.ending_named(text)

    @cached_property
    def time(self) -> Column | None:
        """A long table's clock, or else the one time of a survival table."""
        if self.columns.is_long:
            return self.columns.times("time")
        is_spare = self.onset or "onset" in self.device.origins("table")
        return self._if_legible("time") if is_spare else self._moments("time")

    def _last_time(self, rows: np.ndarray) -> float | None:
        if self.time is None or not self.columns.is_long:
            return _one(self.time, rows)
        return float(f"{np.nanmax(self.time.values[rows]):.6g}")

    def _event_time(self, rows: np.ndarray) -> float | None:
        if self.time is None:
            return None
        if not self.columns.is_long:
            self.tell(f"{self.time.origin.name} is read as the onset of shots that had the event")
            return _one(self.time, rows)
        if self.event is None:
            return None
        times = self.time.values[rows]
        if not (first := np.fmin.reduce(times[self.event.values[rows] == 1])) > np.nanmin(times):
            return None
        self.tell(f"the time at which {self.event.origin.name} changes is read as the onset")
        return float(f"{first:.6g}")

    def _countdown(self, column: Column | None, rows: np.ndarray) -> float | None:
        """The time to which a column counts down. After that it may stay at 0."""
        if column is None or self.time is None or not _filled(column, rows):
            return None
        left, times = column.values[rows], self.time.values[rows]
        ends = (times + left)[left > 0 if (left > 0).any() else slice(None)]
        ends, stuck = ends[np.isfinite(ends)], len(set(filled := _filled(column, rows))) == 1
        if not len(ends) or np.ptp(ends) > 2 * self.device.time.step or (stuck and len(filled) > 1):
            raise InputError(
                f"{column.origin.name} doesn't count down to one time; blank means none"
            )
        if self._off_clock(end := np.median(ends)):
            raise InputError(f"{column.origin.name} ends at {end:g} s, off the shot clock")
        return float(f"{end:.6g}")

    def _first_mode(self, rows: np.ndarray) -> float | None:
        if self.category is None or self.t_start is None:
            return min(_filled(self.t_start, rows), default=None)
        rows = rows[self.category.values[rows] != 0]
        unknown = np.array([row in self.category.problems for row in rows.tolist()], bool)
        onset = min(_filled(self.t_start, rows[~unknown]), default=None)
        # A category of unknown meaning matters only if it comes first.
        _filled(self.category, rows[~(self.t_start.values[rows] >= (onset or np.inf))])
        return onset

    def _intervals(self) -> tuple[Column | None, Column | None]:
        find = self.columns.find
        if self.onset or self.event or self.columns.is_long or not find("t_start", "s"):
            return None, None
        category = self._parsed("category", parse_flag)
        if not (find("t_end", "s") or category):
            raise InputError(
                f"{self.columns.table.name} has t_start without t_end or category. Rename it to "
                "onset if it is that, or to start if flat-top begins there."
            )
        self.tell("a shot's first t_start is read as the onset, leaving out those of category 0")
        return category, self._moments("t_start", category.values != 0 if category else slice(None))

    def _events(self) -> Column | None:
        """1 where the event came. Without a 0 beside other codes, even a 1 could mean anything."""
        event = self._parsed("event", parse_flag)
        if (column := event or self._parsed("censored", parse_flag)) is None:
            return None
        needed = not self.stable_until if self.onset else not self.columns.is_long
        if column.problems and not (column.values == 0).any():
            why = f"{next(iter(column.problems.values()))}, so the column's coding is unknown"
            if needed:
                raise InputError(f"{self.columns.table.name}, {why}. Write 1 for yes and 0 for no.")
            self.tell(f"ignored, like all of its column: {why}")
            return None
        return column if event else column._replace(values=1 - column.values)

    def _days(self) -> Column | None:
        """Each row's run day, and its time of day if that has a zone."""
        if (column := self._parsed("day", str, object)) is None:
            return None
        names = {text: without_time(text) for text in column.values if isinstance(text, str)}
        dates = dates_of(set(names.values()), column.origin.name)
        if other := set(names.values()) - dates.keys():
            self.tell(
                f"{column.origin.name} '{min(other)}' is no date, or could be two, so it is read "
                "as a mere name; write dates as 2025-03-14"
            )
        days = {text: (dates.get(n, n), zoned_time(text)) for text, n in names.items() if n}
        return column._replace(
            values=np.fromiter((days.get(t, np.nan) for t in column.values), object)
        )

    def _moments(self, quantity: str, counted: np.ndarray | slice = slice(None)) -> Column | None:
        """Times that must lie on the shot clock."""
        if (column := self.columns.times(quantity, counted)) is None:
            return None
        column = column._replace(values=column.values.round(9))
        if not np.isnan(column.values).all():
            written = column._replace(
                values=(column.values / conversion(column.origin.unit, "s")).round(6)
            )
            off = self._off_clock(column.values) & ((quantity != "start") | (column.values != 0))
            self.columns.refuse(written, off, "off the shot clock; blank means none")
            nines = np.isin(written.values, PLACEHOLDERS)
            self.columns.refuse(written, nines, "which looks like a placeholder; blank means none")
        return column

    def _off_clock(self, times: Any) -> Any:
        earliest = min(0, self.device.time.start)
        return (times < earliest) | (times == 0) | (times > self.device.latest_time)

    def _parsed(
        self, quantity: str, parse: Callable[[str], object], dtype: type = float
    ) -> Column | None:
        found = self.columns.find(quantity)
        return found and Column(found[1], *self.columns.table.parsed(found[0], parse, dtype))

    def _if_legible(self, name: str, parse: Callable[[str], str] | None = None) -> Column | None:
        """A column that shots can do without, unless it is all something else, such as 10:42."""
        column = self._parsed(name, parse, object) if parse else self._moments(name)
        filled = np.flatnonzero(column.values == column.values) if column else ()
        if column and column.problems and column.problems.keys() >= set(filled):
            self.tell(f"ignored, like all of its column: {next(iter(column.problems.values()))}")
            return None
        return column


def _filled(column: Column | None, rows: np.ndarray) -> list[Any]:
    """The values in these rows that aren't blank. Raises InputError for one that is wrong."""
    if column is None:
        return []
    if column.problems and (wrong := column.problems.keys() & rows.tolist()):
        raise InputError(column.problems[min(wrong)])
    return [value for value in column.values[rows].tolist() if value == value]


def _one(column: Column | None, rows: np.ndarray) -> Any:
    if column and len(values := set(_filled(column, rows))) > 1:
        raise InputError(
            f"it has several rows, which differ in {column.origin.name}; keep one value"
        )
    return values.pop() if column and values else None


def _fault(text: str) -> object:
    with suppress(InputError):
        return "a fault is marked" if parse_flag(text) else np.nan
    return text


def _launch(text: str) -> str:
    launch = re.sub(r"([-_ ]?(eccd|current|ip))?\.?$", "", text[:40].lower())
    if launch not in get_args(Launch):
        raise InputError(f"'{text[:40]}' is not co, counter or radial")
    return launch
