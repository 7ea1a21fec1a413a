"""What both kinds of replay need before they start: optimizers, and a scenario for workers."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from nextshot.control.optimizers.base import Optimizer, Request
from nextshot.control.optimizers.registry import NEEDS_MODEL, find_optimizer
from nextshot.models.fast.model import Model
from nextshot.models.slow.config import check_kernel
from nextshot.models.slow.scenario import Scenario

DEFAULT_OPTIMIZERS = (
    "nextshot",
    "plain",
    "dynamics",
    "textbook",
    "gp-zero",
    "gp-constant",
    "random",
)


@dataclass(frozen=True)
class Stage:
    """A saved scenario, which each worker loads once."""

    scenario: Path
    model: Path | None

    @classmethod
    def save(cls, scenario: Scenario, model: Model | None, folder: Path) -> Self:
        scenario.save(folder)
        return cls(folder.resolve(), None if model is None else model.folder.resolve())

    def load(self) -> Scenario:
        return _load(self)


@lru_cache(maxsize=8)
def _load(stage: Stage) -> Scenario:
    return Scenario.load(stage.scenario, None if stage.model is None else Model.load(stage.model))


@contextmanager
def staging_folder(parent: Path | None) -> Iterator[Path]:
    """A temporary folder for stages. On a cluster, `parent` must be one that workers share."""
    if parent is not None:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".stages-", dir=parent) as folder:
        yield Path(folder)


def choose_optimizers(
    names: Sequence[str], model: Model | None, prior: str | None = None
) -> list[str]:
    """The named optimizers, checked before any slow work, or else the defaults that can run."""
    has_model = bool(model or prior)
    if not names:
        return [name for name in DEFAULT_OPTIMIZERS if has_model or name not in NEEDS_MODEL]
    for name in names:
        find_optimizer(name, has_model=has_model)
    return list(dict.fromkeys(names))


def choose_kernels(kernel: str | Sequence[str]) -> list[str]:
    names = [kernel] if isinstance(kernel, str) else list(dict.fromkeys(kernel))
    for name in names:
        check_kernel(name)
    return names


def stated(optimizer: Optimizer, settings: Mapping[str, float], request: Request) -> dict[str, Any]:
    """A `Turn`'s `forecast` and `p_range`, as far as the optimizer makes forecasts."""
    if not hasattr(optimizer, "forecast"):
        return {}
    forecast = optimizer.forecast(settings, request.shot, request.day)
    return {"forecast": forecast.p_stable, "p_range": getattr(forecast, "p_range", None)}
