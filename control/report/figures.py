"""The report's figures, each an SVG drawn from the table that is offered beside it."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nextshot.control.wording import heading, label
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.figure import ShownFigure

Rows = list[dict[str, Any]]

# Okabe-Ito colours, and a marker each so that colour is never the only cue.
MARKS = {
    True: ("#0072B2", "o", "stable"),
    False: ("#D55E00", "X", "unstable"),
    None: ("#8a8a8a", "s", "excluded"),
}
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nextshot",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
MOST_TICKS = 10
LEAST_SPAN = 0.1  # of a setting's range, so that rounding is not drawn as a departure
_drawing = threading.Lock()  # matplotlib's style is global


@contextmanager
def drawing(height: float, simulated: bool) -> Iterator[Figure]:
    """A new figure of that height in inches, which has the style while the block lasts."""
    with _drawing, matplotlib.rc_context(STYLE):
        figure = ShownFigure((9, height), layout="constrained")
        yield figure
        if simulated:
            figure.suptitle("Simulated data", x=0.99, ha="right", fontsize=9, color="#666666")


def svg_uri(figure: Figure) -> str:
    with _drawing, matplotlib.rc_context(STYLE):
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return data_uri("image/svg+xml", svg.getvalue())


def data_uri(kind: str, text: str) -> str:
    return f"data:{kind};charset=utf-8,{quote(text, safe='/:=,;() ')}".replace(" ", "%20")


def draw_rates(figure: Figure, rows: Rows) -> None:
    axes = figure.subplots()
    for place, row in enumerate(rows):
        colour = MARKS[None if row["group"].startswith("Similar") else True][0]
        axes.plot([row["low"], row["high"]], [place, place], color=colour, linewidth=2)
        axes.plot(row["rate"], place, "o", color=colour, markersize=8, clip_on=False)
    names = [f"{row['group']} ({row['stable']} of {row['shots']})" for row in rows]
    axes.set_yticks(range(len(rows)), names)
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel="Stable shots, with 95% interval")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def draw_forecasts(figure: Figure, rows: Rows) -> None:
    axes = figure.subplots()
    spans = [(x, r["p_low"], r["p_high"]) for x, r in enumerate(rows) if r["p_stable"] is not None]
    axes.vlines(*zip(*spans, strict=True), color="#bbbbbb", label="80% interval")
    _mark_outcomes(axes, rows, "p_stable")
    axes.set(ylim=(-0.04, 1.04), ylabel="Chance of staying stable")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _number_shots(axes, rows)
    figure.legend(loc="outside lower center", ncols=4)


def draw_settings(figure: Figure, rows: Rows, device: Device) -> None:
    panels = figure.subplots(len(device.settings), sharex=True, squeeze=False)[:, 0]
    legend: dict[str, Any] = {}
    for axes, (name, setting) in zip(panels, device.settings.items(), strict=True):
        planned = [row[f"planned_{name}"] for row in rows]
        if any(value is not None for value in planned):
            axes.plot(planned, "_", color="black", markersize=18, label="planned")
        _mark_outcomes(axes, rows, name)
        unit = "" if setting.unit == "1" else f"\n({setting.unit})"
        axes.set_ylabel(label(device, name) + unit)
        axes.margins(y=0.2)
        low, high = axes.get_ylim()
        spare = max(0, LEAST_SPAN * (setting.range[1] - setting.range[0]) - (high - low)) / 2
        axes.set_ylim(low - spare, high + spare)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    _number_shots(panels[-1], rows)
    figure.align_ylabels()
    figure.legend(list(legend.values()), list(legend), loc="outside lower center", ncols=4)


def draw_map(figure: Figure, rows: Rows, device: Device, shots: Rows) -> None:
    """`rows` are a grid of y and then x, or of x alone, each with its `p_stable`."""
    *others, x, _ = rows[0]
    axes, xs = figure.subplots(), sorted({row[x] for row in rows})
    chances = np.reshape([row["p_stable"] for row in rows], (-1, len(xs)))
    if y := next(iter(others), None):
        ys, levels = sorted({row[y] for row in rows}), np.linspace(0, 1, 11)
        filled = axes.contourf(xs, ys, chances, levels, cmap="Greens", vmax=1.4)
        figure.colorbar(filled, label="Chance of staying stable", format=PercentFormatter(1))
    else:
        axes.plot(xs, chances[0], color="black")
    for stable, (colour, marker, text) in MARKS.items():
        marked = [shot for shot in shots if shot["stable"] is stable and shot[x] is not None]
        if heating := device.heating:  # a shot without heating had no aim
            marked = [shot for shot in marked if shot[heating.power] != 0]
        if points := [(shot[x], shot[y] if y else stable) for shot in marked]:
            style: Any = {"color": colour, "marker": marker, "label": text, "edgecolor": "white"}
            if stable:  # a ring shows around the cross of a repeat
                style |= {"s": 190, "facecolor": "none", "edgecolor": colour, "linewidth": 2}
            across, up = np.array(points, float).T
            axes.scatter(across, up, **{"s": 60} | style)
    axes.set(
        xlabel=heading(device, x),
        ylabel=heading(device, y) if y else "Chance of staying stable",
    )
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=3)


def _mark_outcomes(axes: Axes, rows: Rows, column: str) -> None:
    for stable, (colour, marker, text) in MARKS.items():
        points = [
            (place, row[column])
            for place, row in enumerate(rows)
            if row["stable"] is stable and row[column] is not None
        ]
        if points:
            places, values = zip(*points, strict=True)
            axes.scatter(places, values, s=45, color=colour, marker=marker, label=text, zorder=3)


def _number_shots(axes: Axes, rows: Rows) -> None:
    """Shots are evenly spaced, whatever the gaps between their numbers."""
    ticks = MaxNLocator(MOST_TICKS, integer=True, min_n_ticks=1).tick_values(0, len(rows) - 1)
    places = sorted({round(tick) for tick in ticks if 0 <= round(tick) < len(rows)})
    axes.set_xticks(places, [str(rows[place]["shot"]) for place in places])
    axes.set(xlim=(-0.6, len(rows) - 0.4), xlabel="Shot")
