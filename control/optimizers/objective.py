"""A shot's value towards a request's goal, and how far it is from the requirements."""

import torch
from torch import Tensor

from nextshot.control.goals.goal import Estimate
from nextshot.control.optimizers.base import Request
from nextshot.control.optimizers.space import Space
from nextshot.models.slow.predictive.model import Predictive

INTERVAL = 1.2816  # standard deviations to either end of an 80% interval
NOISE = 0.05  # of a signal's highest plausible value
MOVING_COST = 0.015  # of a chance, for a whole span; an actuator that makes no difference stays put
CAP_MARGIN = 0.5  # standard deviations of a share: a search ends where a forecast is too hopeful


def estimate(predictive: Predictive, name: str, point: Tensor) -> Estimate | None:
    """A setting's or a quantity's value at one (setting,) point; None if nothing is known."""
    if not predictive.knows(name):
        return None
    mean, spread = map(float, predictive.value(name, point[None]))
    shots = predictive.quantity(name).shots if spread else None
    least, most = predictive.device.plausible(name)
    # A power or a density is plausible a little below zero only as a sensor's noise.
    least = max(least, 0) if least > -NOISE * most else least
    low, mean, high = (max(mean + side * INTERVAL * spread, least) for side in (-1, 0, 1))
    return Estimate(mean=mean, interval=(low, high), shots=shots)


class Objective:
    """Points are (point, setting), in the order of the campaign's device."""

    def __init__(self, predictive: Predictive, request: Request) -> None:
        self.predictive, self.request, self.goal = predictive, request, request.goal
        self.space = Space(predictive.device, request)
        self.curiosity = max(0.0, 2 * request.exploration - 1)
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

    def moving_cost(self, points: Tensor) -> Tensor:
        """(point,) for leaving the reference shot's waveforms. Exploring waives it."""
        apart = (points - self.space.at_usual(points)).abs() / self.space.span.clamp(min=1e-300)
        return MOVING_COST * (1 - self.curiosity) * apart.sum(1)

    def shortfall(self, points: Tensor, chances: Tensor) -> Tensor:
        """(point,) by how much forecasts overstep the requirements and the caps on endings.

        A quantity's 80% interval counts, in standard deviations, so that the least shortfall is the
        likeliest to meet it. `chances` are each point's of lasting.
        """
        total = torch.zeros(len(points), dtype=torch.float64)
        for requirement in self._forecast:
            excess, variance = -requirement.bound + 0 * total, 0 * total
            for name, weight in requirement.weights.items():
                mean, spread = self.predictive.value(name, points)
                excess, variance = excess + weight * mean, variance + (weight * spread) ** 2
            total = total + (excess / variance.sqrt().clamp(min=1e-300) + INTERVAL).clamp(min=0)
        for ending, cap in self.request.caps.items():
            shares = self.predictive.shares(points)[..., self.predictive.endings.index(ending)]
            likely = (1 - chances) * (shares.mean(0) + CAP_MARGIN * shares.std(0))
            total = total + 10 * (likely - cap).clamp(min=0)
        return total
