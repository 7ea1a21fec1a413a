"""What the built-in plants' archives share: their calendar, and how they are read."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import numpy as np

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import Command, InputError
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.slow.similar_shots import typical_shot

FIRST_SHOT = 199_000
FIRST_DAY = date(2024, 1, 8)
SHORTEST_DAY = 20  # shots
WALL_MEMORY = 0.6
"""The correlation of the wall's condition between one run day and the next."""


def run_days(random: np.random.Generator) -> Iterator[tuple[str, float, int]]:
    """Two a week, each with its date, its wall in standard deviations and its number of shots."""
    wall, run = random.normal(), 0
    while True:
        wall = WALL_MEMORY * wall + np.sqrt(1 - WALL_MEMORY**2) * random.normal()
        day = FIRST_DAY + timedelta(weeks=run // 2, days=2 * (run % 2))
        yield day.isoformat(), wall, int(random.integers(SHORTEST_DAY, 31))
        run += 1


def shots_by_recipe(archive: Archive) -> dict[str, list[ShotInfo]]:
    """The archive's simulated shots, by the name of their scenario."""
    groups: dict[str, list[ShotInfo]] = {}
    for info in archive.infos:
        if info.simulated and "recipe" in info.provenance:
            groups.setdefault(info.provenance["recipe"], []).append(info)
    return groups


def reference_for(archive: Archive, recipe: str) -> int:
    """The shot that a simulated day in this scenario repeats."""
    infos = shots_by_recipe(archive).get(recipe)
    if not infos:
        raise InputError(
            f"{archive.folder} has no shot of the plant's scenario '{recipe}'. "
            "Simulated days need a larger archive from ",
            Command("simulate"),
            ".",
        )
    return typical_shot(archive.device, infos)


def census(archive: Archive) -> list[dict[str, Any]]:
    """A row for each scenario: its shots, the share stable through flat-top, and the latest."""

    def is_stable(info: ShotInfo) -> bool:
        outcome = info.ended(archive.device)
        return bool(outcome and outcome.is_stable(archive.device, info.end or 0))

    return [
        {
            "scenario": name,
            "shots": len(infos),
            "stable_rate": sum(is_stable(info) for info in infos) / len(infos),
            "latest_shot": infos[-1].shot,
        }
        for name, infos in shots_by_recipe(archive).items()
    ]
