"""What a campaign's entries add up to, at any point in its log."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cached_property

from nextshot.control.log import run_days
from nextshot.control.log.entries import (
    EXPORTED,
    Decision,
    Entry,
    LoggedProposal,
    LoggedRequest,
    LoggedTold,
    Queued,
    RecordedShot,
    Retraction,
    ScenarioSummary,
    Setup,
    Withdrawal,
)


@dataclass
class State:
    """A snapshot, which never changes once it is handed out.

    Attributes:
        records: The latest version of each shot's record, by shot number.
        proposals: Every one, by entry id.
        decisions: The latest decision on each proposal.
        last_firing: The entry that last added a fired shot.
        last_withdrawal: The entry that last withdrew one.
    """

    entries: list[Entry] = field(default_factory=list)
    setups: list[Setup] = field(default_factory=list)
    records: dict[int, RecordedShot] = field(default_factory=dict)
    recorded_at: dict[int, str] = field(default_factory=dict)
    proposals: dict[int, LoggedProposal] = field(default_factory=dict)
    decisions: dict[int, Decision] = field(default_factory=dict)
    last_firing: int = 0
    last_withdrawal: int = 0

    def extended(self, entries: Sequence[Entry]) -> "State":
        if not entries:
            return self
        state = State(*(copy(getattr(self, each.name)) for each in fields(self)))
        for entry in entries:
            state._apply(entry)
        return state

    def _apply(self, entry: Entry) -> None:
        self.entries.append(entry)
        match body := entry.body:
            case Setup():
                self.setups.append(body)
            case LoggedProposal():
                self.proposals[entry.id] = body
            case Decision():
                self.decisions[body.proposal] = body
            case RecordedShot():
                if body.shot not in self.records:
                    self.recorded_at[body.shot] = entry.when
                    self.last_firing = entry.id if body.fired else self.last_firing
                self.records[body.shot] = body
            case Withdrawal():
                del self.records[body.shot]
                self.last_withdrawal = entry.id
                self.last_firing = max(
                    (shot.proposal or 0 for shot in self.records.values() if shot.fired), default=0
                )

    def as_of(self, revision: int) -> "State":
        """The state just after that entry."""
        return self if revision == self.revision else State().extended(self.entries[:revision])

    def setup_at(self, revision: int) -> Setup:
        """That of `as_of`, found without replaying the log."""
        bodies = (self.entries[row].body for row in range(revision - 1, -1, -1))
        setups = (body for body in bodies if isinstance(body, Setup))
        return self.setup if len(self.setups) == 1 else next(setups)

    @property
    def revision(self) -> int:
        return len(self.entries)

    @property
    def setup(self) -> Setup:
        return self.setups[-1]

    @cached_property
    def scenarios(self) -> dict[str, ScenarioSummary]:
        """Every scenario so far, by name."""
        return {setup.scenario.name: setup.scenario for setup in self.setups}

    @cached_property
    def shots(self) -> list[RecordedShot]:
        return [self.records[number] for number in sorted(self.records)]

    @property
    def settled(self) -> set[int]:
        """The shots whose record stands in for any copy in the archive."""
        return {shot.shot for shot in self.shots if shot.outcome != "unresolved"}

    @property
    def simulated(self) -> bool:
        return self.setup.simulated or any(shot.simulated for shot in self.shots)

    @property
    def following_shot(self) -> int:
        """The number after the last shot's, be it recorded or in an archive taken since."""
        return self._last_number + 1 if self.records else self.setup.first_shot

    @property
    def _last_number(self) -> int:
        """Of a shot that is past. Records may be numbered below the first archive's shots."""
        updated = self.setup.first_shot > self.setups[0].first_shot
        return max([*self.records, self.setup.first_shot - 1 if updated else -1])

    @cached_property
    def coming(self) -> LoggedRequest | None:
        """What the newest proposal was asked, rejected or not, while its shot is yet to come.

        A withdrawal drops it, since its number may have followed from a mistyped one.
        """
        newest = self.newest_proposal
        if newest is None or newest < self.last_withdrawal or newest in self.ran:
            return None
        question = self.proposals[newest].question
        return question if question.shot > self._last_number else None

    @property
    def next_shot(self) -> int:
        """The coming shot's number, for every front end."""
        return self.coming.shot if self.coming else self.following_shot

    @property
    def coming_proposal(self) -> LoggedProposal | None:
        """The newest proposal if it is for the coming shot, unless it is a dropped queued one."""
        newest = self.newest_proposal
        if newest is None or newest in self.ran or self.number_for(newest) != self.next_shot:
            return None
        proposal = self.proposals[newest]
        queued = proposal.question.queued
        dropped = queued in self.retracted or (queued and self.on_the_table is None)
        return None if dropped else proposal

    def number_for(self, proposal: int) -> int:
        """The shot that a proposal is for. If that was not fired, it waits for the next one."""
        shot = self.proposals[proposal].question.shot
        skipped = shot in self.records and not self.records[shot].fired
        return self.next_shot if skipped and proposal > self.last_firing else shot

    @cached_property
    def ran(self) -> dict[int, int]:
        """The shot that ran each proposal that is spent."""
        return {shot.proposal: shot.shot for shot in self.shots if shot.fired and shot.proposal}

    @property
    def run_day(self) -> str:
        """The coming shot's: that of the last shot while the run goes on, or else today."""
        return run_days.coming_day(self._last_recorded, self.setup.time_zone)

    def day_of_shot(self, stated: str | None) -> str:
        """For a shot that is recorded now, whose source may have stated a date."""
        return run_days.recording_day(self._last_recorded, self.setup.time_zone, stated)

    @property
    def _last_recorded(self) -> run_days.LastShot:
        if not self.shots:
            return None
        return self.shots[-1].day, datetime.fromisoformat(self.recorded_at[self.shots[-1].shot])

    def shots_left(self, day: str) -> int:
        """The next shot included."""
        fired = sum(shot.fired and shot.day == day for shot in self.shots)
        return max(0, self.setup.shots_per_day - fired)

    @cached_property
    def last_settings(self) -> dict[str, float]:
        """What a largest step is measured from. Of a shot with a fault, its plan counts."""
        settings: dict[str, float] = {}
        for shot in self.shots:
            if shot.fired and shot.role != "control":
                settings |= (shot.planned or {}) if shot.outcome == "fault" else shot.settings
        return settings

    @cached_property
    def queue(self) -> dict[int, Queued]:
        """The shots that wait, by entry. One that was lost to a fault waits on."""
        ran = (s.proposal for s in self.shots if s.fired and s.outcome != "fault")
        done = self.retracted | {self.proposals[n].question.queued for n in ran if n}
        waiting = (entry for entry in self.entries if entry.id not in done)
        return {entry.id: entry.body for entry in waiting if type(entry.body) is Queued}

    @cached_property
    def told(self) -> dict[int, LoggedTold]:
        """What people have told and not taken back, by entry."""
        standing = (entry for entry in self.entries if entry.id not in self.retracted)
        return {entry.id: entry.body for entry in standing if type(entry.body) is LoggedTold}

    @cached_property
    def retracted(self) -> set[int]:
        return {entry.body.entry for entry in self.entries if type(entry.body) is Retraction}

    @cached_property
    def exports(self) -> dict[tuple[str, int], int]:
        """The entry of each export, by who made it and of which proposal."""
        return {
            (entry.who, entry.body.proposal): entry.id
            for entry in self.entries
            if type(entry.body) is Decision and entry.body.why.startswith(EXPORTED)
        }

    def verdict(self, proposal: int) -> str | None:
        return self.decisions[proposal].verdict if proposal in self.decisions else None

    @property
    def newest_proposal(self) -> int | None:
        return next(reversed(self.proposals), None)

    @property
    def on_the_table(self) -> int | None:
        """The newest proposal, unless it was rejected."""
        newest = self.newest_proposal
        return None if newest is None or self.verdict(newest) == "rejected" else newest

    @property
    def last_accepted(self) -> int | None:
        return max((n for n in self.decisions if self.verdict(n) == "accepted"), default=None)
