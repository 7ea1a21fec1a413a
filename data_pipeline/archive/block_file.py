"""One file of shots: netCDF-4, with each signal stacked along a `shot` dimension."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from pydantic import ValidationError

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, require_format, vanished
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.shot import Shot, ShotInfo

FORMAT = 3
"""The infos gained `heating_on` in version 2, and endings and measured values in 3."""
CHUNK_SHOTS = 10  # compressed together, by netCDF's own deflate, so that any reader opens them


def write_block(path: Path, device: Device, shots: list[Shot], *, compress: bool = False) -> None:
    """Write shots to one file, atomically.

    netCDF-4 is HDF5 whose axes have named scales. h5py writes that directly, where xarray spends a
    fifth of a second on even one shot.
    """
    axes = {"shot": [shot.info.shot for shot in shots], "time": device.times, "rho": device.rho}
    image = io.BytesIO()  # HDF5 does not fail cleanly on a full disk
    with h5py.File(image, "w", track_order=True) as block:
        block.attrs.update(format=FORMAT, device=device.name)
        scales = {name: block.create_dataset(name, data=values) for name, values in axes.items()}
        for name, scale in scales.items():
            scale.make_scale(name)
        scales["time"].attrs["units"] = "s"

        def add(name: str, values: np.ndarray | None, dims: list[str], **about: str) -> None:
            if values is not None:
                packing = {}
                if compress and values.ndim > 1:
                    chunks = (min(CHUNK_SHOTS, len(values)), *values.shape[1:])
                    packing = {"chunks": chunks, "shuffle": True, "compression": 1}
                variable = block.create_dataset(name, data=values, **packing)
                variable.attrs.update(about)
                for axis, dimension in zip(variable.dims, dims, strict=True):
                    axis.attach_scale(scales[dimension])

        infos = [shot.info.model_dump_json() for shot in shots]
        add("info", np.array(infos, h5py.string_dtype()), ["shot"])
        for name, signal in device.signals.items():
            values = _stack([shot.signals.get(name) for shot in shots])
            dims = ["shot", "time", "rho"] if signal.profile else ["shot", "time"]
            add(name, values, dims, units=signal.unit, long_name=signal.description)
        volumes = _stack([shot.volume for shot in shots])
        add("enclosed_volume", volumes, ["shot", "rho"], units="m^3")
    write_atomically(path, image.getvalue())


def read_infos(path: Path) -> list[ShotInfo]:
    with _open_block(path) as block:
        return [ShotInfo.model_validate_json(text) for text in block["info"][:]]


def read_block(path: Path, device: Device, wanted: Collection[int] | None = None) -> list[Shot]:
    """Read the wanted shots, or all, from a file that `write_block` wrote."""
    with _open_block(path) as block:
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
    """(shot, ...) with NaN for each shot that has no array; None if none has."""
    if (shape := next((array.shape for array in arrays if array is not None), None)) is None:
        return None
    return np.array([np.full(shape, np.nan) if a is None else a for a in arrays], np.float32)


@contextmanager
def _open_block(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as block:
            require_format(str(path), block.attrs["format"], FORMAT)
            yield block
    except FileNotFoundError as error:
        raise vanished(path) from error
    except (OSError, KeyError, ValidationError) as error:
        raise InputError(
            f"{path} can't be read ({error}). Restore it, or remove it and ingest its shots again."
        ) from error
