"""What every browser shares: the campaign, and the places named on the server's command line."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from nextshot.control.campaign import Campaign
from nextshot.control.log.folder import LOG
from nextshot.control.studies.ladder import Ladder
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.progress import Progress
from nextshot.sim.practice import start_practice
from nextshot.ui.dashboard.inbox import Inbox
from nextshot.ui.dashboard.jobs import Job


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
