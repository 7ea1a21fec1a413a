"""The times between shots, on an archive from `nextshot simulate` and a model trained on it.

    python benchmarks/speed.py ARCHIVE MODEL

Past shots are recorded in the campaign itself, on top of the archive's. Xopt is the `peers` extra.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from peers import Xopt

from nextshot import Archive, Campaign, Request, Scenario
from nextshot.data_pipeline.archive import write_block
from nextshot.sim.practice import fire_practice_shot
from nextshot.sim.tokamak.history import shots_by_recipe
from nextshot.sim.tokamak.recipes import LIMITS

CONTEXT = {"beta_n": 3.1}
ROUNDS = 8  # every eighth shot takes longer, as older ones are folded into the archive's


def seconds(work: Callable[[], object], rounds: int) -> np.ndarray:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.array(times)


def report(what: str, times: np.ndarray) -> None:
    print(f"| {what} | {np.median(times):.2f} | {times.max():.2f} | {len(times)} |", flush=True)


def nextshot(*arguments: object) -> None:
    command = [sys.executable, "-m", "nextshot.ui", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def loaded_steps(campaign: Campaign, archive: Archive) -> None:
    hard = [i for i in shots_by_recipe(archive)["hard"] if len(i.settings) == 4 and i.survived]

    def record() -> None:
        info = hard[len(campaign.shots) % len(hard)]
        outcome = {"onset": info.onset, "stable_until": info.stable_until}
        campaign.record(campaign.next_shot, info.settings, **outcome)

    for count in (150, 1500):
        for _ in range(count - len(campaign.shots)):
            record()
        campaign.propose(CONTEXT)
        if count == 150:
            xopt = Xopt(archive.folder, Scenario.build(archive, None, hard[0].shot), 0)
            xopt.seen = campaign.observations()[1]
            times = seconds(lambda peer=xopt: peer.ask(Request(1, CONTEXT, LIMITS)), ROUNDS + 1)
            report("Xopt's UCB step, 150 shots", times[1:])
        step = seconds(lambda: (record(), campaign.propose(CONTEXT)), ROUNDS)
        report(f"`record` and `propose`, loaded, {count:,} shots", step)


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
