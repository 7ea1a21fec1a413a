"""Time a replay of six optimizers, ten seeds and 100 rounds on virtual shots.

    python benchmarks/replay_speed.py [--model MODEL]

The pool is the later shots of a 1,700-shot archive, and the model is trained on the first 1,000.
Simulating and training are not timed, and are kept under benchmarks/runs/.
"""

import argparse
import os
import time
from pathlib import Path

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.parallel import Workers
from nextshot.models.fast.model import WEIGHTS, Model
from nextshot.models.training.pipeline import train
from nextshot.sim.plants.archives import FIRST_SHOT
from nextshot.sim.plants.registry import simulate
from nextshot.sim.replay import replay_history
from nextshot.sim.scoring import grouped
from nextshot.sim.tables import tables
from nextshot.ui.cli.common import show_progress


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="one trained on up to 1,000 virtual shots")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--cache", type=Path, default=Path(__file__).parent / "runs" / "replay")
    parser.add_argument("--processes", type=int)
    args = parser.parse_args()
    shots, trained = args.cache / "archive", args.model or args.cache / "model"
    with show_progress() as progress:
        archive = Archive.open(shots) if shots.exists() else simulate(shots, 1700)
        if args.model is None and not (trained / WEIGHTS).exists():
            train(archive, trained, until=FIRST_SHOT + 999, progress=progress)
        model, workers = Model.load(trained), Workers(args.processes)
        start = time.perf_counter()
        replay = replay_history(
            archive, model, rounds=100, seeds=args.seeds, workers=workers, progress=progress
        )
        seconds = time.perf_counter() - start
    count = len(grouped(replay.runs, "optimizer"))
    print(f"{replay.description}\n")
    print(f"{count} optimizers took {seconds:.0f} s on {args.processes or os.cpu_count()} cores.")
    for table in tables(replay.runs):
        print(f"\n{table.markdown()}")


if __name__ == "__main__":
    main()
