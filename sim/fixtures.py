"""Making trials ready to play: a new campaign for each, and the yardsticks that score its days."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from nextshot.control.campaign import Campaign
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.files import atomic_path, write_atomically
from nextshot.data_pipeline.parallel import Workers
from nextshot.data_pipeline.progress import Progress
from nextshot.models.fast.model import Model
from nextshot.sim.plant import KnownPlant, Order, Plant, PlantFactory
from nextshot.sim.schedules import Schedule
from nextshot.sim.yardsticks import habits, yardsticks

DAYS_APART = 2


@dataclass(frozen=True)
class Fixture:
    """A trial that is ready to play.

    Attributes:
        campaign: A campaign with no shot yet, of which each optimizer gets a copy.
        yardsticks: For each scored day, the true chance of habit and at best, if they are known.
    """

    schedule: Schedule
    plant: Plant
    campaign: Path
    first_day: date
    yardsticks: dict[int, tuple[float, float]]
    variant: str
    kernel: str
    reference: int | None
    warnings: tuple[str, ...]

    def date(self, day: int) -> str:
        return (self.first_day + timedelta(DAYS_APART * day)).isoformat()


@dataclass(frozen=True)
class Ground:
    """One plant with its archive and model. What `folder` already holds is used again."""

    folder: Path
    archive: Archive
    model: Model | None
    factory: PlantFactory
    kernel: str = "matern52"
    prior: str | None = None

    def fixtures(
        self, planned: Sequence[Schedule], workers: Workers, progress: Progress
    ) -> list[Fixture]:
        plants = [self.factory(self.archive, schedule.trial) for schedule in planned]
        campaigns = []
        for schedule, plant in zip(planned, plants, strict=True):
            campaigns.append(Campaign.open(self._campaign(schedule, plant)))
            progress("Starting campaigns", len(campaigns), len(planned))
        tasks = list(zip(planned, plants, (campaign.folder for campaign in campaigns), strict=True))
        first_day, fixtures = self.first_day, []
        measured = workers.map(partial(_measure, self.folder.absolute(), first_day), tasks)
        for (schedule, plant, _), campaign, marks in zip(tasks, campaigns, measured, strict=True):
            scenario = campaign.setup.scenario
            variant = plant.experiment.variant or schedule.trial.kind
            about = variant, self.kernel, scenario.reference, scenario.warnings
            fixtures.append(Fixture(schedule, plant, campaign.folder, first_day, marks, *about))
            progress("Finding each day's best", len(fixtures), len(tasks))
        return fixtures

    @property
    def first_day(self) -> date:
        """It leaves room for one more archived day. An archive without dates ends today."""
        latest = max((i.day for i in self.archive.infos if i.day), default=date.today().isoformat())
        return date.fromisoformat(latest) + timedelta(2 * DAYS_APART)

    def _campaign(self, schedule: Schedule, plant: Plant) -> Path:
        experiment = plant.experiment
        options = {
            "limits": dict(experiment.limits),
            "heating_window": experiment.heating_window,
            "kernel": self.kernel,
        } | ({"prior": self.prior} if self.prior else {})
        own_archive = schedule if schedule.archived else None
        model = self.model and self.model.digest
        folder = self.folder / "campaigns" / _key(experiment.reference, options, own_archive, model)
        if not folder.exists():
            archive = self.archive
            if schedule.archived:
                archive = self._with_last_day(schedule, plant, folder.with_suffix(".archive"))
            Campaign.create(folder, archive, self.model, experiment.reference, **options)  # type: ignore[arg-type]
        return folder

    def _with_last_day(self, schedule: Schedule, plant: Plant, folder: Path) -> Archive:
        """The archive, with a day that operators ran on this trial's machine."""
        experiment, next_shot = plant.experiment, self.archive.infos[-1].shot + 1
        day = (self.first_day - timedelta(DAYS_APART)).isoformat()
        shots, window = [], experiment.heating_window
        for number, controls in enumerate(habits(self.archive, schedule.archived, plant)):
            turn, settings = number - schedule.archived, {**experiment.context, **controls}
            shots.append(plant.fire(Order(next_shot + number, day, -1, turn, settings, window)))
        shutil.rmtree(folder, ignore_errors=True)
        with atomic_path(folder) as scratch:
            shutil.copytree(self.archive.folder, scratch, copy_function=_link_blocks)
            Archive.open(scratch).add(shots)
        return Archive.open(folder)


def _measure(
    folder: Path, first_day: date, task: tuple[Schedule, Plant, Path]
) -> dict[int, tuple[float, float]]:
    """Each scored day's yardsticks, as they stand at its last shot."""
    schedule, plant, campaign_folder = task
    experiment = plant.experiment
    if not isinstance(plant, KnownPlant):
        return {}
    path = folder / "yardsticks" / f"{_key(schedule)}.json"
    if not path.exists():
        campaign = Campaign.open(campaign_folder)
        device, window = campaign.device, campaign.setup.scenario.heating_window
        bounds = {n: experiment.limits.get(n, device.settings[n].range) for n in device.controls}
        usual = habits(Archive.open(campaign.folder / "archive"), plant=plant)
        first = Order(campaign.next_shot, first_day.isoformat(), 0, 0, experiment.context, window)
        last_turns = {day: turn for turn, (day, _) in enumerate(schedule.slots)}
        marks = {}
        for day, turn in last_turns.items():
            if turn >= schedule.unscored:
                order = replace(first, day=day, turn=turn)
                own = getattr(plant, "yardsticks", None)
                marks[day] = own(order) if own else yardsticks(plant, order, bounds, usual)
        write_atomically(path, json.dumps(marks))
    return {int(day): tuple(pair) for day, pair in json.loads(path.read_text()).items()}


def copy_campaign(source: Path, target: Path) -> Campaign:
    shutil.copytree(source, target, copy_function=_link_blocks)
    return Campaign.open(target)


def _link_blocks(source: str, target: str) -> None:
    """Blocks of shots are replaced and never edited, so a link is as good as a copy."""
    if source.endswith(".nc") and os.stat(source).st_dev == Path(target).parent.stat().st_dev:  # noqa: PTH116
        os.link(source, target)
    else:
        shutil.copyfile(source, target)


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
