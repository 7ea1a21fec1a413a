"""Guarded reading of HDF5 and netCDF files, which can declare any size and point at other files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from nextshot.data_pipeline.errors import InputError, vanished
from nextshot.data_pipeline.sources.base import MOST_SAMPLES


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    try:
        file = h5py.File(path, "r", locking=False)
    except FileNotFoundError as error:
        raise vanished(path) from error
    except OSError as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
    with file:
        try:
            yield file
        except (OSError, KeyError, RuntimeError) as error:
            raise InputError(f"{path} is damaged ({error}). Copy it again.") from error


def member(group: h5py.Group, name: str) -> h5py.h5g.GroupID | h5py.h5d.DatasetID | None:
    """A direct member of `group`, or None. Links are refused, since they can leave the file."""
    # h5py's low-level calls, here and below, read a small dataset three times as fast.
    links, key = group.id.links, name.encode()
    if "/" in name or not links.exists(key):
        return None
    if links.get_info(key).type != h5py.h5l.TYPE_HARD:
        raise InputError(f"{name} is a link, and links are not followed")
    return h5py.h5o.open(group.id, key)


def checked(group: h5py.Group, name: str, most: int = MOST_SAMPLES) -> h5py.h5d.DatasetID | None:
    """A dataset that is safe to read, or None if there is none of that name."""
    data = member(group, name)
    if not isinstance(data, h5py.h5d.DatasetID) or (shape := data.shape) is None:
        return None
    creation = data.get_create_plist()
    layout = creation.get_layout()
    if layout == h5py.h5d.VIRTUAL or creation.get_external_count():
        raise InputError(f"{name} is kept in another file, and links are not followed")
    chunk = creation.get_chunk() if layout == h5py.h5d.CHUNKED else ()
    size = max(math.prod(shape), math.prod(chunk))
    if size > most:
        raise InputError(f"{name} declares {size:,} values, over the limit of {most:,}")
    if size * data.get_type().get_size() > 16 * most:
        raise InputError(f"{name} declares over {16 * most:,} bytes")
    return data


def read_numbers(group: h5py.Group, name: str, most: int = MOST_SAMPLES) -> np.ndarray | None:
    """A numeric dataset's values, or None if it is absent or holds no numbers."""
    data = checked(group, name, most)
    if data is None or data.get_type().get_class() not in (h5py.h5t.FLOAT, h5py.h5t.INTEGER):
        return None
    values = np.empty(data.shape)
    if not values.size:
        return None
    try:
        data.read(h5py.h5s.ALL, h5py.h5s.ALL, values, h5py.h5t.NATIVE_DOUBLE)
    except OSError as error:
        raise InputError(f"{name} is damaged ({error})") from error
    return values
