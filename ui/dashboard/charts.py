"""The plots. Colours are told apart with any colour vision, and shape or dash repeats each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st
import xarray as xr

from nextshot.control.campaign.proposal import Proposal
from nextshot.control.wording import SHOWN_OFFSET, signal_label
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import Shot
from nextshot.models.forecast import Forecast
from nextshot.models.observation import Observation
from nextshot.ui.dashboard import words

INK, GREY, RULE = "#17212b", "#7c8b99", "#dbe1e7"
BLUE, BLUE_WASH, ORANGE = "#0b62a4", "rgba(11, 98, 164, 0.14)", "#c24a00"
TIME = "Time (s)"
CHANCE_SCALE = ["#f7fbff", "#c6dbef", "#6baed6", "#2b7bba"]


def show(figure: go.Figure, key: str, height: int = 300, **options: Any) -> Any:
    figure.update_layout(height=height)
    return st.plotly_chart(figure, key=key, theme=None, config={"displayModeBar": False}, **options)


def blank(x: str, y: str) -> go.Figure:
    axis = {"gridcolor": "#edf0f3", "linecolor": GREY, "zeroline": False, "automargin": True}
    axis |= {"fixedrange": True, "showline": True}
    return go.Figure(
        layout={
            "template": "none",
            "font": {"family": '"Source Sans", sans-serif', "size": 14, "color": INK},
            "margin": {"l": 60, "r": 10, "t": 30, "b": 45},
            "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
            "xaxis": axis | {"title": {"text": escape(x), "standoff": 8, "font_size": 14}},
            "yaxis": axis | {"title": {"text": escape(y), "standoff": 8, "font_size": 14}},
        }
    )


def _line(figure: go.Figure, x: Any, y: Any, name: str, color: str, **style: Any) -> None:
    figure.add_scatter(x=x, y=y, name=name, mode="lines", line={"color": color, **style})


def _mark(figure: go.Figure, x: float, text: str, color: str = INK, side: str = "left") -> None:
    line = {"color": color, "dash": "dash", "width": 1.3}
    figure.add_shape(type="line", x0=x, x1=x, y0=0, y1=1, yref="paper", line=line)
    place = {"x": x, "y": 1, "yref": "paper", "xanchor": side, "yanchor": "top"}
    figure.add_annotation(text=text, showarrow=False, font_color=color, borderpad=4, **place)


def mark_proposal(figure: go.Figure, x: float, y: float, size: int, **options: Any) -> None:
    star = {"symbol": "star", "size": size, "color": "#ffd23f", "line_width": 1.2}
    figure.add_scatter(x=[x], y=[y], name="Proposal", mode="markers", marker=star, **options)


def deposition(proposal: Proposal, step: int = 0) -> go.Figure:
    profiles = proposal.plan.profiles(step, points=201)
    rho = profiles["rho"].values
    figure = blank("Normalised radius, ρ", "Power density (MW/m³)")
    _line(figure, rho, profiles["deliverable"].values, "Deliverable", BLUE, width=2.5)
    figure.update_traces(fill="tozeroy", fillcolor=BLUE_WASH)
    _line(figure, rho, profiles["wanted"].values, "Asked for", INK, width=1.3, dash="dot")
    if (landing := proposal.landing) and abs(landing.offset) >= SHOWN_OFFSET:
        landed = rho + landing.offset, profiles["deliverable"].values
        _line(figure, *landed, "Thought to land", ORANGE, width=2.5)
    for surface, radius in (landing or proposal).surfaces.items():
        _mark(figure, radius, surface, ORANGE, "left" if surface == "q=2" else "right")
    peak = max(float(profiles[name].max()) for name in ("wanted", "deliverable"))
    figure.update_layout(margin_t=5, legend={"orientation": "v", "yanchor": "top"})
    return figure.update_layout(xaxis_range=[0, 1], yaxis_range=[0, 1.25 * peak or 1])


def survival(forecasts: Mapping[str, Forecast]) -> go.Figure:
    """The first forecast, and a second one to compare it with."""
    figure = blank(TIME, "Chance of staying stable")
    styles = [(BLUE, "solid"), (GREY, "dot")]
    for (name, forecast), (color, dash) in zip(forecasts.items(), styles, strict=False):
        _line(figure, forecast.times, forecast.chances, name, color, dash=dash, width=2.5)
    horizon = next(iter(forecasts.values())).horizon
    _mark(figure, horizon, f"Goal: {words.time(horizon)}", side="right")
    return figure.update_yaxes(range=[0, 1.12], tickformat=".0%", tickvals=np.linspace(0, 1, 5))


def predicted(device: Device, signal: str, band: xr.DataArray, reference: Shot | None) -> go.Figure:
    """`band` is (quantile, time), from low to high."""
    label = words.with_unit(signal_label(device, signal), device.signals[signal].unit)
    figure = blank(TIME, label)
    times, (low, median, high) = band["time"].values, band.values
    figure.add_scatter(x=times, y=low, mode="lines", line_width=0, showlegend=False, name="10%")
    _line(figure, times, high, "80% band", BLUE, width=0)
    figure.update_traces(fill="tonexty", fillcolor=BLUE_WASH, selector=1)
    _line(figure, times, median, "Predicted", BLUE, width=2.5)
    if reference and signal in reference.signals:
        until = min(reference.info.survived or np.inf, band["time"].values[-1])
        shown = (device.times >= band["time"].values[0]) & (device.times <= until)
        measured = reference.signals[signal][shown]
        measured = np.abs(measured) if device.signals[signal].signed else measured
        _line(figure, device.times[shown], measured, "Reference shot", GREY, width=1.3)
    return figure


def amplitude(device: Device, shot: Shot, signal: str, marks: Mapping[str, float]) -> go.Figure:
    """The signal that shows the event, with the detected time and then the operator's."""
    name, rule = signal_label(device, signal), device.event.rule
    figure = blank(TIME, words.with_unit(name, device.signals[signal].unit))
    _line(figure, device.times, shot.signals[signal], escape(name), BLUE, width=1.8)
    if rule and rule.signal == signal:
        ends = device.times[[0, -1]]
        _line(figure, ends, [rule.threshold] * 2, "Threshold", GREY, width=1.3, dash="dot")
    for (text, seconds), color in zip(marks.items(), (INK, ORANGE), strict=False):
        side = "right" if seconds == min(marks.values()) else "left"
        _mark(figure, seconds, f"{text} {words.time(seconds)}", color, side)
    return figure.update_yaxes(rangemode="tozero").update_xaxes(range=device.times[[0, -1]])


