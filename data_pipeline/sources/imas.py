"""IMAS netCDF: a file for each shot, with a group for each IDS.

A node is written as `magnetics/ip.data`, or `magnetics:1/ip.data` for another occurrence. Of an
array of structures, `coil[2]` is the third, `coil[PF3]` the one of that name and `coil[*]` the sum.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.origins import PROFILE_HELPERS, Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Facts
from nextshot.data_pipeline.sources.base import MOST_SAMPLES, Allowance, Reading, Source, parsing
from nextshot.data_pipeline.sources.netcdf import is_valid
from nextshot.data_pipeline.sources.tables.columns import require_tokamak, unit_of_times
from nextshot.data_pipeline.sources.tables.numbers import shot_in_name
from nextshot.data_pipeline.traces import Trace, resample
from nextshot.data_pipeline.units import conversion, stated_unit

_FIT, _CORE = "equilibrium/time_slice.", "core_profiles/profiles_1d."
_WHOLE, _SUMMARY = _FIT + "global_quantities.", "summary/global_quantities.{}.value"
_HEATING = "summary/heating_current_drive.power_{}.value"
DEFAULTS = {
    "ip": ["magnetics/ip[0].data", _WHOLE + "ip", _SUMMARY.format("ip")],
    "bt": ["equilibrium/vacuum_toroidal_field.b0", _SUMMARY.format("b0")],
    "beta_n": [_WHOLE + "beta_tor_norm", _WHOLE + "beta_normal", _SUMMARY.format("beta_tor_norm")],
    "li": [_SUMMARY.format("li"), _WHOLE + "li_3"],
    "q0": [_WHOLE + "q_axis"],
    "q95": [_WHOLE + "q_95", _SUMMARY.format("q_95")],
    "wmhd": [_WHOLE + "energy_mhd", _SUMMARY.format("energy_mhd")],
    "volume": [_WHOLE + "volume"],
    "vloop": [_SUMMARY.format("v_loop"), "core_profiles/global_quantities.v_loop"],
    "density": ["summary/line_average.n_e.value"],
    "kappa": [_FIT + "boundary.elongation"],
    "tritop": [_FIT + "boundary.triangularity_upper"],
    "tribot": [_FIT + "boundary.triangularity_lower"],
    "aminor": [_FIT + "boundary.minor_radius"],
    "pinj": ["nbi/unit[*].power_launched.data", _HEATING.format("nbi")],
    "ech_power": ["ec_launchers/beam[*].power_launched.data", _HEATING.format("ec")],
    "gas": ["gas_injection/valve[*].flow_rate.data"],
    "te": [_CORE + "electrons.temperature"],
    "ti": [_CORE + "t_i_average", _CORE + "ion[0].temperature"],
    "ne": [_CORE + "electrons.density", _CORE + "electrons.density_thermal"],
    "pressure": [_FIT + "profiles_1d.pressure"],
    "q": [_FIT + "profiles_1d.q"],
    "enclosed_volume": [_FIT + "profiles_1d.volume"],
    "deposition_shape": ["core_sources/source[ec].profiles_1d.electrons.energy"],
}
"""In data dictionaries 3 and 4, for any device that has a signal of that name."""
ABOUT = ("summary/0", "dataset_description/0")
UNSIGNED = ("q0", "q95", "q")  # IMAS gives q the sign of the helicity
RADII = np.linspace(0.0, 1.0, 129)


class Node(NamedTuple):
    """A trace for each structure chosen. A single number is a trace with no times."""

    traces: list[Trace]
    unit: str | None
    on_psi: bool


class Entry:
    """An open file."""

    def __init__(self, path: Path, file: Any) -> None:
        self.path, self.file, self.allowance = path, file, Allowance(path)

    def about(self, key: str) -> Any:
        """Its `pulse` or its `machine`, if it says."""
        for group, name in product(ABOUT, (key, f"data_entry.{key}")):
            if name in (variables := self._variables(group)):
                value = np.ravel(variables[name][...])[0]
                return value.decode(errors="replace") if isinstance(value, bytes) else value
        return None

    def node(self, text: str) -> Node | None:
        ids, _, path = text.partition("/")
        variables = self._variables(ids.replace(":", "/") if ":" in ids else f"{ids}/0")
        name = _bare(path := path.replace("/", "."))
        if name not in variables or np.dtype(variables[name].dtype).kind not in "fiu":
            return None
        picks = {f"{_bare(path[: m.start()])}:i": m[1] for m in re.finditer(r"\[(.*?)\]", path)}
        arrays, axes = {}, []
        for dimension, size in zip(variables[name].dimensions, variables[name].shape, strict=True):
            if dimension.endswith(":i") and name.startswith(f"{dimension[:-2]}."):
                arrays[dimension] = _chosen(variables, dimension[:-2], size, picks.get(dimension))
            else:
                axes.append(dimension.removesuffix(":i"))
        clocks = [axis for axis in axes if axis.endswith("time") and axis in variables]
        grids = [
            re.sub(r"\w+$", grid, axis)
            for axis in axes
            if axis not in clocks
            for grid in ("rho_tor_norm", "psi")
        ]
        grid = next((grid for grid in grids if grid in variables), None)
        if len(axes) != (bool(clocks) + bool(grid)) or (grid and not clocks):
            raise InputError(f"{text} is neither a number, a trace nor a profile against time")
        wanted = [variables[own] for own in (name, *clocks, grid) if own]
        on_psi, stored, traces = bool(grid and grid.endswith("psi")), self._read(wanted), []
        for indices in product(*arrays.values()):
            at = dict(zip(arrays, indices, strict=True))
            values, *coordinates = (
                own[tuple(at.get(dimension, slice(None)) for dimension in variable.dimensions)]
                for variable, own in zip(wanted, stored, strict=True)
            )
            if np.isfinite(values).any():
                traces.append(_trace(values, coordinates, on_psi))
        unit = stated_unit(variables[name].attrs.get("units", ""))
        return Node(traces, unit, on_psi) if traces else None

    def _variables(self, group: str) -> Any:
        return self.file[group].variables if group in self.file else {}

    def _read(self, variables: list[Any]) -> list[np.ndarray]:
        for variable in variables:
            if (size := np.prod(variable.shape, dtype=float)) > 4 * MOST_SAMPLES:
                raise InputError(f"{variable.name} declares {size:,.0f} values, over the limit")
            self.allowance.spend(int(size))
        stored = [np.asarray(variable[...]) for variable in variables]
        return [np.where(is_valid(values, {}), values, np.nan) for values in stored]


def _bare(path: str) -> str:
    return re.sub(r"\[.*?\]", "", path)


def _chosen(variables: Any, array: str, size: int, pick: str | None) -> list[int]:
    """The indices that a pick stands for, in an array of structures."""
    if pick == "*" or (pick is None and size == 1):
        return list(range(size))
    if pick is None:
        raise InputError(f"{array} has {size} entries; choose one as in {array}[0], or all by [*]")
    if pick.isdecimal():
        return [int(pick)] if int(pick) < size else []
    labels = (f"{array}.{key}" for key in ("name", "identifier", "identifier.name", "label"))
    texts = (variables[label] for label in labels if label in variables)
    names = [text[...].reshape(-1, size)[0] for text in texts if text.shape]
    return [i for i in range(size) if any(own[i] in (pick, pick.encode()) for own in names)]


def _trace(values: np.ndarray, coordinates: list[np.ndarray], on_psi: bool) -> Trace:
    """Each slice of a profile has radii of its own, and may be shorter than the others."""
    if len(coordinates) < 2:
        return Trace(coordinates[0] if coordinates else np.empty(0), values)
    profiles = np.full((len(values), len(RADII)), np.nan)
    for profile, row, radii in zip(profiles, values, coordinates[1], strict=True):
        if (known := np.isfinite(row + radii)).sum() > 1:
            radii = radii[known]
            radii = (radii - radii[0]) / (radii[-1] - radii[0]) if on_psi else radii
            profile[:] = np.interp(RADII, radii, row[known], left=np.nan, right=np.nan)
    return Trace(coordinates[0], profiles, RADII)


@contextmanager
def open_entry(path: Path) -> Iterator[Entry]:
    import h5netcdf

    with path.open("rb") as raw, parsing(path, "IMAS file"), h5netcdf.File(raw) as file:
        yield Entry(path, file)


@dataclass
class Imas(Source):
    """A source of one shot, which is read when it is asked for."""

    path: Path

    def read(self, number: int) -> Reading:
        device, reading = self.device, Reading(self.device, number)
        known = (name for name in device.traced if name in DEFAULTS)
        usual = {name: tuple(Origin(name=node) for node in DEFAULTS[name]) for name in known}
        mapped = {name: own for name, own in (usual | device.origins("imas")).items() if own}
        with open_entry(self.path) as entry:
            require_tokamak(device, entry.about("machine") or device.name)
            for name, origins in mapped.items():
                try:
                    found = any(_add(reading, name, entry.node(o.name), o) for o in origins)
                except InputError as error:
                    reading.flags.append(f"{name} is left out: {error}")
                else:
                    if not found and name in device.origins("imas"):
                        reading.flags.append(f"{name} is left out: {origins[0].name} has no data")
        return reading


def _add(reading: Reading, name: str, node: Node | None, origin: Origin) -> bool:
    if node is None:
        return False
    device, first = reading.device, node.traces[0]
    own = origin.scale == 1 and PROFILE_HELPERS.get(name) != "1"
    about = {"unit": origin.unit or (node.unit if own else None)}
    origin = origin.model_copy(update=about | {"grid": "psi" if node.on_psi else "rho"})
    if not len(first.times):
        value = float(origin.scaled(first.values)) * conversion(origin.unit, device.unit_of(name))
        fields: Any = {"settings": {name: value}} if name in device.settings else {name: value}
        if not fields.keys() <= {"settings", "onset", "stable_until", "start", "end"}:
            raise InputError(f"{origin.name} is one number, not a trace")
        reading.stated = reading.stated.updated(Facts(**fields))
        return True
    if name not in device.traced or device.is_profile(name) != (first.rho is not None):
        raise InputError(f"{origin.name} has the wrong shape for it")
    traces = []
    for trace in node.traces:
        if (unit := unit_of_times(trace.times, device)) != "s":
            reading.flags.append(f"{name} has times too large for seconds, so read as {unit}")
        values = np.abs(trace.values) if name in UNSIGNED else trace.values
        traces.append(Trace(trace.times * conversion(unit, "s"), values, trace.rho).in_order())
    total = traces[0]
    if len(traces) > 1:
        parts = np.array([resample(trace, device.times) for trace in traces])
        summed = np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))
        total = replace(total, times=device.times, values=summed)
    return reading.add(name, total, origin, f"IMAS: {origin.name}")


def open_imas(path: Path, device: Device) -> Imas:
    with open_entry(path) as entry:
        if (number := entry.about("pulse") or shot_in_name(path.name)) is None:
            raise InputError("it states no pulse. Put the shot's number in the file's name")
    return Imas(device, str(path), "IMAS", [int(number)], [], path.absolute())
