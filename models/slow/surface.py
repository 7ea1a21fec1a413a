"""The log hazard over settings, as the prior and the archive together expect it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.prior.emulator import Prior
from nextshot.models.slow.changes import Changes
from nextshot.models.slow.gp.kernel import coordinates
from nextshot.models.space import canonical, normals, setting_ranges

FEATURES = 160


@dataclass(frozen=True)
class Learned:
    """The GP's mean over settings, as random Fourier features: quick under many changes.

    Attributes:
        frequencies: (setting, feature).
        weights: (feature,).
    """

    device: Device
    frequencies: Tensor
    weights: Tensor

    @classmethod
    def fit(cls, device: Device, lengths: Tensor, points: Tensor, means: Tensor) -> "Learned":
        """To its (point,) means at (point, setting) settings, less their level."""
        frequencies = (normals(FEATURES, len(lengths), 0) / lengths).T.float()
        features = cls(device, frequencies, torch.zeros(FEATURES))._features(points).double()
        ridge = 1e-4 * len(points) * torch.eye(FEATURES)
        moments = features.T @ features + ridge, features.T @ (means - means.mean())
        return cls(device, frequencies, torch.linalg.solve(*moments).float())

    def __call__(self, points: Tensor) -> Tensor:
        """(..., 1) for (..., setting)."""
        return self._features(points) @ self.weights[:, None]

    def _features(self, points: Tensor) -> Tensor:
        inside = coordinates(self.device, points.clamp(*setting_ranges(self.device))).float()
        return (inside @ self.frequencies).add_(torch.arange(FEATURES)).cos_()


@dataclass(frozen=True)
class Surface:
    """log hazard = baseline + trust × c + bend × (√(c² + 1) − 1), with the prior's contrast c.

    Attributes:
        standing: The lasting error of the prior: it is right for settings changed by this.
        bend: Negative if safe settings are safer than `trust` alone makes them.
        learned: What the GP adds. It moves with a change, so a change can move an optimum that
            only the archive's shots have shown.
    """

    device: Device
    prior: Prior
    standing: Changes
    trust: Tensor | float
    bend: Tensor | float
    learned: Learned | None = None

    @classmethod
    def of(cls, device: Device, prior: Prior, fitted: Mapping[str, Any]) -> "Surface":
        none = Changes.none(device)[0]
        shift = torch.tensor(fitted.get("shift", none.shift.tolist()), dtype=torch.float64)
        scale = torch.tensor(fitted.get("scale", none.scale.tolist()), dtype=torch.float64)
        return cls(device, prior, Changes.of(shift, scale), fitted["trust"], fitted.get("bend", 0))

    def contrast(self, points: Tensor, departure: Tensor | None = None) -> Tensor:
        """(..., bin) for (..., setting). `departure` is from the ensemble to one of its members."""
        raw = self.prior.contrast(canonical(self.device, self.standing.apply(points)))
        raw = raw if departure is None else raw + departure
        return self.trust * raw + self.bend * ((raw.square() + 1).sqrt() - 1)

    def log_rates(self, changes: Changes, points: Tensor) -> Tensor:
        """(..., bin) without the GP's residual at `points`, which broadcast against `changes`."""
        acting = canonical(self.device, changes.apply(points))
        contrast, level = self.contrast(acting), changes.harm(acting).float()
        if self.learned is not None:
            contrast, level = contrast + self.learned(acting), level - self.learned(points)
        felt = contrast.addcmul(contrast.clamp(max=0), changes.gain.float() - 1)
        return felt.add_(level).add_(self.prior.baseline.float())
