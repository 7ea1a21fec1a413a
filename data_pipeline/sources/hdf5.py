"""Guarded reading of HDF5 and netCDF files, which can declare any size and point at other files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.base import MOST_SAMPLES


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
    with file:
        try:
            yield file
        except (OSError, KeyError, RuntimeError) as error:
            raise InputError(f"{path} is damaged ({error}). Copy it again.") from error


def member(group: h5py.Group, name: str) -> h5py.Group | h5py.Dataset | None:
    """A direct member of `group`, or None. Links are refused, since they can leave the file."""
    if "/" in name or not group.id.links.exists(name.encode()):
        return None
    if group.id.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
        raise InputError(f"{name} is a link, and links are not followed")
    return group[name]


def checked(group: h5py.Group, name: str, most: int = MOST_SAMPLES) -> h5py.Dataset | None:
    """A dataset that is safe to read, or None if there is none of that name."""
    data = member(group, name)
    if not isinstance(data, h5py.Dataset) or data.shape is None:
        return None
    if data.is_virtual or data.external:
        raise InputError(f"{name} is kept in another file, and links are not followed")
    size = max(math.prod(data.shape), math.prod(data.chunks or ()))
    if size > most or size * data.dtype.itemsize > 16 * most:
        raise InputError(f"{name} declares {size:,} values, over the limit of {most:,}")
    return data


def read_numbers(group: h5py.Group, name: str, most: int = MOST_SAMPLES) -> np.ndarray | None:
    """A numeric dataset's values, or None if it is absent or holds no numbers."""
    data = checked(group, name, most)
    if data is None or data.dtype.kind not in "fiub" or 0 in data.shape:
        return None
    try:
        return np.asarray(data[()])
    except OSError as error:
        raise InputError(f"{name} is damaged ({error})") from error
