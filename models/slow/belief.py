"""Keeping the slow model up to date as a campaign's shots come in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from math import inf
from operator import attrgetter

import torch
from torch import Tensor

from nextshot.models.observation import Observation, Told
from nextshot.models.slow.archived import Archived, sample_particles
from nextshot.models.slow.changes import Changes
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.gp.kernel import Inputs
from nextshot.models.slow.gp.posterior import Paths, Posterior
from nextshot.models.slow.mean import Mean, Particles
from nextshot.models.slow.scenario import MAX_HISTORY, Scenario
from nextshot.models.slow.scenario.building import MAX_FITTED
from nextshot.models.slow.spells import Spells
from nextshot.models.slow.tracking import evidence
from nextshot.models.slow.tracking.changepoints import Step, sample_paths
from nextshot.models.slow.tracking.hypotheses import Hypotheses, Kind
from nextshot.models.slow.tracking.told import CHANCES, rebased
from nextshot.models.space import as_points, as_settings

CARRIED = 24  # the archive's latest shots, through which a change is followed into the campaign
RECENT, BLOCK = 24, 8  # so many of the latest shots, and up to 7 more, are weighed with traces
FOLLOWED = 48  # before those, through whose outcomes a change is followed
CHANGED_BEFORE = 0.5  # the chance that it came earlier still in the campaign, and has lasted
PATHS = 384
CLEAR = 0.9  # the chance from which a change is reported, and later ones come on top of it


@dataclass(frozen=True)
class Today:
    """Equally likely hypotheses about the coming shot.

    Attributes:
        particles, states: (hypothesis,) the GP's mean, and the state of the machine.
        believed: The mean of those states. The GP sees settings as they act under it.
    """

    particles: Particles
    states: Hypotheses
    believed: Changes
    posterior: Posterior


@dataclass(frozen=True)
class _Row:
    """A shot, under its own reference, and what it made of the belief about the machine."""

    spells: Spells
    mean: Mean
    pool: Hypotheses
    step: Step
    of_outcome: Tensor
    is_archived: bool

    def changes(self, states: Tensor) -> Changes:
        """(path, spell) for (path,) indices into the pool."""
        return self.pool.changes[states[:, None].expand(-1, len(self.spells))]


class Belief:
    """The posterior, as a function of the scenario, the shots, what was told and the seed alone."""

    def __init__(
        self, scenario: Scenario, earlier: Mapping[int, Scenario], assumed: Assumptions, seed: int
    ) -> None:
        self.scenario = scenario.assuming(assumed)
        self.earlier: dict[int | None, Scenario] = dict(earlier.items())
        self.assumed, self.seed = assumed, seed
        self.observations: list[Observation] = []
        self.told: Sequence[Told] = []
        self.warnings: list[str] = []
        self._single = Hypotheses.draw(scenario.device, scenario.trace_model, assumed, seed)
        # With no prior to go by, there is nothing that could change.
        self._rate = assumed.change_chance * bool(scenario.emulator or scenario.modes)
        self._archived, self._settled = lru_cache(1)(self._archive), lru_cache(1)(self._settle)
        self._rows: list[_Row] = []
        self._basis: object = None
        self._counted: tuple[_Row | None, Tensor] = None, torch.zeros(0)
        self._today: dict[object, Today] = {}

    @property
    def past(self) -> list[Observation]:
        """Every shot in order, archived or recorded."""
        return sorted([*self.scenario.history, *self.observations], key=attrgetter("shot"))

    def today(self, day: str | None) -> Today:
        """For a shot on that day, after every observation; or after as many as can be fitted."""
        past = self.past
        after_night = not self.observations or day not in (None, past[-1].day or day)
        if (key := (len(past), after_night, *self.told)) not in self._today:
            self._today = {key: self._last_good_fit(past, after_night)}
        return self._today[key]

    def _last_good_fit(self, past: list[Observation], after_night: bool) -> Today:
        last = max((seen.shot for seen in self.scenario.history), default=-inf)
        archived = sum(seen.shot <= last for seen in past)
        self.warnings = []
        for count in range(len(past), -1, -1):
            try:
                today = self._fit(past[:count], archived, after_night)
                break
            except (ArithmeticError, torch.linalg.LinAlgError) as error:
                if count == archived:
                    raise
                left_out = ", ".join(str(seen.shot) for seen in past[count - 1 :])
                self.warnings = [
                    f"The GP's fit failed ({error}), so this advice comes from the last good fit, "
                    f"without shot {left_out}. Check that record."
                ]
        if not today.posterior.converged:
            self.warnings.append(
                "The GP's fit did not converge, so its chances are rough. Check the latest records."
            )
        return today

    def _fit(self, past: list[Observation], count: int, after_night: bool) -> Today:
        """Paths are drawn by the hidden Markov model, whose outcomes are swapped for the GP's.

        The first `count` shots are the archive's, or older than its last.
        """
        first = recent = max(count - CARRIED * bool(self._rate), 0)
        archived = self._archived(first)
        if older := max(len(past) - count - RECENT, 0) // BLOCK * BLOCK:
            recent = count + older
        first = max(first, recent - FOLLOWED)
        rows = self._filtered(past, first, max(recent, count), archived)
        if older:
            basis = *self.told, *(seen.shot for seen in past[: recent + RECENT])
            archived = self._settled(count, first, recent, basis)
        pool, step = self._advance(rows, past, inf, after_night)
        states = sample_paths([*(row.step for row in rows), step], PATHS, self.seed)
        particles = archived.spread(PATHS)
        rows, states = rows[recent - first :], states[recent - first :]
        paths = self._paths(archived, rows, particles, states)
        # The particles were drawn given the archive's latest too, which must not count twice.
        if carried := [row for row in rows if row.is_archived]:
            if self._counted[0] is not carried[-1]:
                usual = self._paths(archived, carried, torch.arange(len(archived.particles)), None)
                self._counted = carried[-1], Posterior(archived.background, usual).log_weights
            paths = replace(paths, log_weights=paths.log_weights - self._counted[1][particles])
        posterior = Posterior(archived.background, paths)
        kept, believed = posterior.kept, pool.changes[states[-1]].mean()
        return Today(
            archived.particles[particles[kept]], pool[states[-1, kept]], believed, posterior
        )

    def _paths(
        self, archived: Archived, rows: list[_Row], particles: Tensor, states: Tensor | None
    ) -> Paths:
        """Under (row, path) `states` of the machine, or else on the usual one."""
        log_weights = torch.zeros(len(particles), dtype=torch.float64)
        inputs, exposures = [archived.spells.inputs[:0]], [log_weights[:, None][:, :0]]
        events = [archived.spells.outcomes.events[:0]]
        for mean, group in groupby(range(len(rows)), lambda number: rows[number].mean):
            numbers = list(group)
            spells = Spells.joined([rows[number].spells for number in numbers])
            changes, acting = None, spells.points
            if states is not None:
                changes = Changes.joined([rows[n].changes(states[n]) for n in numbers], axis=1)
                acting = changes.mean().apply(self.scenario.device, acting)
                log_weights -= sum(rows[n].of_outcome[states[n]] for n in numbers)
            usual = mean is archived.particles.mean
            own = archived.particles if usual else mean.particles(archived.draws)
            exposure, at_onsets = spells.terms(own[particles], changes)
            log_weights += at_onsets.sum(1)
            inputs.append(spells.inputs.at(self.scenario.device, acting))
            exposures.append(exposure)
            events.append(spells.outcomes.events)
        return Paths(
            particles,
            Inputs.joined(inputs),
            torch.cat(exposures, 1),
            torch.cat(events),
            log_weights,
        )

    def _archive(self, count: int) -> Archived:
        return self.scenario.archived(self.past[:count])

    def _settle(self, count: int, first: int, recent: int, _basis: object) -> Archived:
        """With the campaign's older shots, at the settings that they seem to have had."""
        scenario, device, shots = self.scenario, self.scenario.device, self.past[:recent]
        rows = self._rows[: recent - first + RECENT]
        states = sample_paths([row.step for row in rows], PATHS, self.seed)
        believed = [
            row.pool.changes[state].median() for row, state in zip(rows, states, strict=True)
        ]
        for index in range(count, recent):
            seen, changes = shots[index], believed[max(index - first, 0)]
            logged = as_points(device, [seen.settings])[0]
            acting = as_settings(device, changes.apply(device, logged))
            earlier = self.earlier.get(seen.reference)
            reference = earlier.reference if earlier else None
            left = seen.off_scenario or bool(reference and scenario.departures(reference.info))
            shots[index] = replace(seen, settings=acting, knots=(), off_scenario=left)
        start = scenario.draws if count > recent - count else None
        draws = sample_particles(
            scenario.residual, scenario.spells(shots[-MAX_FITTED:]), self.seed, start
        )
        return Archived(scenario.residual, scenario.spells(shots[-MAX_HISTORY:]), draws)

    def _filtered(
        self, past: list[Observation], first: int, recent: int, archived: Archived
    ) -> list[_Row]:
        """A row for each shot from the `first`, with traces from the `recent` one on."""
        shots = [seen.shot for seen in past[first:]]
        if self._basis != (recent, self.told, shots[: len(self._rows)]):
            self._rows = []
        for index in range(first + len(self._rows), len(past)):
            # A campaign that is opened again loads only its latest traces, and must agree.
            seen = replace(past[index], traces=None) if index < recent else past[index]
            self._rows.append(self._weigh(archived, past[:index], seen))
            self._basis = recent, self.told, shots[: len(self._rows)]
        return self._rows

    def _advance(
        self,
        rows: list[_Row],
        past: list[Observation],
        shot: float,
        after_night: bool,
        reference: int | None = None,
    ) -> tuple[Hypotheses, Step]:
        """The pool for the shot that follows, and its step as long as nothing is seen of it."""
        pool, ancestors = rows[-1].pool if rows else self._single, None
        belief = rows[-1].step.after if rows else (pool.kinds == Kind.USUAL).double()
        told = [t for t in self.told if (past[-1].shot if rows else -inf) < t.since <= shot]
        offsets = [each for each in told if each.setting is not None]
        if rows and past[-1].reference != reference and (heating := self.scenario.device.heating):
            # Another scenario's surface is as its reference has it, or as was last told of it.
            unmoved = Told(about="q2", since=past[-1].shot, setting=heating.center)
            said = [t for t in self.told if t.about == "q2" and t.setting and t.since <= shot]
            offsets.insert(0, said[-1] if said and reference is None else unmoved)
        if offsets or (after_night and belief[pool.kinds != Kind.USUAL].sum() > CLEAR):
            device, usual = self.scenario.device, self.scenario.mean.centre
            if past:
                usual = (
                    as_points(device, [seen.settings for seen in past[-BLOCK:]]).median(0).values
                )
            pool, belief, ancestors = rebased(
                self.scenario, self._single, pool, belief, offsets, usual
            )
        chance = self._rate * (1 if after_night else self.assumed.midday_share)
        if not rows and self._rate and any(s.shot < shot for s in self.observations):
            chance = CHANGED_BEFORE
        chance = [chance, *(CHANCES[each.about] for each in told if each.about in CHANCES)][-1]
        return pool, Step(belief, pool.chances, chance, 0 * belief, ancestors)

    def _weigh(self, archived: Archived, before: list[Observation], seen: Observation) -> _Row:
        """A campaign's first shot, like any on a new day, comes after a night."""
        scenario, particles, rows = self.scenario, archived.particles, self._rows
        is_archived = any(seen.shot == past.shot for past in scenario.history[-CARRIED:])
        after_night = not rows or seen.day != before[-1].day or rows[-1].is_archived != is_archived
        pool, step = self._advance(rows, before, seen.shot, after_night, seen.reference)
        if seen.reference in self.earlier:
            scenario = self.earlier[seen.reference].assuming(self.assumed)
            if scenario.mean.dimensions == archived.draws.shape[1]:
                particles = scenario.mean.particles(archived.draws)
        spells = scenario.spells([seen], before)
        surprise = evidence.surprise_of(scenario, seen, is_archived=is_archived)
        outcome = evidence.of_outcome(pool, archived, particles, spells) * (not seen.off_scenario)
        traces = evidence.of_traces(pool, scenario, spells, surprise, self.assumed)
        step = replace(step, log_likelihood=outcome + traces)
        return _Row(spells, particles.mean, pool, step, outcome, is_archived)
