"""Optimizers by name."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from nextshot.control.optimizers.base import Optimizer
from nextshot.control.optimizers.default import Advisor
from nextshot.control.optimizers.regression import Recipe, RegressionOptimizer
from nextshot.control.optimizers.simple import DynamicsAlone, Random, RepeatBest
from nextshot.data_pipeline.errors import InputError
from nextshot.models.slow.scenario import Scenario

OPTIMIZERS: dict[str, Callable[[Scenario, int], Optimizer]] = {
    "nextshot": Advisor,
    "plain": partial(RegressionOptimizer, Recipe(mean="prior")),
    "dynamics": DynamicsAlone,
    "random": Random,
    "gp-zero": partial(RegressionOptimizer, Recipe(mean="zero")),
    "gp-constant": partial(RegressionOptimizer, Recipe()),
    "gp-time": partial(RegressionOptimizer, Recipe(time_kernel=True)),
    "logei": partial(RegressionOptimizer, Recipe(acquisition="logei")),
    "ucb": partial(RegressionOptimizer, Recipe(beta=0.2)),
    "thompson": partial(RegressionOptimizer, Recipe(acquisition="thompson")),
    "repeat-best": RepeatBest,
}
NEEDS_MODEL = {"plain", "dynamics"}


def make_optimizer(name: str, scenario: Scenario, seed: int) -> Optimizer:
    return find_optimizer(name, has_model=scenario.emulator is not None)(scenario, seed)


def find_optimizer(name: str, *, has_model: bool) -> Callable[[Scenario, int], Optimizer]:
    """The factory of a built-in optimizer, or your own as `package.module:factory`."""
    if name in NEEDS_MODEL and not has_model:
        raise InputError(f"The optimizer '{name}' needs a dynamics model. Give --model.")
    if name in OPTIMIZERS:
        return OPTIMIZERS[name]
    if ":" not in name:
        raise InputError(
            f"There is no optimizer '{name}'. Choose from {', '.join(OPTIMIZERS)}, or name your "
            "own as package.module:factory."
        )
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Can't load '{name}' ({error}). Is its folder on PYTHONPATH?") from error
