"""A Gaussian process on the log of a hazard multiplier, which takes censoring exactly.

With a multiplier exp(f), a shot that was exposed to E expected onsets and had d (0 or 1) has
the likelihood exp(d f − E exp(f)). Its expectation under a Gaussian is known in closed form, so
the Gaussian nearest to the posterior is found by a few Newton steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import BINS, Prior
from nextshot.models.slow.batch import Batch

MAX_ITERATIONS = 60
SHARED_STEPS = 5


@dataclass(frozen=True)
class Outcomes(Batch):
    """Outcomes on a prior's bins.

    Attributes:
        exposed: (shot, bin) the share of each bin that the shot lived through.
        onsets: (shot, bin) 1 in the bin of its onset, if it had one.
    """

    exposed: Tensor
    onsets: Tensor

    @classmethod
    def of(
        cls, prior: Prior, observations: Sequence[Observation], begins: Sequence[float] = ()
    ) -> "Outcomes":
        """`begins`, in s, are for observations of only the later part of a shot."""
        times = torch.tensor([o.time for o in observations], dtype=torch.float64)
        events = torch.tensor([o.event and o.time <= prior.edges[-1] for o in observations])
        exposed = prior.shares(times)
        exposed[:, 0].clamp_(min=0.1)  # an onset before the first bin counts as early in it
        last = (exposed > 0).sum(1, keepdim=True) - 1
        if begins:
            exposed -= prior.shares(torch.tensor(begins, dtype=torch.float64))
        return cls(exposed, (torch.arange(BINS) == last) * events[:, None].double())

    @property
    def events(self) -> Tensor:
        return self.onsets.sum(-1)


@dataclass(frozen=True)
class Fit:
    """The Gaussian posterior of f. Leading axes are a batch of independent fits.

    Elsewhere its mean is `k @ weights`, and its covariance is less by `k @ inverse @ k.T`.

    Attributes:
        mean, variance, weights: (..., shot).
        inverse: (..., shot, shot).
        evidence: (...) a lower bound on the log marginal likelihood; from `fit_each`, less a
            constant.
    """

    mean: Tensor
    variance: Tensor
    weights: Tensor
    inverse: Tensor
    evidence: Tensor
    converged: bool = False


def fit_censored(
    covariance: Tensor,
    exposure: Tensor,
    events: Tensor,
    start: Fit | None = None,
    tolerance: float = 0.01,
) -> Fit:
    """Condition f ~ N(0, covariance) on (..., shot) exposures E and (shot,) events d."""
    mean = torch.zeros_like(exposure) if start is None else start.mean
    variance = torch.zeros_like(exposure) if start is None else start.variance
    for _ in range(MAX_ITERATIONS):
        fit = newton_step(covariance, exposure, events, mean, variance)
        moves = fit.mean - mean, (fit.variance - variance) / 2
        if not exposure.numel() or max(move.abs().max() for move in moves) < tolerance:
            fit = replace(fit, converged=True)
            break
        # The likelihood is exponential in f, so a full step from far away would overshoot.
        mean = mean + moves[0].clamp(-2, 1)
        variance = variance + 1.6 * moves[1]
    if not fit.evidence.isfinite().all():
        raise ArithmeticError("the censored GP's evidence is not finite")
    return fit


def fit_each(
    covariance: Tensor, exposure: Tensor, events: Tensor, shared: Fit | None = None
) -> Fit:
    """For many (fit, shot) exposures, with the posterior covariance of one `shared` fit.

    Only the means are then sought, by Newton steps with that fit's Hessian and a line search.
    """
    if shared is None:
        shared = fit_censored(covariance, exposure.clamp(min=1e-12).log().mean(0).exp(), events)
    if not len(events):
        return replace(shared, mean=exposure, weights=exposure, evidence=exposure.sum(1))
    exposure = exposure * (shared.variance / 2).exp()
    mean, weights = shared.mean.expand_as(exposure), shared.weights.expand_as(exposure)
    to_weights = torch.eye(len(events)) - covariance @ shared.inverse
    for _ in range(SHARED_STEPS):
        expected = exposure * mean.exp()
        slope = events - expected - weights
        weights_move = slope @ to_weights
        move = weights_move @ covariance
        bend = (move * (expected * move + weights_move)).sum(1).clamp(min=1e-300)
        length = ((slope * move).sum(1) / bend).minimum(1.5 / move.amax(1).clamp(min=1e-9))[:, None]
        mean, weights = mean + length * move, weights + length * weights_move
    evidence = (events * mean - exposure * mean.exp() - weights * mean / 2).sum(1)
    if not evidence.isfinite().all():
        raise ArithmeticError("the censored GP's evidence is not finite")
    return replace(shared, mean=mean, weights=weights, evidence=evidence)


def newton_step(
    covariance: Tensor, exposure: Tensor, events: Tensor, mean: Tensor, variance: Tensor
) -> Fit:
    """One update. At convergence its evidence has the true gradient in the hyperparameters."""
    expected = (exposure.detach() * (mean + variance / 2).exp()).clamp(1e-7, 1e4)
    root = expected.sqrt()
    scale = root[..., :, None] * root[..., None, :]
    factor = torch.linalg.cholesky(scale * covariance + torch.eye(len(covariance)))
    inverse = scale * torch.cholesky_inverse(factor)
    pull = expected * mean + events - expected
    weights = pull - (inverse @ (pull @ covariance)[..., None])[..., 0]
    mean = weights @ covariance
    explained = inverse.diagonal(dim1=-2, dim2=-1) / expected
    variance = ((1 - explained) / expected).clamp(min=0).minimum(covariance.diagonal())
    log_determinant = 2 * factor.diagonal(dim1=-2, dim2=-1).log()
    divergence = (weights * mean + log_determinant - expected * variance) / 2
    likelihood = events * mean - exposure * (mean + variance / 2).clamp(max=30).exp()
    return Fit(mean, variance, weights, inverse, (likelihood - divergence).sum(-1))
