"""Starting a campaign, in a folder that has none yet."""

from pathlib import Path

import streamlit as st

from nextshot.control.campaign import Campaign
from nextshot.data_pipeline.progress import Progress
from nextshot.ui.dashboard import parts
from nextshot.ui.dashboard.setup import limit_fields
from nextshot.ui.dashboard.visit import Visit

STARTED = "The campaign has started."


def draw(visit: Visit) -> None:
    room = visit.room
    parts.title("Start a campaign", room.folder.name)
    left, right = st.columns([7, 4], gap="large")
    with left, st.container(border=True):
        parts.heading("From past shots")
        if room.archives:
            _from_archive(visit)
        else:
            parts.quiet("Start the dashboard with --archive, and --model if you have one.")
    with right, st.container(border=True):
        parts.heading("Or practise first")
        parts.quiet(
            "A day on the virtual tokamak, with a button that fires the shot. It fills this "
            "folder, and takes a few minutes to set up."
        )
        if visit.button("Start a practice day", {}):
            visit.do_slowly("Setting up the practice day…", STARTED, room.start_practice)


def _from_archive(visit: Visit) -> None:
    room, (first, second, third) = visit.room, st.columns(3)
    index = first.selectbox(
        "Archive",
        range(len(room.archives)),
        format_func=lambda i: f"{room.archives[i].folder.name} ({room.archives[i].device.name})",
    )
    archive = room.archives[index]
    model = second.selectbox(
        "Dynamics model", [*room.models, "None"], format_func=lambda it: getattr(it, "name", it)
    )
    reference = third.number_input(
        "Reference shot",
        value=None,
        step=1,
        placeholder="None" if model == "None" else "A typical one",
    )
    limits, steps = limit_fields(archive.device, {}, {}, f"start-{index}")
    with st.columns(3)[0]:
        shots = st.number_input("Shots a day", 1, 1000, 8)

    def create(progress: Progress) -> None:
        Campaign.create(
            room.folder,
            archive,
            model if isinstance(model, Path) else None,
            reference,
            limits=limits,
            max_step=steps,
            shots_per_day=shots,
            progress=progress,
        )

    if visit.button("Start the campaign", {}, type="primary"):
        visit.do_slowly("Starting the campaign…", STARTED, create)
