"""A table of text whose columns are found by name, however the names are spelled."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from nextshot.data_pipeline.device.origins import Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.tables.grids import (
    MOST_COLUMNS,
    Row,
    text_rows,
    workbook_sheets,
)
from nextshot.data_pipeline.sources.tables.numbers import (
    DecimalMark,
    decimal_marks,
    is_blank,
    parse_number,
    parse_shot,
    plain,
)
from nextshot.data_pipeline.units import known_unit

SHOT_NAMES = ("shot", "shot_number", "shot_no", "shot_num", "shot_id", "discharge", "pulse")
MOST_CELLS = 50_000_000
TEXT = np.dtypes.StringDType()


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower().replace("β", "beta"))


def match_heading(heading: str, name: str) -> tuple[bool, str | None]:
    """Whether a heading is `name`, and the unit that it adds, as in "Ip (kA)" or "time_ms"."""
    if _key(heading) == _key(name):
        return True, None
    bracketed = re.fullmatch(r"(.+?)\s*[(\[](.*)[)\]]\W*", heading.strip(), re.S)
    if bracketed and _key(bracketed[1]) == _key(name):
        return True, bracketed[2].strip()
    suffixed = re.fullmatch(r"(.+?)(?:[\s_]in)?[\s_/,]+([^\s_/,]+)", heading.strip(), re.S)
    if suffixed and _key(suffixed[1]) == _key(name) and suffixed[2].isalpha():
        return known_unit(suffixed[2]) is not None, suffixed[2]
    return False, None


@dataclass
class Table:
    """Cells by column: (row,) text, or floats from a binary file.

    Attributes:
        lines: (row,) each row's line in the file.
        overlong: Rows with more cells than the header, whose columns can't be trusted.
    """

    name: str
    headings: list[str]
    columns: list[np.ndarray]
    lines: np.ndarray
    overlong: set[int] = field(default_factory=set)
    used: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def find(self, origins: Iterable[Origin]) -> tuple[int, Origin] | None:
        """The column of the first origin that is there, with the unit that its heading states."""
        for origin in origins:
            matches = {
                index: match[1]
                for index, heading in enumerate(self.headings)
                if (match := match_heading(heading, origin.name))[0]
            }
            exact = [index for index in matches if self.headings[index] == origin.name]
            if not matches:
                continue
            first, *others = exact or matches
            if any(not np.array_equal(self.columns[first], self.columns[i]) for i in others):
                raise InputError(f"{self.name} has two different {origin.name} columns. Keep one.")
            self.used.update([first, *others])
            if unit := known_unit(matches[first]):
                return first, Origin(name=self.headings[first], unit=unit)
            return first, origin
        return None

    def numbers(self, column: int, unit: str | None = None) -> tuple[np.ndarray, dict[int, str]]:
        """(row,) floats, NaN where blank or unreadable, and the trouble in each unreadable row."""
        cells = self.columns[column]
        if cells.dtype.kind == "f":
            return cells, {}
        own = decimal_marks(_sample(cells))
        marks = own if len(own) == 1 else self._marks
        mark = next(iter(marks)) if len(marks) == 1 else None
        if mark != ",":
            try:
                return np.where(cells == "", "nan", cells).astype(float), {}
            except ValueError:
                pass
        values, problems = np.full(len(cells), np.nan), {}
        for row, text in enumerate(cells.tolist()):
            try:
                values[row] = parse_number(text, mark, unit)
            except InputError as error:
                problems[row] = f"line {self.lines[row]}, {self.headings[column]}: {error}"
        return values, problems

    def texts(self, column: int) -> list[str | None]:
        """Each cell, or None where it is blank."""
        cells = self.columns[column].astype(TEXT).tolist()
        return [None if is_blank(text) else plain(text) for text in cells]

    def rows_by_shot(self, column: int) -> dict[int, np.ndarray]:
        """Each shot's rows. A row without a shot number is noted and left out."""
        names, codes = np.unique(self.columns[column], return_inverse=True)
        parsed = [parse_shot(str(name)) for name in names.tolist()]
        shots = np.array([-1 if shot is None else shot for shot in parsed], int)[codes]
        order = np.argsort(shots, kind="stable")
        numbers, starts = np.unique(shots[order], return_index=True)
        rows = dict(zip(numbers.tolist(), np.split(order, starts)[1:], strict=True))
        if (stray := rows.pop(-1, None)) is not None:
            text = str(self.columns[column][stray[0]])[:40]
            more = f", nor do {len(stray) - 1} more lines" if len(stray) > 1 else ""
            where = f"line {self.lines[stray[0]]} ('{text}') has no whole shot number{more}"
            if not rows:
                raise InputError(f"{self.name}: {where}. Write shot numbers out in full.")
            self.notes.append(f"ignored: {where}")
        if not rows:
            raise InputError(f"{self.name} has a header but no shots. Check that it is whole.")
        return rows

    def misshapen(self, rows: np.ndarray) -> str | None:
        """What is wrong, if one of these rows has more cells than the header."""
        row = (
            min(self.overlong.intersection(rows.tolist()), default=None) if self.overlong else None
        )
        if row is None:
            return None
        return f"line {self.lines[row]} has more cells than the header; look for a stray separator"

    def closing_notes(self) -> list[str]:
        unused = [name for i, name in enumerate(self.headings) if i not in self.used and name]
        return self.notes + ([f"columns not used: {', '.join(unused[:30])}"] if unused else [])

    @cached_property
    def _marks(self) -> set[DecimalMark]:
        texts = (cells for cells in self.columns if cells.dtype.kind != "f")
        return decimal_marks(cell for cells in texts for cell in _sample(cells))


