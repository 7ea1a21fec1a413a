"""The two ends of a day's scale: the true chance of operators' habits, and the best one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.stats import qmc

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.schema import Span
from nextshot.models.observation import complete_settings
from nextshot.sim.plant import KnownPlant, Order

HABIT_SHOTS = 96
SPREAD_POINTS = 64
REFINING_CALLS = 60


def habits(
    archive: Archive, count: int = HABIT_SHOTS, plant: object = None
) -> list[dict[str, float]]:
    """The controls of shots from all through the archive.

    A reference shot alone shows no habit, so then they are the plant's own `habits(count)`.
    """
    device = archive.device
    if len(archive.infos) == 1 and hasattr(plant, "habits"):
        return plant.habits(count)
    known = [whole for i in archive.infos if (whole := complete_settings(device, i.settings))]
    rows = np.linspace(0, len(known) - 1, min(count, len(known))).astype(int)
    return [{name: known[row][name] for name in device.controls} for row in rows]


def yardsticks(
    plant: KnownPlant,
    order: Order,
    bounds: Mapping[str, Span],
    usual: Sequence[Mapping[str, float]],
) -> tuple[float, float]:
    """The mean chance of the `usual` controls in place of the order's, and the best in bounds."""
    low, high = np.array(list(bounds.values())).T

    def chances(rows: Sequence[Mapping[str, float]]) -> np.ndarray:
        varied = [{**order.settings, **controls} for controls in rows]
        return plant.true_chance([replace(order, settings=s, deposition=None) for s in varied])

    def at(unit: np.ndarray) -> np.ndarray:
        points = np.atleast_2d(low + unit * (high - low)).tolist()
        return chances([dict(zip(bounds, point, strict=True)) for point in points])

    effort = 1 if len(bounds) <= 3 else 4
    spread = qmc.Sobol(len(bounds), rng=0).random(SPREAD_POINTS * effort**2)
    best = 0.0
    for start in spread[np.argsort(-at(spread))[: 2 * effort]]:
        options = {"maxfev": REFINING_CALLS, "initial_tr_radius": 0.1, "final_tr_radius": 0.005}
        box = [(0, 1)] * len(start)
        found = minimize(lambda u: -at(u)[0], start, method="COBYQA", bounds=box, options=options)
        best = max(best, -float(found.fun))
    return float(chances(usual).mean()), best
