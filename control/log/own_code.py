"""Which of the Python names in a campaign's log this user has allowed to be imported and run.

A campaign may come from anyone, so the list is kept with the user and not in its folder.
"""

import hashlib
import os
from pathlib import Path

from platformdirs import user_config_path

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import write_atomically


def allow(name: str) -> None:
    if not _is_allowed(name):
        write_atomically(_mark(name), f"{name}\n")


def require_allowed(option: str, name: str) -> None:
    if not _is_allowed(name):
        raise InputError(
            f"This campaign's {option} is {name!r:.80}, which is code that you have not allowed "
            f"to run. If you trust it, allow it with `nextshot configure --{option} NAME`, or list "
            "it in NEXTSHOT_ALLOW. Either is done on the computer that runs it."
        )


def _is_allowed(name: str) -> bool:
    """A built-in optimizer's name has no colon."""
    listed = os.environ.get("NEXTSHOT_ALLOW", "").replace(",", " ").split()
    return ":" not in name or name in listed or _mark(name).exists()


def _mark(name: str) -> Path:
    return user_config_path("nextshot") / "allowed" / hashlib.sha256(name.encode()).hexdigest()[:32]