def _sample(cells: np.ndarray) -> list[str]:
    filled = cells[cells != ""]
    return filled[:: max(1, len(filled) // 300)].tolist()


def read_tables(path: Path, shot_names: Sequence[str]) -> list[Table]:
    """The table in a text file, or those on a workbook's sheets. Each has a column of shots."""

    def is_header(cells: list[str]) -> bool:
        named = [cell for cell in cells[:MOST_COLUMNS] if cell.strip() and len(cell) < 200]
        words = [cell for cell in named if re.match(r"\W*[^\W\d]", cell)]
        return len(words) >= max(2, 0.6 * len(named)) and any(
            match_heading(cell, name)[0] for cell in words for name in shot_names
        )

    with path.open("rb") as file:
        is_workbook = file.read(2) == b"PK"
    if is_workbook:
        sheets = workbook_sheets(path, is_header)
        names = {title: f"{path} ({title})" if len(sheets) > 1 else str(path) for title in sheets}
        tables = [_gather(names[title], iter(rows)) for title, rows in sheets.items()]
    else:
        tables = [_gather(str(path), text_rows(path, is_header))]
    if not (found := [table for table in tables if table is not None]):
        raise InputError(
            f"{path} has no header row with a column named {shot_names[0]} and one more. "
            "Add one, or name its shot column under [sources.table] in the device file."
        )
    return found


def _gather(name: str, rows: Iterator[Row]) -> Table | None:
    if (header := next(rows, None)) is None:
        return None
    headings, width = [plain(cell) for cell in header[1]], len(header[1])
    if width > MOST_COLUMNS:
        raise InputError(f"{name} has over {MOST_COLUMNS} columns. Remove those not needed.")
    lines: list[int] = []
    overlong = set()
    blocks: list[np.ndarray] = [np.empty((0, width), TEXT)]
    while batch := list(islice(rows, 1 + 500_000 // width)):
        kept = []
        for line, cells in batch:
            if not any(cells) or cells == header[1] or re.match(r"\s*#(?!\d)", cells[0]):
                continue
            if not lines and _take_units(headings, cells):
                continue
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    overlong.add(len(lines))
                cells = (cells + [""] * width)[:width]
            kept.append(cells)
            lines.append(line)
        blocks.append(np.array(kept, TEXT).reshape(-1, width))
        if len(lines) * width > MOST_CELLS:
            raise InputError(f"{name} has over {MOST_CELLS:,} cells. Split it by shot.")
    columns = [np.concatenate([block[:, i] for block in blocks]) for i in range(width)]
    return Table(name, headings, columns, np.array(lines, int), overlong)


def _take_units(headings: list[str], cells: list[str]) -> bool:
    """Add a row of units under the header to the headings, if that is what `cells` are."""
    units = [known_unit(plain(cell).strip("()[]")) for cell in cells]
    if not set(units) - {None, "1"} or any(re.fullmatch(r"\d{2,}|.*\d\.\d.*", c) for c in cells):
        return False
    for index, unit in enumerate(units[: len(headings)]):
        if unit not in (None, "1"):
            headings[index] += f" ({unit})"
    return True
