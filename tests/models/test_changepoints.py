from itertools import product

import numpy as np
import pytest
import torch

from nextshot.models.slow.config import ASSUMED
from nextshot.models.slow.tracking import changepoints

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


@pytest.mark.parametrize("readiness", [1, 3])
def test_weighted_paths_agree_with_enumeration(readiness):
    start = USUAL
    paths, logs = changepoints.sample_paths(
        start, POOL, CHANCES, LIKELIHOODS, readiness * CHANCES, 40_000, 0
    )
    for shot, state in product(range(4), range(3)):
        exact = sum(chance for path, chance in every_path().items() if path[shot] == state)
        assert float(logs.softmax(0)[paths[:, shot] == state].sum()) == pytest.approx(
            exact, abs=0.02
        )


def days_in(states):
    likelihoods = 4.0 * torch.eye(3)[torch.tensor(states).repeat_interleave(5)]
    return changepoints.nights(
        np.repeat(np.arange(len(states)), 5).astype(str).tolist()
    ), likelihoods


def test_the_rate_of_changes_is_learned():
    quiet, restless = (
        changepoints.change_rate(USUAL, POOL, *days_in(states), ASSUMED)
        for states in ([0] * 12, [0, 1, 2] * 4)
    )
    assert quiet < ASSUMED.change_chance / 2 < 0.6 < restless


def test_the_likeliest_path_finds_when_the_change_came():
    nights, likelihoods = days_in([0, 2, 2])
    chances = changepoints.change_chances(nights, 0.2, ASSUMED)
    beliefs, _ = changepoints.forward(USUAL, POOL, chances, likelihoods)
    assert changepoints.likeliest_path(beliefs, POOL, chances).tolist() == [0] * 5 + [2] * 10
