"""nextshot's own files of shots, so that one archive or campaign can feed another."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py

from nextshot.data_pipeline.archive.block_file import read_block
from nextshot.data_pipeline.archive.store import BLOCK_SHOTS
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.prepare.assembly import settings_without_traces
from nextshot.data_pipeline.prepare.preparation import DERIVED
from nextshot.data_pipeline.shot import Facts, Shot
from nextshot.data_pipeline.sources.base import Allowance, Reading, Source
from nextshot.data_pipeline.sources.hdf5 import checked, read_numbers
from nextshot.data_pipeline.traces import Trace


@dataclass
class Block(Source):
    """A source whose shots are labelled anew by the device's rule, unless a user labelled them."""

    path: Path

    @contextmanager
    def reader(self) -> Iterator[Callable[[int], Reading]]:
        block = read_block(self.path, self.device, set(self.numbers))
        shots = {shot.info.shot: shot for shot in block}
        yield lambda number: self._reading(shots[number])

    def _reading(self, shot: Shot) -> Reading:
        info, device = shot.info, self.device
        reading = Reading(device, info.shot, simulated=info.simulated)
        for name, values in shot.signals.items():
            if (origin := info.provenance.get(name, self.path.name)) != DERIVED:
                rho = device.rho if values.ndim == 2 else None
                reading.traces[name] = Trace(device.times, values, rho)
                reading.origins[name] = origin
        if shot.volume is not None:
            volume = Trace(device.times[:1], shot.volume[None], device.rho)
            reading.traces["enclosed_volume"] = volume
        settings = settings_without_traces(device, shot)
        kept = Facts(settings=settings, day=info.day, launch=info.launch)
        reading.stated = kept.updated(info.stated).updated(info.label)
        return reading


def open_block(path: Path, file: h5py.File, device: Device) -> Block:
    """List the shots of an open file, if they are on the device's grids."""
    shots, times = read_numbers(file, "shot", 4 * BLOCK_SHOTS), read_numbers(file, "time")
    most = 4 * BLOCK_SHOTS * len(device.times) * device.rho_points
    datasets = [checked(file, name, most) for name in file]
    Allowance(path).spend(sum(math.prod(data.shape) for data in datasets if data))
    radii = read_numbers(file, "rho")
    if (
        shots is None
        or times is None
        or radii is None
        or file.attrs.get("device") != device.name
        or (times.shape, radii.shape) != (device.times.shape, device.rho.shape)
        or abs(times - device.times).max() > 1e-9
    ):
        raise InputError(f"its shots are not {device.name}'s, or are on another clock")
    return Block(device, str(path), "nextshot", shots.astype(int).tolist(), [], path.absolute())
