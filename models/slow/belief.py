"""Keeping the slow model up to date as a campaign's shots come in."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import Emulator, Prior
from nextshot.models.prior.rollouts import Rollouts
from nextshot.models.slow.changes import Changes, resample
from nextshot.models.slow.kernel import Residual, Sites, split_scales
from nextshot.models.slow.likelihood import Outcomes
from nextshot.models.slow.posterior import Background, Hypotheses, Posterior
from nextshot.models.slow.scenario import MAX_HISTORY, Scenario
from nextshot.models.slow.trace_evidence import (
    Reading,
    plasma_change,
    read_traces,
    response_evidence,
)
from nextshot.models.space import sobol

RECENT = 16  # at least so many of the latest shots speak of latent changes
SETTLE_EVERY = 8  # older ones join the archive's, this many at a time
TRACED = 6  # the latest shots whose traces are read
POOL = 4096
CARRIED = 48  # of the settled shots, the latest still weigh the hypotheses
CARRIED_WEIGHT = 0.6  # their likelihood leaves the residual out, so it is discounted
RENEWAL = 0.1  # the chance that the machine has changed again since them
HYPOTHESES = 512


@dataclass(frozen=True)
class Assumptions:
    """What the default optimizer assumes of a new campaign. Zero switches an ingredient off.

    Attributes:
        change_chance: That a given control is shifted, and that it is scaled.
        jitter: How far off the prior is otherwise, in a new scenario, as a share of such a change.
        trust_spread: How far today's trust in the prior may be from the archive's.
        lookahead: The weight of what a shot teaches, for each shot that follows it.
    """

    change_chance: float = 0.22
    jitter: float = 0.2
    trust_spread: float = 0.2
    lookahead: float = 0.5


class Belief:
    """The posterior, as a function of the scenario, the observations and the seed alone."""

    def __init__(
        self,
        scenario: Scenario,
        earlier: Mapping[int, Scenario],
        assumptions: Assumptions,
        seed: int,
    ) -> None:
        self.scenario, self.earlier = scenario, earlier
        self.observations: list[Observation] = []
        self.warnings: list[str] = []
        self.plasma_change: Changes | None = None
        scales = split_scales(scenario.hyperparameters)
        self._residual = Residual(scenario.kernel, scales)
        self._trust = scenario.hyperparameters["trust"]
        # The longer the history, the more of the model's error the residual has already learned.
        jitter = assumptions.jitter / (1 + len(scenario.history) / 10) ** 0.25
        doubts = torch.special.ndtri(sobol(POOL, 1, seed + 1)[:, 0].clamp(1e-3, 1 - 1e-3))
        self._pool = Hypotheses(
            Changes.draw(scenario.device, POOL, assumptions.change_chance, jitter, seed),
            (self._trust + assumptions.trust_spread * doubts).clamp(min=0),
        )[: POOL if scenario.emulator else 1]
        self._readings: dict[int, Reading | None] = {}
        self._weighed: tuple[list[int], Tensor, Changes] | None = None
        self._settled: tuple[int, Background, Tensor | None] | None = None
        self._posterior: tuple[int, Posterior] | None = None

    @property
    def posterior(self) -> Posterior:
        """After every observation; or, if that fit fails, after as many as can be fitted."""
        total = len(self.observations)
        if self._posterior is None or self._posterior[0] != total:
            self._posterior = total, self._last_good_fit(total)
        return self._posterior[1]

    def _last_good_fit(self, total: int) -> Posterior:
        self.warnings = []
        for count in range(total, 0, -1):
            try:
                return self._fit(count)
            except (ArithmeticError, torch.linalg.LinAlgError) as error:
                left_out = ", ".join(str(o.shot) for o in self.observations[count - 1 :])
                self.warnings = [
                    f"The GP's fit failed ({error}), so this advice comes from the last good fit, "
                    f"without shot {left_out}. Check that record."
                ]
        return self._fit(0)

    def _fit(self, count: int) -> Posterior:
        scenario = self.scenario
        settled = max(0, count - RECENT) // SETTLE_EVERY * SETTLE_EVERY
        if self._settled is None or self._settled[0] != settled:
            self._settled = settled, *self._settle(self.observations[:settled])
        _, background, carried = self._settled
        recent = self.observations[settled:count]
        hypotheses = self._hypotheses(range(settled, count), carried)
        priors = [self._prior(observation) for observation in recent]
        return Posterior(scenario.device, scenario.prior, background, hypotheses, recent, priors)

    def _prior(self, observation: Observation) -> Prior:
        if observation.reference is not None and observation.reference in self.earlier:
            return self.earlier[observation.reference].prior
        return self.scenario.prior

    def _terms(self, hypotheses: Hypotheses, shots: list[Observation]) -> tuple[Tensor, ...]:
        return hypotheses.terms(self.scenario.device, shots, [*map(self._prior, shots)])

    def _settle(self, older: list[Observation]) -> tuple[Background, Tensor | None]:
        """Condition the residual on the archive's shots and the campaign's older ones.

        Those are taken under the hypothesis that suits them best. Their (hypothesis,) log weights
        on the pool are returned too.
        """
        scenario, prior = self.scenario, self.scenario.prior
        older, carried, best = older[-MAX_HISTORY:], None, self._pool[:1]
        if older:
            some = self._pool[: 2 * HYPOTHESES]
            exposure, at_onsets, events = self._terms(some, older[-CARRIED:])
            # A gamma-distributed level, shared by these shots, integrates out in closed form.
            evidence = at_onsets.sum(1) - (2 + events.sum()) * (2 + exposure.sum(1)).log()
            weights = (CARRIED_WEIGHT * evidence).softmax(0)
            carried = ((1 - RENEWAL) * weights + RENEWAL / len(weights)).log()
            best = some[weights.argmax()[None]]
        exposure, _, events = self._terms(best, older)

        first = max(0, len(scenario.history) + len(older) - MAX_HISTORY)
        history = scenario.history[first:]
        outcomes = Outcomes.of(prior, history)
        contrast = scenario.history_log_rates[first:] - scenario.typical
        archived, _ = outcomes.terms(prior.baseline + self._trust * contrast)
        background = Background(
            self._residual,
            Sites.of(scenario.device, history + older),
            torch.cat([archived, exposure[0]]),
            torch.cat([outcomes.events, events]),
        )
        return background, carried

    def _hypotheses(self, recent: range, carried: Tensor | None) -> Hypotheses:
        """Draws from the pool, given the recent shots' traces or else the older shots' outcomes."""
        rollouts, emulator, pool = self.scenario.rollouts, self.scenario.emulator, self._pool
        self.plasma_change = None
        if rollouts and emulator and (readings := self._read(rollouts, recent)):
            evidence, self.plasma_change = self._weigh(rollouts, emulator, readings)
            drawn = Hypotheses(
                pool.changes[resample(evidence, HYPOTHESES)], pool.trust[:HYPOTHESES]
            )
            return drawn.then(self.plasma_change)
        if carried is None or emulator is None:
            return pool[:HYPOTHESES]
        return pool[resample(carried, HYPOTHESES // 2)]

    def _weigh(
        self, rollouts: Rollouts, emulator: Emulator, readings: dict[int, Reading]
    ) -> tuple[Tensor, Changes]:
        """The (hypothesis,) evidence and the plasma's change, kept until other traces come."""
        if self._weighed is None or self._weighed[0] != list(readings):
            read, changes = list(readings.values()), self._pool.changes
            self._weighed = (
                list(readings),
                response_evidence(emulator, rollouts.model.scatter.cpu(), read, changes),
                plasma_change(rollouts, emulator, read, changes[:HYPOTHESES]),
            )
        return self._weighed[1:]

    def _read(self, rollouts: Rollouts, recent: range) -> dict[int, Reading]:
        traced = [
            row
            for row in recent
            if (o := self.observations[row]).traces is not None
            and not (o.off_scenario or o.knots or o.reference in self.earlier)
        ][-TRACED:]
        for row in set(traced) - self._readings.keys():
            self._readings[row] = read_traces(rollouts, self.observations[row])
        return {row: reading for row in traced if (reading := self._readings[row])}
