"""Shot numbers as people list them."""

import re
from collections.abc import Iterable
from pathlib import Path

from nextshot.data_pipeline.device.origins import Origin
from nextshot.data_pipeline.errors import InputError, Parameter, Part
from nextshot.data_pipeline.files import encoding_of
from nextshot.data_pipeline.sources.tables.grids import read_grids
from nextshot.data_pipeline.sources.tables.numbers import parse_shot
from nextshot.data_pipeline.sources.tables.table import SHOT_NAMES, key

MOST_SHOTS = 100_000
MOST_BYTES = 10_000_000
ARGUMENT = Parameter("shots")


def parse_shots(entries: Iterable[str]) -> list[int]:
    """Numbers and ranges (199590-199610,199650), files of those, or tables with a shot column."""
    shots: set[int] = set()
    for entry in entries:
        is_list = re.fullmatch(r"[\d\s,;.:–-]+", entry) is not None
        path = Path(entry.removeprefix("@"))
        shots |= _in_file(path) if not is_list and path.is_file() else _in_text(entry, ARGUMENT)
        if len(shots) > MOST_SHOTS:
            raise InputError(f"That is over {MOST_SHOTS:,} shots. Ask for fewer at a time.")
    if not shots:
        raise InputError(ARGUMENT, " names no shot. Write it as in 199590-199610,199650.")
    return sorted(shots)


def _in_file(path: Path) -> set[int]:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES / 1e6:g} MB. List only the shot numbers.")
    content = path.read_bytes()
    if (encoding := encoding_of(content)) is not None:
        text = re.sub(r"#(?!\d).*", "", content.decode(encoding, errors="replace"))
        heading, _, rest = (text := text.strip("\ufeff \t\r\n")).replace("\r", "\n").partition("\n")
        if key(heading) in map(key, (*SHOT_NAMES, "shots")):
            return _in_text(rest, str(path))
        if not re.search(r"[^\W\d]", heading):
            return _in_text(text, str(path))
    shots: set[int] = set()
    for table in read_grids(path, SHOT_NAMES):
        if found := table.find(Origin(name=name) for name in SHOT_NAMES):
            shots.update(table.rows_by_shot(found[0]))
    return shots


def _in_text(text: str, where: Part) -> set[int]:
    shots: list[int] = []
    joined = re.sub(r"(?<=\d)[ \t]*(?:[-–:]|\.\.)[ \t]*(?=\d)", "-", text)
    for word in dict.fromkeys(re.findall(r"[^\s,;]+", joined)):
        first, dash, last = word.partition("-")
        low, high = parse_shot(first), parse_shot(last if dash else first)
        if low is None or high is None or low > high:
            raise InputError(
                where,
                f": '{word[:40]}' is not a shot, a rising range such as 199590-199610, or a file.",
            )
        if len(shots) + high - low >= MOST_SHOTS:
            raise InputError(where, f" names over {MOST_SHOTS:,} shots. Ask for fewer at a time.")
        shots += range(low, high + 1)
    return set(shots)
