"""What a shot is worth: its own chance of staying stable, and what it teaches the later ones."""

import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request
from nextshot.models.slow.predictive.model import Predictive

DRAWS = 8  # of the residual, for each hypothesis
LASTING = 0.1  # the worth of a late onset; it ranks settings when none is likely to be stable
STAGES = 4  # of the shot, in which an onset may come
MAX_AHEAD = 8  # shots; what one shot teaches, later ones would have taught by then
CAUTION = 1.0  # standard deviations given up at exploration 0


def upper_bound(predictive: Predictive, points: Tensor, request: Request) -> Tensor:
    """(point,) an upper confidence bound on the gain: mean + exploration × standard deviation.

    It is a quick screen, which keeps what is best under a minority of the hypotheses.
    """
    mean, variance = predictive.residual(points)
    some = slice(None, None, 3)
    hopeful = mean[some] - request.exploration * variance.sqrt()
    gain = _gain(_survival(predictive, points, hopeful, some))
    return gain.mean(0) + request.exploration * gain.std(0)


def knowledge_gradient(
    predictive: Predictive, points: Tensor, request: Request, lookahead: float, seed: int
) -> Tensor:
    """(point,) the stable shots expected today, up to a constant, if this one comes next:

        E[gain(x)] + lookahead × later shots × E over outcomes[max over x' of E[gain(x') | outcome]]

    The shot tears in some stage, or stays stable. Each outcome reweighs joint draws from the
    posterior. Shots on offer in a replay don't come again, so nothing is staked on repeating one.
    """
    mean, covariance = predictive.residual(points, joint=True)
    generator = torch.Generator().manual_seed(seed)
    noise = torch.randn(DRAWS // 2, *mean.shape, generator=generator, dtype=torch.float64)
    wobble = noise @ torch.linalg.cholesky(covariance + 1e-5 * torch.eye(len(points))).T
    residuals = mean + torch.cat([wobble, -wobble])
    survival = _survival(predictive, points, residuals).flatten(1, 2)

    gain = _gain(survival)
    outcomes = torch.cat([1 - survival[:1], -survival.diff(dim=0), survival[-1:]])
    later = (outcomes.transpose(1, 2) @ gain).amax(-1).sum(0) / len(gain)
    caution = CAUTION * max(0.0, 1 - 2 * request.exploration)
    ahead = 0 if request.offers else min(max(request.shots_left - 1, 0), MAX_AHEAD)
    curiosity = lookahead * (2 * request.exploration) ** 2 * ahead
    return gain.mean(0) - caution * gain.std(0) + curiosity * later


def _survival(
    predictive: Predictive, points: Tensor, residuals: Tensor, rows: slice = slice(None)
) -> Tensor:
    """(stage, ..., hypothesis, point) to each stage's end; `residuals` lack the first axis."""
    span = predictive.scenario.start, predictive.scenario.horizon
    times = torch.linspace(*span, STAGES + 1, dtype=torch.float64)[1:]
    return torch.exp(-predictive.onsets(points, times, residuals, rows)).movedim(-1, 0)


def _gain(survival: Tensor) -> Tensor:
    return survival[-1] + LASTING * survival.mean(0)
