"""Training time and memory as the archive grows, and errors on the 200 shots that follow it.

    python benchmarks/training.py [--shots 60 250 1000] [--plant virtual] [--seeds 0] [--keep DIR]

Members train in this process, so that its processor time is the whole cost, whatever else runs.
The targets are 15% of the time of 1,000 shots for 60, and 35% for 250.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import resident_bytes

from nextshot import Archive, train
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.models.training.fine_tuning import can_learn_from, log_scores, trace_errors
from nextshot.sim.plants.registry import simulate

LATER = 200  # shots
COLUMNS = ["Shots", "Seed", "CPU (s)", "Share", "Memory (GB)", "Trace error", "Log score"]


def measure(archive: Archive, preset: str) -> tuple[float, str]:
    """The processor time, and the table's later columns."""
    numbers = sorted(info.shot for info in archive.infos)
    start = time.process_time()
    with resident_bytes() as memory, tempfile.TemporaryDirectory() as folder:
        model = train(archive, folder, until=numbers[-LATER - 1], preset=preset, workers=SERIAL)
    spent = time.process_time() - start
    later = [shot for shot in archive.read(numbers[-LATER:]) if can_learn_from(model, shot)]
    error = np.mean(list(trace_errors(model, later).values()))
    return spent, f"{max(memory) / 1e9:.1f} | {error:.3f} | {log_scores(model, later).mean():.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, nargs="+", default=[60, 250, 1000])
    parser.add_argument("--plant", default="virtual")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--preset", default="small")
    parser.add_argument("--keep", type=Path, help="keep the archives here")
    options = parser.parse_args()
    print("| " + " | ".join(COLUMNS) + " |\n" + "|-" * len(COLUMNS) + "|")
    largest: dict[int, float] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for seed, shots in itertools.product(options.seeds, sorted(options.shots, reverse=True)):
            folder = (options.keep or Path(scratch)) / f"{options.plant}-{seed}-{shots}"
            if not folder.exists():
                simulate(folder, shots + LATER, plant=options.plant, seed=seed)
            spent, rest = measure(Archive.open(folder), options.preset)
            share = spent / largest.setdefault(seed, spent)
            print(f"| {shots:,} | {seed} | {spent:.1f} | {share:.0%} | {rest} |", flush=True)


if __name__ == "__main__":
    main()
