"""How far to trust the advice: the model card and replay reports."""

import streamlit as st

from nextshot.ui.dashboard import parts
from nextshot.ui.dashboard.visit import Visit


def draw(visit: Visit) -> None:
    parts.title("Model", "how far to trust the advice")
    card, replays = st.tabs(["Model card", "Replay reports"])
    with card:
        if folder := visit.campaign.model_folder:
            text = (folder / "card.md").read_text("utf-8", errors="replace")
            st.markdown(f"\n{text}".replace("\n#", "\n####"), width=900)
        else:
            parts.notice(
                "This campaign has no dynamics model. It learns from shots' outcomes alone."
            )
    with replays:
        if reports := visit.room.replays:
            report = st.selectbox(
                "Replay", reports, format_func=lambda path: "/".join(path.parts[-2:]), width=400
            )
            st.iframe(report.read_text("utf-8"), height=900)
        else:
            parts.notice(
                "There are none here. Make one with nextshot replay, and start the dashboard with "
                "--replay and its folder."
            )
