"""What some files hold, before there is a device to say what it means."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.detect import files_in, is_imas_file, open_tables
from nextshot.data_pipeline.sources.imas import DEFAULTS, open_entry
from nextshot.data_pipeline.sources.tables.numbers import parse_shot, plain, shot_in_name
from nextshot.data_pipeline.sources.tables.table import Table, key
from nextshot.data_pipeline.units import CASED, conversion, convertible, known_unit, stated_unit

SHOTS = [
    word + ending
    for word in ("shot", "discharge", "pulse", "schuss", "run", "experiment", "trial", "iteration")
    for ending in ("", "no", "nr", "num", "number", "id")
]
TIMES = ["time", "t", "times", "zeit", "temps", "tiempo", "clock"]
SUFFIXES = {*CASED, "deg", "rad", "mpa", "mbar", "torr", "sccm", "mm", "ma", "ns"} - {"1", "n", "l"}


@dataclass(eq=False)
class Seen:
    """One column, wherever it was found.

    Attributes:
        headings: Each of its headings, with the unit there.
        parts: (row,) numbers in `unit`: one array for each table or, in traces, for each shot.
        times: (row,) for each part of a trace, in the unit of the survey's `time`.
        cells: How often each text occurs in a column that has one value for a shot.
    """

    name: str
    label: str
    unit: str | None
    headings: dict[str, str | None] = field(default_factory=dict)
    parts: list[np.ndarray] = field(default_factory=list)
    times: list[np.ndarray] = field(default_factory=list)
    cells: Counter[str] = field(default_factory=Counter)

    @property
    def values(self) -> np.ndarray:
        values = np.concatenate([part.ravel() for part in self.parts])
        return values[np.isfinite(values)]

    def named(self, pattern: str) -> bool:
        """Whether a word of its name begins like that."""
        return re.search(rf"(^|_)({pattern})", self.name) is not None

    def add(self, heading: str, unit: str | None, values: np.ndarray) -> np.ndarray:
        self.headings[heading], self.unit = unit, self.unit or unit
        self.parts.append(values * conversion(unit, self.unit or "1"))
        return self.parts[-1]


@dataclass
class Survey:
    """Columns by name: in the `log` if they have one value for a shot, or else in `traces`."""

    log: dict[str, Seen] = field(default_factory=dict)
    traces: dict[str, Seen] = field(default_factory=dict)
    time: Seen = field(default_factory=lambda: Seen("time", "time", None))
    shot_headings: dict[str, None] = field(default_factory=dict)
    tokamak: str | None = None
    skipped: list[str] = field(default_factory=list)

    def add_table(self, table: Table) -> None:
        if not len(table.lines):
            raise InputError(f"{table.name} has a header but no shots. Check that it is whole.")
        split = [_split(heading) for heading in table.headings]
        numbers = [table.numbers(i, unit)[0] for i, (_, unit) in enumerate(split)]
        shot, time = _axes(table, split, numbers)
        shots = [np.arange(len(table.lines))]
        if shot is not None:
            self.shot_headings[table.headings[shot]] = None
            shots = list(table.rows_by_shot(shot).values())
        times = []
        if time is not None and sum(map(len, shots)) > 2 * len(shots):
            shots = [rows[np.argsort(numbers[time][rows])] for rows in shots]
            heading, unit = table.headings[time], split[time][1]
            times = [self.time.add(heading, unit, numbers[time][rows]) for rows in shots]
        for index, (heading, values) in enumerate(zip(table.headings, numbers, strict=True)):
            if index == shot or (times and index == time) or not key(heading):
                continue
            label, unit = split[index]
            if times and any(_varies(values[rows]) for rows in shots):
                seen = _column(self.traces, heading, label, unit)
                seen.times += times
                for rows in shots:
                    seen.add(heading, unit, values[rows])
            else:
                seen, first = _column(self.log, heading, label, unit), [rows[0] for rows in shots]
                seen.add(heading, unit, values[first])
                cells = table.cells(index)[first].tolist()
                seen.cells.update(plain(str(c)).casefold() if c == c else "" for c in cells)

    def add_imas(self, path: Path) -> None:
        with open_entry(path) as entry:
            self.tokamak = entry.about("machine") or self.tokamak
            for name, nodes in DEFAULTS.items():
                node = next(filter(None, map(entry.node, nodes)), None)
                if node and not name.endswith(("volume", "shape")):
                    seen, trace = _column(self.traces, name, name, node.unit), node.traces[0]
                    seen.parts.append(trace.values)
                    seen.times.append(self.time.add("time", "s", trace.times))


def survey(sources: Iterable[str | Path]) -> Survey:
    """Read files, and the files in folders. One in a folder that can't be read is only noted."""
    found = Survey()
    for source in sources:
        for path in map(Path, files_in(source)):
            try:
                if is_imas_file(path):
                    found.add_imas(path)
                    continue
                with open_tables(path, SHOTS, TIMES, [""]) as tables:
                    for table in tables:
                        found.add_table(table)
            except InputError as error:
                if path == Path(source):
                    raise
                found.skipped.append(str(error))
    return found


