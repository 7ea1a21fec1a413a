"""Tell a source's layout from its content, and open it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import h5py

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.blocks import open_block
from nextshot.data_pipeline.sources.base import ShotTable, Source
from nextshot.data_pipeline.sources.data_fetching import open_data_fetching
from nextshot.data_pipeline.sources.hdf5 import open_hdf5
from nextshot.data_pipeline.sources.mdsplus.server import open_server
from nextshot.data_pipeline.sources.netcdf import netcdf3_table, netcdf4_table
from nextshot.data_pipeline.sources.tables.columns import origins_of
from nextshot.data_pipeline.sources.tables.long_table import is_long, read_long_table
from nextshot.data_pipeline.sources.tables.shot_table import read_shot_table
from nextshot.data_pipeline.sources.tables.table import Table, read_tables

SUFFIXES = {".csv", ".tsv", ".xlsx", ".h5", ".hdf5", ".nc"}
NETCDF3 = (b"CDF\x01", b"CDF\x02")
OTHER_KINDS = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"%PDF": "a PDF. Give the table as CSV or xlsx",
    b"PAR1": "a Parquet file. Save it as CSV",
    b"\x80\x04\x95": "a pickle, which nextshot never loads. Save it as CSV or HDF5",
    b"\x80\x05\x95": "a pickle, which nextshot never loads. Save it as CSV or HDF5",
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull`",
}


def is_url(name: str) -> bool:
    return "://" in name


def open_source(
    source: str | Path, device: Device, shots: Sequence[int], timeout: float, notes: list[str]
) -> Iterator[Source | ShotTable]:
    """What a server, a file or a folder holds. A bad file in a folder only adds to `notes`."""
    for name in _files_in(source):
        try:
            yield from _open(name, device, shots, timeout)
        except InputError as error:
            if name == str(source):
                raise
            notes.append(f"Skipped a file: {error}")


def _files_in(source: str | Path) -> list[str]:
    """The source itself or, for a folder, the data files directly in it."""
    if is_url(str(source)) or not Path(source).is_dir():
        return [str(source)]
    inside = sorted(path for path in Path(source).iterdir() if path.suffix.lower() in SUFFIXES)
    if not (files := [str(path) for path in inside if not path.name.startswith((".", "~$"))]):
        raise InputError(f"{source} holds no {', '.join(sorted(SUFFIXES))} file. Name a file.")
    return files


def _open(
    name: str, device: Device, shots: Sequence[int], timeout: float
) -> list[Source | ShotTable]:
    """A file's or server's contents: one item, or one for each sheet of a workbook."""
    if is_url(name):
        return [open_server(name, device, shots, timeout)]
    path = Path(name)
    head = _head(path)
    if head.startswith(NETCDF3) or h5py.is_hdf5(path):
        return [_open_binary(path, device, classic=head.startswith(NETCDF3))]
    return [
        read_long_table(table, device) if is_long(table, device) else read_shot_table(table, device)
        for table in _tables(path, device)
    ]


def read_labels(path: Path, device: Device) -> list[ShotTable]:
    """The tables in a file of labels."""
    _head(path)
    return [read_shot_table(table, device) for table in _tables(path, device)]


def _open_binary(path: Path, device: Device, classic: bool) -> Source:
    with nullcontext() if classic else open_hdf5(path) as file:
        try:
            names = set() if file is None else set(file)
            if "times" in names:
                return open_data_fetching(path, file, device)
            if {"info", "shot"} <= names:
                return open_block(path, file, device)
            if not classic and not {"shot", "time"} <= names:
                raise InputError(
                    "it has neither `times` and a group for each shot, as data-fetching writes, "
                    "nor `shot` and `time`, as disruption-py does"
                )
            table = netcdf3_table(path, device) if classic else netcdf4_table(path, file, device)
        except InputError as error:
            raise InputError(f"{path} can't be read: {error}.") from error
    return read_long_table(table, device)


def _tables(path: Path, device: Device) -> Iterable[Table]:
    return read_tables(path, [origin.name for origin in origins_of(device, "shot")])


def _head(path: Path) -> bytes:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Check the path.")
    with path.open("rb") as file:
        head = file.read(512)
    if not head.strip() and path.stat().st_size <= len(head):
        raise InputError(f"{path} is empty. Check that it was written in full.")
    for magic, kind in OTHER_KINDS.items():
        if head.startswith(magic):
            raise InputError(f"{path} is {kind}.")
    return head
