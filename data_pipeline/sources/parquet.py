"""Tables in Parquet files, alone or as a partition of a dataset."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.base import Allowance, parsing
from nextshot.data_pipeline.sources.tables.table import MOST_CELLS, TEXT, Table, as_cells


def is_partition(folder: Path) -> bool:
    """Whether a folder is named by a column and its value, as in shot=199601."""
    return "=" in folder.name and folder.is_dir()


@contextmanager
def open_parquet(path: Path) -> Iterator[list[Table]]:
    """A file, or all those of a partition, with the columns that their folders' names give."""
    files = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
    folders = takewhile(is_partition, files[0].absolute().parents)
    named = dict(unquote(folder.name).split("=", 1) for folder in folders)
    with ExitStack() as stack:
        parts = [stack.enter_context(_open_file(file)) for file in files]
        own, rows = parts[0].headings, sum(len(part.lines) for part in parts)
        if any(part.headings != own for part in parts):
            raise InputError(f"The files in {path} differ in their columns. Name them one by one.")
        headings = own + [name for name in named if name not in own]

        def cells(column: int) -> np.ndarray:
            if column >= len(own):
                return np.full(rows, named[headings[column]], TEXT)
            return np.concatenate([part.cells(column) for part in parts])

        yield [Table(str(path), headings, cells, range(1, rows + 1))]


@contextmanager
def _open_file(path: Path) -> Iterator[Table]:
    """Its flat columns, each read only when it is needed."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    allowance = Allowance(path, MOST_CELLS)
    with parsing(path, "Parquet file"):
        about = pq.read_metadata(path)
        groups = [about.row_group(index) for index in range(about.num_row_groups)]
        allowance.spend(sum(max(group.num_rows, group.total_byte_size // 8) for group in groups))
        names = [
            field.name for field in about.schema.to_arrow_schema() if not field.type.num_fields
        ]
        file = pq.ParquetFile(path, read_dictionary=names)
        # pandas stores an index of consecutive shots as a mere note.
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        ranges = {str(i["name"]): i for i in indexes if isinstance(i, dict) and i["name"]}
        names += ranges

    @parsing(path, "Parquet file")
    def cells(column: int) -> np.ndarray:
        if index := ranges.get(names[column]):
            return index["start"] + index["step"] * np.arange(float(about.num_rows))
        values = file.read([names[column]], use_threads=False).column(0)
        words = [w for chunk in values.chunks for w in getattr(chunk, "dictionary", ())]
        allowance.spend(len(values) * (1 + max((len(str(w)) for w in words), default=0) // 16))
        plain = values.cast(getattr(values.type, "value_type", values.type))
        if getattr(plain.type, "tz", None):  # numpy would turn it into UTC
            plain = pc.strftime(plain, "%Y-%m-%d %H:%M:%S%z")
        return as_cells(plain.to_numpy().reshape(about.num_rows))

    with file:
        yield Table(str(path), names, cells, range(about.num_rows))
