"""The trade-off between a goal and the chance of staying stable.

An evolutionary search keeps the Pareto front of the two, and breeds mostly near the goal's chance.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from nextshot.control.goals.goal import Option
from nextshot.control.optimizers.objective import Objective, estimate
from nextshot.control.optimizers.search import DISTINCT, SPREAD_POINTS, spread_out
from nextshot.data_pipeline.schema import Span
from nextshot.models.space import as_settings, from_unit

LEVELS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
STEPS = (0.2, 0.12, 0.07, 0.04, 0.02)  # of each generation's mutations, in spans
CHILDREN = 96
CROSSOVER = 0.25  # the chance that a child takes a setting from its second parent
MUTATED, REVERTED = 0.6, 0.2  # that it moves one; and that a freed one goes back to its usual value
NEAR = 0.08  # a parent this far from the goal's chance breeds e times less
CLIMBERS = 4
ALONG = 33  # points, on a line along which a range or a crossing is looked for
CHANCE_GIVEN, VALUE_GIVEN = 0.05, 0.02  # "about as well"; the second is of what the space spans


class Frontier:
    """The search for one request.

    Attributes:
        points: (point, setting) all that were tried.
        chances, values, shortfalls: (point,) as `Objective` has them.
    """

    def __init__(self, objective: Objective, known: Tensor, seed: int) -> None:
        """`known` are (point, setting) settings to try first, such as past shots'."""
        assert objective.goal is not None
        self.objective, self.space, self.goal = objective, objective.space, objective.goal
        self._random = torch.Generator().manual_seed(seed)
        self.points = torch.cat([self.space.spread(SPREAD_POINTS, seed), self.space.settle(known)])
        values = objective.goal_value(self.points)
        self._value_span = float(values.max() - values.min()) or 1.0
        self.chances, self.values, self.shortfalls = self._judge(self.points)
        for step in STEPS:
            self._breed(step)
            if step == STEPS[1] and self.space.is_large:
                self._climb()

    def best(self, chance: float) -> Tensor:
        """(setting,) the best point with that chance, or else the safest."""
        front = self._front()
        if 0 < (row := int((self.chances[front] >= chance).sum())) < len(front):
            shares = torch.linspace(0, 1, ALONG // 2, dtype=torch.float64)[1:-1, None]
            self._add(from_unit(self.points[front[row - 1 : row + 1]], shares))
        return self.points[self._best_row(chance)]

    def reaches(self, chance: float) -> bool:
        return bool(self.chances[self._front()[0]] >= chance)

    def alternatives(self, point: Tensor, count: int) -> Tensor:
        """Up to `count` of the next best points that keep the chance, and really differ."""
        rows = self._usable()
        keeping = rows[self.chances[rows] >= self.goal.chance]
        rows, merits = (keeping, self.values) if len(keeping) else (rows, self.chances)
        ranked = self.points[rows[merits[rows].argsort(descending=True, stable=True)]]
        return spread_out(torch.cat([point[None], ranked]), DISTINCT * self.space.span, count + 1)[
            1:
        ]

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
            settings, value = (
                as_settings(device, point),
                estimate(objective.predictive, self.goal.name, point),
            )
            assert value is not None
            controls = {
                name: device.settings[name].nearest(settings[name])
                for name in objective.request.bounds
            }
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
            good &= space.excess(lines.flatten(0, 1)) <= space.excess(point[None]) + 1e-9
            counts = good.reshape(2, -1).cumprod(1).sum(1).tolist()
            ends = [
                line[count - 1] if count else point
                for line, count in zip(lines, counts, strict=True)
            ]
            low, high = sorted(as_settings(device, end)[name] for end in ends)
            found[name] = setting.steps_within((low, high))
        return found

    def _judge(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Exploring counts the doubt about a point's chance towards its value."""
        objective, chances = self.objective, self.objective.predictive.chances(points)
        doubt = objective.curiosity * self._value_span * chances.std(0)
        return (
            objective.lower_chance(chances, points),
            objective.goal_value(points) + doubt,
            objective.shortfall(points),
        )

    def _add(self, points: Tensor) -> None:
        if len(points := self.space.settle(points)):
            old = self.points, self.chances, self.values, self.shortfalls
            joined = map(torch.cat, zip(old, (points, *self._judge(points)), strict=True))
            self.points, self.chances, self.values, self.shortfalls = joined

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

    def _breed(self, step: float) -> None:
        front, random = self._front(), self._random
        chances = self.chances[front]
        near = (-(chances - chances[0].clamp(max=self.goal.chance)).abs() / NEAR).softmax(0)
        listed = (chances > min(LEVELS) - NEAR) / len(front)
        rows = front[(near + listed).multinomial(2 * CHILDREN, replacement=True, generator=random)]
        first, second = self.points[rows].chunk(2)
        crossed, mutated = torch.rand(2, *first.shape, generator=random, dtype=torch.float64)
        moves = torch.randn(first.shape, generator=random, dtype=torch.float64) * (
            mutated < MUTATED
        )
        children = torch.where(crossed < CROSSOVER, second, first) + step * self.space.span * moves
        self._add(torch.where(mutated > 1 - REVERTED, self.objective.at_usual(children), children))

    def _climb(self) -> None:
        """Maximise value + log(a smoothed step at the goal's chance), from the front near it."""
        objective, front, chance = self.objective, self._front(), self.goal.chance
        nearest = (self.chances[front] - chance).abs().argsort(stable=True)[:CLIMBERS]

        def merit(chances: Tensor, points: Tensor) -> Tensor:
            margin = (objective.lower_chance(chances, points) - chance) / 0.02
            return objective.goal_value(points) / self._value_span + 0.1 * logsigmoid(margin)

        self._add(objective.climb(self.points[front[nearest]], merit))
