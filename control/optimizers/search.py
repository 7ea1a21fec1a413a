"""The search for the best controls inside a request's bounds."""

from collections.abc import Callable

import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request
from nextshot.data_pipeline.device import Device
from nextshot.models.space import as_points, sobol

Score = Callable[[Tensor], Tensor]
"""(point, setting) to (point,); higher is better."""

SPREAD_POINTS = 384
LEADERS = 8
FOLLOWERS = 12


def request_box(device: Device, request: Request) -> Tensor:
    """(2, setting) the lowest and highest values; they are equal for the context."""
    limits = {name: (value, value) for name, value in request.context.items()} | {**request.bounds}
    return torch.tensor([limits[name] for name in device.settings], dtype=torch.float64).T


def search(device: Device, request: Request, score: Score, seed: int) -> Tensor:
    """(point, setting) candidates, best first: the offers, or else a refined spread."""
    if request.offers:
        points = as_points(device, list(request.offers))
        scores = score(points)
    else:
        low, high = request_box(device, request)
        # Overshooting the box puts points on its faces and corners, where optima often lie.
        unit = 1.3 * sobol(SPREAD_POINTS, len(low), seed) - 0.15
        points = torch.lerp(low, high, unit).clamp(low, high)
        scores = score(points)
        generator = torch.Generator().manual_seed(seed)
        for step in (0.12, 0.04):
            leaders = points[scores.topk(LEADERS).indices].repeat(FOLLOWERS, 1)
            draws = torch.randn(leaders.shape, generator=generator, dtype=torch.float32)
            moves = draws * step * (high - low)
            followers = (leaders + moves).clamp(low, high)
            points, scores = torch.cat([points, followers]), torch.cat([scores, score(followers)])
    return points[scores.argsort(descending=True, stable=True)]
