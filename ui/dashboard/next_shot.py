"""The first page: what to run next, and the decision on it."""

import math
from functools import partial
from itertools import accumulate

import streamlit as st
from markupsafe import Markup

from nextshot.control.campaign import Campaign
from nextshot.control.campaign.proposal import Proposal
from nextshot.control.checks import EXPLORATION
from nextshot.control.log.usual import good_shots, repeatable
from nextshot.control.wording import chance_text, settings_text
from nextshot.data_pipeline.errors import InputError
from nextshot.sim.practice import fire_practice_shot, is_practice
from nextshot.ui.dashboard import charts, downloads, goal, gyrotrons, parts, views, words
from nextshot.ui.dashboard.visit import PLANS, Visit

# What fits a screen of 1440 by 900 pixels without scrolling.
CHART_HEIGHT = 280
TABLE_ROWS = 9
STRIP_HEIGHT, STRIP_ROWS = 28, 2  # what the freed actuators take of those, beside a line of notes
NOTE_LINES, LINE_LENGTH = 3, 85
WHY_HEIGHT, WHY_LENGTH = 28, 190  # of a line of reasons
APPROACHES = (
    "Cautious keeps to settings whose chance is well known. Balanced seeks the most stable shots "
    "today. Exploring gives up more of this shot's chance in order to learn."
)
TRADE_OFF = "Trade-off"


def draw(visit: Visit) -> None:
    campaign = visit.campaign
    proposal = campaign.proposal
    stale = proposal.stale if proposal else []
    retyped, shot = _request(visit, proposal, urgent=proposal is None or bool(stale))
    tiles = views.proposal_tiles(proposal, campaign.shots) if proposal else []
    parts.tiles(tiles + _gyrotron_tile(visit), faded=bool(stale))
    strip = proposal is not None and views.freed_strip(proposal, faded=bool(stale))
    why = " ".join(proposal.reasons) if proposal and not stale else ""
    with st.container(key="reasons") if why else st.empty():
        parts.quiet(why)
    lines = math.ceil(len(why) / WHY_LENGTH)
    _decision(visit, proposal, stale, retyped, shot)
    left, right = st.columns([6, 5], gap="large")
    step = 0
    if proposal:
        with left:
            step = _chart(visit, proposal, CHART_HEIGHT - strip * STRIP_HEIGHT - lines * WHY_HEIGHT)
            _notes(visit, proposal, NOTE_LINES - strip)
    with right if proposal else left:
        _tables(visit, proposal, step, TABLE_ROWS - strip * STRIP_ROWS - max(0, lines - 2))
    dialog = partial(st.dialog, on_dismiss=visit.close)
    match visit.dialog:
        case "gyrotrons", _:
            dialog("Gyrotrons", width="medium")(gyrotrons.draw)(visit)
        case "explain", int(number):
            dialog("What happened", width="large")(_explain)(visit, number)
        case "reject", int(number):
            dialog(f"Reject proposal {number}")(_reject)(visit, number)


def _request(visit: Visit, proposal: Proposal | None, *, urgent: bool) -> tuple[list[str], int]:
    """The title, and the fields that ask for a proposal. Returns those changed, and the shot."""
    campaign, key = visit.campaign, f"request-{visit.saves}"
    device, coming, defaults = campaign.device, campaign.next_shot, campaign.default_context
    last = next((p for p in reversed(campaign.proposals) if p.origin == "optimizer"), None)
    habit = min(
        EXPLORATION, key=lambda n: abs(EXPLORATION[n] - (last.exploration if last else 0.5))
    )
    moving = ", ".join(f"{time:g}" for time, _ in last.knots) if last else ""
    with parts.row():
        queued = f" · {len(queue)} queued" if (queue := campaign.queue) else ""
        about = f"{device.name} · proposal {proposal.id}" if proposal else device.name
        parts.title(f"Shot {coming}", f"{about} · {campaign.shots_left} left today{queued}")
        context = {}
        for name, value in defaults.items():
            context[name] = parts.setting_input(device, name, value, key, "Target ", width=150)
        asked_chance = chance = _standing_chance(visit)
        if asked_chance is not None:
            chance = goal.chance_input(asked_chance, key)
        approach = parts.choice(
            "Approach",
            EXPLORATION,
            habit,
            f"{key}-approach",
            help=APPROACHES,
            format_func=words.sentence,
        )
        with st.popover("Options"):
            shot = parts.number_input("Shot number", coming, f"{key}-shot", step=1)
            knots = parts.text_input(
                "Let the controls move between these times (s)",
                moving,
                f"{key}-knots",
                placeholder="Constant",
            )
            skip = bool(queue) and st.checkbox("Skip the queue", key=f"{key}-skip")
        differs = {
            "target": context != defaults,
            "chance": chance != asked_chance,
            "approach": approach != habit,
            "shot number": shot != coming,
            "list of times": knots != moving,
        }
        retyped = [name for name in differs if differs[name]]
        asked = visit.button("Propose", {}, type="primary" if urgent or retyped else "secondary")

    def propose() -> None:
        visit.propose_again = False
        campaign.propose(
            context,
            exploration=approach,
            shot=_to_come(campaign, shot),
            knots=_times(knots),
            chance=chance,
            skip_queue=skip,
        )

    if asked or visit.propose_again:
        visit.do("Working out the proposal…", propose, clear=True)
    return retyped, shot


