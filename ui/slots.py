"""A cap on slow requests, so that they can't take every thread of a server."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from nextshot.data_pipeline.errors import NextshotError


class Slots:
    """Lets `count` in at once. The others are refused with the words `busy`, and do not wait."""

    def __init__(self, count: int, busy: str) -> None:
        self._free, self._busy = threading.BoundedSemaphore(count), busy

    @contextmanager
    def taken(self) -> Iterator[None]:
        if not self._free.acquire(blocking=False):
            raise NextshotError(f"{self._busy} Try again in a minute.")
        try:
            yield
        finally:
            self._free.release()
