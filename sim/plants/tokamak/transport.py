"""Radial diffusion on the device's rho grid, solved exactly in its eigenmodes."""

import numpy as np

from nextshot.data_pipeline.deposition import cell_edges
from nextshot.data_pipeline.device import load_device

DEVICE = load_device()
RHO = DEVICE.rho.astype(np.float32)
EDGES = cell_edges(len(RHO))
SHARES = np.diff(EDGES**2).astype(np.float32)
"""(rho,) each cell's share of the volume, and of the cross-section."""


def average(profile: np.ndarray) -> np.ndarray:
    """(..., 1) volume average of a (..., rho) profile."""
    return profile @ SHARES[:, None]


def unit_average(profile: np.ndarray) -> np.ndarray:
    """The (..., rho) profile, scaled to a volume average of one."""
    return (profile / average(profile)).astype(np.float32)


class Diffusion:
    """du/dt = (1/rho) d/drho(rho chi du/drho) / tau + source, with chi of a fixed shape."""

    def __init__(self, conductivity: np.ndarray, edge_loss: float) -> None:
        """Take chi at the (rho - 1,) inner cell edges, and the outflow per unit of u at rho = 1."""
        difference = np.diff(np.eye(len(RHO)), axis=0)
        conductance = 2 * EDGES[1:-1] * conductivity * (len(RHO) - 1)
        stiffness = difference.T @ (conductance[:, None] * difference)
        stiffness[-1, -1] += edge_loss
        root = np.sqrt(SHARES.astype(float))
        rates, modes = np.linalg.eigh(stiffness / np.outer(root, root))
        self._rates = np.maximum(rates, 1e-6).astype(np.float32)
        self._to_modes = (root[:, None] * modes).astype(np.float32)
        self._from_modes = (modes / root[:, None]).T.astype(np.float32)

    def steady(self, source: np.ndarray) -> np.ndarray:
        """(..., rho) the profile that `source` sustains when tau is one."""
        return (source @ self._to_modes / self._rates) @ self._from_modes

    def advance(
        self,
        profile: np.ndarray,
        source: np.ndarray,
        tau: np.ndarray | float,
        step: float,
        damping: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """(..., rho) the profile `step` seconds later, with a further loss at rate `damping`."""
        rates = self._rates / tau + damping
        settled = source @ self._to_modes / rates
        remaining = np.exp(np.maximum(-step * rates, -30))
        return (settled + (profile @ self._to_modes - settled) * remaining) @ self._from_modes

    def relax(self, deviation: np.ndarray, tau: np.ndarray, step: float) -> np.ndarray:
        """(..., rho) what is left of `deviation` after `step` seconds with no source."""
        remaining = np.exp(np.maximum(-step * self._rates / tau, -30))
        return (deviation @ self._to_modes * remaining) @ self._from_modes
