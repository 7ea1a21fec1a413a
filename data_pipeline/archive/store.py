"""The archive: past shots on one time step, in netCDF blocks that are replaced atomically."""

import hashlib
import json
import warnings
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock
from pydantic import ValidationError

from nextshot.data_pipeline.archive.block_file import read_block, read_infos, write_block
from nextshot.data_pipeline.archive.listing import archive_row
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError, Parameter, require_format
from nextshot.data_pipeline.files import require_folder, require_not_campaigns, write_atomically
from nextshot.data_pipeline.shot import Shot, ShotInfo

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FORMAT = 2
"""Version 2 may describe its device in format 3, and list blocks of format 3."""
BLOCK_SHOTS = 250
MANIFEST = "archive.json"


class Archive:
    """A folder with a manifest and blocks of shots, which `xarray.open_dataset` also reads."""

    def __init__(self, folder: Path, device: Device) -> None:
        self.folder = folder
        self.device = device
        self._entries: dict[int, tuple[Path, ShotInfo]] = {}
        self._stamps: dict[Path, tuple[int, int]] = {}

    @classmethod
    def create(cls, folder: str | Path, device: Device) -> Self:
        folder = Path(folder)
        require_free(folder)
        describe_blocks(folder, device)
        return cls(folder, device)

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        remedy = (Command("ingest"), " and ", Command("simulate"), " make an archive.")
        require_folder(folder, "an archive", MANIFEST, remedy)
        try:
            return cls(folder, Device.model_validate(_read_manifest(folder)["device"]))
        except ValidationError as error:
            raise _damaged(folder) from error

    def __repr__(self) -> str:
        return f"<Archive of {len(self._index)} {self.device.name} shots in {self.folder}>"

    def to_frame(self) -> "pd.DataFrame":
        """A row for each shot: its settings, outcome and scenario."""
        import pandas as pd

        frame = pd.DataFrame([archive_row(self.device, info) for info in self.infos])
        return frame.set_index("shot") if len(frame) else frame

    def plot(self, number: int) -> "Figure":
        """One shot's traces, with its label."""
        from nextshot.data_pipeline.archive.shot_plot import shot_figure

        return shot_figure(self.device, self.shot(number))

    @property
    def size(self) -> int:
        """On disk, in bytes."""
        return sum(path.stat().st_size for path in self._block_files())

    def compress(self) -> None:
        """Rewrite every block losslessly. One that is added to later is written plainly again."""
        with self._locked():
            for path in self._block_files():
                write_block(path, self.device, read_block(path, self.device), compress=True)

    def recover(self) -> None:
        """Clear up after a writer that was killed: drop its scratch files, and list its block."""
        with self._locked():
            for scratch in self.folder.glob(".partial-*"):
                scratch.unlink()
            if "blocks" in _read_manifest(self.folder):
                self._amend(blocks=[path.name for path in self._block_files()])

    def _locked(self) -> FileLock:
        require_not_campaigns(self.folder)
        return FileLock(self.folder / ".lock")

    def _amend(self, **entries: object) -> None:
        if (manifest := _read_manifest(self.folder)) != manifest | entries:
            _write_manifest(self.folder, manifest | entries)

    def require_compatible(self, device: Device) -> None:
        """Refuse a description under which the stored shots would have come out differently."""
        if differing := differences(device, self.device):
            raise InputError(
                f"{self.folder} holds {self.device.name} shots, and the device file differs from "
                f"theirs in: {', '.join(differing)}. Leave out ",
                Parameter("device"),
                ", or make a new archive with ",
                Command("ingest"),
                " and this one as its source.",
            )

    def update_device(self, device: Device) -> None:
        """Keep a compatible description's sources and hardware for later use."""
        self.require_compatible(device)
        if device != self.device:
            with self._locked():
                self._amend(device=_described(device))
            self.device = device

    @property
    def _index(self) -> dict[int, tuple[Path, ShotInfo]]:
        return self._entries if self._stamps else self._refresh()

    def _refresh(self) -> dict[int, tuple[Path, ShotInfo]]:
        """Read the list of shots from each block that has changed since it was last seen."""
        entries, stamps = dict(self._entries), {}
        for path in self._block_files():
            stamps[path] = _stamp(path)
            if self._stamps.get(path) != stamps[path]:
                entries |= {info.shot: (path, info) for info in read_infos(path)}
        self._entries, self._stamps = entries, stamps
        return entries

    def _block_files(self) -> list[Path]:
        """Every block, checked against the manifest. An older manifest lists none."""
        listed = _read_manifest(self.folder).get("blocks")
        paths = sorted(self.folder.glob("block-*.nc"))
        names = {path.name for path in paths}
        if missing := sorted(set(listed or ()) - names):
            raise InputError(
                f"{self.folder} lacks {', '.join(missing)}. Restore it from a copy. To do without "
                f'its shots, delete its name under "blocks" in {MANIFEST}.'
            )
        if listed is None and (gaps := {_block_name(n) for n in range(len(paths))} - names):
            warnings.warn(
                f"{self.folder} lacks {min(gaps)}, so shots may be missing. Restore it from a "
                "copy, or ingest its shots again.",
                stacklevel=2,
            )
        return paths

    @property
    def infos(self) -> list[ShotInfo]:
        """Every shot without its traces, by shot number."""
        return [self._index[number][1] for number in sorted(self._index)]

    def up_to(self, until: int | None) -> list[ShotInfo]:
        return [info for info in self.infos if until is None or info.shot <= until]

    @property
    def simulated(self) -> bool:
        return any(info.simulated for info in self.infos)

    @property
    def digest(self) -> str:
        """SHA-256 of every shot's settings, outcome and provenance."""
        text = "\n".join(info.model_dump_json() for info in self.infos)
        return hashlib.sha256(text.encode()).hexdigest()

    def shot(self, number: int) -> Shot:
        if number not in self._index:
            raise InputError(
                f"Shot {number} is not in the archive. ", Command("shots"), " lists those that are."
            )
        return next(self.read([number]))

    def blocks(self, numbers: Iterable[int]) -> dict[Path, list[int]]:
        """The files that hold any of these shots, with the shots that each holds."""
        blocks: dict[Path, list[int]] = {}
        for number in numbers:
            if number in self._index:
                blocks.setdefault(self._index[number][0], []).append(number)
        return blocks

    def read(self, numbers: Collection[int] | None = None) -> Iterator[Shot]:
        """Stream the given shots, or all, in stored order and one block in memory at a time."""
        wanted = set(self._index if numbers is None else numbers)
        for path in sorted({self._index[number][0] for number in wanted}):
            yield from read_block(path, self.device, wanted)

    def add(self, shots: Iterable[Shot]) -> None:
        """Store shots, replacing any of the same number."""
        with self._locked():
            self._refresh()
            waiting = iter(shots)
            while batch := {shot.info.shot: shot for shot in islice(waiting, BLOCK_SHOTS)}:
                self._store(batch)

    def _store(self, batch: dict[int, Shot]) -> None:
        paths = [path for path, _ in self._index.values()]
        last = max(paths, default=self.folder / _block_name(0))
        filled = paths.count(last)
        changes: dict[Path, dict[int, Shot]] = {}
        for number, shot in batch.items():
            if number in self._index:
                path = self._index[number][0]
            else:
                if filled >= BLOCK_SHOTS:
                    last, filled = last.with_name(_block_name(int(last.stem[6:]) + 1)), 0
                path, filled = last, filled + 1
            changes.setdefault(path, {})[number] = shot
        for path, changed in changes.items():
            stored = read_block(path, self.device) if path.exists() else []
            merged = {shot.info.shot: shot for shot in stored} | changed
            write_block(path, self.device, list(merged.values()))
            self._entries |= {number: (path, shot.info) for number, shot in changed.items()}
            self._stamps[path] = _stamp(path)
        self._amend(blocks=sorted(path.name for path in self._stamps))


