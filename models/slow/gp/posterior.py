"""The GP's residual, given the older shots and then the latest.

It is integrated out under each of many mean functions, which share one posterior covariance.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from nextshot.models.slow.changes import resample
from nextshot.models.slow.gp.kernel import Inputs, Residual
from nextshot.models.slow.gp.likelihood import fit_each

KEPT = 96  # hypotheses that stand for the posterior
FEWEST_EFFECTIVE = 16  # of those; weights that would leave fewer are tempered


class Background:
    """After the archive's spells, which have a (particle, spell) exposure and (spell,) events."""

    def __init__(
        self, residual: Residual, inputs: Inputs, exposure: Tensor, events: Tensor
    ) -> None:
        self.residual, self.inputs = residual, inputs
        self.fit = fit_each(residual.among(inputs), exposure, events)

    def at(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """The (particle, point) mean, and two (point, spell) factors of the covariance lost."""
        cross = self.residual.between(inputs, self.inputs)
        return self.fit.weights @ cross.T, cross @ self.fit.inverse, cross


@dataclass(frozen=True)
class Paths:
    """Histories of the latest spells, each with a particle and a course of the machine.

    Attributes:
        particles: (path,) indices into the background's.
        exposure, events: (path, spell) the onsets that each expects, and (spell,) those that came.
        log_weights: (path,) all that weighs it, but for the GP's evidence.
    """

    particles: Tensor
    inputs: Inputs
    exposure: Tensor
    events: Tensor
    log_weights: Tensor


class Posterior:
    """After the latest spells too.

    Attributes:
        log_weights: (path,) with the GP's evidence.
        kept: (hypothesis,) equally likely paths.
    """

    def __init__(self, background: Background, paths: Paths) -> None:
        self.background, self.inputs = background, paths.inputs
        mean, left, self._cross = background.at(self.inputs)
        covariance = background.residual.among(self.inputs) - left @ self._cross.T
        mean = mean[paths.particles]
        exposure = paths.exposure * mean.exp()
        evidence = fit_each(covariance, exposure, paths.events).evidence + mean @ paths.events
        self.log_weights = log_weights = evidence + paths.log_weights
        self.kept = resample(log_weights * tempering(log_weights, FEWEST_EFFECTIVE), KEPT)
        self._particles = paths.particles[self.kept]
        self._fit = fit_each(covariance, exposure[self.kept], paths.events)
        self.converged = self._fit.converged and background.fit.converged

    def residual(self, inputs: Inputs, joint: bool = False) -> tuple[Tensor, Tensor]:
        """The (hypothesis, point) mean of f, and its variance or, if `joint`, its covariance.

        Neither holds a shot's own luck.
        """
        kernel = self.background.residual
        mean, left, right = self.background.at(inputs)
        cross = kernel.between(inputs, self.inputs) - left @ self._cross.T
        mean = mean[self._particles] + self._fit.weights @ cross.T
        latest = cross @ self._fit.inverse
        if joint:
            return mean, kernel.between(inputs, inputs) - left @ right.T - latest @ cross.T
        lost = (left * right).sum(1) + (latest * cross).sum(1)
        return mean, (kernel.variance(inputs) - lost).clamp(min=1e-9)


def tempering(log_weights: Tensor, effective: float) -> float:
    """The highest power, up to 1, to which weights can be raised and leave so many effective."""
    powers = torch.logspace(0, -4, 41, dtype=torch.float64)
    sizes = 1 / (powers[:, None] * log_weights).softmax(1).square().sum(1)
    return float(powers[(sizes < effective).cumprod(0).sum().clamp(max=len(powers) - 1)])
