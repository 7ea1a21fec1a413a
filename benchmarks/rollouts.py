"""Batched rollouts against one at a time, and against this machine's matrix multiply.

    python benchmarks/rollouts.py MODEL...

A rollout is one member through 200 steps. Only the layers' multiplications count as work.
"""

import sys
from functools import partial

import numpy as np
import torch
from speed import seconds

from nextshot import Model
from nextshot.models.dynamics import Dense

STEPS, BATCH = 200, 1024


def main() -> None:
    square = torch.randn(2048, 2048)
    peak = 2 * 2048**3 / seconds(lambda: square @ square, 8).min()
    print(
        f"float32 matrix multiply: {peak / 1e9:.0f} GFLOP/s on {torch.get_num_threads()} threads\n"
    )
    print("| Preset | Parameters | One at a time (/s) | Batched (/s) | Gain | Share of peak |")
    print("|-|-|-|-|-|-|")
    for model in map(Model.load, sys.argv[1:]):
        members = model.size.members
        drive = torch.randn(BATCH, STEPS, model.features.drive_size)
        roll = partial(model.roll_out, None, times=np.arange(5, STEPS, 10))
        single = members / np.median(seconds(partial(roll, drive[:1]), 9))
        batched = members * BATCH / np.median(seconds(partial(roll, drive), 3))
        layers = [m for m in model.dynamics.modules() if isinstance(m, Dense)]
        weights = sum(m.weight[0].numel() for m in layers if m is not model.dynamics.guess)
        share = batched * STEPS * 2 * weights / peak
        print(
            f"| {model.card['preset']} | {model.card['parameters_per_member']:,} | {single:,.0f} "
            f"| {batched:,.0f} | {batched / single:.0f}× | {share:.0%} |"
        )


if __name__ == "__main__":
    main()
