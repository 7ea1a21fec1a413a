"""netCDF files with a `shot` and a `time` variable, as disruption-py writes them."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.origins import HELPERS
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.hdf5 import checked, read_numbers
from nextshot.data_pipeline.sources.tables.columns import origins_of
from nextshot.data_pipeline.sources.tables.table import MOST_CELLS, Table, match_heading
from nextshot.data_pipeline.units import known_unit

ATTRIBUTES = ("units", "_FillValue", "missing_value", "scale_factor", "add_offset")
Variable = tuple[np.ndarray, Mapping[str, Any]]


def netcdf4_table(path: Path, file: h5py.File, device: Device) -> Table:
    """The variables that the device can use, from an open HDF5-based file."""
    wanted = {name: checked(file, name, MOST_CELLS) for name in file if _is_wanted(name, device)}
    datasets = {name: data for name, data in wanted.items() if data is not None}
    if sum(math.prod(data.shape) for data in datasets.values()) > MOST_CELLS:
        raise InputError(f"it declares over {MOST_CELLS:,} values; split it by shot")
    variables = {}
    for name, data in datasets.items():
        if (values := read_numbers(file, name, MOST_CELLS)) is not None:
            variables[name] = values, {key: h5py.Dataset(data).attrs.get(key) for key in ATTRIBUTES}
    return _as_table(path, list(file), variables)


def netcdf3_table(path: Path, device: Device) -> Table:
    """The same, from a classic netCDF file."""
    from scipy.io import netcdf_file

    if path.stat().st_size > 8 * MOST_CELLS:
        raise InputError(f"it holds over {MOST_CELLS:,} values; split it by shot")
    try:
        with netcdf_file(path, mmap=False) as file:
            variables: dict[str, Variable] = {
                name: (data.data, {key: getattr(data, key, None) for key in ATTRIBUTES})
                for name, data in file.variables.items()
                if _is_wanted(name, device) and data.data.dtype.kind in "fi"
            }
            return _as_table(path, list(file.variables), variables)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, MemoryError, OverflowError) as error:
        raise InputError("it is damaged or cut short; copy it again") from error


def _is_wanted(heading: str, device: Device) -> bool:
    return any(
        match_heading(heading, origin.name)[0]
        for quantity in (*device.signals, *device.settings, *HELPERS)
        for origin in origins_of(device, quantity, "disruption_py")
    )


def _as_table(path: Path, names: list[str], variables: Mapping[str, Variable]) -> Table:
    if not {"shot", "time"} <= variables.keys():
        raise InputError("its `shot` and `time` variables hold no numbers")
    values = {name: _decoded(*variable) for name, variable in variables.items()}
    shot, time = values["shot"], values["time"]
    shape = time.shape
    if shot.shape != shape or any(v.shape == (shot.size, time.size) for v in values.values()):
        shape = (shot.size, time.shape[-1] if time.ndim else 1)
        if math.prod(shape) > MOST_CELLS:
            raise InputError(f"it declares over {MOST_CELLS:,} values; split it by shot")
        values["shot"] = np.broadcast_to(shot.reshape(-1, 1), shape)
        values["time"] = np.broadcast_to(time, shape)
    columns = {
        _heading(name, variables[name][1]): column.ravel()
        for name, column in values.items()
        if column.shape == shape
    }
    rows = math.prod(shape)
    # The other variables' names still tell the layout, and the report lists them.
    unread = {name: np.broadcast_to(np.nan, rows) for name in names if name not in variables}
    columns |= unread
    return Table(str(path), list(columns), list(columns.values()), np.arange(rows))


def _decoded(stored: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    values = stored.astype(float)
    for key in ("_FillValue", "missing_value"):
        if attributes[key] is not None:
            values[np.isin(values, np.asarray(attributes[key], float))] = np.nan
    scale, offset = attributes["scale_factor"], attributes["add_offset"]
    return values * (1 if scale is None else scale) + (0 if offset is None else offset)


def _heading(name: str, attributes: Mapping[str, Any]) -> str:
    text = attributes["units"]
    unit = known_unit(text.decode(errors="replace") if isinstance(text, bytes) else str(text))
    return name if unit in (None, "1") else f"{name} ({unit})"
