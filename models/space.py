"""Settings as points, in the device's order.

A point holds each setting in its own unit. One on a log scale is spread over its range instead, so
that equal ratios lie equally far apart.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device

GOLDEN = (5**0.5 - 1) / 2  # its multiples, less their whole parts, fill 0 to 1 evenly


def as_points(device: Device, settings: list[Mapping[str, float]]) -> Tensor:
    """(point, setting), in the device's order."""
    rows = [[values[name] for name in device.settings] for values in settings]
    values = torch.tensor(rows, dtype=torch.float64).reshape(len(rows), len(device.settings))
    return to_points(device, values)


def to_points(device: Device, values: Tensor) -> Tensor:
    """(..., setting) from values in the device's units."""
    for column, low, high in _logarithmic(device):
        share = (values[..., column].clamp(min=low / 100) / low).log() / math.log(high / low)
        values = values.select_scatter(low + share * (high - low), -1, column)
    return values


def to_values(device: Device, points: Tensor) -> Tensor:
    """(..., setting) in the device's units."""
    for column, low, high in _logarithmic(device):
        share = (points[..., column] - low) / (high - low)
        points = points.select_scatter(low * (high / low) ** share, -1, column)
    return points


def _logarithmic(device: Device) -> list[tuple[int, float, float]]:
    return [(i, *s.range) for i, s in enumerate(device.settings.values()) if s.scale == "log"]


def setting_ranges(device: Device) -> Tensor:
    """(2, setting) the lowest and highest values."""
    return torch.tensor([s.range for s in device.settings.values()], dtype=torch.float64).T


def sobol(count: int, dimensions: int, seed: int) -> Tensor:
    """(count, dimensions) points that fill the unit cube evenly."""
    engine = torch.quasirandom.SobolEngine(dimensions, scramble=True, seed=seed)
    return engine.draw(count, dtype=torch.float64)


def normals(count: int, dimensions: int, seed: int) -> Tensor:
    """(count, dimensions) standard normal numbers, evenly spread."""
    return torch.special.ndtri(sobol(count, dimensions, seed).clamp(1e-3, 1 - 1e-3))


def heating_columns(device: Device) -> tuple[int, Tensor]:
    """The column of the heating's power, and a (setting,) mask of its aim and width."""
    assert device.heating is not None
    names, aims = list(device.settings), (device.heating.center, device.heating.width)
    return names.index(device.heating.power), torch.tensor([name in aims for name in names])


def without_heating(device: Device, points: Tensor) -> Tensor:
    """(..., setting) with no power, and mid-range standing in for the aim and the width."""
    if device.heating is None:
        return points
    power, aims = heating_columns(device)
    cold = torch.where(aims, setting_ranges(device).mean(0), points)
    return cold * (torch.arange(len(aims)) != power)


def canonical(device: Device, points: Tensor) -> Tensor:
    """(..., setting) in which shots without power don't differ by their aim and width."""
    if device.heating is None:
        return points
    power, aims = heating_columns(device)
    heated = points[..., power, None] > 0
    return points if heated.all() else points.where(heated | ~aims, without_heating(device, points))


def from_unit(box: Tensor, unit: Tensor) -> Tensor:
    """(..., setting) points of a (2, setting) box, from their place in the unit cube."""
    return torch.lerp(box[0], box[1], unit)


def as_settings(device: Device, point: Tensor) -> dict[str, float]:
    return dict(zip(device.settings, to_values(device, point).tolist(), strict=True))
