"""The times between shots, on an archive from `nextshot simulate` and a model trained on it.

    python benchmarks/speed.py ARCHIVE MODEL

Past shots are recorded in the campaign itself, with their traces, on top of the archive's. Xopt,
from the `peers` extra, gets the campaign's settings and outcomes alone.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import seconds
from peers import Xopt

from nextshot import Archive, Campaign, Proposal, Request, Scenario
from nextshot.data_pipeline.archive.block_file import write_block
from nextshot.sim.plants.archives import shots_by_recipe
from nextshot.sim.plants.tokamak.recipes import LIMITS
from nextshot.sim.practice import fire_practice_shot

CONTEXT = {"beta_n": 3.1}
ROUNDS = 8  # every eighth shot takes longer, as older ones are folded into the archive's


def report(what: str, times: np.ndarray) -> None:
    print(f"| {what} | {np.median(times):.2f} | {times.max():.2f} | {len(times)} |", flush=True)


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

    for count in (150, 1500):
        for _ in range(count - len(campaign.shots)):
            record(traces=True)
        cold = seconds(lambda: nextshot("propose", campaign.folder, "--set", "beta_n=3.2"), 1)
        report(f"`nextshot propose`, cold, {count:,} shots", cold)
        campaign.propose(CONTEXT)
        if count == 150:
            xopt = Xopt(archive.folder, Scenario.build(archive, None, usable[0].shot), 0)
            xopt.seen = campaign.observations()[1]
            times = seconds(lambda peer=xopt: peer.ask(Request(1, CONTEXT, LIMITS)), ROUNDS + 1)
            report("Xopt's UCB step, 150 shots", times[1:])
        steps = {
            "with traces": lambda: step(traces=True),
            "with traces, and the predicted plasma": lambda: step(traces=True).predicted,
            "typed outcomes": lambda: step(traces=False),
        }
        for what, work in steps.items():
            report(f"`record` and `propose`, {count:,} shots, {what}", seconds(work, ROUNDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("model", type=Path)
    options = parser.parse_args()
    print("| Step | Median (s) | Slowest (s) | Runs |\n|-|-|-|-|")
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
