"""How well each hypothesis about the machine explains a shot."""

import torch
from torch import Tensor

from nextshot.models.slow.archived import Archived
from nextshot.models.slow.assumptions import Assumptions
from nextshot.models.slow.hypotheses import Hypotheses, Kind
from nextshot.models.slow.spells import Spells
from nextshot.models.slow.surface import Surface
from nextshot.models.slow.trace_evidence import TraceModel
from nextshot.models.space import canonical


class Evidence:
    """Log likelihoods over a pool of hypotheses, for the spells of one shot at a time."""

    def __init__(
        self, archived: Archived, traces: TraceModel | None, assumed: Assumptions, seed: int
    ) -> None:
        self.archived, self.traces, self.assumed = archived, traces, assumed
        self.pool = Hypotheses.draw(archived.device, archived.spells.points, traces, assumed, seed)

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
        expected = torch.zeros(len(pool.kinds), len(surprise), dtype=torch.float64)
        expected[pool.kinds == Kind.DELIVERED] = lengths / lengths.sum() @ response
        expected[pool.kinds == Kind.PLASMA] = pool.offsets
        likelihood = self.traces.log_likelihood(surprise, expected, self.assumed.trace_tails)
        return self.assumed.trace_weight * likelihood
