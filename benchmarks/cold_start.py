"""Commands started cold, in turns with an earlier release on the same archive and model.

    python benchmarks/cold_start.py RELEASE/.venv/bin/python [--rounds 5] [--keep DIR]

Times are the processor's, so other work on the machine matters little. Against ed2f07c the targets
are 50% for `note` and `status`, and 60% for a shot's file to the next proposal.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled


def nextshot(python: str, *arguments: object) -> str:
    command = [python, "-P", "-m", "nextshot.ui", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def cost(python: str, *arguments: object) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    nextshot(python, *arguments)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def one_shot(python: str, campaign: Path) -> dict[str, float]:
    file = campaign.with_suffix(".nc")
    shot = json.loads(nextshot(python, "status", campaign, "--json"))["next_shot"]
    nextshot(python, "fire", campaign, "--out", file)
    step = cost(python, "record", campaign, shot, "--from", file)
    step += cost(python, "propose", campaign, "--set", "beta_n=3.1")
    return {
        "`note`": cost(python, "note", campaign, f"After shot {shot}"),
        "`status`": cost(python, "status", campaign),
        "A shot's file to the next proposal": step,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="the Python of an environment with the earlier release")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="keep the archive and the model here")
    options = parser.parse_args()
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        archive, model = ((options.keep or Path(scratch)) / name for name in ("archive", "model"))
        if not model.exists():
            nextshot(options.release, "simulate", archive, "--shots", 250)
            nextshot(options.release, "train", archive, model)
        sides = [(options.release, Path(scratch, "then")), (sys.executable, Path(scratch, "now"))]
        for python, campaign in sides:
            nextshot(python, "init", campaign, "--archive", archive, "--model", model)
            nextshot(python, "propose", campaign, "--set", "beta_n=3.1")
        for side in sides * options.rounds:
            for step, spent in one_shot(*side).items():
                times[step].append(spent)
    print("| Step | The release (s) | Now (s) | Share | Its range |\n|-|-|-|-|-|")
    for step, spent in times.items():
        then, now = np.reshape(spent, (-1, 2)).T
        low, share, high = np.quantile(now / then, [0, 0.5, 1])
        medians = f"{np.median(then):.2f} | {np.median(now):.2f}"
        print(f"| {step} | {medians} | {share:.0%} | {low:.0%} to {high:.0%} |")


if __name__ == "__main__":
    main()
