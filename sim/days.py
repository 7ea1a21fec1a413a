"""Closed-loop days: optimizers run the virtual tokamak, and are scored by its true chances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from nextshot.control.optimizers.base import Optimizer, Request
from nextshot.control.optimizers.registry import make_optimizer
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Shot
from nextshot.models.fast.model import Model
from nextshot.models.observation import observe
from nextshot.models.slow.scenario import Scenario
from nextshot.sim.plants.tokamak.firing import fire
from nextshot.sim.plants.tokamak.history import shots_by_recipe
from nextshot.sim.plants.tokamak.program import HEATING_WINDOW, Program
from nextshot.sim.plants.tokamak.recipes import LIMITS
from nextshot.sim.plants.tokamak.run_day import KINDS, RunDay, run_day
from nextshot.sim.runs import Replay, Run, Turn
from nextshot.sim.stage import Stage, choose_optimizers, staging_folder, stated_chance

Factory = Callable[[Scenario, int], Optimizer]
SHOTS_PER_DAY = 8
DAYS_PER_MATCH = 8
"""Days that one task plays side by side, since a batch of shots costs little more than one."""


@dataclass(frozen=True)
class Fixture:
    """A day that is ready to play, with the yardsticks that score it."""

    day: RunDay
    stage: Stage
    first_shot: int
    date: str
    habit: float
    best: float


@dataclass(frozen=True)
class Match:
    """One optimizer on a few days. Without `traces` it learns each shot's outcome alone."""

    optimizer: str
    factory: Factory
    fixtures: Sequence[Fixture]
    shots: int = SHOTS_PER_DAY
    traces: bool = True


def replay_days(
    archive: Archive,
    model: Model | None = None,
    optimizers: Sequence[str] = (),
    *,
    days: int = 10,
    kinds: Sequence[str] = KINDS,
    shots: int = SHOTS_PER_DAY,
    traces: bool = True,
    seed: int = 0,
    kernel: str = "matern52",
    workers: Workers = LOCAL,
    scratch: Path | None = None,
    progress: Progress = silent,
) -> Replay:
    """Compare optimizers on `days` virtual days of each kind, each following a virtual archive."""
    names = choose_optimizers(optimizers, model)
    planned = [run_day(kind, index, seed) for kind in dict.fromkeys(kinds) for index in range(days)]
    references = {name: reference_for(archive, name) for name in {d.recipe.name for d in planned}}
    runs: list[Run] = []
    warnings: list[str] = []
    with staging_folder(scratch) as folder:
        stages = {}
        for name, reference in sorted(references.items()):
            scenario = virtual_scenario(archive, model, reference, kernel)
            stages[name] = Stage.save(scenario, model, folder / name)
            warnings += scenario.warnings
            progress("Preparing scenarios", len(stages), len(references))
        fixtures = []
        for day, marks in zip(planned, workers.map(yardsticks, planned), strict=True):
            fixtures.append(Fixture(day, stages[day.recipe.name], *next_day(archive), *marks))
            progress("Finding each day's best", len(fixtures), len(planned))
        matches = [
            Match(name, partial(make_optimizer, name), batch, shots, traces)
            for name in names
            for batch in in_batches(fixtures)
        ]
        for played in workers.map(play, matches):
            runs += played
            progress("Running virtual days", len(runs), len(names) * len(planned))
    about = {
        "device": archive.device.name,
        "simulated": True,
        "model": model and model.digest,
        "references": dict(sorted(references.items())),
        "days": days,
        "shots_per_day": shots,
        "traces": traces,
        "seed": seed,
    }
    description = (
        f"{days} simulated days of each kind, of {shots} shots each, on the virtual DIII-D. "
        f"Optimizers saw each shot's {'traces and outcome' if traces else 'outcome alone'}. "
        "The 95% intervals come from resampling days, and need five."
    )
    return Replay(runs, about, " ".join([description, *warnings]))


def reference_for(archive: Archive, recipe: str) -> int:
    """The shot that a virtual day in this scenario repeats."""
    infos = shots_by_recipe(archive).get(recipe)
    if not infos:
        raise InputError(
            f"{archive.folder} has no shot of the virtual tokamak's scenario '{recipe}'. "
            "Virtual days need an archive from `nextshot simulate`."
        )
    return Scenario.choose_reference(archive, [info.shot for info in infos])


