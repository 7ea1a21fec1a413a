"""A practice campaign, whose shots are fired on the virtual tokamak."""

from pathlib import Path

from nextshot.control.campaign import Campaign
from nextshot.control.campaign.proposal import Proposal
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Shot
from nextshot.sim.plants.archives import reference_for
from nextshot.sim.plants.registry import simulate
from nextshot.sim.plants.tokamak import truth
from nextshot.sim.plants.tokamak.firing import Order, fire
from nextshot.sim.plants.tokamak.machine import Machine
from nextshot.sim.plants.tokamak.program import HEATING_WINDOW, Program
from nextshot.sim.plants.tokamak.recipes import HARD, LIMITS, RECIPES

MARKER = "SIMULATED.txt"
MACHINE = Machine(aim_error=0.04)
"""On a practice day the ECH lands a little off target, so there is something to learn."""


def start_practice(
    folder: str | Path,
    *,
    quick: bool = False,
    workers: Workers = LOCAL,
    progress: Progress = silent,
) -> Campaign:
    """Open the practice campaign in `folder`, first making whichever of its parts is missing.

    Args:
        quick: Make a small archive and a tiny model, which show the steps but advise poorly.
    """
    from nextshot.models.training.pipeline import train

    folder = claim(folder)
    if (folder / "campaign").exists():
        return Campaign.open(folder / "campaign")
    if not (folder / "archive").exists():
        simulate(folder / "archive", 120 if quick else 240, operators="habitual", progress=progress)
    archive, model = Archive.open(folder / "archive"), folder / "model"
    if not (model / "card.md").exists():
        preset = "tiny" if quick else "small"
        train(archive, model, preset=preset, workers=workers, progress=progress)
    return Campaign.create(
        folder / "campaign",
        archive=archive,
        model=model,
        reference=reference_for(archive, HARD.name),
        limits=LIMITS,
        heating_window=HEATING_WINDOW,
        progress=progress,
    )


def claim(folder: str | Path) -> Path:
    """Mark a new or empty folder as one for practice, and refuse one that holds anything else."""
    folder = Path(folder)
    if not (folder / MARKER).exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} holds something other than a demo. Name a new folder.")
        notice = "All in this folder is simulated. `nextshot demo` replaces what it made here.\n"
        write_atomically(folder / MARKER, notice)
    return folder


def is_practice(campaign: Campaign) -> bool:
    """Whether the campaign repeats a shot of the virtual tokamak."""
    reference = campaign.setup.scenario.reference_info
    origin = reference.provenance if reference and reference.simulated else {}
    return origin.get("recipe") in RECIPES and "plant" not in origin  # others share recipes' names


def fire_practice_shot(campaign: Campaign, proposal: Proposal | None = None) -> Shot:
    """Fire a proposal's gyrotron plan, by default that on the table. Nothing is recorded."""
    return fire([_order(campaign, proposal)])[0]


def true_chance(campaign: Campaign, proposal: Proposal) -> float:
    """A proposal's real chance of staying stable, which only a simulator can know."""
    order = _order(campaign, proposal)
    return float(truth.true_chance(order.recipe, order.machine, [order.program])[0])


def _order(campaign: Campaign, proposal: Proposal | None) -> Order:
    reference = campaign.setup.scenario.reference_info
    if reference is None or not is_practice(campaign):
        raise InputError(
            "Only a campaign whose reference shot came from `nextshot simulate` can be fired here."
        )
    plan, number = campaign.get_proposal(proposal).plan, campaign.next_shot
    program = Program.of(plan.settings, deposition=plan.deposition(campaign.device))
    recipe = RECIPES[reference.provenance["recipe"]]
    return Order(number, None, recipe, MACHINE, program, (campaign.setup.seed, number))
