"""A figure of one shot with its label, for whoever reviews it."""

import math
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nextshot.data_pipeline.archive.listing import outcome_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.description import ScaledWaveform
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.figure import ShownFigure
from nextshot.data_pipeline.files import atomic_path
from nextshot.data_pipeline.shot import Shot

SUFFIXES = (".png", ".pdf", ".svg")
MOST_PANELS = 10
LINE, TARGET, ONSET, STABLE = "#0072B2", "#555555", "#D55E00", "#009E73"


def plot_shot(device: Device, shot: Shot, path: Path) -> None:
    """Draw the signals that decide a shot's label and settings."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Can't draw to {path}. End its name with {', '.join(SUFFIXES)}.")
    figure = shot_figure(device, shot)
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=120)


def shot_figure(device: Device, shot: Shot) -> Figure:
    if not shot.signals:
        raise InputError(f"Shot {shot.info.shot} has no traces to draw. Ingest them first.")
    panels = _panels(device, shot)
    rows = math.ceil(len(panels) / 2)
    figure = ShownFigure(figsize=(11, 1.4 + 1.6 * rows), layout="constrained")
    grid = figure.subplots(rows, 2, sharex=True, squeeze=False).T.ravel()
    for axes, (name, target) in zip(grid, panels.items(), strict=False):
        _draw(axes, device, shot, name, target)
    for axes in grid[len(panels) :]:
        axes.remove()
    for axes in (grid[rows - 1], grid[len(panels) - 1]):
        axes.set_xlabel("time (s)")
        axes.tick_params(labelbottom=True)
    figure.suptitle(_title(device, shot), fontsize=10, x=0.01, ha="left", parse_math=False)
    return figure


def draw_label(axes: Axes, device: Device, shot: Shot) -> None:
    """The one signal that says most of a shot's label."""
    shown = [name for name in _panels(device, shot) if device.signals[name].role != "actuator"]
    _draw(axes, device, shot, name := next(iter(shown or shot.signals)), None)
    axes.set_title(f"{shot.info.shot}: {name}", loc="left", fontsize=9)


def _panels(device: Device, shot: Shot) -> dict[str, str | None]:
    """The signals to draw, the most telling first, each with its target."""
    panels: dict[str, str | None] = {rule.signal: None for rule in device.rules}
    if device.flat_top is not None:
        panels[device.flat_top.current] = device.flat_top.target
    for waveform in device.waveforms:
        if not isinstance(waveform, ScaledWaveform):
            panels |= {waveform.total: None, waveform.profile: None}
        elif waveform.achieved is not None and waveform.achieved in shot.signals:
            panels[waveform.achieved] = waveform.signal
        else:
            panels[waveform.signal] = None
    drives = device.event.collapse.drives if device.event.collapse else ()
    scalars = [name for name, signal in device.signals.items() if not signal.profile]
    panels |= {n: None for n in (*drives, *scalars) if n not in {*panels, *panels.values()}}
    return dict([item for item in panels.items() if item[0] in shot.signals][:MOST_PANELS])


def _draw(axes: Axes, device: Device, shot: Shot, name: str, target: str | None) -> None:
    info, values, unit = shot.info, shot.signals[name], device.signals[name].unit
    label = name if unit == "1" else f"{name} ({unit})"
    if values.ndim == 2:
        axes.pcolormesh(device.times, device.rho, values.T, cmap="Blues", rasterized=True)
        axes.set_ylabel("rho")
        label += f", up to {np.nanmax(values):.3g}"
    else:
        axes.plot(device.times, values, color=LINE, linewidth=1.2)
        axes.axvspan(info.start or 0, info.end or 0, color="0.93", zorder=0)
    if target in shot.signals:
        axes.plot(device.times, shot.signals[target], "--", color=TARGET, linewidth=1)
        label += f"; dashed: {target}"
    for rule in device.rules:
        if rule.signal == name and not getattr(rule, "step", False):
            axes.axhline(rule.threshold, color=TARGET, linestyle=":", linewidth=1)
            label += "; dotted: threshold"
    for time in (began := info.began(device)).values():
        axes.axvline(time, color=ONSET, linewidth=1.5)
    if info.stable_until is not None and not began:
        axes.axvline(info.stable_until, color=STABLE, linewidth=1.5)
    axes.set_title(label, loc="left", fontsize=9, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)


def _title(device: Device, shot: Shot) -> str:
    info, outcome = shot.info, outcome_text(device, shot.info)
    kind = " (simulated)" if info.simulated else ""
    shading = "flat-top" if device.flat_top else "the record"
    lines = [
        f"{device.name} shot {info.shot}{kind}: {outcome}. Shaded: {shading}.",
        ", ".join(f"{name} = {value:.5g}" for name, value in info.settings.items()),
        textwrap.fill("; ".join(info.flags), 140, max_lines=3),
    ]
    return "\n".join(filter(None, lines))
