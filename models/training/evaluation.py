"""How well a model does on shots that it never saw, and the spread and trust that follow."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize

from nextshot.models.fast.model import Model
from nextshot.models.training.dataset import Batch

SAMPLES = 8
BAND_SHOTS, BAND_TIMES = 64, 40
RESAMPLES = 200
FEWEST_ONSETS = 5  # resampling fewer gives an interval that is far too narrow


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

    blind = model.roll_out(None, seen.drive, seen.times)
    predicted = torch.from_numpy(unseen(model, seen, blind))
    model.scatter.copy_(_covariance((seen.states - predicted).nanmean(1)))
    log_rates = unseen(model, seen, log_hazards(model, seen))
    model.card["trust"] = calibration_slope(log_rates, seen.lengths, seen.events)["slope"]


def log_hazards(model: Model, batch: Batch, measured: bool = False) -> np.ndarray:
    """(member, shot, time) from each shot's initial state, or from all that was `measured`."""
    states = batch.states if measured else batch.states[:, :1]
    return model.log_hazard(model.roll_out(states, batch.drive, batch.times), batch.drive, measured)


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


def evaluate(model: Model, earlier: Batch, later: Batch) -> dict[str, Any]:
    """The model card's figures, on `later`. The linear baseline is fitted to `earlier`."""
    scores = {}
    for kind, measured in (("rollout", False), ("measured", True)):
        log_rate = log_hazards(model, later, measured).mean(0)
        scores[kind] = hazard_scores(log_rate, later.lengths, later.events, cumulative=not measured)
    return {"rollouts": _rollout_errors(model, earlier, later), "hazard": scores}


def concordance(risk: np.ndarray, lengths: np.ndarray, events: np.ndarray) -> float | None:
    """How often a shot had, at its onset, a higher (shot, time) risk than a longer-lived one."""
    at_onset = risk[:, lengths[events] - 1]
    own = at_onset[np.flatnonzero(events), np.arange(events.sum())]
    outlasted = lengths[:, None] + ~events[:, None] > lengths[events]
    wins = (own > at_onset) + 0.5 * (own == at_onset)
    return float(wins[outlasted].mean()) if outlasted.any() else None


