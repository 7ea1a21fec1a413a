"""Closed-loop days: optimizers run a campaign on a plant, and are scored by its true chances."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from nextshot.control.campaign import Campaign
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER, Optimizer, Request, Settings
from nextshot.control.optimizers.registry import Factory, find_optimizer, registered
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.models.fast.model import Model
from nextshot.models.observation import Observation
from nextshot.models.slow.scenario import Scenario
from nextshot.sim.fixtures import Fixture, Ground, copy_campaign
from nextshot.sim.plant import KnownPlant, Order
from nextshot.sim.plants.registry import find_plant
from nextshot.sim.runs import Replay, Run, Turn
from nextshot.sim.schedules import DEFAULT_KINDS, schedules
from nextshot.sim.stage import choose_kernels, choose_optimizers, staging_folder, stated

SHOTS_PER_DAY = 8


@dataclass(frozen=True)
class Match:
    """One optimizer through one trial, by way of a real campaign.

    Without `traces`, the campaign is told each shot's delivered settings and outcome alone.
    """

    optimizer: str
    factory: Factory
    fixture: Fixture
    traces: bool = True


@dataclass(frozen=True)
class _Fired:
    order: Order
    info: ShotInfo
    stable: bool
    stated: Mapping[str, Any]


class _Contestant:
    """Keeps one optimizer through a trial, though a campaign asks for a new one each time."""

    def __init__(self, factory: Factory, seed: int) -> None:
        self.factory, self.seed = factory, seed
        self.told: set[int] = set()
        self.optimizer: Optimizer
        self.request: Request

    def __call__(self, scenario: Scenario, seed: int) -> Self:
        if not hasattr(self, "optimizer"):
            self.optimizer = self.factory(scenario, self.seed)
        return self

    def ask(self, request: Request) -> Settings:
        self.request = request
        return self.optimizer.ask(request)

    def tell(self, observation: Observation) -> None:
        if observation.shot not in self.told:
            self.told.add(observation.shot)
            self.optimizer.tell(observation)


def play(match: Match) -> list[Run]:
    """A run for each scored day."""
    fixture, schedule = match.fixture, match.fixture.schedule
    contestant = _Contestant(match.factory, schedule.trial.index)
    with (
        tempfile.TemporaryDirectory(dir=fixture.campaign.parent) as folder,
        registered(match.optimizer, contestant),
    ):
        campaign = copy_campaign(fixture.campaign, Path(folder, "campaign"))
        campaign.configure(optimizer=match.optimizer)
        fired = [_fire(match, campaign, contestant, turn) for turn in range(len(schedule.slots))]
    scored = groupby(fired[schedule.unscored :], lambda shot: shot.order.day)
    return [_run(match, day, list(shots)) for day, shots in scored]


def _fire(match: Match, campaign: Campaign, contestant: _Contestant, turn: int) -> _Fired:
    fixture, device = match.fixture, campaign.device
    day, shots_left = fixture.schedule.slots[turn]
    date = fixture.date(day)
    proposal = campaign.propose(fixture.plant.experiment.context, shots_left=shots_left, day=date)
    plan, forecast = campaign.accept(proposal).plan, proposal.forecast
    window = plan.heating_window if device.heating else None
    order = Order(proposal.shot, date, day, turn, plan.settings, window, plan.deposition(device))
    said: dict[str, Any] = {"forecast": forecast.p_stable, "p_range": forecast.p_range}
    said["reported_change"] = bool(proposal.hypotheses)
    if match.optimizer != DEFAULT_OPTIMIZER:
        said = stated(contestant.optimizer, plan.settings, contestant.request)
    shot = fixture.plant.fire(order)
    campaign.record(order.shot, source=shot if match.traces else Shot(shot.info), day=date)
    return _Fired(order, shot.info, bool(shot.info.is_stable(device, forecast.horizon)), said)


def _run(match: Match, day: int, fired: list[_Fired]) -> Run:
    fixture, plant, trial = match.fixture, match.fixture.plant, match.fixture.schedule.trial
    habit, best = fixture.yardsticks.get(day, (None, None))
    scores = [None] * len(fired)
    if isinstance(plant, KnownPlant):
        scores = plant.true_chance([shot.order for shot in fired]).tolist()
    turns = (
        Turn(
            shot=shot.order.shot,
            settings=dict(shot.order.settings),
            survived=shot.info.survived,
            stable=shot.stable,
            regret=float(not shot.stable) if best is None or score is None else best - score,
            score=score,
            **shot.stated,
        )
        for shot, score in zip(fired, scores, strict=True)
    )
    return Run(
        optimizer=match.optimizer,
        kind=trial.kind,
        index=day if trial.kind == "consecutive" else trial.index,
        turns=tuple(turns),
        variant=fixture.variant,
        group=fixture.plant.experiment.group,
        kernel=fixture.kernel,
        habit=habit,
        best=best,
    )


def replay_days(
    archive: Archive,
    model: Model | None = None,
    optimizers: Sequence[str] = (),
    *,
    plant: str | None = None,
    prior: str | None = None,
    days: int = 10,
    kinds: Sequence[str] = (),
    shots: int = SHOTS_PER_DAY,
    traces: bool = True,
    seed: int = 0,
    kernel: str | Sequence[str] = "matern52",
    workers: Workers = LOCAL,
    scratch: Path | None = None,
    progress: Progress = silent,
) -> Replay:
    """Compare optimizers on `days` simulated days of each kind, which follow the archive's last.

    Args:
        plant: Your own, as `package.module:factory`; by default the one that made the archive.
        prior: Your predictor in place of a model, as `package.module:function`.
        kinds: By default four for a built-in plant, and consecutive days for your own.
    """
    names = choose_optimizers(optimizers, model, prior)
    kernels = choose_kernels(kernel)
    factory = find_plant(archive, plant)
    kinds = kinds or (["consecutive"] if plant and ":" in plant else DEFAULT_KINDS)
    planned = [each for k in dict.fromkeys(kinds) for each in schedules(k, days, shots, seed)]
    runs: list[Run] = []
    with staging_folder(scratch) as folder:
        grounds = [Ground(folder, archive, model, factory, name, prior) for name in kernels]
        fixtures = [f for ground in grounds for f in ground.fixtures(planned, workers, progress)]
        matches = [
            Match(name, find_optimizer(name, has_model=bool(model or prior)), fixture, traces)
            for name in names
            for fixture in fixtures
        ]
        for done, played in enumerate(workers.map(play, matches), 1):
            runs += played
            progress("Running simulated days", done, len(matches))
    about = {
        "device": archive.device.name,
        "simulated": True,
        "model": model and model.digest,
        "prior": prior,
        "plant": plant,
        "references": {fixture.variant: fixture.reference for fixture in fixtures},
        "days": days,
        "shots_per_day": shots,
        "traces": traces,
        "kernels": kernels,
        "seed": seed,
    }
    description = (
        f"{days} simulated days of each kind, of {shots} shots each, on {archive.device.name}. "
        f"Optimizers saw each shot's {'traces and outcome' if traces else 'outcome alone'}, and "
        f"the GPs' kernel is {' or '.join(kernels)}. The 95% intervals come from resampling days, "
        "and need five."
    )
    warnings = dict.fromkeys(warning for fixture in fixtures for warning in fixture.warnings)
    return Replay(runs, about, " ".join([description, *warnings]))
