"""What the built-in plants' archives share: their calendar, and how they are written and read."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.store import BLOCK_SHOTS
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError
from nextshot.data_pipeline.files import atomic_path
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.models.slow.similar_shots import typical_shot

FIRST_SHOT = 199_000
FIRST_DAY = date(2024, 1, 8)
WALL_MEMORY = 0.6
"""The correlation of the wall's condition between one run day and the next."""


def run_days(random: np.random.Generator) -> Iterator[tuple[str, float, int]]:
    """Two a week, each with its date, its wall in standard deviations and its number of shots."""
    wall, run = random.normal(), 0
    while True:
        wall = WALL_MEMORY * wall + np.sqrt(1 - WALL_MEMORY**2) * random.normal()
        day = FIRST_DAY + timedelta(weeks=run // 2, days=2 * (run % 2))
        yield day.isoformat(), wall, int(random.integers(20, 31))
        run += 1


def write_archive(
    folder: str | Path,
    device: Device,
    shots: int,
    fire_next: Callable[[int], list[Shot]],
    progress: Progress,
) -> Archive:
    """Write a new archive, whole or not at all. `fire_next` gives so many further shots."""
    folder = Path(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name a new folder for the simulated archive.")
    with atomic_path(folder.resolve()) as scratch:
        archive = Archive.create(scratch, device)
        for done in range(0, shots, BLOCK_SHOTS):
            progress("Simulating shots", done, shots)
            archive.add(fire_next(min(BLOCK_SHOTS, shots - done)))
    progress("Simulating shots", shots, shots)
    return Archive.open(folder)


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
    return [
        {
            "scenario": name,
            "shots": len(infos),
            "stable_rate": sum(bool(i.is_stable(archive.device, i.end or 0)) for i in infos)
            / len(infos),
            "latest_shot": infos[-1].shot,
        }
        for name, infos in shots_by_recipe(archive).items()
    ]
