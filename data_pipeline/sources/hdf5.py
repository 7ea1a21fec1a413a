"""Guarded reading of HDF5 and netCDF files, which can declare any size and point at other files."""

import math
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from nextshot.data_pipeline.errors import InputError, vanished
from nextshot.data_pipeline.sources.base import MOST_SAMPLES, Allowance


def open_hdf5(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)
    except FileNotFoundError as error:
        raise vanished(path) from error
    except OSError as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error


def member(group: h5py.Group, name: str) -> h5py.h5g.GroupID | h5py.h5d.DatasetID | None:
    """A direct member of `group`, or None. Links are refused: they can loop, or leave the file."""
    # h5py's low-level calls, here and below, read a small dataset three times as fast.
    links, key = group.id.links, name.encode()
    if "/" in name or not links.exists(key):
        return None
    if links.get_info(key).type == h5py.h5l.TYPE_HARD:
        with suppress(KeyError):
            return h5py.h5d.open(group.id, key)
        found = h5py.h5o.open(group.id, key)
        if not isinstance(found, h5py.h5g.GroupID) or h5py.h5o.get_info(found).rc == 1:
            return found
    raise InputError(f"{name} is a link, and links are not followed")


def checked(group: h5py.Group, name: str, most: float = MOST_SAMPLES) -> h5py.h5d.DatasetID | None:
    """A dataset that is safe to read, or None if there is none of that name."""
    data = member(group, name)
    if not isinstance(data, h5py.h5d.DatasetID) or (shape := data.shape) is None:
        return None
    creation = data.get_create_plist()
    layout = creation.get_layout()
    if layout == h5py.h5d.VIRTUAL or creation.get_external_count():
        raise InputError(f"{name} is kept in another file, and links are not followed")
    chunk = creation.get_chunk() if layout == h5py.h5d.CHUNKED else ()
    size = max(math.prod(shape), math.prod(chunk)) * math.ceil(data.get_type().get_size() / 16)
    if size > most or math.prod(chunk) > max(math.prod(shape), MOST_SAMPLES):
        raise InputError(f"{name} declares {size:,} values, over the limit")
    return data


def read_numbers(
    group: h5py.Group, name: str, most: int = MOST_SAMPLES, allowance: Allowance | None = None
) -> np.ndarray | None:
    """A numeric dataset's values, or None if it is absent or holds no numbers."""
    data = checked(group, name, most)
    if data is None or data.get_type().get_class() not in (h5py.h5t.FLOAT, h5py.h5t.INTEGER):
        return None
    values = np.empty(data.shape)
    if allowance is not None:
        allowance.spend(values.size)
    if values.size:
        data.read(h5py.h5s.ALL, h5py.h5s.ALL, values, h5py.h5t.NATIVE_DOUBLE)
    return values


def require_self_contained(group: h5py.Group, allowance: Allowance) -> None:
    """Refuse a file with a link anywhere, before a library that would follow it opens the file."""
    for name in group:
        if isinstance(found := member(group, name), h5py.h5g.GroupID):
            require_self_contained(h5py.Group(found), allowance)
        elif (data := checked(group, name, math.inf)) and data.dtype.kind == "O":
            allowance.spend(10 * math.prod(data.shape))  # xarray reads text as it opens the file
