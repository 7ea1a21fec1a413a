"""Drawn plants with four to six plain controls, whose log hazard is a rough random function."""

import numpy as np
from scipy.stats import qmc

from nextshot.sim.plants.drawn.knobs import ELAPSED, FLOOR, SETTINGS, PlainPhysics
from nextshot.sim.plants.hazard_plant import Change, Conditions

FURTHER = {"gap": ("cm", (4.0, 14.0)), "shaping": ("1", (0.2, 0.8)), "pellets": ("Hz", (0.0, 40.0))}
WAVES = 256
USUAL_RATE, LEAST_RATE = 0.45, 0.012  # onsets a second, at the median and the best of Sobol points


class RoughPhysics(PlainPhysics):
    """A bowl plus a Matérn-3/2 sample. With an odd seed, the bowl's bottom is beyond the bounds."""

    name = "rough"

    def __init__(self, seed: int) -> None:
        random, size = np.random.default_rng((9, seed)), 4 + seed % 3
        super().__init__(seed, dict(list((SETTINGS | FURTHER).items())[: 1 + size]))
        uniform = random.uniform
        self.usual, self.bottom = uniform(0.4, 0.6, size), uniform(0.25, 0.75, size)
        if seed % 2:
            self.bottom[random.permutation(size)[:2]] = random.choice([-0.15, 1.15], 2)
        self.steepness = uniform(1, 4, size) / np.maximum(np.abs(self.bottom - 0.5), 0.25)
        # The spectrum of a Matérn-3/2 kernel is Student's t with three degrees of freedom.
        tails = np.sqrt(3 / random.chisquare(3, WAVES))
        self.waves = random.normal(size=(size, WAVES)) * tails / uniform(0.3, 0.7, (size, 1))
        self.phases, self.roughness = uniform(0, 2 * np.pi, WAVES), uniform(0.5, 0.9)
        heights = self._height(qmc.Sobol(size, rng=0).random(4096))
        self.median = np.median(heights)
        self.gain = np.log(USUAL_RATE / LEAST_RATE) / (self.median - heights.min())
        self.slope, self.ageing = uniform(1.0, 2.5), uniform(-1.0, 1.5)
        self._draw_probes(random)
        name, (low, high) = list(self.limits.items())[self.steepness.argmax()]
        moved = {name: random.choice([-1, 1]) * 0.25 * (high - low)}
        self.changes = {
            "offset": Change("shown", shift=moved),
            "hidden-place": Change("hidden", hidden_shift=moved),
        }

    def hazard(self, conditions: Conditions) -> np.ndarray:
        log_ratio = self.gain * (self._height(self._unit(conditions)) - self.median)
        log_ratio += self.slope * (conditions.settings["beta_n"] - 3) + 0.3 * conditions.level
        return FLOOR + USUAL_RATE * np.exp(min(log_ratio, 3) + self.ageing * ELAPSED)

    def _height(self, unit: np.ndarray) -> np.ndarray:
        """(...,) at (..., control) shares of the ranges."""
        ripples = np.cos(unit @ self.waves + self.phases).sum(-1) * np.sqrt(2 / WAVES)
        return (unit - self.bottom) ** 2 @ self.steepness + self.roughness * ripples
