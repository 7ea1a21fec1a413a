"""How far real shots fall from the model's rollouts."""

import numpy as np
import torch

from nextshot.models.model import Model
from nextshot.models.sequences import Batch

SAMPLES = 8
BAND_SHOTS = 64


def calibrate_spread(model: Model, earlier: Batch, later: Batch) -> None:
    """Set the model's `band` from training shots, and `surprise` and `scatter` from later ones."""
    lead, some = model.features.lead, slice(BAND_SHOTS)
    truth = earlier.states[some].numpy()
    paths = model.sample(truth[:, :1], earlier.drive[some], SAMPLES)
    low, middle, high = np.quantile(paths[:, :, lead + 1 :], [0.1, 0.5, 0.9], axis=0)
    misses = torch.from_numpy(np.abs(truth[:, lead + 1 :] - middle) / ((high - low) / 2 + 1e-6))
    model.band.copy_(misses.flatten(0, 1).nanquantile(0.8, dim=0).nan_to_num(1.0))

    times = np.arange(lead, later.drive.shape[1])
    predicted = torch.from_numpy(model.roll_out(later.states[:, :1], later.drive, times).mean(0))
    model.surprise.copy_(_covariance((later.states[:, lead:] - predicted).nanmean(1)))

    # Starting from the nearest other shot's state shows what repeating a reference can't know.
    levels = later.drive[:, lead, : 2 * len(model.features.actuators)].clone()
    levels[:, [2 * i for i, n in enumerate(model.features.actuators) if n in _driven(model)]] = 0
    nearest = torch.cdist(levels, levels).fill_diagonal_(torch.inf).argmin(1)
    borrowed = model.roll_out(later.states[nearest, :1], later.drive, times).mean(0)
    errors = (later.states[:, lead:] - torch.from_numpy(borrowed)).nanmean(1)
    model.scatter.copy_(_covariance(errors) / 2)  # two shots' scatter is in each difference


def _driven(model: Model) -> set[str]:
    """The actuators that the settings determine."""
    return {w.total if w.kind == "gaussian" else w.signal for w in model.device.waveforms}


def _covariance(errors: torch.Tensor) -> torch.Tensor:
    """(state, state) from (shot, state) errors, shrunk as far as few shots require."""
    known = errors.isfinite().sum(0).double()
    scaled = errors.double().nan_to_num() / known.clamp(min=1).sqrt()
    moments = scaled.T @ scaled
    shrinkage = len(known) / (len(known) + len(errors))
    floor = 1e-3 + 1 / (1 + known) ** 2
    return torch.lerp(moments, moments.diag().diag(), shrinkage) + floor.diag()
