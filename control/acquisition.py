"""The worth of a shot: its own chance of staying stable, and what it teaches the later ones."""

import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request
from nextshot.models.slow import Posterior

DRAWS = 8  # of the residual, for each hypothesis
LASTING = 0.1  # the worth of a late onset; it ranks settings when none is likely to be stable
CAUTION = 1.0  # standard deviations given up at exploration 0


def quick_worth(posterior: Posterior, points: Tensor, horizon: float, request: Request) -> Tensor:
    """(point,) an optimistic screen, which keeps what is best under a minority of hypotheses."""
    mean, variance = posterior.residual(points, request.shot, request.day)
    log_rates = posterior.hypotheses[::3].log_rates(posterior.prior, points)
    onsets = log_rates.exp() @ posterior.prior.shares(horizon).float() * mean[::3].exp()
    hope = (-onsets * (-request.exploration * variance.sqrt()).exp()).exp()
    return hope.mean(0) + request.exploration * hope.std(0) - 1e-6 * onsets.log().mean(0)


def worth(
    posterior: Posterior,
    points: Tensor,
    horizon: float,
    request: Request,
    lookahead: float,
    seed: int,
) -> Tensor:
    """(point,) the stable shots expected today, up to a constant, if this one comes next.

    The shot ends early, late or stable. Each outcome reweighs joint draws from the posterior,
    and the shots that remain are taken to run at the best point under those weights.
    """
    prior = posterior.prior
    mean, covariance = posterior.residual(points, request.shot, request.day, joint=True)
    generator = torch.Generator().manual_seed(seed)
    noise = torch.randn(DRAWS // 2, *mean.shape, generator=generator, dtype=torch.float64)
    wobble = noise @ torch.linalg.cholesky(covariance + 1e-5 * torch.eye(len(points))).T
    multiplier = (mean + torch.cat([wobble, -wobble])).exp().float()
    rates = posterior.hypotheses.log_rates(prior, points).exp()
    times = torch.lerp(*torch.tensor([prior.edges[0], horizon]), torch.tensor([0.3, 1.0]).double())
    onsets = (rates @ prior.shares(times).float().T * multiplier[..., None]).flatten(0, 1)
    past_early, stable = (-onsets.double()).exp().unbind(-1)

    gain = stable + LASTING * past_early
    outcomes = torch.stack([1 - past_early, past_early - stable, stable])
    later = (outcomes.transpose(1, 2) @ gain).amax(-1).sum(0) / len(gain)
    caution = CAUTION * max(0.0, 1 - 2 * request.exploration)
    curiosity = lookahead * (2 * request.exploration) ** 2 * max(request.shots_left - 1, 0)
    return gain.mean(0) - caution * gain.std(0) + curiosity * later
