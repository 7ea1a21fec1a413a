"""Planning an experiment: a ladder of rehearsed days, and the choice of a reference shot."""

from typing import Any

import plotly.graph_objects as go
import streamlit as st

from nextshot.control.studies.ladder import Ladder
from nextshot.control.wording import decimals, signal_label
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.progress import Progress
from nextshot.ui.dashboard import charts, parts, words
from nextshot.ui.dashboard.visit import Visit

SHOWN_REFERENCES = 10
RUNGS = 4  # that are offered at first


def draw(visit: Visit) -> None:
    parts.title("Plan", "nothing here is logged")
    ladder, references = st.tabs(["Ladder", "Reference shots"])
    with ladder:
        _ask(visit)
        if visit.room.ladder:
            _show(visit, *visit.room.ladder)
    with references:
        _references(visit)


def series_fields(device: Device, name: str, middle: float, count: int, key: str) -> str:
    """Fields for the first value, the last and the step. Returns NAME=FIRST:LAST:STEP."""
    low, high = device.settings[name].range
    step = float(f"{(high - low) / 16:.1g}")
    first = max(low, step * round(middle / step - (count - 1) / 2))

    def ask(prefix: str, value: float, least: float | None = None) -> float:
        options: dict[str, Any] = {"min_value": least, "width": 170}
        return parts.setting_input(device, name, round(value, 12), key + prefix, prefix, **options)

    last, finest = min(first + (count - 1) * step, high), 10.0 ** -decimals(device, name)
    return f"{name}={ask('From ', first)}:{ask('To ', last)}:{ask('Step in ', step, finest)}"


def _ask(visit: Visit) -> None:
    campaign, device = visit.campaign, visit.campaign.device
    working = [row["name"] for row in campaign.hardware_state.table(device) if not row["out"]]
    with parts.row():
        name = st.selectbox(
            "Setting that climbs",
            [*device.context, *device.controls],
            format_func=lambda name: words.name(device, name),
            key="climbing",
            width=170,
        )
        series = series_fields(device, name, campaign.default_settings[name], RUNGS, "ladder")
        shots = parts.number_input(
            "Shots in a day", campaign.setup.shots_per_day, "ladder-shots", step=1, width=130
        )
        hint = "The strongest one, and two"
        out = working and st.multiselect(
            "Gyrotrons out", working, key="without", placeholder=hint, width=240
        )
        asked = visit.button("Rehearse", {}, type="primary")

    def rehearse(progress: Progress) -> None:
        revision, without = campaign.revision, [out] if out else None
        ladder = campaign.plan(series, shots=shots, without=without, progress=progress)
        visit.room.ladder = revision, ladder

    if asked:
        visit.do_slowly("Rehearsing days…", "The plan is ready.", rehearse)


def _show(visit: Visit, revision: int, ladder: Ladder) -> None:
    parts.notice("The log has changed since. Rehearse again." * (revision != visit.revision))
    first, *others = ladder.tables()
    with parts.heading_row(first[0], "each rung is a day of its own"):
        parts.download("One page", ladder.page, "plan.html", "text/html")
    parts.table(*first[1:])
    charts.show(_at_least(ladder), "ladder", 260)
    for title, header, rows in others:
        parts.heading(title)
        parts.table(header, rows)
    for warning in ladder.warnings:
        parts.notice(warning, "warning")


def _at_least(ladder: Ladder) -> go.Figure:
    figure = charts.blank(f"At least this many stable shots in {ladder.shots}", "Chance")
    for place, rung in enumerate(ladder.rungs):
        shade = f"rgba(11, 98, 164, {1 - 0.7 * place / len(ladder.rungs):.2f})"
        figure.add_scatter(
            x=list(range(1, ladder.shots + 1)),
            y=rung.at_least[1:],
            name=ladder.rung_text(rung),
            line_color=shade,
            marker={"symbol": place % 8, "size": 8},
            mode="lines+markers",
        )
    return figure.update_yaxes(range=[0, 1.05], tickformat=".0%")


def _references(visit: Visit) -> None:
    campaign, device = visit.campaign, visit.campaign.device
    names = [name for name, signal in device.signals.items() if signal.scenario_tolerance]
    labels = {n: words.with_unit(signal_label(device, n), device.unit_of(n)) for n in names}
    labels |= {name: words.label(device, name) for name in device.context}
    with parts.row():
        typed = {
            name: parts.number_input(label, None, f"like-{name}", placeholder="Any", width=210)
            for name, label in labels.items()
        }
    if not (like := {name: value for name, value in typed.items() if value is not None}):
        return parts.quiet("Type the scenario that you want, to see which shots come nearest.")
    parts.table(
        ["Shot", "Day", *labels.values(), "Similar shots", "Lasted", "Model's error", "Score"],
        (
            [
                each.shot,
                each.day,
                *(f"{each.values[name]:.3g}" if name in each.values else None for name in labels),
                each.similar,
                f"{each.lasted:.0%}",
                None if each.error is None else f"{each.error:.2f}",
                f"{each.score:.2f}",
            ]
            for each in visit.remember(campaign.references, like)[:SHOWN_REFERENCES]
        ),
    )
    parts.quiet("The best known come first. Choose one as the reference under Setup.")
