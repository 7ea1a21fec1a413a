"""How well a model does on later shots that it never saw."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from nextshot.models.fast.model import Model
from nextshot.models.training.dataset import Batch

SAMPLES = 8
RESAMPLES = 200
FEWEST_ONSETS = 5  # resampling fewer gives an interval that is far too narrow


def evaluate(model: Model, earlier: Batch, later: Batch) -> dict[str, Any]:
    """The model card's figures, on `later`. The linear baseline is fitted to `earlier`."""
    times = np.arange(later.drive.shape[1])
    planned = model.roll_out(later.states[:, :1], later.drive, times)
    filtered = model.roll_out(later.states, later.drive, times)
    hazards = {
        "rollout": model.log_hazard(planned, later.drive),
        "measured": model.log_hazard(filtered, later.drive, measured=True),
    }
    return {
        "rollouts": _rollout_errors(model, earlier, later, planned.mean(0)),
        "hazard": {
            kind: hazard_scores(rates.mean(0), later.lengths, later.events, kind == "rollout")
            for kind, rates in hazards.items()
        },
    }


def concordance(risk: np.ndarray, lengths: np.ndarray, events: np.ndarray) -> float | None:
    """How often a shot had, at its onset, a higher (shot, time) risk than a longer-lived one."""
    at_onset = risk[:, lengths[events] - 1]
    own = at_onset[np.flatnonzero(events), np.arange(events.sum())]
    outlasted = lengths[:, None] + ~events[:, None] > lengths[events]
    wins = (own > at_onset) + 0.5 * (own == at_onset)
    return float(wins[outlasted].mean()) if outlasted.any() else None


def _rollout_errors(
    model: Model, earlier: Batch, later: Batch, predicted: np.ndarray
) -> dict[str, Any]:
    """By signal: whole-shot root-mean-square errors in its unit, and the 80% band's coverage."""
    truth = later.states.numpy()
    forecasts = {
        "model": predicted,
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