def stability_map(
    device: Device,
    chance: xr.DataArray,
    best: float,
    proposal: Proposal,
    archived: Sequence[Observation],
    own: Sequence[Observation],
) -> go.Figure:
    """`chance` is (y, x), or (x,) on a device with one setting. The colours reach `best`."""
    x, y = str(chance.dims[-1]), str(chance.dims[0]) if chance.ndim == 2 else None
    figure = blank(words.label(device, x), words.label(device, y) if y else "Chance")
    if y is None:
        _line(figure, chance[x].values, chance.values, "Chance", BLUE, width=2.5)
    else:
        band = next((band for band in (1, 2, 5) if best <= band / 10), 10)
        figure.add_contour(
            x=chance[x].values,
            y=chance[y].values,
            z=100 * chance.values,
            colorscale=CHANCE_SCALE,
            contours={"start": band, "end": 9 * band, "size": band},
            line={"width": 0.5, "color": "white"},
            colorbar={"ticksuffix": "%", "thickness": 12, "outlinewidth": 0},
            hovertemplate="%{z:.0f}% stable<extra></extra>",
        )
        figure.update_layout(
            xaxis_range=device.settings[x].range, yaxis_range=device.settings[y].range
        )
    horizon = proposal.forecast.horizon
    archived, own = (_placed(device, shots, x, y) for shots in (archived, own))
    for shots, size, opacity in ((archived, 5, 0.55), (own, 12, 1.0)):
        spoiled = "Spoiled" if device.other_endings else words.sentence(device.event.name)
        for stable, name in ((False, spoiled), (True, "Stable")):  # the rarer ones on top
            chosen = [o for o in shots if o.outcome.is_stable(device, horizon) == stable]
            ring = stable and shots is own  # it shows around the cross of a repeat
            figure.add_scatter(
                x=[o.settings[x] for o in chosen],
                y=[o.settings[y] if y else float(stable) for o in chosen],
                text=[f"Shot {o.shot}" for o in chosen],
                hoverinfo="text",
                name=escape(name),
                showlegend=shots is archived,
                mode="markers",
                marker={
                    "symbol": ("circle-open" if ring else "circle") if stable else "x",
                    "color": INK if stable else ORANGE,
                    "size": size + 9 * ring,
                    "opacity": opacity,
                    "line": {"color": "white", "width": 2.5 if ring else 1.2 * (shots is own)},
                },
            )
    height = proposal.settings[y] if y else proposal.forecast.p_stable
    mark_proposal(figure, proposal.settings[x], height, 17, marker_line_color=INK)
    return figure.update_layout(legend_itemsizing="constant")


def shade_outside(
    figure: go.Figure, device: Device, limits: Mapping[str, Span], x: str, y: str | None
) -> None:
    """Grey out the parts of a map that the limits on its axes forbid."""
    style = {"fillcolor": GREY, "opacity": 0.45, "line": {"color": INK, "width": 1}}
    for name, add in ((x, figure.add_vrect), (y, figure.add_hrect)):
        if name is not None and name in limits:
            (least, most), (low, high) = device.settings[name].range, limits[name]
            for start, end in ((least, low), (high, most)):
                if start < end:
                    add(start, end, **style)


def _placed(device: Device, shots: Sequence[Observation], *axes: str | None) -> list[Observation]:
    """With the heating's times, and less unheated shots if an axis is something they never had."""
    if (heating := device.heating) is None:
        return list(shots)
    for end, name in enumerate((heating.on, heating.off)):
        if name in axes and name is not None:
            timed = ((shot, shot.heating_window) for shot in shots)
            shots = [replace(s, settings={name: at[end], **s.settings}) for s, at in timed if at]
    if {heating.center, heating.width, *heating.timing}.isdisjoint(axes):
        return list(shots)
    return [shot for shot in shots if shot.settings[heating.power] > 0]
