"""The slow model as the rest of nextshot meets it: told shots, it forecasts the next."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from nextshot.data_pipeline.device import Device
from nextshot.models.forecast import Forecast
from nextshot.models.observation import Knots, Observation, Told
from nextshot.models.slow.belief import Belief
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.predictive.model import Predictive
from nextshot.models.slow.predictive.quantity import Quantity
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.spells import divide, trajectory_factors
from nextshot.models.space import canonical, to_points, without_heating

Settings = Mapping[str, float]


class Forecaster:
    """What it forecasts follows from the scenario, the shots, what was told and the seed alone.

    Args:
        earlier: The scenarios of former reference shots, by `Observation.reference`.
        campaign_device: The scenario's, with any context or heating times that are freed.
        archived: Gives some of the archive's shots with their `measured` quantities.
    """

    def __init__(
        self,
        scenario: Scenario,
        seed: int = 0,
        *,
        earlier: Mapping[int, Scenario] | None = None,
        assumptions: Assumptions | None = None,
        campaign_device: Device | None = None,
        archived: Callable[[], Sequence[Observation]] = list,
    ) -> None:
        self.scenario, self.device, self.seed = scenario, scenario.device, seed
        self.assumptions = assumptions or scenario.fitted.assumptions
        self.belief = Belief(scenario, earlier or {}, self.assumptions, seed)
        self.campaign_device, self._archived = campaign_device or self.device, archived
        self._quantities: dict[str, Quantity] = {}
        self._predictive: Predictive | None = None

    @property
    def warnings(self) -> list[str]:
        return self.scenario.warnings + self.belief.warnings

    @property
    def observations(self) -> list[Observation]:
        return self.belief.observations

    @property
    def past(self) -> list[Observation]:
        """The archive's shots of the scenario and the campaign's, in order."""
        return self.belief.past

    def tell(self, observation: Observation) -> None:
        self.belief.observations.append(observation)
        self._quantities = {}

    def hear(self, told: Sequence[Told]) -> None:
        """This takes the place of all that was told before."""
        self.belief.told = list(told)

    def predictive(self, shot: int, day: str | None = None) -> Predictive:
        """What is expected of that shot, as functions of its settings."""
        today, last = self.belief.today(day), self._predictive
        if last is None or last.today is not today or (last.shot, last.day) != (shot, day):
            last = self._predictive = Predictive(
                self.campaign_device, self.scenario, today, self.past, self._quantity, shot, day
            )
        return last

    def forecast(
        self,
        settings: Settings,
        shot: int,
        day: str | None = None,
        knots: Knots = (),
        deposition: np.ndarray | None = None,
    ) -> Forecast:
        """`deposition`, (time, rho) in MW/m³, is a plan's real one, in place of a Gaussian."""
        window = self.campaign_device.heating_window(settings, self.scenario.heating_window)
        scenario, predictive = self.scenario.heated_in(window), self.predictive(shot, day)
        spells = divide(self.device, scenario.edges, settings, knots, scenario.heating_window)
        factors = torch.ones(len(spells), len(scenario.edges) - 1, dtype=torch.float64)
        if scenario.rollouts is not None and (len(spells) > 1 or deposition is not None):
            real = scenario.rollouts.actuators(settings, knots, deposition)
            trust = min(scenario.fitted.trust, 1.0)
            factors = trajectory_factors(scenario.rollouts, real, spells) ** trust
        return predictive.forecast(spells, factors)

    def p_stable(
        self, points: np.ndarray, shot: int, day: str | None = None, *, prior_only: bool = False
    ) -> np.ndarray:
        """(point,) for (point, setting); `prior_only` asks the dynamics model alone."""
        scenario, predictive = self.scenario, self.predictive(shot, day)
        tensor = to_points(predictive.device, torch.as_tensor(points, dtype=torch.float64))
        if not prior_only:
            return torch.cat(
                [predictive.chances(chunk).mean(0) for chunk in tensor.split(512)]
            ).numpy()
        own, lived = (
            predictive.split(tensor)[0],
            predictive.lived(tensor, tensor.new_tensor([scenario.horizon])),
        )
        spells = zip(
            (canonical(self.device, own), without_heating(self.device, own)), lived, strict=True
        )
        onsets = [
            (scenario.prior.uncorrected(at).exp() * part[..., 0, :]).sum(1) for at, part in spells
        ]
        return (-onsets[0] - onsets[1]).exp().numpy()

    def _quantity(self, name: str) -> Quantity:
        if name not in self._quantities:
            shots = self._archived(), self.observations
            self._quantities[name] = Quantity(self.scenario, name, *shots)
        return self._quantities[name]
