"""Which column of a table holds which of a device's quantities, and in what unit."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.file import BUILT_IN
from nextshot.data_pipeline.device.origins import Layout, Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.base import FOREIGN
from nextshot.data_pipeline.sources.tables.numbers import PLACEHOLDERS, shot_in_name
from nextshot.data_pipeline.sources.tables.table import SHOT_NAMES, Table, key
from nextshot.data_pipeline.units import conversion, reread_as, true_unit

OTHER_NAMES = {
    "shot": SHOT_NAMES,
    "time": ("t", "times"),
    "onset": ("onset_time", "t_onset", "event_time", "mode_onset"),
    "stable_until": ("t_stable", "censored_at"),
    "start": ("flat_top_start",),
    "end": ("flat_top_end",),
    "censored": ("stable",),
    "day": ("run_day", "date"),
    "tokamak": ("machine",),
}
DISRUPTION_PY_ONLY = {"idx", "time_domain", "p_nbi", "p_ech", "ip_prog", "v_loop", "n_e"}


class Column(NamedTuple):
    """(row,) values, NaN where blank or unreadable, and the trouble in each unreadable row."""

    origin: Origin
    values: np.ndarray
    problems: dict[int, str]


def origins_of(device: Device, quantity: str, layout: Layout = "table") -> list[Origin]:
    """The columns that may hold a quantity: those that the device file names, then its own name."""
    named = [*device.origins(layout).get(quantity, ()), *device.origins("table").get(quantity, ())]
    taken = {*device.signals, *device.settings}
    others = [name for name in OTHER_NAMES.get(quantity, ()) if name not in taken]
    names = [quantity, *others]
    if quantity in device.other_endings:
        names = [f"{quantity}_onset", f"{quantity}_time", f"t_{quantity}"]
    return [*named, *(Origin(name=name) for name in names)]


class Columns:
    """A table as one device reads it.

    Attributes:
        shots: Each shot's rows.
        is_long: It has a row for each time, and not for each shot.
    """

    def __init__(self, table: Table, device: Device) -> None:
        self.table, self.device = table, device
        self.layout: Layout = "table"
        if not len(table.lines):
            raise InputError(f"{table.name} has a header but no shots. Check that it is whole.")
        if found := self.find("shot"):
            self.shots = table.rows_by_shot(found[0])
        elif (number := shot_in_name(Path(table.name).name)) is not None:
            self.shots = {number: np.arange(len(table.lines))}
            table.notes.append("the shot number is read from the file's name")
        else:
            raise InputError(
                f"{table.name} has no shot column, nor one number in its name. Add one."
            )
        many = sum(map(len, self.shots.values())) > 2 * len(self.shots)
        self.is_long = many and self.find("time", "s") is not None
        names = {heading.lower().split(" ")[0] for heading in table.headings}
        if self.is_long and "disruption_py" in device.sources and names & DISRUPTION_PY_ONLY:
            self.layout = "disruption_py"

    def find(self, quantity: str, unit: str | None = None) -> tuple[int, Origin] | None:
        origins = origins_of(self.device, quantity, self.layout)
        setting = self.device.settings.get(quantity)
        if setting is not None and setting.role == "context" and not self.is_long:
            origins.insert(0, Origin(name=f"{quantity}_target"))
        return self.table.find(origins, unit)

    def numbers(
        self, quantity: str, unit: str, found: tuple[int, Origin] | None = None
    ) -> Column | None:
        """A quantity that is wanted in `unit`, still in that of its origin if that has one."""
        if (found := found or self.find(quantity, unit)) is None:
            return None
        column, origin = found
        claimed = true = origin.unit or unit
        values, problems = self.table.numbers(column, claimed)
        values, signal = origin.scaled(values), self.device.signals.get(quantity)
        # The whole column tells the unit, since one idle shot's noise says nothing of it.
        if signal is not None and signal.unit == unit:
            with suppress(InputError):
                idles = self.is_long and self.device.can_idle(quantity)
                true = true_unit(values[~np.isin(values, PLACEHOLDERS)], claimed, signal, idles)
        if true != claimed:
            self.table.doubts.append(reread_as(quantity, claimed, true))
        read = {"unit": origin.unit if true == claimed else true, "scale": 1.0, "missing": None}
        return Column(origin.model_copy(update=read), values, problems)

    def in_unit(self, column: Column, unit: str) -> Column:
        """The column converted, or else an error for the whole table."""
        try:
            return column._replace(values=column.values * conversion(column.origin.unit, unit))
        except InputError as error:
            raise InputError(
                f"{self.table.name}, {column.origin.name}: {error}. Convert the column, or give "
                "its heading and a scale under [sources.table] in the device file."
            ) from None

    def times(self, quantity: str, counted: np.ndarray | slice = slice(None)) -> Column | None:
        """In s. If no unit is stated, the rows `counted` show which one it is."""
        if (column := self.numbers(quantity, "s")) is None or np.isnan(column.values).all():
            return column
        values, origin = column.values, column.origin
        if origin.unit is None and (unit := unit_of_times(values[counted], self.device)) != "s":
            self.table.notes.append(
                f"{origin.name} is too large for seconds, so it is read as {unit}"
            )
            origin = origin.model_copy(update={"unit": unit})
            if not quantity.startswith("time") or not self.is_long:
                as_seconds = (values > 0) & (values <= self.device.time.end)
                self.refuse(column, as_seconds, f"which could be in s or in {unit}; give its unit")
        return self.in_unit(column._replace(origin=origin), "s")

    def note_if_foreign(self, found: Collection[str]) -> None:
        """Note a table that has no control and no mode, and more unknown numbers than `found`."""
        table, device = self.table, self.device
        telling = {*device.controls, *(rule.signal for rule in device.rules)}
        if device.name == BUILT_IN and self.layout == "table" and telling.isdisjoint(found):
            unused = [i for i, name in enumerate(table.headings) if name and i not in table.used]
            with suppress(InputError):
                numeric = sum(np.isfinite(table.numbers(i)[0]).mean() > 0.5 for i in unused[:12])
                table.notes += [FOREIGN] * int(numeric > max(len(found), 1))

    def refuse(self, column: Column, wrong: np.ndarray, why: str) -> None:
        """Note the trouble with the rows where `wrong` holds."""
        for row in np.flatnonzero(wrong).tolist():
            what = f"{column.origin.name} is {column.values[row]:g}"
            column.problems.setdefault(row, f"line {self.table.lines[row]}: {what}, {why}")


def unit_of_times(times: np.ndarray, device: Device) -> str:
    """The largest unit in which most of these distinct times are on the device's clock; else s."""
    positive = np.setdiff1d(times[times > 0], PLACEHOLDERS)
    middle = positive[(len(positive) - 1) // 2] if len(positive) else 0.0
    for unit, factor in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if 0.02 * device.time.end <= middle * factor <= device.latest_time:
            return unit
    return "s"


def require_tokamak(device: Device, stated: str) -> None:
    """Refuse the shots of another machine. CMOD is Alcator C-Mod, and D3D is DIII-D."""
    ours, theirs = (key(name).replace("diii", "d3") for name in (device.name, stated))
    if device.origins("table").get("tokamak") != () and ours not in theirs and theirs not in ours:
        raise InputError(
            f"it is from {stated:.40}, not {device.name}; give that machine's device file or, if "
            "they are one, write tokamak = [] under [sources.table]"
        )
