"""The covariance of what the GP's mean misses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import sqrt
from zlib import crc32

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.observation import Observation
from nextshot.models.slow.batch import Batch
from nextshot.models.slow.config import SMOOTHNESS, Hyperparameters
from nextshot.models.slow.mean import Mean
from nextshot.models.space import as_points, heating_columns, setting_ranges, without_heating

FAINT = 0.15  # of the power's range: below it, aim and width matter less and less
REMEMBERED = (1.0, 0.5, 0.25)  # how much is left of an ending's effect, one to three shots later
CARRY_OVER = 0.15  # the prior's centre for the spread of such an effect
SCALES = (
    "lengths",
    "settings",
    "fading",
    "fading_shots",
    "drift",
    "drift_shots",
    "day",
    "shot",
    "carry_over",
)


def correlation(kernel: str, one: Tensor, other: Tensor, lengths: Tensor | float) -> Tensor:
    """(point, point) for (point, setting): Matérn's, or its limit."""
    one, other = one / lengths, other / lengths
    norms = one.square().sum(1)[:, None] + other.square().sum(1)
    squares = norms.addmm(one, other.T, alpha=-2).clamp(min=1e-20)
    if (nu := SMOOTHNESS[kernel]) is None:
        return (-squares / 2).exp()
    apart = sqrt(2 * nu) * squares.sqrt()
    return (1 + (nu > 1) * apart + (nu > 2) / 3 * apart.square()) * (-apart).exp()


def coordinates(device: Device, points: Tensor) -> Tensor:
    """(..., setting) in ranges. As the power fades, so do differences of aim and width."""
    span = setting_ranges(device).diff(dim=0)[0]
    if device.heating is not None:
        power, aims = heating_columns(device)
        share = (points[..., power, None] / (FAINT * span[power])).clamp(0, 1)
        points = torch.where(
            aims, torch.lerp(without_heating(device, points), points, share), points
        )
    return points / span


def precedents(
    device: Device, earlier: Sequence[Observation], shot: int, day: str | None
) -> list[float]:
    """(1 + ending,) whether it is its day's first, and how lately each ending came that day."""
    recent = dict.fromkeys(device.endings, 0.0)
    for seen in earlier[-len(REMEMBERED) :]:
        if seen.event and seen.day == day and 0 < shot - seen.shot <= len(REMEMBERED):
            recent[seen.ending or device.event_key] += REMEMBERED[shot - seen.shot - 1]
    return [float(day is not None and (not earlier or earlier[-1].day != day)), *recent.values()]


@dataclass(frozen=True)
class Inputs(Batch):
    """The GP's inputs. Each is (shot,), but the (shot, setting) `coordinates` and `precedents`."""

    settings: Tensor
    shot: Tensor
    day: Tensor  # a checksum of its name; NaN if unknown, which equals no other day
    off_scenario: Tensor
    observational: Tensor
    precedents: Tensor

    @classmethod
    def of(
        cls, device: Device, shots: Sequence[Observation], before: Sequence[list[float]] = ()
    ) -> "Inputs":
        """`before` are each one's `precedents`, where they matter."""
        rows = [(o.shot, _day_code(o.day), o.off_scenario, o.observational) for o in shots]
        shot, day, left, observational = torch.tensor(rows, dtype=torch.float64).reshape(-1, 4).T
        points = as_points(device, [o.settings for o in shots])
        preceded = torch.zeros(len(shots), 1 + len(device.endings), dtype=torch.float64)
        preceded = preceded.new_tensor(before) if before else preceded
        return cls(coordinates(device, points), shot, day, left, observational, preceded)

    @classmethod
    def coming(
        cls, device: Device, earlier: Sequence[Observation], shot: int, day: str | None
    ) -> "Inputs":
        """One shot, whose settings `at` gives. It follows all those, whatever its number says."""
        if earlier and (last := earlier[-1]).shot > shot:
            shot, day = last.shot + 1, day if day == last.day else None
        unset = Observation(
            shot, {n: s.range[0] for n, s in device.settings.items()}, 0, False, day
        )
        return cls.of(device, [unset], [precedents(device, earlier, shot, day)])

    def at(self, device: Device, points: Tensor) -> "Inputs":
        """The same shots with other (point, setting) settings; a single one broadcasts to each."""
        return replace(self, settings=coordinates(device, points))


def _day_code(day: str | None) -> float:
    return torch.nan if day is None else crc32(day.encode())


@dataclass(frozen=True)
class Residual:
    """The covariance of the log hazard's residual, with the `SCALES` of `Hyperparameters`."""

    kernel: str
    scales: Mapping[str, Tensor]
    mean: Mean

    @classmethod
    def of(cls, kernel: str, fitted: Hyperparameters, mean: Mean) -> "Residual":
        usual = {"carry_over": [CARRY_OVER] * (1 + len(mean.device.endings))}
        scales = {n: getattr(fitted, n) or usual.get(n, 0) for n in SCALES}
        return cls(
            kernel, {n: torch.tensor(s, dtype=torch.float64) for n, s in scales.items()}, mean
        )

    def between(self, one: Inputs, other: Inputs) -> Tensor:
        """(shot, shot) covariance, without what is a shot's alone."""
        scale, apart = self.scales, (one.shot[:, None] - other.shot).abs()
        alike = correlation(self.kernel, one.settings, other.settings, scale["lengths"])
        fading = scale["fading"] ** 2 * (-apart / scale["fading_shots"]).exp()
        drift = scale["drift"] ** 2 * (-apart / scale["drift_shots"]).exp()
        same_day = (one.day[:, None] == other.day) | (apart == 0)
        level = drift + scale["day"] ** 2 * same_day
        shape = alike * (scale["settings"] ** 2 + fading)
        return level + shape + self._features(one) @ self._features(other).T

    def among(self, inputs: Inputs) -> Tensor:
        """With each shot's own part, which its spells share."""
        off = self.mean.assumed.off_scenario_spread**2 * inputs.off_scenario
        own = (self.scales["shot"] ** 2 + off).sqrt()
        return self.between(inputs, inputs) + (inputs.shot[:, None] == inputs.shot) * own.outer(own)

    def variance(self, inputs: Inputs) -> Tensor:
        """(shot,) the diagonal of `between`."""
        spreads = [self.scales[name] for name in ("settings", "fading", "drift", "day")]
        return sum(s**2 for s in spreads) + self._features(inputs).square().sum(1)

    def _features(self, inputs: Inputs) -> Tensor:
        """(shot, feature) of the linear terms. Shots that operators chose have one of their own."""
        mean = self.mean
        offsets = inputs.settings - mean.centre / mean.span
        apparent = mean.confounding * inputs.observational[:, None]
        return torch.column_stack(
            [
                torch.full_like(offsets[:, 0], mean.assumed.level_spread * (2 - mean.trust)),
                offsets * mean.slope_spreads,
                offsets * apparent,
                4 * offsets**3 * apparent,  # a reaction may be steepest at its extremes
                (inputs.precedents * self.scales["carry_over"]).expand(len(offsets), -1),
            ]
        )
