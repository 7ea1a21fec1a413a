"""What the archive's shots of a scenario teach, taking the machine to have been as usual."""

from math import log

import torch
from torch import Tensor

from nextshot.models.slow.changes import resample
from nextshot.models.slow.gp.kernel import Inputs, Residual
from nextshot.models.slow.gp.likelihood import fit_censored, fit_each
from nextshot.models.slow.gp.posterior import Background, tempering
from nextshot.models.slow.spells import Spells
from nextshot.models.space import GOLDEN, normals

PARTICLES = 192
MOVES, LAST_MOVES = 2, 6  # after each tempering, and after the last
CROSSOVER = 0.35  # the share of its dimensions that a move changes


class Archived:
    """The particles, and the GP's residual under each.

    Args:
        draws: (particle, dimension) the particles' standard normals, as `sample_particles` gives.

    Attributes:
        typical: The index of the particle that is most like the others.
    """

    def __init__(self, residual: Residual, spells: Spells, draws: Tensor) -> None:
        self.spells, self.draws = spells, draws
        self.particles = residual.mean.particles(draws)
        exposure, self._at_onsets = spells.terms(self.particles)
        self._exposure = exposure
        self.background = Background(residual, spells.inputs, exposure, spells.outcomes.events)
        totals = self.particles.log_rates(residual.mean.sample).logsumexp((2, 3))
        self.typical = int((totals - totals.mean(0)).square().sum(1).argmin())

    def spread(self, count: int) -> Tensor:
        """(count,) indices, of which any stretch or stride has the places that matter evenly."""
        ranks = (GOLDEN * torch.arange(count) % 1).argsort().argsort() * len(self.draws) // count
        return self.particles.displacements.argsort(stable=True)[ranks]

    def residual(self, points: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """The (point,) mean and variance of all that the typical particle may miss in a shot."""
        means, left, right = self.background.at(inputs)
        kernel = self.background.residual
        variance = kernel.variance(inputs) - (left * right).sum(1) + kernel.scales["shot"] ** 2
        totals = self.particles.log_rates(points).logsumexp((2, 3)) + means
        return means[self.typical], variance.clamp(min=1e-4) + totals.var(0)

    def left_out_likelihoods(self) -> Tensor:
        """(shot,) each onset's density a second, or else the chance of lasting, given the others.

        Dividing a spell's own factor out of the posterior leaves its cavity distribution.
        """
        fit, events, row = self.background.fit, self.spells.outcomes.events, self.typical
        exposure, nodes = self._exposure[row], normals(32, 1, 0).T
        expected = exposure * (fit.mean[row] + fit.variance / 2).exp()
        variance = fit.variance / (1 - expected * fit.variance).clamp(min=1e-3)
        centres = fit.mean[row] - variance * fit.weights[row]
        residuals = centres[:, None] + variance.sqrt()[:, None] * nodes
        terms = events[:, None] * residuals - exposure[:, None] * residuals.exp()
        edges = self.particles.mean.prior.edges
        logs = terms.exp().mean(1).log() + self._at_onsets[row] - events * log(edges[1] - edges[0])
        shots = logs.new_zeros(int(self.spells.shots[-1]) + 1)
        return shots.index_add(0, self.spells.shots, logs).exp()


def sample_particles(
    residual: Residual, spells: Spells, seed: int, start: Tensor | None = None
) -> Tensor:
    """(particle, dimension) from the posterior, by sequential Monte Carlo with tempering.

    The moves are Metropolis's, along the difference of two other particles. From a `start` that is
    nearly right, only the last ones are made.
    """
    mean, events = residual.mean, spells.outcomes.events
    draws = normals(PARTICLES, mean.dimensions, seed) if start is None else start
    if not len(events):
        return draws
    covariance, random = residual.among(spells.inputs), torch.Generator().manual_seed(seed)

    def weigh(draws: Tensor) -> Tensor:
        exposure, at_onsets = spells.terms(mean.particles(draws))
        return fit_each(covariance, exposure, events, shared).evidence + at_onsets.sum(1)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=random, dtype=torch.float64)

    power = 0.0 if start is None else 1.0
    while True:
        usual = spells.terms(mean.particles(draws[::6]))[0].clamp(min=1e-12).log().mean(0).exp()
        shared = fit_censored(covariance, usual, events, tolerance=0.1)
        evidence = weigh(draws)
        step = (1 - power) * tempering((1 - power) * evidence, 0.4 * PARTICLES)
        kept, power = resample(step * evidence, PARTICLES), power + step
        draws, evidence, last = draws[kept], evidence[kept], power > 1 - 1e-9
        for _ in range(LAST_MOVES if last else MOVES):
            one, other = (draws[uniform(PARTICLES).argsort()] for _ in range(2))
            moves = (one - other) * uniform(PARTICLES, 1) + 0.1 * (uniform(*draws.shape) - 0.5)
            trial = draws + moves * (uniform(*draws.shape) < CROSSOVER)
            tried = weigh(trial)
            gain = power * (tried - evidence) + (draws.square() - trial.square()).sum(1) / 2
            taken = uniform(PARTICLES).log() < gain
            draws, evidence = trial.where(taken[:, None], draws), tried.where(taken, evidence)
        if last:
            return draws
