"""An archive of run days on the virtual tokamak."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Shot
from nextshot.sim.plants.archives import FIRST_SHOT, run_days, write_archive
from nextshot.sim.plants.operators import RANDOM, Operators
from nextshot.sim.plants.tokamak.firing import Order, fire
from nextshot.sim.plants.tokamak.machine import Machine
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import (
    BETA_N_SPREAD,
    COMMON,
    HARD,
    LIMITS,
    RARE,
    habitual_controls,
)
from nextshot.sim.plants.tokamak.transport import DEVICE

RARE_AT = (0.3, 0.4, 0.5, 0.6)
"""Where in the archive each rare scenario's one shot falls."""


def simulate(
    folder: str | Path,
    shots: int = 1000,
    *,
    seed: int = 0,
    progress: Progress = silent,
    operators: Operators = RANDOM,
    wrong_labels: float = 0.0,
) -> Archive:
    """Write a new archive of `shots` virtual shots, as the simulated operators would run them."""
    orders = archived_orders(shots, seed, operators)

    def fire_next(number: int) -> list[Shot]:
        return fire(list(islice(orders, number)))

    return write_archive(folder, DEVICE, shots, fire_next, progress, operators, wrong_labels)


def archived_orders(shots: int, seed: int, operators: Operators = RANDOM) -> Iterator[Order]:
    random = np.random.default_rng(seed)
    rare = {int(share * shots): recipe for share, recipe in zip(RARE_AT, RARE, strict=True)}
    others = [recipe for recipe in COMMON if recipe is not HARD]
    indices = count()
    for run, (day, wall, length) in enumerate(run_days(random)):
        planned = others[run // 2 % len(others)] if run % 2 else HARD
        for index in islice(indices, length):
            recipe = rare.get(index, planned)
            controls, hidden = chosen_controls(random.random(4), operators, run, index)
            beta_n = recipe.beta_n + BETA_N_SPREAD * np.clip(random.normal(), -2.5, 2.5)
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
    varied = dict(zip(LIMITS, habitual_controls(uniform[None])[0].tolist(), strict=True))
    return operators.choose(varied, LIMITS, day, shot)
