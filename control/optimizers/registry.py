"""Optimizers by name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name

from nextshot.control.optimizers.base import Baseline, Optimizer
from nextshot.control.optimizers.default import Advisor
from nextshot.control.optimizers.simple import DynamicsAlone, Random, RepeatBest, Textbook
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.models.slow.scenario import Scenario

Factory = Callable[[Scenario, int], Optimizer]
OPTIMIZERS: dict[str, Factory] = {
    "nextshot": Advisor,
    "plain": Baseline(mean="prior"),
    "dynamics": DynamicsAlone,
    "textbook": Textbook,
    "random": Random,
    "gp-zero": Baseline(mean="zero"),
    "gp-constant": Baseline(),
    "gp-time": Baseline(time_kernel=True),
    "logei": Baseline(acquisition="logei"),
    "ucb": Baseline(beta=0.2),
    "thompson": Baseline(acquisition="thompson"),
    "repeat-best": RepeatBest,
}
NEEDS_MODEL = {"plain", "dynamics"}


@contextmanager
def registered(name: str, factory: Factory) -> Iterator[None]:
    """Let campaigns in this process find `factory` under that name, for a while."""
    before = OPTIMIZERS.get(name)
    OPTIMIZERS[name] = factory
    try:
        yield
    finally:
        if before is None:
            del OPTIMIZERS[name]
        else:
            OPTIMIZERS[name] = before


def make_optimizer(name: str, scenario: Scenario, seed: int) -> Optimizer:
    return find_optimizer(name, has_model=scenario.emulator is not None)(scenario, seed)


def find_optimizer(name: str, *, has_model: bool) -> Factory:
    """The factory of a built-in optimizer, or your own as `package.module:factory`."""
    if name in NEEDS_MODEL and not has_model:
        raise InputError(
            f"The optimizer '{name}' needs a dynamics model. Give ", Parameter("model"), "."
        )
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
