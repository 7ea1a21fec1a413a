"""An archive of run days on the virtual tokamak."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count, islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.store import BLOCK_SHOTS
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import atomic_path
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.sim.plants.tokamak.firing import Order, fire
from nextshot.sim.plants.tokamak.machine import Machine
from nextshot.sim.plants.tokamak.plasma import FLAT_TOP
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import BETA_N_SPREAD, COMMON, HARD, RARE, habitual_controls
from nextshot.sim.plants.tokamak.transport import DEVICE

FIRST_SHOT = 199_000
FIRST_DAY = date(2024, 1, 8)
WALL_MEMORY = 0.6
"""The correlation of the wall's condition between one run day and the next."""
RARE_AT = (0.3, 0.4, 0.5, 0.6)
"""Where in the archive each rare scenario's one shot falls."""


def simulate(
    folder: str | Path, shots: int = 1000, *, seed: int = 0, progress: Progress = silent
) -> Archive:
    """Write a new archive of `shots` virtual shots, as the simulated operators would run them."""
    folder = Path(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name a new folder for the simulated archive.")
    orders = _orders(shots, seed)
    with atomic_path(folder.resolve()) as scratch:
        archive = Archive.create(scratch, DEVICE)
        for done in range(0, shots, BLOCK_SHOTS):
            progress("Simulating shots", done, shots)
            archive.add(fire(list(islice(orders, min(BLOCK_SHOTS, shots - done)))))
    progress("Simulating shots", shots, shots)
    return Archive.open(folder)


def shots_by_recipe(archive: Archive) -> dict[str, list[ShotInfo]]:
    """The archive's virtual shots, by the name of their scenario."""
    groups: dict[str, list[ShotInfo]] = {}
    for info in archive.infos:
        if info.simulated and "recipe" in info.provenance:
            groups.setdefault(info.provenance["recipe"], []).append(info)
    return groups


def census(archive: Archive) -> list[dict[str, Any]]:
    """A row for each scenario: its shots, their stable rate and the latest of them."""
    return [
        {
            "scenario": name,
            "shots": len(infos),
            "stable_rate": fmean(bool(info.is_stable(DEVICE, FLAT_TOP[1])) for info in infos),
            "latest_shot": infos[-1].shot,
        }
        for name, infos in shots_by_recipe(archive).items()
    ]


def _orders(shots: int, seed: int) -> Iterator[Order]:
    random = np.random.default_rng(seed)
    rare = {int(share * shots): recipe for share, recipe in zip(RARE_AT, RARE, strict=True)}
    others = [recipe for recipe in COMMON if recipe is not HARD]
    indices, wall = count(), random.normal()
    for run in count():
        wall = WALL_MEMORY * wall + np.sqrt(1 - WALL_MEMORY**2) * random.normal()
        day = (FIRST_DAY + timedelta(weeks=run // 2, days=2 * (run % 2))).isoformat()
        planned = others[run // 2 % len(others)] if run % 2 else HARD
        for index in islice(indices, int(random.integers(20, 31))):
            recipe = rare.get(index, planned)
            controls = habitual_controls(random.random((1, 4)))[0]
            beta_n = recipe.beta_n + BETA_N_SPREAD * np.clip(random.normal(), -2.5, 2.5)
            if index in rare:
                # A reference shot needs an ECH waveform, and a pressure worth repeating.
                beta_n, controls[2] = recipe.beta_n, max(controls[2], 1.0)
            settings = {"beta_n": beta_n, **dict(zip(DEVICE.controls, controls, strict=True))}
            program = Program.of({name: round(float(v), 3) for name, v in settings.items()})
            yield Order(FIRST_SHOT + index, day, recipe, Machine(wall), program, (0, seed, index))
