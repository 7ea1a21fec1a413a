"""The first page: what to run next, and the decision on it."""

import math
from itertools import accumulate
from typing import Any

import streamlit as st
from markupsafe import Markup

from nextshot.control.campaign.proposal import Proposal
from nextshot.control.checks import EXPLORATION
from nextshot.control.wording import chance_text
from nextshot.data_pipeline.errors import InputError
from nextshot.sim.practice import fire_practice_shot, is_practice
from nextshot.ui.dashboard import charts, downloads, gyrotrons, parts, views, words
from nextshot.ui.dashboard.visit import Visit

# What fits a screen of 1440 by 900 pixels without scrolling.
CHART_HEIGHT = 280
TABLE_ROWS = 9
NOTE_LINES, LINE_LENGTH = 3, 85


def draw(visit: Visit) -> None:
    campaign = visit.campaign
    proposal = campaign.proposal
    stale = proposal.stale if proposal else []
    context = _request(visit, urgent=proposal is None or bool(stale))
    tiles = views.proposal_tiles(proposal, campaign.shots) if proposal else []
    parts.tiles(tiles + _gyrotron_tile(visit), faded=bool(stale))
    _decision(visit, proposal, stale, context)
    left, right = st.columns([6, 5], gap="large")
    step = 0
    if proposal:
        with left:
            step = _chart(proposal)
            _notes(visit, proposal)
    with right if proposal else left:
        _tables(visit, proposal, step)
    if visit.dialog == "gyrotrons":
        st.dialog("Gyrotrons", width="medium", on_dismiss=visit.close)(gyrotrons.draw)(visit)
    elif visit.dialog == "reject" and proposal:
        st.dialog("Reject this proposal", on_dismiss=visit.close)(_reject)(visit, proposal)


def _request(visit: Visit, *, urgent: bool) -> dict[str, float | None]:
    """The title, and the fields that ask for a proposal. Returns the context as typed."""
    campaign, proposals = visit.campaign, visit.campaign.proposals
    device, key = campaign.device, f"request-{len(proposals)}-{campaign.next_shot}"
    last = next((p for p in reversed(proposals) if p.origin == "optimizer"), None)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        left = campaign.shots_left
        parts.title(f"Shot {campaign.next_shot}", f"{device.name} · {left} left today")
        context: dict[str, Any] = {}
        for name, value in campaign.default_context.items():
            with st.container(width=150):
                context[name] = parts.setting_input(device, name, value, key, prefix="Target ")
        habit = min(
            EXPLORATION, key=lambda n: abs(EXPLORATION[n] - (last.exploration if last else 0.5))
        )
        approach = st.segmented_control(
            "Approach",
            list(EXPLORATION),
            default=habit,
            required=True,
            format_func=words.sentence,
            key=f"{key}-approach",
        )
        with st.popover("Options"):
            shot = st.number_input("Shot number", value=campaign.next_shot, key=f"{key}-shot")
            knots = st.text_input(
                "Let the controls move between these times (s)",
                ", ".join(f"{time:g}" for time, _ in last.knots) if last else "",
                key=f"{key}-knots",
                placeholder="Constant",
            )
        urgent = urgent or context != proposals[-1].context
        asked = st.button("Propose", type="primary" if urgent else "secondary", key="propose")
    if asked or visit.propose_again:
        with visit.doing("Working out the proposal…"):
            visit.propose_again = False
            if campaign.shots and shot <= (past := campaign.shots[-1].shot):
                raise InputError(
                    f"Shots up to {past} are past. Under Options, give a later number than {shot}."
                )
            campaign.propose(context, exploration=approach, shot=shot, knots=_times(knots))
    return context


def _times(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"Can't read '{text}' as times. Write them as in 2, 3.5, 5.") from None


def _gyrotron_tile(visit: Visit) -> list[Markup]:
    rows = visit.campaign.hardware_state.table(visit.campaign.device)
    ready = [row["power"] for row in rows if not row["out"]]
    count, power = f"{len(ready)} of {len(rows)}", f"{sum(ready):.2f} MW available"
    return [parts.tile("Gyrotrons", count, "", power)] if rows else []


def _decision(
    visit: Visit, proposal: Proposal | None, stale: list[str], context: dict[str, float | None]
) -> None:
    """A button's key names what the operator saw, so a late click can't act on anything newer."""
    campaign, seen = visit.campaign, proposal.id if proposal else None
    holds = proposal is not None and not stale and context == proposal.context
    accepted = holds and proposal is not None and proposal.decision == "accepted"
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.notice(*_standing(visit, proposal, stale, holds))
        accept = st.button(
            "Accept", f"accept-{seen}", type="primary", disabled=accepted or not holds
        )
        edit = st.button("Edit")
        repeat = st.button(
            "Repeat last shot", f"repeat-{campaign.next_shot}", disabled=not campaign.shots
        )
        st.button("Reject", on_click=visit.open, args=("reject",), disabled=proposal is None)
        refusal = downloads.draw(visit, proposal if holds else None)
        fire = is_practice(campaign) and st.button(
            "Fire the shot", f"fire-{seen}", type="primary", disabled=not accepted
        )
    if refusal:
        parts.notice(refusal, "error")
    if edit:
        visit.goto = "what-if"
        st.rerun()
    if accept:
        with visit.doing("Accepting…"):
            campaign.accept(seen)
    if repeat:
        with visit.doing("Planning the repeat…"):
            campaign.repeat()
    if fire:
        with visit.doing("Firing on the virtual tokamak…"):
            visit.room.inbox.hold(fire_practice_shot(campaign, proposal), "simulated")
            visit.goto = "record"


