"""Drawn plants on which the textbook, 2 MW in a narrow beam on q=2, is wrong."""

import numpy as np

from nextshot.sim.plants.drawn.beam import BeamPhysics
from nextshot.sim.plants.hazard_plant import Conditions


class ContraryPhysics(BeamPhysics):
    """The place that matters is 0.12 to 0.2 from q=2.

    On every third plant no place matters: a broad beam of the right power helps wherever it lands.
    """

    name = "contrary"

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        random, self.placeless = np.random.default_rng((8, seed)), seed % 3 == 2
        self.offset, self.second = random.choice([-1, 1]) * random.uniform(0.12, 0.2), 0.0
        self.best_width = random.uniform(0.08, 0.11)
        self.best_power = 2 + random.choice([-1, 1]) * random.uniform(0.6, 0.9)

    @property
    def off_q2(self) -> float:
        return np.inf if self.placeless else super().off_q2

    def _drive(self, conditions: Conditions, power: np.ndarray) -> np.ndarray:
        if not self.placeless:
            return super()._drive(conditions, power)
        width = np.log(conditions.settings["ech_width"] / self.best_width) / 0.3
        misfit = width**2 + (power / self.best_power - 1) ** 2 / 0.3**2
        return 3 * self.efficiency * np.exp(-0.5 * misfit)
