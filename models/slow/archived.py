"""What the archive's shots of a scenario teach, taking the machine to have been as usual."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import log
from typing import Any

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.schema import Span
from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import Prior
from nextshot.models.slow.changes import Changes, stretched
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.gp.kernel import Inputs, Residual, split_scales
from nextshot.models.slow.gp.posterior import NODES, Background
from nextshot.models.slow.spells import Spells
from nextshot.models.slow.surface import Learned, Surface
from nextshot.models.space import as_points, from_unit, normals, setting_ranges, sobol

DESIGN_POINTS = 1024
NOTABLE_SHAPE = 0.15  # the spread over settings of a GP mean that is worth moving with a change


class Archived:
    """The corrected prior, and the GP's residual on it.

    Attributes:
        exposure: (spell,) the onsets that the corrected prior expected, out of sample.
    """

    def __init__(
        self,
        device: Device,
        prior: Prior,
        kernel: str,
        hyperparameters: Mapping[str, Any],
        history: Sequence[Observation],
        log_rates: Tensor,
        window: Span | None,
    ) -> None:
        self.device, self.next_shot = device, history[-1].shot + 1 if history else 0
        self.surface = Surface.of(device, prior, hyperparameters)
        self.spells = Spells.of(device, prior, history, window)
        departures = member_departures(device, prior, history, log_rates, self.spells)
        contrast = self.surface.contrast(self.spells.points, departures)
        self.exposure, self._at_onsets = self.spells.outcomes.terms(prior.baseline + contrast)
        residual = Residual(kernel, split_scales(hyperparameters))
        events = self.spells.outcomes.events
        self.background = Background(residual, self.spells.inputs, self.exposure, events)
        points = from_unit(setting_ranges(device), sobol(DESIGN_POINTS, len(device.settings), 0))
        means = (
            residual.between(self._options(points), self.spells.inputs) @ self.background.weights
        )
        if means.std() > NOTABLE_SHAPE:
            learned = Learned.fit(device, residual.scales["lengths"], points, means)
            self.surface = replace(self.surface, learned=learned)

    def residual(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The (point,) mean and variance of the residual, on the day after the archive."""
        mean, left, right = self.background.at(self._options(points))
        return mean, (self.background.residual.variance - (left * right).sum(1)).clamp(min=1e-4)

    def left_out_likelihoods(self) -> Tensor:
        """(shot,) each onset's density a second, or else the chance of lasting, given the others.

        Dividing a spell's own factor out of the posterior leaves its cavity distribution.
        """
        fit, events = self.background.fit, self.spells.outcomes.events
        expected = self.exposure * (fit.mean + fit.variance / 2).exp()
        variance = fit.variance / (1 - expected * fit.variance).clamp(min=1e-3)
        residuals = (fit.mean - variance * fit.weights)[:, None] + variance.sqrt()[:, None] * NODES
        terms = events[:, None] * residuals - self.exposure[:, None] * residuals.exp()
        edges = self.surface.prior.edges
        logs = (
            terms.logsumexp(1)
            - log(len(NODES))
            + self._at_onsets
            - events * log(edges[1] - edges[0])
        )
        return (
            logs.new_zeros(int(self.spells.shots[-1]) + 1)
            .index_add(0, self.spells.shots, logs)
            .exp()
        )

    def standing_errors(self, count: int, assumed: Assumptions, seed: int) -> Changes:
        """Draws of what may still be wrong with the correction, by Laplace's approximation."""
        size = len(self.device.settings)

        def changes(sizes: Tensor) -> Changes:
            shifts, log_scales, gain = sizes.split([size, size, 1], -1)
            spreads = assumed.jitter * assumed.shift_spread, assumed.jitter * assumed.scale_spread
            moved = stretched(self.device, shifts * spreads[0], log_scales * spreads[1])
            return replace(moved, gain=(1 + assumed.trust_spread * gain).clamp(min=0))

        steps = torch.eye(2 * size + 1, dtype=torch.float64) / 2
        log_rates = self.surface.log_rates(
            changes(torch.stack([steps, -steps]))[..., None, :], self.spells.points
        )
        slopes = (
            -self.spells.outcomes.terms(log_rates.double())[0].clamp(min=1e-12).log().diff(dim=0)[0]
        )
        expected = self.exposure * self.background.fit.mean.exp()
        slopes = slopes - (slopes @ expected / (expected.sum() + 1))[:, None]  # the level is free
        factor = torch.linalg.cholesky(torch.eye(len(steps)) + slopes * expected @ slopes.T)
        draws = normals(count, len(steps), seed + 5)
        return changes(torch.linalg.solve_triangular(factor.T, draws.T, upper=True).T)

    def _options(self, points: Tensor) -> Inputs:
        return Inputs.options(self.device, points, self.next_shot, None)


def member_departures(
    device: Device, prior: Prior, history: Sequence[Observation], log_rates: Tensor, spells: Spells
) -> Tensor:
    """(spell, bin) from the emulator to the (shot, bin) out-of-sample `log_rates`, if heated."""
    points = as_points(device, [seen.settings for seen in history])
    return (log_rates - prior.uncorrected(points))[spells.shots] * spells.heated[:, None]
