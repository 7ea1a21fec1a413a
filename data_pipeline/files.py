"""Text encodings, and atomic writes: a reader sees the old content or the new, never a part."""

import codecs
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

CAMPAIGN_LOG = "log.sqlite"
SEALED = (CAMPAIGN_LOG, f"{CAMPAIGN_LOG}-journal", "archive", "model")
"""The parts of a campaign that nothing may replace or add to, whichever command is given them."""


def campaign_holding(path: Path, parts: Collection[str] = SEALED) -> Path | None:
    """The campaign of which `path` is one of those parts, or lies in one."""
    path = path.resolve()
    for place in (path, *path.parents):
        if place.name in parts and (place.parent / CAMPAIGN_LOG).is_file():
            return place.parent
    return None


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a new folder, which becomes `target` on success."""
    if campaign := campaign_holding(target):
        raise PermissionError(f"{target} belongs to the campaign {campaign}. Name another place.")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield scratch
        for path in [*scratch.rglob("*"), scratch]:
            _flush(path)
        scratch.replace(target)
        _flush(target.parent)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


def write_atomically(target: Path, content: str | bytes) -> None:
    """Write text (UTF-8, line ends untouched) or bytes to `target`."""
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Name a file.")
    with atomic_path(target) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def encoding_of(head: bytes) -> str | None:
    """The encoding of text that starts with these bytes, or None if they aren't text."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > 0.8 * len(high_bytes) and head.count(0) < 0.6 * len(head):
            return encoding
    if b"\0" in head.rstrip(b"\0"):
        return None
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
