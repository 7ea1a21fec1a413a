"""The true chance that a shot stays stable, which only scoring may see."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from nextshot.sim.plants.tokamak.islands import SEEDING, Surface
from nextshot.sim.plants.tokamak.machine import SCATTER, Machine
from nextshot.sim.plants.tokamak.plasma import Conditions, Plasma
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import LIMITS, Discharge, habitual_controls
from nextshot.sim.plants.tokamak.transport import DEVICE

STRIDE = 5
"""Device steps in one step of flat-top. Longer steps in the ramp-up would misplace q=2."""
BATCH = 32


def _even_scatter(count: int) -> np.ndarray:
    """(count, SCATTER) fixed draws with exactly zero mean and unit covariance."""
    half = ndtri(qmc.Sobol(SCATTER, rng=0).random(count // 2))
    draws = np.concatenate([half, -half])
    return draws @ np.linalg.inv(np.linalg.cholesky(draws.T @ draws / count)).T


_DRAWS = _even_scatter(16)


def true_chance(recipe: Discharge, machine: Machine, programs: Sequence[Program]) -> np.ndarray:
    """(n,) the chance of no mode in flat-top, over seeds and shot-to-shot scatter."""
    batches = (programs[first : first + BATCH] for first in range(0, len(programs), BATCH))
    return np.concatenate([_survival(recipe, machine, b, _DRAWS).mean(axis=1) for b in batches])


def habit(recipe: Discharge, machine: Machine, beta_n: float) -> float:
    """The chance of a stable shot when the archive's operators choose the controls."""
    uniform = qmc.Sobol(4 + SCATTER, rng=0).random(512)
    programs = _programs(beta_n, habitual_controls(uniform[:, :4]))
    return float(_survival(recipe, machine, programs, ndtri(uniform[:, None, 4:])).mean())


def best(recipe: Discharge, machine: Machine, beta_n: float) -> tuple[dict[str, float], float]:
    """The best constant settings within the limits, and their chance of a stable shot."""
    low, high = np.array([LIMITS[name] for name in DEVICE.controls]).T
    points = np.array(list(product(np.linspace(0, 1, 13), (0.05, 0.5), (0.55, 0.9))))
    around = np.array(list(product((-1, 0, 1), repeat=3))) * (0.05, 0.25, 0.16)
    for scale in (1, 0.6, 0.35, 0.15, 0):
        chances = true_chance(recipe, machine, _programs(beta_n, low + points * (high - low)))
        leader = points[chances.argmax()]
        points = np.unique(np.clip(leader + scale * around, 0, 1), axis=0)
    return _settings(beta_n, low + leader * (high - low)), float(chances.max())


def _settings(beta_n: float, controls: np.ndarray) -> dict[str, float]:
    return {"beta_n": beta_n, **dict(zip(DEVICE.controls, controls.tolist(), strict=True))}


def _programs(beta_n: float, controls: np.ndarray) -> list[Program]:
    return [Program.of(_settings(beta_n, row)) for row in controls]


def _survival(
    recipe: Discharge, machine: Machine, programs: Sequence[Program], scatter: np.ndarray
) -> np.ndarray:
    """(n, draws) from the hazard along the mode-free path; scatter is ([n,] draws, SCATTER)."""
    step = DEVICE.time.step
    first, last = (round(time / step) for time in SEEDING)
    ends = np.r_[:first, first : last + 1 : STRIDE]
    lengths = np.diff(ends, prepend=-1)
    asked = np.stack([program.deposition[: last + 1] for program in programs])
    asked = np.add.reduceat(asked, ends - lengths + 1, axis=1) / lengths[:, None]
    deposition = machine.deliver(asked)
    draws = np.broadcast_to(scatter, (len(programs), *scatter.shape[-2:]))
    each = [machine.running(recipe, *pair) for pair in zip(programs, draws, strict=True)]
    plasma = Plasma(Conditions.stacked(each), draws.shape[:2])
    hazards = []
    for index, (end, length) in enumerate(zip(ends.tolist(), lengths.tolist(), strict=True)):
        plasma.advance(end * step, length * step, deposition[:, None, index])
        if end >= first:
            hazards.append(Surface(plasma).hazard[..., 0])
    return np.exp(-np.trapezoid(np.array(hazards, float), dx=STRIDE * step, axis=0))
