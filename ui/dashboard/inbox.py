"""Shots that were fetched, uploaded or fired in practice, and wait for an operator's review."""

import threading
from dataclasses import dataclass
from itertools import count

from nextshot.control.campaign.campaign import Campaign
from nextshot.data_pipeline.errors import NextshotError
from nextshot.data_pipeline.shot import Shot

WATCH_INTERVAL_S = 5.0
MOST_WAITING = 20


@dataclass(frozen=True)
class Arrival:
    """`id` tells two readings of one shot apart, and `origin` says in words how it came."""

    id: int
    shot: Shot
    origin: str


class Inbox:
    """Kept by the server, so that a reload loses nothing and every browser sees the same."""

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
