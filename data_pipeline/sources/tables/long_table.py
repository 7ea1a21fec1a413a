"""Tables with a row for each shot and time, which is also how disruption-py writes its output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from nextshot.data_pipeline.device.origins import Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Facts
from nextshot.data_pipeline.sources.base import TO_DRAFT, Reading, Source
from nextshot.data_pipeline.sources.tables.columns import Columns
from nextshot.data_pipeline.sources.tables.facts import Statements
from nextshot.data_pipeline.traces import Trace, runs

FLAT_TOP_PHASE = 2


class Rows(NamedTuple):
    """One shot's rows, with (row,) values by quantity."""

    times: np.ndarray
    values: dict[str, np.ndarray]
    stated: Facts
    flags: list[str]


@dataclass
class LongTable(Source):
    """A source of traces that is held in memory: each shot's rows, or why they can't be used."""

    origins: dict[str, Origin]
    shots: dict[int, Rows | str]

    def only(self, numbers: Sequence[int]) -> Self:
        return replace(self, shots={n: self.shots[n] for n in numbers}, numbers=numbers)

    def read(self, number: int) -> Reading:
        if isinstance(rows := self.shots[number], str):
            raise InputError(rows)
        reading = Reading(self.device, number, stated=rows.stated, flags=list(rows.flags))
        for name, origin in self.origins.items():
            # Tables often give each signal its own rows, so a blank is no sample, not a bad one.
            trace = Trace(rows.times, rows.values[name]).without_gaps()
            if _conflicts(trace):
                raise InputError(f"{origin.name} has two values at one time; keep one")
            reading.add(name, trace, origin, f"{Path(self.name).name}: {origin.name}")
        return reading


def read_long_table(columns: Columns) -> LongTable:
    """Find the device's signals, and any settings and outcomes, among a table's columns."""
    table, device = columns.table, columns.device
    scalars = [name for name in device.traced if not device.is_profile(name)]
    signals = {n: found for n in scalars if (found := columns.numbers(n, device.unit_of(n)))}
    if not signals:
        raise InputError(
            f"{table.name} has none of {device.name}'s signals ({', '.join(scalars)}). "
            "Rename its columns. ",
            *TO_DRAFT,
        )
    statements = Statements(columns)
    phase = columns.numbers("phase", "1") if "phase" in device.origins(columns.layout) else None
    time = statements.time
    assert time is not None
    gaps = {
        row: why for column in (time, *signals.values()) for row, why in column.problems.items()
    }
    shots: dict[int, Rows | str] = {}
    for number, rows in columns.shots.items():
        times, wrong = time.values[rows], sorted(gaps.keys() & rows.tolist()) if gaps else []
        more = f", like {len(wrong) - 1} more" if len(wrong) > 1 else ""
        flags = table.doubts + [f"{gaps[row]}, so it is a gap{more}" for row in wrong[:1]]
        try:
            if not np.isfinite(times).any():
                raise InputError("none of its rows has a time in seconds on the shot clock")
            stated = statements.facts(rows, {}, {})
            if phase:
                stated = _flat_top(Trace(times, phase.values[rows])).updated(stated)
            values = {name: column.values[rows] for name, column in signals.items()}
            shots[number] = Rows(times, values, stated, flags)
        except InputError as error:
            shots[number] = str(error)
    layout = "long table" if columns.layout == "table" else "disruption-py"
    columns.note_if_foreign(signals)
    origins = {name: column.origin for name, column in signals.items()}
    return LongTable(device, table.name, layout, list(shots), table.closing_notes(), origins, shots)


def _flat_top(phase: Trace) -> Facts:
    phase = phase.without_gaps().in_order()
    if not (held := runs(phase.values == FLAT_TOP_PHASE)):
        return Facts()
    first, stop = max(held, key=lambda run: run[1] - run[0])
    return Facts(start=phase.times[first], end=phase.times[stop - 1])


def _conflicts(trace: Trace) -> bool:
    """Whether many samples share a time but not a value, as when two records bear one number."""
    order = np.argsort(trace.times, kind="stable")
    clashes = (np.diff(trace.times[order]) == 0) & (np.diff(trace.values[order]) != 0)
    return clashes.sum() > 0.2 * len(order)
