"""Recording a shot, or correcting its record."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from nextshot.control.log.entries import ROLES, RecordedShot
from nextshot.control.log.labels import other_endings
from nextshot.control.log.recording import CLEARABLE, NO_PROPOSAL, ConflictError
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.ui.dashboard import charts, goal, parts, words
from nextshot.ui.dashboard.visit import PLANS, Visit
from nextshot.ui.upload_process import read_in_time

OFFERED_PLANS = 20
SETTINGS_ACROSS = 4
NEW, CORRECT = "New shot", "Correct a shot"
FIELDS = {"event": "onset", "ended": "ending", "stable": "stable_until"}
FIELDS |= {"fault": "fault", "not_fired": "not_fired"}
CAPTIONS = {
    "event": "The model learns when it began.",
    "ended": "A collapse of unknown cause is a disruption.",
    "stable": "The model learns how long it lasted.",
    "fault": "Fired, but says nothing about stability.",
    "not_fired": "Doesn't count against the day's shots.",
}
QUESTIONS = {
    "event": "Onset",
    "ended": "The time of an ending",
    "stable": "Stable until",
    "fault": "What failed?",
    "not_fired": "Why not?",
}


def draw(visit: Visit) -> None:
    campaign, device = visit.campaign, visit.campaign.device
    number, earlier = _choose_shot(visit)
    held = visit.room.inbox.waiting.get(number)
    traces = held.shot if held else campaign.traces(number) if earlier else None
    known = held.shot.info if held else earlier
    key = f"record-{number}" if earlier else "record"
    left, right = st.columns([4, 7], gap="large")
    with left, st.container(border=True):
        with st.container():
            outcome = _outcome(device, known, key)
        measured = goal.measured_fields(campaign, earlier, key)
        extras = _extras(device, earlier, key) | {"measured": measured}
        actions = st.container()
    with right:
        with st.container():
            _traces(visit, traces, outcome)
        typed = {name: st.session_state.get(f"{key}-{name}") for name in device.settings}
        delivered = {name: value for name, value in typed.items() if value is not None}
        plan = _plan(visit, number, delivered | (held.shot.info.settings if held else {}), key)
        settings = _settings(visit, plan, held.shot if held else None, earlier, key)
    given = {"settings": settings, "source": held and held.shot, "proposal": plan}
    given |= outcome | extras
    seen = {"the traces": held and held.id, "the record": earlier, "the plan that it ran": plan}
    with actions:
        label = f"Save the correction to {number}" if earlier else f"Record shot {number}"
        if visit.button(label, seen, "save-record", type="primary", width="stretch"):
            visit.do("Recording…", partial(_save, visit, number, given, correct=bool(earlier)))
        if earlier:
            _withdraw(visit, earlier)
    if visit.conflict and visit.conflict.recorded.shot == number:
        title = f"Shot {number} is already recorded, differently"
        st.dialog(title, width="medium", dismissible=False)(_conflict)(visit, visit.conflict, given)


def _choose_shot(visit: Visit) -> tuple[int, RecordedShot | None]:
    """The number stays as it was when the page opened, whatever others record meanwhile."""
    campaign = visit.campaign
    records = {shot.shot: shot for shot in reversed(campaign.shots)}
    with parts.row():
        parts.title("Record the shot")
        mode = parts.switch("Record", [NEW, CORRECT], disabled=not records, key="record-mode")
        if correcting := mode == CORRECT and bool(records):
            number = st.selectbox("Recorded shot", list(records), key="record-old", width=150)
        else:
            st.session_state.setdefault("record-new", campaign.next_shot)
            number = st.number_input("Shot number", step=1, key="record-new", width=150)
        fetch = _source_controls(visit)
        held = visit.room.inbox.waiting.get(number)
        # A new key closes it once the file is read, and so uncovers the traces.
        with st.popover("Upload", icon=":material/upload:", key=f"file-{held and held.id}"):
            file = st.file_uploader("A file that holds this shot", key=f"upload-{number}")
            read = st.button("Read the file", disabled=file is None, type="primary")
    inbox = visit.room.inbox
    if fetch:
        visit.do(f"Fetching shot {number}…", partial(inbox.fetch, campaign, number))
    if read and file:
        upload = partial(read_in_time, campaign, file.name, file.getvalue(), number)
        visit.do("Reading the file…", lambda: inbox.hold(upload(), "uploaded"))
    text = ""
    tone: parts.Tone = "warning"
    if number in records:
        text = f"Shot {number} is on record: {words.result(campaign.device, records[number])}."
        tone = "info" if correcting else "warning"
    elif campaign.proposals and number != campaign.next_shot:
        text = f"The shot that is due is {campaign.next_shot}, not {number}. Check it."
    elif inbox.last_refusal:
        text = f"Still watching. The last try said: {words.refusal(inbox.last_refusal)}"
        tone = "info"
    parts.notice(text, tone)
    return number, records[number] if correcting else None


def _source_controls(visit: Visit) -> bool:
    inbox = visit.room.inbox
    if inbox.source is None:
        hint = "Start the dashboard with --source to fetch shots over MDSplus."
        return st.button("Fetch", icon=":material/sync:", disabled=True, help=hint)
    st.toggle(
        "Watch for it",
        inbox.watching,
        key=f"watch-{inbox.watching}",
        on_change=inbox.watch,
        args=(visit.campaign, not inbox.watching),
    )
    return st.button("Fetch", icon=":material/sync:")


def _outcome(device: Device, known: ShotInfo | RecordedShot | None, key: str) -> dict[str, Any]:
    """The arguments of `Campaign.record` that say how the shot went."""
    names, was, why = words.outcomes(device), None, ""
    began = other_endings(device, known) if known else {}
    if isinstance(known, RecordedShot):
        was, why = known.outcome, known.why or ""
    elif known:
        was = known.outcome
    was = "ended" if began and was != "event" else was
    kind = st.radio(
        "How did it go?",
        list(names),
        None,
        format_func=names.__getitem__,
        captions=[CAPTIONS[name] for name in names],
        key=parts.following(f"{key}-kind", was if was in names else None),
    )
    if kind is None:
        return {}
    question, field = QUESTIONS[kind], f"{key}-{kind}"
    if kind in ("fault", "not_fired"):
        return {FIELDS[kind]: parts.text_input(question, why if kind == was else "", field)}
    typed: dict[str, Any] = {}
    if kind != "ended":
        time = getattr(known, FIELDS[kind], None)
        typed[FIELDS[kind]] = parts.time_input(device, question, time, field, placeholder="")
    if kind != "stable" and device.other_endings:
        typed["ending"] = _endings(device, began, key)
    return typed


def _endings(device: Device, began: Mapping[str, float], key: str) -> dict[str, float]:
    times = {}
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="bottom"):
        for name, ending in device.other_endings.items():
            label, options = words.sentence(ending.name), {"placeholder": "None", "width": 135}
            field = f"{key}-ending-{name}"
            times[name] = parts.time_input(device, label, began.get(name), field, **options)
    return {name: time for name, time in times.items() if time is not None}


def _extras(device: Device, earlier: RecordedShot | None, key: str) -> dict[str, Any]:
    trip, reason = (earlier.trip, earlier.off_scenario) if earlier else (None, None)
    with st.expander("Anything unusual?"):
        if device.hardware:
            trip = parts.time_input(
                device, "A gyrotron tripped at", trip, f"{key}-trip", placeholder="No trip"
            )
        reason = parts.text_input("It left the scenario, because", reason or "", f"{key}-off")
        role = st.selectbox(
            "Its role",
            ROLES,
            None,
            words.sentence,
            key=f"{key}-role",
            placeholder=words.sentence(earlier.role) if earlier else "As proposed",
        )
    typed = {"trip": trip, "off_scenario": reason.strip() or None}
    emptied = [name for name in CLEARABLE if typed[name] is None and getattr(earlier, name, None)]
    return typed | {"clear": emptied, "role": role}


def _traces(visit: Visit, shot: Shot | None, outcome: Mapping[str, Any]) -> None:
    device, inbox = visit.campaign.device, visit.room.inbox
    if shot is None:
        return parts.notice("No traces yet. Load the shot, or just type how it went.")
    info, held = shot.info, inbox.waiting.get(shot.info.shot)
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.heading(
            f"Shot {info.shot}", f"{held.origin}, not yet saved" if held else "as recorded"
        )
        if held:
            st.button("Discard traces", on_click=inbox.discard, args=(info.shot,), type="tertiary")
    labels = [name for name, signal in device.signals.items() if signal.role == "label"]
    shown = [*(rule.signal for rule in device.event.rules), *labels]
    if signal := next((name for name in shown if name in shot.signals), None):
        marks = {}
        if ended := info.ended(device):
            found = "Detected onset" if held else "Onset"
            marks[found if ended.event else "Stable until"] = ended.time
        typed = outcome.get("onset") or outcome.get("stable_until")
        if typed and typed not in marks.values():
            marks["Yours"] = typed
        charts.show(charts.amplitude(device, shot, signal, marks), "amplitude", 290)
    else:
        parts.notice("It has no mode amplitude to show.")
    for flag in info.flags:
        parts.notice(words.flag(device, flag), "warning")


def _plan(visit: Visit, number: int, delivered: dict[str, float], key: str) -> int | None:
    """The proposal that the shot ran. It starts as the log's, or as None if that is in doubt."""
    campaign = visit.campaign
    behind = campaign.proposal_behind(number, delivered)
    in_doubt = campaign.proposals_in_doubt(number, delivered)
    known = [*campaign.proposals[-OFFERED_PLANS:], *in_doubt, *filter(None, [behind])]
    names = {p.id or 0: f"Proposal {p.id}, for shot {p.shot}, by {p.who}" for p in known}
    names[NO_PROPOSAL] = "None of them"
    stored = behind.id if behind else None if in_doubt else NO_PROPOSAL
    visit.announce(PLANS, "Check the plan that it ran.")
    doubt = " or ".join(f"proposal {proposal.id}" for proposal in in_doubt)
    parts.notice(doubt and f"It may have run {doubt}. Choose the plan that it ran.", "warning")
    with parts.row():
        parts.heading("Settings")
        return st.selectbox(
            "Plan that it ran",
            sorted(names, reverse=True),
            None,
            names.__getitem__,
            key=parts.following(f"{key}-plan", stored),
            width=380,
        )


