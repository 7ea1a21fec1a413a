"""Tables in netCDF files, such as disruption-py's dataset or DataTree."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.base import Allowance, parsing
from nextshot.data_pipeline.sources.tables.numbers import shot_in_name
from nextshot.data_pipeline.sources.tables.table import MOST_CELLS, Table, as_cells
from nextshot.data_pipeline.units import conversion, convertible, stated_unit

NUMERIC_ATTRIBUTES = {"_FillValue", "missing_value", "scale_factor", "add_offset"}
DEFAULT_FILLS = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36, "i2": -32767}
DEFAULT_FILLS |= {"i4": 1 - 2**31, "i8": 2 - 2**63, "u2": 2**16 - 1, "u4": 2**32 - 1}
NOT_A_TIME = -(2**63)
Part = tuple[dict[Any, int], dict[str, Any]]
"""The size of each dimension of a grid, and the variables by heading."""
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
            root, parts = groups["/"], list[Part]()
            whole = len(groups) == 1 or {"shot", "time"} <= root.variables.keys()
            for name, group in groups.items():
                variables = {**root.variables, **stack.enter_context(group).variables}
                if (shot := group.attrs.get("shot", shot_in_name(name))) is not None:
                    variables.setdefault("shot", xr.Variable((), np.squeeze(shot)))
                if stated := (root.attrs | group.attrs).get("tokamak", root.attrs.get("machine")):
                    variables.setdefault("tokamak", xr.Variable((), str(stated)))
                if (name == "/") == whole:
                    parts += _parts(variables)
            if not parts:
                raise InputError(
                    "it has neither `times` and a group for each shot, as data-fetching writes, "
                    "nor `shot` and `time`, as disruption-py does, nor IMAS's conventions"
                )
            allowance.spend(rows := sum(math.prod(grid.values()) for grid, _ in parts))
        names = (name for grid, variables in parts for name in (*variables, *grid.keys() & {"idx"}))
        headings = list(dict.fromkeys(map(str, names)))

        @parsing(path, "netCDF file")
        def cells(column: int) -> np.ndarray:
            name = headings[column]
            if not any(_fits(own.get(name), grid) for grid, own in parts) and name != "idx":
                table.doubts.append(f"{name} is left out: it is on neither shots nor times")
            return np.concatenate(
                [_decoded(name, own.get(name), grid, allowance) for grid, own in parts]
            )

        table = Table(str(path), headings, cells, range(rows))
        with parsing(path, "netCDF file"):
            if any(_counts_from_first_sample(group.get("time")) for group in groups.values()):
                table.doubts.append(
                    "its times are dates, so the shot's zero is unknown and the first sample is "
                    "read as t = 0; save them as seconds on the shot clock"
                )
        yield [table]


def _parts(variables: dict[Any, Any]) -> Iterator[Part]:
    """A grid of shots and times for `time`, and one for each other clock, such as `efit_time`."""
    time: Any = variables.get("time")
    clocks = [time]
    for name, other in variables.items() if time is not None else ():
        if other.dims == (name,) and name not in time.dims and _is_clock(name, other):
            factor = conversion(_unit(other), _unit(time) or "s")
            clocks.append(other.copy(data=other.values * factor))
            clocks[-1].attrs = {"units": _unit(time) or ""}
    for clock in clocks:
        own = variables if clock is None else variables | {"time": clock}
        axes = [own[axis].sizes for axis in ("shot", "time") if axis in own]
        if grid := {dimension: size for axis in axes for dimension, size in axis.items()}:
            yield grid, {_heading(name, variable): variable for name, variable in own.items()}


def _is_clock(name: str, variable: Any) -> bool:
    unit = _unit(variable)
    return convertible(unit, "s") if unit else "time" in name.lower() or name.startswith("t_")


def _counts_from_first_sample(time: Any) -> bool:
    """That is how xarray stores dates."""
    return time is not None and " since " in str(time.attrs.get("units")) and time.min() == 0


def _fits(variable: Any, grid: dict[Any, int]) -> bool:
    if variable is None:
        return False
    return set(variable.dims[: -1 if variable.dtype == "S1" else None]) <= grid.keys()


def _unit(variable: Any) -> str | None:
    return stated_unit(np.ravel(variable.attrs.get("units", ""))[0])


def _heading(name: object, variable: Any) -> str:
    return f"{name} ({unit})" if (unit := _unit(variable)) else str(name)


def _decoded(heading: str, variable: Any, grid: dict[Any, int], allowance: Allowance) -> np.ndarray:
    """(row,) a variable's value at each point of the grid; NaN if it isn't on that grid."""
    import xarray as xr

    rows = math.prod(grid.values())
    allowance.spend(rows if variable is None else max(rows, variable.nbytes // 8))
    if not _fits(variable, grid):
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
    values = decoded["_"].variable
    if values.dtype.kind in "fiu":
        values = values.where(is_valid(variable.values, variable.attrs))
    return as_cells(values.set_dims(grid).to_numpy().ravel())


def is_valid(stored: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    """False where a value was never written or is out of its valid range, as xarray ignores."""
    low, high = attributes.get("valid_range", (-np.inf, np.inf))
    low, high = float(attributes.get("valid_min", low)), float(attributes.get("valid_max", high))
    fill = attributes.get("_FillValue", DEFAULT_FILLS.get(stored.dtype.str[1:], np.nan))
    return (stored != fill) & (stored != NOT_A_TIME) & (stored >= low) & (stored <= high)
