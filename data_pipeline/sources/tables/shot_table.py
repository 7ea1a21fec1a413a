"""Tables with a row for each shot, or for each of its modes: settings, outcomes, labels."""

from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.sources.base import ShotTable
from nextshot.data_pipeline.sources.tables.columns import Columns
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
    table.notes += columns.rereads
    statements, facts, refused = Statements(columns), {}, {}
    for shot, rows in columns.shots.items():
        try:
            facts[shot] = statements.facts(rows, settings)
        except InputError as error:
            refused[shot] = str(error)
    if len(table.used) < 2:
        wanted = ", ".join([*device.settings, "onset", "stable_until"])
        raise InputError(
            f"{table.name} has no traces against a time column, and none of {wanted}. It has "
            f"{', '.join(table.headings[:20]):.400}. Rename them, or map them in a file for ",
            Parameter("device"),
            ".",
        )
    blank = sum(not own.has_outcome for own in facts.values())
    if blank and (statements.onset or statements.event or statements.t_start):
        table.notes.append(f"shots with no outcome: {blank}; a stable one needs a stable_until")
    return ShotTable(table.name, facts, refused, table.closing_notes())
