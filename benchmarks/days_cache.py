"""What benchmarks/days.py keeps on disk, so that it resumes: scenarios, yardsticks and runs."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.files import atomic_path, write_atomically
from nextshot.data_pipeline.parallel import Workers
from nextshot.data_pipeline.progress import Progress
from nextshot.models.fast.model import WEIGHTS, Model
from nextshot.models.training.pipeline import train
from nextshot.sim import days
from nextshot.sim.plants.tokamak.run_day import RunDay
from nextshot.sim.runs import Run
from nextshot.sim.stage import Stage


class Cache:
    """One archive's folder. Runs are filed under their model, and stay until they are forgotten."""

    def __init__(self, root: Path, archive: Archive, workers: Workers, progress: Progress) -> None:
        outcomes = repr([(i.shot, i.settings, i.survived) for i in archive.infos])
        self.folder = root / f"archive-{hashlib.sha256(outcomes.encode()).hexdigest()[:8]}"
        self.archive, self.workers, self.progress = archive, workers, progress

    def model(self, name: str, archive: Archive, preset: str = "small") -> Model:
        folder = self.folder / name
        if (folder / WEIGHTS).exists():
            return Model.load(folder)
        return train(archive, folder, preset=preset, workers=self.workers, progress=self.progress)

    @cached_property
    def shuffled_archive(self) -> Archive:
        """The same shots, each with the outcome of another."""
        folder = self.folder / "shuffled-archive"
        if not folder.exists():
            infos = self.archive.infos
            donors = (infos[row] for row in np.random.default_rng(0).permutation(len(infos)))
            labels = ({"onset": d.onset, "stable_until": d.stable_until} for d in donors)
            with atomic_path(folder) as scratch:
                Archive.create(scratch, self.archive.device).add(
                    replace(shot, info=shot.info.model_copy(update=label))
                    for shot, label in zip(self.archive.read(), labels, strict=True)
                )
        return Archive.open(folder)

    def home(self, model: Model | None) -> Path:
        return self.folder / ("no-model" if model is None else f"model-{model.digest[:8]}")

    def forget(self, pattern: str) -> None:
        for folder in list(self.folder.glob(pattern)):
            shutil.rmtree(folder)

    def fixtures(self, planned: Sequence[RunDay], model: Model | None) -> list[days.Fixture]:
        paths = {
            d: self.folder / "yardsticks" / f"{d.seed}-{d.kind}-{d.index}.json" for d in planned
        }
        missing = [day for day in planned if not paths[day].exists()]
        for done, marks in enumerate(self.workers.map(days.yardsticks, missing)):
            write_atomically(paths[missing[done]], json.dumps(marks))
            self.progress("Finding each day's best", done + 1, len(missing))
        stages = {name: self._stage(name, model) for name in {day.recipe.name for day in planned}}
        morning = days.next_day(self.archive)
        return [
            days.Fixture(
                day, stages[day.recipe.name], *morning, *json.loads(paths[day].read_text())
            )
            for day in planned
        ]

    def _stage(self, recipe: str, model: Model | None) -> Stage:
        folder = self.home(model) / "scenarios" / recipe
        if not folder.exists():
            reference = days.reference_for(self.archive, recipe)
            with atomic_path(folder) as scratch:
                days.virtual_scenario(self.archive, model, reference).save(scratch)
            self.progress(f"Preparing the scenario {recipe}", 1, 1)
        return Stage(folder.resolve(), None if model is None else model.folder.resolve())

    def runs(self, matches: Sequence[days.Match], batch: int) -> list[Run]:
        """Every day of every match, playing only those that aren't on disk, `batch` to a task."""
        tasks = [
            replace(match, fixtures=some)
            for match in matches
            for some in days.in_batches(
                [f for f in match.fixtures if not _path(match, f).exists()], batch
            )
        ]
        for done, played in enumerate(self.workers.map(days.play, tasks)):
            for fixture, run in zip(tasks[done].fixtures, played, strict=True):
                write_atomically(_path(tasks[done], fixture), run.model_dump_json())
            self.progress("Running virtual days", done + 1, len(tasks))
        paths = [_path(match, fixture) for match in matches for fixture in match.fixtures]
        return [Run.model_validate_json(path.read_text()) for path in paths]


def _path(match: days.Match, fixture: days.Fixture) -> Path:
    day, seen = fixture.day, "traces" if match.traces else "outcomes"
    name = f"{day.seed}-{day.kind}-{day.index}-{match.shots}-{seen}.json"
    return fixture.stage.scenario.parents[1] / "runs" / match.optimizer / name
