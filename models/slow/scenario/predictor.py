"""A physicist's own predictor as the prior.

It is called only while a scenario is built, and the emulator that learns from it is what is stored.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import BINS, Emulator
from nextshot.models.space import as_points, from_unit, setting_ranges, sobol, to_values

Predictor = Callable[[Mapping[str, np.ndarray], np.ndarray], ArrayLike]
"""From each setting's (shot,) values and (time,) times in s, to the (shot, time) chance of no event
so far, with any heating on throughout. A (shot,) answer is the chance of reaching the horizon."""

TRUST = 0.8  # before the archive's shots have had their say
SUREST = 1e-4  # no chance is nearer than this to 0 or 1


def find_predictor(name: str) -> Predictor:
    try:
        predictor = resolve_name(name) if ":" in name else None
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Can't load '{name}' ({error}). Is its folder on PYTHONPATH?") from error
    if not callable(predictor):
        raise InputError(f"'{name}' is no predictor. Name a function, as package.module:function.")
    return predictor


@dataclass(frozen=True)
class _Teacher:
    """Answers the emulator as rollouts would: for one member, and with one state that is zero."""

    device: Device
    predictor: Predictor
    edges: np.ndarray
    horizon: float

    def bins(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = to_values(self.device, torch.from_numpy(points)).numpy()
        settings = dict(zip(self.device.settings, values.T.copy(), strict=True))
        chances = np.asarray(self.predictor(settings, self.edges[1:].copy()), dtype=float)
        shapes = (len(points), BINS), (len(points),)
        if chances.shape not in shapes:
            raise InputError(
                f"The predictor gave an array of shape {chances.shape}. It must give {shapes[0]}, "
                f"a chance for each shot and time, or {shapes[1]}, one for each shot."
            )
        rising = chances.ndim == 2 and (np.diff(chances) > SUREST).any()
        if rising or not ((chances >= 0) & (chances <= 1)).all():
            raise InputError(
                "The predictor must give chances of staying stable, from 0 to 1, that never rise "
                "with time. It is also asked a little beyond each setting's range."
            )
        if chances.ndim == 1:
            per_bin = (self.edges[1] - self.edges[0]) / (self.horizon - self.edges[0])
            rates = np.outer(-np.log(chances.clip(SUREST, 1)), np.full(BINS, per_bin))
        else:
            rates = np.diff(-np.log(chances.clip(1e-300)), prepend=0)
            rates[chances == 0] = np.inf
        log_rates = np.log(rates.clip(SUREST / BINS, -np.log(SUREST))).astype(np.float32)
        return log_rates[None], np.zeros((len(points), 1), np.float32)


def predicted_prior(
    device: Device,
    predictor: Predictor,
    edges: np.ndarray,
    horizon: float,
    history: Sequence[Observation],
    seed: int,
) -> dict[str, Any]:
    """The fields of `building.no_prior`. The predictor is taken not to have seen the history."""
    emulator = Emulator(device, 1)
    error = emulator.fit(_Teacher(device, predictor, edges, horizon), seed)  # type: ignore[arg-type]
    points = as_points(device, [seen.settings for seen in history])
    spread = from_unit(setting_ranges(device), sobol(8, len(device.settings), seed))
    return {
        "history_log_rates": emulator(points).double(),
        "typical": emulator(torch.cat([points, spread])).mean(0).double(),
        "rollouts": None,
        "emulator": emulator,
        "hyperparameters": {"emulator_error": error},
    }
