"""How well each hypothesis about the machine explains a shot."""

import math

import torch
from torch import Tensor

from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.archived import Archived
from nextshot.models.slow.changes import Changes, movable
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.spells import Spells
from nextshot.models.slow.surface import Surface
from nextshot.models.slow.tracking.hypotheses import Hypotheses, Kind
from nextshot.models.slow.tracking.trace_evidence import TraceModel
from nextshot.models.space import canonical, from_unit, setting_ranges, sobol

CANDIDATES = 256  # among which the usual best settings are sought


class Evidence:
    """Log likelihoods over a pool of hypotheses, for the spells of one shot at a time."""

    def __init__(
        self, archived: Archived, traces: TraceModel | None, assumed: Assumptions, seed: int
    ) -> None:
        self.archived, self.traces, self.assumed = archived, traces, assumed
        pool = Hypotheses.draw(archived.device, archived.spells.points, traces, assumed, seed)
        self.pool = pool.weighted(assumed.harmless_weight + _losses(archived, pool.changes))

    def of_outcome(self, surface: Surface, spells: Spells) -> Tensor:
        """(hypothesis,) with the GP's residual as a gamma frailty, which integrates out:

        d × (log hazard at the onset) − (k + d) × log(1 + E / k)
        """
        mean, variance = self.archived.residual(spells.points)
        log_rates = surface.log_rates(self.pool.changes[:, None], spells.points).double()
        exposure, at_onsets = spells.outcomes.terms(log_rates + (mean + variance / 2)[:, None])
        shape = 1 / variance.expm1()
        terms = at_onsets - (shape + spells.outcomes.events) * (exposure / shape).log1p()
        return self.assumed.outcome_weight * terms.sum(1)

    def of_traces(self, surprise: Tensor | None, spells: Spells) -> Tensor:
        """(hypothesis,) of the shot's (state,) surprise; zero without one."""
        pool, emulator = self.pool, self.archived.surface.prior.emulator
        if surprise is None or self.traces is None or emulator is None or pool.offsets is None:
            return torch.zeros(len(pool.kinds), dtype=torch.float64)
        acting = canonical(self.archived.device, pool.shown[:, None].apply(spells.points))
        response = (emulator.mean_state(acting) - emulator.mean_state(spells.points)).double()
        lengths = spells.outcomes.exposed.sum(1)
        growth = self.traces.growth[int(lengths.sum().clamp(max=BINS - 1))]
        expected = torch.zeros(len(pool.kinds), len(surprise), dtype=torch.float64)
        expected[pool.kinds == Kind.DELIVERED] = lengths / lengths.sum() @ response * growth
        plasma, tails = pool.kinds == Kind.PLASMA, self.assumed.trace_tails
        expected[plasma] = pool.offsets
        likelihood = self.traces.log_likelihood(surprise, expected, tails)
        wide = self.traces.log_likelihood(surprise, pool.offsets, tails, self.assumed.plasma_spread)
        likelihood[plasma] = torch.logaddexp(likelihood[plasma], wide) - math.log(2)
        return likelihood * (lengths.sum() / BINS / self.assumed.brief_shot).clamp(max=1)


def _losses(archived: Archived, changes: Changes) -> Tensor:
    """(change,) the share of their chance that the usual best settings lose to each."""
    device, surface, seen = archived.device, archived.surface, archived.spells.points
    points = from_unit(setting_ranges(device), sobol(CANDIDATES, len(device.settings), 0))
    usual = seen.median(0).values if len(seen) else points.mean(0)
    points = torch.where(movable(device)[1], points, usual)
    safety = -surface.contrast(points).logsumexp(-1) - archived.residual(points)[0]
    best = points[safety.topk(3).indices]
    onsets = (
        surface.log_rates(changes[:, None], best).exp().sum(-1) * archived.residual(best)[0].exp()
    )
    return 1 - (onsets[0] - onsets).exp().clamp(max=1).mean(1)
