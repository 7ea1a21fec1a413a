"""Bring shots from files and servers into an archive."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.block_file import read_block
from nextshot.data_pipeline.archive.store import BLOCK_SHOTS, MANIFEST, differences, require_free
from nextshot.data_pipeline.device import Device, load_device
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.files import require_not_campaigns
from nextshot.data_pipeline.ingest.campaigns import CampaignShots
from nextshot.data_pipeline.ingest.detect import is_url, open_source, read_labels
from nextshot.data_pipeline.ingest.relabelling import Relabelling, listed, undo_latest
from nextshot.data_pipeline.ingest.report import IngestReport, Result
from nextshot.data_pipeline.ingest.shot_lists import parse_shots
from nextshot.data_pipeline.parallel import LOCAL, SERIAL, Workers
from nextshot.data_pipeline.prepare.assembly import FROM_MIRRORS, assemble
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import NO_FACTS, Facts, Shot, ShotInfo
from nextshot.data_pipeline.sources.base import FOREIGN, TO_DRAFT, Reading, ShotTable, Source
from nextshot.data_pipeline.sources.tables.days import day_in_zone

JUDGEMENTS = " is read |^ignored, like all"
"""The notes on a file that bear on each of its shots."""
LOCK = ".ingest.lock"
FILE_BATCH = 50
# A server gives a shot in seconds, so little is lost when a run is interrupted.
SERVER_BATCH = 4
# Starting processes costs more than it saves on fewer shots from a file.
FEW_SHOTS = 400


@dataclass(frozen=True)
class _Batch:
    device: Device
    source: Source | None
    labels: dict[int, Facts]
    blocks: dict[Path, list[int]]


def ingest(
    folder: str | Path,
    sources: str | Path | Sequence[str | Path],
    *,
    device: Device | str | Path | None = None,
    labels: str | Path | None = None,
    shots: Collection[int] | str | None = None,
    refresh: bool = False,
    timeout: float = 60.0,
    workers: Workers = LOCAL,
    progress: Progress = silent,
) -> IngestReport:
    """Add shots to the archive in `folder`, which is made if need be.

    Args:
        sources: Files, folders of files, campaigns and `mdsplus://` URLs.
        device: The archive's own, or DIII-D for a new one, if None. Given alone, it replaces
            the archive's sources and hardware.
        labels: A table of outcomes and settings that win over the traces.
        shots: Only these, as numbers or as in "199590-199610". A server needs them.
        refresh: Ask a server again for shots that the archive has in full.
        timeout: Seconds to wait for each of a server's replies.
    """
    if isinstance(device, str | Path):
        device = load_device(device)
    if isinstance(sources, str | Path):
        sources = [sources]
    if isinstance(shots, str):
        shots = parse_shots([shots])
    folder = Path(folder)
    is_new = not (folder / MANIFEST).exists()
    if not sources and labels is None and (is_new or device is None):
        raise InputError(
            "Name the archive and then a source of shots, such as shots.csv, or give ",
            Parameter("labels"),
            " for the shots already stored.",
        )
    with _sole_use(folder, progress) as archive:
        found = {source: CampaignShots.find(source) for source in sources}
        campaigns, sources = [c for c in found.values() if c], [s for s in sources if not found[s]]
        described = [each.device for each in (archive, *campaigns) if each]
        by_default = not (device or described)
        device = device or (described[0] if described else load_device())
        if archive is not None:
            archive.require_compatible(device)
        only = None if shots is None else set(shots)
        run = _Run(folder, archive, device, only, workers, progress)
        given = [] if labels is None else read_labels(Path(labels), device)
        wanted, notes = sorted(shots or ()), run.report.notes
        opened = [part for s in sources for part in open_source(s, device, wanted, timeout, notes)]
        if by_default and opened and all(FOREIGN in one.notes for one in (*opened, *given)):
            raise InputError(
                f"The columns of {opened[0].name} are not {device.name}'s. ",
                *TO_DRAFT,
                f" If they are {device.name}'s shots, say so with ",
                Parameter("device", device.name),
                ".",
            )
        for campaign in campaigns:
            run.take_campaign(campaign)
        tables = [source for source in opened if isinstance(source, ShotTable)]
        for table in tables + given:
            run.take_labels(table)
        for together in _independent(s for s in opened if not isinstance(s, ShotTable)):
            run.read(together, refresh)
        run.apply_labels({number for table in tables for number in table.facts})
        return run.finish()


def undo_labels(folder: str | Path) -> list[dict[str, object]]:
    """Take back an archive's latest relabelling. Each row has a `shot`, its `old` and its `new`."""
    archive = Archive.open(folder)
    with _sole_use(archive.folder, silent):
        return listed(archive.device, undo_latest(archive))


