"""The whole loop on the virtual tokamak, from an empty folder."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from nextshot.control.campaign import Campaign
from nextshot.control.campaign.proposal import Proposal
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.models.fast.model import Model
from nextshot.sim.days import SHOTS_PER_DAY
from nextshot.sim.plants.tokamak.recipes import HARD
from nextshot.sim.plants.tokamak.truth import habit
from nextshot.sim.practice import MACHINE, claim, fire_practice_shot, start_practice, true_chance
from nextshot.sim.replay import replay_history
from nextshot.sim.report import write_report
from nextshot.sim.runs import Replay


@dataclass(frozen=True)
class Demo:
    """A finished day, the proposal for the shot after it, a replay, and the files to look at.

    Attributes:
        true_chances, habit: The chance that each shot really had, and that of the archive's aims.
    """

    campaign: Campaign
    true_chances: list[float]
    habit: float
    proposal: Proposal
    replay: Replay
    files: dict[str, Path]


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
    context = {"beta_n": HARD.beta_n}
    chances = []
    for fired in range(SHOTS_PER_DAY):
        accepted = campaign.accept(campaign.propose(context))
        chances.append(true_chance(campaign, accepted))
        shot = fire_practice_shot(campaign, accepted)
        campaign.record(shot.info.shot, source=shot)
        progress("Running a day", fired + 1, SHOTS_PER_DAY)
    proposal = campaign.propose(context)
    write_atomically(folder / "day.html", campaign.report())
    replay = replay_history(
        Archive.open(folder / "archive"),
        Model.load(folder / "model"),
        seeds=2 if quick else 6,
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
    return Demo(campaign, chances, habit(HARD, MACHINE, HARD.beta_n), proposal, replay, files)
