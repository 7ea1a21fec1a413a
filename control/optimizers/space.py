"""The settings that a request leaves open: their box, their steps and their linear requirements."""

import torch
from torch import Tensor

from nextshot.control.goals.requirements import ROUNDING, listed, on_settings
from nextshot.control.optimizers.base import Request
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.models.space import from_unit, sobol, to_points, to_values

PROJECTIONS = 24
AIM_SLACK = 0.006  # rho, kept for the mirrors' steps


class Space:
    """Points are (point, setting), as in `nextshot.models.space`.

    Attributes:
        box: (2, setting) the lowest and highest points; they are equal for the context.
        span: (setting,) between those; zero for what is held.
    """

    def __init__(self, device: Device, request: Request) -> None:
        spans = {name: (value, value) for name, value in request.context.items()}
        for name in request.bounds.keys() & device.settings.keys():
            spans[name] = device.settings[name].steps_within(request.bounds[name])
        self._values = torch.tensor([spans[n] for n in device.settings], dtype=torch.float64).T
        self.device, self.box = device, to_points(device, self._values)
        self.span = self.box.diff(dim=0)[0]
        self.requirements = on_settings(device, request.requirements)
        rows = [[r.weights.get(name, 0.0) for name in device.settings] for r in self.requirements]
        self._weights = self.box.new_tensor(rows).reshape(len(rows), len(self.span))
        aims = device.heating.settings[:2] if device.heating and device.hardware else ()
        slack = AIM_SLACK * self.box.new_tensor([name in aims for name in device.settings])
        bounds = self.box.new_tensor([requirement.bound for requirement in self.requirements])
        self._bounds = bounds - self._weights.abs() @ (slack * (self.span > 0))
        self._steps = self.box.new_tensor([s.spacing or 0.0 for s in device.settings.values()])
        usual = [request.usual.get(name, torch.nan) for name in device.settings]
        self._usual = self.box.new_tensor(usual).clamp(*self.box)

    def at_usual(self, points: Tensor) -> Tensor:
        """With the freed actuators as near to their usual values as is allowed."""
        return torch.where(self._usual.isnan(), points, self._usual)

    def spread(self, count: int, seed: int) -> Tensor:
        """Up to `count` allowed points, all over the space."""
        # Overshooting the box puts points on its faces and corners, where optima often lie.
        unit = 1.3 * sobol(count, len(self.span), seed) - 0.15
        if not len(points := self.settle(from_unit(self.box, unit))):
            raise InputError(
                f"No settings for this shot meet {listed(self.requirements)}, within the limits, "
                "the steps and the hardware's reach. Loosen one of those, or the requirement."
            )
        return points

    def settle(self, points: Tensor) -> Tensor:
        """Each point moved into the box and the requirements, and onto steps; else left out."""
        points = points.clamp(*self.box)
        if not self.requirements and not self._steps.any():
            return points
        values, (low, high) = to_values(self.device, points), self._values
        # Alternating projections, in shares of each span; overshooting makes them end inside.
        for _ in range(PROJECTIONS if self.requirements else 0):
            for weights, bound in zip(self._weights, self._bounds, strict=True):
                can_move = torch.where(weights > 0, values > low, values < high)
                direction = weights * (high - low) ** 2 * can_move
                excess = (values @ weights - bound).clamp(min=0)
                length = (excess / (direction @ weights).clamp(min=1e-300)).clamp(max=1e300)
                values = (values - 1.001 * length[:, None] * direction).clamp(low, high)
        stepped = low + self._steps * ((values - low) / self._steps.clamp(min=1e-300)).round()
        values = torch.where(self._steps > 0, stepped, values).clamp(low, high)
        return to_points(self.device, values[self._meets(values)])

    def nearest(self, point: Tensor) -> Tensor:
        """An allowed point near this (setting,) one."""
        if len(settled := self.settle(point[None])):
            return settled[0]
        points = self.spread(256, 0)
        return points[((points - point) / self.span.clamp(min=1e-300)).norm(dim=1).argmin()]

    def allows(self, points: Tensor) -> Tensor:
        """(point,) whether each is in the box and meets the requirements."""
        inside = (points == points.clamp(*self.box)).all(1)
        return inside & self._meets(to_values(self.device, points))

    def _meets(self, values: Tensor) -> Tensor:
        rounding = ROUNDING / 2 * values.abs() @ self._weights.abs().T
        return (values @ self._weights.T <= self._bounds + rounding).all(1)
