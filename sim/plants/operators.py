"""How the operators of a simulated archive choose their controls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.schema import Span

OPERATORS = ("random", "habitual", "reactive")
HABIT_SPREAD = 0.02  # of the limits
OTHER_HABIT = 0.2  # the share of a day's shots at the habit that isn't the day's
REACTION = 0.9  # the correlation of the hidden wall with the control that answers it


@dataclass(frozen=True)
class Operators:
    """Random ones vary every control. The others differ from them in one.

    Habitual ones keep the first control, which is the aim where there is ECH, to one or two values.
    Reactive ones raise the last, which is the power, with a hidden wall that only they know of.
    The seed draws the habits. With an odd one that wall varies by the shot, and else by the day.
    """

    kind: str = "random"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.kind not in OPERATORS:
            raise InputError(
                f"There are no operators '{self.kind}'. Choose from {', '.join(OPERATORS)}."
            )

    @classmethod
    def of(cls, archive: Archive) -> Self:
        origin = next((i.provenance for i in archive.infos if "operators" in i.provenance), None)
        return cls(origin["operators"], int(origin["seed"])) if origin else cls()

    @property
    def provenance(self) -> dict[str, str]:
        return {} if self.kind == "random" else {"operators": self.kind, "seed": str(self.seed)}

    @property
    def react_by_shot(self) -> bool:
        return self.kind == "reactive" and self.seed % 2 == 1

    def day_wall(self, luck: Sequence[int]) -> float:
        """The part of the hidden wall that holds for a day, in standard deviations."""
        by_day = self.kind == "reactive" and not self.react_by_shot
        return self._random(1, *luck).normal() if by_day else 0.0

    def choose(
        self, varied: Mapping[str, float], limits: Mapping[str, Span], day: int, shot: int
    ) -> tuple[dict[str, float], float]:
        """Their controls in place of random operators', and the hidden wall of that shot."""
        random, (first, *_, last) = self._random(2, shot), limits
        wall = random.normal() if self.react_by_shot else self.day_wall([day])
        if self.kind == "habitual":
            habits = self._habits()
            turn = self._random(3, day).integers(2) + (random.random() < OTHER_HABIT)
            name, unit = first, random.normal(habits[turn % len(habits)], HABIT_SPREAD)
        elif self.kind == "reactive":
            worry = random.normal(REACTION * wall, np.sqrt(1 - REACTION**2))
            name, unit = last, 0.15 + 0.85 * ndtr(worry)
        else:
            return dict(varied), wall
        low, high = limits[name]
        return {**varied, name: float(low + unit * (high - low))}, wall

    def _habits(self) -> np.ndarray:
        """(1 or 2,) as shares of the limits, on either side of their middle."""
        random = self._random(4)
        habits = 0.5 + random.permutation([-1, 1]) * random.uniform(0.1, 0.35, 2)
        return habits[: 1 if random.random() < 1 / 3 else 2]

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng((7, self.seed, *stream))


RANDOM = Operators()
