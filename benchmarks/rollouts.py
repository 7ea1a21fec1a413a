"""Batched rollouts against one at a time, and against this machine's matrix multiply.

    python benchmarks/rollouts.py MODEL...

A rollout is one member through 200 steps of the device's clock, which the network takes several at
a time. Only its layers' matrix products count as work.
A shared machine's speed wanders, so each round times all three, and a ratio is within one round.
"""

import sys
from functools import partial

import numpy as np
import torch
from measure import seconds

from nextshot import Model
from nextshot.models.fast.network import network_steps
from nextshot.models.fast.open_loop import BlindDynamics

STEPS, BATCH, SIDE, ROUNDS = 200, 1024, 2048, 15
TIMES = np.arange(5, STEPS, 10)


def flops_per_rollout(model: Model) -> int:
    """The flags of what was measured and the variance take no part, so they don't count."""
    network, fast = model.dynamics, BlindDynamics(model.dynamics)
    folded = [fast.from_state, fast.from_drive, fast.gates, fast.candidate, fast.decoder]
    deep = [layer.weight for layer in (*network.blocks, network.neck) if layer is not None]
    steps = int(network_steps(TIMES, model.size.stride)[-1])
    return 2 * steps * sum(weight[0].numel() for weight in (*folded, *deep, fast.change))


def summary(values: np.ndarray, style: str) -> str:
    return f"{np.median(values):{style}} ({values.min():{style}} to {values.max():{style}})"


def main() -> None:
    multiply_squares = partial(torch.mm, *torch.randn(2, SIDE, SIDE))
    print(f"Medians and ranges of {ROUNDS} rounds, on {torch.get_num_threads()} threads.\n")
    print("| Preset | Batched (/s) | Times one at a time | Multiply (GFLOP/s) | Share of it |")
    print("|-|-|-|-|-|")
    for model in map(Model.load, sys.argv[1:]):
        members = model.size.members
        drive = torch.randn(BATCH, STEPS, model.features.drive_size)
        roll = partial(model.roll_out, None, times=TIMES)
        jobs = [(partial(roll, drive[:1]), 5), (partial(roll, drive), 1), (multiply_squares, 5)]
        rounds = [[np.median(seconds(*job)) for job in jobs] for _ in range(ROUNDS + 1)]
        single, batched, multiply = np.array(rounds[1:]).T
        rate, peak = members * BATCH / batched, 2 * SIDE**3 / multiply
        columns = [
            summary(rate, ",.0f"),
            summary(BATCH * single / batched, ".0f"),
            summary(peak / 1e9, ".0f"),
            summary(rate * flops_per_rollout(model) / peak, ".0%"),
        ]
        print(f"| {model.card['preset']} | {' | '.join(columns)} |")


if __name__ == "__main__":
    main()
