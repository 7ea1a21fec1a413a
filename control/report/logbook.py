"""The log in words: a row for each entry, for people and for spreadsheets."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from nextshot.control.log import entries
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
    """Each entry in words, given those before it."""
    rows: list[LogbookRow] = []
    setup, recorded = None, set[int]()
    runs = {record.proposal: record for record in state.shots}
    for entry in state.entries:
        row = partial(LogbookRow, entry.id, entry.when, entry.who)
        match body := entry.body:
            case entries.Setup() if setup:
                rows.append(row("change", None, "; ".join(setup_changes(device, setup, body))))
                setup = body
            case entries.Setup():
                facts = (f"{name}: {value}" for name, value in setup_facts(device, body).items())
                rows.append(row("start", None, "; ".join(facts)))
                setup = body
            case entries.LoggedProposal(question=asked):
                kind: str = "proposal" if asked.origin in ("optimizer", "queue") else asked.origin
                role = "" if asked.role == "optimized" else f"{asked.role} shot: "
                text, ran = role + settings_text(device, body.plan.settings), runs.get(entry.id)
                shot, result = (ran.shot, ran.result(device)) if ran else (asked.shot, None)
                rows.append(row(kind, shot, text, body.forecast.p_stable, result))
            case entries.Decision():
                text = f"proposal {body.proposal}" + (f": {body.why}" if body.why else "")
                rows.append(row(body.verdict, rows[body.proposal - 1].shot, text))
            case entries.RecordedShot():
                kind = "correction" if body.shot in recorded else "outcome"
                text, result = body.describe(device), body.result(device)
                rows.append(row(kind, body.shot, text, body.p_stable, result))
                recorded.add(body.shot)
            case entries.Withdrawal():
                rows.append(row("withdrawal", body.shot, body.why))
                recorded.remove(body.shot)
            case entries.Note():
                rows.append(row("note", body.shot, body.text))
            case entries.Queued():
                rows.append(row("queued", None, body.describe(device)))
            case entries.LoggedTold():
                rows.append(row("told", body.since, body.describe(device)))
            case entries.Retraction():
                taken_back = rows[body.entry - 1].text
                rows.append(row("retraction", None, f"entry {body.entry}, {taken_back}"))
    return rows


def logbook_csv(rows: list[LogbookRow]) -> str:
    return to_csv([asdict(row) for row in rows])


def to_csv(rows: list[dict[str, Any]]) -> str:
    """A table for spreadsheets, with a byte-order mark, without which Excel misreads UTF-8."""
    import pandas as pd

    from nextshot.control.export.tables import csv_bytes

    return "\ufeff" + csv_bytes(pd.DataFrame(rows, dtype=object)).decode()
