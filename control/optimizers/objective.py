"""What a shot is worth towards a request's goal, and how far it is from the requirements."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from nextshot.control.goals.goal import Estimate
from nextshot.control.optimizers.base import Request
from nextshot.control.optimizers.space import Space
from nextshot.models.slow.predictive.model import Predictive
from nextshot.models.space import from_unit, to_values

INTERVAL = 1.2816  # standard deviations to either end of an 80% interval
MOVING_COST = 0.015  # of a chance, for a whole span; an actuator that makes no difference stays put
CLIMBING_STEPS = 20


def estimate(predictive: Predictive, name: str, point: Tensor) -> Estimate | None:
    """A setting's or a quantity's value at one (setting,) point; None if nothing is known."""
    if not predictive.knows(name):
        return None
    mean, spread = map(float, predictive.value(name, point[None]))
    return Estimate(mean=mean, interval=(mean - INTERVAL * spread, mean + INTERVAL * spread))


class Objective:
    """Points are (point, setting), in the order of the campaign's device."""

    def __init__(self, predictive: Predictive, request: Request) -> None:
        self.predictive, self.request, self.goal = predictive, request, request.goal
        self.space = Space(predictive.device, request)
        self.curiosity = max(0.0, 2 * request.exploration - 1)
        usual = [request.usual.get(name, torch.nan) for name in predictive.device.settings]
        self._usual = self.space.box.new_tensor(usual).clamp(*self.space.box)
        self._forecast = [
            requirement
            for requirement in request.requirements
            if requirement not in self.space.requirements
            and all(map(predictive.knows, requirement.weights))
        ]

    def goal_value(self, points: Tensor) -> Tensor:
        """(point,) the goal's value, signed so that more is better; zero if nothing is known."""
        if self.goal is None or not self.predictive.knows(self.goal.name):
            return torch.zeros(len(points), dtype=torch.float64)
        return self.goal.sign * self.predictive.value(self.goal.name, points)[0]

    def lower_chance(self, chances: Tensor, points: Tensor) -> Tensor:
        """(point,) the chance that a goal counts on, from (sample, point) ones.

        It is the forecast's, less (1 − exploration) standard deviations. A search for the best
        value ends where the forecast happens to err on the hopeful side, and this allows for that.
        """
        caution = 1 - self.request.exploration if self.goal else 0.0
        return chances.mean(0) - caution * chances.std(0) - self.moving_cost(points)

    def moving_cost(self, points: Tensor) -> Tensor:
        """(point,) for leaving the reference shot's waveforms. Exploring waives it."""
        apart = (points - self.at_usual(points)).abs() / self.space.span.clamp(min=1e-300)
        return MOVING_COST * (1 - self.curiosity) * apart.sum(1)

    def at_usual(self, points: Tensor) -> Tensor:
        """With the freed actuators as near to their usual values as is allowed."""
        return torch.where(self._usual.isnan(), points, self._usual)

    def shortfall(self, points: Tensor) -> Tensor:
        """(point,) by how much the 80% intervals of forecasts overstep their requirements.

        It is in spreads of the quantities, and zero where all is well.
        """
        total = torch.zeros(len(points), dtype=torch.float64)
        for requirement in self._forecast:
            excess, variance, scale = -requirement.bound + 0 * total, 0 * total, 0.0
            for name, weight in requirement.weights.items():
                mean, spread = self.predictive.value(name, points)
                excess, variance = excess + weight * mean, variance + (weight * spread) ** 2
                if name not in self.predictive.device.settings:
                    scale += abs(weight) * self.predictive.quantity(name).spread
            total = total + (excess + INTERVAL * variance.sqrt()).clamp(min=0) / scale
        return total

    def climb(self, starts: Tensor, merit: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Allowed points uphill of `starts`, by BoTorch's gradient search on the slow model.

        `merit` takes (sample, point) chances and their points, and gives (point,).
        """
        from botorch.acquisition import AcquisitionFunction
        from botorch.generation import gen_candidates_scipy

        from nextshot.models.slow.predictive.botorch_model import SlowModel

        space, device, shortfall = self.space, self.predictive.device, self.shortfall

        class Merit(AcquisitionFunction):
            def forward(self, X: Tensor) -> Tensor:
                points = from_unit(space.box, X)
                chances = self.model(to_values(device, points))[:, :, 0, 0].T
                points = points[:, 0]
                penalty = shortfall(points).square() + (30 * space.excess(points)).square()
                return merit(chances, points) - penalty

        unit = ((starts - space.box[0]) / space.span.clamp(min=1e-300))[:, None].clamp(0, 1)
        options = {"maxiter": CLIMBING_STEPS, "maxfun": CLIMBING_STEPS + 5, "ftol": 1e-5}
        # A search that stops early has still improved on its start.
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():
            ends, _ = gen_candidates_scipy(
                unit,
                Merit(SlowModel(self.predictive)),
                0.0,
                1.0,
                options=options,
                use_parallel_mode=False,
            )
        return space.settle(from_unit(space.box, ends.detach()[:, 0]))
