"""Tables with a row for each shot and time, which is also how disruption-py writes its output."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.origins import Layout, Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Facts
from nextshot.data_pipeline.sources.base import Reading
from nextshot.data_pipeline.sources.tables.columns import origins_of, read_times, shot_rows
from nextshot.data_pipeline.sources.tables.table import Table
from nextshot.data_pipeline.traces import Trace, runs
from nextshot.data_pipeline.units import reread_as, true_unit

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
            # Tables often give each signal its own rows, so a blank is no sample, not a bad one.
            trace = Trace(times, rows.values[name]).without_gaps()
            if _conflicts(trace):
                raise InputError(f"{origin.name} has two values at one time; keep one")
            reading.add(name, trace, origin, f"{Path(self.name).name}: {origin.name}")
        return reading


def is_long(table: Table, device: Device) -> bool:
    """Whether a table has a row for each time, and not for each shot."""
    time, shot = (table.find(origins_of(device, name)) for name in ("time", "shot"))
    if time is None or shot is None:
        return False
    shots = table.columns[shot[0]]
    return len(shots) > 2 * len(np.unique(shots))


def read_long_table(table: Table, device: Device) -> LongTable:
    """Find the device's signals, and any settings and outcomes, among a table's columns."""
    names = {heading.lower().split(" ")[0] for heading in table.headings}
    known = "disruption_py" in device.sources and not DISRUPTION_PY_ONLY.isdisjoint(names)
    by_shot = shot_rows(table, device)
    columns = _Columns(table, device, "disruption_py" if known else "table")
    columns.read_signals()
    columns.read_times()
    days = table.texts(found[0]) if (found := table.find(origins_of(device, "day"))) else None
    shots = {
        number: Rows(
            {name: values[rows] for name, values in columns.values.items()},
            day=days[rows[0]] if days else None,
            flags=columns.flags_of(rows),
            refusal=table.misshapen(rows),
        )
        for number, rows in by_shot.items()
    }
    layout, notes = "disruption-py" if known else "long table", table.closing_notes()
    return LongTable(device, table.name, layout, columns.origins, shots, list(shots), notes)


class _Columns:
    """(row,) numbers by quantity, with what is wrong in any row and with any unit."""

    def __init__(self, table: Table, device: Device, layout: Layout) -> None:
        self.table, self.device, self.layout = table, device, layout
        self.values: dict[str, np.ndarray] = {}
        self.origins: dict[str, Origin] = {}
        self._problems: dict[int, str] = {}
        self._flags: list[str] = []

    def read_signals(self) -> None:
        table, device = self.table, self.device
        scalars = [name for name in device.traced if not device.is_profile(name)]
        for name in scalars:
            if (found := table.find(origins_of(device, name, self.layout))) is not None:
                column, origin = found
                self.values[name], bad = table.numbers(column, origin.unit or device.unit_of(name))
                self.origins[name] = self._in_true_unit(name, origin)
                self._problems |= bad
        if not self.origins:
            raise InputError(
                f"{table.name} has none of {device.name}'s signals ({', '.join(scalars)}). "
                "Rename its columns, or give the --device file that describes them."
            )

    def _in_true_unit(self, name: str, origin: Origin) -> Origin:
        """Judge the unit by the whole column, since one idle shot's noise says nothing of it."""
        if (signal := self.device.signals.get(name)) is None:
            return origin
        claimed = unit = origin.unit or signal.unit
        with suppress(InputError):
            values = self.values[name] * origin.scale
            unit = true_unit(values, claimed, signal, self.device.can_idle(name))
        if unit != claimed:
            self._flags.append(reread_as(name, claimed, unit))
        return origin.model_copy(update={"unit": unit})

    def read_times(self) -> None:
        for name in ("time", "time_until", "time_until_disruption", "onset", "stable_until"):
            if (times := read_times(self.table, self.device, name, self.layout)) is not None:
                self.values[name] = times[0]
                self._problems |= times[1]
        if found := self.table.find(self.device.origins(self.layout).get("phase", ())):
            self.values["phase"] = self.table.numbers(found[0])[0]

    def flags_of(self, rows: np.ndarray) -> list[str]:
        wrong = sorted(self._problems.keys() & rows.tolist()) if self._problems else []
        more = f", like {len(wrong) - 1} more" if len(wrong) > 1 else ""
        return self._flags + [f"{self._problems[row]}, so it is a gap{more}" for row in wrong[:1]]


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