def _standing(
    visit: Visit, proposal: Proposal | None, stale: list[str], holds: bool
) -> tuple[str, parts.Tone]:
    if (number := visit.campaign.next_shot) in visit.room.inbox.waiting:
        return f"Shot {number} has arrived. Review it under Record.", "good"
    if proposal is None and visit.campaign.proposals:
        return "Rejected. Propose again, or press Edit for your own settings.", "info"
    if proposal is None:
        return "No proposal yet. Press Propose.", "info"
    if stale:
        why = stale[0] + (", and more" if stale[1:] else "")
        return f"Out of date ({why}). Propose again.", "warning"
    if not holds:
        return "The target has changed. Propose again.", "warning"
    if proposal.decision != "accepted":
        return "Proposed. Waiting for your decision.", "info"
    what = {"edit": "your own settings", "repeat": "a repeat of the last shot"}
    return f"Accepted: {what.get(proposal.origin, 'the settings as proposed')}.", "good"


def _reject(visit: Visit, proposal: Proposal) -> None:
    why = st.text_input("Why? This goes in the logbook.")
    if st.button("Reject it", f"reject-{proposal.id}", type="primary"):
        with visit.doing("Rejecting…"):
            visit.campaign.reject(proposal, why=why)


def _chart(proposal: Proposal) -> int:
    """Returns the step of a moving plan that the operator is looking at."""
    plan, step = proposal.plan, 0
    with parts.heading_row("ECH deposition" if plan.heating else "Forecast"):
        if plan.heating and plan.knots:
            step = st.segmented_control(
                "At",
                range(len(plan.steps)),
                default=0,
                required=True,
                format_func=lambda i: words.time(plan.knots[i][0]),
                label_visibility="collapsed",
                key=f"step-{proposal.id}",
            )
    if plan.heating:
        figure = charts.deposition(proposal, step)
    else:
        figure = charts.survival(proposal.device, {"Proposal": proposal.forecast})
    charts.show(figure, "plan", CHART_HEIGHT)
    return step


def _tables(visit: Visit, proposal: Proposal | None, step: int) -> None:
    campaign, hardware = visit.campaign, visit.campaign.device.hardware
    if hardware:
        with parts.heading_row("Gyrotrons", "illustrative figures" * hardware.illustrative):
            st.button("Change gyrotrons", on_click=visit.open, args=("gyrotrons",), size="small")
        if proposal:
            with st.container(key="beams"):
                views.gyrotron_table(proposal, step)
        else:
            parts.quiet("; ".join(campaign.hardware_state.describe()) or "All are available.")
    elif proposal:
        parts.heading_row("Alternatives", "try one under What if")
        _alternatives(proposal)
    rows_left = TABLE_ROWS - (len(hardware.gyrotrons) if hardware else 4)
    if rows_left > 0 and (shots := campaign.shots[-rows_left:]):
        views.shots_table(campaign.device, shots, [])


def _alternatives(proposal: Proposal) -> None:
    device = proposal.device
    if not proposal.alternatives:
        return parts.quiet("None that differ enough.")
    parts.table(
        [*(words.name(device, name) for name in device.controls), "Chance"],
        (
            [
                *(words.amount(device, *pair) for pair in other.controls.items()),
                chance_text(other.p_stable),
            ]
            for other in proposal.alternatives
        ),
    )


def _notes(visit: Visit, proposal: Proposal) -> None:
    """Warnings first, then what the last shot's record and the model have to say."""
    notes: dict[str, parts.Tone] = dict.fromkeys(views.warnings(proposal), "warning")
    for shot in visit.campaign.shots[-1:]:
        notes |= {f"Shot {shot.shot}: {text}": "warning" for text in shot.warnings}
    notes |= dict.fromkeys(proposal.hypotheses, "info")
    worded = list(notes.items())
    lines = accumulate(math.ceil(len(text) / LINE_LENGTH) for text, _ in worded)
    shown = max(1, sum(total <= NOTE_LINES for total in lines))
    with st.container(gap="xsmall"):
        for text, tone in worded[:shown]:
            parts.notice(text, tone)
        if rest := worded[shown:]:
            warns = any(tone == "warning" for _, tone in rest)
            icon = ":material/warning:" if warns else None
            with st.popover(f"{len(rest)} more to know", icon=icon, size="small"):
                parts.points(text for text, _ in rest)
