"""The goal: setting it, the trade-off on which to choose, and what a shot measured towards it."""

from functools import partial
from typing import Any

import plotly.graph_objects as go
import streamlit as st
from markupsafe import Markup

from nextshot.control.campaign import Campaign
from nextshot.control.campaign.proposal import Proposal
from nextshot.control.goals.goal import DEFAULT_CHANCE, Outlook, name_of, nameable, unit_of
from nextshot.control.goals.requirements import parse_all
from nextshot.control.log.entries import RecordedShot
from nextshot.control.wording import chance_text, quantity
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import freed
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.progress import Progress
from nextshot.ui.dashboard import charts, parts, words
from nextshot.ui.dashboard.visit import Visit

DIRECTIONS = {"stable": "Stable shots", "maximize": "The highest", "minimize": "The lowest"}


def setup_fields(visit: Visit) -> None:
    campaign, setup = visit.campaign, visit.campaign.setup
    goal, offered = setup.goal, campaign.freeable
    parts.heading("Goal", "what proposals seek, and what they may change")
    widest = freed(campaign.device, offered)
    left, right = st.columns([7, 4], gap="large")
    with left:
        aims = _aim_fields(widest, campaign, goal.direction if goal else "stable")
        for_good = [name for name in setup.free if name in setup.usual()]
        undoable = [name for name in setup.free if name not in for_good]
        choice = [name for name in offered if name not in for_good]
        free = choice and st.pills(
            "Let the optimizer choose as well",
            choice,
            selection_mode="multi",
            format_func=lambda name: words.name(widest, name),
            key=parts.following(f"goal-free-{setup.free}", undoable),
        )
        listed = ", ".join(name_of(widest, name) for name in for_good)
        parts.quiet(
            f"Free already: {listed}. " * bool(listed)
            + "A target can be dictated again. An actuator stays free, and a limit holds it."
        )
    with right:
        last = [name for name in campaign.device.controls if name not in setup.free][-1]
        names = ", ".join(f"`{name}`" for name in nameable(campaign.device))
        typed = st.text_area(
            "Requirements, one on each line",
            key=parts.following("goal-require", "\n".join(setup.required)),
            placeholder=f"As in {last} <= {campaign.device.settings[last].range[1]:g}",
            help=f"Sums of these, compared by <=, == or >=: {names}. "
            f"Or a cap on an ending, as in `{setup.counted(widest)[-1]} <= 10%`.",
        )

    def save(progress: Progress) -> None:
        if None in aims.values():
            raise InputError("Choose what to seek the highest or the lowest of.")
        require = [line for line in (typed or "").splitlines() if line.strip()]
        dictated = [name for name in undoable if name not in free]
        campaign.configure(**aims, free=free, no_free=dictated, require=require, progress=progress)

    seen = {"the goal": (goal, setup.free, setup.required)}
    if visit.button("Save the goal", seen, type="primary"):
        visit.do_slowly("Saving the goal…", "The goal is saved.", save)


def _aim_fields(widest: Device, campaign: Campaign, stored: str) -> dict[str, Any]:
    """The arguments of `Campaign.configure` that set or remove the goal."""
    goal = campaign.setup.goal
    with parts.row():
        direction = parts.choice(
            "Seek", DIRECTIONS, stored, "goal-direction", format_func=DIRECTIONS.get
        )
        name = st.selectbox(
            "Of",
            nameable(campaign.device),
            None,
            lambda name: words.sentence(name_of(widest, name)),
            key=parts.following("goal-name", goal and goal.name),
            placeholder="Choose",
            disabled=direction == "stable",
            width=220,
        )
        least = goal.chance if goal else DEFAULT_CHANCE
        chance = chance_input(least, "goal", disabled=direction == "stable")
    return {"no_goal": True} if direction == "stable" else {str(direction): name, "chance": chance}


def chance_input(stored: float, key: str, **options: Any) -> float:
    """A chance from 0 to 1, which is typed in percent."""
    shown = round(100 * stored, 6)
    options |= {"min_value": 1.0, "max_value": 99.0, "step": 5.0, "format": "%g", "width": 150}
    typed = parts.number_input("Least chance (%)", shown, f"{key}-chance", **options)
    return stored if typed == shown else typed / 100


