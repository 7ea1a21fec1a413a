"""The whole loop on the virtual tokamak, from an empty folder."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from nextshot.control.campaign import Campaign
from nextshot.control.campaign.proposal import Proposal
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.models.fast.model import Model
from nextshot.sim.days import SHOTS_PER_DAY
from nextshot.sim.fixtures import copy_campaign
from nextshot.sim.plants.tokamak.recipes import HARD
from nextshot.sim.plants.tokamak.truth import habit
from nextshot.sim.practice import MACHINE, claim, fire_practice_shot, start_practice, true_chance
from nextshot.sim.replay import replay_history
from nextshot.sim.report import write_report
from nextshot.sim.runs import Replay

CONTEXT = {"beta_n": HARD.beta_n}
OTHER_DAYS = 5


@dataclass(frozen=True)
class Demo:
    """A finished day, the proposal for the shot after it, a replay, and the files to look at.

    Attributes:
        true_chances, habit: The chance that each shot really had, and that of the archive's aims.
        other_days: The mean true chance on each rerun of that day with other luck.
    """

    campaign: Campaign
    true_chances: list[float]
    habit: float
    proposal: Proposal
    replay: Replay
    files: dict[str, Path]
    other_days: tuple[float, ...] = ()


def run_demo(
    folder: str | Path,
    *,
    quick: bool = False,
    workers: Workers = LOCAL,
    progress: Progress = silent,
) -> Demo:
    """Simulate, train, run a day and replay, in place of any earlier demo in `folder`."""
    folder = claim(folder)
    for part in ("campaign", "model", "archive"):
        if (folder / part).exists():
            shutil.rmtree(folder / part)
    campaign = start_practice(folder, quick=quick, workers=workers, progress=progress)
    reruns = [(campaign.folder, day) for day in range(1, 1 + (1 if quick else OTHER_DAYS))]
    others: list[float] = []
    for mean in workers.map(_rerun, reruns):
        others.append(mean)
        progress("Running days", len(others), len(reruns) + 1)
    chances = _run_day(campaign, campaign.next_shot)
    progress("Running days", len(reruns) + 1, len(reruns) + 1)
    proposal = campaign.propose(CONTEXT)
    write_atomically(folder / "day.html", campaign.report())
    replay = replay_history(
        Archive.open(folder / "archive"),
        Model.load(folder / "model"),
        history=() if quick else (10, 1000),
        seeds=2 if quick else 4,
        workers=workers,
        progress=progress,
    )
    written = write_report(replay, folder / "replay")
    files = {
        "The day's report": folder / "day.html",
        "The replay's report": written["report"],
        "The replay's plot": written["plot"],
        "The model card": folder / "model" / "card.md",
    }
    usual = habit(HARD, MACHINE, HARD.beta_n)
    return Demo(campaign, chances, usual, proposal, replay, files, tuple(others))


def _run_day(campaign: Campaign, first_shot: int) -> list[float]:
    """Each shot's true chance."""
    chances = []
    for number in range(first_shot, first_shot + SHOTS_PER_DAY):
        accepted = campaign.accept(campaign.propose(CONTEXT, shot=number))
        chances.append(true_chance(campaign, accepted))
        campaign.record(number, source=fire_practice_shot(campaign, accepted))
    return chances


def _rerun(task: tuple[Path, int]) -> float:
    """On a copy of the new campaign. A practice shot's luck follows from its number."""
    folder, day = task
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        campaign = copy_campaign(folder, Path(scratch, "campaign"))
        return fmean(_run_day(campaign, campaign.next_shot + day * SHOTS_PER_DAY))
