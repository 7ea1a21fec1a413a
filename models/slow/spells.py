"""A shot as spells of steady settings, so that heating counts only while it is on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.schema import Span
from nextshot.models.observation import Knots, Observation
from nextshot.models.prior.emulator import Prior
from nextshot.models.prior.rollouts import Rollouts
from nextshot.models.slow.batch import Batch
from nextshot.models.slow.changes import Changes
from nextshot.models.slow.gp.kernel import REMEMBERED, Inputs, precedents
from nextshot.models.slow.gp.likelihood import Outcomes
from nextshot.models.slow.mean import Particles
from nextshot.models.space import as_points, canonical

MOVING_SPELLS = 5  # stand for controls that move
MAX_LOG_FACTOR = 1.5  # beyond this, a rollout of unusual trajectories is a guess
SLACK = 0.25  # of a bin: a spell at either end that is shorter than this isn't told apart


@dataclass(frozen=True)
class Spell:
    """From `begin` to `end`, in s; the first and last of a shot have no bound."""

    begin: float
    end: float
    settings: Mapping[str, float]
    heated: bool


def heated_span(edges: np.ndarray, window: Span | None) -> Span | None:
    """The window, with no bound where it reaches an end of the bins; None if it reaches both."""
    slack = SLACK * (edges[1] - edges[0])
    on, off = window or (-np.inf, np.inf)
    span = on if on > edges[0] + slack else -np.inf, off if off < edges[-1] - slack else np.inf
    return span if np.isfinite(span).any() else None


def divide(
    device: Device,
    edges: np.ndarray,
    settings: Mapping[str, float],
    knots: Knots,
    window: Span | None,
) -> list[Spell]:
    """A whole shot's spells, in order. Without a `window`, any heating is on throughout."""
    heating = device.heating
    window = heated_span(edges, window) if heating and settings[heating.power] > 0 else None
    steady = np.linspace(edges[0], edges[-1], 1 + (MOVING_SPELLS if knots else 1))
    times = np.union1d(steady, np.clip(window or [], edges[0], edges[-1]))
    spells = []
    for begin, end in pairwise(times):
        middle, held = (begin + end) / 2, dict(settings)
        for name in knots[0][1] if knots else ():
            path = [t for t, _ in knots], [at[name] for _, at in knots]
            held[name] = float(np.interp(middle, *path))
        heated = window is None or window[0] < middle < window[1]
        if heating and not heated:
            held[heating.power] = 0.0
        spells.append(Spell(float(begin), float(end), held, heated))
    spells[0] = replace(spells[0], begin=-np.inf)
    spells[-1] = replace(spells[-1], end=np.inf)
    return spells


def trajectory_factors(
    rollouts: Rollouts, actuators: Mapping[str, np.ndarray], spells: Sequence[Spell]
) -> Tensor:
    """(spell, bin) how much riskier the model finds the real actuators than each steady spell.

    Spells without heating, and bins that a spell only partly fills, stay as they are.
    """
    device, edges = rollouts.model.device, rollouts.edges
    points = as_points(device, [spell.settings for spell in spells]).numpy()
    log_factors = rollouts.against_steady(actuators, points).clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR)
    slack, heating = SLACK * (edges[1] - edges[0]), device.heating
    counted = [
        (edges[:-1] > spell.begin - slack)
        & (edges[1:] < spell.end + slack)
        & (heating is None or spell.settings[heating.power] > 0)
        for spell in spells
    ]
    return torch.from_numpy(log_factors * counted).double().exp()


@dataclass(frozen=True)
class Spells(Batch):
    """The spells that some shots lived through.

    Attributes:
        shots: (spell,) the index of each one's shot.
        points: (spell, setting).
        heated: (spell,) false outside the shot's heating window.
        endings: (spell,) the index among the device's of its shot's ending; −1 if unknown.
        departures: (spell, bin) from the ensemble's log hazard to that of a member that never saw
            the shot. A model half expects the outcomes that it was trained on.
    """

    shots: Tensor
    points: Tensor
    heated: Tensor
    inputs: Inputs
    outcomes: Outcomes
    endings: Tensor
    departures: Tensor

    @classmethod
    def of(
        cls,
        device: Device,
        prior: Prior,
        observations: Sequence[Observation],
        window: Span | None,
        earlier: Sequence[Observation] = (),
    ) -> "Spells":
        """`window` serves for shots that don't state their own. `earlier` ones came just before."""
        shots, spells, parts, before = [], [], [], []
        past = list(earlier[-len(REMEMBERED) :])
        for index, seen in enumerate(observations):
            own = seen.heating_window or window
            for spell in divide(device, prior.edges, seen.settings, seen.knots, own):
                if spell.begin < seen.time:
                    time, event = min(seen.time, spell.end), seen.event and seen.time <= spell.end
                    parts.append(replace(seen, settings=spell.settings, time=time, event=event))
                    shots.append(index)
                    spells.append(spell)
                    before.append(precedents(device, past, seen.shot, seen.day))
            past.append(seen)
        numbers: dict[str | None, int] = {key: n for n, key in enumerate(device.endings)}
        return cls(
            torch.tensor(shots, dtype=torch.long),
            canonical(device, as_points(device, [part.settings for part in parts])),
            torch.tensor([spell.heated for spell in spells], dtype=torch.bool),
            Inputs.of(device, parts, before),
            Outcomes.of(prior, parts, [spell.begin for spell in spells]),
            torch.tensor([numbers.get(part.ending, -1) for part in parts], dtype=torch.long),
            torch.zeros(len(parts), len(prior.typical), dtype=torch.float64),
        )

    def log_rates(self, particles: Particles, changes: Changes | None = None) -> Tensor:
        """(particle, spell, mode, bin) as in `Particles.log_rates`."""
        observational = self.inputs.observational.bool()
        return particles.log_rates(self.points, changes, observational, self.departures)

    def terms(self, particles: Particles, changes: Changes | None = None) -> tuple[Tensor, Tensor]:
        """(particle, spell) the expected onsets, and the log hazard of the mode that came."""
        log_rates, outcomes = self.log_rates(particles, changes), self.outcomes
        exposure = (log_rates.exp() * outcomes.exposed[:, None].float()).sum((2, 3))
        at_onsets = (log_rates * outcomes.onsets[:, None].float()).sum(3)
        keys = list(particles.mean.device.endings)
        modes = self.endings.new_tensor([keys.index(mode.ending) for mode in particles.mean.modes])
        if len(modes) > 1:
            came = self.endings[:, None] == modes
            at_onsets = at_onsets.masked_fill(came.any(1, keepdim=True) & ~came, -torch.inf)
        return exposure.double(), at_onsets.logsumexp(2) * outcomes.events
