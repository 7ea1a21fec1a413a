"""The trade-off between a goal and the chance of staying stable."""

import torch
from torch import Tensor

from nextshot.control.goals.goal import Option
from nextshot.control.optimizers.objective import Objective, estimate
from nextshot.control.optimizers.search import DISTINCT, search, spread_out
from nextshot.data_pipeline.schema import Span
from nextshot.models.space import as_settings, from_unit

LEVELS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
ALONG = 33  # points, on a line along which a range or a crossing is looked for
CHANCE_GIVEN, VALUE_GIVEN = 0.05, 0.02  # "about as well"; the second is of what the space spans


class Frontier:
    """The search for one request.

    Attributes:
        points: (point, setting) all that were tried.
        chances, values, shortfalls: (point,) as `Objective` has them. A point keeps a chance if
            its forecast is that or more.
    """

    def __init__(self, objective: Objective, known: Tensor, seed: int) -> None:
        """`known` are (point, setting) settings to try first, such as past shots'."""
        assert objective.goal is not None
        self.objective, self.space, self.goal = objective, objective.space, objective.goal
        self.points, self.chances, self.values, self.shortfalls = known[:0], *known.new_zeros(3, 0)
        self._value_span = 0.0
        search(self.space.device, objective.request, self._merits, seed, known)

    def best(self, chance: float) -> Tensor:
        """(setting,) the best point with that chance, or else the safest."""
        front = self._front()
        if 0 < (row := int((self.chances[front] >= chance).sum())) < len(front):
            shares = torch.linspace(0, 1, ALONG // 2, dtype=torch.float64)[1:-1, None]
            between = from_unit(self.points[front[row - 1 : row + 1]], shares)
            if len(line := self.space.settle(between)):
                self._add(line)
        return self.points[self._best_row(chance)]

    def reaches(self, chance: float) -> bool:
        return bool(self.chances[self._front()[0]] >= chance)

    def safest(self) -> tuple[float, float]:
        """The goal's value where the chance is best, and that chance."""
        row = self._front()[:1]
        value = self.goal.sign * self.objective.goal_value(self.points[row])
        return float(value), float(self.chances[row])

    def interval(self) -> list[float | None]:
        """The best values at which the low and the high end of the 80% interval keep the chance."""
        points = self.points[self._front()]
        ends = self.objective.predictive.chances(points).quantile(points.new_tensor([0.1, 0.9]), 0)
        kept = [self.objective.goal_value(points)[end >= self.goal.chance] for end in ends]
        return [self.goal.sign * float(values.max()) if len(values) else None for values in kept]

    def alternatives(self, point: Tensor, count: int) -> Tensor:
        """Up to `count` of the next best points that keep the chance, and really differ."""
        rows = self._usable()
        keeping = rows[self.chances[rows] >= self.goal.chance]
        rows, merits = (keeping, self.values) if len(keeping) else (rows, self.chances)
        ranked = self.points[rows[merits[rows].argsort(descending=True, stable=True)]]
        gap = DISTINCT * self.space.span
        return spread_out(torch.cat([point[None], ranked]), gap, count + 1)[1:]

    def trade_off(self) -> tuple[Option, ...]:
        """The best on offer at each chance that can be reached."""
        objective, device = self.objective, self.space.device
        levels = [level for level in sorted({*LEVELS, self.goal.chance}) if self.reaches(level)]
        if not levels or not objective.predictive.knows(self.goal.name):
            return ()
        for level in levels:
            self.best(level)
        points = self.points[[self._best_row(level) for level in levels]]
        chances, options = objective.predictive.chances(points).mean(0).tolist(), []
        for level, point, chance in zip(levels, points, chances, strict=True):
            value = estimate(objective.predictive, self.goal.name, point)
            assert value is not None
            settings, names = as_settings(device, point), objective.request.bounds
            controls = {name: device.settings[name].nearest(settings[name]) for name in names}
            options.append(Option(chance=level, p_stable=chance, value=value, controls=controls))
        return tuple(options)

    def ranges(self, point: Tensor) -> dict[str, Span]:
        """How far each control can go from a (setting,) point, alone, at little cost."""
        device, space = self.space.device, self.space
        (chance,), (value,), (shortfall,) = self._judge(point[None])
        # Finer near the point, since an aim may have only a few hundredths to spare.
        reach = torch.linspace(0, 1, ALONG // 2, dtype=torch.float64)[1:] ** 2
        found = {}
        for name in self.objective.request.bounds:
            column, setting = list(device.settings).index(name), device.settings[name]
            lines = point.repeat(2, len(reach), 1)
            lines[..., column] = torch.lerp(point[column], space.box[:, column, None], reach)
            chances, values, shortfalls = self._judge(lines.flatten(0, 1))
            good = chances >= min(chance, self.goal.chance) - CHANCE_GIVEN
            good &= (values >= value - VALUE_GIVEN * self._value_span) & (shortfalls <= shortfall)
            good &= space.allows(lines.flatten(0, 1)) | ~space.allows(point[None])
            counts = good.reshape(2, -1).cumprod(1).sum(1).tolist()
            ends = [lines[side, count - 1] if count else point for side, count in enumerate(counts)]
            low, high = sorted(as_settings(device, end)[name] for end in ends)
            found[name] = setting.steps_within((low, high))
        return found

    def _judge(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Exploring counts the doubt about a point's chance towards its value."""
        objective, samples = self.objective, self.objective.predictive.chances(points)
        chances, values = samples.mean(0), objective.goal_value(points)
        self._value_span = self._value_span or float(values.max() - values.min()) or 1.0
        bonus = objective.curiosity * samples.std(0) - objective.moving_cost(points)
        return chances, values + self._value_span * bonus, objective.shortfall(points, chances)

    def _merits(self, points: Tensor) -> Tensor:
        """(level, point) the value of those that keep each chance; below them, the chance."""
        chances, values, shortfalls = self._add(points)
        levels = chances.new_tensor([self.goal.chance, *LEVELS, 1.0])[:, None]
        kept = 2 + (values - self.values[0]).div(self._value_span).sigmoid() + 1e-6 * chances
        return kept.where(chances >= levels, chances) - shortfalls - 4 * (shortfalls > 0)

    def _add(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        old, judged = (self.points, self.chances, self.values, self.shortfalls), self._judge(points)
        joined = map(torch.cat, zip(old, (points, *judged), strict=True))
        self.points, self.chances, self.values, self.shortfalls = joined
        return judged

    def _usable(self) -> Tensor:
        """The rows that meet the requirements, or else come nearest."""
        return (self.shortfalls <= self.shortfalls.min()).nonzero()[:, 0]

    def _front(self) -> Tensor:
        """The rows that no other beats in both chance and value, safest first."""
        rows = self._usable()
        rows = rows[self.values[rows].argsort(descending=True, stable=True)]
        rows = rows[self.chances[rows].argsort(descending=True, stable=True)]
        record = self.values[rows].cummax(0).values
        return rows[torch.cat([torch.tensor([True]), record.diff() > 0])]

    def _best_row(self, chance: float) -> int:
        front = self._front()
        return int(front[max(int((self.chances[front] >= chance).sum()) - 1, 0)])
