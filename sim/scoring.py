"""Figures of merit for runs, with 95% intervals."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nextshot.sim.runs import Run, Turn

FEWEST_RESAMPLED = 5  # days; resampling fewer gives an interval that is far too narrow
RESAMPLES = 2000
BINS = 10


class Estimate(NamedTuple):
    """A figure and its 95% interval, which too few runs don't have."""

    mean: float
    low: float | None
    high: float | None


def pooled_ratio(
    above: ArrayLike, below: ArrayLike = 1.0, archives: Sequence[str | None] = ()
) -> Estimate:
    """sum(above) / sum(below) over days. Its interval resamples `archives`, and their days."""
    top, bottom = np.broadcast_arrays(np.asarray(above, float), np.asarray(below, float))
    ratio = float(top.sum() / bottom.sum())
    if len(top) < FEWEST_RESAMPLED:
        return Estimate(ratio, None, None)
    random = np.random.default_rng(0)
    weights = _resampled(range(len(top)), random)
    if len(set(archives)) > 1:
        weights *= _resampled(archives, random)
    return _with_interval(ratio, weights @ top, weights @ bottom)


def over_the_pool(
    runs: Sequence[Run], figure: Callable[[Turn], Any], others: Sequence[Run] = ()
) -> Estimate:
    """A figure's mean over the turns of a replay of history, less that of `others`, if given.

    Every seed meets the same lucky shots, so the interval resamples the pool as well as the seeds.
    """
    values = np.array([figure(turn) for run in (*runs, *others) for turn in run.turns], float)
    weights = _pool_weights([*runs, *others])
    own = np.arange(len(values)) < sum(len(run.turns) for run in runs)
    with np.errstate(invalid="ignore"):
        means = weights @ (values * own) / (weights @ own)
        if others:
            means -= weights @ (values * ~own) / (weights @ ~own)
    if len(runs) < 2:
        return Estimate(float(means[0]), None, None)
    return _with_interval(float(means[0]), means[1:], 1.0)


def running_means(runs: Sequence[Run], values: np.ndarray) -> list[Estimate]:
    """The mean of (run, turn) values up to each turn. The last has the tables' interval."""
    if runs[0].kind != "history":
        return [over_days(runs, values[:, : k + 1].mean(1)) for k in range(values.shape[1])]
    weights = _pool_weights(runs).reshape(-1, *values.shape)
    with np.errstate(invalid="ignore"):
        means = (weights * values).sum(1).cumsum(1) / weights.sum(1).cumsum(1)
    if len(runs) < 2:
        return [Estimate(float(mean), None, None) for mean in means[0]]
    return [_with_interval(float(column[0]), column[1:], 1.0) for column in means.T]


def _pool_weights(runs: Sequence[Run]) -> np.ndarray:
    """(1 + resample, turn of every run). The first row is the runs as they are."""
    random = np.random.default_rng(0)
    weights = _resampled([run.index for run in runs for _ in run.turns], random)
    weights *= _resampled([turn.shot for run in runs for turn in run.turns], random)
    return np.vstack([np.ones(weights.shape[1]), weights])


def _resampled(units: Iterable[Hashable], random: np.random.Generator) -> np.ndarray:
    """(resample, item) how often the bootstrap draws each item's unit."""
    places: dict[Hashable, int] = {}
    columns = [places.setdefault(unit, len(places)) for unit in units]
    counts = random.multinomial(len(places), [1 / len(places)] * len(places), RESAMPLES)
    return counts[:, columns].astype(np.float32)


def _with_interval(mean: float, above: np.ndarray, below: np.ndarray | float) -> Estimate:
    with np.errstate(invalid="ignore"):  # a resample can come out empty
        low, high = np.nanquantile(above / below, [0.025, 0.975])
    return Estimate(mean, float(low), float(high))


def over_days(runs: Sequence[Run], above: ArrayLike, below: ArrayLike = 1.0) -> Estimate:
    return pooled_ratio(above, below, [run.archive for run in runs])


def regrets(runs: Sequence[Run]) -> np.ndarray:
    """(run, turn)."""
    return np.array([[turn.regret for turn in run.turns] for run in runs])


def gaps(runs: Sequence[Run]) -> np.ndarray:
    """(run,) each day's best less its habit."""
    return np.subtract(*np.array([[run.best, run.habit] for run in runs], float).T)