@contextmanager
def _sole_use(folder: Path, progress: Progress) -> Iterator[Archive | None]:
    """The archive, if there is one yet. Ingests take turns, since each builds on what is stored."""
    require_not_campaigns(folder)
    existed, lock = folder.exists(), FileLock(folder / LOCK)
    if not (folder / MANIFEST).exists():
        require_free(folder)
    try:
        while not lock.is_locked:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=1)
            except TimeoutError:
                progress("Waiting for another ingest into this archive", 0, 1)
        if archive := Archive.open(folder) if (folder / MANIFEST).exists() else None:
            archive.recover()
        yield archive
    finally:
        if lock.is_locked and not existed and not (folder / MANIFEST).exists():
            with suppress(OSError):
                (folder / LOCK).unlink()
                folder.rmdir()
        lock.release()


def fetch_shot(
    source: str | Path,
    device: Device,
    number: int,
    *,
    timeout: float = 20.0,
    time_zone: str | None = None,
) -> Shot:
    """One shot from a file, a folder or a server. Its flags say what is missing so far.

    Args:
        time_zone: That of run days, for a source whose time stamps have a zone of their own.
    """
    shot, offered, notes, flags = None, set[int](), list[str](), list[str]()
    for one in open_source(source, device, [number], timeout, notes):
        offered.update(own := one.facts if isinstance(one, ShotTable) else one.numbers)
        flags += [note for note in one.notes if number in own and re.search(JUDGEMENTS, note)]
        try:
            if isinstance(one, ShotTable):
                if number in one.refused:
                    raise InputError(one.refused[number])
                if number in one.facts:
                    shot = assemble(Reading(device, number), one.facts[number], shot)
            elif number in one.numbers:
                with one.reader() as read, _malformed_as_input_error():
                    shot = assemble(read(number), stored=shot)
        except InputError as error:
            raise InputError(f"Shot {number} in {one.name} can't be used: {error}.") from error
    if shot is None:
        held = ", ".join(map(str, sorted(offered)[:8])) + (", ..." if len(offered) > 8 else "")
        raise InputError(
            f"{source} has no shot {number}. It holds {held or 'none'}."
            + "".join(f" {note}" for note in notes[:1])
        )
    needed = _needed(device, _on_server(device) if is_url(str(source)) else device.signals)
    if shot.signals and (missing := [name for name in needed if name not in shot.signals]):
        flags.append(f"missing: {', '.join(missing)}")
    # A campaign's run days are dates, where an archive's need only tell one day from another.
    day = shot.info.day if re.fullmatch(r"\d{4}-\d\d-\d\d", shot.info.day or "") else None
    if day and time_zone and (time := shot.info.stated.updated(shot.info.label).clock_time):
        day = day_in_zone(day, time, time_zone)
    return shot.with_info(flags=(*shot.info.flags, *flags), day=day)


