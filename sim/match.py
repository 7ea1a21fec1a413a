"""One optimizer through one trial, by way of a real campaign."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from nextshot.control.campaign import Campaign
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER, Optimizer, Request, Settings
from nextshot.control.optimizers.registry import Factory, registered
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.models.observation import Observation
from nextshot.models.slow.scenario import Scenario
from nextshot.sim.fixtures import Fixture, copy_campaign
from nextshot.sim.plant import KnownPlant, Order
from nextshot.sim.runs import Run, Turn
from nextshot.sim.stage import stated


@dataclass(frozen=True)
class Match:
    """Without `traces`, the campaign is told each shot's delivered settings and outcome alone."""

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
