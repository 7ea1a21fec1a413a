"""The covariance of what the prior misses, and the fit of its hyperparameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from zlib import crc32

import torch
from gpytorch.kernels import Kernel, MaternKernel, RBFKernel
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.likelihood import Fit, Outcomes, fit_censored, newton_step
from nextshot.models.space import as_points, setting_ranges

SMOOTHNESS = {"matern12": 0.5, "matern32": 1.5, "matern52": 2.5, "rbf": None}
LEVEL_SPREAD = 0.5
OFF_SCENARIO_SPREAD = 1.5


def make_kernel(name: str, **options: Any) -> Kernel:
    if name not in SMOOTHNESS:
        raise InputError(f"There is no kernel '{name}'. Choose from {', '.join(SMOOTHNESS)}.")
    nu = SMOOTHNESS[name]
    return RBFKernel(**options) if nu is None else MaternKernel(nu, **options)


@cache
def _unit_kernel(name: str) -> Kernel:
    return make_kernel(name).double().initialize(lengthscale=1.0).requires_grad_(False)


@dataclass(frozen=True)
class Sites:
    """Where shots lie for the GP; each is (shot,) but `settings`, (shot, setting) in ranges."""

    settings: Tensor
    shot: Tensor
    day: Tensor  # a checksum of its name; NaN if unknown, which equals no other day
    off_scenario: Tensor

    @classmethod
    def of(cls, device: Device, observations: Sequence[Observation]) -> "Sites":
        rows = [(o.shot, _day_code(o.day), o.off_scenario) for o in observations]
        shot, day, off_scenario = torch.tensor(rows, dtype=torch.float64).reshape(-1, 3).T
        points = as_points(device, [o.settings for o in observations])
        return cls(points / setting_ranges(device).diff(dim=0), shot, day, off_scenario)

    @classmethod
    def options(cls, device: Device, points: Tensor, shot: int, day: str | None) -> "Sites":
        """(point, setting) choices for one coming shot."""
        ones = torch.ones(len(points), dtype=torch.float64)
        settings = points / setting_ranges(device).diff(dim=0)
        return cls(settings, shot * ones, _day_code(day) * ones, 0 * ones)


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

    def between(self, one: Sites, other: Sites) -> Tensor:
        """(shot, shot) covariance, without what is a shot's alone."""
        scale = self.scales
        apart = (one.shot[:, None] - other.shot).abs()
        alike = _unit_kernel(self.kernel).forward(
            one.settings / scale["lengths"], other.settings / scale["lengths"]
        )
        shape = (
            scale["settings"] ** 2 + scale["fading"] ** 2 * (-apart / scale["fading_shots"]).exp()
        )
        drift = scale["drift"] ** 2 * (-apart / scale["drift_shots"]).exp()
        same_day = (one.day[:, None] == other.day) | (apart == 0)
        return alike * shape + drift + scale["day"] ** 2 * same_day + LEVEL_SPREAD**2

    def among(self, sites: Sites) -> Tensor:
        own = self.scales["shot"] ** 2 + OFF_SCENARIO_SPREAD**2 * sites.off_scenario
        return self.between(sites, sites) + own.diag()

    @property
    def variance(self) -> float:
        """Of a coming shot, before any data."""
        spreads = [self.scales[name] for name in ("settings", "fading", "drift", "day", "shot")]
        return float(sum(spread**2 for spread in spreads)) + LEVEL_SPREAD**2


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


def fit_hyperparameters(
    expected: Mapping[str, Any],
    kernel: str,
    sites: Sites,
    outcomes: Outcomes,
    typical: Tensor,
    log_rates: Tensor,
) -> dict[str, Any]:
    """Maximise the evidence, under priors centred on `expected`.

    Args:
        typical: (bin,) the log hazard of a typical shot.
        log_rates: (shot, bin) each shot's out-of-sample prior.
    """
    centres = split_scales(expected)
    logs = {name: torch.zeros_like(value, requires_grad=True) for name, value in centres.items()}
    # The baseline's shift is a level, a slope and bends, each in standard deviations.
    bends = torch.zeros(BINS, dtype=torch.float64, requires_grad=True)
    doubt = torch.zeros((), dtype=torch.float64, requires_grad=True)
    free = [*logs.values(), bends, doubt]
    last: Fit | None = None

    def current() -> tuple[dict[str, Tensor], Tensor, Tensor]:
        scales = {name: centres[name] * (0.7 * logs[name]).exp() for name in logs}
        shift = (0.15 * bends[2:]).cumsum(0).cumsum(0)
        shift = torch.cat([shift.new_zeros(2), shift]) + 0.3 * bends[1] * torch.arange(BINS)
        # A good model has the level and the timing right, whatever one unlucky shot did.
        shift = (shift - shift.mean() + bends[0]) * (1 - 0.7 * min(expected["trust"], 1))
        shift = shift + torch.tensor(expected["baseline_shift"])
        return scales, expected["trust"] + 0.25 * doubt, shift

    def loss() -> Tensor:
        nonlocal last
        scales, trust, shift = current()
        covariance = Residual(kernel, scales).among(sites)
        corrected = typical + shift + trust * (log_rates - typical)
        exposure, at_onsets = outcomes.terms(corrected.clamp(max=12))
        with torch.no_grad():
            last = fit_censored(covariance, exposure, outcomes.events, last, tolerance=0.003)
        step = newton_step(covariance, exposure, outcomes.events, last.mean, last.variance)
        penalty = sum(values.square().sum() for values in free) / 2
        total = penalty - step.evidence - at_onsets.sum()
        optimizer.zero_grad()
        total.backward()
        return total

    optimizer = torch.optim.LBFGS(
        free,
        max_iter=60,
        tolerance_change=1e-3,
        line_search_fn="strong_wolfe",
    )
    optimizer.step(loss)
    scales, trust, shift = current()
    fitted = scales | {"trust": trust.clamp(min=0), "baseline_shift": shift}
    return {name: value.tolist() for name, value in fitted.items()}
