"""Text encodings, and atomic writes: a reader sees the old content or the new, never a part."""

import codecs
import os
import shutil
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nextshot.data_pipeline.errors import InputError, Part

ENCODINGS = {"utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1, "latin_1": 2}
ENCODINGS |= {"utf_16_le": 3, "utf_16_be": 3}
"""Ranked, since a table has too few words to tell β in UTF-8 from Î² in cp1252."""
ABANDONED_AFTER = 86_400  # s; a scratch file as old as this was left by a process that was killed
CAMPAIGN_LOG = "log.sqlite"
LOG_FORMAT = 3
SEALED = (*(CAMPAIGN_LOG + end for end in ("", "-journal", "-wal", "-shm")), "archive", "model")
"""The parts of a campaign that nothing may replace or add to, whichever command is given them."""
WRITTEN_ONCE = ("scenarios", "shots", "updates")
"""The parts that a campaign adds to, and in which nothing may be replaced."""


def campaign_holding(path: Path, parts: Collection[str] = SEALED + WRITTEN_ONCE) -> Path | None:
    """The campaign of which `path` is one of those parts, or lies in one."""
    for path_as in (path.resolve(), path.parent.resolve() / path.name):  # a link, and its target
        for place in (path_as, *path_as.parents):
            if place.name in parts and (place.parent / CAMPAIGN_LOG).is_file():
                return place.parent
    return None


def require_folder(folder: Path, kind: str, marker: str, remedy: Part) -> None:
    """Refuse a folder without the file that marks its kind, pointing to any inside that has it."""
    if (folder / marker).is_file():
        return
    if not folder.exists():
        raise InputError(f"{folder} does not exist. Check the path. ", remedy)
    inside = sorted(str(found.parent) for found in folder.glob(f"*/{marker}"))[:3]
    hint = f"Did you mean {' or '.join(inside)}?" if inside else remedy
    raise InputError(f"{folder} is not {kind}. ", hint)


def require_not_campaigns(out: Path) -> None:
    """Refuse a place for output that is among any campaign's own files."""
    if campaign := campaign_holding(out):
        raise InputError(f"{out} is among the own files of the campaign {campaign}. Name another.")


@contextmanager
def scratch_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, and remove whatever is left there afterwards."""
    if campaign := campaign_holding(target):
        refusal = f"{target} belongs to the campaign {campaign}. Name another place."
        if campaign_holding(target, SEALED) or target.parent.resolve() == campaign:
            raise PermissionError(refusal)
        if target.exists():
            raise FileExistsError(refusal)
    target.parent.mkdir(parents=True, exist_ok=True)
    for left in target.parent.glob(".partial-????????-*"):
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > ABANDONED_AFTER:
                _remove(left)
    scratch = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield scratch
    finally:
        _remove(scratch)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a new folder, which becomes `target` on success."""
    with scratch_path(target) as scratch:
        yield scratch
        for path in [*scratch.rglob("*"), scratch]:
            flush(path)
        scratch.replace(target)
        flush(target.parent)


def write_atomically(target: Path, content: str | bytes) -> None:
    """Write text (UTF-8, line ends untouched) or bytes to `target`."""
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Name a file.")
    with atomic_path(target) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def encoding_of(content: bytes) -> str | None:
    """The encoding of a file's whole content, or None if it isn't text."""
    from charset_normalizer import from_bytes

    if content.startswith(codecs.BOM_UTF8):
        return "utf_8"
    fits = from_bytes(content, threshold=2, cp_isolation=[*ENCODINGS], preemptive_behaviour=False)
    return min((fit.encoding for fit in fits), key=ENCODINGS.__getitem__, default=None)


def flush(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
