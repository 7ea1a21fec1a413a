"""Ways in which the machine may differ from what the prior expects."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.slow.batch import Batch
from nextshot.models.space import to_points, to_values


@dataclass(frozen=True)
class Changes(Batch):
    """Settings x act as x × scale + shift + bias, and the log hazard rises by (rise + slopes · x)₊.

    `rise` is (..., 1), and the others are (..., setting). A `bias` is an offset that was told, in
    the setting's own unit, while on a log scale a `shift` is a ratio.
    """

    shift: Tensor
    scale: Tensor
    bias: Tensor
    rise: Tensor
    slopes: Tensor

    @classmethod
    def none(cls, device: Device, count: int = 1) -> "Changes":
        zeros = torch.zeros(count, len(device.settings), dtype=torch.float64)
        return cls(zeros, zeros + 1, zeros, zeros[:, :1], zeros)

    def apply(self, device: Device, points: Tensor) -> Tensor:
        """How (..., setting) settings act. No heating stays no heating."""
        acting = points * self.scale + self.shift
        if not self.bias.any():
            return acting
        power = _is_power(device)
        values = to_values(device, acting) + self.bias * (~power | (points > 0))
        return to_points(device, values.clamp(min=0).where(power, values))

    def harm(self, points: Tensor) -> Tensor:
        """(..., 1) what the log hazard gains at (..., setting) settings."""
        return (self.rise + (self.slopes * points).sum(-1, keepdim=True)).clamp(min=0)

    def then(self, other: "Changes") -> "Changes":
        """Two harms add up only where both are felt."""
        harm = self.rise + other.rise, self.slopes + other.slopes
        shift, bias = self.shift * other.scale + other.shift, self.bias * other.scale + other.bias
        return Changes(shift, self.scale * other.scale, bias, *harm)

    def mean(self) -> "Changes":
        return Changes(*(values.mean(0) for values in vars(self).values()))

    def median(self) -> "Changes":
        return Changes(*(values.median(0).values for values in vars(self).values()))


def movable(device: Device) -> tuple[Tensor, Tensor]:
    """(setting,) which may be shifted, and which scaled: heating fails by a share of its power."""
    controls = torch.tensor([name in device.controls for name in device.settings])
    return controls & ~_is_power(device), controls


def _is_power(device: Device) -> Tensor:
    power = device.heating and device.heating.power
    return torch.tensor([name == power for name in device.settings])


def resample(log_weights: Tensor, count: int) -> Tensor:
    """(count,) indices in proportion to the weights: systematic resampling, with no chance."""
    marks = (torch.arange(count) + 0.5) / count
    return torch.searchsorted(log_weights.double().softmax(0).cumsum(0), marks.double())
