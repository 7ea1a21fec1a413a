"""Drawn plants with more than one ending. As on the others, the traces show no mode."""

from typing import Any

import numpy as np
from scipy.special import expit

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import DISRUPTION
from nextshot.sim.plants.drawn.beam import DEVICE, FLOOR, TIMES, BeamPhysics
from nextshot.sim.plants.hazard_plant import Conditions

INNER = np.sqrt(0.4 / 0.9)  # the radius of q=3/2 over that of q=2, in the drawn q profile


def _device(endings: dict[str, Any]) -> Device:
    event = {"name": DEVICE.event.name, "key": "tearing"}
    return Device.model_validate(DEVICE.model_dump() | {"event": event, "other_endings": endings})


class TwoModePhysics(BeamPhysics):
    """A 3/2 mode comes independently, further in, so a broad beam must serve both surfaces."""

    name = "two-modes"
    device = _device({"tearing-3/2": {"name": "3/2 mode", "surface": {"level": 1.5}}})

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        random = np.random.default_rng((11, seed))
        self.offset, self.second, self.braking = self.offset / 3, 0.0, self.braking / 2
        self.efficiency, self.inner_rate = random.uniform(1.0, 1.5), random.uniform(0.3, 0.6)

    def hazard(self, conditions: Conditions) -> np.ndarray:
        power = conditions.settings["ech_power"] * conditions.is_heated(TIMES)
        landing = self._landing(conditions, INNER * self._surface(conditions))
        log_ratio = self.slope * (conditions.settings["beta_n"] - 3)
        log_ratio += self.depth * np.expm1(-self.efficiency * power * landing)
        inner = FLOOR / 2 + self.inner_rate * np.exp(log_ratio)
        return np.stack([super().hazard(conditions), inner])


class DisruptivePhysics(BeamPhysics):
    """A quarter of shots tear whatever is done. Power brakes the rotation, so more of them lock."""

    name = "disruptive"
    device = _device({"locked": {"name": "locked mode"}, DISRUPTION: {"name": "disruption"}})

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        random = np.random.default_rng((12, seed))
        self.braking, self.efficiency = self.braking / 4, random.uniform(0.9, 1.3)
        self.locking_power, self.disrupting = random.uniform(1.4, 1.8), random.uniform(0.8, 0.95)

    def hazard(self, conditions: Conditions) -> np.ndarray:
        return super().hazard(conditions) + 0.06

    def sequels(self, conditions: Conditions) -> dict[str, float]:
        settings = conditions.settings
        locking = 3 * (settings["ech_power"] - self.locking_power) + settings["beta_n"] - 3
        return {"locked": float(expit(locking)), DISRUPTION: self.disrupting}


class RememberingPhysics(DisruptivePhysics):
    """The disruptive plant of the same seed, with a wall that a disruption spoils."""

    name, memory = "remembering", (1.2, 0.6, 0.3)
