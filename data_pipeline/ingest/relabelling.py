"""Labels that an ingest replaced, kept in the archive so that it can be undone."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.listing import outcome_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, require_format
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.prepare.assembly import assemble
from nextshot.data_pipeline.prepare.preparation import DERIVED
from nextshot.data_pipeline.schema import Strict
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.data_pipeline.sources.base import Reading

FORMAT = 1
FOLDER = "relabellings"


class _Kept(Strict):
    format: int
    shots: dict[int, tuple[ShotInfo, ShotInfo]]  # before and after


class Relabelling:
    """That of one ingest."""

    def __init__(self, folder: Path) -> None:
        self.shots: dict[int, tuple[ShotInfo, ShotInfo]] = {}
        number = int(latest.stem) + 1 if (latest := _latest(folder)) else 1
        self.path = folder / FOLDER / f"{number:05d}.json"

    def keep(self, archive: Archive, shots: Iterable[Shot]) -> None:
        """Call it before these shots are stored."""
        stored, known = {info.shot: info for info in archive.infos}, dict(self.shots)
        stored |= {number: old for number, (old, _) in known.items()}
        for new in (shot.info for shot in shots):
            if (old := stored.get(new.shot)) and old.label != new.label:
                self.shots[new.shot] = old, new
        if self.shots != known:
            write_atomically(self.path, _Kept(format=FORMAT, shots=self.shots).model_dump_json())


def undo_latest(archive: Archive) -> list[tuple[ShotInfo, ShotInfo]]:
    """Each shot as it was, and as it is again."""
    if (path := _latest(archive.folder)) is None:
        raise InputError(f"{archive.folder} has no relabelling to undo.")
    try:
        kept = _Kept.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Restore it from a copy, or delete it.") from error
    require_format(str(path), kept.format, FORMAT)
    undone = []

    def restored(shot: Shot) -> Shot:
        now, (before, after) = shot.info, kept.shots[shot.info.shot]
        signals = {n: v for n, v in shot.signals.items() if now.provenance.get(n) != DERIVED}
        # One that was read again since keeps what that brought.
        info = before if now == after else now.model_copy(update={"label": before.label})
        again = Shot(info, signals, shot.volume)
        if signals or now != after:
            again = assemble(Reading(archive.device, now.shot), stored=again)
        undone.append((now, before if now == after else again.info))
        return Shot(undone[-1][1], again.signals, again.volume)

    for numbers in archive.blocks(kept.shots).values():
        archive.add([restored(shot) for shot in archive.read(numbers)])
    path.unlink()
    return undone


def listed(device: Device, changes: Iterable[tuple[ShotInfo, ShotInfo]]) -> list[dict[str, object]]:
    """Each shot's `old` and `new` outcome, with whatever else differs."""

    def told(info: ShotInfo, other: ShotInfo) -> str:
        parts = [f"{n} = {v:g}" for n, v in info.settings.items() if other.settings.get(n) != v]
        own = info.model_dump(include={"day", "launch", "start", "end"}, exclude_none=True)
        parts += [f"{name} {value}" for name, value in own.items() if getattr(other, name) != value]
        return ", ".join([outcome_text(device, info), *parts])

    return [
        {"shot": old.shot, "old": told(old, new), "new": told(new, old)}
        for old, new in sorted(changes, key=lambda pair: pair[0].shot)
    ]


def _latest(folder: Path) -> Path | None:
    return max((folder / FOLDER).glob("[0-9]" * 5 + ".json"), default=None)
