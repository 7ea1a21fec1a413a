"""Islands at the q=2 surface: random seeds, and the modified Rutherford equation.

With widths in rho, `TIME dw/dt = 2 drive w_d w / (w² + w_d²) - 1`. The last term is the
classical Δ', and `drive` is the bootstrap current that an island loses, in units of it.
"""

import numpy as np
from scipy.special import ndtr

from nextshot.sim.plants.tokamak.plasma import FLAT_TOP, Plasma
from nextshot.sim.plants.tokamak.transport import RHO

TRANSPORT_WIDTH = 0.03
"""w_d: a narrower island doesn't flatten the pressure."""
TIME = 1.5
SEED_RATE = 5.0
SEED_SPREAD = 0.7
LARGE_SEED_RATE = 0.015
"""Events, such as a flake from the wall, that tear any plasma; per second."""
SEEDING = (FLAT_TOP[0], FLAT_TOP[1] - 0.2)
"""A later seed would not grow into a mode within flat-top."""

DRIVE = 12.0
ECCD_EFFICIENCY = 5.4
SEED_WIDTH = 0.003


class Surface:
    """What decides whether a seed grows, each (..., 1), read off the plasma at q=2."""

    def __init__(self, plasma: Plasma) -> None:
        distance = (RHO - plasma.resonance) / 0.025
        near = np.exp(-0.5 * np.minimum(distance**2, 60))
        near /= near.sum(axis=-1, keepdims=True)

        def local(profile: np.ndarray) -> np.ndarray:
            return np.einsum("...r,...r->...", near, profile)[..., None]

        bootstrap = local(plasma.bootstrap) + 1e-6
        steepness = -local(distance * plasma.current) / 0.025 / local(plasma.current)
        classical = plasma.conditions.stability * np.exp(-0.06 * (steepness - 2))
        self.bare_drive = DRIVE * bootstrap / classical
        self.drive = self.bare_drive / (1 + ECCD_EFFICIENCY * local(plasma.driven) / bootstrap)
        shielding = 0.1 + local(plasma.rotation) / 40
        self.median_seed = SEED_WIDTH / shielding

    @property
    def hazard(self) -> np.ndarray:
        """The rate of seeds that grow, per second."""
        margin = np.log(self.median_seed / threshold(self.drive)) / SEED_SPREAD
        return SEED_RATE * ndtr(margin) + LARGE_SEED_RATE

    def seed(self, step: float, random: np.ndarray) -> np.ndarray:
        """The width of a seed that came in this step and grows, or else 0.

        Args:
            random: (2, ..., 1) a uniform and a normal number.
        """
        chance, size = random
        width = self.median_seed * np.exp(SEED_SPREAD * size)
        grows = (chance < SEED_RATE * step) & (width > threshold(self.drive))
        grows |= chance > 1 - LARGE_SEED_RATE * step
        return np.where(grows, np.maximum(width, 1.5 * threshold(self._grown_drive)), 0)

    def grow(self, width: np.ndarray, step: float) -> np.ndarray:
        """The width of a seeded island after `step` seconds."""
        for _ in range(4):
            bootstrap = 2 * TRANSPORT_WIDTH * width / (width**2 + TRANSPORT_WIDTH**2)
            rate = (self._grown_drive * bootstrap - 1) / TIME
            width = np.maximum(width + rate * step / 4, 0)
        return width

    @property
    def _grown_drive(self) -> np.ndarray:
        # An island flattens the current around it, so ECH prevents a mode but doesn't cure one.
        return np.clip(self.bare_drive, 2.0, 2.8)


def threshold(drive: np.ndarray) -> np.ndarray:
    """The least width that grows: the smaller root of dw/dt = 0.

    Below a drive of one there is no root, and the formula continues to rise as 1 / drive.
    """
    return TRANSPORT_WIDTH / (drive + np.sqrt(np.maximum(drive**2 - 1, 0)))


def amplitude(width: np.ndarray) -> np.ndarray:
    """The island's field at the wall, in G."""
    return 12 * (width / 0.065) ** 2
