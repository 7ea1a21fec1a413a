"""How well each hypothesis about the machine explains a shot: (hypothesis,) log likelihoods."""

import torch
from torch import Tensor

from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.archived import Archived
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.mean import Particles
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.spells import Spells
from nextshot.models.slow.tracking.hypotheses import Hypotheses
from nextshot.models.slow.tracking.trace_evidence import read_surprise
from nextshot.models.space import canonical

OUTCOME_WEIGHT = 0.7  # since this leaves out the luck that shots share
GAP_SHARPNESS = 6  # a few shots nearby end the doubt: a small archive is sparse, but has no gap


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


def surprise_of(scenario: Scenario, seen: Observation, *, is_archived: bool) -> Tensor | None:
    """(state,), or None if the shot has nothing to read."""
    if scenario.trace_model is None or seen.off_scenario:
        return None
    if seen.traces is None:
        return scenario.trace_model.archived(seen.shot) if is_archived else None
    if scenario.rollouts is not None:
        return read_surprise(scenario.rollouts, seen)
    moved = scenario.modes[0].moved(scenario.device, scenario.edges, seen.traces, seen.time)
    return torch.tensor([moved + scenario.surface_correction], dtype=torch.float64)


def of_traces(
    pool: Hypotheses,
    scenario: Scenario,
    spells: Spells,
    surprise: Tensor | None,
    assumed: Assumptions,
) -> Tensor:
    """Of the shot's (state,) surprise; zero without one."""
    traces, emulator = scenario.trace_model, scenario.emulator
    if surprise is None or traces is None or len(surprise) != pool.offsets.shape[1]:
        return torch.zeros_like(pool.chances)
    lengths, tails, expected = spells.outcomes.exposed.sum(1), assumed.trace_tails, pool.offsets
    doubt = torch.zeros_like(traces.covariance)
    if emulator is not None:
        device = scenario.device
        acting = canonical(device, pool.shown[:, None].apply(device, spells.points))
        response = (emulator.mean_state(acting) - emulator.mean_state(spells.points)).double()
        response = lengths / lengths.sum() @ response
        # Where no past shot had a control's value, the model's own error looks like a shift of it.
        main = lengths.argmax()
        strange = (1 - scenario.mean.familiarity(spells.points[main, None])[0]) ** GAP_SHARPNESS
        shares = pool.chances * ((acting[:, main] != spells.points[main]).double() @ strange)
        doubt = assumed.gap_doubt * response.T * shares @ response
        expected = expected + response
    likelihood = traces.log_likelihood(surprise, expected, tails, doubt)
    return likelihood * (lengths.sum() / BINS / assumed.brief_shot).clamp(max=1)
