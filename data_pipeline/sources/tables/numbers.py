"""Numbers as people write them: decimal commas, thousands separators, units, words for nothing."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.units import conversion, convertible, known_unit

DecimalMark = Literal[".", ","]

BLANKS = {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "none", "null"}
BLANKS |= {"<na>", "nat", "\\n"}
PLACEHOLDERS = [999, 999.9, 999.99, 9999, 9999.9, 99999, 999999]
YES = {"1", "true", "yes", "y", "t"}
NO = {"0", "false", "no", "n", "f", "ok"}
_NUMBER = re.compile(r"([+-]?(?:\d[\d.,' ]*+|[.,]\d++))(?:[ed]([+-]?\d{1,3}))?\s*+(\D.*)?", re.I)
_PLAIN = str.maketrans("−–\u2019", "--'", "\0\u200b\ufeff\u200e\u200f")


def plain(text: str) -> str:
    """A cell without the decoration that spreadsheets and word processors add."""
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN).strip()
    return re.sub(r'^="(.*)"$', r"\1", text).strip("'\" ")


def is_blank(text: str) -> bool:
    return text.strip().lower() in BLANKS or not plain(text)


def _is_grouped(digits: str, separator: str) -> bool:
    pattern = rf"[+-]?[1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}}"
    return re.fullmatch(pattern, digits) is not None


def _own_mark(digits: str) -> DecimalMark | None:
    """The decimal mark that a number's own spelling proves; None for 12, 1.234 and 1,234."""
    marks = re.findall("[.,]", digits)
    if not marks or (len(marks) == 1 and _is_grouped(digits, "[.,]")):
        return None
    if len(marks) > 1 and len(set(marks)) == 1:
        return ("," if marks[0] == "." else ".") if _is_grouped(digits, "[.,]") else None
    return "." if marks[-1] == "." else ","


def decimal_marks(cells: Iterable[str]) -> set[DecimalMark]:
    """The decimal marks that these cells prove to be in use."""
    matches = (_NUMBER.fullmatch(plain(cell)) for cell in cells)
    numbers = (m for m in matches if m and not m[2] and (not m[3] or known_unit(m[3])))
    return {mark for m in numbers if (mark := _own_mark(m[1].strip()))}


def parse_number(text: str, mark: DecimalMark | None, unit: str | None = None) -> float:
    """A cell's value in `unit`, or NaN if it is blank. `mark` is its neighbours' decimal mark."""
    if is_blank(text):
        return float("nan")
    # Spreadsheets can show -1 as (1) or 1-.
    match = _NUMBER.fullmatch(re.sub(r"^\((.*)\)$|^(\d.*)-$", r"-\1\2", plain(text)))
    if match is None or (match[3] and not (unit and convertible(match[3], unit))):
        raise InputError(f"'{text[:40]}' is not a number")
    digits = match[1].strip()
    if match[2]:
        mark = "," if "," in digits else "."
    mark = _own_mark(digits) or mark
    if mark is None and "," in digits:
        readings = f"{digits.replace(',', '.')} or {digits.replace(',', '')}"
        raise InputError(f"'{text}' could be {readings}; write the one that is meant")
    whole, _, fraction = digits.partition(mark or ".")
    if _is_grouped(whole, "[.,' ]"):
        whole = re.sub("[.,' ]", "", whole)
    try:
        value = float(f"{whole}.{fraction}e{match[2] or 0}")
    except ValueError:
        raise InputError(f"'{text[:40]}' is not a number") from None
    return value * conversion(match[3], unit) if match[3] and unit else value


def parse_flag(text: str) -> bool:
    """Yes or no, as in 1, 0.0 or TRUE."""
    if (word := re.sub(r"[.,]0*+(e\+?0+)?$", "", text.lower())) not in YES | NO:
        raise InputError(f"'{text[:40]}' is not 1 or 0")
    return word in YES


def parse_shot(text: str) -> int | None:
    """A shot number, as in 199601, #199601, 199,601 or 199601.0; None for anything else."""
    digits = plain(text[:100]).lstrip("#+ ")
    if _is_grouped(digits, "[.,' ]") and not re.fullmatch(r"\d+\.000", digits):
        digits = re.sub(r"\D", "", digits)
    # A spreadsheet's 1.15061E+09 has lost digits, so it no longer names a shot.
    short = re.fullmatch(r"\d[.,](\d*)e\+?(\d+)", digits, re.I)
    if short and len(short[1]) < int(short[2]):
        return None
    try:
        number = parse_number(digits, ".")
    except InputError:
        return None
    return int(number) if number.is_integer() and 0 <= number < 2**53 else None


def shot_in_name(name: str) -> int | None:
    """The shot of a file or group called 199601.csv, shot7 or d3d_20250304_199601_v2."""
    if re.search(r"[\da-f]{20}|^part\W", name):  # as pyarrow and Spark name a dataset's files
        return None
    words = re.sub(r"_|(?<=\D)(?=\d{5})", " ", name.lower())
    for pattern in (r"\b(?!20\d{6}\b)\d{5,}", r"shot\W*(\d+)\b(?!-\d)", r"\b\d+\b"):
        if len(found := re.findall(pattern, words)) == 1:
            return parse_shot(found[0])
    return None
