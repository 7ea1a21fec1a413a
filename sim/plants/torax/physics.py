"""TORAX's plasma, with a rule for the onset of a mode from its currents at q=2."""

from functools import lru_cache

import numpy as np
from scipy.interpolate import make_interp_spline

from nextshot.sim.plants.hazard_plant import Conditions
from nextshot.sim.plants.heated import HeatedPhysics, heated_device, heating_changes
from nextshot.sim.plants.torax.solver import RHO, Inputs, solve

DEVICE = heated_device(
    "TORAX tokamak",
    "pinj",
    {
        "context": {"unit": "MW", "range": (3.0, 11.0), "description": "beam power"},
        "states": {
            "beta_n": {"unit": "1"},
            "li": {"unit": "1"},
            "wmhd": {"unit": "MJ"},
            "te": {"unit": "keV", "profile": True, "components": 6},
            "ti": {"unit": "keV", "profile": True, "components": 3},
            "q": {"unit": "1", "profile": True, "components": 5},
        },
    },
)
ISLAND_WIDTH = 0.025  # σ in rho, over which the currents at q=2 are averaged
RATE, DRIVE_SCALE, STEEPNESS = 0.8, 0.27, 3.0  # a second, MA/m², and a power
ECCD_EFFICIENCY = 1.6
FLOOR = 0.015  # onsets a second that nothing prevents

_solve = lru_cache(maxsize=2048)(solve)


class ToraxPhysics(HeatedPhysics):
    """hazard = FLOOR + RATE × (drive / DRIVE_SCALE)^STEEPNESS, from the currents at q=2:

        drive = j_bootstrap / (1 + ECCD_EFFICIENCY × j_eccd / j_bootstrap)

    The seed sets the main scenario's current, the operators' aim and the sizes of the changes.
    """

    name, device, ip_spread = "torax", DEVICE, 0.07

    def __init__(self, seed: int) -> None:
        self.seed, random = seed, np.random.default_rng((6, seed))
        self.context = {"pinj": (7.0, 1.0)}
        self.ip, self.usual_aim = random.uniform(0.86, 0.92), random.uniform(0.4, 0.48)
        errors = {"beta_n": 0.012, "li": 0.008, "wmhd": 0.012, "te": 0.03, "ti": 0.04, "q": 0.015}
        self.noise = {name: (size, size / 2) for name, size in errors.items()}
        self.changes = heating_changes(random)

    def states(self, conditions: Conditions) -> dict[str, np.ndarray]:
        plasma = self._plasma(conditions)
        return {
            name: make_interp_spline(RHO, plasma[name], 1, axis=1)(DEVICE.rho)
            if DEVICE.signals[name].profile
            else plasma[name]
            for name in self.noise
        }

    def hazard(self, conditions: Conditions) -> np.ndarray:
        plasma = self._plasma(conditions)
        least_outside = np.minimum.accumulate(plasma["q"][:, ::-1], axis=1)[:, ::-1]
        surface = np.array([np.interp(2, q, RHO) for q in least_outside])
        near = np.exp(-0.5 * ((RHO - surface[:, None]) / ISLAND_WIDTH) ** 2)
        bootstrap, driven = (
            np.average(plasma[name], axis=1, weights=near) for name in ("bootstrap", "driven")
        )
        drive = bootstrap / (1 + ECCD_EFFICIENCY * np.maximum(driven, 0) / bootstrap)
        return FLOOR + RATE * (drive / DRIVE_SCALE) ** STEEPNESS

    def _plasma(self, conditions: Conditions) -> dict[str, np.ndarray]:
        """On the device's times. The current and the beams scatter by 1.2% and 4%."""
        settings, (current, beams) = conditions.settings, conditions.scatter
        inputs = Inputs(
            ip=(self.ip + self.ip_spread * conditions.level) * (1 + 0.012 * current),
            beams=settings["pinj"] * (1 + 0.04 * beams),
            center=settings["ech_center"],
            width=settings["ech_width"],
            power=settings["ech_power"],
            split=conditions.split,
            window=conditions.heating_window,
        )
        return {name: np.concatenate([v[:1], v]) for name, v in _solve(inputs).items()}
