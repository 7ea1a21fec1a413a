"""HDF5 files from PlasmaControl's data-fetching: shared times, and a group for each shot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import h5py
import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.origins import HELPERS, Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Facts
from nextshot.data_pipeline.sources.base import Beam, Reading
from nextshot.data_pipeline.sources.hdf5 import checked, member, open_hdf5, read_numbers
from nextshot.data_pipeline.sources.tables.columns import unit_of_times
from nextshot.data_pipeline.traces import Trace
from nextshot.data_pipeline.units import conversion

WINDOW = 0.05
"""Each value is the mean over this many seconds before its time."""
MOST_TIMES = 200_000
MOST_RADII = 2000
MOST_GYROTRONS = 64
FROM_RAY_TRACING = ("deposition_shape", "driven_current")


@dataclass
class DataFetching:
    """A source that reads each shot's group when it is asked for."""

    device: Device
    name: str
    path: Path
    numbers: Sequence[int]
    times: np.ndarray
    radii: np.ndarray | None
    notes: list[str] = field(default_factory=list)
    layout: str = "data-fetching"

    def only(self, numbers: Sequence[int]) -> Self:
        return replace(self, numbers=numbers)

    @contextmanager
    def reader(self) -> Iterator[Callable[[int], Reading]]:
        with open_hdf5(self.path) as file:
            yield partial(self._read, file)

    def _read(self, file: h5py.File, number: int) -> Reading:
        reading = Reading(self.device, number)
        try:
            if not isinstance(found := member(file, str(number)), h5py.h5g.GroupID):
                raise InputError("it is not a group of signals")
            group = h5py.Group(found)
            for name in self.device.traced:
                self._add(reading, group, name)
            reading.stated = self._flat_top(group)
            reading.beams = self._beams(group)
        except (OSError, KeyError, RuntimeError) as error:
            raise InputError(f"its group is damaged ({error})") from error
        return reading

    @cached_property
    def _file_name(self) -> str:
        return Path(self.name).name

    @cached_property
    def _origins(self) -> dict[str, tuple[Origin, ...]]:
        """For each quantity, the datasets that the device file names and then its own name."""
        origins = {}
        for name in (*self.device.traced, *HELPERS):
            named = self.device.origins("data_fetching").get(name, ())
            own = () if any(origin.name == name for origin in named) else (Origin(name=name),)
            origins[name] = (*named, *own)
        return origins

    def _candidates(self, group: h5py.Group, name: str) -> Iterator[tuple[np.ndarray, Origin]]:
        for origin in self._origins[name]:
            if (values := read_numbers(group, origin.name)) is not None:
                yield values, origin

    def _add(self, reading: Reading, group: h5py.Group, name: str) -> None:
        for values, origin in self._candidates(group, name):
            if (trace := self._trace(group, name, values)) is None:
                if values.size > 1:
                    reading.flags.append(f"{name} is left out: {origin.name} has the wrong shape")
            elif reading.add(name, trace, origin, f"{self._file_name}: {origin.name}"):
                return

    def _trace(self, group: h5py.Group, name: str, values: np.ndarray) -> Trace | None:
        count = len(self.times)
        if not self.device.is_profile(name):
            values = values.squeeze()
            return Trace(self.times, values, window=WINDOW) if values.shape == (count,) else None
        if values.ndim != 2 or count not in values.shape:
            return None
        if values.shape[0] != count or (values.shape[1] == count and name in FROM_RAY_TRACING):
            values = values.T
        if not 2 <= values.shape[1] <= MOST_RADII:
            return None
        radii = read_numbers(group, "aot_prof_rho") if name in FROM_RAY_TRACING else self.radii
        if radii is None or radii.shape != values.shape[1:] or not np.all(np.diff(radii) > 0):
            radii = np.linspace(0.0, 1.0, values.shape[1])
        return Trace(self.times, values, radii.astype(float), WINDOW)

    def _seconds(self, group: h5py.Group, name: str) -> float:
        for values, origin in self._candidates(group, name):
            if values.size == 1:
                return float(values.item()) * origin.scale * conversion(origin.unit, "s")
        return np.nan

    def _flat_top(self, group: h5py.Group) -> Facts:
        start, duration = self._seconds(group, "start"), self._seconds(group, "duration")
        if not (np.isfinite(start + duration) and duration > self.device.time.step):
            return Facts()
        return Facts(start=round(start, 6), end=round(start + duration, 6))

    def _by_gyrotron(self, group: h5py.Group, name: str, count: int | None) -> list[Trace]:
        for values, origin in self._candidates(group, name):
            if values.shape == (count,):
                values = np.repeat(values[:, None], len(self.times), axis=1)
            if values.ndim == 2 and values.shape[1] != len(self.times):
                values = values.T
            if values.shape[1:] == self.times.shape and len(values) <= MOST_GYROTRONS:
                factor = origin.scale * conversion(origin.unit, self.device.unit_of(name))
                return [Trace(self.times, row * factor, window=WINDOW) for row in values]
        return []

    def _beams(self, group: h5py.Group) -> list[Beam]:
        powers = self._by_gyrotron(group, "gyrotron_power", None)
        columns: list[Sequence] = [self._names(group), powers]
        for name in ("poloidal_angle", "toroidal_angle"):
            columns.append(self._by_gyrotron(group, name, len(powers)))
        if len(columns[0]) != len(powers):
            columns[0] = [f"gyrotron {index + 1}" for index in range(len(powers))]
        # A list that is short can't be matched with the gyrotrons.
        columns = [own if len(own) == len(powers) else [None] * len(powers) for own in columns]
        return [Beam(*parts) for parts in zip(*columns, strict=True)]

    def _names(self, group: h5py.Group) -> list[str]:
        for origin in self._origins["gyrotron_name"]:
            data = checked(group, origin.name)
            if data is not None and data.rank == 1 and h5py.check_string_dtype(data.dtype):
                names = h5py.Dataset(data).asstr(errors="replace")[:MOST_GYROTRONS]
                return [name.strip() for name in names]
        return []


def open_data_fetching(path: Path, file: h5py.File, device: Device) -> DataFetching:
    """List the shots of an open file."""
    times = read_numbers(file, "times", MOST_TIMES)
    if times is None or times.ndim != 1 or len(times) < 2 or not np.all(np.diff(times) > 0):
        raise InputError("`times` must be a list of rising numbers")
    numbers = sorted(int(key) for key in file if key.isascii() and key.isdigit() and len(key) < 16)
    if not numbers:
        raise InputError("it has `times`, but no group named by a shot number")
    radii = read_numbers(file, "spatial_coordinates", MOST_RADII)
    source = DataFetching(device, str(path), path.absolute(), numbers, times / 1e3, radii)
    if source.times[-1] < 0.02 * device.time.end and unit_of_times(times, device) == "s":
        source.times = times.astype(float)
        source.notes.append("`times` is too small for ms, so it is read as s")
    return source
