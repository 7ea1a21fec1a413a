from itertools import product

import numpy as np
import pytest
import torch

from nextshot.models.slow.tracking.changepoints import Step, sample_paths

POOL = torch.tensor([0.2, 0.5, 0.3], dtype=torch.float64)
USUAL = torch.tensor([1.0, 0.0, 0.0], dtype=torch.float64)
CHANCES = torch.tensor([0.2, 0.01, 0.1, 0.01], dtype=torch.float64)
LIKELIHOODS = torch.from_numpy(np.random.default_rng(0).normal(0, 1.5, (4, 3)))


def every_path():
    """Each path's posterior chance, by enumeration."""
    weights = {}
    for path in product(range(3), repeat=4):
        steps = zip((0, *path), path, CHANCES, LIKELIHOODS, strict=False)
        terms = [((1 - r) * (a == b) + r * POOL[b]) * row[b].exp() for a, b, r, row in steps]
        weights[path] = float(np.prod(terms))
    return {path: weight / sum(weights.values()) for path, weight in weights.items()}


@pytest.mark.parametrize("renumbered", [False, True])
def test_paths_agree_with_enumeration(renumbered):
    """Also if the pool is replaced on the way, here by the same in another order."""
    steps, belief, order = [], USUAL, torch.arange(3)
    orders = []
    for shot, (chance, likelihood) in enumerate(zip(CHANCES.tolist(), LIKELIHOODS, strict=True)):
        ancestors = None
        if renumbered and shot == 2:
            order = ancestors = torch.tensor([2, 0, 1])
            belief = belief[order]
        steps.append(Step(belief, POOL[order], chance, likelihood[order], ancestors))
        orders.append(order)
        belief = steps[-1].after
    paths = sample_paths(steps, 40_000, 0)
    for shot, state in product(range(4), range(3)):
        exact = sum(chance for path, chance in every_path().items() if path[shot] == state)
        drawn = (orders[shot][paths[shot]] == state).double().mean()
        assert float(drawn) == pytest.approx(exact, abs=0.02)
