"""Tables with a row for each shot, or for each of its modes: settings, outcomes, labels."""

import numpy as np

from nextshot.data_pipeline.device.origins import Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.base import TO_DRAFT, ShotTable
from nextshot.data_pipeline.sources.tables.columns import Column, Columns, origins_of
from nextshot.data_pipeline.sources.tables.facts import Statements


def read_shot_table(columns: Columns) -> ShotTable:
    """Each shot's facts, or why its rows can't be used."""
    table, device, settings = columns.table, columns.device, {}
    for name, setting in device.settings.items():
        if (found := columns.numbers(name, setting.unit)) is not None:
            column = settings[name] = columns.in_unit(found, setting.unit)
            (low, high), values = setting.plausible, column.values
            why = "far outside {:g} to {:g}".format(*setting.range)
            columns.refuse(column, (values < low) | (values > high), why)
    measured = {name: own for name in device.quantities if (own := _measured(columns, name))}
    table.notes += table.doubts
    statements, facts, refused = Statements(columns), {}, {}
    for shot, rows in columns.shots.items():
        try:
            facts[shot] = statements.facts(rows, settings, measured)
        except InputError as error:
            refused[shot] = str(error)
    if len(table.used) < 2:
        wanted = ", ".join([*device.settings, "onset", "stable_until"])
        raise InputError(
            f"{table.name} has no traces against a time column, and none of {wanted}. It has "
            f"{', '.join(table.headings[:20]):.400}. Rename them. ",
            *TO_DRAFT,
        )
    columns.note_if_foreign(settings | measured)
    blank = sum(not own.has_outcome for own in facts.values())
    if blank and (statements.onset or statements.event or statements.ending or statements.t_start):
        table.notes.append(f"shots with no outcome: {blank}; a stable one needs a stable_until")
    return ShotTable(table.name, facts, refused, table.closing_notes())


def _measured(columns: Columns, name: str) -> Column | None:
    """A quantity's mean in each shot. A cell that can't be used is told of, and stays missing."""
    table, device, unit = columns.table, columns.device, columns.device.signals[name].unit
    try:
        found = table.find([Origin(name=f"measured_{name}")], unit)
        found = found or table.find(origins_of(device, name), unit)
        is_setting = name in device.settings and found == columns.find(name, unit)
        if found is None or is_setting or (stored := columns.numbers(name, unit, found)) is None:
            return None
        column = columns.in_unit(stored, unit)
    except InputError as error:
        table.notes.append(f"ignored, like all of its column: {error}")
        return None
    low, high = device.plausible(name)
    wrong = (column.values < low) | (column.values > high)
    columns.refuse(column, wrong, "which is not plausible")
    if first := next(iter(column.problems.values()), None):
        table.notes.append(f"values left out: {len(column.problems)}, as in {first}")
    return Column(column.origin, np.where(wrong, np.nan, column.values), {})
