"""The shot sheet: one printed page for the logbook."""

import io
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from nextshot.control.export.bundle import Bundle
from nextshot.control.plans.plan import Beam, Plan
from nextshot.control.wording import (
    SHOWN_OFFSET,
    amount,
    forecast_text,
    label,
    signal_label,
    span_text,
)
from nextshot.data_pipeline.figure import ShownFigure

_WIDTH, _HEIGHT, _MARGIN = 8.5, 11.0, 0.6  # inches
_PLOTS = 3.9  # The least height kept for the plots, in inches.
_MOST_COLUMNS = 6
_BLUE, _GREY, _RED = "#1f5fa8", "#5c6470", "#b3261e"


def sheet_file(bundle: Bundle) -> bytes:
    """A PDF."""
    buffer = io.BytesIO()
    metadata = {"Title": f"{bundle.device.name} shot {bundle.shot}", "CreationDate": None}
    sheet_figure(bundle).savefig(buffer, format="pdf", metadata=metadata)
    return buffer.getvalue()


def sheet_figure(bundle: Bundle) -> Figure:
    """One US Letter page. Its text shrinks until all of it fits above the plots."""
    scale = 1.0
    while (page := _written(bundle, scale)).bottom > _HEIGHT - _MARGIN - _PLOTS:
        scale *= 0.9
    _plot(bundle, page)
    return page.figure


class _Page:
    """Text that flows down a page; `bottom` is how far it has got, in inches from the top."""

    def __init__(self, scale: float) -> None:
        self.figure = ShownFigure(figsize=(_WIDTH, _HEIGHT))
        self.scale, self.bottom = scale, _MARGIN

    def row(self, cells: Sequence[str], size: float = 8.5, pitch: float = 0, **style: Any) -> None:
        size *= self.scale
        self.bottom += 1.45 * size / 72
        for index, cell in enumerate(cells):
            x, y = (_MARGIN + index * pitch) / _WIDTH, 1 - self.bottom / _HEIGHT
            self.figure.text(x, y, cell, size=size, parse_math=False, **style)

    def paragraph(self, text: str, size: float = 8.5, **style: Any) -> None:
        letter = (0.64 if "weight" in style else 0.56) * size * self.scale / 72
        for line in textwrap.wrap(text, int((_WIDTH - 2 * _MARGIN) / letter)):
            self.row([line], size, **style)

    def heading(self, text: str) -> None:
        self.bottom += 0.1 * self.scale
        self.row([text], 10, weight="bold", color=_BLUE)

    def table(self, header: list[str], rows: list[list[str]]) -> None:
        """One that is too wide goes on below, with its first column repeated."""
        for first in range(1, max(len(header), 2), _MOST_COLUMNS):
            head, *body = (row[:1] + row[first : first + _MOST_COLUMNS] for row in (header, *rows))
            pitch = (_WIDTH - 2 * _MARGIN) / max(len(head), 5)
            self.row(head, pitch=pitch, color=_GREY)
            for row in body:
                self.row(row, pitch=pitch)


def _written(bundle: Bundle, scale: float) -> _Page:
    page, plan = _Page(scale), bundle.plan
    page.paragraph(f"{bundle.device.name} shot {bundle.shot}", 18, weight="bold")
    if bundle.pretences:
        notice = f"PRACTICE ONLY. This plan rests on {' and '.join(bundle.pretences)}."
        page.paragraph(notice, 10, weight="bold", color=_RED)
    page.paragraph(forecast_text(bundle.device, bundle.forecast), 10)
    if bundle.reasons:
        page.heading("Why")
        page.paragraph(" ".join(bundle.reasons))
    page.heading("Settings")
    _settings(bundle, page)
    if bundle.plasma:
        page.heading("Plasma")
        page.table(list(bundle.plasma), [list(bundle.plasma.values())])
    if plan.steps[0].beams:
        page.heading("Gyrotrons")
        window = span_text(plan.heating_window, "s")
        page.paragraph(
            ". ".join([f"On from {window}, {plan.launch} launch", *plan.state.describe()]) + "."
        )
        _gyrotrons(plan, page)
    if bundle.all_warnings:
        page.heading("Warnings")
    for warning in bundle.all_warnings:
        page.paragraph(f"• {warning}")
    page.heading("Origin")
    volume = {"volume": plan.heating.volume_source} if plan.heating else {}
    page.paragraph("proposal " + ", ".join(_facts(bundle.proposal)), 7, color=_GREY)
    for fact in _facts({**bundle.provenance, **volume}):
        page.paragraph(fact, 7, color=_GREY)
    page.bottom += 0.15 * scale
    page.row(
        ["Approved by " + "_" * 24, "Fired as shot " + "_" * 22, "Result " + "_" * 30], pitch=2.45
    )
    return page


def _facts(known: Mapping[str, Any]) -> list[str]:
    return [f"{key}: {value}" for key, value in known.items() if isinstance(value, str | int)]


