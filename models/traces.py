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

from nextshot.models.changes import Changes
from nextshot.models.features import steps_at_risk
from nextshot.models.observation import Observation
from nextshot.models.prior import Emulator, as_points, setting_ranges, sobol
from nextshot.models.rollouts import Rollouts

PROBES = 48
MIN_STEPS = 10
MIN_KNOWN = 0.5  # of the initial state; with less, a rollout starts mostly from guesses
RESPONSE_WEIGHT = 0.5  # the model's errors recur from shot to shot, so its evidence is discounted
TAILS = 4.0  # degrees of freedom: one strange shot must not settle the matter


@dataclass(frozen=True)
class Reading:
    """One shot's traces against the model.

    Attributes:
        point: (setting,) as logged.
        surprise: (state,) measured less predicted, averaged over time; NaN where unmeasured.
        probes: (probe, setting) other settings.
        probe_risks: (probe,) their log hazard over the shot, had they been run on this plasma.
    """

    point: Tensor
    surprise: Tensor
    probes: Tensor
    probe_risks: Tensor


def read_traces(rollouts: Rollouts, observation: Observation) -> Reading | None:
    """None if the shot has too little to read."""
    shot, model = observation.traces, rollouts.model
    if shot is None:
        return None
    device, features = model.device, model.features
    steps = steps_at_risk(device, shot)
    steps = steps[device.times[steps] < observation.time]
    if len(steps) < MIN_STEPS:
        return None
    states = features.encode_states(shot, steps)
    if np.isfinite(states[0]).mean() < MIN_KNOWN:
        return None
    drive = features.encode_drive(shot, steps)
    kept = np.linspace(1, len(steps) - 1, MIN_STEPS).astype(int)
    predicted = model.roll_out(states[None, :1], drive[None], kept)[1].mean(0)[0]
    predicted = np.stack([np.interp(np.arange(len(steps)), kept, path) for path in predicted.T], 1)
    surprise = torch.from_numpy(states - predicted)[1:].nanmean(0)

    point = as_points(device, [observation.settings])[0]
    is_control = torch.tensor([name in device.controls for name in device.settings])
    probes = torch.lerp(*setting_ranges(device), sobol(PROBES, len(point), 0))
    probes = torch.where(is_control, probes, point)
    # This shot's plasma, under the reference's actuators where it has none of its own.
    anchor = replace(shot, signals=shot.signals | _actuators_lacking(rollouts, observation))
    rates = torch.from_numpy(replace(rollouts, reference=anchor).bins(probes.numpy())[0])
    return Reading(point, surprise, probes, rates.mean(0).logsumexp(-1))


def _actuators_lacking(rollouts: Rollouts, observation: Observation) -> dict[str, np.ndarray]:
    assert observation.traces is not None
    return {
        name: values
        for name, values in rollouts.reference.signals.items()
        if name in rollouts.model.features.actuators and name not in observation.traces.signals
    }


def response_evidence(
    emulator: Emulator, covariance: Tensor, readings: Sequence[Reading], changes: Changes
) -> Tensor:
    """(hypothesis,) log likelihood of the surprises, given their usual (state, state) covariance."""
    total = torch.zeros(len(changes), dtype=torch.float64)
    for reading in readings:
        known = reading.surprise.isfinite()
        point = reading.point[None]
        expected = emulator.mean_state(changes.apply(point))[:, 0] - emulator.mean_state(point)
        misfit = (reading.surprise - expected)[:, known]
        distance = (misfit * torch.linalg.solve(covariance[known][:, known], misfit.T).T).sum(1)
        total -= (TAILS + known.sum()) / 2 * (distance / TAILS).log1p()
    return total * RESPONSE_WEIGHT / len(readings) ** 0.5


def plasma_change(emulator: Emulator, readings: Sequence[Reading], changes: Changes) -> Changes:
    """The one change of the controls that best mimics the difference in the plasma itself."""
    probes = torch.stack([reading.probes for reading in readings]).mean(0)
    risks = torch.stack([reading.probe_risks for reading in readings]).mean(0)
    misfit = (emulator(changes.apply(probes)).logsumexp(-1) - risks).var(1)
    weights = (-8 * (misfit + 0.01).log()).softmax(0).double()[None]
    return Changes(weights @ changes.shift, weights @ changes.scale)
