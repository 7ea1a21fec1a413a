"""What a shot is worth: its own chance of staying stable, and what it teaches the later ones."""

import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request
from nextshot.models.slow.predictive.model import Predictive

LASTING = 0.1  # the worth of a late onset; it ranks settings when none is likely to be stable
STAGES = 4  # of the shot, in which an onset may come
MAX_AHEAD = 4  # shots; what one shot teaches, later ones would have taught by then
TAUGHT = 0.1  # standard deviations, which finding out is worth to a later shot
CAUTION = 1.0  # standard deviations given up at exploration 0


def upper_bound(
    predictive: Predictive, points: Tensor, request: Request, lookahead: float
) -> tuple[Tensor, Tensor]:
    """(point,) the gain's mean + optimism × its standard deviation, and the chance of lasting.

    The doubt is greatest where the chance is middling and much is unknown. It is worth nothing in
    the day's last shot, or in one on offer in a replay, which doesn't come again.
    """
    span = predictive.scenario.start, predictive.scenario.horizon
    times = torch.linspace(*span, STAGES + 1, dtype=torch.float64)[1:]
    survival = predictive.survival(points, times)
    gain = survival[..., -1] + LASTING * survival.mean(-1)
    ahead = 0 if request.offers else min(max(request.shots_left - 1, 0), MAX_AHEAD)
    curiosity = lookahead * (2 * request.exploration) ** 2 * TAUGHT * ahead
    caution = CAUTION * max(0.0, 1 - 2 * request.exploration)
    return gain.mean(0) + (curiosity - caution) * gain.std(0), survival[..., -1].mean(0)
