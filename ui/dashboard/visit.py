"""One browser's view of the room, and how its clicks become actions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import streamlit as st

from nextshot.control.campaign import Campaign
from nextshot.control.log.recording import ConflictError
from nextshot.data_pipeline.errors import InputError, NextshotError
from nextshot.data_pipeline.progress import Progress
from nextshot.ui.dashboard.parts import notice
from nextshot.ui.dashboard.room import Room
from nextshot.ui.dashboard.words import refusal

NAMELESS = "operator"


@dataclass
class Visit:
    """Only what may be lost on a reload. All else is in the campaign's log.

    Attributes:
        goto: The page to turn to.
        dialog: The one that is open. Kept here so that a colleague's entry doesn't close it.
        news: What the last action did, yet to be shown.
        propose_again: The last action made the proposal stale, so the first page asks anew.
    """

    room: Room
    who: str = ""
    goto: str | None = None
    dialog: str | None = None
    news: str | None = None
    propose_again: bool = False
    conflict: ConflictError | None = None

    @property
    def campaign(self) -> Campaign:
        """The campaign, signing entries with this operator's name."""
        if self.room.campaign is None:
            raise InputError("There is no campaign yet. Start one first.")
        return self.room.campaign.as_user(self.who.strip() or NAMELESS)

    def open(self, dialog: str) -> None:
        self.dialog = dialog

    def close(self) -> None:
        self.dialog = None

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        """Run an action under a spinner, then redraw. A refusal is shown in place instead."""
        try:
            with busy(what):
                yield
                self.close()
        except (NextshotError, OSError) as error:
            notice(refusal(error), "error")
        else:
            st.rerun()


@contextmanager
def busy(what: str) -> Iterator[None]:
    """A spinner that floats, so that no button moves under the pointer."""
    with st.container(key=f"busy-{what}"), st.spinner(what, show_time=True):
        yield


def progress_bar() -> Progress:
    bar = st.empty()

    def report(stage: str, done: int, total: int) -> None:
        bar.progress(min(done / max(total, 1), 1.0), f"{stage}: {done} of {total}")

    return report
