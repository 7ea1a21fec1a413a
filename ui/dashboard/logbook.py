"""The logbook: forecast against result, every entry, notes and exports."""

from datetime import datetime

import streamlit as st

from nextshot.control.report.logbook import LogbookRow
from nextshot.control.wording import chance_text
from nextshot.ui.dashboard import parts, views, words
from nextshot.ui.dashboard.visit import PLANS, Visit

FILTERS = {
    "All": (),
    "Proposals": PLANS,
    "Shots": ("outcome", "correction", "withdrawal"),
    "Changes": ("start", "change", "told", "queued", "retraction"),
    "Notes": ("note",),
}
MOST_ROWS = 500


def draw(visit: Visit) -> None:
    campaign, device = visit.campaign, visit.campaign.device
    rows = campaign.logbook()
    with parts.row():
        parts.title("Logbook", "entries are never changed; a correction is a new one")
        parts.download("Logbook as CSV", campaign.logbook_csv, "logbook.csv", "text/csv")
        parts.download("Report", campaign.report, "report.html", "text/html")
    _add_note(visit)
    if shots := campaign.shots[-MOST_ROWS:]:
        parts.heading("Forecast against result", "each forecast as it stood before firing")
        views.shots_table(device, shots, list(device.settings))
    with parts.heading_row("Entries", "newest first"):
        chosen = parts.switch("Show", FILTERS)
    rows = [row for row in rows if chosen == "All" or row.kind in FILTERS[chosen]]
    parts.table(
        ["No.", "When", "Who", "What", "Shot", "Forecast", "Details"],
        (_cells(row) for row in reversed(rows[-MOST_ROWS:])),
    )
    if len(rows) > MOST_ROWS:
        parts.quiet(f"These are the newest {MOST_ROWS} of {len(rows)}. The CSV has them all.")


def _add_note(visit: Visit) -> None:
    key = f"note-{visit.saves}"
    with st.form("note", border=False).container(horizontal=True, vertical_alignment="bottom"):
        text = st.text_input("Add a note", key=key)
        shot = parts.number_input(
            "About shot", None, f"{key}-shot", step=1, placeholder="Optional", width=150
        )
        added = st.form_submit_button("Add")
    if added:
        visit.do("Adding the note…", lambda: visit.campaign.note(text, shot), clear=True)


def _cells(row: LogbookRow) -> list[object]:
    when = datetime.fromisoformat(row.when).astimezone().strftime("%d %b %H:%M %Z")
    chance = None if row.p_stable is None else f"{chance_text(row.p_stable)} stable"
    return [row.entry, when, row.who, words.sentence(row.kind), row.shot, chance, row.text]
