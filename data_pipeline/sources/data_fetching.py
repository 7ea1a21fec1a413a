"""HDF5 files from PlasmaControl's data-fetching: shared times, and a group for each shot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.origins import HELPERS, Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Facts
from nextshot.data_pipeline.sources.base import MOST_GYROTRONS, Allowance, Beam, Reading, Source
from nextshot.data_pipeline.sources.hdf5 import checked, member, open_hdf5, read_numbers
from nextshot.data_pipeline.sources.tables.columns import unit_of_times
from nextshot.data_pipeline.traces import Trace
from nextshot.data_pipeline.units import conversion

WINDOW = 0.05
"""Each value is the mean over this many seconds before its time."""
MOST_TIMES = 200_000
MOST_RADII = 2000
FROM_RAY_TRACING = ("deposition_shape", "driven_current")


@dataclass
class DataFetching(Source):
    """A source that reads each shot's group when it is asked for."""

    path: Path
    times: np.ndarray
    radii: np.ndarray | None

    @contextmanager
    def reader(self) -> Iterator[Callable[[int], Reading]]:
        with open_hdf5(self.path) as file:
            yield _Groups(self, file).read


class _Groups:
    def __init__(self, source: DataFetching, file: h5py.File) -> None:
        self.source, self.device, self.times, self.file = source, source.device, source.times, file
        self.allowance, self.origins = Allowance(source.path), {}
        for name in (*self.device.traced, *HELPERS):
            named = self.device.origins("data_fetching").get(name, ())
            own = () if any(origin.name == name for origin in named) else (Origin(name=name),)
            self.origins[name] = (*named, *own)

    def read(self, number: int) -> Reading:
        reading = Reading(self.device, number)
        try:
            if not isinstance(found := member(self.file, str(number)), h5py.h5g.GroupID):
                raise InputError("it is not a group of signals")
            self.group = h5py.Group(found)
            self._add_beams(reading)
            for name in self.device.traced:
                self._add(reading, name)
            start, duration = self._seconds("start"), self._seconds("duration")
        except (OSError, KeyError, RuntimeError) as error:
            raise InputError(f"its group is damaged ({error})") from error
        if np.isfinite(start + duration) and duration > self.device.time.step:
            reading.stated = Facts(start=round(start, 6), end=round(start + duration, 6))
        return reading

    def _candidates(self, name: str) -> Iterator[tuple[np.ndarray, Origin]]:
        for origin in self.origins[name]:
            values = read_numbers(self.group, origin.name, allowance=self.allowance)
            if values is not None:
                yield values, origin

    def _add(self, reading: Reading, name: str) -> None:
        is_total, unheated = self.device.heating and name == self.device.heating.total, None
        for values, origin in self._candidates(name):
            where = f"{self.source.path.name}: {origin.name}"
            if is_total and origin is self.origins[name][0] and self._is_empty(values):
                unheated = where
            elif (trace := self._trace(name, values)) is None:
                if values.size > 1:
                    reading.flags.append(f"{name} is left out: {origin.name} has the wrong shape")
            elif reading.add(name, trace, origin, where):
                return
        if unheated and not any((beam.power.values > 5e4).any() for beam in reading.beams):
            reading.add(name, Trace(self.times, 0 * self.times), Origin(name=name), unheated)

    def _is_empty(self, power: np.ndarray) -> bool:
        """Without ECH, the tree holds a sample or two at t = 0, which reach the first windows."""
        late = power[self.times > 2 * WINDOW] if power.shape == self.times.shape else power.flat[2:]
        return not np.isfinite(late).any()

    def _trace(self, name: str, values: np.ndarray) -> Trace | None:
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
        radii = self.source.radii
        if name in FROM_RAY_TRACING:
            radii = read_numbers(self.group, "aot_prof_rho", allowance=self.allowance)
        if radii is None or radii.shape != values.shape[1:] or not np.all(np.diff(radii) > 0):
            radii = np.linspace(0.0, 1.0, values.shape[1])
        return Trace(self.times, values, radii, WINDOW)

    def _seconds(self, name: str) -> float:
        for values, origin in self._candidates(name):
            if values.size == 1:
                return float(origin.scaled(values).item()) * conversion(origin.unit, "s")
        return np.nan

    def _by_gyrotron(self, name: str, count: int | None) -> list[Trace]:
        for values, origin in self._candidates(name):
            if values.shape == (count,):
                values = np.repeat(values[:, None], len(self.times), axis=1)
            if values.ndim == 2 and values.shape[1] != len(self.times):
                values = values.T
            if values.shape[1:] == self.times.shape and len(values) <= MOST_GYROTRONS:
                values = origin.scaled(values) * conversion(origin.unit, self.device.unit_of(name))
                return [Trace(self.times, row, window=WINDOW) for row in values]
        return []

    def _add_beams(self, reading: Reading) -> None:
        count = len(powers := self._by_gyrotron("gyrotron_power", None))
        names = self._names()
        angles = [self._by_gyrotron(name, count) for name in ("poloidal_angle", "toroidal_angle")]
        # A fetch that fails after its first gyrotron leaves that one, and short lists.
        reading.all_beams = count > 1 and len(names) <= count == len(angles[0])
        names = names if len(names) == count else [f"gyrotron {n + 1}" for n in range(count)]
        matched: list[Sequence] = [own if len(own) == count else [None] * count for own in angles]
        reading.beams = [Beam(*parts) for parts in zip(names, powers, *matched, strict=True)]

    def _names(self) -> list[str]:
        for origin in self.origins["gyrotron_name"]:
            data = checked(self.group, origin.name)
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
    in_s = times[-1] / 1e3 < 0.02 * device.time.end and unit_of_times(times, device) == "s"
    notes = ["`times` is too small for ms, so it is read as s"] if in_s else []
    grids = times if in_s else times / 1e3, read_numbers(file, "spatial_coordinates", MOST_RADII)
    return DataFetching(device, str(path), "data-fetching", numbers, notes, path.absolute(), *grids)
