"""Rows of text from CSV and xlsx files, however they were saved."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import encoding_of

Row = tuple[int, list[str]]
"""A line number and its cells."""
HeaderTest = Callable[[list[str]], bool]

MOST_TEXT_BYTES = 1_000_000_000
MOST_WORKBOOK_BYTES = 200_000_000
MOST_COLUMNS = 2000
MOST_ROWS_ABOVE = 100
HEAD_BYTES = 1 << 20


def text_rows(path: Path, is_header: HeaderTest) -> Iterator[Row]:
    """A text table's rows from its header on; none if no row is a header."""
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise InputError(f"{path} is over {MOST_TEXT_BYTES / 1e9:g} GB. Split it by shot.")
    with path.open("rb") as raw:
        encoding = encoding_of(raw.read(HEAD_BYTES))
        if encoding is None:
            raise InputError(
                f"{path} has NUL bytes, so it is not text, nor is it xlsx, HDF5 or netCDF. "
                "Save it again as one of those."
            )
        raw.seek(0)
        text = io.TextIOWrapper(raw, encoding, errors="replace")
        lines = iter(lambda: text.readline(HEAD_BYTES), "")
        head = list(islice(lines, MOST_ROWS_ABOVE))
        if (found := _find_header(head, is_header)) is not None:
            above, delimiter = found
            body = chain([head[above].lstrip("#\ufeff")], head[above + 1 :], lines)
            yield from _split(path, body, delimiter, above)


def _find_header(lines: list[str], is_header: HeaderTest) -> tuple[int, str] | None:
    for delimiters in (",;\t|", " "):
        for index, line in enumerate(lines):
            splits = {d: _cells(line.lstrip("#\ufeff"), d) for d in delimiters}
            fitting = [d for d, cells in splits.items() if len(cells) > 1 and is_header(cells)]
            if fitting:
                return index, max(fitting, key=lambda d: len(splits[d]))
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line.strip("\r\n ")], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _split(path: Path, lines: Iterator[str], delimiter: str, above: int) -> Iterator[Row]:
    last = ""

    def watched() -> Iterator[str]:
        nonlocal last
        for last in lines:
            line = last.rstrip("\0\x1a")
            yield re.sub(r"\s+", " ", line.strip()) if delimiter == " " else line

    reader = csv.reader(watched(), delimiter=delimiter, skipinitialspace=True, strict=False)
    width, ragged, line = 0, False, above + 1
    try:
        for cells in reader:
            width = width or len(cells)
            short = 0 < len(cells) < width and cells[0].strip()[:1].isdigit()
            if short and not ragged and not last.endswith("\n") and reader.line_num > 2:
                raise InputError(f"{path} stops in the middle of line {line}. Copy it again.")
            spans = above + reader.line_num > line
            if spans and any(cell.count(delimiter) >= width - 1 for cell in cells if "\n" in cell):
                raise InputError(f"{path}, line {line}: a quote is never closed. Remove it.")
            ragged |= short
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Look for a stray quote.") from error


def workbook_sheets(path: Path, is_header: HeaderTest) -> dict[str, list[Row]]:
    """The rows, from the header on, of each visible sheet that has one."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as packed:
            size = sum(member.file_size for member in packed.infolist())
        if size > MOST_WORKBOOK_BYTES:
            raise InputError(
                f"{path} unpacks to over {MOST_WORKBOOK_BYTES / 1e6:g} MB. Save it as CSV."
            )
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results, formulas = (
                openpyxl.load_workbook(file, read_only=True, data_only=flag, keep_links=False)
                for flag in (True, False)
            )
            sheets = {}
            for sheet, written in zip(results.worksheets, formulas.worksheets, strict=True):
                sheet.reset_dimensions()
                written.reset_dimensions()
                if sheet.sheet_state == "visible":
                    rows = _sheet_rows(sheet.iter_rows(), written.iter_rows(values_only=True))
                    sheets[sheet.title] = _from_header(rows, is_header)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise InputError(
            f"{path} is not a whole xlsx workbook ({error}). Save it again, as xlsx or CSV."
        ) from error
    return {title: rows for title, rows in sheets.items() if rows}


def _sheet_rows(results: Iterator[tuple], formulas: Iterator[tuple]) -> Iterator[Row]:
    for line, (cells, written) in enumerate(zip(results, formulas, strict=True), 1):
        # A formula that was never calculated has no result, which must not pass for a blank.
        values = [
            formula if cell.value is None and cell.data_type == "n" else cell.value
            for cell, formula in zip(cells[:MOST_COLUMNS], written, strict=False)
        ]
        if any(value is not None for value in values):
            yield line, [_as_text(value) for value in values]


def _from_header(rows: Iterator[Row], is_header: HeaderTest) -> list[Row]:
    header = next((row for row in islice(rows, MOST_ROWS_ABOVE) if is_header(row[1])), None)
    return [] if header is None else [header, *rows]


def _as_text(value: object) -> str:
    if isinstance(value, float):
        # With an exponent, 1.234 can't be taken for a number with a thousands separator.
        return f"{value:.16e}"
    if isinstance(value, datetime.datetime):
        return value.date().isoformat()
    return "" if value is None else str(value)
