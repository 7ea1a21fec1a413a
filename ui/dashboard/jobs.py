"""Slow work, in a thread of its own: a click or a reload would cancel it in a page's script."""

import threading
from collections.abc import Callable

from nextshot.control.log.store import signed_by
from nextshot.data_pipeline.errors import NextshotError
from nextshot.data_pipeline.progress import Progress


class Job:
    """Started when made.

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
