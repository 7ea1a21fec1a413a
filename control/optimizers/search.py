"""The search for the best controls that a request allows."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request
from nextshot.control.optimizers.space import Space
from nextshot.data_pipeline.device import Device
from nextshot.models.space import as_points

Score = Callable[[Tensor], Tensor]
"""(point, setting) to ([criterion,] point); higher is better, and the first criterion leads."""

SPREAD_POINTS = 384
STEPS = (0.2, 0.02)  # of the first and the last generation's mutations, in spans
GENERATIONS = 2  # and one more for each control
PARENTS = 8  # the best by the first criterion; as many again are shared among any others
CHILDREN = 14  # in a generation, for each control; twice that with several criteria
CROSSOVER = 0.25  # the chance that a child takes a setting from its second parent
MUTATED, REVERTED = (
    0.6,
    0.15,
)  # that it moves one; and that a freed one goes back to its usual value
DISTINCT = 0.2  # of a control's allowed span: an alternative differs by this much in one at least


def search(
    device: Device, request: Request, score: Score, seed: int, known: Tensor | None = None
) -> Tensor:
    """(point, setting) all that were tried, best first: the offers, or else an evolved spread.

    `known` settings, such as past shots', are tried too.
    """
    if request.offers:
        points = as_points(device, list(request.offers))
        return points[torch.atleast_2d(score(points))[0].argsort(descending=True, stable=True)]
    space, random = Space(device, request), torch.Generator().manual_seed(seed)
    points = space.spread(SPREAD_POINTS, seed)
    points = points if known is None else torch.cat([points, space.settle(known)])
    scores = torch.atleast_2d(score(points))
    controls = max(int((space.span > 0).sum()), 3)
    count = CHILDREN * controls * min(len(scores), 2)
    for step in np.geomspace(*STEPS, GENERATIONS + controls).tolist():
        ranks = scores.argsort(descending=True, stable=True)
        parents = torch.cat([ranks[0, :PARENTS], ranks[1:, 0]])
        first, second = points[parents[torch.randint(len(parents), (2, count), generator=random)]]
        crossed, mutated = torch.rand(2, *first.shape, generator=random, dtype=torch.float64)
        moves = step * space.span * torch.randn(first.shape, generator=random, dtype=torch.float64)
        children = second.where(crossed < CROSSOVER, first) + moves * (mutated < MUTATED)
        children = space.settle(space.at_usual(children).where(mutated > 1 - REVERTED, children))
        if len(children):
            points = torch.cat([points, children])
            scores = torch.cat([scores, torch.atleast_2d(score(children))], 1)
    return points[scores[0].argsort(descending=True, stable=True)]


def spread_out(points: Tensor, gap: Tensor, count: int) -> Tensor:
    """The first points that are each more than `gap` from all before them in some setting."""
    remaining, gaps = points.numpy(), gap.numpy()
    chosen: list[np.ndarray] = []
    while len(remaining) and len(chosen) < count:
        chosen.append(remaining[0])
        remaining = remaining[(np.abs(remaining - remaining[0]) > gaps).any(1)]
    return torch.from_numpy(np.stack(chosen))
