"""The queue of shots to come, and what the physicist knows of the machine."""

from functools import partial

import streamlit as st

from nextshot.ui.dashboard import parts, words
from nextshot.ui.dashboard.plan import series_fields
from nextshot.ui.dashboard.visit import Visit

ROLES = {
    "control": "The last optimized shot without ECH, unless you set controls here.",
    "scan": "A shot for each value, with the rest as in the last optimized shot.",
    "reference": "The reference shot's own settings.",
    "optimized": "A shot whose controls are optimized when its turn comes.",
}
SCAN_SHOTS = 3


def draw(visit: Visit) -> None:
    parts.title("Queue", "Propose gives these first; only optimized shots count in the headline")
    left, right = st.columns([7, 4], gap="large")
    with left:
        with st.container(border=True):
            _add(visit)
        _waiting(visit)
    with right, st.container(border=True):
        _tell(visit)


def _add(visit: Visit) -> None:
    campaign, device, key = visit.campaign, visit.campaign.device, f"queue-{visit.saves}"
    with parts.heading_row("Add"):
        role = parts.switch("Role", ROLES, format_func=words.sentence, key="queue-role")
    parts.quiet(ROLES[role])
    series, settings = "", {}
    with parts.row():
        if role == "scan":
            names, worded = [*device.controls, *device.context], partial(words.name, device)
            name = st.selectbox("Setting", names, format_func=worded, key="scanned", width=150)
            series = series_fields(device, name, campaign.default_settings[name], SCAN_SHOTS, key)
        else:
            for name in device.context if role == "optimized" else device.settings:
                settings[name] = parts.setting_input(
                    device, name, None, key, placeholder="", width=170
                )
    with parts.row():
        why = st.text_input("Why? For the logbook.", key=f"{key}-why", placeholder="Optional")
        added = visit.button(
            "Add to the queue", {"the queue": list(campaign.queue)}, type="primary"
        )
    given = {name: value for name, value in settings.items() if value is not None}
    add = partial(campaign.scan, series) if series else partial(campaign.enqueue, role, given)
    if added:
        visit.do("Queueing…", partial(add, why=why), clear=True)


def _waiting(visit: Visit) -> None:
    campaign, device, queue = visit.campaign, visit.campaign.device, visit.campaign.queue
    if not queue:
        return parts.quiet("The queue is empty, so Propose gives an optimized shot.")
    parts.table(
        ["Entry", "Role", *(words.label(device, name) for name in device.settings), "Why"],
        (
            [
                entry,
                words.sentence(shot.role),
                *(words.number(device, n, shot.settings.get(n)) for n in device.settings),
                shot.why,
            ]
            for entry, shot in queue.items()
        ),
    )
    parts.notice("\n".join(text for text in campaign.warnings if "the queue" in text), "warning")
    with parts.row():
        entry = st.selectbox("Entry", queue, None, key="entry", placeholder="Choose", width=130)
        remove = visit.button("Remove it", {"the entry": entry}, disabled=entry is None)
        clear = visit.button("Empty the queue", {"the queue": list(queue)})
    if remove or clear:
        visit.do("Removing…", partial(campaign.dequeue, entry if remove else None))


def _tell(visit: Visit) -> None:
    campaign, device, key = visit.campaign, visit.campaign.device, f"tell-{visit.saves}"
    parts.heading("What you know", f"from shot {campaign.next_shot} on")
    changed = st.checkbox("The machine has just been worked on", key=f"{key}-changed")
    unchanged = st.checkbox("Nothing has been done to it overnight", key=f"{key}-unchanged")
    q2, label = None, "Measured radius of q=2 (ρ)"
    if device.heating:
        q2 = parts.number_input(label, None, f"{key}-q2", step=0.01, format="%.3f", placeholder="")
    with parts.row():
        worded = partial(words.label, device)
        name = st.selectbox("A control", device.controls, format_func=worded, key=f"{key}-name")
        size = parts.number_input(
            "comes out higher by", None, f"{key}-size", step=0.01, format="%.3f", placeholder=""
        )
    why = st.text_input("How do you know?", key=f"{key}-why", placeholder="Optional")
    if visit.button("Tell the model", {"the shot": campaign.next_shot}):
        offset = {} if size is None else {name: size}
        tell = partial(campaign.tell, changed=changed, unchanged=unchanged, offset=offset, q2=q2)
        visit.do("Logging…", partial(tell, why=why), clear=True)
    for entry, told in campaign.told.items():
        with st.container(horizontal=True, vertical_alignment="center"):
            parts.quiet(words.sentence(told.describe(device)))
            retracted = visit.button("Retract", {}, f"retract-{entry}", size="small")
        if retracted:
            visit.do("Logging…", partial(campaign.retract, entry))
