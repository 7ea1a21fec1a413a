"""Training time and memory as the archive grows, and held-out error by preset.

    python benchmarks/training.py [--shots 1000 10000] [--presets small] [--epochs N] [--keep DIR]

Memory is the peak of this process and its workers together. --epochs shortens a preset's run.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import resident_bytes

from nextshot import train
from nextshot.data_pipeline.parallel import LOCAL
from nextshot.models.fast.network import PRESETS
from nextshot.models.training.dynamics import DYNAMICS_ROUNDS
from nextshot.sim.plants.tokamak.history import simulate


def measure(archive: Path, folder: Path, preset: str) -> str:
    marks: dict[int, float] = {}

    def progress(stage: str, done: int, total: int) -> None:
        if stage == "Training":
            marks[done] = time.perf_counter()

    start = time.perf_counter()
    with resident_bytes() as memory:
        card = train(archive, folder, preset=preset, workers=LOCAL, progress=progress).card
    whole, size = time.perf_counter() - start, PRESETS[preset]
    # The first round also starts the workers.
    rounds = marks[DYNAMICS_ROUNDS * size.members] - marks[size.members]
    epoch = rounds / (DYNAMICS_ROUNDS - 1) / -(-size.epochs // DYNAMICS_ROUNDS)
    error = np.mean([row["model"] / row["persistence"] for row in card["rollouts"].values()])
    return (
        f"{whole:.0f} | {epoch:.1f} | {max(memory) / 1e9:.1f} | {error:.2f} "
        f"| {card['hazard']['rollout']['concordance']:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--presets", nargs="+", default=["small"])
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--keep", type=Path, help="keep the archives and models here")
    options = parser.parse_args()
    print("| Shots | Preset | Whole (s) | Epoch (s) | Memory (GB) | Relative error | Concordance |")
    print("|-|-|-|-|-|-|-|")
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        for shots in options.shots:
            if not (archive := root / f"archive-{shots}").exists():
                simulate(archive, shots)
            for preset in options.presets:
                if options.epochs:
                    PRESETS[preset] = replace(PRESETS[preset], epochs=options.epochs, min_updates=0)
                row = measure(archive, root / f"{preset}-{shots}", preset)
                print(f"| {shots:,} | {preset} | {row} |", flush=True)


if __name__ == "__main__":
    main()
