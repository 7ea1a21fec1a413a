"""What the built-in plants' archives share: their calendar, and how they are written and read."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.store import BLOCK_SHOTS
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError
from nextshot.data_pipeline.files import atomic_path
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.shot import Facts, Shot, ShotInfo
from nextshot.models.slow.similar_shots import typical_shot
from nextshot.sim.plants.operators import RANDOM, Operators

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


def write_archive(
    folder: str | Path,
    device: Device,
    shots: int,
    fire_next: Callable[[int], Iterable[Shot]],
    progress: Progress,
    operators: Operators = RANDOM,
    wrong_labels: float = 0.0,
) -> Archive:
    """Write a new archive, whole or not at all. `fire_next` gives so many further shots.

    An archive of one shot holds a reference: the typical one of a first day's shots.
    """
    folder = Path(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name a new folder for the simulated archive.")
    if not 0 <= wrong_labels <= 1:
        raise InputError(f"The share of wrong labels must be from 0 to 1, not {wrong_labels}.")
    random = np.random.default_rng((10, operators.seed))
    with atomic_path(folder.resolve()) as scratch:
        archive = Archive.create(scratch, device)
        for done in range(0, shots, BLOCK_SHOTS):
            progress("Simulating shots", done, shots)
            fired = list(fire_next(min(BLOCK_SHOTS, shots - done) if shots > 1 else SHORTEST_DAY))
            if shots == 1:
                reference = typical_shot(device, [shot.info for shot in fired])
                fired = [shot for shot in fired if shot.info.shot == reference]
            fired = [
                _mislabelled(device, shot, random) if random.random() < wrong_labels else shot
                for shot in fired
            ]
            signed = operators.provenance
            archive.add(shot.with_info(provenance=shot.info.provenance | signed) for shot in fired)
    progress("Simulating shots", shots, shots)
    return Archive.open(folder)


def _mislabelled(device: Device, shot: Shot, random: np.random.Generator) -> Shot:
    """The same traces, stated to be stable if they tore, and to have torn if they didn't."""
    info = shot.info
    wrong = Facts(stable_until=info.end)
    if info.onset is None:
        wrong = Facts(onset=round(random.uniform(info.start or 0, info.end or 0), 3))
    return prepare_shot(
        device,
        info.shot,
        shot.signals,
        stated=info.stated.updated(wrong),
        volume=shot.volume,
        provenance=info.provenance,
        simulated=True,
    )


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
