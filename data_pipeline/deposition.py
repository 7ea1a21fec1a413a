"""Gaussian power deposition on a uniform rho grid."""

import numpy as np
from numpy.typing import ArrayLike


def cell_edges(points: int) -> np.ndarray:
    """(rho + 1,) edges of the cells around each grid point; the two end cells are halves."""
    return np.clip((np.arange(points + 1) - 0.5) / (points - 1), 0.0, 1.0)


def cell_volumes(volume: np.ndarray) -> np.ndarray:
    """(rho,) m³ of each cell, from the (rho,) enclosed volume."""
    rho = np.linspace(0.0, 1.0, len(volume))
    return np.diff(np.interp(cell_edges(len(volume)) ** 2, rho**2, volume))


def gaussian_deposition(
    center: ArrayLike, width: ArrayLike, power: ArrayLike, volume: np.ndarray
) -> np.ndarray:
    """(..., rho) power density in MW/m³ whose volume integral is `power` (MW).

    Each value is the mean over its cell, so a beam narrower than the grid keeps its place.
    """
    from scipy.special import ndtr  # a quarter of a second, which reading a table doesn't need

    edges = cell_edges(len(volume))
    reduced = (edges - np.asarray(center)[..., None]) / np.asarray(width)[..., None]
    shape = np.diff(ndtr(reduced), axis=-1) / np.diff(edges)
    total = np.maximum(shape @ cell_volumes(volume), np.finfo(float).tiny)
    return shape / total[..., None] * np.asarray(power)[..., None]
