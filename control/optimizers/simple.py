"""Baselines that fit nothing."""

import numpy as np
import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request, Settings
from nextshot.control.optimizers.search import request_box, search
from nextshot.control.optimizers.space import Space
from nextshot.data_pipeline.device import Device
from nextshot.models.observation import Observation
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.scenario.building import surface_radii
from nextshot.models.space import as_points, as_settings, setting_ranges

NEAR_CONTEXT = 0.06  # of the context's range
TEXTBOOK_POWER, TEXTBOOK_WIDTH = 2.0, 0.04  # MW, and rho


class Random:
    """Any allowed settings."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.device, self.generator = scenario.device, np.random.default_rng(seed)

    def ask(self, request: Request) -> Settings:
        if request.offers:
            return request.offers[self.generator.integers(len(request.offers))]
        low, high = request_box(self.device, request).numpy()
        space, drawn = Space(self.device, request), self.generator.uniform(low, high)
        return as_settings(self.device, space.nearest(torch.from_numpy(drawn)))

    def tell(self, observation: Observation) -> None:
        """It learns nothing."""


class DynamicsAlone:
    """What the dynamics model finds safest, whatever happens."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self.seed = scenario, seed

    def ask(self, request: Request) -> Settings:
        scenario, prior = self.scenario, self.scenario.prior

        def safety(points: Tensor) -> Tensor:
            rates = prior.uncorrected(points).exp()
            return -rates @ prior.shares(scenario.horizon).double()

        return as_settings(scenario.device, search(scenario.device, request, safety, self.seed)[0])

    def tell(self, observation: Observation) -> None:
        """It learns nothing."""


class RepeatBest(Random):
    """The controls of the longest-lived shot near this context; the latest, if several tie."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        super().__init__(scenario, seed)
        self.horizon, self.shots = scenario.horizon, list(scenario.history)

    def ask(self, request: Request) -> Settings:
        if not self.shots:
            return super().ask(request)
        device = self.device
        span = setting_ranges(device).diff(dim=0)[0]

        def merit(shot: Observation) -> tuple[bool, float, int]:
            near = all(
                abs(shot.settings[name] - request.context[name]) <= NEAR_CONTEXT * span[column]
                for column, name in enumerate(device.settings)
                if name in request.context
            )
            return near, min(shot.time, self.horizon), shot.shot

        return _nearest(device, request, max(self.shots, key=merit).settings)

    def tell(self, observation: Observation) -> None:
        self.shots.append(observation)


class Textbook:
    """2 MW in a narrow beam on the reference's measured surface, and all else as in the reference.

    Where nothing shows a surface, the reference's aim stays too. What it lacks is mid-range.
    """

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.device = device = scenario.device
        self.settings = {name: sum(setting.range) / 2 for name, setting in device.settings.items()}
        self.settings |= scenario.reference.info.settings if scenario.reference else {}
        if (heating := device.heating) and (surface := device.event.surface):
            self.settings |= {heating.power: TEXTBOOK_POWER, heating.width: TEXTBOOK_WIDTH}
            radii = surface_radii(device, surface, scenario.edges, scenario.reference, {})
            self.settings |= {} if radii is None else {heating.center: float(radii.mean())}

    def ask(self, request: Request) -> Settings:
        return _nearest(self.device, request, self.settings)

    def tell(self, observation: Observation) -> None:
        """It learns nothing."""


def _nearest(device: Device, request: Request, settings: Settings) -> Settings:
    """The allowed settings, or the offer, that come nearest."""
    point = as_points(device, [settings])[0].clamp(*request_box(device, request))
    if not request.offers:
        return as_settings(device, Space(device, request).nearest(point))
    apart = (as_points(device, list(request.offers)) - point) / setting_ranges(device).diff(dim=0)
    return request.offers[int(apart.norm(dim=1).argmin())]
