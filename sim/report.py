"""A replay as JSON, as one HTML page, and as plots drawn from a table that is offered too."""

import base64
import io
import json
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nextshot.control.export.tables import csv_bytes
from nextshot.data_pipeline.figure import ShownFigure
from nextshot.data_pipeline.files import write_atomically
from nextshot.sim.runs import Replay, Run
from nextshot.sim.scoring import calibration, grouped, regrets, running_means, summarize
from nextshot.sim.tables import tables, titles

FORMAT = 1
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#555555", "#56B4E9")
DASHES = ("-", "--", ":")
BANDS = "Bands are the table's 95% intervals."
PANELS = ("cumulative_regret", "stable_percent", "calibration_percent")
COLUMNS = ("contest", "optimizer", "panel", "x", "y", "low", "high", "forecasts", "simulated")


def summary(replay: Replay) -> dict[str, Any]:
    """The replay's facts and figures, JSON-able."""
    return {"format": FORMAT, **replay.about, **summarize(replay.runs)}


def write_report(replay: Replay, folder: Path) -> dict[str, Path]:
    """Write the files into `folder`. The JSON holds every shot of every run."""
    points = plotted(replay)
    figure = plot(replay, points)
    png, svg = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=120)
    figure.savefig(svg, format="svg", metadata={"Date": None})
    template = resources.files("nextshot.sim").joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        about=replay.about,
        description=replay.description,
        tables=tables(replay.runs),
        figure=base64.b64encode(svg.getvalue()).decode(),
    )
    record = summary(replay) | {"runs": [run.model_dump(mode="json") for run in replay.runs]}
    files: dict[str, tuple[Path, str | bytes]] = {
        "report": (folder / "replay.html", page),
        "plot": (folder / "replay.png", png.getvalue()),
        "json": (folder / "replay.json", json.dumps(record, allow_nan=False)),
        "svg": (folder / "replay.svg", svg.getvalue()),
        "csv": (folder / "replay.csv", csv_bytes(points)),
    }
    for path, content in files.values():
        write_atomically(path, content)
    return {name: path for name, (path, _) in files.items()}


def plotted(replay: Replay) -> pd.DataFrame:
    """Every point of the figure. `low` and `high` bound a curve's 95% band."""
    names = titles(replay.runs)
    rows = [
        {"contest": names[contest], "optimizer": name, "simulated": replay.about["simulated"]} | row
        for contest, runs in grouped(replay.runs, "contest").items()
        for name, own in grouped(runs, "optimizer").items()
        for row in _points(own)
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype({"low": float, "high": float})


def plot(replay: Replay, points: pd.DataFrame | None = None) -> Figure:
    """Cumulative regret and the stable rate for each contest, and calibration."""
    points, names = plotted(replay) if points is None else points, titles(replay.runs)
    order = {name: place for place, name in enumerate(grouped(replay.runs, "optimizer"))}
    figure = ShownFigure(figsize=(12, 0.8 + 3.2 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), 3, squeeze=False)
    for ((kind, *_), title), (left, middle, right) in zip(names.items(), panels, strict=True):
        own = points[points["contest"] == title]
        for (name, panel), rows in own.groupby(["optimizer", "panel"], sort=False):
            axes = (left, middle, right)[PANELS.index(panel)]
            lap, place = divmod(order[name], len(COLOURS))
            colour = COLOURS[place]
            if axes is right:
                sizes = 4 + 200 * rows["forecasts"] / rows["forecasts"].sum()
                axes.scatter(rows["x"], rows["y"], sizes, color=colour, alpha=0.75, lw=0)
                continue
            axes.plot(rows["x"], rows["y"], label=name, color=colour, ls=DASHES[lap % len(DASHES)])
            axes.fill_between(rows["x"], rows["low"], rows["high"], color=colour, alpha=0.12, lw=0)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        unit, step = ("s", "round") if kind == "history" else ("stable shots", "shot of the day")
        left.set(xlabel=step, ylabel=f"cumulative regret ({unit})", ylim=(0, None))
        left.set_title(title, loc="left")
        middle.set(xlabel=step, ylabel="stable so far (%)", ylim=(-2, 102))
        right.plot([0, 100], [0, 100], color="0.75", lw=1, zorder=0)
        right.set(xlabel="stated chance of a stable shot (%)", ylabel="stable (%)")
    for axes in panels.flat:
        axes.spines[["top", "right"]].set_visible(False)
    origin = "simulated" if replay.about["simulated"] else "logged"
    title = f"Replay on {origin} {replay.about['device']} shots. {BANDS}"
    figure.suptitle(title, parse_math=False)
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=6, frameon=False)
    return figure


def _points(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    stable = np.array([[100.0 * turn.stable for turn in run.turns] for run in runs])
    for panel, values in zip(PANELS, (regrets(runs), stable), strict=False):
        for turn, estimate in enumerate(running_means(runs, values), 1):
            mean, low, high = np.array(estimate, float) * (turn if panel == PANELS[0] else 1)
            yield {"panel": panel, "x": turn, "y": mean, "low": low, "high": high}
    for each in (calibration(runs) or {}).get("bins", ()):
        place = {"x": 100 * each["stated"], "y": 100 * each["observed"]}
        yield {"panel": PANELS[2], **place, "forecasts": each["forecasts"]}
