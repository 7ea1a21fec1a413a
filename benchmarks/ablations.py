"""The default optimizer with one ingredient taken away, for benchmarks/days.py."""

from dataclasses import replace
from functools import partial

from nextshot.control.optimizers.default import Advisor
from nextshot.models.observation import Observation
from nextshot.models.slow.belief import Assumptions
from nextshot.models.slow.scenario import Scenario


def assuming(scenario: Scenario, seed: int, **changes: float) -> Advisor:
    return Advisor(scenario, seed, assumptions=Assumptions(**changes))


def with_hyperparameters(scenario: Scenario, seed: int, **changes: object) -> Advisor:
    return Advisor(replace(scenario, hyperparameters=scenario.hyperparameters | changes), seed)


class WithoutTraces(Advisor):
    def tell(self, observation: Observation) -> None:
        super().tell(replace(observation, traces=None))


class WithoutCensoring(Advisor):
    """It takes each of the day's stable shots to have torn at its end."""

    def tell(self, observation: Observation) -> None:
        super().tell(replace(observation, event=True))


ABLATIONS = {
    "no-traces": WithoutTraces,
    "no-latent-changes": partial(assuming, change_chance=0, jitter=0),
    "no-censoring": WithoutCensoring,
    "no-drift": partial(with_hyperparameters, day=0.0, drift=0.0, fading=0.0),
    "no-lookahead": partial(assuming, lookahead=0),
    "fixed-trust": partial(assuming, trust_spread=0),
}
