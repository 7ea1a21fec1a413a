"""How far real shots fall from the model's rollouts."""

import numpy as np
import torch

from nextshot.models.fast.model import Model
from nextshot.models.training.dataset import Batch

SAMPLES = 8
BAND_SHOTS = 64


def calibrate_spread(model: Model, earlier: Batch, later: Batch) -> None:
    """Set the model's `band` from training shots, and its `scatter` from later ones."""
    truth = earlier.states[:BAND_SHOTS].numpy()
    paths = model.sample(truth[:, :1], earlier.drive[:BAND_SHOTS], SAMPLES)
    low, middle, high = np.quantile(paths[:, :, 1:], [0.1, 0.5, 0.9], axis=0)
    misses = torch.from_numpy(np.abs(truth[:, 1:] - middle) / ((high - low) / 2 + 1e-6))
    model.band.copy_(misses.flatten(0, 1).nanquantile(0.8, dim=0).nan_to_num(1.0))

    predicted = model.roll_out(None, later.drive, np.arange(later.drive.shape[1])).mean(0)
    model.scatter.copy_(_covariance((later.states - torch.from_numpy(predicted)).nanmean(1)))


def _covariance(errors: torch.Tensor) -> torch.Tensor:
    """(state, state) from (shot, state) errors, shrunk as far as few shots require."""
    known = errors.isfinite().sum(0).double()
    scaled = errors.double().nan_to_num() / known.clamp(min=1).sqrt()
    moments = scaled.T @ scaled
    shrinkage = len(known) / (len(known) + len(errors))
    floor = 1e-3 + 1 / (1 + known) ** 2
    return torch.lerp(moments, moments.diag().diag(), shrinkage) + floor.diag()
