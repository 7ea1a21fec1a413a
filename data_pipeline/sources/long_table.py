"""Tables with a row for each shot and time, which is also how disruption-py writes its output."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.origins import Layout, Origin
from nextshot.data_pipeline.shot import Facts
from nextshot.data_pipeline.sources.base import Reading
from nextshot.data_pipeline.sources.columns import origins_of, read_times, shot_rows
from nextshot.data_pipeline.sources.table import Table
from nextshot.data_pipeline.traces import Trace, runs

FLAT_TOP_PHASE = 2
DISRUPTION_PY_ONLY = {"idx", "time_domain", "p_nbi", "p_ech", "ip_prog", "v_loop", "n_e"}


@dataclass
class Rows:
    """One shot's rows: (row,) values by quantity, and what was wrong with them."""

    values: dict[str, np.ndarray]
    day: str | None = None
    flags: list[str] = field(default_factory=list)
    refusal: str | None = None


@dataclass
class LongTable:
    """A source of traces that is held in memory."""

    device: Device
    name: str
    layout: str
    origins: dict[str, Origin]
    shots: dict[int, Rows]
    numbers: Sequence[int]
    notes: list[str]

    def only(self, numbers: Sequence[int]) -> Self:
        return replace(self, shots={n: self.shots[n] for n in numbers}, numbers=numbers)

    def reader(self) -> AbstractContextManager[Callable[[int], Reading]]:
        return nullcontext(self._read)

    def _read(self, number: int) -> Reading:
        rows = self.shots[number]
        if rows.refusal is not None:
            raise InputError(rows.refusal)
        reading = Reading(self.device, number, stated=_stated(rows), flags=list(rows.flags))
        times = rows.values["time"]
        for name, origin in self.origins.items():
            trace = Trace(times, rows.values[name]).without_gaps()
            # Tables often give each signal its own rows, so a blank is no sample, not a bad one.
            if _conflicts(trace):
                raise InputError(f"{origin.name} has two values at one time; keep one")
            reading.add(name, trace, origin, f"{Path(self.name).name}: {origin.name}")
        return reading


def is_long(table: Table, device: Device) -> bool:
    """Whether a table has a row for each time, and not for each shot."""
    has = {name: table.find(origins_of(device, name)) is not None for name in ("time", "event")}
    if not has["time"]:
        return False
    shots = table.columns[(table.find(origins_of(device, "shot")) or (0,))[0]]
    outcome = has["event"] or table.find(origins_of(device, "onset")) is not None
    return not outcome or len(np.unique(shots)) < 0.5 * len(shots)


def read_long_table(table: Table, device: Device) -> LongTable:
    """Find the device's signals, and any settings and outcomes, among a table's columns."""
    names = {heading.lower().split(" ")[0] for heading in table.headings}
    known = "disruption_py" in device.sources and not DISRUPTION_PY_ONLY.isdisjoint(names)
    layout: Layout = "disruption_py" if known else "table"
    by_shot = shot_rows(table, device)
    columns, origins, problems = {}, {}, {}
    scalars = [name for name, signal in device.signals.items() if not signal.profile]
    for name in dict.fromkeys([*scalars, *device.settings, "volume"]):
        if (found := table.find(origins_of(device, name, layout))) is not None:
            column, origins[name] = found
            columns[name], bad = table.numbers(column, origins[name].unit or device.unit_of(name))
            problems |= bad
    if not origins:
        raise InputError(
            f"{table.name} has none of {device.name}'s signals ({', '.join(scalars)}). Rename its "
            "columns, or give the --device file that describes them."
        )
    for name in ("time", "time_until", "time_until_disruption", "onset", "stable_until"):
        if (times := read_times(table, device, name, layout)) is not None:
            columns[name] = times[0]
            problems |= times[1]
    if (found := table.find(origins_of(device, "phase", layout)[:-1])) is not None:
        columns["phase"] = table.numbers(found[0])[0]
    days = table.texts(found[0]) if (found := table.find(origins_of(device, "day"))) else None
    shots = {}
    for number, rows in by_shot.items():
        shot = shots[number] = Rows({name: values[rows] for name, values in columns.items()})
        shot.day, shot.refusal = days[rows[0]] if days else None, table.misshapen(rows)
        if problems and (wrong := [problems[row] for row in rows.tolist() if row in problems]):
            more = f", like {len(wrong) - 1} more" if len(wrong) > 1 else ""
            shot.flags.append(f"{wrong[0]}, so it is a gap{more}")
    title = "disruption-py" if known else "long table"
    return LongTable(device, table.name, title, origins, shots, list(shots), table.closing_notes())


def _conflicts(trace: Trace) -> bool:
    """Whether many samples share a time but not a value, as when two records bear one number."""
    order = np.argsort(trace.times, kind="stable")
    clashes = (np.diff(trace.times[order]) == 0) & (np.diff(trace.values[order]) != 0)
    return clashes.sum() > 0.2 * len(order)


def _stated(rows: Rows) -> Facts:
    values, times = rows.values, rows.values["time"]
    if not np.isfinite(times).any():
        raise InputError("none of its rows has a time")
    onset, stable_until = _middle(values.get("onset")), _middle(values.get("stable_until"))
    if "time_until" in values and onset is None:
        onset, stable_until = (
            _middle(times + values["time_until"]),
            _middle(np.nanmax(times, keepdims=True)),
        )
    start = end = None
    if "phase" in values:
        phase = Trace(times, values["phase"]).without_gaps().in_order()
        if held := runs(phase.values == FLAT_TOP_PHASE):
            first, stop = max(held, key=lambda run: run[1] - run[0])
            start, end = float(phase.times[first]), float(phase.times[stop - 1])
    return Facts(
        onset=onset,
        stable_until=stable_until if onset is None else None,
        start=start,
        end=end,
        disruption=_middle(times + values.get("time_until_disruption", np.nan)),
        day=rows.day,
    )


def _middle(values: np.ndarray | None) -> float | None:
    if values is None or not np.isfinite(values).any():
        return None
    return float(f"{np.median(values[np.isfinite(values)]):.6g}")
