"""Fire virtual shots."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts, Shot, enclosed_volume
from nextshot.sim.plants.tokamak import sensors
from nextshot.sim.plants.tokamak.islands import SEEDING, Surface, amplitude
from nextshot.sim.plants.tokamak.machine import SCATTER, Machine
from nextshot.sim.plants.tokamak.plasma import Conditions, Plasma
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import Discharge
from nextshot.sim.plants.tokamak.transport import DEVICE


@dataclass(frozen=True)
class Order:
    """One shot to fire.

    Attributes:
        luck: Seeds its scatter, seed islands and sensor noise, whatever the program is.
    """

    number: int
    day: str | None
    recipe: Discharge
    machine: Machine
    program: Program
    luck: tuple[int, ...]


def fire(orders: Sequence[Order]) -> list[Shot]:
    """Fire shots side by side, and label them by the device's rule, as measured ones are."""
    generators = [np.random.default_rng(order.luck) for order in orders]
    states, widths = _evolve(orders, generators)
    return [
        prepare_shot(
            DEVICE,
            order.number,
            sensors.record(
                {name: values[row] for name, values in states.items()},
                amplitude(widths[row]),
                order.recipe,
                order.program,
                random,
            ),
            stated=Facts(day=order.day, launch="co"),
            volume=enclosed_volume(DEVICE),
            provenance={"source": "virtual DIII-D", "recipe": order.recipe.name},
            simulated=True,
        )
        for row, (order, random) in enumerate(zip(orders, generators, strict=True))
    ]


def _evolve(
    orders: Sequence[Order], generators: Sequence[np.random.Generator]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The exact state signals, (n, time[, rho]), and the island's width, (n, time)."""
    times, step = DEVICE.times, DEVICE.time.step
    each = [
        order.machine.running(order.recipe, order.program, random.standard_normal(SCATTER))
        for order, random in zip(orders, generators, strict=True)
    ]
    plasma = Plasma(Conditions.stacked(each), (len(orders),))
    deposition = np.stack([order.machine.deliver(order.program.deposition) for order in orders])
    seeds = np.stack([[g.random(len(times)), g.normal(size=len(times))] for g in generators], 1)
    width = np.zeros((len(orders), 1), np.float32)
    samples, widths = [], []
    for index, time in enumerate(times.tolist()):
        plasma.advance(time, step, deposition[:, index], width)
        if time > SEEDING[0] + step / 2:
            surface = Surface(plasma)
            seeded = surface.seed(step, seeds[..., index, None]) * (time < SEEDING[1] + step / 2)
            width = np.where(width > 0, surface.grow(width, step), seeded).astype(np.float32)
        samples.append(sensors.sample(plasma))
        widths.append(width)
    states = {name: np.stack([sample[name] for sample in samples], 1) for name in samples[0]}
    return states, np.hstack(widths)
