"""Tables from CSV and xlsx files, however they were saved."""

import csv
import gzip
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import encoding_of
from nextshot.data_pipeline.sources.base import TO_DRAFT, Allowance, parsing
from nextshot.data_pipeline.sources.tables.numbers import plain
from nextshot.data_pipeline.sources.tables.table import MOST_CELLS, TEXT, Table, key, readings
from nextshot.data_pipeline.units import known_unit

Row = tuple[int, list[str]]
"""A line number and its cells."""

MOST_TEXT_BYTES = 1_000_000_000
MOST_WORKBOOK_BYTES = 200_000_000
MOST_COLUMNS = 2000
MOST_ROWS_ABOVE = 100
_COMMENT = re.compile(r"\s*+#(?!\d)")


def read_grids(
    path: Path, shot_names: Sequence[str], time_names: Sequence[str] = (), *others: Sequence[str]
) -> list[Table]:
    """The tables of a text file or a workbook, whose headers name a shot, a time or `others`.

    A name without letters, such as #, lets any row of words be the header.
    """
    with path.open("rb") as file:
        magic = file.read(2)
    marks = [{key(name) for name in names} for names in (shot_names, time_names, *others)]
    tables = []
    if magic == b"PK":
        with parsing(path, "xlsx workbook"):
            sheets = dict(_sheets(path))
        for names in marks:
            for title, rows in sheets.items():
                above = (i for i, row in enumerate(rows[:MOST_ROWS_ABOVE]) if _heads(row[1], names))
                if (first := next(above, None)) is not None:
                    name = f"{path} ({title})" if len(sheets) > 1 else str(path)
                    tables.append(_table(name, iter(rows[first:])))
            if tables:
                return tables
    elif (lines := _text_rows(path, magic == b"\x1f\x8b", marks)) is not None:
        return [_table(str(path), lines)]
    raise InputError(
        f"{path} has no header row with a column named {shot_names[0]} and one more. "
        "Add one, or name its shot column in a device file. ",
        *TO_DRAFT,
    )


def _heads(cells: list[str], names: set[str]) -> bool:
    """Whether a row is mostly words, of which one is among `names`."""
    filled = [cell.strip() for cell in cells[:MOST_COLUMNS] if cell.strip() and len(cell) < 200]
    words = [cell for cell in filled if re.match(r"\W*+[^\W\d]", cell)]
    return len(words) >= max(2, 0.6 * len(filled)) and any(
        "" in names or (name in names and (sure or known_unit(unit)))
        for word in set(words)
        for name, unit, sure in readings(word)
    )


def _text_rows(path: Path, packed: bool, marks: list[set[str]]) -> Iterator[Row] | None:
    """A text table's rows from its header on, if it has one."""
    with parsing(path, "gzip file"), gzip.open(path) if packed else path.open("rb") as file:
        allowance = Allowance(path, MOST_TEXT_BYTES, "MB")
        allowance.spend(path.stat().st_size)
        content = file.read(int(allowance.left) + 1) if packed else file.read()
        allowance.spend(len(content) if packed else 0)
    if (encoding := encoding_of(content)) is None:
        raise InputError(
            f"{path} is not text, xlsx, Parquet, HDF5 or netCDF. Save it as UTF-8 CSV."
        )
    text = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace")
    head = list(islice(text, MOST_ROWS_ABOVE))
    for delimiters, names, above in product((",;\t|", " "), marks, range(len(head))):
        header = head[above].lstrip("#\ufeff")
        splits = {d: _cells(header[:100_000], d) for d in delimiters if d in header}
        if fitting := [d for d, cells in splits.items() if _heads(cells, names)]:
            lines = chain([header], head[above + 1 :], text)
            ended = content[-4096:].rstrip(b"\0\x1a").endswith((b"\n", b"\r"))
            return _split(path, lines, max(fitting, key=lambda d: len(splits[d])), above, ended)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.strip("\n ")], delimiter=delimiter, skipinitialspace=True))


