"""The ask/tell interface that every optimizer has, ours and yours."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from nextshot.models.observation import Observation

Settings = Mapping[str, float]


@dataclass(frozen=True)
class Request:
    """The question before one shot.

    Attributes:
        context: What the experiment dictates.
        bounds: The lowest and highest allowed value of each control.
        shots_left: Shots left today, this one included.
        exploration: 0 is cautious, 0.5 seeks the most stable shots today, and 1 explores.
        offers: In a replay of history, the full settings of the only shots that may be chosen.
    """

    shot: int
    context: Settings
    bounds: Mapping[str, tuple[float, float]]
    day: str | None = None
    shots_left: int = 8
    exploration: float = 0.5
    offers: tuple[Settings, ...] = ()


class Optimizer(Protocol):
    """Made by calling a factory with a `Scenario` and a seed."""

    def ask(self, request: Request) -> Settings:
        """Every setting for the next shot; one of `request.offers` if there are any."""

    def tell(self, observation: Observation) -> None:
        """Learn a shot's outcome."""
