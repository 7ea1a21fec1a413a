"""The slow model: the prior, as corrected by the archive's shots and the campaign's own.

    log hazard(t | x) = baseline(t) + trust × contrast(t | x × scale + shift) + f(x, shot, day)

The latent changes and the trust are carried as weighted hypotheses. The residual f is a GP,
which is integrated out for each of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.forecast import Forecast
from nextshot.models.observation import Knots, Observation
from nextshot.models.prior.emulator import BINS, Prior
from nextshot.models.slow.changes import Changes, resample
from nextshot.models.slow.kernel import Residual, Sites
from nextshot.models.slow.likelihood import Outcomes, fit_censored
from nextshot.models.space import as_points

KEPT = 96  # hypotheses that stand for the posterior
NODES = torch.special.ndtri((torch.arange(32).double() + 0.5) / 32)
NODES = NODES / NODES.square().mean().sqrt()


class Background:
    """The residual, conditioned on shots whose prior is taken as it stands."""

    def __init__(self, residual: Residual, sites: Sites, exposure: Tensor, events: Tensor) -> None:
        self.residual, self.sites = residual, sites
        self.fit = fit_censored(residual.among(sites), exposure, events)

    def at(self, sites: Sites) -> tuple[Tensor, Tensor, Tensor]:
        """The (point,) mean, and two (point, shot) factors whose product is the covariance lost."""
        cross = self.residual.between(sites, self.sites)
        return cross @ self.fit.weights, cross @ self.fit.inverse, cross


@dataclass(frozen=True)
class Hypotheses:
    """Equally likely states of the machine; `trust` is (hypothesis,)."""

    changes: Changes
    trust: Tensor

    def __getitem__(self, rows: Tensor | slice) -> "Hypotheses":
        return Hypotheses(self.changes[rows], self.trust[rows])

    def then(self, change: Changes) -> "Hypotheses":
        return Hypotheses(self.changes.then(change), self.trust)

    def log_rates(self, prior: Prior, points: Tensor) -> Tensor:
        """(hypothesis, point, bin) for constant (point, setting) settings."""
        contrast = prior.contrast(self.changes.apply(points))
        return prior.baseline.float() + self.trust[:, None, None].float() * contrast

    def shot_log_rates(self, device: Device, prior: Prior, point: Tensor, knots: Knots) -> Tensor:
        """(hypothesis, bin) for one shot. Moving controls act in each bin as if held there."""
        if not knots:
            return self.log_rates(prior, point[None])[:, 0]
        points, middles = point.repeat(BINS, 1), (prior.edges[1:] + prior.edges[:-1]) / 2
        for column, name in enumerate(device.settings):
            if name in knots[0][1]:
                path = np.interp(middles, [t for t, _ in knots], [at[name] for _, at in knots])
                points[:, column] = torch.from_numpy(path)
        return self.log_rates(prior, points).diagonal(dim1=1, dim2=2)

    def terms(
        self, device: Device, observations: Sequence[Observation], priors: Sequence[Prior]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Exposures and log hazards at onset, (hypothesis, shot), and (shot,) events."""
        shape = len(self.trust), len(observations)
        exposure, at_onsets = torch.zeros(2, *shape, dtype=torch.float64)
        events = torch.zeros(len(observations), dtype=torch.float64)
        points = as_points(device, [o.settings for o in observations])
        for prior in {id(prior): prior for prior in priors}.values():
            rows = [row for row, own in enumerate(priors) if own is prior]
            log_rates = self.log_rates(prior, points[rows])
            for column, row in enumerate(rows):
                if knots := observations[row].knots:
                    log_rates[:, column] = self.shot_log_rates(device, prior, points[row], knots)
            outcomes = Outcomes.of(prior, [observations[row] for row in rows])
            exposure[:, rows], at_onsets[:, rows] = outcomes.terms(log_rates.double())
            events[rows] = outcomes.events
        return exposure, at_onsets, events


class Posterior:
    """What is believed after the recent shots, each of which has the prior of its own reference."""

    def __init__(
        self,
        device: Device,
        prior: Prior,
        background: Background,
        hypotheses: Hypotheses,
        recent: Sequence[Observation],
        priors: Sequence[Prior],
    ) -> None:
        self.device, self.prior, self.background = device, prior, background
        self.sites = Sites.of(device, recent)
        mean, left, self._cross = background.at(self.sites)
        covariance = background.residual.among(self.sites) - left @ self._cross.T
        exposure, at_onsets, events = hypotheses.terms(device, recent, priors)
        exposure = exposure * mean.exp()
        if recent:
            # A rough fit is enough to weigh the hypotheses; those that are kept get a close one.
            rough = fit_censored(covariance, exposure, events, tolerance=0.5)
            kept = resample(rough.evidence + at_onsets.sum(1), KEPT)
        else:
            kept = torch.arange(KEPT) % len(exposure)
        self.hypotheses = hypotheses[kept]
        fit = fit_censored(covariance, exposure[kept], events)
        self._weights, self._inverse = fit.weights, fit.inverse.mean(0)

    def residual(
        self, points: Tensor, shot: int, day: str | None, joint: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The (hypothesis, point) mean of f, and its variance or, if `joint`, its covariance."""
        kernel = self.background.residual
        sites = Sites.options(self.device, points, shot, day)
        mean, left, right = self.background.at(sites)
        cross = kernel.between(sites, self.sites) - left @ self._cross.T
        left, right = torch.cat([left, cross @ self._inverse], 1), torch.cat([right, cross], 1)
        if joint:
            spread = kernel.between(sites, sites) - left @ right.T
        else:
            spread = (kernel.variance - (left * right).sum(1)).clamp(min=0)
        return mean + self._weights @ cross.T, spread

    def p_stable(self, points: Tensor, horizon: float, shot: int, day: str | None) -> Tensor:
        """(point,) the chance of reaching the horizon."""
        chances = []
        for chunk in points.split(512):
            mean, variance = self.residual(chunk, shot, day)
            rates = self.hypotheses.log_rates(self.prior, chunk).exp()
            onsets = (rates @ self.prior.shares(horizon).float()).double() * mean.exp()
            multipliers = (variance.sqrt()[:, None] * NODES).exp()
            chances.append((-onsets[..., None] * multipliers).exp().mean((0, 2)))
        return torch.cat(chances)

    def forecast(
        self, point: Tensor, knots: Knots, horizon: float, shot: int, day: str | None
    ) -> Forecast:
        mean, variance = self.residual(point[None], shot, day)
        rates = self.hypotheses.shot_log_rates(self.device, self.prior, point, knots).double().exp()
        edges = self.prior.edges
        times = np.union1d(np.linspace(edges[0], edges[-1], 2 * BINS + 1), [horizon])
        onsets = (rates * mean.exp()) @ self.prior.shares(torch.from_numpy(times)).T
        survival = (-onsets[:, None] * (variance.sqrt() * NODES).exp()[:, None]).exp()
        chances = survival[..., np.searchsorted(times, horizon)]
        low, high = np.quantile(chances.numpy(), [0.1, 0.9]).tolist()
        curve = survival.mean((0, 1)).tolist()
        return Forecast(tuple(times.tolist()), tuple(curve), horizon, (low, high))
