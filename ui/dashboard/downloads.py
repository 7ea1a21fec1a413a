"""The buttons that download a proposal's files."""

from contextlib import suppress
from functools import partial

import streamlit as st

from nextshot.control.campaign import Campaign
from nextshot.control.campaign.proposal import Proposal
from nextshot.control.export.files import FORMATS, as_zip
from nextshot.data_pipeline.errors import InputError
from nextshot.ui.dashboard.visit import Visit

TARGETS = ("pcs", "plain")


def draw(visit: Visit, proposal: Proposal | None) -> str | None:
    """Disabled without a proposal. Returns why its files can't be made, if they can't."""
    campaign, device = visit.campaign, visit.campaign.device
    has_target = device.heating is not None and device.hardware is not None
    practice = campaign.simulated or bool(device.hardware and device.hardware.illustrative)
    label = "Waveforms" if not has_target else "Practice target" if practice else "Target file"
    button = partial(st.download_button, icon=":material/download:")
    main = "pcs" if has_target else "csv"
    if not proposal:
        button(label, b"", disabled=True)
        st.popover("More files", disabled=True)
        return None
    stem = f"shot-{proposal.shot}{'-practice' * practice}"
    make = partial(_content, campaign, proposal, practice)
    accept = partial(_accept, campaign, proposal)
    alone = None if has_target and proposal.knots else stem + FORMATS[main].suffix
    button(
        label,
        partial(make, main, alone),
        alone or f"{stem}.zip",
        key=f"get-{proposal.id}",
        on_click=accept,
    )
    with st.popover("More files"), st.container(gap="xxsmall"):
        st.caption("Each is a zip, with a record of its origin. Downloading accepts the proposal.")
        for name, format in FORMATS.items():
            if has_target or name not in TARGETS:
                button(
                    format.description,
                    partial(make, name, None),
                    f"{stem}-{name}.zip",
                    key=f"get-{proposal.id}-{name}",
                    on_click=accept,
                    type="tertiary",
                )
    return None


def _content(
    campaign: Campaign, proposal: Proposal, practice: bool, format: str, alone: str | None
) -> bytes:
    """Made at the click, so that a proposal that has just gone stale is refused."""
    files = campaign.export_files(format, practice=practice, proposal=proposal)
    return files[alone] if alone else as_zip(files)


def _accept(campaign: Campaign, proposal: Proposal) -> None:
    """As on the command line, the log takes an exported proposal to be the one that runs."""
    if proposal.decision is None:
        with suppress(InputError):  # it went stale, which the redrawn page says
            campaign.accept(proposal, why="downloaded")
