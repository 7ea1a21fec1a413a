"""Simulated days on which two gyrotrons fail after shot 3, and days with moving controls.

    python benchmarks/hardware_days.py ARCHIVE [--model MODEL] [--days 24] [--seed 7919]

ARCHIVE comes from `nextshot simulate`. Every arm plays the same days with the same luck, fires the
summed beams of its plans, and is scored by the virtual tokamak's true chance of a stable shot.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nextshot.control.optimizers.base import Request
from nextshot.control.optimizers.default import Advisor
from nextshot.control.plans.plan import Plan
from nextshot.control.plans.planning import make_plan
from nextshot.control.plans.reach import envelope, max_rates
from nextshot.control.plans.state import ALL_WELL, HardwareState
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.parallel import Workers
from nextshot.data_pipeline.shot import Shot
from nextshot.models.fast.model import Model
from nextshot.models.observation import Observation, complete_settings
from nextshot.models.slow.scenario import Scenario
from nextshot.sim.days import SHOTS_PER_DAY
from nextshot.sim.plants.archives import reference_for
from nextshot.sim.plants.tokamak.firing import fire
from nextshot.sim.plants.tokamak.program import HEATING_WINDOW, Program
from nextshot.sim.plants.tokamak.recipes import HARD, LIMITS
from nextshot.sim.plants.tokamak.run_day import EVALUATION_SEED, RunDay, run_day
from nextshot.sim.scoring import pooled_ratio
from nextshot.sim.stage import Stage
from nextshot.ui.cli.common import show_progress

DATE = "2099-01-05"  # after any archive's last day
HEALTHY_SHOTS = 3
KNOT_TIMES = (1.5, 3.5, 5.5)


@dataclass(frozen=True)
class Arm:
    """One way to run a day.

    Attributes:
        fails: Two gyrotrons fail.
        replans: Plans use only the gyrotrons that work.
        measures: The optimizer learns what was delivered, and not what was planned.
    """

    label: str
    fails: bool = False
    replans: bool = True
    measures: bool = True
    moves: bool = False


REPLANNED = Arm("Plan for the four that remain", fails=True)
MEASURED = Arm("Plan for six, learn from the traces", fails=True, replans=False)
IGNORED = Arm("Plan for six, learn as if they fired", fails=True, replans=False, measures=False)
CONSTANT = Arm("Constant controls")
MOVING = Arm(f"Moving controls, {len(KNOT_TIMES)} knots", moves=True)


@dataclass(frozen=True)
class Game:
    arm: Arm
    day: RunDay
    stage: Stage
    first_shot: int


def two_failures(device: Device, day: RunDay) -> HardwareState:
    """The same random pair for every arm."""
    assert device.hardware
    state, random = ALL_WELL, np.random.default_rng((day.seed, day.index))
    for name in random.choice(list(device.hardware.gyrotrons), 2, replace=False):
        state = state.change(device, str(name), out=True)
    return state


def as_fired(plan: Plan, state: HardwareState) -> Plan:
    """The plan without the power of gyrotrons that are out."""
    steps = []
    for step in plan.steps:
        beams = tuple(beam for beam in step.beams if not state.condition(beam.name).out)
        steps.append(step.model_copy(update={"beams": beams}))
    return plan.model_copy(update={"steps": tuple(steps)})


def lesson(device: Device, arm: Arm, plan: Plan, shot: Shot) -> Observation | None:
    info = shot.info
    settings = complete_settings(device, plan.settings | (info.settings if arm.measures else {}))
    if settings is None or info.survived is None:
        return None
    return Observation(
        info.shot,
        settings,
        info.survived,
        event=info.onset is not None,
        day=info.day,
        knots=plan.knots,
        traces=shot if arm.measures else None,
    )


def play(game: Game) -> np.ndarray:
    """(shot,) the true chance that each shot of the day is stable."""
    arm, day, scenario = game.arm, game.day, game.stage.load()
    device, advisor, programs = scenario.device, Advisor(scenario, day.index), []
    for turn in range(SHOTS_PER_DAY):
        actual = two_failures(device, day) if arm.fails and turn >= HEALTHY_SHOTS else ALL_WELL
        known = actual if arm.replans else ALL_WELL
        number, bounds = game.first_shot + turn, envelope(device, known, LIMITS)
        request = Request(number, {"beta_n": day.beta_n}, bounds, DATE, SHOTS_PER_DAY - turn)
        rates = max_rates(device, known)
        plan = make_plan(
            device,
            advisor.ask(request),
            state=known,
            limits=LIMITS,
            reference=scenario.reference,
            heating_window=HEATING_WINDOW,
            knots=advisor.suggest_knots(request, KNOT_TIMES, rates) if arm.moves else (),
        )
        deposition = as_fired(plan, actual).deposition(device)
        programs.append(Program.of(plan.settings, deposition=deposition))
        (shot,) = fire([day.order(turn, number, programs[-1], DATE)])
        if observation := lesson(device, arm, plan, shot):
            advisor.tell(observation)
    return day.score(programs)


def print_comparison(title: str, scores: dict[Arm, np.ndarray]) -> None:
    """Each arm's (day,) scores, and its paired difference from the first arm."""
    first = next(iter(scores.values()))
    print(f"\n| {title} | True chance of a stable shot, % | Less the first row, points |\n|-|-|-|")
    for arm, own in scores.items():
        difference = "" if own is first else interval(own - first, "+.1f")
        print(f"| {arm.label} | {interval(own, '.1f')} | {difference} |")


def interval(values: np.ndarray, style: str) -> str:
    mean, low, high = pooled_ratio(100 * values)
    return f"{mean:{style}}" + ("" if low is None else f" ({low:{style}} to {high:{style}})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--days", type=int, default=24)
    parser.add_argument("--seed", type=int, default=EVALUATION_SEED)
    parser.add_argument("--processes", type=int)
    parser.add_argument("--only", choices=["failure", "moving"])
    options = parser.parse_args()
    archive = Archive.open(options.archive)
    model = Model.load(options.model) if options.model else None
    reference, first_shot = reference_for(archive, HARD.name), archive.infos[-1].shot + 1
    scenario = Scenario.build(archive, model, reference, heating_window=HEATING_WINDOW)
    days = [run_day("familiar", index, options.seed) for index in range(options.days)]
    comparisons = {
        "failure": ("Two gyrotrons fail: shots 4-8", (REPLANNED, MEASURED, IGNORED), HEALTHY_SHOTS),
        "moving": ("All six work: shots 1-8", (CONSTANT, MOVING), 0),
    }
    print(f"{options.days} simulated days, seed {options.seed}; 95% intervals by resampling days.")
    with tempfile.TemporaryDirectory() as folder:
        stage = Stage.save(scenario, model, Path(folder) / "scenario")
        for name in [options.only] if options.only else comparisons:
            title, arms, skipped = comparisons[name]
            games = [Game(arm, day, stage, first_shot) for arm in arms for day in days]
            means = []
            with show_progress() as progress:
                for chances in Workers(options.processes).map(play, games):
                    means.append(chances[skipped:].mean())
                    progress(title, len(means), len(games))
            print_comparison(
                title, dict(zip(arms, np.reshape(means, (len(arms), -1)), strict=True))
            )


if __name__ == "__main__":
    main()
