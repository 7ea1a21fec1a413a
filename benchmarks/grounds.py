"""The proving ground's archives, and what is kept of them on disk so that benchmarks resume."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.parallel import Workers
from nextshot.data_pipeline.progress import Progress
from nextshot.models.fast.model import WEIGHTS, Model
from nextshot.models.training.pipeline import train
from nextshot.sim.fixtures import Ground
from nextshot.sim.plants.registry import find_plant, simulate

CACHE = Path(__file__).parent / "runs"
SHOTS = {"virtual": 1000, "drawn": 600, "torax": 600}
SEEDS = {
    "dev": {"virtual": [1, 2], "drawn": [0, 1, 2, 3, 4, 5], "torax": [0, 1]},
    "confirm": {"virtual": [3001], "drawn": [3000, 3001, 3002, 3003], "torax": [3000]},
    "final": {"virtual": [4001], "drawn": [4000, 4001, 4002, 4003], "torax": [4000]},
}
"""Methods are chosen on `dev`, and `confirm` has informed one choice. `final` has informed none."""


@dataclass(frozen=True)
class Site:
    """One archive of one plant."""

    plant: str
    seed: int
    cache: Path = CACHE

    @property
    def name(self) -> str:
        return f"{self.plant}-{self.seed}"

    @property
    def folder(self) -> Path:
        return self.cache / self.name

    def archive(self, progress: Progress) -> Archive:
        folder = self.folder / "archive"
        if folder.exists():
            return Archive.open(folder)
        shots = SHOTS[self.plant]
        return simulate(folder, shots, plant=self.plant, seed=self.seed, progress=progress)

    def ground(self, workers: Workers, progress: Progress) -> Ground:
        archive, folder = self.archive(progress), self.folder / "model"
        if not (folder / WEIGHTS).exists():
            train(archive, folder, workers=workers, progress=progress)
        return Ground(self.folder, archive, Model.load(folder), find_plant(archive))

    def forget(self, part: str) -> None:
        shutil.rmtree(self.folder / part, ignore_errors=True)


def sites(seeds: str, chosen: list[str] | None = None, cache: Path = CACHE) -> list[Site]:
    """Those of a set of seeds, or only the `chosen` plants or names among them."""
    every = [Site(plant, seed, cache) for plant, own in SEEDS[seeds].items() for seed in own]
    return [site for site in every if not chosen or {site.plant, site.name} & set(chosen)]
