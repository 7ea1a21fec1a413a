"""The errors that nextshot raises on purpose.

A message is given in parts. Plain text stays as it is. Whatever users spell differently in each
front end is a `Parameter`, a `SettingName` or a `Command`, which that front end puts in words:

    InputError("The file is empty. Save it again.")
    InputError(Parameter("onset"), f" is {value}. Give a finite number.")
    InputError("Say which shots to fetch, as in ", Parameter("shots", "199590-199610"), ".")
    InputError(f"{folder} holds no model. Make one with ", Command("train"), ".")
    InputError(f"{path}: ", error)  # another error keeps its parts, which f"{error}" would lose

`str(error)` is the wording for Python. A warning is stored as plain text, so it names no flag or
command, and calls a setting by its description.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

_IN_PYTHON = {
    "configure": "Campaign.configure",
    "device --from": "nextshot.draft_device",
    "ingest": "nextshot.ingest",
    "init": "Campaign.create",
    "logbook": "Campaign.logbook",
    "predict": "Campaign.predict",
    "propose": "Campaign.propose",
    "queue": "Campaign.queue",
    "shots": "Archive.infos",
    "status": "Campaign.status",
    "train": "nextshot.train",
    "update": "Campaign.update",
}


@dataclass(frozen=True)
class Parameter:
    """An argument, by its name in Python, and perhaps a value to give it."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


@dataclass(frozen=True)
class SettingName:
    """A setting, by its key in the device file and as an operator calls it."""

    name: str
    label: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Command:
    """Something to do first or instead, such as "train" or "propose"."""

    name: str

    def __str__(self) -> str:
        return _IN_PYTHON.get(self.name, f"the {self.name} command")


Term: TypeAlias = Parameter | SettingName | Command
Part: TypeAlias = "str | Term | NextshotError | Iterable[Part]"


class NextshotError(Exception):
    """Base of every deliberate error. Its message names the cause and the remedy."""

    temporary = False
    """The same request may work later."""

    def __init__(self, *parts: Part) -> None:
        self.parts = tuple(_flattened(parts))
        super().__init__(self.worded(str))

    def worded(self, word: Callable[[Term], str]) -> str:
        """The message, with a front end's own words for its terms."""
        return "".join(part if isinstance(part, str) else word(part) for part in self.parts)

    @property
    def field(self) -> str | None:
        """The argument or setting to change, if the message names one."""
        return next((p.name for p in self.parts if isinstance(p, Parameter | SettingName)), None)

    @property
    def remedy(self) -> str | None:
        """The command that helps; or else "change", if another value of `field` would."""
        commands = (part.name for part in self.parts if isinstance(part, Command))
        return next(commands, "change" if self.field else None)


class InputError(NextshotError, ValueError):
    """A file, argument or request that can't be used as given."""


def joined(parts: Iterable[Part], separator: str = ", ") -> list[Part]:
    """`separator.join`, for the parts of a message."""
    return [piece for part in parts for piece in (separator, part)][1:]


def _flattened(part: Part) -> Iterator[str | Term]:
    if isinstance(part, str | Term):
        yield part
    elif isinstance(part, NextshotError):
        yield from part.parts
    elif isinstance(part, Iterable):
        for each in part:
            yield from _flattened(each)
    else:
        yield str(part)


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
