"""The default optimizer with one ingredient taken away, for benchmarks/days.py."""

from dataclasses import replace
from functools import partial

from nextshot.control.optimizers.default import Advisor
from nextshot.models.observation import Observation
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.scenario import Scenario, building, correction


def assuming(scenario: Scenario, seed: int, *, refit: bool = False, **changes: float) -> Advisor:
    assumed = Assumptions(**changes)
    fitted = correction.fit(scenario, assumed, seed) if refit else scenario
    return Advisor(fitted, seed, assumptions=assumed)


class WithoutTraces(Advisor):
    def tell(self, observation: Observation) -> None:
        super().tell(replace(observation, traces=None))


def without_model(scenario: Scenario, seed: int, **changes: float) -> Advisor:
    bare = replace(scenario, **building.no_prior(scenario.history), trace_model=None, trained=None)
    return assuming(bare, seed, refit=True, **changes)


def censored_gp(scenario: Scenario, seed: int) -> Advisor:
    """Linear plus Matérn on the same shots, with none of the rest."""
    nothing = ("mechanism", "curvature", "power_curvature", "confounding", "power_confounding")
    return without_model(
        scenario, seed, **dict.fromkeys(nothing, 0.0), change_chance=0, lookahead=0
    )


ABLATIONS = {
    "no-model": without_model,
    "no-mechanism": partial(assuming, refit=True, mechanism=0),
    "no-confounding": partial(assuming, refit=True, confounding=0, power_confounding=0),
    "no-curvature": partial(assuming, refit=True, curvature=0, power_curvature=0),
    "no-traces": WithoutTraces,
    "no-gap-doubt": partial(assuming, gap_doubt=0),
    "no-changes": partial(assuming, change_chance=0),
    "no-harm": partial(assuming, harmed=0),
    "no-lookahead": partial(assuming, lookahead=0),
}