def gap_closed(runs: Sequence[Run]) -> Estimate:
    """(score - habit) / (best - habit), pooled over days before dividing."""
    return over_days(runs, gaps(runs) - regrets(runs).mean(axis=1), gaps(runs))


def paired(runs: Sequence[Run], others: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """Both optimizers' runs on the days or seeds that both have played, in the same order."""
    rivals = {(run.contest, run.archive, run.index): run for run in others}
    shared = [run for run in runs if (run.contest, run.archive, run.index) in rivals]
    return shared, [rivals[run.contest, run.archive, run.index] for run in shared]


def lead_in_gap(runs: Sequence[Run], others: Sequence[Run]) -> Estimate:
    """How much more of the gap `runs` closed than `others` did on the same days."""
    runs, others = paired(runs, others)
    return over_days(runs, (regrets(others) - regrets(runs)).mean(axis=1), gaps(runs))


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


def against_truth(runs: Iterable[Run]) -> dict[str, Estimate]:
    """Stated chances against the true ones: their error, their bias, and the 80% intervals."""
    runs = [r for r in runs if all(None not in (t.forecast, t.score) for t in r.turns)]
    if not runs:
        return {}
    stated, true = np.array([[[t.forecast, t.score] for t in r.turns] for r in runs], float).T
    figures = {"error": np.abs(stated - true), "bias": stated - true}
    if all(turn.p_range for run in runs for turn in run.turns):
        low, high = np.array([[turn.p_range for turn in run.turns] for run in runs], float).T
        figures["coverage"] = (low <= true) & (true <= high)
    return {name: over_days(runs, values.mean(0)) for name, values in figures.items()}


def grouped(runs: Iterable[Run], by: str) -> dict[Any, list[Run]]:
    """Runs by the value of one of their fields, in order of first appearance."""
    groups: dict[Any, list[Run]] = {}
    for run in runs:
        groups.setdefault(getattr(run, by), []).append(run)
    return groups


def summarize(runs: Sequence[Run]) -> dict[str, Any]:
    """JSON-able figures for each contest and optimizer. `lead` is the first optimizer's over it."""
    results = []
    for (kind, history, kernel), entered in grouped(runs, "contest").items():
        optimizers = grouped(entered, "optimizer")
        first = next(iter(optimizers.values()))
        for name, own in optimizers.items():
            rivals = [] if own is first else first
            figures = (_history_figures if kind == "history" else _day_figures)(own, rivals)
            row = {"kind": kind, "history": history, "kernel": kernel, "optimizer": name}
            results.append(row | {"runs": len(own)} | _plain(figures))
    checks = {
        name: check | _plain(against_truth(own))
        for name, own in grouped(runs, "optimizer").items()
        if (check := calibration(own))
    }
    return {"results": results, "calibration": checks}


def _plain(figures: dict[str, Estimate]) -> dict[str, Any]:
    return {name: figure._asdict() for name, figure in figures.items()}


def _history_figures(runs: Sequence[Run], first: Sequence[Run]) -> dict[str, Estimate]:
    rounds = len(runs[0].turns)
    sums: dict[str, Callable[[Turn], Any]] = {"": lambda turn: rounds * turn.regret}
    if runs[0].turns[0].expected_regret is not None:
        sums["expected_"] = lambda turn: rounds * (turn.expected_regret or 0)
    figures = {"stable_rate": over_the_pool(runs, lambda turn: turn.stable)}
    for prefix, figure in sums.items():
        figures[f"{prefix or 'cumulative_'}regret"] = over_the_pool(runs, figure)
        if first:
            figures[f"{prefix}lead"] = over_the_pool(runs, figure, first)
    return figures


def _day_figures(runs: Sequence[Run], first: Sequence[Run]) -> dict[str, Estimate]:
    stable = [np.mean([turn.stable for turn in run.turns]) for run in runs]
    figures = {
        "stable_rate": over_days(runs, stable),
        "cumulative_regret": over_days(runs, regrets(runs).sum(axis=1)),
    }
    if runs[0].best is not None:
        figures["gap_closed"] = gap_closed(runs)
        if first:
            figures["lead"] = lead_in_gap(first, runs)
    return figures
