"""Run days on which optimizers are compared, and the changes of the machine among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nextshot.data_pipeline.errors import InputError
from nextshot.sim.plants.tokamak import truth
from nextshot.sim.plants.tokamak.firing import Order
from nextshot.sim.plants.tokamak.machine import Machine
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import HARD, RARE, Discharge

KINDS = ("familiar", "rare", "changed")
CHANGES = {
    "aim-inward": Machine(aim_error=-0.06),
    "aim-outward": Machine(aim_error=0.06),
    "less-power": Machine(power_factor=0.25),
    "wider-beam": Machine(width_factor=2.4),
    "current-profile": Machine(peaking_factor=1.3),
    "split-beam": Machine(split=0.08),
}
"""Each costs the unchanged machine's best settings about half their lead over habit, or more."""
EVALUATION_SEED = 7919
"""Kept for reported results. Develop optimizers on any other seed."""


@dataclass(frozen=True)
class RunDay:
    """A day's scenario, machine and beta_n.

    Attributes:
        variant: The name of the change on a changed machine, and else of the scenario.
    """

    kind: str
    index: int
    seed: int
    variant: str
    recipe: Discharge
    machine: Machine
    beta_n: float

    def order(self, turn: int, number: int, program: Program, date: str | None = None) -> Order:
        """The day's shot `turn`, counted from 0, which has the same luck whatever its program."""
        luck = (1 + KINDS.index(self.kind), self.seed, self.index, 1 + turn)
        return Order(number, date, self.recipe, self.machine, program, luck)

    def score(self, programs: Sequence[Program]) -> np.ndarray:
        """(n,) the true chance of a stable shot."""
        return truth.true_chance(self.recipe, self.machine, programs)

    def habit(self) -> float:
        """The score of the archive's operators."""
        return truth.habit(self.recipe, self.machine, self.beta_n)

    def best(self) -> tuple[dict[str, float], float]:
        """The best constant settings within the limits, and their score."""
        return truth.best(self.recipe, self.machine, self.beta_n)


def run_day(kind: str, index: int = 0, seed: int = 0) -> RunDay:
    """Day `index` of a kind. Successive days take the rare scenarios, or the changes, in turn."""
    if kind not in KINDS:
        raise InputError(f"There is no kind of day '{kind}'. Choose from {', '.join(KINDS)}.")
    random = np.random.default_rng((1 + KINDS.index(kind), seed, index))
    recipe = RARE[index % len(RARE)] if kind == "rare" else HARD
    variant = list(CHANGES)[index % len(CHANGES)] if kind == "changed" else recipe.name
    machine = replace(CHANGES.get(variant, Machine()), wall=float(random.normal()))
    beta_n = round(recipe.beta_n + random.uniform(-0.15, 0.15), 2)
    return RunDay(kind, index, seed, variant, recipe, machine, beta_n)