def _to_come(campaign: Campaign, shot: int) -> int:
    if campaign.shots and shot <= (past := campaign.shots[-1].shot):
        raise InputError(
            f"Shots up to {past} are past. Under Options, give a later number than {shot}."
        )
    return shot


def _standing_chance(visit: Visit) -> float | None:
    """The goal's, or the one that was chosen from the trade-off for the proposal that holds."""
    aim, proposal = visit.campaign.setup.goal, visit.campaign.proposal
    if proposal and proposal.outlook and not proposal.stale:
        aim = proposal.outlook.goal
    return aim.chance if aim else None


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
    visit: Visit, proposal: Proposal | None, stale: list[str], retyped: list[str], shot: int
) -> None:
    campaign, number = visit.campaign, proposal.id if proposal else None
    seen = {"the proposal": (number, stale), "what you ask for": retyped}
    holds = proposal is not None and not stale and not retyped
    accepted = holds and proposal is not None and proposal.decision == "accepted"
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="decision"):
        parts.notice(*_standing(visit, proposal, stale, retyped))
        accept = visit.button("Accept", seen, type="primary", disabled=accepted or not holds)
        edit = st.button("Edit")
        repeat = _repeat_buttons(visit, number)
        reject = partial(visit.open, "reject", number)
        st.button("Reject", f"reject-{number}", on_click=reject, disabled=not proposal)
        download = downloads.draw(visit, proposal if holds else None, seen)
        fire = is_practice(campaign) and visit.button(
            "Fire the shot", seen, type="primary", disabled=not accepted
        )

    def repeat_shot() -> None:
        campaign.repeat(repeat, shot=_to_come(campaign, shot))

    def fire_shot() -> None:
        visit.room.inbox.hold(fire_practice_shot(campaign, proposal), "simulated")
        visit.goto = "record"

    if edit:
        visit.goto = "what-if"
        st.rerun()
    if accept:
        visit.do("Accepting…", partial(campaign.accept, number))
    if repeat is not None:
        visit.do("Planning the repeat…", repeat_shot, clear=True)
    if download:
        visit.do("Exporting…", download)
    if fire:
        visit.do("Firing on the virtual tokamak…", fire_shot)


def _repeat_buttons(visit: Visit, proposal: int | None) -> int | None:
    """Returns the shot that is to be repeated, if one was asked for."""
    device, shots = visit.campaign.device, visit.campaign.shots
    good = next((shot.shot for shot in reversed(good_shots(device, shots))), None)
    results = {s.shot: f"{s.shot}: {s.result(device)}" for s in reversed(repeatable(device, shots))}
    seen = {"the last shot": shots[-1:], "the proposal": proposal}
    label = "Repeat" if good is None else f"Repeat {good}"
    last = visit.button(label, seen, "repeat", disabled=good is None)
    with st.popover("Another", disabled=not results, key=f"repeat-{visit.saves}"):
        other = st.selectbox(
            "Shot to repeat", results, None, results.__getitem__, key="repeat-other", width=340
        )
        chosen = visit.button("Repeat it", seen, disabled=other is None)
    return good if last else other if chosen else None


def _standing(
    visit: Visit, proposal: Proposal | None, stale: list[str], retyped: list[str]
) -> tuple[str, parts.Tone]:
    if (number := visit.campaign.next_shot) in visit.room.inbox.waiting:
        return f"Shot {number} has arrived. Review it under Record.", "good"
    if proposal is None and visit.campaign.proposals:
        return "Rejected. Propose again, or press Edit for your own settings.", "info"
    if proposal is None:
        return "No proposal yet. Press Propose.", "info"
    if stale:
        why = stale[0] + (", and more" if stale[1:] else "")
        unspent = proposal == visit.campaign.accepted
        remedy = "Propose again, or Edit to keep these settings." if unspent else "Propose again."
        return f"Out of date ({why}). {remedy}", "warning"
    if retyped:
        return f"The {retyped[0]} has changed. Propose again.", "warning"
    if proposal.decision != "accepted":
        by = "" if proposal.who == visit.name else f" by {proposal.who}"
        by += f" from the queue, as a {proposal.role} shot" * (proposal.origin == "queue")
        if visit.campaign.queue and proposal.queued is None:
            return f"Proposed{by}, ahead of the queue. Propose again for the queued shot.", "info"
        return f"Proposed{by}. Waiting for your decision.", "info"
    own = "your" if proposal.who == visit.name else f"{proposal.who}'s"
    past = "the last shot" if proposal.repeats is None else f"shot {proposal.repeats}"
    what = {"edit": f"{own} own settings", "repeat": f"a repeat of {past}"}
    what["queue"] = f"a {proposal.role} shot from the queue"
    then = "Fire it" if is_practice(visit.campaign) else "After the shot, go to Record"
    return f"Accepted: {what.get(proposal.origin, 'the settings as proposed')}. {then}.", "good"


