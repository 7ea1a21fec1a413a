"""What a shot's traces say about the machine, beyond its one onset time.

Two things are read. The plasma's *response* may be that of other settings than the logged ones,
as when heating lands elsewhere. And the *plasma* itself may differ from the reference in a way
that moves the model's best settings, as when the current profile has changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from nextshot.models.fast.features import steps_at_risk
from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import Emulator
from nextshot.models.prior.rollouts import Rollouts, mix
from nextshot.models.slow.changes import Changes
from nextshot.models.space import as_points, from_unit, setting_ranges, sobol

PROBES = 48
MIN_STEPS = 5
RESPONSE_WEIGHT = 0.7  # the model's errors recur from shot to shot, so its evidence is discounted
STANDS_OUT = 2.0  # squared standard deviations
TAILS = 4.0  # degrees of freedom: one strange shot must not settle the matter


@dataclass(frozen=True)
class Reading:
    """One shot's traces against the model.

    Attributes:
        point: (setting,) as logged.
        surprise: (state,) measured less expected, averaged over time; NaN where unmeasured.
    """

    point: Tensor
    surprise: Tensor


def read_traces(rollouts: Rollouts, observation: Observation) -> Reading | None:
    """None if the shot has too little to read."""
    shot, device = observation.traces, rollouts.model.device
    if shot is None:
        return None
    # The recorded outcome counts, not the label that came with the traces.
    outcome = {
        "onset": None,
        "stable_until": observation.time,
        "settings": dict(observation.settings),
    }
    logged = rollouts.actuators(observation.settings)
    shot = replace(shot, info=shot.info.model_copy(update=outcome), signals=logged | shot.signals)
    if len(steps_at_risk(device, shot)) < MIN_STEPS:
        return None
    surprise = torch.from_numpy(rollouts.errors([shot])[0] - rollouts.offset).double()
    point = as_points(device, [observation.settings])[0]
    return Reading(point, surprise) if surprise.isfinite().any() else None


def response_evidence(
    emulator: Emulator, covariance: Tensor, readings: Sequence[Reading], changes: Changes
) -> Tensor:
    """(hypothesis,) log likelihood of the surprises, given their (state, state) covariance."""
    total = torch.zeros(len(changes), dtype=torch.float64)
    for reading in readings:
        point = reading.point[None]
        expected = emulator.mean_state(changes.apply(point))[:, 0] - emulator.mean_state(point)
        distance, size = _mahalanobis(reading.surprise - expected, covariance)
        total -= (TAILS + size) / 2 * (distance / (TAILS + size)).log1p()
    return total * RESPONSE_WEIGHT / len(readings) ** 0.5


def plasma_change(
    rollouts: Rollouts, emulator: Emulator, readings: Sequence[Reading], changes: Changes
) -> Changes:
    """The one change of the controls that best mimics the difference in the plasma itself."""
    device = rollouts.model.device
    departure = torch.stack([reading.surprise for reading in readings]).nanmean(0)
    offset = rollouts.offset + _believed(departure, rollouts, len(readings)).float().numpy()

    is_control = torch.tensor([name in device.controls for name in device.settings])
    probes = from_unit(setting_ranges(device), sobol(PROBES, len(is_control), 0))
    probes = torch.where(is_control, probes, readings[-1].point)
    rolled = rollouts.in_bins(probes.numpy())
    before, after = (
        torch.from_numpy(np.logaddexp.reduce(mix(each.log_onsets(*rolled)), axis=-1))
        for each in (rollouts, replace(rollouts, offset=offset))
    )
    mimicked = emulator(changes.apply(probes)).logsumexp(-1) - emulator(probes).logsumexp(-1)
    misfit = (mimicked - (after - before)).var(1)
    weights = (-8 * (misfit + 0.002).log()).softmax(0).double()[None]
    return Changes(weights @ changes.shift, weights @ changes.scale)


def _believed(departure: Tensor, rollouts: Rollouts, shots: int) -> Tensor:
    """(state,) how much of the shots' mean departure the next one will share.

    Along each axis of the usual scatter, what stands out is believed, and the rest is pooled
    with the anchors.
    """
    known = departure.isfinite()
    variances, axes = torch.linalg.eigh(rollouts.model.scatter.cpu()[known][:, known])
    along = departure[known] @ axes
    by_chance = variances * (1 / shots + 1 / rollouts.anchors) / along.square()
    shares = (1 - STANDS_OUT * by_chance).clamp(min=shots / (shots + rollouts.anchors))
    return torch.zeros_like(departure).masked_scatter(known, axes @ (along * shares))


def _mahalanobis(errors: Tensor, covariance: Tensor) -> tuple[Tensor, int]:
    """(row,) squared distances over the known columns of (row, state), and how many those are."""
    known = errors[0].isfinite()
    errors = errors[:, known]
    solved = torch.linalg.solve(covariance[known][:, known], errors.T).T
    return (errors * solved).sum(1), int(known.sum())
