"""All that the slow model expects of the coming shot, as functions of its settings."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.slow.gp.posterior import FEW_NODES as FEW_NODES
from nextshot.models.slow.gp.posterior import Posterior
from nextshot.models.slow.predictive.quantity import Quantity
from nextshot.models.slow.scenario import Scenario
from nextshot.models.space import canonical, to_values


@dataclass(frozen=True)
class Predictive:
    """Points are (point, setting), in the order of `device`. Gradients flow through them.

    Attributes:
        device: The campaign's. Its last settings may be the heating's timing, which the scenario's
            device lacks: the slow model takes a shot as heated for a while, and unheated otherwise.
        quantity: Fits the model of a quantity, by name.
    """

    device: Device
    scenario: Scenario
    posterior: Posterior
    quantity: Callable[[str], Quantity]
    shot: int
    day: str | None

    def split(self, points: Tensor) -> tuple[Tensor, Tensor | None]:
        """The scenario's own settings, and the (point, 2) heating windows in s if they are free."""
        own, heating = points[:, : len(self.scenario.device.settings)], self.device.heating
        if heating is None or not heating.timing:
            return own, None
        names, windows = list(self.device.settings), self._usual_windows(points)
        for end, name in enumerate((heating.on, heating.off)):
            if name is not None:
                windows = windows.select_scatter(points[:, names.index(name)], 1, end)
        return own, windows

    def residual(self, points: Tensor, joint: bool = False) -> tuple[Tensor, Tensor]:
        """The (hypothesis, point) mean of f, and its variance or, if `joint`, its covariance."""
        return self.posterior.residual(self.split(points)[0], self.shot, self.day, joint)

    def onsets(
        self, points: Tensor, times: Tensor, residuals: Tensor, rows: slice = slice(None)
    ) -> Tensor:
        """(..., hypothesis, point, time) expected, for (..., hypothesis, point) residuals."""
        posterior, (own, windows) = self.posterior, self.split(points)
        heated = posterior.heated_onsets(own, times, windows, rows)
        unheated, _ = posterior.unheated_onsets(own, times, self.shot, self.day, windows)
        return heated * residuals.exp()[..., None] + unheated[rows]

    def chances(self, points: Tensor) -> Tensor:
        """(sample, point) equally likely values of the chance of staying stable."""
        own, windows = self.split(points)
        own, horizon = canonical(self.scenario.device, own), self.scenario.horizon
        chances = self.posterior.stable_chances(own, horizon, self.shot, self.day, windows)
        chances = chances.unflatten(-1, (-1, 4)).mean(-1).transpose(0, 1).flatten(1)
        return self.posterior.echoed(chances, own, torch.tensor([horizon]), self.shot).T

    def knows(self, name: str) -> bool:
        return name in self.device.settings or self.quantity(name).known

    def value(self, name: str, points: Tensor) -> tuple[Tensor, Tensor]:
        """The (point,) mean and standard deviation of a setting, or else of a quantity."""
        if name in self.device.settings:
            values = to_values(self.device, points)[:, list(self.device.settings).index(name)]
            return values, torch.zeros_like(values)
        own, windows = self.split(points)
        windows = self._usual_windows(points) if windows is None else windows
        return self.quantity(name).forecast(own, windows, self.day)

    def _usual_windows(self, points: Tensor) -> Tensor:
        usual = self.scenario.heating_window or (self.scenario.start, self.scenario.end)
        return points.new_tensor(usual).expand(len(points), 2)
