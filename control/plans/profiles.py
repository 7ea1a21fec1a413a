"""Power density on the fine rho grid of allocations and target files."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nextshot.data_pipeline.deposition import cell_volumes

POINTS = 101


class Gaussian(NamedTuple):
    """A deposition: `center` and `width` (σ) in rho, and `power` in MW."""

    center: float
    width: float
    power: float


def fine_cells(volume: ArrayLike, points: int = POINTS) -> np.ndarray:
    """(points,) m³ of each cell, from the enclosed volume on any uniform rho grid."""
    enclosed = np.asarray(volume, dtype=float)
    coarse, fine = np.linspace(0, 1, len(enclosed)), np.linspace(0, 1, points)
    return cell_volumes(np.interp(fine**2, coarse**2, enclosed))


def sampled_gaussian(
    center: ArrayLike, width: ArrayLike, power: ArrayLike, cells: np.ndarray
) -> np.ndarray:
    """(..., rho) power density in MW/m³ whose integral over `cells` is `power` (MW).

    These are values at the grid points, as the control system reads them, and not cell means.
    """
    rho = np.linspace(0, 1, len(cells))
    exponent = -0.5 * ((rho - np.asarray(center)[..., None]) / np.asarray(width)[..., None]) ** 2
    shape = np.exp(exponent - exponent.max(axis=-1, keepdims=True))
    return shape * (np.asarray(power) / (shape @ cells))[..., None]
