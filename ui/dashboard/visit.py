"""One browser's view of the room, and how its clicks become actions.

Streamlit runs a page anew for each click, with the log as it is by then, and drops the run at any
call of its own if the page is touched again. So a click carries what was on the screen, and is
kept here until its action begins.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import streamlit as st

from nextshot.control.campaign import Campaign
from nextshot.control.log.recording import ConflictError
from nextshot.control.studies.highest import Highest
from nextshot.data_pipeline.errors import InputError, NextshotError
from nextshot.data_pipeline.progress import Progress
from nextshot.ui.dashboard import parts, words
from nextshot.ui.dashboard.room import Job, Room

Result = TypeVar("Result")
NAMELESS = "operator"
PLANS = ("proposal", "edit", "repeat", "accepted", "rejected")
"""The kinds of entry that change which plan stands."""

Seen = Mapping[str, object]
"""What a button acts on, each under the words for it."""


@dataclass(frozen=True)
class Click:
    """`revision` is that of the log when the button was drawn."""

    button: str
    seen: Seen
    revision: int


@dataclass
class Visit:
    """Only what may be lost on a reload. All else is in the campaign's log.

    Attributes:
        page: The one that is open, since the log's entry `opened_at` or this visit's last action.
        goto: The page to turn to.
        dialog: The one that is open, and what it is about. Here, no colleague's entry closes it.
        news: What the last action did, yet to be shown.
        refusal: Why it did nothing. That stays until the next action, through any refresh.
        answered: The refusal is on this drawing already, beside its button.
        propose_again: The last action made the proposal stale, so the first page asks anew.
        saves: Counts the actions that `clear` what was typed, and so gives their fields new keys.
        download: A script that hands the browser a file.
    """

    room: Room
    who: str = ""
    page: str | None = None
    opened_at: int = 0
    goto: str | None = None
    dialog: tuple[str, int | None] | None = None
    news: str | None = None
    refusal: str | None = None
    answered: bool = False
    propose_again: bool = False
    saves: int = 0
    conflict: ConflictError | None = None
    highest: tuple[int, Highest] | None = None
    download: str | None = None
    job: Job | None = None
    _answers: dict[str, tuple[object, object]] = field(default_factory=dict)
    _click: Click | None = None
    _acted_on: Click | None = None
    _unseen: str | None = None

    @property
    def name(self) -> str:
        return self.who.strip() or NAMELESS

    @property
    def campaign(self) -> Campaign:
        """The campaign, signing entries with this operator's name."""
        if self.room.campaign is None:
            raise InputError("There is no campaign yet. Start one first.")
        return self.room.campaign.as_user(self.name)

    @property
    def revision(self) -> int:
        return self.room.campaign.revision if self.room.campaign else 0

    def remember(self, ask: Callable[..., Result], *arguments: object) -> Result:
        """The last answer of a campaign's method, while that holds, since every redraw asks."""
        campaign = self.campaign
        known = arguments, campaign.setup, campaign.shots, campaign.told, campaign.default_context
        if ask.__name__ not in self._answers or self._answers[ask.__name__][0] != known:
            self._answers[ask.__name__] = known, ask(*arguments)
        return cast(Result, self._answers[ask.__name__][1])

    def turn_to(self, page: str) -> None:
        if page != self.page:
            self.page, self.opened_at = page, self.revision
            self.refusal = self.download = self.dialog = self._click = None
            parts.resend_fields()

    def open(self, dialog: str, about: int | None = None) -> None:
        self.dialog, self.opened_at, self.refusal = (dialog, about), self.revision, None
        parts.resend_fields()

    def close(self) -> None:
        self.dialog = self.refusal = None

    def announce(self, kinds: tuple[str, ...], advice: str) -> None:
        """Say what has been logged, of those kinds, since the page was opened."""
        rows = self.campaign.logbook()[self.opened_at :] if self.revision > self.opened_at else []
        done = words.entries([row for row in rows if row.kind in kinds])
        parts.notice(done and f"Since you opened this, {done}. {advice}", "warning")

    def button(self, label: str, seen: Seen, name: str | None = None, **options: Any) -> bool:
        """Whether it was clicked. If so, call `do`, which refuses unless `seen` is what was seen.

        Its key names `seen`, so that a click on an older drawing never counts for a newer one.
        """
        drawn = Click(name or label, seen, self.revision)
        key = f"{drawn.button}-{hash(repr(seen))}"
        st.button(label, key, on_click=setattr, args=(self, "_click", drawn), **options)
        click = self._click
        if click is None or click.button != drawn.button:
            return False
        if changed := [what for what, value in seen.items() if click.seen.get(what) != value]:
            if click == self._acted_on:  # the second half of a double click
                self._click = None
                return False
            rows = self.campaign.logbook()[click.revision :] if click.revision else []
            cause = f": {words.entries(rows)}" if rows else ""
            self._unseen = (
                f"Nothing was done, because {' and '.join(changed)} had just changed{cause}. "
                "Check the page, then try again."
            )
        return True

    def do(self, what: str, action: Callable[[], object], *, clear: bool = False) -> None:
        """Run an action under a spinner, then redraw. A refusal is shown in place instead."""
        if self._attempt(what, action, clear=clear):
            st.rerun()

    def do_slowly(self, what: str, news: str, work: Callable[[Progress], object]) -> None:
        """`do`, for work that goes on whatever the browser does meanwhile."""
        if self._attempt(what, lambda: self.room.begin(what, news, self.name, work)):
            job, bar = self.room.job, st.empty()
            while job and not job.finished.wait(0.2):
                bar.progress(job.share, job.stage or what)
            self.follow_job()
            bar.empty()
            if self.refusal is None:
                st.rerun()
            self._show_refusal()

    def follow_job(self) -> None:
        """Take up the room's slow work, and report how it ends. A reloaded page does so too."""
        if self.room.job and not self.room.job.reported:
            self.job = self.room.job
        if (job := self.job) and job.finished.is_set():
            self.job, job.reported = None, True
            if job.error is None:
                self.news, self.opened_at = job.news, self.revision
            else:
                self.refusal = f"{job.what.rstrip('…')} failed. {words.refusal(job.error)}"

    def drop_click(self) -> None:
        """For the end of a page, which may no longer have the button that was clicked."""
        if self._click not in (None, self._acted_on):
            self.refusal = "Nothing was done, because the page had just changed. Check it."
        self._click = None

    def _attempt(self, what: str, action: Callable[[], object], *, clear: bool = False) -> bool:
        with busy(what):
            click, self.refusal, self._click, self._unseen = self._click, self._unseen, None, None
            try:
                if self.refusal is None:
                    action()
                    self.saves += clear
                    self._acted_on, self.dialog, self.opened_at = click, None, self.revision
                    return True
            except (NextshotError, OSError) as error:
                self.refusal = words.refusal(error)
        self._show_refusal()
        return False

    def _show_refusal(self) -> None:
        parts.notice(self.refusal or "", "error")
        self.answered = True


@contextmanager
def busy(what: str) -> Iterator[None]:
    """A spinner that floats, so that no button moves under the pointer."""
    with st.container(key=f"busy-{what}"), st.spinner(what, show_time=True):
        yield
