"""How well each hypothesis about the machine explains a shot: (hypothesis,) log likelihoods."""

import math

import torch
from torch import Tensor

from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.archived import Archived
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.mean import Particles
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.spells import Spells
from nextshot.models.slow.tracking.hypotheses import Hypotheses
from nextshot.models.space import canonical

OUTCOME_WEIGHT = 0.7  # since this leaves out the luck that shots share


def of_outcome(
    pool: Hypotheses, archived: Archived, particles: Particles, spells: Spells
) -> Tensor:
    """Under the typical particle, with all else as a gamma frailty, which integrates out:

    d × (log hazard at the onset) − (k + d) × log(1 + E / k)
    """
    mean, variance = archived.residual(spells.points, spells.inputs)
    exposure, at_onsets = spells.terms(particles[[archived.typical]], pool.changes[:, None])
    variance = variance.clamp(max=3)
    shape, exposure = 1 / variance.expm1(), exposure * (mean + variance / 2).exp()
    terms = at_onsets - (shape + spells.outcomes.events) * (exposure / shape).log1p()
    return OUTCOME_WEIGHT * terms.sum(1)


def of_traces(
    pool: Hypotheses,
    scenario: Scenario,
    spells: Spells,
    surprise: Tensor | None,
    assumed: Assumptions,
) -> Tensor:
    """Of the shot's (state,) surprise; zero without one."""
    traces, emulator = scenario.trace_model, scenario.emulator
    if (
        surprise is None
        or traces is None
        or emulator is None
        or len(surprise) != pool.offsets.shape[1]
    ):
        return torch.zeros_like(pool.chances)
    acting = canonical(scenario.device, pool.shown[:, None].apply(spells.points))
    response = (emulator.mean_state(acting) - emulator.mean_state(spells.points)).double()
    lengths, tails = spells.outcomes.exposed.sum(1), assumed.trace_tails
    growth = traces.growth[int(lengths.sum().clamp(max=BINS - 1))]
    expected = lengths / lengths.sum() @ response * growth + pool.offsets
    likelihood, plasma = traces.log_likelihood(surprise, expected, tails), pool.offsets.any(1)
    wide = traces.log_likelihood(surprise, expected[plasma], tails, assumed.plasma_spread)
    likelihood[plasma] = torch.logaddexp(likelihood[plasma], wide) - math.log(2)
    return likelihood * (lengths.sum() / BINS / assumed.brief_shot).clamp(max=1)
