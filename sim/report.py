"""Write a replay as JSON, a plot with its points, and one self-contained HTML page."""

import base64
import io
import json
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from nextshot.control.export.tables import csv_bytes
from nextshot.data_pipeline.files import write_atomically
from nextshot.sim.plots import plot, plotted
from nextshot.sim.runs import Replay
from nextshot.sim.scoring import summarize
from nextshot.sim.tables import tables

FORMAT = 1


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
