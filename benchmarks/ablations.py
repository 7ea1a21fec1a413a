"""The default optimizer with one ingredient taken away, for benchmarks/days.py."""

from dataclasses import replace
from functools import partial

from nextshot.control.optimizers.default import Advisor
from nextshot.models.observation import Observation
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.scenario import Scenario


def assuming(scenario: Scenario, seed: int, **changes: float) -> Advisor:
    return Advisor(scenario, seed, assumptions=Assumptions(**changes))


class WithoutTraces(Advisor):
    def tell(self, observation: Observation) -> None:
        super().tell(replace(observation, traces=None))


def without_correction(scenario: Scenario, seed: int) -> Advisor:
    kept = {
        k: v for k, v in scenario.hyperparameters.items() if k not in ("shift", "scale", "bend")
    }
    return Advisor(replace(scenario, hyperparameters=kept), seed)


ABLATIONS = {
    "no-traces": WithoutTraces,
    "no-correction": without_correction,
    "no-changes": partial(assuming, change_chance=0),
    "no-harm": partial(assuming, harmful=0, weakened=0),
    "no-readiness": partial(assuming, readiness=0, blind_readiness=0),
    "no-lookahead": partial(assuming, lookahead=0),
}