def value_tile(proposal: Proposal) -> list[Markup]:
    """For a goal that is a quantity. A setting has its tile anyway."""
    outlook, device = proposal.outlook, proposal.device
    if outlook is None or (name := outlook.goal.name) in device.settings:
        return []
    title = words.sentence(name_of(device, name))
    if outlook.value is None:
        return [parts.tile(title, "–", "", "Not measured yet")]
    mean, low, high = (quantity(v, "", 3) for v in (outlook.value.mean, *outlook.value.interval))
    return [parts.tile(title, mean, words.unit(unit_of(device, name)), f"80%: {low} to {high}")]


def ranges(proposal: Proposal) -> None:
    if proposal.outlook is None or not (spans := proposal.outlook.ranges):
        return
    device = proposal.device
    with st.popover("Ranges", size="small"):
        parts.quiet("About as good, moving one control at a time:")
        parts.table(
            ["Control", "From", "Proposed", "To"],
            (
                [words.label(device, name)]
                + [words.number(device, name, v) for v in (low, proposal.settings[name], high)]
                for name, (low, high) in spans.items()
            ),
        )


def trade_off(visit: Visit, proposal: Proposal, outlook: Outlook, height: int) -> None:
    """A click on a point asks for a proposal at that chance."""
    figure, key = _trade_off_figure(proposal, outlook), f"trade-off-{proposal.id}"
    with st.container(key="plan"):
        clicked = charts.show(figure, key, height, on_select="rerun", selection_mode="points")
    points = clicked.selection.points
    rows = [point["point_index"] for point in points if point["curve_number"] == 0]
    if rows and (chance := outlook.trade_off[rows[0]].chance) != outlook.goal.chance:
        options: dict[str, Any] = {"exploration": proposal.exploration, "chance": chance}
        options["knots"] = [time for time, _ in proposal.knots]
        options["skip_queue"] = proposal.queued is None
        propose = partial(visit.campaign.propose, proposal.context, **options)
        visit.do("Working out the proposal…", propose)


def _trade_off_figure(proposal: Proposal, outlook: Outlook) -> go.Figure:
    device, name, options = proposal.device, outlook.goal.name, outlook.trade_off
    title = words.with_unit(words.sentence(name_of(device, name)), unit_of(device, name))
    figure = charts.blank("Least chance of staying stable", title)
    values = [option.value for option in options]
    figure.add_scatter(
        x=[option.chance for option in options],
        y=[value.mean for value in values],
        error_y={
            "array": [value.interval[1] - value.mean for value in values],
            "visible": name not in device.settings,
            "color": charts.GREY,
        },
        text=[f"{chance_text(o.chance)}: {quantity(o.value.mean, '', 3)}" for o in options],
        hoverinfo="text",
        name="Best on offer; click to choose",
        mode="lines+markers",
        line_color=charts.BLUE,
        marker_size=12,
    )
    if outlook.value is not None:
        chance = min(proposal.forecast.p_stable, outlook.goal.chance)
        charts.mark_proposal(figure, chance, outlook.value.mean, 19, hoverinfo="skip")
    if name in device.settings and device.settings[name].scale == "log":
        figure.update_yaxes(type="log")
    return figure.update_xaxes(tickformat=".0%").update_layout(dragmode=False, hoverdistance=30)


def measured_fields(campaign: Campaign, earlier: RecordedShot | None, key: str) -> dict[str, float]:
    """What was typed for the quantities that the goal and the requirements name."""
    device, setup = campaign.device, campaign.setup
    names = [name for each in parse_all(setup.requirements) for name in each.weights]
    typed = {}
    for name in dict.fromkeys([setup.goal.name, *names] if setup.goal else names):
        if name not in device.settings:
            typed[name] = parts.number_input(
                words.with_unit(f"Measured {name_of(device, name)}", unit_of(device, name)),
                earlier.measured.get(name) if earlier else None,
                f"{key}-measured-{name}",
                step=0.01,
                format="%g",
                placeholder="From the traces, if any",
            )
    return {name: value for name, value in typed.items() if value is not None}
