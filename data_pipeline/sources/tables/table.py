"""A table whose columns are found by name, however the names are spelled, and read when needed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nextshot.data_pipeline.device.origins import Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.tables.numbers import (
    DecimalMark,
    decimal_marks,
    is_blank,
    parse_number,
    parse_shot,
    plain,
)
from nextshot.data_pipeline.units import CASED, conversion, convertible, stated_unit

SHOT_NAMES = ("shot", "shot_number", "shot_no", "shot_num", "shot_id", "discharge", "pulse")
MOST_CELLS = 50_000_000
TEXT = np.dtypes.StringDType()
Parsed = tuple[np.ndarray, dict[int, str]]
"""(row,) values, NaN where blank or unreadable, and the trouble in each unreadable row."""


def key(name: str) -> str:
    return re.sub(r"[^\w%°]|_", "", name.lower().replace("β", "beta"))


def readings(heading: str) -> Iterator[tuple[str, str | None, bool]]:
    """Each name and unit that a heading may be, and whether that is sure: of ip_kA it is not."""
    yield key(heading := heading[:200]), None, True
    if bracketed := re.fullmatch(r"([^(\[]++)[(\[](.*)[)\]]\W*", heading, re.S):
        yield key(bracketed[1]), stated_unit(bracketed[2]), True
        name, _, suffix = bracketed[1].strip().rpartition("_")
        if suffix.lower() in CASED and suffix.isalpha():  # onset_ms (s) is in s
            yield key(name), stated_unit(bracketed[2]), False
    for gap in re.finditer(r"(?:[\s_]in)?[\s_/,]++(?=\w*[^\W\d]|%)", heading[:50]):
        yield key(heading[: gap.start()]), heading[gap.end() :], False


@dataclass
class Table:
    """Cells by column.

    Attributes:
        cells: Gives a column's (row,) text, or floats or durations from a binary file.
        lines: (row,) each row's line in the file.
        overlong: Rows with more cells than the header, whose columns can't be trusted.
        texts: (cell,) all of a text table, which shows its decimal mark.
        doubts: Flags for each of its shots.
    """

    name: str
    headings: list[str]
    cells: Callable[[int], np.ndarray]
    lines: Sequence[int]
    overlong: set[int] = field(default_factory=set)
    texts: np.ndarray = field(default_factory=lambda: np.empty(0, TEXT))
    used: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def find(self, origins: Iterable[Origin], unit: str | None = None) -> tuple[int, Origin] | None:
        """The column of the first origin that is there, and that origin under its heading.

        For a quantity that has a `unit`, one that the heading states replaces the origin's.
        """
        for origin in origins:
            alike = self._names.get(key(origin.name), [])
            if unit and len(origin.name) == 1:  # T (°C) is not t, the time
                alike = [one for one in alike if convertible(one[1] or unit, unit)]
            matches: dict[int, str | None] = (
                {i: None for i, _, _ in alike if self.headings[i] == origin.name}
                or {i: own for i, own, sure in reversed(alike) if sure}
                or {i: own for i, own, _ in alike if unit and own and convertible(own, unit)}
            )
            if not matches:
                continue
            first, *others = matches
            same = (np.array_equal(self.cells(first), self.cells(i)) for i in others)
            if len(others) > 9 or not all(same):
                raise InputError(f"{self.name} has two different {origin.name} columns. Keep one.")
            self.used.update(matches)
            own = {"unit": matches[first], "scale": 1.0} if unit and matches[first] else {}
            return first, origin.model_copy(update={"name": self.headings[first], **own})
        return None

    def parsed(self, column: int, parse: Callable[[str], object], dtype: type = float) -> Parsed:
        """What `parse` makes of each cell that isn't blank."""
        cells, codes = np.unique(self.cells(column), return_inverse=True)
        values: np.ndarray = np.full(len(cells), np.nan, dtype)
        errors = {}
        for code, text in enumerate(map(str, cells.tolist())):
            try:
                values[code] = np.nan if is_blank(text) else parse(plain(text))
            except InputError as error:
                errors[code] = f"{self.headings[column]}: {error}"
        rows = np.flatnonzero(np.isin(codes, list(errors))).tolist()
        return values[codes], {r: f"line {self.lines[r]}, {errors[codes[r]]}" for r in rows}

    def numbers(self, column: int, unit: str | None = None) -> Parsed:
        """Floats. A cell that has a unit of its own is converted to `unit`."""
        if (cells := self.cells(column)).dtype.kind == "f":
            return cells, {}
        if cells.dtype.kind == "m":
            return cells / np.timedelta64(1, "s") * conversion("s", unit or "s"), {}
        marks = own if len(own := _marks_in(cells)) == 1 else self._marks
        if (mark := next(iter(marks)) if len(marks) == 1 else None) != ",":
            with suppress(ValueError):
                return np.where(cells == "", "nan", cells).astype(float), {}
        return self.parsed(column, lambda text: parse_number(text, mark, unit))

    def rows_by_shot(self, column: int) -> dict[int, np.ndarray]:
        """Each shot's rows. A row without a shot number is noted and left out."""
        shots = np.nan_to_num(self.parsed(column, parse_shot)[0], nan=-1).astype(int)
        order = np.argsort(shots, kind="stable")
        found, starts = np.unique(shots[order], return_index=True)
        rows = dict(zip(found.tolist(), np.split(order, starts)[1:], strict=True))
        if (stray := rows.pop(-1, None)) is not None:
            texts = self.cells(column)[stray].astype(TEXT)
            if (texts == self.headings[column]).any():
                raise InputError(f"{self.name} has a second, different header. Split it there.")
            more = f", nor do {len(stray) - 1} more lines" if len(stray) > 1 else ""
            where = f"line {self.lines[stray[0]]} ('{texts[0]:.40}') has no whole shot number{more}"
            if not rows:
                raise InputError(f"{self.name}: {where}. Write shot numbers out in full.")
            self.notes.append(f"ignored: {where}")
        return rows

    def closing_notes(self) -> list[str]:
        unused = [name[:60] for i, name in enumerate(self.headings) if i not in self.used and name]
        notes = self.notes + ([f"columns not used: {', '.join(unused[:30])}"] if unused else [])
        return list(dict.fromkeys(notes))

    @cached_property
    def _names(self) -> dict[str, list[tuple[int, str | None, bool]]]:
        names = defaultdict(list)
        for column, heading in enumerate(self.headings):
            for name, unit, sure in readings(heading):
                names[name].append((column, unit, sure))
        return names

    @cached_property
    def _marks(self) -> set[DecimalMark]:
        return _marks_in(self.texts)


def as_cells(values: np.ndarray) -> np.ndarray:
    """A binary file's (row,) values as floats, durations or text."""
    kind = values.dtype.kind
    return values if kind == "m" else values.astype(float if kind in "fiub" else TEXT)


def _marks_in(cells: np.ndarray) -> set[DecimalMark]:
    """By some hundreds of the cells that are filled: the first, and others spread evenly."""
    filled = cells[cells != ""]
    return decimal_marks({*filled[:100].tolist(), *filled[:: 1 + len(filled) // 200].tolist()})