def _split(
    path: Path, lines: Iterator[str], delimiter: str, above: int, ended: bool
) -> Iterator[Row]:
    lines = (" ".join(s.split()) if delimiter == " " else s.rstrip("\0\x1a") for s in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    width, line, short = 0, above + 1, []
    try:
        for cells in reader:
            width, last = width or len(cells), above + reader.line_num
            if 0 < len(cells) < width and cells[0].strip()[:1].isdigit():
                short.append(line)
            if last > line and any("\n" in c and c.count(delimiter) >= width - 1 for c in cells):
                raise InputError(f"{path}, line {line}: a quote is never closed. Remove it.")
            yield line, cells
            line = last + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Look for a stray quote.") from error
    if short == [line - 1] and not ended and reader.line_num > 2:
        raise InputError(f"{path} stops in the middle of line {line - 1}. Copy it again.")


def _sheets(path: Path) -> Iterator[tuple[str, list[Row]]]:
    """Each visible sheet's rows. `load_workbook` would make a cell for every place in a range."""
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.styles.stylesheet import apply_stylesheet
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> tuple[int, str]:
            cell, formula = super().parse_cell(element), element.findtext(FORMULA_TAG)
            if (value := cell["value"]) is None:
                # A formula that was never calculated must not pass for a blank.
                value = f"={formula}" if formula is not None and cell["data_type"] == "n" else ""
            # With an exponent, 1.234 can't be taken for a number with a thousands separator.
            return cell["column"], f"{value:.16e}" if isinstance(value, float) else str(value)

    with path.open("rb") as file:
        book = ExcelReader(file, keep_links=False)
        allowance = Allowance(path, MOST_TEXT_BYTES, "MB")
        parts = book.archive.infolist()
        Allowance(path, MOST_WORKBOOK_BYTES, "MB").spend(sum(part.file_size for part in parts))
        if not any(part.filename.endswith("workbook.xml") for part in parts):
            kind = {".ods": "an OpenDocument sheet", ".npz": "a NumPy npz file"}.get(path.suffix)
            raise InputError(f"it is {kind or 'a zip archive'}, not xlsx. Give its tables as CSV")
        book.read_manifest(), book.read_strings(), book.read_workbook()
        apply_stylesheet(book.archive, book.wb)
        for part, sheet in {link.target: s for s, link in book.parser.find_sheets()}.items():
            if sheet.state == "visible":
                style = (True, book.wb.epoch, book.wb._date_formats)
                parser = Parser(book.archive.open(part), book.shared_strings, *style)
                yield sheet.name, _sheet_rows(parser, allowance)


def _sheet_rows(parser: Any, allowance: Allowance) -> list[Row]:
    texts: dict[int, dict[int, str]] = defaultdict(dict)
    for line, cells in parser.parse():
        texts[line] = {column: text for column, text in cells if text and column <= MOST_COLUMNS}
    for span in getattr(parser.merged_cells, "mergeCell", ()):
        if text := texts[span.min_row].get(span.min_col):
            allowance.spend(20 * (span.max_row - span.min_row))
            for line in range(span.min_row, span.max_row + 1):
                texts[line][span.min_col] = text
    allowance.spend(sum(max(row) + sum(map(len, row.values())) for row in texts.values() if row))
    filled = sorted((line, row) for line, row in texts.items() if row)
    return [(line, [row.get(i + 1, "") for i in range(max(row))]) for line, row in filled]


def _table(name: str, rows: Iterator[Row]) -> Table:
    """Cells are kept end to end, so that short rows under a long header cost nothing."""
    header = next(rows)[1]
    if len(headings := [plain(cell) for cell in header]) > MOST_COLUMNS:
        raise InputError(f"{name} has over {MOST_COLUMNS} columns. Remove those not needed.")
    rows = (r for r in rows if any(r[1]) and r[1] != header and not _COMMENT.match(r[1][0]))
    first = [row for row in islice(rows, 1) if not _continues(headings, row[1])]
    rows, width = chain(first, rows), len(headings)
    lines, lengths, overlong, blocks = list[int](), list[int](), set(), []
    while batch := list(islice(rows, 2000)):
        overlong |= {i for i, r in enumerate(batch, len(lines)) if "".join(r[1][width:]).strip()}
        lines += [line for line, _ in batch]
        lengths += [len(cells) for _, cells in batch]
        blocks.append(np.array([cell for _, cells in batch for cell in cells], TEXT))
        if sum(map(len, blocks)) > MOST_CELLS:
            raise InputError(f"{name} has over {MOST_CELLS:,} cells. Split it by shot.")
    flat, ends = np.concatenate([*blocks, np.array([""], TEXT)]), np.cumsum(lengths, dtype=int)
    starts = ends - np.array(lengths, int)

    def cells(column: int) -> np.ndarray:
        return flat[np.where(starts + column < ends, starts + column, -1)]

    return Table(name, headings, cells, lines, overlong, flat)


def _continues(headings: list[str], cells: list[str]) -> bool:
    """Take in a header's second row: of units, or of the names under a row of merged groups."""
    texts = [plain(cell).strip("()[]") for cell in cells[:MOST_COLUMNS]]
    if any(re.fullmatch(r"(?!1$)[#+-]?\d[\d.,' ]*+(e[+-]\d+)?", text) for text in texts):
        return False
    pairs = list(zip_longest(headings, texts, fillvalue=""))
    if any(known_unit(new) for old, new in pairs if new not in (old, "1")):
        stated = (
            not new or old == new or old.endswith((f"({new})", f"[{new}]")) for old, new in pairs
        )
        headings[:] = [o if s else f"{o} ({n})" for s, (o, n) in zip(stated, pairs, strict=True)]
    elif any(new and new == old for old, new in pairs):
        headings[:] = [
            plain(n) or o for o, n in zip_longest(headings, cells[:MOST_COLUMNS], fillvalue="")
        ]
    else:
        return False
    return True
