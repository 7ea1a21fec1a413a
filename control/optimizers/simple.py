"""Baselines that fit nothing."""

import numpy as np
import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request, Settings
from nextshot.control.optimizers.search import search
from nextshot.control.optimizers.space import Space
from nextshot.models.observation import Observation
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.scenario.building import surface_line
from nextshot.models.space import as_points, as_settings, setting_ranges

NEAR_CONTEXT = 0.06  # of the context's range
TEXTBOOK_POWER, TEXTBOOK_WIDTH = 2.0, 0.04  # MW, and rho


class _Simple:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self.device, self.seed = scenario, scenario.device, seed
        self.generator, self.shots = np.random.default_rng(seed), list(scenario.history)

    def tell(self, observation: Observation) -> None:
        self.shots.append(observation)

    def _nearest(self, request: Request, settings: Settings) -> Settings:
        """The allowed settings, or the offer, that come nearest."""
        device, space = self.device, Space(self.device, request)
        point = as_points(device, [settings])[0].clamp(*space.box)
        if not request.offers:
            return as_settings(device, space.nearest(point))
        span = setting_ranges(device).diff(dim=0)
        apart = (as_points(device, list(request.offers)) - point) / span
        return request.offers[int(apart.norm(dim=1).argmin())]


class Random(_Simple):
    """Any allowed settings."""

    def ask(self, request: Request) -> Settings:
        if request.offers:
            return request.offers[self.generator.integers(len(request.offers))]
        space = Space(self.device, request)
        drawn = self.generator.uniform(*space.box.numpy())
        return as_settings(self.device, space.nearest(torch.from_numpy(drawn)))


class DynamicsAlone(_Simple):
    """What the dynamics model finds safest, whatever happens."""

    def ask(self, request: Request) -> Settings:
        prior, horizon = self.scenario.prior, self.scenario.horizon

        def safety(points: Tensor) -> Tensor:
            return -prior.uncorrected(points).exp() @ prior.shares(horizon).double()

        return as_settings(self.device, search(self.device, request, safety, self.seed)[0])


class RepeatBest(Random):
    """The controls of the longest-lived shot near this context; the latest, if several tie."""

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
            return near, min(shot.time, self.scenario.horizon), shot.shot

        return self._nearest(request, max(self.shots, key=merit).settings)


class Textbook(_Simple):
    """2 MW in a narrow beam on the reference's measured surface, and all else as in the reference.

    Where nothing shows a surface, the reference's aim stays too. What it lacks is mid-range.
    """

    def ask(self, request: Request) -> Settings:
        device, reference = self.device, self.scenario.reference
        settings = {name: sum(setting.range) / 2 for name, setting in device.settings.items()}
        settings |= reference.info.settings if reference else {}
        if (heating := device.heating) and (surface := device.event.surface):
            settings |= {heating.power: TEXTBOOK_POWER, heating.width: TEXTBOOK_WIDTH}
            radii = surface_line(device, surface, self.scenario.edges, reference, {})
            settings |= {} if radii is None else {heating.center: float(radii.mean())}
        return self._nearest(request, settings)
