"""The archive: past shots on one time step, in netCDF blocks that are replaced atomically."""

import json
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

import h5py
import numpy as np
import xarray as xr
from filelock import FileLock

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, require_format
from nextshot.data_pipeline.files import atomic_path, write_atomically
from nextshot.data_pipeline.shot import Shot, ShotInfo

FORMAT = 1
BLOCK_SHOTS = 250
MANIFEST = "archive.json"


class Archive:
    """A folder with a manifest and blocks of shots, which `xarray.open_dataset` also reads."""

    def __init__(self, folder: Path, device: Device) -> None:
        self.folder = folder
        self.device = device

    @classmethod
    def create(cls, folder: str | Path, device: Device) -> Self:
        folder = Path(folder)
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} already holds something else. Name a new folder.")
        manifest = {"format": FORMAT, "device": device.model_dump(mode="json")}
        write_atomically(folder / MANIFEST, json.dumps(manifest, indent=1))
        return cls(folder, device)

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        if not (folder / MANIFEST).is_file():
            raise InputError(
                f"{folder} is not an archive. Make one with `nextshot ingest` or `nextshot simulate`."
            )
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        require_format(f"The archive {folder}", manifest.get("format"), FORMAT)
        return cls(folder, Device.model_validate(manifest["device"]))

    @cached_property
    def _index(self) -> dict[int, tuple[Path, ShotInfo]]:
        index = {}
        for path in sorted(self.folder.glob("block-*.nc")):
            with h5py.File(path, "r", locking=False) as block:
                for text in block["info"][:]:
                    info = ShotInfo.model_validate_json(text)
                    index[info.shot] = (path, info)
        return index

    @property
    def infos(self) -> list[ShotInfo]:
        """Every shot without its traces, by shot number."""
        return [self._index[number][1] for number in sorted(self._index)]

    @property
    def simulated(self) -> bool:
        return any(info.simulated for info in self.infos)

    def shot(self, number: int) -> Shot:
        if number not in self._index:
            raise InputError(
                f"Shot {number} is not in {self.folder}. `nextshot shots` lists those that are."
            )
        return next(self.read([number]))

    def read(self, numbers: Collection[int] | None = None) -> Iterator[Shot]:
        """Stream the given shots, or all, in stored order and one block in memory at a time."""
        wanted = set(self._index if numbers is None else numbers)
        for path in sorted({self._index[number][0] for number in wanted}):
            yield from read_block(path, self.device, wanted)

    def add(self, shots: Iterable[Shot]) -> None:
        """Store shots, replacing any of the same number."""
        with FileLock(self.folder / ".lock"):
            self.__dict__.pop("_index", None)
            batch: dict[int, Shot] = {}
            for shot in shots:
                batch[shot.info.shot] = shot
                if len(batch) == BLOCK_SHOTS:
                    self._store(batch)
                    batch = {}
            self._store(batch)

    def _store(self, batch: dict[int, Shot]) -> None:
        paths = [path for path, _ in self._index.values()]
        last = max(paths, default=self.folder / "block-00000.nc")
        filled = paths.count(last)
        changes: dict[Path, dict[int, Shot]] = {}
        for number, shot in batch.items():
            if number in self._index:
                path = self._index[number][0]
            else:
                if filled >= BLOCK_SHOTS:
                    last, filled = last.with_stem(f"block-{int(last.stem[6:]) + 1:05d}"), 0
                path, filled = last, filled + 1
            changes.setdefault(path, {})[number] = shot
        for path, changed in changes.items():
            stored = read_block(path, self.device) if path.exists() else []
            merged = {shot.info.shot: shot for shot in stored} | changed
            write_block(path, self.device, list(merged.values()))
            self._index.update({number: (path, shot.info) for number, shot in changed.items()})


def write_block(path: Path, device: Device, shots: list[Shot]) -> None:
    """Write shots to one netCDF file, atomically."""
    block = xr.Dataset(
        {"info": ("shot", np.array([shot.info.model_dump_json() for shot in shots], dtype=object))},
        coords={
            "shot": [shot.info.shot for shot in shots],
            "time": ("time", device.times, {"units": "s"}),
            "rho": device.rho,
        },
        attrs={"format": FORMAT, "device": device.name},
    )
    for name, signal in device.signals.items():
        dims = ("shot", "time", "rho") if signal.profile else ("shot", "time")
        if (values := _stack([shot.signals.get(name) for shot in shots])) is not None:
            block[name] = (dims, values, {"units": signal.unit, "long_name": signal.description})
    if (values := _stack([shot.volume for shot in shots])) is not None:
        block["enclosed_volume"] = (("shot", "rho"), values, {"units": "m^3"})
    with atomic_path(path) as scratch:
        block.to_netcdf(scratch, engine="h5netcdf")


def read_block(path: Path, device: Device, wanted: Collection[int] | None = None) -> list[Shot]:
    """Read the wanted shots, or all, from a file that `write_block` wrote."""
    with h5py.File(path, "r", locking=False) as block:
        require_format(str(path), block.attrs["format"], FORMAT)
        rows = [i for i, n in enumerate(block["shot"][:].tolist()) if wanted is None or n in wanted]
        span = slice(min(rows), max(rows) + 1)
        infos = block["info"][span]
        names = [*device.signals, "enclosed_volume"]
        arrays = {name: block[name][span] for name in names if name in block}
    shots = []
    for row in (row - span.start for row in rows):
        signals = {name: v[row].copy() for name, v in arrays.items() if not np.isnan(v[row]).all()}
        volume = signals.pop("enclosed_volume", None)
        shots.append(Shot(ShotInfo.model_validate_json(infos[row]), signals, volume))
    return shots


def _stack(arrays: list[np.ndarray | None]) -> np.ndarray | None:
    shape = next((array.shape for array in arrays if array is not None), None)
    if shape is None:
        return None
    stacked = np.full((len(arrays), *shape), np.nan, np.float32)
    for row, array in enumerate(arrays):
        if array is not None:
            stacked[row] = array
    return stacked
