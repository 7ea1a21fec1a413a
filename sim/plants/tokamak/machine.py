"""The state of the machine on one day: all that the logs don't show."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nextshot.sim.plants.tokamak.plasma import TRIANGULARITY, Conditions
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import Discharge
from nextshot.sim.plants.tokamak.transport import EDGES, RHO, SHARES

SCATTER = 4
"""How many normal numbers set one shot apart from its repeats."""
HIDDEN_WALL = 0.22  # of the log of classical stability, which is about 0.9 of the log hazard


@dataclass(frozen=True)
class Machine:
    """The default is the machine of the archive, with an average wall.

    Attributes:
        wall: The wall's condition in standard deviations; a dirtier wall is positive.
        aim_error: How much further out the ECH lands than logged, in rho.
        power_factor, width_factor: Delivered over logged.
        split: Half of the power lands this far inside the aim and half as far outside, in rho.
        peaking_factor: On the peaking of the ohmic current.
        hidden_wall: Like `wall`, but it lowers stability alone, so no signal shows it.
        restless: Whether each shot draws a hidden wall of its own.
    """

    wall: float = 0.0
    aim_error: float = 0.0
    power_factor: float = 1.0
    width_factor: float = 1.0
    split: float = 0.0
    peaking_factor: float = 1.0
    hidden_wall: float = 0.0
    restless: bool = False

    def conditions(self, recipe: Discharge, beta_n: np.ndarray, scatter: np.ndarray) -> Conditions:
        """The conditions of shots with a (...,) beta_n and (..., SCATTER) normal numbers."""
        peaking, stability, confinement, density = np.moveaxis(scatter, -1, 0)
        spread = math.hypot(0.04, HIDDEN_WALL * self.restless)
        values = {
            "ip": recipe.ip,
            "bt": recipe.bt,
            "torque": recipe.torque,
            "beta_n": beta_n,
            "density": recipe.density * np.exp(0.02 * density + 0.02 * self.wall),
            "peaking": recipe.peaking * self.peaking_factor * np.exp(0.06 * peaking),
            "confinement": np.exp(0.04 * confinement - 0.04 * self.wall),
            "stability": np.exp(
                spread * stability - 0.06 * self.wall - HIDDEN_WALL * self.hidden_wall
            ),
        }
        return Conditions(**{k: np.asarray(v, np.float32)[..., None] for k, v in values.items()})

    def running(self, recipe: Discharge, program: Program, scatter: np.ndarray) -> Conditions:
        """The conditions of a program's shots, with (..., SCATTER) normal numbers.

        Triangularity improves confinement and, by the stronger shaping, classical stability.
        """
        usual = self.conditions(program.recipe(recipe), np.array(program.beta_n), scatter)
        shaping = program.triangularity - TRIANGULARITY
        return replace(
            usual,
            confinement=usual.confinement * math.exp(0.4 * shaping),
            stability=usual.stability * math.exp(0.5 * shaping),
            ramp=np.array([program.ramp], np.float32),
        )

    def deliver(self, deposition: np.ndarray) -> np.ndarray:
        """(..., rho) what the plasma gets when `deposition` is asked for, both in MW/m³."""
        if (self.aim_error, self.width_factor, self.split) != (0, 1, 0):
            shifts = {self.aim_error - self.split, self.aim_error + self.split}
            moved = [_move(deposition, shift, self.width_factor) for shift in sorted(shifts)]
            deposition = np.mean(moved, axis=0)
        return (self.power_factor * deposition).astype(np.float32)


def _move(deposition: np.ndarray, shift: float, stretch: float) -> np.ndarray:
    """Stretch profiles about their centres and shift them, keeping their power."""
    total = (deposition @ SHARES)[..., None]
    running = np.cumsum(deposition * np.diff(EDGES), axis=-1)
    center = (deposition @ (RHO * np.diff(EDGES)))[..., None] / np.maximum(running[..., -1:], 1e-12)
    origins = center + (EDGES - center - shift) / stretch
    moved = np.diff(_cubic(running, origins * (len(RHO) - 1) - 0.5), axis=-1) / np.diff(EDGES)
    moved = np.maximum(moved, 0)
    return moved * total / np.maximum(moved @ SHARES, 1e-12)[..., None]


def _cubic(running: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Catmull-Rom values of a running sum at fractional indices; straight lines would blur it."""
    index = np.floor(position).astype(int)
    t = position - index
    padded = np.concatenate([np.zeros_like(running[..., :1]), running], axis=-1)
    a, b, c, d = (
        np.take_along_axis(padded, np.clip(index + k, 0, len(RHO)), axis=-1) for k in range(4)
    )
    return b + t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a))) / 2
