"""The whole loop on the virtual tokamak, from an empty folder."""

import shutil
import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from nextshot.control.campaign import Campaign
from nextshot.control.campaign.proposal import Proposal
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.sim.days import SHOTS_PER_DAY
from nextshot.sim.fixtures import copy_campaign
from nextshot.sim.plants.tokamak import truth
from nextshot.sim.plants.tokamak.firing import Order, fire
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import HARD
from nextshot.sim.practice import MACHINE, claim, fire_practice_shot, start_practice, true_chance
from nextshot.sim.replay import replay
from nextshot.sim.runs import Replay
from nextshot.sim.yardsticks import habits

CONTEXT = {"beta_n": HARD.beta_n}
DAYS = 7
OPTIMIZERS = (DEFAULT_OPTIMIZER, "textbook")
OPERATORS = "operators' habits"


class Day(NamedTuple):
    """How many shots stayed stable, and the chance that each really had."""

    stable: int
    chances: list[float]


@dataclass(frozen=True)
class Demo:
    """The median day, the proposal for the shot after it, a replay, and the files to look at.

    Attributes:
        true_chances: The chance that each shot really had.
        days: For each optimizer and the operators, the same days with the same luck.
    """

    campaign: Campaign
    true_chances: list[float]
    proposal: Proposal
    replay: Replay
    files: dict[str, Path]
    days: dict[str, list[Day]]


def run_demo(
    folder: str | Path,
    *,
    quick: bool = False,
    workers: Workers = LOCAL,
    progress: Progress = silent,
) -> Demo:
    """Simulate, train, run days and replay, in place of any earlier demo in `folder`."""
    folder, count = claim(folder), 1 if quick else DAYS
    for part in ("campaign", "model", "archive"):
        if (folder / part).exists():
            shutil.rmtree(folder / part)
    campaign = start_practice(folder, quick=quick, workers=workers, progress=progress)
    days: dict[str, list[Day]] = {name: [] for name in OPTIMIZERS}
    days[OPERATORS] = _habitual_days(campaign, Archive.open(folder / "archive"), count)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tasks = [
            (campaign.folder, Path(scratch, f"{name}-{day}"), name, day)
            for name, day in product(OPTIMIZERS, range(count))
        ]
        for done, day in enumerate(workers.map(_run_day, tasks)):
            days[tasks[done][2]].append(day)
            progress("Running days", done + 1, len(tasks))
        own = days[DEFAULT_OPTIMIZER]
        ranked = sorted(range(count), key=lambda k: (own[k].stable, sum(own[k].chances)))
        median = ranked[count // 2]
        shutil.rmtree(folder / "campaign")
        tasks[median][1].rename(folder / "campaign")
    campaign = Campaign.open(folder / "campaign")
    proposal = campaign.propose(CONTEXT)
    write_atomically(folder / "day.html", campaign.report())
    seeds = 2 if quick else 4
    replayed = replay(
        folder / "archive", folder / "model", seeds=seeds, workers=workers, progress=progress
    )
    written = replayed.save(folder / "replay")
    files = {
        "The day's report": folder / "day.html",
        "The replay's report": written["report"],
        "The replay's plot": written["plot"],
        "The model card": folder / "model" / "card.md",
    }
    return Demo(campaign, own[median].chances, proposal, replayed, files, days)


def _run_day(task: tuple[Path, Path, str, int]) -> Day:
    """On a copy of the new campaign. A practice shot's luck follows from its number."""
    source, folder, optimizer, day = task
    campaign, stable, chances = copy_campaign(source, folder), 0, []
    campaign.configure(optimizer=optimizer)
    first = campaign.next_shot + day * SHOTS_PER_DAY
    for number in range(first, first + SHOTS_PER_DAY):
        accepted = campaign.accept(campaign.propose(CONTEXT, shot=number))
        chances.append(true_chance(campaign, accepted))
        shot = fire_practice_shot(campaign, accepted)
        campaign.record(number, source=shot)
        stable += bool(shot.info.is_stable(campaign.device, accepted.forecast.horizon))
    return Day(stable, chances)


def _habitual_days(campaign: Campaign, archive: Archive, count: int) -> list[Day]:
    """With the controls of shots from all through the archive, dealt out over the days."""
    usual, setup, days = habits(archive, count * SHOTS_PER_DAY), campaign.setup, []
    for day in range(count):
        programs = [Program.of(CONTEXT | controls) for controls in usual[day::count]]
        numbered = enumerate(programs, campaign.next_shot + day * SHOTS_PER_DAY)
        shots = fire([Order(n, None, HARD, MACHINE, p, (setup.seed, n)) for n, p in numbered])
        stable = sum(bool(s.info.is_stable(archive.device, setup.scenario.horizon)) for s in shots)
        days.append(Day(stable, truth.true_chance(HARD, MACHINE, programs).tolist()))
    return days
