"""The virtual tokamak as a `Plant`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import qmc

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.shot import Shot
from nextshot.sim.plant import Experiment, Order, Trial
from nextshot.sim.plants.archives import reference_for
from nextshot.sim.plants.operators import Operators
from nextshot.sim.plants.tokamak.firing import fire
from nextshot.sim.plants.tokamak.machine import Machine
from nextshot.sim.plants.tokamak.program import HEATING_WINDOW, Program
from nextshot.sim.plants.tokamak.recipes import LIMITS
from nextshot.sim.plants.tokamak.run_day import RunDay, chosen_controls, run_day
from nextshot.sim.yardsticks import HABIT_SHOTS


class VirtualPlant:
    """Trials of one index share the day of their change, whenever it comes."""

    def __init__(self, archive: Archive, trial: Trial) -> None:
        self.trial, changes = trial, trial.change_at is not None
        self.operators = Operators.of(archive)
        kind = "changed" if changes else "rare" if trial.kind == "rare" else "familiar"
        self.day = day = run_day(kind, trial.index, trial.seed)
        self.experiment = Experiment(
            context={"beta_n": day.beta_n},
            reference=reference_for(archive, day.recipe.name),
            limits=LIMITS,
            heating_window=HEATING_WINDOW,
            variant=day.variant,
            group=("other" if day.machine.split else "shown") if changes else None,
        )

    def fire(self, order: Order) -> Shot:
        since_change = (order.turn - (self.trial.change_at or 0)) % 2**31
        day = self._day(order)
        return fire([day.order(since_change, order.shot, _program(order), order.date)])[0]

    def true_chance(self, orders: Sequence[Order]) -> np.ndarray:
        days = [self._day(order) for order in orders]
        chances = np.zeros(len(orders))
        for day in set(days):
            rows = [row for row, own in enumerate(days) if own == day]
            chances[rows] = day.score([_program(orders[row]) for row in rows])
        return chances

    def yardsticks(self, order: Order) -> tuple[float, float]:
        day = self._day(order)
        if self.operators.kind == "random":
            return day.habit(), day.best()[1]
        usual = [Program.of({"beta_n": day.beta_n, **own}) for own in self.habits(HABIT_SHOTS)]
        return float(day.score(usual).mean()), day.best()[1]

    def habits(self, count: int) -> list[dict[str, float]]:
        uniform = qmc.Halton(4, rng=0).random(count)
        return [chosen_controls(row, self.operators, n, n)[0] for n, row in enumerate(uniform)]

    def _day(self, order: Order) -> RunDay:
        trial, wall = self.trial, self.day.machine.wall
        if days_apart := order.day - (trial.kind == "overnight"):
            wall = np.random.default_rng((trial.seed, trial.index, days_apart % 2**31)).normal()
        machine = self.day.machine if trial.is_changed(order.turn) else Machine()
        hidden = self.operators.day_wall((trial.seed, trial.index, days_apart % 2**31, 1))
        restless = self.operators.react_by_shot
        machine = replace(machine, wall=wall, hidden_wall=hidden, restless=restless)
        return replace(self.day, machine=machine)


def _program(order: Order) -> Program:
    return Program.of(order.settings, deposition=order.deposition, window=order.heating_window)
