"""Tables in binary files: netCDF, as disruption-py's dataset or DataTree, and Parquet."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.base import Allowance, parsing
from nextshot.data_pipeline.sources.tables.numbers import shot_in_name
from nextshot.data_pipeline.sources.tables.table import MOST_CELLS, TEXT, Table
from nextshot.data_pipeline.units import stated_unit

NUMERIC_ATTRIBUTES = {"_FillValue", "missing_value", "scale_factor", "add_offset"}
UNREAD: dict[str, Any] = dict.fromkeys(
    ("mask_and_scale", "decode_times", "decode_timedelta"), False
)
UNREAD |= dict.fromkeys(("concat_characters", "decode_coords", "create_default_indexes"), False)


@contextmanager
def open_netcdf(path: Path, classic: bool) -> Iterator[list[Table]]:
    """The root's variables, or else those of all groups, each decoded only when it is needed."""
    import xarray as xr

    allowance = Allowance(path, MOST_CELLS)
    with path.open("rb") as file, ExitStack() as stack:
        with parsing(path, "netCDF file"):
            if classic:
                groups = {"/": xr.open_dataset(file, engine="scipy", **UNREAD)}
            else:
                groups = xr.open_groups(file, engine="h5netcdf", phony_dims="sort", **UNREAD)
            root, parts = groups["/"], []
            whole = len(groups) == 1 or {"shot", "time"} <= root.variables.keys()
            for name, group in groups.items():
                variables = {**root.variables, **stack.enter_context(group).variables}
                if (shot := group.attrs.get("shot", shot_in_name(name))) is not None:
                    variables.setdefault("shot", xr.Variable((), np.squeeze(shot)))
                axes = [variables[axis].sizes for axis in ("shot", "time") if axis in variables]
                if (name == "/") == whole and (grid := {d: n for a in axes for d, n in a.items()}):
                    parts.append((grid, {_heading(n, v): v for n, v in variables.items()}))
            if not parts:
                raise InputError(
                    "it has neither `times` and a group for each shot, as data-fetching writes, "
                    "nor `shot` and `time`, as disruption-py does"
                )
            allowance.spend(rows := sum(math.prod(grid.values()) for grid, _ in parts))
        names = (name for grid, variables in parts for name in (*variables, *grid.keys() & {"idx"}))
        headings = list(dict.fromkeys(map(str, names)))

        @parsing(path, "netCDF file")
        def cells(column: int) -> np.ndarray:
            name = headings[column]
            return np.concatenate(
                [_decoded(name, own.get(name), grid, allowance) for grid, own in parts]
            )

        yield [Table(str(path), headings, cells, range(rows))]


def _heading(name: object, variable: Any) -> str:
    unit = stated_unit(np.ravel(variable.attrs.get("units", ""))[0])
    return f"{name} ({unit})" if unit else str(name)


def _decoded(heading: str, variable: Any, grid: dict[Any, int], allowance: Allowance) -> np.ndarray:
    """(row,) a variable's value at each point of the grid; NaN if it isn't on that grid."""
    import xarray as xr

    rows = math.prod(grid.values())
    allowance.spend(rows if variable is None else max(rows, variable.nbytes // 8))
    if variable is None or set(variable.dims[: -1 if variable.dtype == "S1" else None]) - {*grid}:
        return np.full(rows, np.nan)
    for name in NUMERIC_ATTRIBUTES & variable.attrs.keys() if variable.dtype.kind in "fiu" else ():
        if np.asarray(text := variable.attrs[name]).dtype.kind not in "fiu":
            try:
                variable.attrs[name] = float(text)
            except (TypeError, ValueError):
                raise InputError(f"the {name} of {heading} is not a number; correct it") from None
    is_date = heading.lower().startswith(("day", "date", "run_day"))
    raw = xr.Dataset({"_": variable})
    decoded = xr.decode_cf(raw, decode_times=is_date, decode_timedelta=False, decode_coords=False)
    return _as_cells(decoded["_"].variable.set_dims(grid).to_numpy().ravel())


@contextmanager
def open_parquet(path: Path) -> Iterator[list[Table]]:
    """A Parquet file's flat columns, each read only when it is needed."""
    import pyarrow.parquet as pq

    allowance = Allowance(path, MOST_CELLS)
    with parsing(path, "Parquet file"):
        about = pq.read_metadata(path)
        groups = [about.row_group(index) for index in range(about.num_row_groups)]
        allowance.spend(sum(max(group.num_rows, group.total_byte_size // 8) for group in groups))
        names = [
            field.name for field in about.schema.to_arrow_schema() if not field.type.num_fields
        ]
        file = pq.ParquetFile(path, read_dictionary=names)
        # pandas stores an index of consecutive shots as a mere note.
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        ranges = {str(i["name"]): i for i in indexes if isinstance(i, dict) and i["name"]}
        names += ranges

    @parsing(path, "Parquet file")
    def cells(column: int) -> np.ndarray:
        if index := ranges.get(names[column]):
            return index["start"] + index["step"] * np.arange(float(about.num_rows))
        values = file.read([names[column]], use_threads=False).column(0)
        words = [w for chunk in values.chunks for w in getattr(chunk, "dictionary", ())]
        allowance.spend(len(values) * (1 + max((len(str(w)) for w in words), default=0) // 16))
        plain = values.cast(getattr(values.type, "value_type", values.type))
        return _as_cells(plain.to_numpy().reshape(about.num_rows))

    with file:
        yield [Table(str(path), names, cells, range(1, about.num_rows + 1))]


def _as_cells(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return values.astype(float if values.dtype.kind in "fiub" else TEXT)
