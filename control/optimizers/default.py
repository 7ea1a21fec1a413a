"""The default optimizer, and the other questions that people put to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from nextshot.control.goals.goal import Estimate
from nextshot.control.optimizers.acquisition import upper_bound
from nextshot.control.optimizers.base import Request, Settings
from nextshot.control.optimizers.explanations import (
    describe_carry_over,
    describe_changes,
    outside_data,
)
from nextshot.control.optimizers.frontier import Frontier
from nextshot.control.optimizers.objective import Objective, estimate
from nextshot.control.optimizers.search import DISTINCT, search, spread_out
from nextshot.models.observation import Knots, Observation
from nextshot.models.slow.predictive.forecaster import Forecaster
from nextshot.models.slow.predictive.model import Predictive
from nextshot.models.space import as_points, as_settings, setting_ranges

FINALISTS = 32
STARTING_SHOTS = 32  # the latest, whose settings a search tries too
GAPS = (0.01, 0.05, DISTINCT)  # in spans, between the finalists of each group


class Advisor(Forecaster):
    """Proposes the shots that should leave the most stable ones by the end of the day.

    For a request with a goal, it proposes the best value that keeps the goal's chance.
    """

    def ask(self, request: Request) -> Settings:
        return self.suggest(request, 1)[0]

    def suggest(self, request: Request, count: int = 3) -> list[Settings]:
        """The best settings, then up to `count − 1` alternatives that really differ."""
        if not request.goal or request.offers:
            return self.choose(request, count)[0]
        frontier = self.frontier(request)
        best = frontier.best(request.goal.chance)
        chosen = torch.cat([best[None], frontier.alternatives(best, count - 1)])
        return [as_settings(self.campaign_device, point) for point in chosen]

    def choose(self, request: Request, count: int) -> tuple[list[Settings], float]:
        """As `suggest` with no goal; and the chance that the first gives up in order to learn."""
        predictive = self.predictive(request.shot, request.day)
        objective = Objective(predictive, request)
        span, screening = objective.space.span, replace(predictive, hypotheses=(None, None, 3))

        def judge(points: Tensor, by: Predictive) -> tuple[Tensor, Tensor, Tensor]:
            bound, chances = upper_bound(by, points, request, self.assumptions.lookahead)
            shortfalls = objective.shortfall(points, chances)
            penalty = objective.moving_cost(points) + shortfalls + 2 * (shortfalls > 0)
            return bound - penalty, chances, shortfalls

        device, latest = predictive.device, self._latest(request)
        points = search(device, request, lambda p: judge(p, screening)[0], self.seed, latest)
        # The screen's best, and the best of each other promising region, meet every hypothesis.
        if len(points) > FINALISTS * len(GAPS):
            points = torch.cat([spread_out(points, gap * span, FINALISTS) for gap in GAPS])
        scores, chances, shortfalls = judge(points, predictive)
        usable = shortfalls <= shortfalls.min()
        order = scores[usable].argsort(descending=True, stable=True)
        chosen = spread_out(points[usable][order], DISTINCT * span, count)
        forgone = float(chances[usable].max() - chances[usable][order[0]])
        return [as_settings(device, point) for point in chosen], forgone

    def frontier(self, request: Request) -> Frontier:
        """The trade-off between the request's goal and the chance of staying stable."""
        objective = Objective(self.predictive(request.shot, request.day), request)
        return Frontier(objective, self._latest(request), self.seed)

    def _latest(self, request: Request) -> Tensor:
        latest = [{**request.usual, **seen.settings} for seen in self.past[-STARTING_SHOTS:]]
        return as_points(self.campaign_device, list(latest))

    def estimate(self, name: str, settings: Settings, request: Request) -> Estimate | None:
        """A setting's or a quantity's value in the request's shot; None if nothing tells it."""
        if name in self.campaign_device.settings:
            return Estimate(mean=settings[name], interval=(settings[name], settings[name]))
        predictive = self.predictive(request.shot, request.day)
        return estimate(predictive, name, as_points(self.campaign_device, [settings])[0])

    def suggest_knots(
        self,
        request: Request,
        times: Sequence[float],
        max_rates: Mapping[str, float],
        settings: Settings | None = None,
    ) -> Knots:
        """Controls that move between `times` (s), each no faster than its rate a second.

        From `settings`, or the best constant controls, it tilts each in time while that helps.
        """
        names = self.device.controls
        start = settings or self.ask(request)
        low, high = np.array([request.bounds[name] for name in names]).T
        reach = np.outer(np.diff(times), [max_rates.get(name, np.inf) for name in names])
        path = np.tile([start[name] for name in names], (len(times), 1))

        def as_knots(path: np.ndarray) -> Knots:
            rows = (dict(zip(names, row, strict=True)) for row in path.tolist())
            return tuple(zip(map(float, times), rows, strict=True))

        def chance(path: np.ndarray) -> float:
            return self.forecast(start, request.shot, request.day, as_knots(path)).p_stable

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

    def hypotheses(self, shot: int, day: str | None = None) -> list[str]:
        """What seems to have changed since the archive, in words that a physicist can check."""
        return describe_changes(self.predictive(shot, day), self.belief.told)

    def carry_over(self, shot: int, day: str | None = None) -> list[str]:
        """What the shots just before do to this one, if that is clear."""
        return describe_carry_over(self.predictive(shot, day))

    def outside_data(self, settings: Settings) -> str | None:
        """A warning if no past shot of this scenario is like these settings."""
        return outside_data(self.device, self.past, settings)

    def nearest(self, settings: Settings, count: int = 5) -> list[Observation]:
        past = self.past
        apart = as_points(self.device, [o.settings for o in past]) - as_points(
            self.device, [settings]
        )
        order = (apart / setting_ranges(self.device).diff(dim=0)).norm(dim=1).argsort(stable=True)
        return [past[row] for row in order[:count]]
