"""The buttons that download a proposal's files.

They are plain buttons. Streamlit's own would hand the file over before the page has seen what was
typed, and whether or not the export could be logged.
"""

import json
import uuid
from base64 import b64encode
from collections.abc import Callable
from functools import partial

import streamlit as st

from nextshot.control.campaign.proposal import Proposal
from nextshot.control.export.files import FORMATS, SIDECAR, TARGETS, as_zip
from nextshot.ui.dashboard.visit import Seen, Visit

SAVE = """<script>if (window.nextshotSaved !== "{once}") {{
  window.nextshotSaved = "{once}";
  const link = document.createElement("a");
  const bytes = Uint8Array.from(atob("{content}"), (letter) => letter.charCodeAt(0));
  link.href = URL.createObjectURL(new Blob([bytes], {{type: "application/octet-stream"}}));
  link.download = {name};
  link.click();
}}</script>"""


def draw(visit: Visit, proposal: Proposal | None, seen: Seen) -> Callable[[], None] | None:
    """Disabled without a proposal. Returns the download that was asked for, if one was."""
    campaign, device = visit.campaign, visit.campaign.device
    has_target = device.heating is not None and device.hardware is not None
    practice = campaign.simulated or bool(device.hardware and device.hardware.illustrative)
    label = "Waveforms" if not has_target else "Practice target" if practice else "Target file"
    button = partial(visit.button, seen=seen, icon=":material/download:", disabled=not proposal)
    download, asked = partial(_download, visit, proposal, practice), None
    if button(label):
        asked = partial(download, "pcs" if has_target else "csv", zipped=False)
    with st.popover("More files", disabled=not proposal), st.container(gap="xxsmall"):
        st.caption("Each is a zip, with a record of its origin. Downloading accepts the proposal.")
        for name, format in FORMATS.items():
            if (has_target or name not in TARGETS) and button(format.description, type="tertiary"):
                asked = partial(download, name, zipped=True)
    return asked


def _download(
    visit: Visit, proposal: Proposal | None, practice: bool, format: str, *, zipped: bool
) -> None:
    proposal = visit.campaign.get_proposal(proposal)
    before = visit.campaign.accepted
    files = visit.campaign.export_files(format, practice=practice, proposal=proposal)
    if before and before != proposal:
        visit.news = f"This download accepts proposal {proposal.id} in place of {before.id}."
    name, *others = (name for name in files if not name.endswith(SIDECAR))
    content = files[name]
    if zipped or others:
        stem = f"shot-{proposal.shot}" + ("-practice" if practice else "")
        name, content = f"{stem}-{format}.zip" if zipped else f"{stem}.zip", as_zip(files)
    visit.download = SAVE.format(
        once=uuid.uuid4().hex, content=b64encode(content).decode(), name=json.dumps(name)
    )
