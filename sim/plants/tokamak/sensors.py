"""What the diagnostics record of a plasma, in the signals of the built-in device."""

import numpy as np

from nextshot.sim.plants.hazard_plant import measured
from nextshot.sim.plants.tokamak.plasma import (
    MINOR_RADIUS,
    PLASMA_END,
    VOLUME,
    Plasma,
    current_ramp,
    gas_ramp,
    pressure_ramp,
    target_ramp,
)
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import Discharge
from nextshot.sim.plants.tokamak.transport import DEVICE, SHARES

ERRORS = {
    "beta_n": (0.012, 0.005),
    "li": (0.008, 0.01),
    "q0": (0.015, 0.02),
    "q95": (0.005, 0.003),
    "wmhd": (0.012, 0.01),
    "vloop": (0.15, 0.03),
    "density": (0.015, 0.005),
    "pinj": (0.03, 0.0),
    "te": (0.03, 0.015),
    "ti": (0.04, 0.02),
    "ne": (0.03, 0.015),
    "rotation": (0.05, 0.03),
    "pressure": (0.02, 0.015),
    "q": (0.015, 0.015),
    "ip": (0.003, 0.002),
    "bt": (0.001, 0.001),
    "tinj": (0.03, 0.03),
    "gas": (0.05, 0.02),
    "kappa": (0.002, 0.005),
    "tritop": (0.01, 0.02),
    "tribot": (0.01, 0.02),
    "aminor": (0.002, 0.002),
}
"""Relative errors: from one sample to the next, and of a whole shot."""
NO_ROTATION_SHARE = 0.2


def sample(plasma: Plasma) -> dict[str, np.ndarray]:
    """The exact state signals of (n,) plasmas, each (n,) or (n, rho)."""
    q = plasma.q
    scalars = {
        "beta_n": plasma.beta_n,
        "li": plasma.li,
        "wmhd": plasma.energy,
        "vloop": plasma.vloop,
        "pinj": plasma.pinj,
    }
    return {name: value[:, 0] for name, value in scalars.items()} | {
        "q0": q[:, 0],
        "q95": 0.6 * q[:, -3] + 0.4 * q[:, -2],
        "density": plasma.ne.mean(axis=-1),
        "te": plasma.te,
        "ti": plasma.ti,
        "ne": plasma.ne,
        "rotation": plasma.rotation,
        "pressure": plasma.pressure,
        "q": q,
    }


def record(
    states: dict[str, np.ndarray],
    mode: np.ndarray,
    recipe: Discharge,
    program: Program,
    random: np.random.Generator,
) -> dict[str, np.ndarray]:
    """One shot's signals, from its exact states and its (time,) mode amplitude in G."""
    times = DEVICE.times
    burning = times <= PLASMA_END + 1e-9
    exact = states | _actuators(program.recipe(recipe), program.triangularity)
    signals = {name: measured(exact[name], *ERRORS[name], random) for name in ERRORS}
    for values in signals.values():
        values[~burning] = np.nan
    if random.random() < NO_ROTATION_SHARE:
        del signals["rotation"]
    n1_floor, n2_floor = 0.7 * np.exp(0.2 * random.standard_normal((2, len(times))))
    return signals | {
        "n1rms": np.hypot(mode * burning * (1 + 0.04 * random.normal(size=len(times))), n1_floor),
        "n2rms": np.hypot(0.15 * mode * burning, n2_floor),
        "beta_n_target": program.beta_n * target_ramp(times, program.ramp) * burning,
        "ip_target": recipe.ip * current_ramp(times) * burning,
        "ech_power": VOLUME * program.deposition @ SHARES,
        "ech_deposition": program.deposition,
    }


def _actuators(recipe: Discharge, triangularity: float) -> dict[str, np.ndarray]:
    steady = np.ones(len(DEVICE.times))
    return {
        "ip": recipe.ip * current_ramp(DEVICE.times),
        "bt": -recipe.bt * steady,
        "tinj": recipe.torque * pressure_ramp(DEVICE.times),
        "gas": 8 * recipe.density * gas_ramp(DEVICE.times),
        "kappa": 1.81 * steady,
        "tritop": triangularity * steady,
        "tribot": 0.60 * steady,
        "aminor": MINOR_RADIUS * steady,
    }
