"""What a shot is worth: its own chance of staying stable, and what it teaches the later ones."""

from dataclasses import replace

import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request
from nextshot.models.slow.predictive.model import Predictive

LASTING = 0.1  # the worth of a late onset; it ranks settings when none is likely to be stable
STAGES = 4  # of the shot, in which an onset may come
MAX_AHEAD = 8  # shots; what one shot teaches, later ones would have taught by then
CAUTION = 1.0  # standard deviations given up at exploration 0


def upper_bound(predictive: Predictive, points: Tensor, request: Request) -> tuple[Tensor, Tensor]:
    """(point,) the gain's mean + exploration × standard deviation, and the chance of lasting.

    It is a quick screen, which keeps what is best under a minority of the hypotheses.
    """
    survival = _stages(replace(predictive, hypotheses=(None, None, 3)), points)
    gain = _gain(survival)
    return gain.mean(0) + request.exploration * gain.std(0), survival[-1].mean(0)


def knowledge_gradient(
    predictive: Predictive, points: Tensor, request: Request, lookahead: float, seed: int
) -> tuple[Tensor, Tensor]:
    """(point,) the stable shots expected today, up to a constant, and the chance of lasting:

        E[gain(x)] + lookahead × later shots × E over outcomes[max over x' of E[gain(x') | outcome]]

    The shot tears in some stage, or stays stable. Each outcome reweighs joint draws from the
    posterior. Shots on offer in a replay don't come again, so nothing is staked on repeating one.
    """
    survival = _stages(predictive, points, seed)
    gain = _gain(survival)
    outcomes = torch.cat([1 - survival[:1], -survival.diff(dim=0), survival[-1:]])
    later = (outcomes.transpose(1, 2) @ gain).amax(-1).sum(0) / len(gain)
    caution = CAUTION * max(0.0, 1 - 2 * request.exploration)
    ahead = 0 if request.offers else min(max(request.shots_left - 1, 0), MAX_AHEAD)
    curiosity = lookahead * (2 * request.exploration) ** 2 * ahead
    return gain.mean(0) - caution * gain.std(0) + curiosity * later, survival[-1].mean(0)


def _stages(predictive: Predictive, points: Tensor, seed: int | None = None) -> Tensor:
    """(stage, sample, point) the survival to each stage's end."""
    span = predictive.scenario.start, predictive.scenario.horizon
    times = torch.linspace(*span, STAGES + 1, dtype=torch.float64)[1:]
    return predictive.survival(points, times, seed).movedim(-1, 0)


def _gain(survival: Tensor) -> Tensor:
    return survival[-1] + LASTING * survival.mean(0)
