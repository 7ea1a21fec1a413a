"""The dialog in which gyrotrons go out, are derated or get stuck."""

from functools import partial
from typing import Any

import streamlit as st

from nextshot.ui.dashboard import parts
from nextshot.ui.dashboard.visit import Visit

COLUMNS = [2, 3, 3]
HEADER = ("Available", "Power (MW)", "Mirror stuck at (°)")
POWER = {"step": 0.05, "format": "%.2f"}
ANGLE = {"step": 0.5, "format": "%.1f", "placeholder": "Moves freely"}


def draw(visit: Visit) -> None:
    campaign, changes = visit.campaign, {}
    for column, text in zip(st.columns(COLUMNS), HEADER, strict=True):
        with column:
            parts.quiet(text)
    rows = campaign.hardware_state.table(campaign.device)
    ask = partial(parts.number_input, label_visibility="collapsed")
    for row in rows:
        name, before = row["name"], {field: row[field] for field in ("out", "power", "stuck")}
        key = f"gyrotron-{name}"
        first, second, third = st.columns(COLUMNS, vertical_alignment="center")
        with second:
            power = ask(f"{name} power (MW)", float(row["power"]), f"{key}-power", **POWER)
        with third:
            stuck = ask(f"{name} stuck at (°)", row["stuck"], f"{key}-stuck", **ANGLE)
        after: dict[str, Any] = {
            "out": not first.toggle(name, key=parts.following(f"{key}-on", not row["out"])),
            "power": power,
            "stuck": stuck,
        }
        if after != before:
            changes[name] = after
    fired = campaign.next_shot in visit.room.inbox.waiting  # so it needs no new proposal

    def save() -> None:
        for name, after in changes.items():  # refuse any before one is logged
            campaign.hardware_state.change(campaign.device, name, restore=True, **after)
        for name, after in changes.items():
            campaign.set_gyrotron(name, restore=True, **after)
        visit.propose_again = bool(changes) and not fired

    visit.announce(("change",), "The fields that you have not touched show it.")
    label = "Save" if fired else "Save and propose again"
    if visit.button(label, {"the gyrotrons": rows}, "save-gyrotrons", type="primary"):
        visit.do("Saving…", save)
