"""What every browser shares: the campaign, shots that await review, and slow work."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from nextshot.control.campaign import Campaign
from nextshot.control.log.folder import LOG
from nextshot.control.log.store import signed_by
from nextshot.control.studies.ladder import Ladder
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError, NextshotError
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.shot import Shot
from nextshot.sim.practice import start_practice

WATCH_INTERVAL_S = 5.0
MOST_WAITING = 20


@dataclass(frozen=True)
class Arrival:
    """`id` tells two readings of one shot apart, and `origin` says in words how it came."""

    id: int
    shot: Shot
    origin: str


class Inbox:
    """Shots that were fetched, uploaded or fired in practice. A reload loses none of them."""

    def __init__(self, source: str | None) -> None:
        self.source = source
        self.waiting: dict[int, Arrival] = {}
        self.last_refusal: Exception | None = None
        self._ids = count(1)
        self._stop: threading.Event | None = None

    def hold(self, shot: Shot, origin: str) -> None:
        kept = list(self.waiting.items())[1 - MOST_WAITING :]
        self.waiting = dict([*kept, (shot.info.shot, Arrival(next(self._ids), shot, origin))])

    def discard(self, number: int) -> None:
        self.waiting = {shot: held for shot, held in self.waiting.items() if shot != number}

    def fetch(self, campaign: Campaign, number: int) -> None:
        """Read a shot from the source. A reading with nothing new leaves the form as it is."""
        shot, held = campaign.fetch(self.source or "", number), self.waiting.get(number)
        if held is None or _findings(held.shot) != _findings(shot):
            self.hold(shot, "fetched")

    @property
    def watching(self) -> bool:
        return self._stop is not None

    def watch(self, campaign: Campaign, on: bool) -> None:
        """Start or stop fetching the coming shot unasked. Nothing is recorded unasked."""
        if self._stop is not None:
            self._stop.set()
        self._stop, self.last_refusal = threading.Event() if on else None, None
        if self._stop is not None:
            threading.Thread(target=self._poll, args=(campaign, self._stop), daemon=True).start()

    def _poll(self, campaign: Campaign, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                held = self.waiting.get(number := campaign.next_shot)
                if held is None or held.shot.info.survived is None:
                    self.fetch(campaign, number)
                self.last_refusal = None
            except (NextshotError, OSError) as error:
                self.last_refusal = error
            stop.wait(WATCH_INTERVAL_S)


def _findings(shot: Shot) -> object:
    return shot.info.model_dump(exclude={"provenance"}), set(shot.signals)


class Job:
    """Slow work, in a thread of its own: a click or a reload would cancel it in a page's script.

    It starts when it is made.

    Attributes:
        what: What it is doing, and `news` what to say once that is done.
        reported: Some browser has shown how it ended.
    """

    def __init__(self, what: str, news: str, who: str, work: Callable[[Progress], object]) -> None:
        self.what, self.news = what, news
        self.stage, self.share = "", 0.0
        self.error: Exception | None = None
        self.reported = False
        self.finished = threading.Event()
        threading.Thread(target=self._run, args=(who, work), daemon=True).start()

    def _run(self, who: str, work: Callable[[Progress], object]) -> None:
        try:
            with signed_by(who):
                work(self._progress)
        except (NextshotError, OSError) as error:
            self.error = error
        except Exception:
            self.error = NextshotError("It failed unexpectedly. The server's messages say how.")
            raise
        finally:
            self.finished.set()

    def _progress(self, stage: str, done: int, total: int) -> None:
        self.stage, self.share = f"{stage}: {done} of {total}", min(done / max(total, 1), 1.0)


class Room:
    """A browser chooses among these archives, models and replays, and can name no other.

    Attributes:
        ladder, update: What slow work last gave, kept through a reload; the ladder with the log's
            revision that it followed from.
    """

    def __init__(
        self,
        folder: Path,
        source: str | None = None,
        archives: Sequence[Path] = (),
        models: Sequence[Path] = (),
        replays: Sequence[Path] = (),
    ) -> None:
        self.folder, self.models = folder, list(models)
        self.archives = [Archive.open(path) for path in archives]
        self.replays = [path / "replay.html" if path.is_dir() else path for path in replays]
        if missing := [
            path for path in self.replays if not (path.suffix == ".html" and path.is_file())
        ]:
            raise InputError(
                f"{missing[0]} is not a replay's report. Make one with `nextshot replay`."
            )
        self.inbox = Inbox(source)
        self.job: Job | None = None
        self.ladder: tuple[int, Ladder] | None = None
        self.update = ""
        self._beginning = threading.Lock()
        self._campaign: Campaign | None = None

    @property
    def campaign(self) -> Campaign | None:
        """The campaign in the folder, or in a practice day's folder, as soon as there is one."""
        for folder in (self.folder, self.folder / "campaign"):
            if self._campaign is None and (folder / LOG).is_file():
                self._campaign = Campaign.open(folder)
        return self._campaign

    @property
    def can_start(self) -> bool:
        """Whether the folder is empty, or is yet to be made from one of the archives."""
        if not self.folder.exists():
            return bool(self.archives)
        return self.folder.is_dir() and not any(self.folder.iterdir())

    def begin(self, what: str, news: str, who: str, work: Callable[[Progress], object]) -> None:
        """Start slow work, of which the room does one at a time."""
        with self._beginning:
            if self.job and not self.job.finished.is_set():
                raise InputError(f"{self.job.what.rstrip('…')} is under way. Wait for that first.")
            self.job = Job(what, news, who, work)

    def start_practice(self, progress: Progress) -> None:
        """Open a practice day, with its first proposal waiting."""
        campaign = start_practice(self.folder, progress=progress)
        if not campaign.proposals:
            campaign.propose(campaign.default_context)
