"""Settings as points, in the device's order and units."""

from collections.abc import Mapping

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device


def as_points(device: Device, settings: list[Mapping[str, float]]) -> Tensor:
    """(point, setting), in the device's order and units."""
    rows = [[values[name] for name in device.settings] for values in settings]
    return torch.tensor(rows, dtype=torch.float64).reshape(len(rows), len(device.settings))


def setting_ranges(device: Device) -> Tensor:
    """(2, setting) the lowest and highest values."""
    return torch.tensor([s.range for s in device.settings.values()], dtype=torch.float64).T


def sobol(count: int, dimensions: int, seed: int) -> Tensor:
    """(count, dimensions) points that fill the unit cube evenly."""
    engine = torch.quasirandom.SobolEngine(dimensions, scramble=True, seed=seed)
    return engine.draw(count, dtype=torch.float64)


def from_unit(box: Tensor, unit: Tensor) -> Tensor:
    """(..., setting) points of a (2, setting) box, from their place in the unit cube."""
    return torch.lerp(box[0], box[1], unit)


def as_settings(device: Device, point: Tensor) -> dict[str, float]:
    return dict(zip(device.settings, point.tolist(), strict=True))
