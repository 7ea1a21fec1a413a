"""What simulated days need of a machine. Plug your own in with `nextshot replay --plant`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import Shot


@dataclass(frozen=True)
class Trial:
    """One campaign to play. Every optimizer meets the same trials.

    Attributes:
        kind: One of `nextshot.sim.schedules.KINDS`.
        index, seed: Draw whatever varies between trials from these two.
        change_at: The first `Order.turn` on a changed machine; None if it never changes.
    """

    kind: str
    index: int
    seed: int
    change_at: int | None = None

    def is_changed(self, turn: int) -> bool:
        return self.change_at is not None and turn >= self.change_at


@dataclass(frozen=True)
class Experiment:
    """How a trial's campaign is set up. What is left out is as `Campaign.create` has it.

    Attributes:
        variant: The name of the trial's change, or else of its scenario.
        group: For a change: "shown" if it acts as a shift or scaling of the controls that the
            traces show, "hidden" if they don't show it, and "other" if it is no such thing.
    """

    context: Mapping[str, float] = field(default_factory=dict)
    reference: int | None = None
    limits: Mapping[str, Span] = field(default_factory=dict)
    heating_window: Span | None = None
    variant: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Order:
    """One shot to fire: a campaign's plan, and when.

    Attributes:
        day, turn: The run day and the shot, both counted from 0 at the campaign's first. They are
            negative for shots that are added to the archive beforehand.
        deposition: (time, rho) the gyrotrons' summed MW/m³, on a device that has them.
    """

    shot: int
    date: str
    day: int
    turn: int
    settings: Mapping[str, float]
    heating_window: Span | None = None
    deposition: np.ndarray | None = None


class Plant(Protocol):
    """A machine through one trial."""

    experiment: Experiment

    def fire(self, order: Order) -> Shot:
        """The shot, with its outcome. Seed its luck by the trial and the turn alone."""


@runtime_checkable
class KnownPlant(Protocol):
    """A plant that also tells the truth, by which proposals are then scored."""

    def true_chance(self, orders: Sequence[Order]) -> np.ndarray:
        """(order,) the chance of a shot with no ending of any kind."""


PlantFactory = Callable[[Archive, Trial], Plant]
