"""The covariance of what the prior misses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from zlib import crc32

import torch
from gpytorch.kernels import Kernel
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.config import ASSUMED, make_kernel
from nextshot.models.space import as_points, heating_columns, setting_ranges, without_heating

FAINT = 0.15  # of the power's range: below it, aim and width matter less and less


@cache
def _unit_kernel(name: str) -> Kernel:
    return make_kernel(name).double().initialize(lengthscale=1.0).requires_grad_(False)


def coordinates(device: Device, points: Tensor) -> Tensor:
    """(..., setting) in ranges. As the power fades, so do differences of aim and width."""
    span = setting_ranges(device).diff(dim=0)[0]
    if device.heating is not None:
        power, aims = heating_columns(device)
        felt = (points[..., power, None] / (FAINT * span[power])).clamp(0, 1)
        points = torch.where(
            aims, torch.lerp(without_heating(device, points), points, felt), points
        )
    return points / span


@dataclass(frozen=True)
class Inputs:
    """The GP's inputs; each is (shot,) but `settings`, the (shot, setting) `coordinates`."""

    settings: Tensor
    shot: Tensor
    day: Tensor  # a checksum of its name; NaN if unknown, which equals no other day
    off_scenario: Tensor

    @classmethod
    def of(cls, device: Device, observations: Sequence[Observation]) -> "Inputs":
        rows = [(o.shot, _day_code(o.day), o.off_scenario) for o in observations]
        shot, day, off_scenario = torch.tensor(rows, dtype=torch.float64).reshape(-1, 3).T
        points = as_points(device, [o.settings for o in observations])
        return cls(coordinates(device, points), shot, day, off_scenario)

    @classmethod
    def options(cls, device: Device, points: Tensor, shot: int, day: str | None) -> "Inputs":
        """(point, setting) choices for one coming shot."""
        ones = torch.ones(len(points), dtype=torch.float64)
        return cls(coordinates(device, points), shot * ones, _day_code(day) * ones, 0 * ones)

    @classmethod
    def joined(cls, parts: Sequence["Inputs"]) -> "Inputs":
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: slice) -> "Inputs":
        return Inputs(*(values[rows] for values in vars(self).values()))


def _day_code(day: str | None) -> float:
    return torch.nan if day is None else crc32(day.encode())


@dataclass(frozen=True)
class Residual:
    """The covariance of the log hazard's residual. Spreads are standard deviations.

    Attributes:
        scales: `lengths` of each setting, in ranges; the spread of what depends on `settings`,
            and of the `fading` part of that, which is forgotten over `fading_shots`; that of the
            level's `drift` over `drift_shots`; of a run `day`'s level; and of one `shot`'s.
    """

    kernel: str
    scales: Mapping[str, Tensor]

    def between(self, one: Inputs, other: Inputs) -> Tensor:
        """(shot, shot) covariance, without what is a shot's alone."""
        scale = self.scales
        apart = (one.shot[:, None] - other.shot).abs()
        alike = _unit_kernel(self.kernel).forward(
            one.settings / scale["lengths"], other.settings / scale["lengths"]
        )
        shape = (
            scale["settings"] ** 2 + scale["fading"] ** 2 * (-apart / scale["fading_shots"]).exp()
        )
        near = torch.cdist(one.settings, other.settings) / ASSUMED.rough_length
        rough = ASSUMED.rough_spread**2 * (-near.square() / 2).exp()
        drift = scale["drift"] ** 2 * (-apart / scale["drift_shots"]).exp()
        same_day = (one.day[:, None] == other.day) | (apart == 0)
        return (
            alike * shape + rough + drift + scale["day"] ** 2 * same_day + ASSUMED.level_spread**2
        )

    def among(self, inputs: Inputs) -> Tensor:
        """With each shot's own part, which its spells share."""
        own = (
            self.scales["shot"] ** 2 + ASSUMED.off_scenario_spread**2 * inputs.off_scenario
        ).sqrt()
        return self.between(inputs, inputs) + (inputs.shot[:, None] == inputs.shot) * own.outer(own)

    @property
    def variance(self) -> float:
        """Of a coming shot, before any data."""
        spreads = [self.scales[name] for name in ("settings", "fading", "drift", "day", "shot")]
        return (
            float(sum(spread**2 for spread in spreads))
            + ASSUMED.level_spread**2
            + ASSUMED.rough_spread**2
        )


def expected_hyperparameters(settings: int, trust: float | None) -> dict[str, Any]:
    """What is assumed before any shot is seen. `trust` is None without a dynamics model."""
    informed = min(max(trust or 0.0, 0.0), 1.0)
    return {
        "lengths": [0.3] * settings,
        "settings": 1.0 - 0.7 * informed,
        "fading": 0.3,
        "fading_shots": 500.0,
        "drift": 0.25,
        "drift_shots": 200.0,
        "day": 0.3,
        "shot": 0.25,
        "trust": trust or 0.0,
        "baseline_shift": [0.0] * BINS,
    }


def split_scales(hyperparameters: Mapping[str, Any]) -> dict[str, Tensor]:
    """The hyperparameters that `Residual` takes."""
    names = ("lengths", "settings", "fading", "fading_shots", "drift", "drift_shots", "day", "shot")
    return {name: torch.tensor(hyperparameters[name], dtype=torch.float64) for name in names}
