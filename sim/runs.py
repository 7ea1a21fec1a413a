"""The record of a replay."""

from dataclasses import dataclass
from typing import Any

from nextshot.data_pipeline.schema import Strict


class Turn(Strict):
    """One shot that an optimizer chose.

    Attributes:
        survived: The onset, or the time to which the shot was stable, in s.
        regret: In history, the longest survival on offer less this shot's, in s. On a virtual
            day, the best chance of a stable shot less `score`.
        forecast: The optimizer's chance of a stable shot, stated before it saw the outcome.
        score: The true chance of a stable shot, known on virtual days only.
    """

    shot: int
    settings: dict[str, float]
    survived: float | None
    stable: bool
    regret: float
    forecast: float | None = None
    score: float | None = None


class Run(Strict):
    """One optimizer through one seed of history, or through one virtual day.

    Attributes:
        kind: "history", or the kind of day.
        index: The seed or the day; runs of the same kind and index are paired.
        variant: The day's scenario, or the change of its machine.
        habit, best: The day's true chance of a stable shot for operators' habits, and at best.
    """

    optimizer: str
    kind: str
    index: int
    turns: tuple[Turn, ...]
    variant: str | None = None
    habit: float | None = None
    best: float | None = None


@dataclass(frozen=True)
class Replay:
    """All runs of a replay.

    Attributes:
        about: JSON-able facts: the device, whether it is simulated, the pool or the days.
        description: The same in words.
    """

    runs: list[Run]
    about: dict[str, Any]
    description: str
