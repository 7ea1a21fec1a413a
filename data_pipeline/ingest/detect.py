"""Tell a source's layout from its content, and open it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import h5py

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.blocks import open_block
from nextshot.data_pipeline.sources.base import Allowance, ShotTable, Source, parsing
from nextshot.data_pipeline.sources.data_fetching import open_data_fetching
from nextshot.data_pipeline.sources.hdf5 import open_hdf5, require_self_contained
from nextshot.data_pipeline.sources.imas import open_imas
from nextshot.data_pipeline.sources.mdsplus.server import open_server
from nextshot.data_pipeline.sources.netcdf import open_netcdf
from nextshot.data_pipeline.sources.parquet import is_partition, open_parquet
from nextshot.data_pipeline.sources.tables.columns import Columns, origins_of
from nextshot.data_pipeline.sources.tables.grids import read_grids
from nextshot.data_pipeline.sources.tables.long_table import read_long_table
from nextshot.data_pipeline.sources.tables.shot_table import read_shot_table
from nextshot.data_pipeline.sources.tables.table import Table

SUFFIXES = {".csv", ".tsv", ".gz", ".xlsx", ".parquet", ".h5", ".hdf5", ".nc", ".cdf"}
NETCDF3 = (b"CDF\x01", b"CDF\x02")
OTHER_KINDS: dict[bytes | tuple[bytes, ...], str] = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook",
    (b"%PDF", b"\x89PNG", b"\xff\xd8\xff"): "a PDF or a picture, not text",
    (b"\x80\x04", b"\x80\x05"): "a pickle (nextshot never loads one)",
    (b'{"', b"{\n", b"{\r", b"[{", b"[\n", b"[\r"): "JSON",
    b"MATLAB ": "a MATLAB file",
    b"\x93NUMPY": "a NumPy array",
    b"ARROW1": "an Arrow or Feather file",
    b"SQLite format": "an SQLite database",
    b"CDF\x05": "netCDF's 64-bit CDF-5",
    b"SR\0": "an IDL save file",
    b"TDSm": "a LabVIEW TDMS file",
    b"root\0": "a ROOT file",
}


def is_url(name: str) -> bool:
    return "://" in name


def open_source(
    source: str | Path, device: Device, shots: Sequence[int], timeout: float, notes: list[str]
) -> Iterator[Source | ShotTable]:
    """What a server, a file or a folder holds. A bad file in a folder only adds to `notes`."""
    for name in files_in(source):
        try:
            yield from _open(name, device, shots, timeout)
        except InputError as error:
            if name == str(source):
                raise
            notes.append(f"Skipped a file: {error}")


def files_in(source: str | Path) -> list[str]:
    """The source itself or, for a folder, the data files and the partitions in it."""
    if is_url(str(source)) or not (folder := Path(source)).is_dir():
        return [str(source)]
    if is_partition(folder) and any(folder.glob("*.parquet")):
        return [str(source)]
    if any((folder / name).exists() for name in (".zgroup", "zarr.json")):
        raise InputError(f"{source} is a Zarr store, which is not supported. Save it as netCDF.")
    inside = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    files = [file for path in inside if is_partition(path) for file in files_in(path)]
    files += [str(path) for path in inside if path.suffix.lower() in SUFFIXES]
    if not (files := files or [str(path) for path in inside if path.suffix in (".txt", ".dat")]):
        raise InputError(f"{source} holds no {', '.join(sorted(SUFFIXES))} file. Name a file.")
    return files


def _open(
    name: str, device: Device, shots: Sequence[int], timeout: float
) -> list[Source | ShotTable]:
    """A file's or server's contents: one item, or one for each sheet of a workbook."""
    if is_url(name):
        return [open_server(name, device, shots, timeout)]
    if is_imas_file(path := Path(name)):
        return [open_imas(path, device)]
    if path.is_file() and h5py.is_hdf5(path):
        with open_hdf5(path) as file, parsing(path, "HDF5 file"):
            if "times" in (names := set(file)):
                return [open_data_fetching(path, file, device)]
            if {"info", "shot"} <= names:
                return [open_block(path, file, device)]
    with _tables(path, device) as tables:
        found = (Columns(table, device) for table in tables)
        return [read_long_table(one) if one.is_long else read_shot_table(one) for one in found]


def read_labels(path: Path, device: Device) -> list[ShotTable]:
    """The tables in a file of labels."""
    with _tables(path, device) as tables:
        return [read_shot_table(Columns(table, device)) for table in tables]


def is_imas_file(path: Path) -> bool:
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with open_hdf5(path) as file, parsing(path, "HDF5 file"):
        if "HDF5_BACKEND_VERSION" in file.attrs:
            raise InputError("it is IMAS's HDF5 backend. Turn it into netCDF with `imas convert`")
        if is_imas := "IMAS" in str(file.attrs.get("Conventions")):
            require_self_contained(file, Allowance(path))
    return is_imas


def _tables(path: Path, device: Device) -> AbstractContextManager[list[Table]]:
    names = ([origin.name for origin in origins_of(device, q)] for q in ("shot", "time"))
    return open_tables(path, *names)


def open_tables(path: Path, *names: Sequence[str]) -> AbstractContextManager[list[Table]]:
    """A file's tables. In text and workbooks, one of the columns in `names` marks the header."""
    if is_partition(path) or (head := _head(path)).startswith(b"PAR1"):
        return open_parquet(path)
    if h5py.is_hdf5(path):
        with open_hdf5(path) as file, parsing(path, "HDF5 file"):
            require_self_contained(file, Allowance(path))
    elif not head.startswith(NETCDF3):
        return nullcontext(read_grids(path, *names))
    return open_netcdf(path, classic=head.startswith(NETCDF3))


def _head(path: Path) -> bytes:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Check the path.")
    with path.open("rb") as file:
        head = file.read(512)
    if not head.strip() and path.stat().st_size <= len(head):
        raise InputError(f"{path} is empty. Check that it was written in full.")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer. Run `git lfs pull`.")
    for magic, kind in OTHER_KINDS.items():
        if head.startswith(magic):
            raise InputError(f"{path} is {kind}, which is not supported. Save it as CSV or xlsx.")
    return head
