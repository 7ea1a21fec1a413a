"""Figures of merit for runs, with 95% intervals."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from nextshot.sim.runs import Run

FEWEST_RESAMPLED = 5  # days; resampling fewer gives an interval that is far too narrow
RESAMPLES = 4000
BINS = 10


class Estimate(NamedTuple):
    """A figure and its 95% interval, which too few runs don't have."""

    mean: float
    low: float | None
    high: float | None


def mean_over_seeds(values: ArrayLike, least: float = -np.inf, most: float = np.inf) -> Estimate:
    """The mean, with Student's interval cut to the values that are possible."""
    values = np.asarray(values, float)
    mean = float(values.mean())
    if len(values) < 2:
        return Estimate(mean, None, None)
    half = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Estimate(mean, max(mean - half, least), min(mean + half, most))


def pooled_ratio(above: ArrayLike, below: ArrayLike = 1.0) -> Estimate:
    """sum(above) / sum(below) over days, with an interval from resampling the days."""
    top, bottom = np.broadcast_arrays(np.asarray(above, float), np.asarray(below, float))
    ratio = float(top.sum() / bottom.sum())
    if len(top) < FEWEST_RESAMPLED:
        return Estimate(ratio, None, None)
    picks = np.random.default_rng(0).integers(len(top), size=(RESAMPLES, len(top)))
    low, high = np.quantile(top[picks].sum(axis=1) / bottom[picks].sum(axis=1), [0.025, 0.975])
    return Estimate(ratio, float(low), float(high))


def regrets(runs: Sequence[Run]) -> np.ndarray:
    """(run, turn)."""
    return np.array([[turn.regret for turn in run.turns] for run in runs])


def gaps(runs: Sequence[Run]) -> np.ndarray:
    """(run,) each day's best less its habit."""
    return np.subtract(*np.array([[run.best, run.habit] for run in runs], float).T)


def gap_closed(runs: Sequence[Run]) -> Estimate:
    """(score - habit) / (best - habit), pooled over days before dividing."""
    return pooled_ratio(gaps(runs) - regrets(runs).mean(axis=1), gaps(runs))


def paired(runs: Sequence[Run], others: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """Both optimizers' runs on the days or seeds that both have played, in the same order."""
    rivals = {(run.kind, run.index): run for run in others}
    shared = [run for run in runs if (run.kind, run.index) in rivals]
    return shared, [rivals[run.kind, run.index] for run in shared]


def lead_in_gap(runs: Sequence[Run], others: Sequence[Run]) -> Estimate:
    """How much more of the gap `runs` closed than `others` did on the same days."""
    runs, others = paired(runs, others)
    return pooled_ratio((regrets(others) - regrets(runs)).mean(axis=1), gaps(runs))


def regret_ratio(runs: Sequence[Run], others: Sequence[Run]) -> Estimate:
    """The regret of `runs` as a share of that of `others` on the same days."""
    runs, others = paired(runs, others)
    return pooled_ratio(regrets(runs).sum(axis=1), regrets(others).sum(axis=1))


def calibration(runs: Iterable[Run]) -> dict[str, Any] | None:
    """How stated chances of a stable shot compare with outcomes; None if none were stated.

    The base rate's Brier score is that of always stating these shots' own stable rate.
    """
    pairs = [(t.forecast, t.stable) for run in runs for t in run.turns if t.forecast is not None]
    if not pairs:
        return None
    stated, stable = np.array(pairs, float).T
    places = np.minimum((stated * BINS).astype(int), BINS - 1)
    bins = [
        {
            "forecasts": int(inside.sum()),
            "stated": float(stated[inside].mean()),
            "observed": float(stable[inside].mean()),
        }
        for inside in (places == place for place in np.unique(places))
    ]
    return {
        "forecasts": len(pairs),
        "ece": sum(b["forecasts"] * abs(b["stated"] - b["observed"]) for b in bins) / len(pairs),
        "brier": float(np.mean((stated - stable) ** 2)),
        "base_rate_brier": float(stable.var()),
        "bins": bins,
    }


def grouped(runs: Iterable[Run], by: str) -> dict[str, list[Run]]:
    """Runs by the value of one of their fields, in order of first appearance."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(getattr(run, by), []).append(run)
    return groups


def summarize(runs: Sequence[Run]) -> dict[str, Any]:
    """JSON-able figures for each kind and optimizer. `lead` is the first optimizer's over it."""
    results = []
    for kind, of_kind in grouped(runs, "kind").items():
        optimizers = grouped(of_kind, "optimizer")
        first = next(iter(optimizers.values()))
        for name, own in optimizers.items():
            figures = (_history_figures if kind == "history" else _day_figures)(own, first)
            if own is first:
                del figures["lead"]
            row = {"kind": kind, "optimizer": name, "runs": len(own)}
            results.append(row | {key: figure._asdict() for key, figure in figures.items()})
    checks = {name: calibration(own) for name, own in grouped(runs, "optimizer").items()}
    return {"results": results, "calibration": {n: c for n, c in checks.items() if c is not None}}


def _stable_rates(runs: Sequence[Run]) -> np.ndarray:
    return np.array([np.mean([turn.stable for turn in run.turns]) for run in runs])


def _history_figures(runs: Sequence[Run], first: Sequence[Run]) -> dict[str, Estimate]:
    own, rival = paired(runs, first)
    return {
        "stable_rate": mean_over_seeds(_stable_rates(runs), 0.0, 1.0),
        "cumulative_regret": mean_over_seeds(regrets(runs).sum(axis=1), 0.0),
        "lead": mean_over_seeds((regrets(own) - regrets(rival)).sum(axis=1)),
    }


def _day_figures(runs: Sequence[Run], first: Sequence[Run]) -> dict[str, Estimate]:
    return {
        "gap_closed": gap_closed(runs),
        "stable_rate": pooled_ratio(_stable_rates(runs)),
        "cumulative_regret": pooled_ratio(regrets(runs).sum(axis=1)),
        "lead": lead_in_gap(first, runs),
    }
