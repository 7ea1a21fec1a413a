"""The virtual tokamak's run days: the archive's, and those on which optimizers are compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from nextshot.data_pipeline.errors import InputError
from nextshot.sim.plants.archives import FIRST_SHOT, run_days
from nextshot.sim.plants.operators import Operators
from nextshot.sim.plants.tokamak import recipes, truth
from nextshot.sim.plants.tokamak.firing import Order
from nextshot.sim.plants.tokamak.machine import Machine
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import HARD, LIMITS, RARE, Discharge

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
RARE_AT = (0.3, 0.4, 0.5, 0.6)
"""Where in the archive each rare scenario's one shot falls."""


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


def archived_orders(shots: int, seed: int, operators: Operators) -> Iterator[Order]:
    """Those of an archive that will hold `shots`, as the simulated operators would run it."""
    random = np.random.default_rng(seed)
    rare = {int(share * shots): recipe for share, recipe in zip(RARE_AT, RARE, strict=True)}
    others = [recipe for recipe in recipes.COMMON if recipe is not HARD]
    indices = count()
    for run, (day, wall, length) in enumerate(run_days(random)):
        planned = others[run // 2 % len(others)] if run % 2 else HARD
        for index in islice(indices, length):
            recipe = rare.get(index, planned)
            controls, hidden = chosen_controls(random.random(4), operators, run, index)
            beta_n = recipe.beta_n + recipes.BETA_N_SPREAD * np.clip(random.normal(), -2.5, 2.5)
            if index in rare:
                # A reference shot needs an ECH waveform, and a pressure worth repeating.
                beta_n, controls["ech_power"] = recipe.beta_n, max(controls["ech_power"], 1.0)
            settings = {"beta_n": beta_n, **controls}
            program = Program.of({name: round(float(v), 3) for name, v in settings.items()})
            machine = Machine(wall, hidden_wall=hidden)
            yield Order(FIRST_SHOT + index, day, recipe, machine, program, (0, seed, index))


def chosen_controls(
    uniform: np.ndarray, operators: Operators, day: int, shot: int
) -> tuple[dict[str, float], float]:
    """From (4,) uniform numbers; as `Operators.choose`."""
    varied = dict(zip(LIMITS, recipes.habitual_controls(uniform[None])[0].tolist(), strict=True))
    return operators.choose(varied, LIMITS, day, shot)
