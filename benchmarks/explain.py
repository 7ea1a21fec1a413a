"""How often `nextshot explain` names the fault that was planted in a virtual shot that tore.

    python benchmarks/explain.py ARCHIVE MODEL [--shots 10] [--seed 0]

The archive is from `nextshot simulate`. Each shot has the machine's best settings but for its
fault, and is its campaign's only one, so a fault that no log shows must be found from one shot.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

from nextshot import Archive, Campaign
from nextshot.sim.plants.archives import reference_for
from nextshot.sim.plants.tokamak import truth
from nextshot.sim.plants.tokamak.firing import Order, fire
from nextshot.sim.plants.tokamak.machine import Machine
from nextshot.sim.plants.tokamak.program import HEATING_WINDOW, Program
from nextshot.sim.plants.tokamak.recipes import HARD, LIMITS
from nextshot.sim.plants.tokamak.run_day import CHANGES
from nextshot.sim.plants.tokamak.transport import DEVICE

TRIP, BATCH = 2.0, 16


class Steady(Machine):
    """Its current profile doesn't scatter, so a good aim never misses."""

    def conditions(self, recipe, beta_n, scatter):
        return super().conditions(recipe, beta_n, scatter * [0, 1, 1, 1])


def faults(best):
    """By name: the setting that is to blame, and the machines and programs to take in turn."""
    usual, good = Machine(), Program.of(best)
    missed = [Program.of(best | {"ech_center": best["ech_center"] + d}) for d in (-0.08, 0.08)]
    tripped = replace(good, deposition=good.deposition * (DEVICE.times < TRIP)[:, None])
    unlogged = [(CHANGES[name], good) for name in ("aim-inward", "aim-outward")]
    return {
        "aimed 0.08 off": ("ech_center", [(usual, program) for program in missed]),
        "q=2 has moved": ("ech_center", [(CHANGES["current-profile"], good)]),
        "lands 0.06 off, unlogged": ("ech_center", unlogged),
        "trip": ("ech_power", [(usual, tripped)]),
        "a quarter of the power, unlogged": ("ech_power", [(CHANGES["less-power"], good)]),
        "beta_n 0.5 higher": ("beta_n", [(usual, replace(good, beta_n=good.beta_n + 0.5))]),
        "none, but q=2 scatters as usual": (None, [(usual, good)]),
        "none, with q=2 held": (None, [(Steady(), good)]),
    }


def torn(number, variants, after, luck):
    for first in count(0, BATCH):
        orders = [
            Order(number, None, HARD, *variants[n % len(variants)], (*luck, n))
            for n in range(first, first + BATCH)
        ]
        yield from (shot for shot in fire(orders) if (shot.info.onset or 0) > after)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Archive.open)
    parser.add_argument("model", type=Path)
    parser.add_argument("--shots", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        reference = reference_for(options.archive, HARD.name)
        parts = Path(folder) / "campaign", options.archive, options.model, reference
        score(Campaign.create(*parts, limits=LIMITS, heating_window=HEATING_WINDOW), options)


def score(campaign, options):
    number, best = campaign.next_shot, truth.best(HARD, Machine(), HARD.beta_n)[0]
    print("| Simulated fault | True chance | Right | Else named |\n|-|-|-|-|")
    for case, (name, (cause, variants)) in enumerate(faults(best).items()):
        named = Counter()
        shots = torn(number, variants, TRIP * (name == "trip"), (options.seed, case))
        for shot in islice(shots, options.shots):
            campaign.record(number, source=shot)
            named[campaign.explain(number).cause] += 1
            campaign.withdraw(number, "the next trial")
        chances = (truth.true_chance(HARD, machine, [program])[0] for machine, program in variants)
        right, chance = named.pop(cause, 0), ", ".join(f"{each:.0%}" for each in chances)
        others = ", ".join(f"{key or 'nothing'} {times}" for key, times in named.items())
        print(f"| {name} | {chance} | {right} of {options.shots} | {others} |", flush=True)


if __name__ == "__main__":
    main()