def _block_name(number: int) -> str:
    return f"block-{number:05d}.nc"


def differences(one: Device, other: Device) -> list[str]:
    """The sections that differ, of those that decide how stored shots come out."""
    return [k for k, v in one if k not in ("sources", "hardware") and v != getattr(other, k)]


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def require_free(folder: Path) -> None:
    """Refuse a place for a new archive that is already in use."""
    left_by_a_kill = (".partial-", ".lock", ".ingest.lock")
    if folder.exists() and (
        not folder.is_dir() or any(not p.name.startswith(left_by_a_kill) for p in folder.iterdir())
    ):
        raise InputError(f"{folder} already holds something else. Name a new folder.")


def describe_blocks(folder: Path, device: Device) -> None:
    """Make an archive of the blocks in a folder."""
    blocks = sorted(path.name for path in folder.glob("block-*.nc"))
    _write_manifest(folder, {"device": _described(device), "blocks": blocks})


def _described(device: Device) -> dict[str, Any]:
    return device.model_dump(mode="json", exclude_none=True)


def _damaged(folder: Path) -> InputError:
    return InputError(f"{folder / MANIFEST} is damaged. Restore it from a copy.")


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        version, blocks = manifest["format"], manifest.get("blocks", [])
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(folder) from error
    require_format(f"The archive {folder}", version, FORMAT)
    is_list = isinstance(blocks, list) and all(isinstance(name, str) for name in blocks)
    if not (is_list and "device" in manifest):
        raise _damaged(folder)
    return manifest


def _write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    write_atomically(folder / MANIFEST, json.dumps(manifest | {"format": FORMAT}, indent=1))