def virtual_scenario(
    archive: Archive, model: Model | None, reference: int, kernel: str = "matern52"
) -> Scenario:
    """What optimizers know on the morning of a virtual day."""
    return Scenario.build(archive, model, reference, heating_window=HEATING_WINDOW, kernel=kernel)


def next_day(archive: Archive) -> tuple[int, str]:
    """The first shot number and the date of the run day after a virtual archive's last."""
    latest = max(info.day for info in archive.infos if info.day and info.simulated)
    return archive.infos[-1].shot + 1, (date.fromisoformat(latest) + timedelta(2)).isoformat()


def yardsticks(day: RunDay) -> tuple[float, float]:
    """The day's score for habit, and its best."""
    return day.habit(), day.best()[1]


def in_batches(fixtures: Sequence[Fixture], size: int = DAYS_PER_MATCH) -> list[Sequence[Fixture]]:
    return [fixtures[first : first + size] for first in range(0, len(fixtures), size)]


def play(match: Match) -> list[Run]:
    """Play each of the match's days with a new optimizer."""
    players = [_Player(match, fixture) for fixture in match.fixtures]
    for turn in range(match.shots):
        orders = [
            f.day.order(turn, f.first_shot + turn, player.choose(turn), f.date)
            for f, player in zip(match.fixtures, players, strict=True)
        ]
        for player, shot in zip(players, fire(orders), strict=True):
            player.learn(shot)
    return [player.run() for player in players]


class _Player:
    """One optimizer through one day."""

    def __init__(self, match: Match, fixture: Fixture) -> None:
        self.match, self.fixture = match, fixture
        self.scenario = fixture.stage.load()
        self.optimizer = match.factory(self.scenario, fixture.day.index)
        self.chosen: list[tuple[dict[str, float], float | None]] = []
        self.outcomes: list[tuple[float | None, bool]] = []

    def choose(self, turn: int) -> Program:
        fixture = self.fixture
        context = {"beta_n": fixture.day.beta_n}
        shots_left = self.match.shots - turn
        request = Request(fixture.first_shot + turn, context, LIMITS, fixture.date, shots_left)
        answer = self.optimizer.ask(request)
        for name, (low, high) in LIMITS.items():
            if name not in answer or not low - 1e-6 <= answer[name] <= high + 1e-6:
                raise InputError(
                    f"The optimizer '{self.match.optimizer}' chose {name} = {answer.get(name)}. "
                    f"ask() must keep it within request.bounds, {low} to {high}."
                )
        settings = context | {n: min(max(float(answer[n]), a), b) for n, (a, b) in LIMITS.items()}
        self.chosen.append((settings, stated_chance(self.optimizer, settings, request)))
        return Program.of(settings)

    def learn(self, shot: Shot) -> None:
        info = shot.info
        scenario, traces = self.scenario, self.match.traces
        stable = info.is_stable(scenario.device, scenario.horizon)
        self.outcomes.append((info.survived, bool(stable)))
        if observation := observe(scenario.device, info, scenario.heating_window):
            if traces:
                departed = bool(scenario.departures(info))
                observation = replace(observation, off_scenario=departed, traces=shot)
            self.optimizer.tell(observation)

    def run(self) -> Run:
        fixture, day = self.fixture, self.fixture.day
        scores = day.score([Program.of(settings) for settings, _ in self.chosen]).tolist()
        turns = (
            Turn(
                shot=fixture.first_shot + turn,
                settings=settings,
                survived=survived,
                stable=stable,
                regret=fixture.best - score,
                forecast=forecast,
                score=score,
            )
            for turn, ((settings, forecast), (survived, stable), score) in enumerate(
                zip(self.chosen, self.outcomes, scores, strict=True)
            )
        )
        return Run(
            optimizer=self.match.optimizer,
            kind=day.kind,
            index=day.index,
            turns=tuple(turns),
            variant=day.variant,
            habit=fixture.habit,
            best=fixture.best,
        )