def _settings(
    visit: Visit, plan: int | None, fetched: Shot | None, earlier: RecordedShot | None, key: str
) -> dict[str, float]:
    """Planned beside delivered. Returns those that the operator typed."""
    device, proposal = visit.campaign.device, visit.campaign.get_proposal(plan) if plan else None
    planned = proposal.settings if proposal else {}
    delivered = fetched.info.settings if fetched else earlier.settings if earlier else {}
    row = "Planned" if not proposal or proposal.decision == "accepted" else "Planned, not accepted"
    typed, hint = {}, "No change" if earlier else "As planned" if planned else "Needed"
    every = list(device.settings)
    for group in (every[i : i + SETTINGS_ACROSS] for i in range(0, len(every), SETTINGS_ACROSS)):
        parts.table(
            ["", *(words.name(device, name) for name in group)],
            (
                [title, *(words.amount(device, name, values.get(name)) for name in group)]
                for title, values in ((row, planned), ("Delivered", delivered))
                if values or title == row
            ),
        )
        if names := [name for name in group if earlier or name not in delivered]:
            for column, name in zip(st.columns(len(names)), names, strict=True):
                with column:
                    typed[name] = parts.setting_input(
                        device, name, None, key, prefix="Delivered ", placeholder=hint
                    )
    return {name: value for name, value in typed.items() if value is not None}


