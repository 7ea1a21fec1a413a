"""Drawn plants on which a beam must be aimed, though not always where the profiles say.

Some have more than one ending. On none of them do the traces show a mode.
"""

from typing import Any

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, ndtr

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import DISRUPTION
from nextshot.sim.plants.hazard_plant import END, START, Conditions
from nextshot.sim.plants.heated import HeatedPhysics, heated_device, heating_changes

DEVICE = heated_device(
    "Drawn tokamak",
    "beta_n",
    {
        "context": {"unit": "1", "range": (1.5, 4.2), "description": "normalised pressure target"},
        "states": {
            "beta_n": {"unit": "1"},
            "density": {"unit": "1e19 m^-3"},
            "rotation": {"unit": "kHz"},
            "te": {"unit": "keV", "profile": True, "components": 6},
            "q": {"unit": "1", "profile": True, "components": 3},
        },
    },
)
TIMES, RHO = DEVICE.times, DEVICE.rho
ELAPSED = (TIMES - (START + END) / 2) / (END - START)  # from −0.5 to 0.5 through flat-top
FLOOR = 0.012  # onsets a second that nothing prevents
INNER = np.sqrt(0.4 / 0.9)  # the radius of q=3/2 over that of q=2, in the drawn q profile


class BeamPhysics(HeatedPhysics):
    """log hazard = base + slope × (beta_n − 3) − depth × (1 − exp(−d)) + penalties.

    d is the power that lands on the place that matters, or on a weaker second one.
    """

    name, device, ip, ip_spread = "drawn", DEVICE, 1.0, 0.1

    def __init__(self, seed: int) -> None:
        self.seed, random = seed, np.random.default_rng((4, seed))
        uniform = random.uniform

        def sometimes(chance: float, low: float, high: float) -> float:
            return uniform(low, high) * (random.random() < chance)

        side = random.choice([-1, 1], 3)
        self.context = {"beta_n": (3.0, 0.25)}
        self.surface, self.creep = uniform(0.4, 0.52), uniform(0, 0.05)
        self.offset = side[0] * sometimes(0.7, 0.04, 0.09)  # of the place from q=2
        self.follows_q = 1.0 if random.random() < 0.7 else uniform(0.3, 0.7)
        self.power_pull = side[1] * sometimes(0.5, 0.01, 0.025)  # rho a MW
        self.pressure_pull = side[2] * sometimes(0.4, 0.02, 0.06)  # rho a unit of beta_n
        self.second, self.second_apart = sometimes(0.4, 0.25, 0.55), -side[0] * uniform(0.16, 0.24)
        self.size, self.efficiency = uniform(0.015, 0.035), uniform(0.5, 1.2)
        self.base, self.depth = np.log(uniform(0.6, 1.2)), uniform(4.2, 5.4)
        self.slope, self.ageing = uniform(1.0, 2.5), uniform(-1.0, 1.5)
        self.braking, self.too_narrow = sometimes(0.6, 0.5, 1.8), sometimes(0.4, 0.4, 1.2)
        self.usual_aim, self.response = uniform(0.38, 0.5), uniform(0.15, 0.4)
        quality = uniform(0.7, 1.5)
        errors = {"beta_n": 0.012, "density": 0.015, "rotation": 0.05, "te": 0.03, "q": 0.015}
        self.noise = {name: (quality * size, quality * size / 2) for name, size in errors.items()}
        self.changes = heating_changes(random)

    def states(self, conditions: Conditions) -> dict[str, np.ndarray]:
        settings, confinement = conditions.settings, np.exp(0.03 * conditions.scatter[1])
        power = lfilter([0.5], [1, -0.5], settings["ech_power"] * conditions.is_heated(TIMES))
        beta_n = settings["beta_n"] * (1 - 0.7 * np.exp(-TIMES / 0.25))
        density = (4.2 + 0.3 * conditions.level) / (1 + 0.03 * power) / confinement
        # Heat flows outward, so all inside the deposition warms.
        width = np.hypot(settings["ech_width"], 0.04)
        inside = np.mean([ndtr((aim - RHO) / width) for aim in _aims(conditions)], axis=0)
        background = np.outer(4.5 * beta_n / density, 0.1 + (1 - RHO**2) ** 1.5)
        return {
            "beta_n": beta_n,
            "density": density,
            "rotation": 12 * beta_n * confinement / (1 + 0.04 * power**2),
            "te": background + self.response * np.outer(power, inside),
            "q": 1.1 + 0.9 * (RHO / self._surface(conditions)[:, None]) ** 2,
        }

    @property
    def off_q2(self) -> float:
        """How far the place that matters is from q=2, in rho, at 2 MW and the usual beta_n."""
        return abs(self.offset + self.power_pull * 0.5)

    def hazard(self, conditions: Conditions) -> np.ndarray:
        settings = conditions.settings
        power = settings["ech_power"] * conditions.is_heated(TIMES)
        log_hazard = self.base + self.slope * (settings["beta_n"] - 3) + self.ageing * ELAPSED
        log_hazard -= self.depth * -np.expm1(-self._drive(conditions, power))
        log_hazard += self.braking * (power / 3) ** 3
        log_hazard += self.too_narrow * power / 3 * (0.03 / settings["ech_width"]) ** 2
        return FLOOR + np.exp(log_hazard)

    def _drive(self, conditions: Conditions, power: np.ndarray) -> np.ndarray:
        """(time,) d, under a (time,) power."""
        pressure = conditions.settings["beta_n"] - 3
        place = self.surface + self.follows_q * (self._surface(conditions) - self.surface)
        place += self.offset + self.power_pull * (power - 1.5) + self.pressure_pull * pressure
        second = self.second * self._landing(conditions, place + self.second_apart)
        return (self._landing(conditions, place) + second) * (self.efficiency * power)

    def _landing(self, conditions: Conditions, place: np.ndarray) -> np.ndarray:
        """(time,) the density of a unit of power at a (time,) rho."""
        width = np.hypot(conditions.settings["ech_width"], self.size)
        near = [np.exp(-0.5 * ((aim - place) / width) ** 2) for aim in _aims(conditions)]
        return np.mean(near, axis=0) * 0.05 / width

    def _surface(self, conditions: Conditions) -> np.ndarray:
        """(time,) the rho of q=2."""
        moved = 0.07 * conditions.level + 0.012 * conditions.scatter[0]
        return self.surface + self.creep * ELAPSED + moved


def _aims(conditions: Conditions) -> set[float]:
    return {conditions.settings["ech_center"] + side * conditions.split for side in (-1, 1)}


class ContraryPhysics(BeamPhysics):
    """The textbook, 2 MW in a narrow beam on q=2, is wrong: the place is 0.12 to 0.2 from q=2.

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


def _with_endings(endings: dict[str, Any]) -> Device:
    event = {"name": DEVICE.event.name, "key": "tearing"}
    return Device.model_validate(DEVICE.model_dump() | {"event": event, "other_endings": endings})


class TwoModePhysics(BeamPhysics):
    """A 3/2 mode comes independently, further in, so a broad beam must serve both surfaces."""

    name = "two-modes"
    device = _with_endings({"tearing-3/2": {"name": "3/2 mode", "surface": {"level": 1.5}}})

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
    device = _with_endings({"locked": {"name": "locked mode"}, DISRUPTION: {"name": "disruption"}})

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
