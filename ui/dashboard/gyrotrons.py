"""The dialog in which gyrotrons go out, are derated or get stuck."""

from typing import Any

import streamlit as st

from nextshot.ui.dashboard import parts
from nextshot.ui.dashboard.visit import Visit

COLUMNS = [2, 3, 3]


def draw(visit: Visit) -> None:
    campaign, changes = visit.campaign, {}
    for column, text in zip(
        st.columns(COLUMNS), ("Available", "Power (MW)", "Mirror stuck at (°)"), strict=True
    ):
        with column:
            parts.quiet(text)
    for row in campaign.hardware_state.table(campaign.device):
        name, before = row["name"], {field: row[field] for field in ("out", "power", "stuck")}
        key = f"gyrotron-{name}-{before}"
        first, second, third = st.columns(COLUMNS, vertical_alignment="center")
        with third:
            stuck = parts.clearable_number(
                f"{name} stuck at (°)",
                row["stuck"],
                f"{key}-stuck",
                step=0.5,
                format="%.1f",
                placeholder="Moves freely",
                label_visibility="collapsed",
            )
        after: dict[str, Any] = {
            "out": not first.toggle(name, not row["out"], key=f"{key}-on"),
            "power": second.number_input(
                f"{name} power (MW)",
                value=float(row["power"]),
                step=0.05,
                key=f"{key}-power",
                label_visibility="collapsed",
            ),
            "stuck": stuck,
        }
        if after != before:
            changes[name] = after
    # A new proposal would take the place of the one that a waiting shot really ran.
    fired = campaign.next_shot in visit.room.inbox.waiting
    if st.button("Save" if fired else "Save and propose again", type="primary"):
        with visit.doing("Saving…"):
            for name, after in changes.items():  # refuse any before one is logged
                campaign.hardware_state.change(campaign.device, name, restore=True, **after)
            for name, after in changes.items():
                campaign.set_gyrotron(name, restore=True, **after)
            visit.propose_again = bool(changes) and not fired
