"""Mirror angles and duty cycles that best deliver a Gaussian deposition.

The error is the relative rms difference between the delivered and wanted profiles, with further
terms for the delivered centre, width and power. Without those, least squares would give up power
whenever narrow beams can't make a smooth profile. All of it is linear in the duty cycles, so a set
of angles is scored by a small bounded least-squares problem. Angles are found by local search.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product

import numpy as np
import scipy

from nextshot.control.plans.launchers import Launcher, positions
from nextshot.control.plans.profiles import Gaussian, sampled_gaussian

WEIGHTS = (4.0, 2.0, 20.0)
"""Of the errors in centre and width (as shares of the width) and in power (as a share of it)."""

_RIDGE = 1e-7  # Shares the load between beams at the same angle, which are otherwise degenerate.
_DUST = 0.01  # A supply with less than this share of the power, and duty, is switched off.
_STRAY = 3.0  # In widths from the wanted centre.
_STARTS = 240
_BATCH = 900  # Sets of angles scored in one round of the search, which fixes its cost.
_ROUNDS = 12


@dataclass(frozen=True)
class Allocation:
    """What each launcher does. Every array is (launcher,).

    Attributes:
        angles: In degrees.
        duties: From 0 to 1.
        powers: In MW, averaged over the duty cycle.
        centers: In rho.
        widths: In rho.
        error: What the search minimised.
    """

    angles: np.ndarray
    duties: np.ndarray
    powers: np.ndarray
    centers: np.ndarray
    widths: np.ndarray
    error: float

    def fit(self, cells: np.ndarray) -> Gaussian:
        """The Gaussian with the same power, and the same mean and spread in rho."""
        areas = sampled_gaussian(self.centers, self.widths, self.powers, cells).sum(axis=-1)
        center = np.average(self.centers, weights=areas)
        variance = np.average((self.centers - center) ** 2 + self.widths**2, weights=areas)
        return Gaussian(float(center), float(np.sqrt(variance)), float(self.powers.sum()))


def error_terms(
    centers: np.ndarray,
    widths: np.ndarray,
    wanted: Gaussian,
    cells: np.ndarray,
    weights: Sequence[float] = WEIGHTS,
) -> tuple[np.ndarray, np.ndarray]:
    """(beam, term) for beams that each carry all of the wanted power, and the (term,) goal.

    The error of beams that carry `shares` of it is the norm of `shares @ terms - goal`.
    """
    beams = sampled_gaussian(centers, widths, 1.0, cells)
    profile = sampled_gaussian(wanted.center, wanted.width, 1.0, cells)
    area = beams.sum(axis=-1) / profile.sum()
    offset = (centers - wanted.center) / wanted.width
    excess = (offset**2 + (widths / wanted.width) ** 2 - 1) / 2
    moments = np.column_stack([area * offset, area * excess, np.ones_like(area)]) * weights
    # Without this, a sliver of power far away would be the cheapest way to widen the profile.
    stray = 3 * weights[1] * area * np.maximum(offset**2 - _STRAY**2, 0)
    size = np.linalg.norm(profile)
    goal = np.append(profile / size, [0, 0, weights[2], 0])
    return np.column_stack([beams / size, moments, stray]), goal


def allocate(
    launchers: list[Launcher],
    wanted: Gaussian,
    cells: np.ndarray,
    *,
    weights: Sequence[float] = WEIGHTS,
    previous: np.ndarray | None = None,
) -> Allocation:
    """Search for the allocation with the least error. The same input gives the same result.

    Args:
        wanted: With a power above 0.
        cells: (rho,) cell volumes in m³.
        previous: (launcher,) angles that the mirrors will move from. They keep that order, since
            beams that crossed on the way would pile up.
    """
    search = _Search(launchers, wanted, cells, weights, previous)
    return search.finish(search.descend(search.starts()))


@cache
def _moves(count: int) -> np.ndarray:
    """(move, launcher) changes of position: none, one mirror by some steps, or two by one each."""
    unit = np.eye(count, dtype=int)
    single = [size * row for row in unit for size in (-5, -2, -1, 1, 2, 5)]
    pairs = product(combinations(unit, 2), (-1, 1), (-1, 1))
    return np.array([0 * unit[0], *single, *(a * one + b * two for (one, two), a, b in pairs)])


@cache
def _swaps(count: int) -> np.ndarray:
    """(swap, launcher) the orders in which two launchers have changed places."""
    orders = np.tile(np.arange(count), (count * (count - 1) // 2, 1))
    for order, (one, two) in zip(orders, combinations(range(count), 2), strict=True):
        order[[one, two]] = two, one
    return orders


def _solved(gram: np.ndarray, pull: np.ndarray, free: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """(choice, supply) least-squares shares where they are `free`, and `fixed` elsewhere."""
    system = np.where(free[:, :, None], gram, np.eye(free.shape[1]))
    return np.linalg.solve(system, np.where(free, pull, fixed)[:, :, None])[:, :, 0]


def _cost(gram: np.ndarray, pull: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(choice,) the squared error, less that of no power at all."""
    return np.einsum("cs,cs->c", shares, np.einsum("cst,ct->cs", gram, shares) - 2 * pull)