@dataclass
class _Run:
    """One ingest: the labels gathered so far, and the archive once there is a shot to put in it."""

    folder: Path
    archive: Archive | None
    device: Device
    shots: set[int] | None
    workers: Workers
    progress: Progress

    def __post_init__(self) -> None:
        self.labels: dict[int, Facts] = {}
        self.refused: dict[int, str] = {}
        self.read_already: set[int] = set()
        self.report = IngestReport(str(self.folder), self.device)
        self.relabelling = Relabelling(self.folder)

    def take_labels(self, table: ShotTable) -> None:
        self.report.add_source(table.name, "shot table", len(table.facts), table.notes)
        for number in self._wanted(table.facts):
            self.labels[number] = self.labels.get(number, NO_FACTS).updated(table.facts[number])
        for number in self._wanted(table.refused):
            self.refused[number] = f"{Path(table.name).name}, {table.refused[number]}"

    def take_campaign(self, campaign: CampaignShots) -> None:
        if differing := differences(campaign.device, self.device):
            raise InputError(
                f"The campaign {campaign.folder} describes its device differently, in: "
                f"{', '.join(differing)}. Name the archive that it began from, or a new one."
            )
        numbers = self._wanted({*campaign.records, *campaign.withdrawn})
        self.report.add_source(str(campaign.folder), "campaign", len(numbers), [])
        stored, shots = _stored(self.device, self._blocks(numbers)), []
        for number in numbers:
            old = stored.get(number)
            result, shot = _result(self.device, number, campaign.shot(number, old), old)
            self.report.add(result)
            shots += [shot] if shot else []
        if shots:
            self.archive = self.archive or Archive.create(self.folder, self.device)
            self.archive.add(shots)

    def read(self, sources: list[Source], refresh: bool) -> None:
        """Store the shots of one server, or of files that have no shot in common."""
        batches = [batch for source in sources for batch in self._batches(source, refresh)]
        remote, count = is_url(sources[0].name), sum(len(batch.labels) for batch in batches)
        # A site's server is shared, so it gets one connection unless more are asked for.
        alone = self.workers == LOCAL and (remote or count < FEW_SHOTS)
        self._work(batches, SERIAL if alone else self.workers, 1 if remote else BLOCK_SHOTS)

    def _batches(self, source: Source, refresh: bool) -> list[_Batch]:
        numbers = [n for n in self._wanted(source.numbers) if n not in self.refused]
        self.report.add_source(source.name, source.layout, len(numbers), source.notes)
        remote = is_url(source.name)
        if remote and self.archive is not None and not refresh:
            whole = {info.shot for info in self.archive.infos if _is_complete(self.device, info)}
            for shot in self.archive.read(whole.intersection(numbers) - self.labels.keys()):
                self.report.add(Result.of(shot, "unchanged", self.device))
            # New shots go first, so that a run that is resumed gets further each time.
            begun = {info.shot for info in self.archive.infos}
            numbers = sorted(set(numbers) - whole, key=lambda number: (number in begun, number))
        return list(self._in_batches(source, numbers, SERVER_BATCH if remote else FILE_BATCH))

    def apply_labels(self, own_shots: set[int]) -> None:
        """Label the stored shots that no source had, and store the shots that only a table has."""
        stored = {info.shot: info for info in self.archive.infos} if self.archive else {}
        rest = sorted(self.labels.keys() - self.read_already - self.refused.keys())
        known = [n for n in rest if n in stored or n in own_shots]
        if strangers := sorted(set(rest) - set(known)):
            self.report.notes.append(
                "Labels unused, since no source and no stored shot has their number: "
                f"{len(strangers)}, from shot {strangers[0]}"
            )
        self._work(list(self._in_batches(None, known, FILE_BATCH)), SERIAL, BLOCK_SHOTS)

    def finish(self) -> IngestReport:
        report = self.report
        report.relabelled = listed(self.device, self.relabelling.shots.values())
        for number, why in self.refused.items():
            report.add(Result(number, "skipped", why))
        for number in sorted((self.shots or set()) - report.results.keys()):
            report.add(Result(number, "skipped", "it is in no source"))
        if self.archive is not None:
            self.archive.update_device(self.device)
        return report

    def _wanted(self, numbers: Iterable[int]) -> list[int]:
        return sorted(n for n in numbers if self.shots is None or n in self.shots)

    def _blocks(self, numbers: list[int]) -> dict[Path, list[int]]:
        """By absolute paths, since a cluster's workers have another working folder."""
        blocks = self.archive.blocks(numbers) if self.archive else {}
        return {path.absolute(): held for path, held in blocks.items()}

    def _in_batches(self, source: Source | None, numbers: list[int], size: int) -> Iterator[_Batch]:
        for group in (numbers[first : first + size] for first in range(0, len(numbers), size)):
            labels = {number: self.labels.get(number, NO_FACTS) for number in group}
            yield _Batch(self.device, source and source.only(group), labels, self._blocks(group))

    def _work(self, batches: list[_Batch], workers: Workers, store_every: int) -> None:
        done, total = 0, sum(len(batch.labels) for batch in batches)
        waiting: list[Shot] = []
        for results in workers.map(_prepare, batches):
            waiting += [shot for _, shot in results if shot is not None]
            for result, _ in results:
                self.report.add(result)
                self.read_already.add(result.shot)
            done += len(results)
            if len(waiting) >= store_every or (waiting and done == total):
                self.archive = self.archive or Archive.create(self.folder, self.device)
                self.relabelling.keep(self.archive, waiting)
                self.archive.add(waiting)
                waiting = []
            self.progress("Reading shots", done, total)


