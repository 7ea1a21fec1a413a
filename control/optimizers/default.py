"""The default optimizer, and the other questions that people put to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

from nextshot.control.optimizers.acquisition import knowledge_gradient, upper_bound
from nextshot.control.optimizers.base import Request, Settings
from nextshot.control.optimizers.explanations import describe_changes, outside_data
from nextshot.control.optimizers.search import request_box, search
from nextshot.models.forecast import Forecast
from nextshot.models.observation import Knots, Observation
from nextshot.models.slow.assumptions import Assumptions
from nextshot.models.slow.belief import Belief
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.spells import divide, trajectory_factors
from nextshot.models.space import as_points, as_settings, canonical, setting_ranges, without_heating

FINALISTS = 96
DISTINCT = 0.2  # of a control's allowed span: an alternative differs by this much in one at least
CONTEXT_HALVINGS = 6
ENOUGH_SHOTS = 10


class Advisor:
    """Proposes the shots that should leave the most stable ones by the end of the day.

    Args:
        earlier: The scenarios of former reference shots, by `Observation.reference`.
    """

    def __init__(
        self,
        scenario: Scenario,
        seed: int = 0,
        *,
        earlier: Mapping[int, Scenario] | None = None,
        assumptions: Assumptions | None = None,
    ) -> None:
        self.scenario, self.device, self.seed = scenario, scenario.device, seed
        self.assumptions = assumptions or Assumptions()
        self.belief = Belief(scenario, earlier or {}, self.assumptions, seed)

    @property
    def warnings(self) -> list[str]:
        return self.scenario.warnings + self.belief.warnings

    def tell(self, observation: Observation) -> None:
        self.belief.observations.append(observation)

    def ask(self, request: Request) -> Settings:
        return self.suggest(request, 1)[0]

    def suggest(self, request: Request, count: int = 3) -> list[Settings]:
        """The best settings, then up to `count − 1` alternatives that really differ."""
        points = self._finalists(request)
        posterior, horizon = self.belief.posterior(request.day), self.scenario.horizon
        scores = knowledge_gradient(
            posterior, points, horizon, request, self.assumptions.lookahead, self.seed
        )
        points = points[scores.argsort(descending=True, stable=True)]
        span = request_box(self.device, request).diff(dim=0)
        chosen = _spread_out(points, DISTINCT * span, count)
        return [as_settings(self.device, point) for point in chosen]

    def _finalists(self, request: Request) -> Tensor:
        """(point, setting): the screen's best, and the best of each other promising region."""
        posterior, horizon = self.belief.posterior(request.day), self.scenario.horizon

        def screen(points: Tensor) -> Tensor:
            return upper_bound(posterior, points, horizon, request)

        points = search(self.device, request, screen, self.seed)
        if len(points) <= FINALISTS:
            return points
        span = request_box(self.device, request).diff(dim=0)
        regions = [_spread_out(points, share * span, FINALISTS // 3) for share in (0.04, DISTINCT)]
        return torch.cat([points[: FINALISTS // 3], *regions]).unique(dim=0)

    def suggest_knots(
        self, request: Request, times: Sequence[float], max_rates: Mapping[str, float]
    ) -> Knots:
        """Controls that move between `times` (s), each no faster than its rate a second.

        Starting from the best constant controls, it tilts each in time while that helps.
        """
        names = self.device.controls
        settings = self.ask(request)
        low, high = np.array([request.bounds[name] for name in names]).T
        reach = np.outer(np.diff(times), [max_rates.get(name, np.inf) for name in names])
        path = np.tile([settings[name] for name in names], (len(times), 1))

        def as_knots(path: np.ndarray) -> Knots:
            rows = (dict(zip(names, row, strict=True)) for row in path.tolist())
            return tuple(zip(map(float, times), rows, strict=True))

        def chance(path: np.ndarray) -> float:
            return self.forecast(settings, request.shot, request.day, as_knots(path)).p_stable

        # Only tilts: the prior is of constant controls, so the mean stays what `ask` chose.
        best, tilt = chance(path), 2 * (np.array(times) - np.mean(times)) / (np.ptp(times) or 1)
        for share, column in product((0.03, -0.03, 0.015, -0.015), range(len(names))):
            trial = path.copy()
            trial[:, column] += share * (high - low)[column] * tilt
            inside = ((trial >= low) & (trial <= high)).all()
            slow_enough = (np.abs(np.diff(trial, axis=0)) <= reach).all()
            if inside and slow_enough and (value := chance(trial)) > best + 1e-4:
                path, best = trial, value
        return as_knots(path)

    def forecast(
        self,
        settings: Settings,
        shot: int,
        day: str | None = None,
        knots: Knots = (),
        deposition: np.ndarray | None = None,
    ) -> Forecast:
        """`deposition`, (time, rho) in MW/m³, is a plan's real one, in place of a Gaussian."""
        scenario, posterior = self.scenario, self.belief.posterior(day)
        spells = divide(self.device, scenario.edges, settings, knots, scenario.heating_window)
        factors = torch.ones(len(spells), len(scenario.edges) - 1, dtype=torch.float64)
        if scenario.rollouts is not None and (len(spells) > 1 or deposition is not None):
            real = scenario.rollouts.actuators(settings, knots, deposition)
            trust = min(float(posterior.surface.trust), 1.0)
            factors = trajectory_factors(scenario.rollouts, real, spells) ** trust
        return posterior.forecast(spells, factors, scenario.horizon, shot, day)

    def p_stable(
        self, points: np.ndarray, shot: int, day: str | None = None, *, prior_only: bool = False
    ) -> np.ndarray:
        """(point,) for (point, setting); `prior_only` asks the dynamics model alone."""
        scenario, posterior = self.scenario, self.belief.posterior(day)
        tensor = canonical(self.device, torch.as_tensor(points, dtype=torch.float64))
        if not prior_only:
            return posterior.p_stable(tensor, scenario.horizon, shot, day).numpy()
        on, off = posterior.shares(torch.tensor(scenario.horizon, dtype=torch.float64))
        heated = scenario.prior.uncorrected(tensor).exp() @ on
        unheated = scenario.prior.uncorrected(without_heating(self.device, tensor)).exp() @ off
        return (-heated - unheated).exp().numpy()

    def highest_context(self, name: str, chance: float, request: Request) -> Settings | None:
        """The highest value of a context at which some controls stay stable with `chance`.

        The search stays within the values that shots have had, where there are enough.
        """

        def best_at(value: float) -> Settings | None:
            asked = replace(request, context={**request.context, name: value}, exploration=0.0)
            points = self._finalists(asked)
            chances = self.p_stable(points.numpy(), request.shot, request.day)
            best = as_settings(self.device, points[chances.argmax()])
            return best if chances.max() >= chance else None

        seen = [o.settings[name] for o in self._past]
        if len(seen) < ENOUGH_SHOTS:
            seen = list(self.device.settings[name].range)
        levels = np.linspace(max(seen), min(seen), 6).tolist()
        for high, low in pairwise([levels[0], *levels]):
            if found := best_at(low):
                for _ in range(CONTEXT_HALVINGS if high > low else 0):
                    middle = (low + high) / 2
                    if higher := best_at(middle):
                        low, found = middle, higher
                    else:
                        high = middle
                return found
        return None

    def hypotheses(self, shot: int, day: str | None = None) -> list[str]:
        """What seems to have changed since the archive, in words that a physicist can check."""
        return describe_changes(self.belief, shot, day)

    def outside_data(self, settings: Settings) -> str | None:
        """A warning if no past shot of this scenario is like these settings."""
        return outside_data(self.device, self._past, settings)

    def nearest(self, settings: Settings, count: int = 5) -> list[Observation]:
        past = self._past
        apart = as_points(self.device, [o.settings for o in past]) - as_points(
            self.device, [settings]
        )
        order = (apart / setting_ranges(self.device).diff(dim=0)).norm(dim=1).argsort(stable=True)
        return [past[row] for row in order[:count]]

    @property
    def _past(self) -> list[Observation]:
        return self.scenario.history + self.belief.observations


def _spread_out(points: Tensor, gap: Tensor, count: int) -> Tensor:
    """The first points that are each more than `gap` from all before them in some setting."""
    remaining, gaps = points.numpy(), gap.numpy()
    chosen: list[np.ndarray] = []
    while len(remaining) and len(chosen) < count:
        chosen.append(remaining[0])
        remaining = remaining[(np.abs(remaining - remaining[0]) > gaps).any(1)]
    return torch.from_numpy(np.stack(chosen))