class _Search:
    """A choice is a (launcher,) array of indices into all launchers' positions, end to end."""

    def __init__(
        self,
        launchers: list[Launcher],
        wanted: Gaussian,
        cells: np.ndarray,
        weights: Sequence[float],
        previous: np.ndarray | None,
    ) -> None:
        self.wanted, self.previous = wanted, previous
        self.centers, self.widths = positions(launchers)
        self.angles = np.concatenate([launcher.angles for launcher in launchers])
        counts = np.array([len(launcher.angles) for launcher in launchers])
        self.last = np.cumsum(counts) - 1
        self.first = self.last - counts + 1
        self.ratings = np.array([launcher.power for launcher in launchers])

        # Launchers mostly share a table, so the products are formed once for each distinct beam.
        beams, self.beam = np.unique(self.centers + 1j * self.widths, return_inverse=True)
        self.terms, self.goal = error_terms(beams.real, beams.imag, wanted, cells, weights)
        self.gram, self.pull = self.terms @ self.terms.T, self.terms @ self.goal

        # The unknowns are each supply's share of the wanted power.
        self.supply = np.unique([each.supply for each in launchers], return_inverse=True)[1]
        self.capacity = np.bincount(self.supply, self.ratings)
        self.split = np.eye(len(self.capacity))[self.supply] * self.ratings[:, None] / self.capacity
        self.most = self.capacity / wanted.power
        self.least = self.most * ([each.least_duty for each in launchers] @ self.split)

    def nearest(self, values: np.ndarray, aims: np.ndarray) -> np.ndarray:
        """The choices whose (position,) `values` are nearest to (choice, launcher) `aims`."""
        columns = [
            first + np.abs(values[first : last + 1] - aim[:, None]).argmin(axis=1)
            for first, last, aim in zip(self.first, self.last, aims.T, strict=True)
        ]
        return np.column_stack(columns)

    def starts(self) -> np.ndarray:
        """Beams laid side by side over the wanted profile, in many orders and spacings."""
        random = np.random.default_rng(0)
        shape = (_STARTS, len(self.ratings))
        keys = random.random(shape)
        if self.previous is not None:
            keys = 1e-3 * keys + self.centers[self.nearest(self.angles, self.previous[None])]
        order = np.argsort(keys, axis=1)
        loads = self.ratings[order] * random.uniform(0.5, 1, shape)
        quantiles = (np.cumsum(loads, axis=1) - loads / 2) / loads.sum(axis=1, keepdims=True)
        beam_width = self.widths[np.abs(self.centers - self.wanted.center).argmin()]
        spread = np.sqrt(max(self.wanted.width**2 - beam_width**2, (beam_width / 4) ** 2))
        offsets = scipy.special.ndtri(quantiles) * spread * random.uniform(0.8, 1.6, (_STARTS, 1))
        aims = self.wanted.center + np.take_along_axis(offsets, np.argsort(order, axis=1), axis=1)
        starts = self.nearest(self.centers, aims)
        if self.previous is not None:
            starts[0] = self.nearest(self.angles, self.previous[None])[0]
        return starts

    def descend(self, starts: np.ndarray) -> np.ndarray:
        """Improve the best few of `starts` side by side, and return the best choice found."""
        count = len(self.ratings)
        moves, swaps = _moves(count), _swaps(count)
        costs, held = self.score(starts, np.zeros((len(starts), len(self.most))), rounds=4)
        kept = np.unique(costs.round(10), return_index=True)[1]
        kept = kept[: max(_BATCH // (len(moves) + len(swaps)), 1)]
        choices, costs, held = starts[kept], costs[kept], held[kept]
        live = np.arange(len(kept))
        for _ in range(_ROUNDS):
            stepped = np.clip(choices[live, None] + moves, self.first, self.last)
            swapped = self.nearest(
                self.centers, self.centers[choices[live][:, swaps]].reshape(-1, count)
            )
            trials = np.hstack([stepped, swapped.reshape(len(live), len(swaps), count)])
            each = trials.shape[1]
            trials = trials.reshape(-1, count)
            tried, now_held = self.score(trials, held[live].repeat(each, axis=0), rounds=2)
            best = tried.reshape(-1, each).argmin(axis=1) + each * np.arange(len(live))
            better = tried[best] < costs[live] * 0.998
            live, best = live[better], best[better]
            if not len(live):
                break
            choices[live], costs[live], held[live] = trials[best], tried[best], now_held[best]
        return choices[costs.argmin()]

    def score(
        self, choices: np.ndarray, held: np.ndarray, rounds: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (choice,) squared errors after some `rounds` of an active-set solve for the duties.

        `held` is (choice, supply): -1 for a duty held at 0, 1 for one held at 1, else 0. It comes
        back improved. Duties are always feasible, so stopping early can only overstate an error.
        """
        beams, identity = self.beam[choices], np.eye(len(self.most))
        gram = self.split.T @ self.gram[beams[:, :, None], beams[:, None, :]] @ self.split
        gram += identity * (_RIDGE + 1e-12 * gram)  # Large weights would swamp the ridge alone.
        pull = self.pull[beams] @ self.split
        costs = np.full(len(choices), np.inf)
        for _ in range(rounds):
            free = held == 0
            shares = _solved(gram, pull, free, (held > 0) * self.most)
            feasible = np.clip(shares, 0, self.most)
            costs = np.minimum(costs, _cost(gram, pull, self.runnable(shares)))
            pressing = held * (np.einsum("cst,ct->cs", gram, shares) - pull) < 0
            held = np.where(free, np.sign(shares - feasible), held * pressing)
        # A supply that is wanted at less than its least duty may pay, once the others make room.
        low = (feasible > 0) & (feasible < self.least)
        hopeful = low.any(axis=1) & (_cost(gram, pull, feasible) < costs.min())
        gram, pull, free = gram[hopeful], pull[hopeful], ((held == 0) & ~low)[hopeful]
        raised = _solved(gram, pull, free, np.where(low, self.least, feasible)[hopeful])
        costs[hopeful] = np.minimum(costs[hopeful], _cost(gram, pull, self.runnable(raised)))
        return np.where(self.crossed(choices), np.inf, costs + self.goal @ self.goal), held

    def runnable(self, shares: np.ndarray) -> np.ndarray:
        """The nearest (choice, supply) shares at which each supply is off or within its duties."""
        return np.where(shares < self.least / 2, 0, np.clip(shares, self.least, self.most))

    def crossed(self, choices: np.ndarray) -> np.ndarray:
        """(choice,) whether two mirrors that can both move would pass each other."""
        if self.previous is None:
            return np.zeros(len(choices), dtype=bool)
        moving = self.last > self.first
        before, after = self.previous[moving], self.angles[choices[:, moving]]
        passed = (before[:, None] < before) & (after[:, :, None] > after[:, None, :])
        return passed.any(axis=(1, 2))

    def finish(self, choice: np.ndarray) -> Allocation:
        """Solve exactly for the duties of one choice."""
        terms = self.terms[self.beam[choice]].T @ self.split
        system = np.vstack([terms, np.sqrt(_RIDGE) * np.eye(len(self.most))])
        goal = np.append(self.goal, np.zeros(len(self.most)))
        shares = scipy.optimize.lsq_linear(
            system, goal, (0, self.most), method="bvls", max_iter=100
        ).x

        def keeping(floors: np.ndarray) -> np.ndarray:
            """The shares when only the supplies that reach their `floors` stay on."""
            on = shares >= floors
            on[shares.argmax()] = True
            bounds, kept = (self.least[on] * (1 - 1e-12), self.most[on]), np.zeros_like(shares)
            kept[on] = scipy.optimize.lsq_linear(
                system[:, on], goal, bounds, method="bvls", max_iter=100
            ).x
            return kept

        dust = _DUST * np.minimum(shares.sum(), self.most)
        if (shares < np.maximum(dust, self.least)).any():
            options = keeping(np.maximum(dust, self.least / 2)), keeping(dust)
            shares = min(options, key=lambda kept: np.linalg.norm(system @ kept - goal))
        duties = np.clip(shares / self.most, 0, 1)[self.supply]
        return Allocation(
            angles=self.angles[choice],
            duties=duties,
            powers=duties * self.ratings,
            centers=self.centers[choice],
            widths=self.widths[choice],
            error=float(np.linalg.norm(terms @ shares - self.goal)),
        )
