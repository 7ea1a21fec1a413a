"""How far to trust the advice: the model card and replay reports; and updating it."""

import streamlit as st

from nextshot.data_pipeline.progress import Progress
from nextshot.ui.dashboard import parts
from nextshot.ui.dashboard.visit import Visit


def draw(visit: Visit) -> None:
    parts.title("Model", "how far to trust the advice")
    card, update, replays = st.tabs(["Model card", "Update", "Replay reports"])
    with update:
        _update(visit)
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


def _update(visit: Visit) -> None:
    campaign, room = visit.campaign, visit.room
    parts.quiet(
        "Between run days, fine-tune the model on this campaign's shots, or take a newer archive "
        "or model. The log and what its shots have taught are kept. A model that forecasts worse "
        "is not taken."
    )
    with parts.row():
        archive, model = (
            st.selectbox(
                f"A newer {kind}",
                offered,
                None,
                placeholder="Keep it" if offered else f"Start the dashboard with --{kind}",
                disabled=not offered,
                width=320,
            )
            for kind, offered in (
                ("archive", [each.folder for each in room.archives]),
                ("model", room.models),
            )
        )
        label = "Take it" if archive or model else "Fine-tune"
        seen = {"the scenario": campaign.setup.scenario.name, "the choice": (archive, model)}
        asked = visit.button(label, seen, "update", type="primary")

    def update(progress: Progress) -> None:
        room.update = campaign.update(archive, model, progress=progress).text

    if asked:
        visit.do_slowly("Updating…", "The update is finished.", update)
    parts.notice(room.update)
