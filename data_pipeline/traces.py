"""Signals on their own time base and radii, and how they get onto a device's grids."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nextshot.data_pipeline.deposition import cell_edges

# Times stored as float32 miss their grid point by a little, on either side.
TIME_SLACK = 2e-3
HOLD_STEPS = 1.5
MARKS = (0.1, 0.9)  # shares of a rise; a straight line through these two is the ramp
LEAST_RISE = 0.1  # of the level


@dataclass(frozen=True)
class Trace:
    """A signal as its source has it.

    Attributes:
        times: (sample,) in s, rising.
        values: (sample,) or (sample, radius).
        rho: (radius,) for a profile.
        window: Each value is already a mean over this many seconds before its time.
    """

    times: np.ndarray
    values: np.ndarray
    rho: np.ndarray | None = None
    window: float = 0.0

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, times=self.times[rows], values=self.values[rows])

    def without_gaps(self) -> Self:
        """The samples of a scalar signal that have a value."""
        return self.take(np.isfinite(self.values))

    def in_order(self) -> Self:
        """Sorted by time, without samples that have no time or repeat one."""
        if np.all(self.times[1:] > self.times[:-1]) and np.isfinite(self.times).all():
            return self
        times, rows = np.unique(self.times, return_index=True)
        return self.take(rows[np.isfinite(times)])


def usual_step(times: np.ndarray) -> float:
    """The time between samples, ignoring holes and brief bursts of fast sampling."""
    steps = np.sort(np.diff(times))
    return float(steps[int(0.85 * (len(steps) - 1))]) if len(steps) else 0.0


def resample(trace: Trace, grid: np.ndarray) -> np.ndarray:
    """(time, ...) values on a uniform `grid`, each from no sample later than its time.

    A signal faster than the grid is averaged over the step. Any other holds its last sample, but
    neither through a gap nor past the record's end.
    """
    step, shared = grid[1] - grid[0], min(len(grid), len(trace.times))
    slack = TIME_SLACK * step
    if np.abs(trace.times[:shared] - grid[:shared]).max() <= slack:
        on_grid = np.full((len(grid), *trace.values.shape[1:]), np.nan)
        on_grid[:shared] = trace.values[:shared]
        return on_grid
    own_step = usual_step(trace.times)
    seen = np.searchsorted(trace.times, grid + slack, side="right")
    if 0 < own_step < 0.6 * step:
        first = np.searchsorted(trace.times, grid - step + slack, side="right")
        return _means(trace.values, first, seen)
    last = np.maximum(seen - 1, 0)
    held = trace.values[last].astype(float)
    stale = grid - trace.times[last] > HOLD_STEPS * max(step, own_step)
    held[(seen == 0) | stale | (grid > trace.times[-1] + slack)] = np.nan
    return held


def _means(values: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    edges = np.append(first, stop[-1])
    padded = np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])
    known = np.isfinite(padded)
    sums = np.add.reduceat(np.where(known, padded, 0.0), edges)[:-1]
    counts = np.add.reduceat(known.astype(int), edges)[:-1]
    counts[stop == first] = 0
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def onto_rho(values: np.ndarray, rho: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(sample, rho) profiles interpolated from rising `rho`, (radius,) or (sample, radius)."""
    if rho.ndim == 1:
        if rho.shape == grid.shape and np.abs(rho - grid).max() < 1e-6:
            return values
        position = np.interp(grid, rho, np.arange(len(rho)), left=np.nan, right=np.nan)[None]
    else:
        # Each row is moved past the one before, so that a single interpolation serves them all.
        usable = np.all(np.diff(rho) >= 0, axis=1) & (np.abs(rho).max(axis=1) < 2)
        rho = np.where(usable[:, None], rho, np.linspace(0, 1, rho.shape[1]))
        shift = 5.0 * np.arange(len(rho))[:, None]
        columns = np.tile(np.arange(rho.shape[1]), len(rho))
        inside = np.clip(grid, rho[:, :1], rho[:, -1:])
        position = np.interp(inside + shift, (rho + shift).ravel(), columns)
        position[~usable[:, None] | (np.abs(inside - grid) > 1e-3)] = np.nan
    left = np.clip(np.fmax(position, 0).astype(int), 0, values.shape[1] - 2)
    share = position - left
    left = left + values.shape[1] * np.arange(len(values))[:, None]
    return values.take(left) * (1 - share) + values.take(left + 1) * share


def onto_cells(values: np.ndarray, rho: np.ndarray, points: int) -> np.ndarray:
    """(sample, points) means over each cell of a uniform grid, so that no narrow peak is lost."""
    own = np.concatenate([rho[:1], (rho[1:] + rho[:-1]) / 2, rho[-1:]])
    edges = cell_edges(points)
    overlap = np.minimum(own[1:, None], edges[1:]) - np.maximum(own[:-1, None], edges[:-1])
    return values @ (np.maximum(overlap, 0.0) / np.diff(edges))


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The first index, and one past the last, of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def despiked(values: np.ndarray) -> np.ndarray:
    """The running median of three samples."""
    if len(values) < 3:
        return values
    before, here, after = values[:-2], values[1:-1], values[2:]
    middle = np.maximum(np.minimum(before, here), np.minimum(np.maximum(before, here), after))
    return np.concatenate([middle[:1], middle, middle[-1:]])


def held_level(values: np.ndarray) -> float | None:
    """The level of a waveform's highest plateau, leaving out its ramps; None without samples."""
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    size = np.abs(values)
    return float(np.median(values[size >= 0.85 * despiked(size).max()]))


def find_ramp(times: np.ndarray, values: np.ndarray) -> tuple[float, float] | None:
    """When a (time,) waveform leaves its first value and reaches its level, in s; if it does."""
    known = np.isfinite(values)
    if (level := held_level(values)) is None or level - values[known][0] <= LEAST_RISE * abs(level):
        return None
    times, values = times[known], values[known]
    risen = (values - values[0]) / (level - values[0])
    crossings = []
    for mark in MARKS:
        after = int(np.argmax(risen >= mark))
        around = slice(after - 1, after + 1)
        crossings.append(np.interp(mark, risen[around], times[around]))
    duration = float(crossings[1] - crossings[0]) / (MARKS[1] - MARKS[0])
    begin = float(crossings[0]) - MARKS[0] * duration
    return begin, begin + duration