def _settings(bundle: Bundle, page: _Page) -> None:
    plan, device = bundle.plan, bundle.device
    columns = [(f"At {time:g} s", {**plan.settings, **controls}) for time, controls in plan.knots]
    columns = columns or [("Planned", plan.settings), ("Wanted", plan.wanted)]
    rows = [
        [label(device, name), *(amount(device, name, values[name]) for _, values in columns)]
        for name in device.settings
    ]
    page.table(["", *(title for title, _ in columns)], rows)


def _gyrotrons(plan: Plan, page: _Page) -> None:
    def cells(beam: Beam) -> list[str]:
        if beam.angle is None:
            return ["not used"]
        angle, power = f"{beam.angle:g}°", f"{beam.power:.3f} MW"
        return [angle, f"{beam.duty:.1%}", power, f"{beam.center:.3f}"]

    if plan.knots:
        header = ["Angle, duty", *(f"At {step.time:g} s" for step in plan.steps)]
        by_gyrotron = zip(*(step.beams for step in plan.steps), strict=True)
        rows = [[own[0].name, *(", ".join(cells(beam)[:2]) for beam in own)] for own in by_gyrotron]
    else:
        header = ["", "Mirror angle", "Duty cycle", "Mean power", "Aim (rho)"]
        rows = [[beam.name, *cells(beam)] for beam in plan.steps[0].beams]
    page.table(header, rows)


def _plot(bundle: Bundle, page: _Page) -> None:
    device, data = bundle.device, bundle.trajectories
    panels: list[Callable[[Axes], None]] = [partial(_survival, bundle)]
    if bundle.plan.heating:
        panels.insert(0, partial(_deposition, bundle))
    # What the settings drive comes first, then the beams and the density, which limit a plan.
    names = [w.total if w.kind == "gaussian" else w.signal for w in device.waveforms]
    if device.hardware:
        names += filter(None, (device.hardware.signals.beam_power, device.hardware.signals.density))
    for name in dict.fromkeys([*names, *device.signals]):
        if (name in data or f"predicted_{name}" in data) and not device.signals[name].profile:
            panels.append(partial(_trace, bundle, name))
    top = _HEIGHT - page.bottom - 0.45
    grid = page.figure.add_gridspec(
        2,
        3,
        left=0.11,
        right=1 - _MARGIN / _WIDTH,
        bottom=max(0.75, top - 4.6) / _HEIGHT,
        top=top / _HEIGHT,
        hspace=0.55,
        wspace=0.28,
    )
    for index, panel in enumerate(panels[:6]):
        axes = page.figure.add_subplot(grid[index])
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=7)
        panel(axes)


def _label(axes: Axes, title: str, x: str = "time (s)") -> None:
    axes.set_title(title, size=8, loc="left", parse_math=False)
    axes.set_xlabel(x, size=7, labelpad=1)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=6, frameon=False, handlelength=1.4)


def _deposition(bundle: Bundle, axes: Axes) -> None:
    for index in range(len(bundle.plan.steps)):
        profiles, hidden = bundle.plan.profiles(index, points=201), "_" * bool(index)
        rho = profiles["rho"]
        axes.plot(rho, profiles["deliverable"], color=_BLUE, lw=1.2, label=hidden + "deliverable")
        axes.plot(rho, profiles["wanted"], "--", color=_GREY, lw=0.9, label=hidden + "wanted")
        if abs(offset := bundle.beam_offset) >= SHOWN_OFFSET:
            landed = hidden + "thought to land"
            axes.plot(rho + offset, profiles["deliverable"], color=_RED, lw=1.2, label=landed)
    for name, radius in bundle.surfaces.items():
        axes.axvline(radius, color=_GREY, ls=":", lw=0.7)
        top = axes.get_xaxis_transform()
        axes.annotate(name, (radius, 1), xycoords=top, ha="right", va="top", size=6, rotation=90)
    axes.set(xlim=(0, 1), ylim=(0, 1.6 * axes.get_ylim()[1]))
    _label(axes, "Deposition (MW/m³)", "rho")


def _survival(bundle: Bundle, axes: Axes) -> None:
    forecast = bundle.forecast
    axes.plot(forecast.times, forecast.chances, color=_BLUE, lw=1.2)
    axes.plot([forecast.horizon] * 2, forecast.p_range, "_-", color=_GREY, label="80% interval")
    axes.set_ylim(0, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _label(axes, "Chance of staying stable")


def _trace(bundle: Bundle, name: str, axes: Axes) -> None:
    data, unit = bundle.trajectories, bundle.device.signals[name].unit
    if name in data:
        axes.plot(data["time"], data[name], color=_BLUE, lw=1.2)
    achieved = {w.signal: w.achieved for w in bundle.device.waveforms if w.kind == "scaled"}
    if (band := data.get(f"predicted_{achieved.get(name) or name}")) is not None:
        low, *_, high = values = band.transpose("quantile", "time").to_numpy()
        axes.fill_between(data["time"], low, high, color=_GREY, alpha=0.25, lw=0)
        axes.plot(data["time"], np.median(values, axis=0), color=_GREY, lw=0.9, label="predicted")
    axes.set_xlim(bundle.device.time.start, bundle.device.time.end)
    title = signal_label(bundle.device, name)
    _label(axes, title if unit in ("", "1") else f"{title} ({unit})")
