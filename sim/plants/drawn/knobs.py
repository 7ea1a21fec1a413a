"""Drawn plants with no heating profile: only plain controls, whose best values are entangled."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import qmc, special_ortho_group

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.schema import Span
from nextshot.sim.plants.hazard_plant import END, START, Change, Conditions, Physics

SETTINGS = {
    "beta_n": ("1", (1.5, 4.2)),
    "coil": ("kA", (1.0, 5.0)),
    "gas": ("Torr L/s", (10.0, 90.0)),
    "torque": ("N m", (1.0, 7.0)),
}
CONTROLS = list(SETTINGS)[1:]
PROBES = [f"probe_{number}" for number in range(1, 7)]
FURTHER = {"gap": ("cm", (4.0, 14.0)), "shaping": ("1", (0.2, 0.8)), "pellets": ("Hz", (0.0, 40.0))}
WAVES = 256
USUAL_RATE, LEAST_RATE = 0.45, 0.012  # onsets a second, at the median and the best of Sobol points


def plain_device(settings: Mapping[str, tuple[str, Span]]) -> Device:
    """Each setting has a unit and a range. All but beta_n are controls."""
    targets = {
        f"{name}_target": {"role": "actuator", "unit": u} for name, (u, _) in settings.items()
    }
    return Device.model_validate(
        {
            "name": "Drawn tokamak without ECH",
            "time": {"step": 0.1, "end": END},
            "event": {"name": "locked mode"},
            "settings": {
                name: {"role": "context" if name == "beta_n" else "control", "unit": u, "range": r}
                for name, (u, r) in settings.items()
            },
            "signals": {name: {"role": "state", "unit": "a.u."} for name in PROBES}
            | targets
            | {"ip": {"role": "actuator", "unit": "MA", "scenario_tolerance": 0.025}},
            "waveforms": [
                {"kind": "scaled", "setting": name, "signal": f"{name}_target"} for name in settings
            ],
        }
    )


DEVICE = plain_device(SETTINGS)
LOW, HIGH = np.array([SETTINGS[name][1] for name in CONTROLS]).T
ELAPSED = (DEVICE.times - (START + END) / 2) / (END - START)
FLOOR = 0.012  # onsets a second that nothing prevents


class PlainPhysics(Physics):
    """The operators and the traces of a plant whose probes each respond to every setting."""

    usual: np.ndarray

    def __init__(self, seed: int, settings: Mapping[str, tuple[str, Span]]) -> None:
        self.seed, self.device = seed, plain_device(settings)
        self.context = {"beta_n": (3.0, 0.25)}
        self.limits = {name: settings[name][1] for name in self.device.controls}
        self.low, self.high = np.array(list(self.limits.values())).T

    def habit(self, random: np.random.Generator) -> dict[str, float]:
        unit = np.clip(random.normal(self.usual, 0.22), 0.02, 0.98)
        values = self.low + unit * (self.high - self.low)
        return dict(zip(self.limits, values.tolist(), strict=True))

    def actuators(self, asked: Conditions) -> dict[str, np.ndarray]:
        levels = {f"{name}_target": value for name, value in asked.settings.items()}
        levels["ip"] = 1 + 0.1 * asked.level
        return {name: np.full(len(DEVICE.times), level) for name, level in levels.items()}

    def states(self, conditions: Conditions) -> dict[str, np.ndarray]:
        pressure, scatter = conditions.settings["beta_n"] - 3, 0.04 * conditions.scatter
        causes = np.r_[
            self._unit(conditions) - 0.5, 0.4 * pressure, 0.3 * conditions.level, scatter
        ]
        risen = 1 - 0.8 * np.exp(-DEVICE.times[:, None] / self.lags)
        return dict(zip(PROBES, (risen * np.exp(causes @ self.mixing)).T, strict=True))

    def _draw_probes(self, random: np.random.Generator) -> None:
        self.mixing = random.normal(0, 0.4, (len(self.limits) + 4, len(PROBES)))
        self.lags = random.uniform(0.1, 0.8, len(PROBES))
        self.noise = dict.fromkeys(PROBES, (0.03, random.uniform(0.01, 0.025)))

    def _unit(self, conditions: Conditions) -> np.ndarray:
        values = np.array([conditions.settings[name] for name in self.limits])
        return (values - self.low) / (self.high - self.low)


class KnobPhysics(PlainPhysics):
    """The log hazard has a tilted valley in the controls, and sometimes a shallower second one."""

    name = "drawn"

    def __init__(self, seed: int) -> None:
        super().__init__(seed, SETTINGS)
        random = np.random.default_rng((5, seed))
        uniform = random.uniform
        self.best, self.other = uniform(0.3, 0.7, 3), uniform(0.1, 0.9, 3)
        self.usual = np.clip(self.best + random.normal(0, 0.12, 3), 0.3, 0.7)
        self.other_depth = uniform(0.4, 0.7) * (random.random() < 0.5)
        widths = [uniform(0.1, 0.16), uniform(0.18, 0.3), uniform(0.3, 1.5)]  # of the ranges
        self.axes = special_ortho_group.rvs(3, random_state=random) / widths
        self.level_pull, self.pressure_pull = random.normal(0, 0.08, (2, 3))
        self.base, self.depth = np.log(uniform(0.9, 1.8)), uniform(3.8, 4.8)
        self.slope, self.ageing = uniform(1.0, 2.5), uniform(-1.0, 1.5)
        self._draw_probes(random)
        self.changes = self._changes(random)

    def hazard(self, conditions: Conditions) -> np.ndarray:
        pressure = conditions.settings["beta_n"] - 3
        level = conditions.level + 0.15 * conditions.scatter[0]
        place = self._unit(conditions) - level * self.level_pull - pressure * self.pressure_pull
        first, second = (
            np.exp(-0.5 * np.sum(((place - middle) @ self.axes) ** 2))
            for middle in (self.best, self.other)
        )
        calm = self.depth * max(first, self.other_depth * second)
        return FLOOR + np.exp(self.base + self.slope * pressure + self.ageing * ELAPSED - calm)

    def _changes(self, random: np.random.Generator) -> dict[str, Change]:
        """Each is about as large as the valley is wide along its control."""
        reach = np.minimum(1.5 / np.linalg.norm(self.axes, axis=1), 0.28) * (HIGH - LOW)
        best = LOW + self.best * (HIGH - LOW)
        sharpest, middling, mildest = np.argsort(reach / (HIGH - LOW)).tolist()

        def moved(column: int) -> dict[str, float]:
            return {CONTROLS[column]: random.choice([-1, 1]) * reach[column]}

        gain = best[middling] / (best[middling] + reach[middling])
        above, span = best[mildest] - 0.15 * (HIGH - LOW)[mildest], (HIGH - LOW)[mildest]
        return {
            "offset": Change("shown", shift=moved(sharpest)),
            "harmful-control": Change("other", harm=(CONTROLS[mildest], above, 16 / span)),
            "lower-gain": Change("shown", scale={CONTROLS[middling]: gain}),
            "hidden-place": Change("hidden", hidden_shift=moved(sharpest)),
            "other-plasma": Change("shown", level=random.choice([-1, 1]) * 1.2),
        }


class RoughPhysics(PlainPhysics):
    """Four to six controls, whose log hazard is a bowl plus a Matérn-3/2 sample.

    With an odd seed, the bowl's bottom is beyond the bounds.
    """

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
