"""The scenarios that the virtual tokamak runs, and the habits of its operators."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri


@dataclass(frozen=True)
class Discharge:
    """A scenario: flat-top levels in MA, T, 1e19 m^-3 and N m, and the usual beta_n.

    Attributes:
        peaking: How peaked the ohmic current is, which with ip and bt places the q=2 surface.
    """

    name: str
    ip: float
    bt: float
    density: float
    torque: float
    beta_n: float
    peaking: float


HARD = Discharge("hard", 1.00, 1.85, 4.3, 4.0, 3.1, 0.76)
COMMON = (
    HARD,
    Discharge("high-current", 1.20, 1.85, 4.8, 4.5, 2.7, 0.72),
    Discharge("high-field", 0.95, 2.05, 3.6, 6.0, 3.0, 0.76),
    Discharge("low-torque", 1.00, 1.70, 4.4, 2.0, 2.6, 0.76),
    Discharge("high-torque", 1.15, 2.00, 3.4, 6.5, 3.2, 0.76),
)
"""Each is run on several days."""
RARE = (
    Discharge("rare-a", 0.88, 1.88, 3.6, 4.0, 2.9, 0.8),
    Discharge("rare-b", 1.12, 1.72, 4.0, 3.2, 3.3, 0.76),
    Discharge("rare-c", 1.08, 2.05, 4.6, 4.5, 2.9, 0.72),
    Discharge("rare-d", 1.12, 1.88, 3.6, 2.5, 3.0, 0.76),
)
"""Each is run once."""
RECIPES = {recipe.name: recipe for recipe in (*COMMON, *RARE)}

LIMITS = {"ech_center": (0.25, 0.65), "ech_width": (0.03, 0.12), "ech_power": (0.0, 3.0)}
"""What six gyrotrons can deliver: the bounds on a virtual day."""
BETA_N_SPREAD = 0.25


def habitual_controls(uniform: np.ndarray) -> np.ndarray:
    """(n, 3) centre, width and power as the operators choose them, from (n, 4) uniform numbers."""
    aim, width, power, used = uniform.T
    return np.column_stack(
        [
            np.clip(0.42 + 0.13 * ndtri(aim), 0.12, 0.78),
            0.025 * (0.14 / 0.025) ** width,
            np.where(used < 0.15, 0.0, 0.5 + 2.8 * power),
        ]
    )
