"""The search for the best controls that a request allows."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request
from nextshot.control.optimizers.space import Space, request_box
from nextshot.data_pipeline.device import Device
from nextshot.models.space import as_points

__all__ = ["DISTINCT", "Score", "request_box", "search", "spread_out"]

Score = Callable[[Tensor], Tensor]
"""(point, setting) to (point,); higher is better."""

SPREAD_POINTS = 384
LEADERS = 8
FOLLOWERS = 12
DISTINCT = 0.2  # of a control's allowed span: an alternative differs by this much in one at least


def search(
    device: Device,
    request: Request,
    score: Score,
    seed: int,
    climb: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """(point, setting) candidates, best first: the offers, or else a refined spread.

    `climb` takes the leaders uphill, where the space is too large for a sample.
    """
    if request.offers:
        points = as_points(device, list(request.offers))
        scores = score(points)
    else:
        space = Space(device, request)
        points = space.spread(SPREAD_POINTS, seed)
        scores = score(points)
        generator = torch.Generator().manual_seed(seed)
        for step in (0.12, 0.04):
            leaders = points[scores.topk(min(LEADERS, len(scores))).indices]
            climbed = climb(leaders) if climb and space.is_large and step < 0.1 else leaders[:0]
            leaders = (climbed if len(climbed) else leaders).repeat(FOLLOWERS, 1)
            draws = torch.randn(leaders.shape, generator=generator, dtype=torch.float32)
            followers = space.settle(torch.cat([climbed, leaders + draws * step * space.span]))
            if len(followers):
                points, scores = (
                    torch.cat([points, followers]),
                    torch.cat([scores, score(followers)]),
                )
    return points[scores.argsort(descending=True, stable=True)]


def spread_out(points: Tensor, gap: Tensor, count: int) -> Tensor:
    """The first points that are each more than `gap` from all before them in some setting."""
    remaining, gaps = points.numpy(), gap.numpy()
    chosen: list[np.ndarray] = []
    while len(remaining) and len(chosen) < count:
        chosen.append(remaining[0])
        remaining = remaining[(np.abs(remaining - remaining[0]) > gaps).any(1)]
    return torch.from_numpy(np.stack(chosen))
