"""The real Xopt, Ax and Optuna behind nextshot's ask/tell interface, for benchmarks/days.py.

Each maximises the time that a shot survives, starting from the archive's 150 most relevant shots:
those of the reference's scenario, then of the nearest other ones, and among them those nearest
to the day's beta_n. None of them has a censored likelihood, so a stable shot counts as the horizon.
Install them with the `peers` extra.
"""

import logging
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from nextshot.control.optimizers.base import Request, Settings
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.observation import Observation, observe, scenario_distances
from nextshot.models.slow.scenario import Scenario
from nextshot.sim.plants.archives import shots_by_recipe

HISTORY = 150


@cache
def _scenarios(archive: Path) -> list[list[ShotInfo]]:
    return list(shots_by_recipe(Archive.open(archive)).values())


class Peer:
    """What the three share. The history is chosen at the first request, which names the context."""

    within_bounds_only = False

    def __init__(self, archive: Path, scenario: Scenario, seed: int) -> None:
        self.archive, self.scenario, self.seed = archive, scenario, seed
        self.seen: list[Observation] = []

    def ask(self, request: Request) -> Settings:
        self.seen = self.seen or self._relevant(request)
        seed = 1000 * self.seed + len(self.seen)
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng():
            torch.manual_seed(seed)
            return {**self.suggest(request, seed), **request.context}

    def tell(self, observation: Observation) -> None:
        self.seen.append(observation)

    def suggest(self, request: Request, seed: int) -> Settings:
        raise NotImplementedError

    def survival(self, observation: Observation) -> float:
        return min(observation.time, self.scenario.horizon)

    def _relevant(self, request: Request) -> list[Observation]:
        device, reference = self.scenario.device, self.scenario.reference
        assert reference is not None
        ranked = []
        for infos in _scenarios(self.archive):
            apart = [list(scenario_distances(device, reference.info, i).values()) for i in infos]
            distance = np.linalg.norm(np.mean(apart, axis=0))
            for seen in filter(None, (observe(device, info) for info in infos)):
                inside = all(a <= seen.settings[n] <= b for n, (a, b) in request.bounds.items())
                if inside or not self.within_bounds_only:
                    off = sum(abs(seen.settings[n] - v) for n, v in request.context.items())
                    ranked.append((distance, off, seen.shot, seen))
        return [seen for *_, seen in sorted(ranked)[:HISTORY]]


class Xopt(Peer):
    """Its upper confidence bound, with the context as a fixed feature and the noise inferred."""

    beta = 2.0

    def suggest(self, request: Request, seed: int) -> Settings:
        from xopt import VOCS
        from xopt.generators.bayesian import UpperConfidenceBoundGenerator

        variables = {name: list(span) for name, span in request.bounds.items()}
        generator = UpperConfidenceBoundGenerator(
            vocs=VOCS(variables=variables, objectives={"survival": "MAXIMIZE"}),
            fixed_features=dict(request.context),
            beta=self.beta,
        )
        generator.gp_constructor.use_low_noise_prior = False
        rows = [{**seen.settings, "survival": self.survival(seen)} for seen in self.seen]
        generator.add_data(pd.DataFrame(rows))
        return generator.generate(1)[0]


class GreedyXopt(Xopt):
    """With little exploration, since every shot of a short day counts."""

    beta = 0.1


class Ax(Peer):
    """Its default Bayesian step, with the context as a fixed parameter and the noise inferred."""

    def suggest(self, request: Request, seed: int) -> Settings:
        from ax.api.client import Client
        from ax.api.configs import RangeParameterConfig
        from ax.utils.common.logger import set_ax_logger_levels

        set_ax_logger_levels(logging.ERROR)
        spans = {n: self.scenario.device.settings[n].range for n in request.context}
        client = Client(random_seed=seed)
        client.configure_experiment(
            [
                RangeParameterConfig(name=name, bounds=span, parameter_type="float")
                for name, span in (spans | dict(request.bounds)).items()
            ]
        )
        client.configure_optimization(objective="survival")
        client.configure_generation_strategy(initialization_budget=0, initialize_with_center=False)
        for seen in self.seen:
            trial = client.attach_trial(dict(seen.settings))
            client.complete_trial(trial, {"survival": self.survival(seen)})
        (chosen,) = client.get_next_trials(1, fixed_parameters=dict(request.context)).values()
        return {name: float(value) for name, value in chosen.items()}


class Optuna(Peer):
    """Its Gaussian-process sampler.

    Optuna takes no trial from outside its search space, and its samplers don't condition on a
    fixed parameter. So it gets the nearest shots within the bounds, and only the controls.
    """

    within_bounds_only = True
    sampler = "GPSampler"

    def suggest(self, request: Request, seed: int) -> Settings:
        import optuna

        optuna.logging.set_verbosity(logging.ERROR)
        space = {n: optuna.distributions.FloatDistribution(*s) for n, s in request.bounds.items()}
        sampler = getattr(optuna.samplers, self.sampler)(seed=seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for seen in self.seen:
            controls = {name: seen.settings[name] for name in space}
            value = self.survival(seen)
            study.add_trial(optuna.create_trial(params=controls, distributions=space, value=value))
        return study.ask(space).params


class OptunaTpe(Optuna):
    """Its default sampler."""

    sampler = "TPESampler"


PEERS = {
    "xopt": Xopt,
    "xopt-greedy": GreedyXopt,
    "ax": Ax,
    "optuna": Optuna,
    "optuna-tpe": OptunaTpe,
}