def _reject(visit: Visit, number: int) -> None:
    """It stays about the proposal that it was opened for."""
    campaign, proposal = visit.campaign, visit.campaign.get_proposal(number)
    parts.quiet(f"For shot {proposal.shot}: {settings_text(campaign.device, proposal.settings)}")
    newest = campaign.get_proposal().id
    parts.notice(f"Proposal {newest} has replaced it, and stays." if newest != number else "")
    visit.announce(PLANS, f"This rejects only proposal {number}.")
    why = st.text_input("Why? This goes in the logbook.", key="reject-why")
    seen = {"the proposal": (newest, proposal.decision)}
    if visit.button("Reject it", seen, type="primary"):
        visit.do("Rejecting…", partial(campaign.reject, number, why=why))


def _explain(visit: Visit, last: int) -> None:
    campaign = visit.campaign
    shots = [shot.shot for shot in reversed(campaign.shots) if shot.teaches(campaign.device)]
    found = visit.remember(campaign.explain, st.selectbox("Shot", shots or [last], width=150))
    parts.points(found.sentences)
    st.image(found.png(), width=900)


def _chart(visit: Visit, proposal: Proposal, height: int) -> int:
    """Returns the step of a moving plan that the operator is looking at."""
    plan, step = proposal.plan, 0
    outlook, usual = proposal.outlook, "ECH deposition" if plan.heating else "Forecast"
    titles = [TRADE_OFF, usual] if outlook and outlook.trade_off else [usual]
    title = usual if st.session_state.get("first-chart") == usual else titles[0]
    with parts.heading_row(title):
        goal.ranges(proposal)
        for last in visit.campaign.shots[-1:]:
            if last.teaches(proposal.device):
                explain = partial(visit.open, "explain", last.shot)
                st.button(f"Explain shot {last.shot}", on_click=explain, size="small")
        if len(titles) > 1:
            other = titles[title == TRADE_OFF]
            turn = partial(st.session_state.__setitem__, "first-chart", other)
            st.button(other, on_click=turn, size="small")
        if title == usual and plan.heating and plan.knots:
            times = {index: words.time(time) for index, (time, _) in enumerate(plan.knots)}
            step = parts.switch("At", times, format_func=times.get, key=f"step-{proposal.id}")
    if outlook and title == TRADE_OFF:
        goal.trade_off(visit, proposal, outlook, height)
        return step
    if plan.heating:
        figure = charts.deposition(proposal, step)
    else:
        figure = charts.survival({"Proposal": proposal.forecast})
    charts.show(figure, "plan", height)
    return step


def _tables(visit: Visit, proposal: Proposal | None, step: int, rows: int) -> None:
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
    rows_left = rows - (len(hardware.gyrotrons) if hardware else 4)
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


def _notes(visit: Visit, proposal: Proposal, room: int) -> None:
    """Warnings first, then what the last shot's record and the model have to say."""
    notes: dict[str, parts.Tone] = {}
    if (accepted := visit.campaign.accepted) and accepted != proposal:
        notes[f"Until you accept this, the shot is taken to run proposal {accepted.id}."] = (
            "warning"
        )
    notes |= dict.fromkeys(views.warnings(proposal), "warning")
    for shot in visit.campaign.shots[-1:]:
        notes |= {f"Shot {shot.shot}: {text}": "warning" for text in shot.warnings}
        if shot.traces and shot.ending(proposal.device) and shot.teaches(proposal.device):
            verdict = visit.remember(visit.campaign.explain, shot.shot).sentences[1]
            notes[f"Shot {shot.shot}: {verdict}"] = "info"
    advice = proposal.origin == "optimizer" and visit.remember(visit.campaign.advice)
    if advice and advice.verdict != "go on":
        notes[advice.text] = "good" if advice.verdict == "move on" else "warning"
    notes |= dict.fromkeys(proposal.hypotheses, "info")
    worded = list(notes.items())
    lines = accumulate(math.ceil(len(text) / LINE_LENGTH) for text, _ in worded)
    shown = max(1, sum(total <= room for total in lines))
    with st.container(gap="xsmall"):
        for text, tone in worded[:shown]:
            parts.notice(text, tone)
        if rest := worded[shown:]:
            warns = any(tone == "warning" for _, tone in rest)
            icon = ":material/warning:" if warns else None
            with st.popover(f"{len(rest)} more to know", icon=icon, size="small"):
                parts.points(text for text, _ in rest)
