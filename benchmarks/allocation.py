"""Allocation against an exhaustive search on small cases, and its speed on six gyrotrons.

The error is the one that allocation minimises: the profile's, with its centre, width and power.

python benchmarks/allocation.py [--cases 40] [--seed 0]
"""

import argparse
import time
from dataclasses import replace
from itertools import product

import numpy as np

from nextshot.control.plans.allocation import WEIGHTS, allocate, error_terms
from nextshot.control.plans.launchers import Launcher, total_power, working_launchers
from nextshot.control.plans.profiles import Gaussian, fine_cells
from nextshot.control.plans.state import ALL_WELL
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.shot import enclosed_volume

SMALL_CASES = ((2, 1), (3, 2), (4, 5))
"""Gyrotrons, and the stride through the mirror positions that keeps the search affordable."""


def least_error(
    launchers: list[Launcher], wanted: Gaussian, cells: np.ndarray, weights: tuple[float, ...]
) -> float:
    """Try every set of angles, with each supply off, at its least or full duty, or in between."""
    picks = np.array(list(product(*(range(len(each.angles)) for each in launchers))))
    supplies = sorted({each.supply for each in launchers})
    columns = np.zeros((len(picks), len(supplies), len(cells) + 4))
    for each, pick in zip(launchers, picks.T, strict=True):
        terms, goal = error_terms(each.centers, each.widths, wanted, cells, weights)
        columns[:, supplies.index(each.supply)] += terms[pick] * each.power / wanted.power
    gram, pull = columns @ columns.transpose(0, 2, 1), columns @ goal
    identity, least = np.eye(len(supplies)), np.inf
    floors = [max(a.least_duty for a in launchers if a.supply == supply) for supply in supplies]
    for pattern in np.array(list(product(*((0.0, floor, 1.0, np.nan) for floor in floors)))):
        free = np.isnan(pattern)
        system = np.where(free[:, None], gram * (1 + 1e-12 * identity), identity)
        solved = np.linalg.solve(system, np.where(free, pull, pattern)[..., None])[..., 0]
        duties = np.where(free, solved.clip(floors, 1), pattern)
        squares = np.einsum("cs,cst,ct->c", duties, gram, duties) - 2 * (duties * pull).sum(axis=1)
        least = min(least, squares.min() + goal @ goal)
    return float(np.sqrt(least))


def draw_wanted(random: np.random.Generator, launchers: list[Launcher]) -> Gaussian:
    """Anywhere in the mirrors' reach; one case in five is at full power."""
    power = total_power(launchers) * min(random.uniform(0.2, 1.2), 1)
    width = random.uniform(0.03, 0.02 * len(launchers))
    return Gaussian(random.uniform(0.27, 0.65), width, power)


def compare(launchers: list[Launcher], cells: np.ndarray, cases: int, seed: int) -> None:
    print("| Gyrotrons | Positions each | Cases | Median excess error | Worst | Within 5% |")
    print("|-|-|-|-|-|-|")
    random = np.random.default_rng(seed)
    for count, stride in SMALL_CASES:
        coarse = [
            replace(
                a, angles=a.angles[::stride], centers=a.centers[::stride], widths=a.widths[::stride]
            )
            for a in launchers
        ]
        excess = np.zeros(cases)
        for case in range(cases):
            some = [coarse[index] for index in random.choice(len(coarse), count, replace=False)]
            wanted = draw_wanted(random, some)
            found = allocate(some, wanted, cells).error
            excess[case] = max(found / least_error(some, wanted, cells, WEIGHTS) - 1, 0)
        print(
            f"| {count} | {len(coarse[0].angles)} | {cases} | {np.median(excess):.1%} "
            f"| {excess.max():.1%} | {(excess <= 0.05).sum()} |"
        )


def time_plans(launchers: list[Launcher], cells: np.ndarray, seed: int) -> None:
    random = np.random.default_rng(seed)
    seconds = []
    for _ in range(200):
        wanted = draw_wanted(random, launchers)
        start = time.process_time()
        allocate(launchers, wanted, cells)
        seconds.append(time.process_time() - start)
    print("\n| Six gyrotrons, 200 cases | Median | Slowest |\n|-|-|-|")
    print(f"| Allocation | {1e3 * np.median(seconds):.0f} ms | {1e3 * max(seconds):.0f} ms |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    device = load_device()
    assert device.hardware
    launchers = working_launchers(device.hardware, ALL_WELL, pulse=5.0)
    cells = fine_cells(enclosed_volume(device))
    compare(launchers, cells, options.cases, options.seed)
    time_plans(launchers, cells, options.seed)


if __name__ == "__main__":
    main()
