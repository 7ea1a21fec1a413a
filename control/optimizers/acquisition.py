"""The worth of a shot: its own chance of staying stable, and what it teaches the later ones."""

import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request
from nextshot.models.slow.posterior import Posterior

DRAWS = 8  # of the residual, for each hypothesis
LASTING = 0.1  # the worth of a late onset; it ranks settings when none is likely to be stable
STAGES = 4  # of the shot, in which an onset may come
MAX_AHEAD = 8  # shots; what one shot teaches, later ones would have taught by then
CAUTION = 1.0  # standard deviations given up at exploration 0


def quick_worth(posterior: Posterior, points: Tensor, horizon: float, request: Request) -> Tensor:
    """(point,) an optimistic screen, which keeps what is best under a minority of hypotheses."""
    mean, variance = posterior.residual(points, request.shot, request.day)
    log_rates = posterior.hypotheses[::3].log_rates(posterior.prior, points)
    hopeful = (mean[::3] - request.exploration * variance.sqrt()).float()
    stable, lasting = posterior.prior.model_survival(log_rates + hopeful[..., None], horizon)
    gain = (stable + LASTING * lasting).double()
    return gain.mean(0) + request.exploration * gain.std(0)


def worth(
    posterior: Posterior,
    points: Tensor,
    horizon: float,
    request: Request,
    lookahead: float,
    seed: int,
) -> Tensor:
    """(point,) the stable shots expected today, up to a constant, if this one comes next.

    The shot tears in some stage, or stays stable. Each outcome reweighs joint draws from the
    posterior, and the shots that remain are taken to run at the best point after that.
    """
    prior = posterior.prior
    mean, covariance = posterior.residual(points, request.shot, request.day, joint=True)
    generator = torch.Generator().manual_seed(seed)
    noise = torch.randn(DRAWS // 2, *mean.shape, generator=generator, dtype=torch.float64)
    wobble = noise @ torch.linalg.cholesky(covariance + 1e-5 * torch.eye(len(points))).T
    multiplier = (mean + torch.cat([wobble, -wobble])).exp().float()
    rates = posterior.hypotheses.log_rates(prior, points).exp()
    times = torch.linspace(prior.edges[0], horizon, STAGES + 1)[1:]
    onsets = (rates @ prior.shares(times).float().T * multiplier[..., None]).flatten(0, 1)
    survival = (-onsets.double()).exp().movedim(-1, 0)

    gain = survival[-1] + LASTING * survival.mean(0)
    outcomes = torch.cat([1 - survival[:1], -survival.diff(dim=0), survival[-1:]])
    later = (outcomes.transpose(1, 2) @ gain).amax(-1).sum(0) / len(gain)
    caution = CAUTION * max(0.0, 1 - 2 * request.exploration)
    curiosity = (
        lookahead * (2 * request.exploration) ** 2 * min(max(request.shots_left - 1, 0), MAX_AHEAD)
    )
    return gain.mean(0) - caution * gain.std(0) + curiosity * later
