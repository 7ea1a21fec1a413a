"""Keeping the slow model up to date as a campaign's shots come in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from nextshot.models.observation import Observation
from nextshot.models.slow.changes import Changes
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.echo import Echo, Echoes
from nextshot.models.slow.gp.kernel import Inputs
from nextshot.models.slow.gp.posterior import Background, Paths, Posterior
from nextshot.models.slow.scenario import MAX_HISTORY, Scenario
from nextshot.models.slow.spells import Spells, heated_span, out_of_sample
from nextshot.models.slow.surface import Surface
from nextshot.models.slow.tracking import changepoints
from nextshot.models.slow.tracking.evidence import Evidence
from nextshot.models.slow.tracking.told import Hint, with_hints
from nextshot.models.slow.tracking.trace_evidence import read_surprise
from nextshot.models.space import as_points, setting_ranges

RECENT = 16  # at least so many of the latest shots are weighed jointly with the GP
SETTLE_EVERY = 8  # older ones join the archive's, this many at a time
CARRIED = 48  # the archive's latest shots, through which a change is followed into the campaign
PATHS = 384


@dataclass(frozen=True)
class _Shot:
    """A shot under its own reference, with its (hypothesis,) log likelihoods."""

    surface: Surface
    spells: Spells
    outcome: Tensor
    traces: Tensor

    def terms(self, changes: Changes) -> tuple[Tensor, Tensor]:
        """(change, spell) its exposure, and its log hazard at the onset."""
        log_rates = self.surface.log_rates(changes[:, None], self.spells.points)
        return self.spells.outcomes.terms(log_rates.double())


class Belief:
    """The posterior, as a function of the scenario, the observations and the seed alone."""

    def __init__(
        self,
        scenario: Scenario,
        earlier: Mapping[int, Scenario],
        assumptions: Assumptions,
        seed: int,
    ) -> None:
        self.scenario, self.earlier, self.assumed, self.seed = scenario, earlier, assumptions, seed
        self.observations: list[Observation] = []
        self.hints: Sequence[Hint] = []
        self.warnings: list[str] = []
        self.archived = archived = scenario.archived
        self.evidence = Evidence(archived, scenario.trace_model, assumptions, seed)
        self._standing = archived.standing_errors(PATHS, assumptions, seed)
        self._carried = scenario.history[-CARRIED:]
        # With no prior and no shots to go by, there is nothing that could change.
        informed = scenario.emulator is not None or archived.surface.learned is not None
        rate = scenario.hyperparameters.get("change_chance", assumptions.change_chance)
        self._rate = rate if informed and assumptions.change_chance else 0.0
        self._shot = cache(self._weigh)
        self._settled: tuple[int, Background, Tensor] | None = None
        self._posteriors: dict[tuple[int, bool], Posterior] = {}

    def hear(self, hints: Sequence[Hint]) -> None:
        """These take the place of any earlier hints."""
        if hints != self.hints:
            self.hints, self._settled, self._posteriors = hints, None, {}

    def _hinted(self) -> list[tuple[int, Tensor]]:
        """Each hint's row among the observations, and its (hypothesis,) log likelihood."""
        if not self.hints:
            return []
        device, past = self.scenario.device, [seen.settings for seen in self._carried]
        usual = as_points(device, past) if past else setting_ranges(device)
        return [
            (
                sum(seen.shot < hint.since for seen in self.observations),
                hint.log_likelihood(device, self.evidence.pool, usual.quantile(0.5, dim=0)),
            )
            for hint in self.hints
        ]

    def posterior(self, day: str | None) -> Posterior:
        """For a shot on that day, after every observation; or after as many as can be fitted."""
        seen = self.observations
        key = len(seen), not seen or day not in (None, seen[-1].day or day)
        if key not in self._posteriors:
            self._posteriors = {key: self._last_good_fit(*key)}
        return self._posteriors[key]

    def _last_good_fit(self, total: int, after_night: bool) -> Posterior:
        self.warnings = []
        for count in range(total, -1, -1):
            try:
                posterior = self._fit(count, after_night)
                break
            except (ArithmeticError, torch.linalg.LinAlgError) as error:
                if not count:
                    raise
                left_out = ", ".join(str(o.shot) for o in self.observations[count - 1 :])
                self.warnings = [
                    f"The GP's fit failed ({error}), so this advice comes from the last good fit, "
                    f"without shot {left_out}. Check that record."
                ]
        if not posterior.converged:
            self.warnings.append(
                "The GP's fit did not converge, so its chances are rough. Check the latest records."
            )
        return posterior

    def _fit(self, count: int, after_night: bool) -> Posterior:
        settled = max(0, count - RECENT) // SETTLE_EVERY * SETTLE_EVERY
        if self._settled is None or self._settled[0] != settled:
            self._settled = settled, *self._settle(settled)
        _, background, start = self._settled
        paths = self._paths(start, range(settled, count), after_night)
        scenario, echoes = self.scenario, None
        if echo := scenario.hyperparameters.get("echo"):
            past = self._carried + self.observations[:count]
            echoes = Echoes(scenario.device, Echo(**echo), past, scenario.start)
        window = heated_span(scenario.edges, scenario.heating_window)
        return Posterior(self.archived.surface, background, paths, window, echoes)

    def _paths(self, start: Tensor, recent: range, after_night: bool) -> Paths:
        """Drawn by the hidden Markov model, with weights that swap its outcomes for the GP's."""
        pool, shots = self.evidence.pool, [self._shot(row) for row in recent]
        nights = torch.cat([self._nights(recent.stop)[recent.start :], torch.tensor([after_night])])
        chances = changepoints.change_chances(nights, self._rate, self.assumed)
        blind = recent and not any(self.observations[row].traces for row in recent)
        readiness = self.assumed.blind_readiness if blind else self.assumed.readiness
        readiness = max(self._rate, readiness) if self._rate else 0.0
        ready = changepoints.change_chances(nights, readiness, self.assumed)
        likelihoods = torch.stack([*(s.outcome + s.traces for s in shots), 0 * pool.chances])
        steps = range(recent.start, recent.stop + 1)
        chances, likelihoods = with_hints(self._hinted(), steps, chances, likelihoods)
        states, log_beliefs = changepoints.sample_paths(
            start, pool.chances, chances, likelihoods, ready.maximum(chances), PATHS, self.seed
        )
        exposures, log_weights = [torch.zeros(PATHS, 0)], torch.zeros(PATHS, dtype=torch.float64)
        for shot, state in zip(shots, states.T, strict=False):
            exposure, at_onsets = shot.terms(pool.changes[state].then(self._standing))
            exposures.append(exposure)
            log_weights += at_onsets.sum(1) - shot.outcome[state]
        return Paths(
            now=pool.changes[states[:, -1]].then(self._standing),
            kinds=pool.kinds[states[:, -1]],
            inputs=Inputs.joined(
                [self.archived.spells.inputs[:0], *(s.spells.inputs for s in shots)]
            ),
            exposure=torch.cat(exposures, 1).double(),
            events=torch.cat([torch.zeros(0), *(s.spells.outcomes.events for s in shots)]).double(),
            log_weights=log_weights,
            log_beliefs=log_beliefs,
        )

    def _settle(self, count: int) -> tuple[Background, Tensor]:
        """The residual after the archive's shots and the campaign's first, and the belief then.

        Each is taken under the likeliest state of the machine at its time.
        """
        pool, archived, rows = self.evidence.pool, self.archived, range(-len(self._carried), count)
        start = pool.unchanged
        if not rows:
            return archived.background, start
        shots = [self._shot(row) for row in rows]
        # A campaign that is opened again loads only its latest traces, and must agree with this.
        likelihoods = [
            shot.outcome + shot.traces * (row < 0 or row >= count - SETTLE_EVERY)
            for row, shot in zip(rows, shots, strict=True)
        ]
        nights = torch.cat(
            [changepoints.nights([o.day for o in self._carried]), self._nights(count)]
        )
        chances = changepoints.change_chances(nights, self._rate, self.assumed)
        chances, weighed = with_hints(self._hinted(), rows, chances, torch.stack(likelihoods))
        beliefs, _ = changepoints.forward(start, pool.chances, chances, weighed)
        path = changepoints.likeliest_path(beliefs, pool.chances, chances)
        if not count and not path.any():
            return archived.background, beliefs[-1]

        exposures, parts = [archived.exposure.clone()], [archived.spells]
        for row, shot, state in zip(rows, shots, path.tolist(), strict=True):
            if row >= 0:
                exposures.append(shot.terms(pool.changes[[state]])[0][0])
                parts.append(shot.spells)
            elif state:
                usual, changed = shot.terms(pool.changes[[0, state]])[0]
                own = archived.spells.shots == len(self.scenario.history) + row
                exposures[0][own] *= changed / usual.clamp(min=1e-12)
        latest = slice(-MAX_HISTORY, None)
        background = Background(
            archived.background.residual,
            Inputs.joined([part.inputs for part in parts])[latest],
            torch.cat(exposures)[latest],
            torch.cat([part.outcomes.events for part in parts])[latest],
        )
        return background, beliefs[-1]

    def _nights(self, count: int) -> Tensor:
        return changepoints.nights([seen.day for seen in self.observations[:count]])

    def _weigh(self, row: int) -> _Shot:
        """Negative rows are the archive's latest shots."""
        scenario, surface = self.scenario, self.archived.surface
        seen = self._carried[row] if row < 0 else self.observations[row]
        own = self.earlier.get(seen.reference) if seen.reference is not None else None
        if own is not None:
            surface = replace(surface, prior=own.prior)
        spells = Spells.of(scenario.device, surface.prior, [seen], (own or scenario).heating_window)
        if row >= 0 and (rollouts := (own or scenario).rollouts) is not None:
            spells = out_of_sample(rollouts, spells, seen.shot, float(surface.trust))
        surprise = None
        if row < 0 and scenario.trace_model is not None:
            surprise = scenario.trace_model.archived(seen.shot)
        elif scenario.rollouts is not None and own is None and not seen.off_scenario:
            surprise = read_surprise(scenario.rollouts, seen)
        outcome = self.evidence.of_outcome(surface, spells) * (not seen.off_scenario)
        return _Shot(surface, spells, outcome, self.evidence.of_traces(surprise, spells))
