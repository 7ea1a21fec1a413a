"""A one-control machine whose best setting is known, with a hand-made prior."""

import numpy as np
import torch

from nextshot.control.optimizers.base import Request
from nextshot.data_pipeline.device import Device
from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.scenario.correction import expected_hyperparameters

DEVICE = Device.model_validate(
    {
        "name": "Toy",
        "time": {"step": 0.01, "end": 1.0},
        "event": {"name": "mode"},
        "signals": {},
        "settings": {
            "load": {"role": "context", "unit": "1", "range": [0, 1]},
            "aim": {"role": "control", "unit": "m", "range": [0, 1]},
        },
    }
)


def log_onsets(load, aim, best=0.5):
    """The log of the onsets expected in a shot: about 0.1 on target and 5 far from it."""
    return 1.6 - 4 * np.e ** (-0.5 * ((aim - best) / 0.08) ** 2) + 3 * (load - 0.5)


def true_chance(settings, best=0.5):
    return float(np.exp(-np.exp(log_onsets(settings["load"], settings["aim"], best))))


def toy_prior(points):
    log_rate = log_onsets(points[..., 0], points[..., 1]) - np.log(BINS)
    return log_rate[..., None].expand(*log_rate.shape, BINS).float()


def scenario(prior=toy_prior, **hyperparameters):
    """With no history; the prior holds that 0.5 is the best aim."""
    return Scenario(
        device=DEVICE,
        reference=None,
        start=0.0,
        horizon=1.0,
        end=1.0,
        heating_window=None,
        kernel="matern52",
        simulated=True,
        history=[],
        history_log_rates=torch.zeros(0, BINS).double(),
        typical=torch.full((BINS,), -np.log(BINS)).double(),
        rollouts=None,
        emulator=prior,
        hyperparameters=expected_hyperparameters(2, 1.0 if prior else None) | hyperparameters,
        warnings=[],
    )


def request(shot=1, **options):
    return Request(shot, {"load": 0.5}, **{"bounds": {"aim": (0.0, 1.0)}, "day": "today"} | options)


def fire(shot, settings, random, best=0.5):
    onset = random.exponential() / np.exp(log_onsets(settings["load"], settings["aim"], best))
    return Observation(shot, settings, min(onset, 1.0), bool(onset < 1), "today")


def play(optimizer, shots, best, seed):
    """The true chance of each shot that the optimizer chose."""
    random, chances = np.random.default_rng(seed), []
    for shot in range(shots):
        settings = optimizer.ask(request(shot, shots_left=shots - shot))
        optimizer.tell(fire(shot, settings, random, best))
        chances.append(true_chance(settings, best))
    return chances
