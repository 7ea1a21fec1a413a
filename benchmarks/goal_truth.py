"""What a plant really allows at a goal's chance: at best, by habit, and with a shot's controls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nextshot.control.goals.goal import Goal
from nextshot.data_pipeline.schema import Span
from nextshot.sim.plant import KnownPlant, Order

Settings = Mapping[str, float]
DRAWS, REACHES = 24, (0.5, 0.2, 0.1, 0.05)


@dataclass(frozen=True)
class Truth:
    """`order` is a shot of the day, and `span` is what the goal's setting may take."""

    plant: KnownPlant
    order: Order
    goal: Goal
    span: Span

    def chances(self, rows: Sequence[Settings]) -> np.ndarray:
        settings = [{**self.order.settings, **row} for row in rows]
        orders = [replace(self.order, settings=each, deposition=None) for each in settings]
        return self.plant.true_chance(orders)

    def limit(self, controls: Sequence[Settings], points: int = 16) -> float | None:
        """The best value at which these controls keep the chance, on average; None if none does."""
        values = np.linspace(*self.span, points)[:: -self.goal.sign]
        rows = [{**row, self.goal.name: value} for value in values for row in controls]
        chances = self.chances(rows).reshape(points, -1).mean(1)
        if not (keeps := chances >= self.goal.chance).any():
            return None
        first = int(keeps.argmax())
        pair = slice(max(first - 1, 0), first + 1)
        # The log hazard is nearly straight between two values.
        safety = -np.log(-np.log([*chances[pair].clip(1e-9), self.goal.chance]))
        return float(np.interp(safety[-1], safety[:-1], values[pair]))

    def best(self, bounds: Mapping[str, Span], start: float) -> float | None:
        """By turns, the safest controls at a value, and the best value that those allow."""
        random, value = np.random.default_rng(0), start
        names = [name for name in bounds if name != self.goal.name]
        low, high = np.array([bounds[name] for name in names]).T
        leader, found = (low + high) / 2, []
        for reaches in ((0.6, 0.6, *REACHES), REACHES[1:]):
            for reach in reaches:
                moves = reach * (high - low) * random.uniform(-1, 1, (DRAWS - 1, len(names)))
                points = np.vstack([leader, leader + moves]).clip(low, high)
                rows = [dict(zip(names, point, strict=True)) for point in points.tolist()]
                best = int(self.chances([{**row, self.goal.name: value} for row in rows]).argmax())
                leader = points[best]
            if (limit := self.limit([rows[best]], 32)) is not None:
                found.append(value := limit)
        return max(found, key=lambda each: self.goal.sign * each, default=None)
