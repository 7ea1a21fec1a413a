"""The times between shots, on an archive from `nextshot simulate` and a model trained on it.

    python benchmarks/speed.py ARCHIVE MODEL

Past shots are recorded in the campaign itself, on top of the archive's, and the latest with their
traces. Xopt, from the `peers` extra, gets the settings and outcomes of 150 alone. It takes turns
with nextshot, so that both meet the same load.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from measure import seconds
from peers import Xopt

from nextshot import Archive, Campaign, Proposal, Request, Scenario
from nextshot.control.campaign.proposing import TRACED_SHOTS
from nextshot.data_pipeline.archive.block_file import write_block
from nextshot.sim.plants.archives import shots_by_recipe
from nextshot.sim.plants.tokamak.recipes import LIMITS
from nextshot.sim.practice import fire_practice_shot

CONTEXT = {"beta_n": 3.1}
ROUNDS = 8  # every eighth shot takes longer, as older ones are folded into the archive's


def report(what: str, times: np.ndarray, peer: np.ndarray | None = None) -> None:
    share = (
        "" if peer is None else f"{np.median(times) / np.median(peer):.0%} of {np.median(peer):.2f}"
    )
    cells = what, f"{np.median(times):.2f}", f"{times.max():.2f}", str(len(times)), share
    print(f"| {' | '.join(cells)} |", flush=True)


def nextshot(*arguments: object) -> None:
    command = [sys.executable, "-m", "nextshot.ui", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def loaded_steps(campaign: Campaign, archive: Archive) -> None:
    usable = [i for i in shots_by_recipe(archive)["hard"] if len(i.settings) == 4 and i.survived]
    shots = list(archive.read([info.shot for info in usable[-150:]]))

    def record(traces: bool) -> None:
        shot = shots[len(campaign.shots) % len(shots)]
        info = shot.info.model_copy(update={"shot": campaign.next_shot})
        if traces:
            campaign.record(info.shot, source=replace(shot, info=info))
        else:
            outcome = {"onset": info.onset, "stable_until": info.stable_until}
            campaign.record(info.shot, info.settings, **outcome)

    def step(traces: bool) -> Proposal:
        record(traces)
        return campaign.propose(CONTEXT)

    xopt = Xopt(archive.folder, Scenario.build(archive, None, usable[0].shot), 0)
    peer = partial(xopt.ask, Request(1, CONTEXT, LIMITS))
    steps: dict[str, Callable[[], object]] = {
        "with traces, and the warnings": lambda: step(traces=True).warnings,
        "typed outcomes": lambda: step(traces=False),
    }
    for count in (150, 1200):
        for left in range(count - len(campaign.shots), 0, -1):
            record(traces=left <= TRACED_SHOTS)
        cold = seconds(lambda: nextshot("propose", campaign.folder, "--set", "beta_n=3.2"), 1)
        report(f"`nextshot propose`, cold, {count:,} shots", cold)
        campaign.propose(CONTEXT)
        if not xopt.seen:
            xopt.seen = campaign.observations()[1]
            peer()
        for what, work in steps.items():
            ours, theirs = np.hstack([[seconds(f, 1) for f in (work, peer)] for _ in range(ROUNDS)])
            report(f"`record` and `propose`, {count:,} shots, {what}", ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("model", type=Path)
    options = parser.parse_args()
    print("| Step | Median (s) | Slowest (s) | Runs | Of Xopt's step |\n|-|-|-|-|-|")
    report("`nextshot --help`", seconds(lambda: nextshot("--help"), 5))
    with tempfile.TemporaryDirectory() as scratch:
        folder, shot_file = Path(scratch, "campaign"), Path(scratch, "shot.nc")
        init = ["init", folder, "--archive", options.archive, "--model", options.model]
        report("`nextshot init`", seconds(lambda: nextshot(*init), 1))
        propose = ["propose", folder, "--set", "beta_n=3.1"]
        report("`nextshot propose`, cold", seconds(lambda: nextshot(*propose), 1))
        campaign, times = Campaign.open(folder), []
        for _ in range(3):
            shot = fire_practice_shot(campaign)
            write_block(shot_file, campaign.device, [shot])
            record = ["record", folder, shot.info.shot, "--from", shot_file]
            times += [*seconds(lambda r=record: (nextshot(*r), nextshot(*propose)), 1)]
        report("A shot's file to the next proposal, both commands cold", np.array(times))
        loaded_steps(campaign, Archive.open(options.archive))


if __name__ == "__main__":
    main()
