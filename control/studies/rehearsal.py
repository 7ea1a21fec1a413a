"""Rehearsing whole days on machines that are drawn from the slow model's own uncertainty."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request, Settings
from nextshot.control.optimizers.default import Advisor
from nextshot.control.optimizers.space import Space
from nextshot.models.slow.predictive.model import Predictive
from nextshot.models.space import as_points, normals, to_values

SPREAD_POINTS, NEAR_POINTS = 384, 128  # all over the bounds, and about the first shot
NEAR = 0.08  # of each control's allowed span
FAVOURITES = 24  # the best on average, kept beside the best under each hypothesis
STAGES = 4  # of a shot, in which an onset may come
DAYS = 2304  # the sampling error of a chance is then about one point
MAX_LOG_FACTOR = 2.0


@dataclass(frozen=True)
class Rehearsal:
    """Ways that the machine may be today, and how some choices of settings fare in each.

    Attributes:
        points: (point, setting) the choices. The first is the day's first shot.
        real: (stage, draw, point) the chance of lasting through each stage.
        imagined: The same for other draws, which stand for what the optimizer knows. If it knew
            the real ones, a few outcomes would single one out.
    """

    names: list[str]
    points: Tensor
    real: Tensor
    imagined: Tensor

    @classmethod
    def draw(
        cls, advisor: Advisor, request: Request, first: Settings, chance: float | None = None
    ) -> "Rehearsal":
        """The draws are scaled to any `chance`, the first shot's forecast with its real beams."""
        predictive, scenario = advisor.predictive(request.shot, request.day), advisor.scenario
        times = torch.linspace(scenario.start, scenario.horizon, STAGES + 1).double()[1:]
        points = _choices(predictive, request, first, advisor.seed)
        real, imagined = (
            predictive.survival(points, times, advisor.seed + n).movedim(-1, 0).float()
            for n in (0, 1)
        )

        # Survival to a power multiplies the hazard, which is what real beams do to it.
        factors = torch.linspace(-MAX_LOG_FACTOR, MAX_LOG_FACTOR, 401).exp()
        reached = real[-1, :, :1].pow(factors).mean(0)
        factor = 1.0 if chance is None else factors[(reached - chance).abs().argmin()]
        device = predictive.device
        return cls(list(device.settings), to_values(device, points), real**factor, imagined**factor)

    @property
    def best_now(self) -> float:
        """The chance of the settings that are best on what is known."""
        return float(self.real[-1].mean(0).max())

    @property
    def best_possible(self) -> float:
        """The chance that would be had, on average, by knowing the machine exactly."""
        return float(self.real[-1].amax(1).mean())

    def rehearse(self, shots: int, max_step: Mapping[str, float], seed: int) -> np.ndarray:
        """(shots + 1,) the chance of at least 0, 1, ... stable shots in a day.

        After the first, each shot has the best chance given the day's outcomes so far, by Bayes'
        rule over the imagined draws. Traces would teach more, and are not rehearsed.
        """
        generator = torch.Generator().manual_seed(seed)
        steps = torch.tensor([max_step.get(name, np.inf) for name in self.names])
        too_far = ((self.points[:, None] - self.points).abs() > steps).any(-1)
        lasted = self.imagined
        endings = torch.cat([1 - lasted[:1], -lasted.diff(dim=0), lasted[-1:]]).clamp(min=1e-6).mT
        draw = torch.arange(DAYS) % self.real.shape[1]
        weights = torch.ones(DAYS, lasted.shape[1], dtype=torch.float32)
        choice, stable = torch.zeros(2, DAYS, dtype=torch.long)
        for _ in range(shots):
            luck = torch.rand(DAYS, generator=generator, dtype=torch.float32)
            stage = (luck < self.real[:, draw, choice]).sum(0)
            stable = stable + (stage == STAGES)
            weights *= endings[stage, choice]
            weights = (weights / weights.sum(1, keepdim=True)).clamp_(min=1e-20)
            choice = (weights @ lasted[-1]).masked_fill(too_far[choice], -1).argmax(1)
        return (stable[:, None] >= torch.arange(shots + 1)).double().mean(0).numpy()


def _choices(predictive: Predictive, request: Request, first: Settings, seed: int) -> Tensor:
    """(point, setting) the first shot, and the settings that some hypothesis finds best."""
    device = predictive.device
    start = as_points(device, [first])
    # A goal's setting and any freed context stay as they are: safety alone would lower them.
    moving = [name for name in device.controls if not request.goal or name != request.goal.name]
    held = {name: first[name] for name in device.settings if name not in moving}
    bounds = {name: request.bounds[name] for name in moving}
    space = Space(device, replace(request, context=held, bounds=bounds))
    near = start + NEAR * space.span * normals(NEAR_POINTS, len(space.span), seed)
    points = torch.cat([space.spread(SPREAD_POINTS, seed), space.settle(near)])
    chances = predictive.chances(points)
    favourites = chances.mean(0).topk(min(FAVOURITES, len(points))).indices
    return torch.cat([start, points[torch.cat([chances[::7].argmax(1), favourites]).unique()]])
