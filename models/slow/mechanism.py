"""The field's knowledge: current that is driven near a mode's rational surface stabilises it.

    hazard ratio = floor + (1 + knee × (overlap / half) ^ steepness) ^ −exponent

The overlap is the beam's power density at the place that matters, which lies near the surface.
The floor stands for the triggers that no current prevents. The exponent sets the effect of a good
hit whatever the steepness, so that an archive of near misses can't explain that effect away.
"""

from dataclasses import dataclass
from math import log

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import Surface
from nextshot.data_pipeline.shot import Shot
from nextshot.models.prior.emulator import BINS
from nextshot.models.space import to_values

PARAMETERS = 5  # standard normals for a mode: its strength, offset, steepness, island and floor
PERIODS = 5  # of a shot, within each of which a surface hardly moves
LOG_STRENGTH_SPREAD = 0.3
USELESS = -1.9  # standard deviations; so one time in twenty, heating does little or nothing
OFFSET = 0.04  # rho, of the place from the surface, as a rule
FAR, FAR_SHARE = 3.75, 0.25  # but so many times that, so often
UNMEASURED = 0.15  # rho, about the middle of the aim's range, where nothing shows the surface
HALF = 0.5  # the overlap of which a device file states the effect; 1 is full power in a usual beam
KNEE = 2.0  # so the returns begin to diminish below that overlap
STEEPNESS, LOG_STEEPNESS_SPREAD = 1.2, 0.4  # above 1, there is something of a threshold
USUAL_WIDTH = 0.05  # rho
FLOOR, LOG_FLOOR_SPREAD = 0.02, 1.0
ISLAND, LOG_ISLAND_SPREAD = 0.025, 0.5  # rho; a narrower beam than this gains nothing

_SIZES = np.linspace(-15, 15, 601)
_RANKS = (1 - FAR_SHARE) * ndtr(_SIZES) + FAR_SHARE * ndtr(_SIZES / FAR)


@dataclass(frozen=True)
class Mode:
    """An ending that heating may prevent.

    Attributes:
        effect: As in the device file's `Surface`.
        radii: (bin,) of its surface, in rho; None if nothing shows it.
    """

    ending: str
    effect: float
    radii: Tensor | None

    def places(self, device: Device, normals: Tensor) -> Tensor:
        """(particle, period) in rho, for (particle, parameter) standard normals."""
        assert device.heating is not None
        if self.radii is None:
            middle = sum(device.settings[device.heating.center].range) / 2
            return middle + UNMEASURED * normals[:, 1:2]
        return self.radii.view(PERIODS, -1).mean(1) + OFFSET * heavy_tailed(normals[:, 1:2])

    def moved(self, device: Device, edges: np.ndarray, shot: Shot, until: float) -> float:
        """How much further out a shot had the surface up to a time, in rho; NaN if unmeasured."""
        surface, middles = device.endings[self.ending].surface, (edges[1:] + edges[:-1]) / 2
        if surface is None or self.radii is None or surface.profile not in shot.signals:
            return np.nan
        steps = device.times[:-1].searchsorted(middles[middles < until])
        radii = surface_radii(device, surface, shot.signals[surface.profile][steps])
        return float((torch.from_numpy(radii) - self.radii[: len(steps)]).nanmedian())

    def log_ratios(self, device: Device, normals: Tensor, points: Tensor) -> Tensor:
        """(particle, point, bin) against no heating, for ([particle,] point, setting)."""
        assert device.heating is not None
        columns = [list(device.settings).index(name) for name in device.heating.settings]
        aim, width, power = to_values(device, points)[..., columns].float().split(1, -1)
        strength, _, steepness, island, floor = normals.float().T[..., None, None]
        width = width.hypot(ISLAND * (LOG_ISLAND_SPREAD * island).exp())
        misses = (aim - self.places(device, normals).float()[:, None]) / width
        share = power.clamp(min=0) / device.settings[device.heating.power].range[1]
        overlap = share * USUAL_WIDTH / width * (-misses.square().clamp(max=60) / 2).exp()
        steepness = STEEPNESS * (LOG_STEEPNESS_SPREAD * steepness).exp()
        response = (KNEE * (overlap / HALF + 1e-6) ** steepness).log1p() / log(1 + KNEE)
        strength = (LOG_STRENGTH_SPREAD * strength).exp() * (2 * (strength - USELESS)).clamp(0, 1)
        left = (log(1 - self.effect) * strength * response).exp()
        ratios = (left + FLOOR * (LOG_FLOOR_SPREAD * floor).exp()).log()
        return ratios[..., None].expand(*ratios.shape, BINS // ratios.shape[-1]).flatten(-2)


def heavy_tailed(normals: Tensor) -> Tensor:
    """From standard normals, a mixture of those and of much wider ones."""
    return torch.from_numpy(np.interp(ndtr(normals.numpy()), _RANKS, _SIZES))


def surface_radii(device: Device, surface: Surface, profiles: np.ndarray) -> np.ndarray:
    """(time,) in rho, for (time, rho) profiles; NaN where one doesn't have the surface."""
    return np.array([surface_radius(device.rho, row, surface.level) for row in profiles], float)


def surface_radius(rho: np.ndarray, profile: np.ndarray, level: float) -> float | None:
    """The outermost rho at which a (rho,) profile rises through `level`, if it does."""
    if not len(rising := np.flatnonzero((profile[:-1] < level) & (profile[1:] >= level))):
        return None
    pair = slice(rising[-1], rising[-1] + 2)
    return float(np.interp(level, profile[pair], rho[pair]))
