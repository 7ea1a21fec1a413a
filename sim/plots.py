"""Plots of a replay."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nextshot.sim.runs import Replay, Run
from nextshot.sim.scoring import calibration, grouped, mean_over_seeds, pooled_ratio, regrets
from nextshot.sim.tables import titles

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#555555", "#56B4E9")
DASHES = ("-", "--", ":")


def plot(replay: Replay) -> Figure:
    """Cumulative regret and the stable rate for each contest, and calibration."""
    contests, names = grouped(replay.runs, "contest"), titles(replay.runs)
    optimizers = grouped(replay.runs, "optimizer")
    styles = {
        name: {"color": COLOURS[k % len(COLOURS)], "ls": DASHES[k // len(COLOURS) % len(DASHES)]}
        for k, name in enumerate(optimizers)
    }
    figure = Figure(figsize=(12, 0.8 + 3.2 * len(contests)), layout="constrained")
    panels = figure.subplots(len(contests), 3, squeeze=False)
    for (contest, runs), (left, middle, right) in zip(contests.items(), panels, strict=True):
        kind = contest[0]
        for name, own in grouped(runs, "optimizer").items():
            stable = np.cumsum([[turn.stable for turn in run.turns] for run in own], axis=1)
            _band(left, kind, regrets(own).cumsum(axis=1), name, styles[name])
            _band(
                middle, kind, 100 * stable / np.arange(1, stable.shape[1] + 1), name, styles[name]
            )
            _reliability(right, own, styles[name])
        unit, step = ("s", "round") if kind == "history" else ("stable shots", "shot of the day")
        left.set(xlabel=step, ylabel=f"cumulative regret ({unit})", ylim=(0, None))
        left.set_title(names[contest], loc="left")
        middle.set(xlabel=step, ylabel="stable so far (%)", ylim=(-2, 102))
        right.plot([0, 100], [0, 100], color="0.75", lw=1, zorder=0)
        right.set(xlabel="stated chance of a stable shot (%)", ylabel="stable (%)")
    for axes in panels.flat:
        axes.spines[["top", "right"]].set_visible(False)
    origin = "simulated" if replay.about["simulated"] else "logged"
    figure.suptitle(f"Replay on {origin} {replay.about['device']} shots", parse_math=False)
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=6, frameon=False)
    return figure


def _band(axes: Axes, kind: str, curves: np.ndarray, label: str, style: dict) -> None:
    estimate = mean_over_seeds if kind == "history" else pooled_ratio
    mean, low, high = np.array([estimate(column) for column in curves.T], float).T
    turns = np.arange(1, len(mean) + 1)
    axes.plot(turns, mean, label=label, **style)
    axes.fill_between(turns, low, high, color=style["color"], alpha=0.12, lw=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _reliability(axes: Axes, runs: Sequence[Run], style: dict) -> None:
    if check := calibration(runs):
        stated, observed, counts = np.array(
            [[b["stated"], b["observed"], b["forecasts"]] for b in check["bins"]]
        ).T
        sizes = 4 + 200 * counts / counts.sum()
        axes.scatter(100 * stated, 100 * observed, sizes, color=style["color"], alpha=0.75, lw=0)
