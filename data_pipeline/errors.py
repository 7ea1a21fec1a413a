"""The errors that nextshot raises on purpose."""

from pathlib import Path


class NextshotError(Exception):
    """Base of every deliberate error. Its message names the cause and the remedy."""


class InputError(NextshotError, ValueError):
    """A file, argument or request that can't be used as given."""


def require_format(what: str, found: object, newest: int) -> None:
    """Refuse stored data of a format version that this release doesn't read."""
    if found not in range(1, newest + 1):
        raise InputError(
            f"{what} has format version {found}, and this nextshot reads up to version {newest}. "
            "Open it with the release that wrote it, or a newer one."
        )


def vanished(path: Path) -> InputError:
    """For a file that was there when the work began."""
    return InputError(
        f"{path} can't be found. Put it back; on a cluster, every worker needs it at this path."
    )


def require_folder(folder: Path, kind: str, marker: str, remedy: str) -> None:
    """Refuse a folder without the file that marks its kind, pointing to any inside that has it."""
    if (folder / marker).is_file():
        return
    if not folder.exists():
        raise InputError(f"{folder} does not exist. Check the path. {remedy}")
    inside = sorted(str(found.parent) for found in folder.glob(f"*/{marker}"))[:3]
    hint = f"Did you mean {' or '.join(inside)}?" if inside else remedy
    raise InputError(f"{folder} is not {kind}. {hint}")
