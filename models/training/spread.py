"""How far real shots fall from the model's rollouts, and how far its hazard can be trusted."""

import numpy as np
import torch

from nextshot.models.fast.model import Model
from nextshot.models.training.dataset import Batch
from nextshot.models.training.evaluation import calibration_slope

SAMPLES = 8
BAND_SHOTS, BAND_TIMES = 64, 40


def calibrate(model: Model, seen: Batch) -> None:
    """Set the model's `band`, `scatter` and trust from its own training shots alone.

    Scatter and trust come from the member that left each shot out. No later shot has a say, so
    any of them may be replayed.
    """
    truth = seen.states[:BAND_SHOTS].numpy()
    model.band.fill_(1)
    paths = model.sample(truth[:, :1], seen.drive[:BAND_SHOTS], SAMPLES)
    times = np.unique(np.linspace(1, truth.shape[1] - 1, BAND_TIMES).astype(int))
    low, middle, high = np.quantile(paths[:, :, times], [0.1, 0.5, 0.9], axis=0)
    misses = torch.from_numpy(np.abs(truth[:, times] - middle) / ((high - low) / 2 + 1e-6))
    model.band.copy_(misses.flatten(0, 1).nanquantile(0.8, dim=0).nan_to_num(1.0))

    blind = model.roll_out(None, seen.drive, np.arange(seen.drive.shape[1]))
    predicted = torch.from_numpy(unseen(model, seen, blind))
    model.scatter.copy_(_covariance((seen.states - predicted).nanmean(1)))
    log_rates = unseen_log_hazard(model, seen)
    model.card["trust"] = calibration_slope(log_rates, seen.lengths, seen.events)["slope"]


def unseen_log_hazard(model: Model, batch: Batch) -> np.ndarray:
    """(shot, time) from each shot's initial state, by members that never saw the shot."""
    states = model.roll_out(batch.states[:, :1], batch.drive, np.arange(batch.drive.shape[1]))
    return unseen(model, batch, model.log_hazard(states, batch.drive))


def unseen(model: Model, batch: Batch, by_member: np.ndarray) -> np.ndarray:
    """(shot, ...) of (member, shot, ...): the member that left a shot out, or else their mean."""
    members = [model.left_out_by.get(shot, -1) for shot in batch.shots.tolist()]
    choices = np.concatenate([by_member, by_member.mean(0, keepdims=True)])
    return choices[members, np.arange(len(members))]


def _covariance(errors: torch.Tensor) -> torch.Tensor:
    """(state, state) from (shot, state) errors, shrunk as far as few shots require."""
    known = errors.isfinite().sum(0).double()
    scaled = errors.double().nan_to_num() / known.clamp(min=1).sqrt()
    moments = scaled.T @ scaled
    shrinkage = len(known) / (len(known) + len(errors))
    floor = 1e-3 + 1 / (1 + known) ** 2
    return torch.lerp(moments, moments.diag().diag(), shrinkage) + floor.diag()
