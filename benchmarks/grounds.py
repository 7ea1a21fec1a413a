"""The proving ground's archives, and what is kept of them on disk so that benchmarks resume."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.parallel import Workers
from nextshot.data_pipeline.progress import Progress
from nextshot.models.fast.model import WEIGHTS, Model
from nextshot.models.training.pipeline import train
from nextshot.sim.fixtures import Ground
from nextshot.sim.plants.registry import PHYSICS, VIRTUAL, find_plant, simulate

CACHE = Path(__file__).parent / "runs"


@dataclass(frozen=True)
class Kind:
    """A kind of archive: twelve of it, `virtual` of the virtual tokamak and the rest of `family`.

    Attributes:
        plain: How many of a `drawn` family have no ECH.
    """

    shots: int
    operators: str = "random"
    wrong_labels: float = 0.0
    family: str = "drawn"
    virtual: int = 2
    plain: int = 2

    def plants(self, first_seed: int, times: int = 1) -> list[tuple[str, int]]:
        """Twelve, so many `times` over."""
        seeds = range(first_seed, first_seed + 2 * ARCHIVES * times)
        drawn, plain = list(seeds[: (ARCHIVES - self.virtual) * times]), self.plain * times
        if self.family == "drawn":  # every third seed draws a plant without ECH
            heated = [seed for seed in seeds if seed % 3 != 2][: len(drawn) - plain]
            drawn = sorted(heated + [seed for seed in seeds if seed % 3 == 2][:plain])
        virtual = [(VIRTUAL, seed) for seed in seeds[: self.virtual * times]]
        return virtual + [(self.family, seed) for seed in drawn]


ARCHIVES = 12
KINDS = {
    "randomised": Kind(400),
    "habitual": Kind(240, "habitual"),
    "reactive": Kind(240, "reactive"),
    "small": Kind(60),
    "reference": Kind(1, virtual=3, plain=0),
    "mislabelled": Kind(400, wrong_labels=1 / 8),
    "wrong-textbook": Kind(400, family="contrary", virtual=0),
    "rough": Kind(400, family="rough", virtual=0),
    "two-modes": Kind(240, family="two-modes", virtual=0),
    "disruptive": Kind(240, family="disruptive", virtual=0),
    "remembering": Kind(240, family="remembering", virtual=0),
    "rough-small": Kind(60, family="rough", virtual=0),
}
SEEDS = {"dev": 100, "final": 15000}
"""The first of each set. Methods are chosen on `dev`, and `final` informs no choice."""
SEEDS_APART = 30  # between kinds, so that each has plants of its own
TWINS = {"remembering": "disruptive"}  # but these share theirs
LARGE = {VIRTUAL: 1000, "drawn": 600, "torax": 600}
"""The shots of a large randomised archive, which is of no kind and is named like drawn-3."""


@dataclass(frozen=True)
class Site:
    """One archive of one plant."""

    plant: str
    seed: int
    cache: Path = CACHE
    kind: str | None = None

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.kind, self.plant, str(self.seed)]))

    @property
    def folder(self) -> Path:
        return self.cache / self.name

    @property
    def off_q2(self) -> float | None:
        """In rho, of the place that matters; infinite if none does, and None without ECH."""
        if self.plant in (VIRTUAL, "torax"):
            return 0.0
        return getattr(PHYSICS[self.plant](self.seed), "off_q2", None)

    def archive(self, progress: Progress) -> Archive:
        folder = self.folder / "archive"
        if folder.exists():
            return Archive.open(folder)
        kind = KINDS[self.kind] if self.kind else Kind(LARGE[self.plant])
        return simulate(
            folder,
            kind.shots,
            plant=self.plant,
            seed=self.seed,
            operators=kind.operators,
            wrong_labels=kind.wrong_labels,
            progress=progress,
        )

    def ground(self, workers: Workers, progress: Progress) -> Ground:
        """It has no model if the archive is a reference shot alone."""
        archive, folder = self.archive(progress), self.folder / "model"
        if len(archive.infos) == 1:
            return Ground(self.folder, archive, None, find_plant(archive))
        if not (folder / WEIGHTS).exists():
            train(archive, folder, workers=workers, progress=progress)
        return Ground(self.folder, archive, Model.load(folder), find_plant(archive))

    def forget(self, part: str) -> None:
        shutil.rmtree(self.folder / part, ignore_errors=True)


def sites(
    seeds: str, chosen: list[str] | None = None, cache: Path = CACHE, times: int = 1
) -> list[Site]:
    """Those of a set of seeds, or only the `chosen` among them.

    Each word is a kind, a plant, both as in small-drawn, or one archive's name. A large archive is
    in no set, and is had by its name alone: virtual-1, torax-0.
    """
    places = {name: place for place, name in enumerate(KINDS)}
    every = [
        Site(plant, seed, cache, name)
        for name, kind in KINDS.items()
        for plant, seed in kind.plants(
            SEEDS[seeds] + SEEDS_APART * places[TWINS.get(name, name)], times
        )
    ]
    if not chosen:
        return every
    parts = [
        word.split("-", 1) for word in chosen if re.fullmatch(rf"({'|'.join(LARGE)})-\d+", word)
    ]
    large = [Site(plant, int(seed), cache) for plant, seed in parts]
    return large + [
        s for s in every if {s.kind, s.plant, f"{s.kind}-{s.plant}", s.name} & {*chosen}
    ]