def _rollout_errors(model: Model, earlier: Batch, later: Batch) -> dict[str, Any]:
    """By signal: whole-shot root-mean-square errors in its unit, and the 80% band's coverage."""
    truth = later.states.numpy()
    forecasts = {
        "model": model.roll_out(later.states[:, :1], later.drive, later.times).mean(0),
        "persistence": np.broadcast_to(np.nan_to_num(truth[:, :1]), truth.shape),
        "linear": _linear_rollouts(earlier, later),
    }
    inside = np.zeros(truth.shape, bool)
    for shots in np.array_split(np.arange(len(truth)), -(-len(truth) // 32)):
        paths = model.sample(later.states[shots, :1], later.drive[shots], SAMPLES)
        rank = ((paths < truth[shots]).sum(0) + 0.5) / (len(paths) + 1)
        inside[shots] = np.abs(rank - 0.5) < 0.4
    errors: dict[str, dict[str, Any]] = {}
    for name, channel in model.features.channels.items():
        known = np.isfinite(truth[..., channel]).all(-1)
        known[:, 0] = False
        if known.any():
            basis = model.features.states[name].basis
            errors[name] = {"unit": model.device.signals[name].unit}
            for method, path in forecasts.items():
                missed = (path - truth)[known][:, channel] @ basis
                errors[name][method] = float(np.sqrt(np.mean(missed**2)))
            errors[name]["coverage"] = float(inside[known][:, channel].mean())
    return errors


def _linear_rollouts(earlier: Batch, later: Batch) -> np.ndarray:
    """(shot, time, state) by ridge regression on the initial state, the drive and their trends.

    It predicts each time directly, which is kinder to a linear model than iterating a noisy step.
    """

    def regressors(batch: Batch) -> np.ndarray:
        drive = batch.drive.numpy()
        first = np.nan_to_num(batch.states[:, :1].numpy())
        elapsed = np.arange(drive.shape[1], dtype=np.float32)[:, None] / earlier.lengths.mean()
        fixed = np.broadcast_to(first, (*drive.shape[:2], first.shape[-1]))
        parts = [np.ones_like(drive[..., :1]), drive, fixed, fixed * elapsed]
        return np.concatenate(parts, -1, dtype=np.float32)

    inputs, targets = regressors(earlier)[:, 1::2], earlier.states.numpy()[:, 1::2]
    weights = []
    for target in np.moveaxis(targets, -1, 0):
        known = np.isfinite(target)
        rows = inputs[known].astype(float)
        ridge = (1 + 1e-3 * len(rows)) * np.eye(rows.shape[1])
        weights.append(np.linalg.solve(rows.T @ rows + ridge, rows.T @ target[known]))
    return regressors(later) @ np.stack(weights, 1).astype(np.float32)


def hazard_scores(
    log_rate: np.ndarray, lengths: np.ndarray, events: np.ndarray, cumulative: bool
) -> dict[str, Any]:
    """Concordance and calibration of a (shot, time) log hazard, up to each shot's onset."""
    at_risk, onsets = _risks_and_onsets(log_rate, lengths, events)
    rate = np.exp(log_rate.clip(max=3))
    risk = rate.cumsum(1) if cumulative else rate
    count = RESAMPLES if events.sum() >= FEWEST_ONSETS else 0
    draws = np.random.default_rng(0).integers(len(lengths), size=(count, len(lengths)))
    resampled = [concordance(risk[draw], lengths[draw], events[draw]) for draw in draws]
    scores = [score for score in resampled if score is not None]

    # Five groups of steps, from the safest to the riskiest, with as many onsets expected in each.
    order = np.argsort(rate[at_risk])
    expected, observed = rate[at_risk][order], onsets[at_risk][order]
    groups = np.minimum(5 * expected.cumsum() / expected.sum(), 4).astype(int)
    return {
        "concordance": concordance(risk, lengths, events),
        "concordance_interval": np.quantile(scores, [0.025, 0.975]).tolist() if scores else None,
        "calibration": [
            {
                "steps": int(chosen.sum()),
                "expected": float(expected[chosen].sum()),
                "observed": int(observed[chosen].sum()),
            }
            for chosen in (groups == group for group in np.unique(groups))
        ],
        **calibration_slope(log_rate, lengths, events),
    }


def _risks_and_onsets(
    log_rate: np.ndarray, lengths: np.ndarray, events: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(shot, time) masks."""
    times = np.arange(log_rate.shape[1])
    return times < lengths[:, None], (times == lengths[:, None] - 1) & events[:, None]


def calibration_slope(
    log_rate: np.ndarray, lengths: np.ndarray, events: np.ndarray
) -> dict[str, float]:
    """How much of a predicted difference between shots is real: 1 is all, and 0 is none."""
    at_risk, onsets = _risks_and_onsets(log_rate, lengths, events)
    by_time = (log_rate * at_risk).sum(0) / at_risk.sum(0).clip(min=1)
    usual = np.broadcast_to(by_time, log_rate.shape)[at_risk]
    columns = np.stack([np.ones_like(usual), log_rate[at_risk] - usual], 1).astype(float)
    guess, precision = np.array([0.0, 0.7]), np.array([0.1, 4.0])  # a weak prior, for few onsets

    def misfit(weights: np.ndarray) -> float:
        fitted = (usual + columns @ weights).clip(max=5)
        penalty = precision @ (weights - guess) ** 2 / 2
        return float(np.exp(fitted).sum() - fitted[onsets[at_risk]].sum() + penalty)

    weights = minimize(misfit, guess).x
    curvature = columns.T * np.exp((usual + columns @ weights).clip(max=5)) @ columns
    error = np.linalg.inv(curvature + np.diag(precision))[1, 1] ** 0.5
    return {"slope": float(weights[1]), "slope_error": float(error)}
