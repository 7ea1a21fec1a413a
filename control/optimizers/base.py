"""The ask/tell interface that every optimizer has, ours and yours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from nextshot.control.goals.goal import Goal
from nextshot.control.goals.requirements import Requirement
from nextshot.data_pipeline.errors import InputError
from nextshot.models.observation import Observation

if TYPE_CHECKING:
    from nextshot.models.slow.scenario import Scenario

Settings = Mapping[str, float]
DEFAULT_OPTIMIZER = "nextshot"
METHOD_VERSION = 7
"""Raise it whenever the same log would give another proposal or forecast."""


@dataclass(frozen=True)
class Request:
    """The question before one shot.

    Attributes:
        context: What the experiment dictates.
        bounds: The lowest and highest allowed value of each control.
        shots_left: Shots left today, this one included.
        exploration: 0 is cautious, 0.5 seeks the most stable shots today, and 1 explores.
        offers: In a replay of history, the full settings of the only shots that may be chosen.
        goal: Without one, the aim is stable shots.
        requirements: An answer that breaks one of the campaign's is refused.
        usual: The reference shot's values of the actuators that the campaign has freed.
        caps: The highest chance allowed of an ending, by its key.
    """

    shot: int
    context: Settings
    bounds: Mapping[str, tuple[float, float]]
    day: str | None = None
    shots_left: int = 8
    exploration: float = 0.5
    offers: tuple[Settings, ...] = ()
    goal: Goal | None = None
    requirements: tuple[Requirement, ...] = ()
    usual: Settings = field(default_factory=dict)
    caps: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Baseline:
    """One of BoTorch's GPs. UCB adds sqrt(`beta`) standard deviations to the mean."""

    mean: Literal["prior", "zero", "constant"] = "constant"
    acquisition: Literal["ucb", "logei", "thompson"] = "ucb"
    beta: float = 2.0
    time_kernel: bool = False

    def __call__(self, scenario: "Scenario", seed: int) -> "Optimizer":
        from nextshot.control.optimizers.regression import RegressionOptimizer

        return RegressionOptimizer(self, scenario, seed)


class Optimizer(Protocol):
    """Made by calling a factory with a `Scenario` and a seed."""

    def ask(self, request: Request) -> Settings:
        """Every setting for the next shot; one of `request.offers` if there are any."""

    def tell(self, observation: Observation) -> None:
        """Learn a shot's outcome."""


def checked_answer(optimizer: str, answer: Settings, request: Request) -> dict[str, float]:
    """An optimizer's settings with the request's context, or a refusal if they leave its bounds."""
    settings = dict(request.context)
    for name, (low, high) in request.bounds.items():
        slack = 1e-6 * max(high - low, abs(high))
        if name not in answer or not low - slack <= answer[name] <= high + slack:
            raise InputError(
                f"The optimizer '{optimizer}' chose {name} = {answer.get(name)}. "
                f"ask() must keep it within request.bounds, {low} to {high}."
            )
        settings[name] = min(max(float(answer[name]), low), high)
    return settings
