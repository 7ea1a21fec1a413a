"""Latent changes of the machine: each control may act as if it were shifted or scaled."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.space import setting_ranges, sobol

SHIFT_SPREAD = 0.11  # of the control's range
SCALE_SPREAD = 0.22  # likewise, at mid-range
MAX_LOG_SCALE_SPREAD = 0.5


@dataclass(frozen=True)
class Changes:
    """Hypotheses about the machine: settings x act as `x × scale + shift`.

    Attributes:
        shift, scale: (hypothesis, setting).
    """

    shift: Tensor
    scale: Tensor

    @classmethod
    def draw(cls, device: Device, count: int, chance: float, jitter: float, seed: int) -> "Changes":
        """Each shift and each scaling is there with the given chance, so most draws have few.

        One that is absent is still `jitter` times its usual size, since no prior is exact.
        """
        uniform = (
            sobol(count, 2 * len(device.settings), seed).view(count, 2, -1).clamp(1e-6, 1 - 1e-6)
        )
        # One uniform number gives both whether and how much, which keeps the draws even.
        present = (uniform < chance).double()
        inner = torch.where(uniform < chance, uniform / chance, (uniform - chance) / (1 - chance))
        sizes = torch.special.ndtri(inner.clamp(1e-3, 1 - 1e-3)) * (
            present + jitter * (1 - present)
        )
        low, high = setting_ranges(device)
        sizes = sizes * torch.tensor([name in device.controls for name in device.settings])
        log_scale_spread = SCALE_SPREAD * (high - low) / ((high.abs() + low.abs()) / 2)
        log_scale = sizes[:, 1] * log_scale_spread.clamp(max=MAX_LOG_SCALE_SPREAD)
        return cls(sizes[:, 0] * SHIFT_SPREAD * (high - low), log_scale.exp())

    def __getitem__(self, rows: Tensor | slice) -> "Changes":
        return Changes(self.shift[rows], self.scale[rows])

    def __len__(self) -> int:
        return len(self.shift)

    def apply(self, points: Tensor) -> Tensor:
        """(hypothesis, point, setting): how (point, setting) settings act."""
        return points * self.scale[:, None] + self.shift[:, None]

    def then(self, other: "Changes") -> "Changes":
        return Changes(self.shift * other.scale + other.shift, self.scale * other.scale)


def resample(log_weights: Tensor, count: int) -> Tensor:
    """(count,) indices in proportion to the weights, systematically and so without chance."""
    marks = (torch.arange(count) + 0.5) / count
    return torch.searchsorted(log_weights.double().softmax(0).cumsum(0), marks)