def _independent(sources: Iterable[Source]) -> list[list[Source]]:
    """Runs of files that share no shot, so that a file for each shot isn't a write for each.

    A shot that comes again must find its first copy stored, and a server stands alone.
    """
    runs: list[list[Source]] = []
    seen: set[int] = set()
    for source in sources:
        apart = not runs or is_url(source.name) or is_url(runs[-1][-1].name)
        if apart or not seen.isdisjoint(source.numbers):
            runs.append([])
            seen.clear()
        runs[-1].append(source)
        seen.update(source.numbers)
    return runs


def _needed(device: Device, offered: Collection[str]) -> list[str]:
    """The signals that the models use, of those that a source can have."""
    return [n for n, signal in device.signals.items() if n in offered and signal.role != "info"]


def _on_server(device: Device) -> list[str]:
    """What a server has for every shot. A target that may not count is no part of that."""
    nodes = device.origins("mdsplus").items()
    return [name for name, origins in nodes if not any(origin.if_followed for origin in origins)]


def _is_complete(device: Device, info: ShotInfo) -> bool:
    """Whether a shot came from a server with every signal that the models use."""
    nodes = _on_server(device)
    needed = _needed(device, nodes)
    if device.heating is not None and "deposition_shape" in nodes:
        needed.append(device.heating.profile)
    return all(info.provenance.get(n, FROM_MIRRORS) != FROM_MIRRORS for n in ["server", *needed])


def _stored(device: Device, blocks: Mapping[Path, list[int]]) -> dict[int, Shot]:
    shots = (shot for path, held in blocks.items() for shot in read_block(path, device, set(held)))
    return {shot.info.shot: shot for shot in shots}


def _prepare(batch: _Batch) -> list[tuple[Result, Shot | None]]:
    """Each shot's result, and the shot itself if it must be stored."""
    device, stored, results = batch.device, _stored(batch.device, batch.blocks), []
    with batch.source.reader() if batch.source else nullcontext(partial(Reading, device)) as read:
        for number, label in batch.labels.items():
            old = stored.get(number)
            shot: Shot | str
            try:
                if batch.source is None and old and old.info.label.updated(label) == old.info.label:
                    shot = old
                else:
                    with _malformed_as_input_error():
                        shot = assemble(read(number), label, old)
            except InputError as error:
                shot = str(error)
            results.append(_result(device, number, shot, old))
    return results


def _result(
    device: Device, number: int, new: Shot | str, old: Shot | None
) -> tuple[Result, Shot | None]:
    if isinstance(new, str):
        return Result(number, "skipped", new), None
    if old and _same(old, new):
        return Result.of(new, "unchanged", device), None
    return Result.of(new, "updated" if old else "added", device), new


@contextmanager
def _malformed_as_input_error() -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except (ArithmeticError, LookupError, ValueError) as error:
        raise InputError(f"its data is malformed ({type(error).__name__}: {error})") from error


def _same(old: Shot, new: Shot) -> bool:
    return (
        old.info == new.info
        and old.signals.keys() == new.signals.keys()
        and all(np.array_equal(old.signals[n], v, equal_nan=True) for n, v in new.signals.items())
        and np.array_equal(np.asarray(old.volume), np.asarray(new.volume))
    )
