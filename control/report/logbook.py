"""The log in words: a row for each entry, for people and for spreadsheets."""

from dataclasses import asdict, dataclass
from typing import Any

from nextshot.control.log.entries import (
    Decision,
    Entry,
    LoggedProposal,
    Note,
    Queued,
    RecordedShot,
    Retraction,
    Setup,
    Told,
    Withdrawal,
)
from nextshot.control.log.staleness import setup_changes, setup_facts
from nextshot.control.log.state import State
from nextshot.control.wording import settings_text
from nextshot.data_pipeline.device import Device


@dataclass(frozen=True)
class LogbookRow:
    """One entry. `p_stable` is the forecast before firing, and `result` what the shot then did."""

    entry: int
    when: str
    who: str
    kind: str
    shot: int | None
    text: str
    p_stable: float | None = None
    result: str | None = None


def logbook(device: Device, state: State) -> list[LogbookRow]:
    writer = _Writer(device, state)
    return [writer.row(entry) for entry in state.entries]


def logbook_csv(rows: list[LogbookRow]) -> str:
    return to_csv([asdict(row) for row in rows])


def to_csv(rows: list[dict[str, Any]]) -> str:
    """A table for spreadsheets, with a byte-order mark, without which Excel misreads UTF-8."""
    import pandas as pd

    from nextshot.control.export.tables import csv_bytes

    return "\ufeff" + csv_bytes(pd.DataFrame(rows, dtype=object)).decode()


class _Writer:
    """Words each entry, given those before it."""

    def __init__(self, device: Device, state: State) -> None:
        self.device, self.state = device, state
        self.setup: Setup | None = None
        self.recorded: set[int] = set()
        self.ran = {record.proposal: record for record in state.shots}

    def row(self, entry: Entry) -> LogbookRow:
        head, device = (entry.id, entry.when, entry.who), self.device
        match body := entry.body:
            case Setup():
                return LogbookRow(*head, "change" if self.setup else "start", None, self._set(body))
            case LoggedProposal():
                origin, ran = body.question.origin, self.ran.get(entry.id)
                role = "" if body.question.role == "optimized" else f"{body.question.role} shot: "
                return LogbookRow(
                    *head,
                    "proposal" if origin in ("optimizer", "queue") else origin,
                    ran.shot if ran else body.question.shot,
                    role + settings_text(device, body.plan.settings),
                    body.forecast.p_stable,
                    ran.result(device) if ran else None,
                )
            case Decision():
                text = f"proposal {body.proposal}" + (f": {body.why}" if body.why else "")
                ran = self.ran.get(body.proposal)
                shot = ran.shot if ran else self.state.proposals[body.proposal].question.shot
                return LogbookRow(*head, body.verdict, shot, text)
            case RecordedShot():
                kind = "correction" if body.shot in self.recorded else "outcome"
                self.recorded.add(body.shot)
                text, result = body.describe(device), body.result(device)
                return LogbookRow(*head, kind, body.shot, text, body.p_stable, result)
            case Withdrawal():
                self.recorded.remove(body.shot)
                return LogbookRow(*head, "withdrawal", body.shot, body.why)
            case Note():
                return LogbookRow(*head, "note", body.shot, body.text)
            case Queued():
                return LogbookRow(*head, "queued", None, body.describe(device))
            case Told():
                return LogbookRow(*head, "told", body.since, body.describe(device))
            case Retraction():
                taken_back = self.row(self.state.entries[body.entry - 1]).text
                return LogbookRow(*head, "retraction", None, f"entry {body.entry}, {taken_back}")

    def _set(self, setup: Setup) -> str:
        earlier, self.setup = self.setup, setup
        if earlier is not None:
            return "; ".join(setup_changes(self.device, earlier, setup))
        facts = setup_facts(self.device, setup)
        return "; ".join(f"{name}: {value}" for name, value in facts.items())
