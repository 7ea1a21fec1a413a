"""Which column of a table holds which quantity, and in what unit."""

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.origins import Layout, Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.tables.table import SHOT_NAMES, Table
from nextshot.data_pipeline.units import conversion

OTHER_NAMES = {
    "shot": SHOT_NAMES,
    "time": ("t", "times"),
    "onset": ("onset_time", "t_onset", "event_time", "mode_onset", "t_start"),
    "stable_until": ("t_stable", "censored_at"),
    "start": ("flat_top_start",),
    "end": ("flat_top_end",),
    "censored": ("stable",),
    "day": ("run_day", "date"),
}


def origins_of(device: Device, quantity: str, layout: Layout = "table") -> list[Origin]:
    """The columns that may hold a quantity: those that the device file names, then its own name."""
    named = [*device.origins(layout).get(quantity, ()), *device.origins("table").get(quantity, ())]
    taken = {*device.signals, *device.settings}
    others = [name for name in OTHER_NAMES.get(quantity, ()) if name not in taken]
    return [*named, *(Origin(name=name) for name in (quantity, *others))]


def shot_rows(table: Table, device: Device) -> dict[int, np.ndarray]:
    """Each shot's rows."""
    if (found := table.find(origins_of(device, "shot"))) is None:
        raise InputError(f"{table.name} has no shot column. Add one.")
    return table.rows_by_shot(found[0])


def read_times(
    table: Table, device: Device, quantity: str, layout: Layout = "table"
) -> tuple[np.ndarray, dict[int, str]] | None:
    """(row,) times in s and the unreadable rows, or None if there is no such column.

    Times without a unit are in seconds, unless only a smaller unit puts them on the shot clock.
    """
    if (found := table.find(origins_of(device, quantity, layout))) is None:
        return None
    column, origin = found
    values, problems = table.numbers(column, origin.unit or "s")
    try:
        values = values * origin.scale * conversion(origin.unit, "s")
    except InputError as error:
        raise InputError(f"{table.name}, {origin.name}: {error}. Correct its unit.") from None
    if origin.unit is None and (unit := unit_of_times(values, device)) != "s":
        table.notes.append(f"{origin.name} is too large for seconds, so it is read as {unit}")
        values = values * conversion(unit, "s")
    return values, problems


def unit_of_times(times: np.ndarray, device: Device) -> str:
    """The largest unit in which these times mostly fall on the device's clock; else seconds."""
    positive = times[times > 0]
    middle = np.median(positive) if len(positive) else 0.0
    for unit in ("s", "ms", "us"):
        if 0.02 * device.time.end <= middle * conversion(unit, "s") <= device.latest_time:
            return unit
    return "s"