def _split(heading: str) -> tuple[str, str | None]:
    """A heading's words and its unit, as in `Ip (kA)`, `Ip / kA` or `ip_kA`."""
    if bracketed := re.fullmatch(r"([^(\[]++)[(\[](.*)[)\]]\W*", heading, re.S):
        return bracketed[1].strip(), stated_unit(bracketed[2])
    if (parted := re.fullmatch(r"(.+?)(?: in|,| /) (.+)", heading)) and known_unit(parted[2]):
        return parted[1], parted[2]
    words, suffix = [*re.split(r"[_ /](?=\w+$)(?!\w*_)", heading), ""][:2]
    if suffix.lower() in SUFFIXES and (len(suffix) > 1 or suffix in "sTVWAJG"):
        return words, CASED.get(suffix, suffix)
    return heading, None


def _axes(
    table: Table, split: list[tuple[str, str | None]], numbers: list[np.ndarray]
) -> tuple[int | None, int | None]:
    """The columns of the shot and of the time. A file of one shot's traces needs only a time."""
    names, units = [key(label) for label, _ in split], [unit for _, unit in split]
    filled = [i for i, values in enumerate(numbers) if np.isfinite(values).mean() > 0.5]
    clocks = [i for i in filled if names[i] in TIMES and convertible(units[i] or "s", "s")]
    clocks += [i for i in filled if convertible(units[i] or "1", "s") and _varies(numbers[i])]
    whole = [
        i
        for i in range(len(names))
        if not units[i] and any(parse_shot(str(c)) is not None for c in table.cells(i)[:3])
    ]
    time = next(iter(clocks), None)
    if named := [i for word in SHOTS for i in whole if names[i] == word]:
        return named[0], time
    is_rising = time is not None and np.mean(np.diff(numbers[time]) > 0) > 0.9
    if is_rising and shot_in_name(Path(table.name).name) is not None:
        return None, time
    for i in whole:
        if i != time and np.nansum(numbers[i] % 1) == 0 and np.mean(np.diff(numbers[i]) >= 0) > 0.8:
            return i, time
    raise InputError(f"{table.name} has no column of shot numbers. Add one, headed shot.")


def _varies(values: np.ndarray) -> bool:
    return len(np.unique(values[np.isfinite(values)])) > 1


def _column(columns: dict[str, Seen], heading: str, label: str, unit: str | None) -> Seen:
    """The column of that name; or, if that has another kind of unit, of the whole heading."""
    for words in (label, heading):
        words = re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])", "_", words).replace("β", "beta_")
        name = re.sub(r"^(?=\d|$)", "x", re.sub(r"[\W_]+", "_", words.lower()).strip("_"))
        seen = columns.setdefault(name, Seen(name, " ".join(label.split()), unit))
        if not (unit and seen.unit) or convertible(unit, seen.unit):
            break
    return seen