def _save(visit: Visit, number: int, given: dict[str, Any], *, correct: bool) -> None:
    visit.conflict = None
    kind = next((kind for kind, field in FIELDS.items() if field in given), None)
    if kind is None:
        raise InputError("Choose how the shot went.")
    if given[FIELDS[kind]] in (None, "", {}):
        raise InputError(f"Fill in '{QUESTIONS[kind]}' first.")
    try:
        visit.campaign.record(number, correct=correct, **given)
    except ConflictError as conflict:
        visit.conflict = conflict
    else:
        visit.room.inbox.discard(number)
        _return(visit, f"Shot {number} is {'corrected' if correct else 'recorded'}.")


def _conflict(visit: Visit, conflict: ConflictError, given: dict[str, Any]) -> None:
    device, number = visit.campaign.device, conflict.recorded.shot
    records = {shot.shot: shot for shot in visit.campaign.shots}
    versions = {"On record": records.get(number, conflict.recorded), "Yours": conflict.offered}
    parts.table(
        ["Version", "Outcome and settings"],
        ([name, version.describe(device)] for name, version in versions.items()),
    )
    with st.container(horizontal=True):
        replace = visit.button("Replace it with mine", {"the record": versions["On record"]})
        keep = st.button("Keep the record")
    if replace:
        visit.do("Recording…", partial(_save, visit, number, given, correct=True))
    if keep:
        visit.conflict, visit.goto = None, "next"
        st.rerun()


def _withdraw(visit: Visit, record: RecordedShot) -> None:
    def withdraw() -> None:
        visit.campaign.withdraw(record.shot, why)
        _return(visit, f"Shot {record.shot} is withdrawn.")

    with st.expander("Recorded under the wrong number?"):
        why = st.text_input("Why withdraw it?", key=f"withdraw-why-{record.shot}")
        if visit.button(f"Withdraw shot {record.shot}", {"the record": record}):
            visit.do("Withdrawing…", withdraw)


def _return(visit: Visit, news: str) -> None:
    """To a new proposal, unless a plan is already accepted for the coming shot."""
    visit.news, visit.goto = news, "next"
    visit.propose_again = bool(visit.campaign.proposals) and visit.campaign.accepted is None
