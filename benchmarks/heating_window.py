"""Forecasts for heating windows that the virtual tokamak's archive never had, against the truth.

python benchmarks/heating_window.py [--seeds final]
"""

import argparse
from pathlib import Path

from grounds import CACHE, SEEDS, sites

from nextshot import Scenario
from nextshot.control.optimizers.default import Advisor
from nextshot.data_pipeline.parallel import LOCAL
from nextshot.data_pipeline.progress import silent
from nextshot.sim.plants.archives import reference_for
from nextshot.sim.plants.tokamak.machine import Machine
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import HARD
from nextshot.sim.plants.tokamak.truth import true_chance

WINDOWS = (5.0, 5.5), (3.0, 5.5), (1.2, 3.0)
SETTINGS = {"beta_n": HARD.beta_n, "ech_center": 0.455, "ech_width": 0.05, "ech_power": 2.0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", choices=SEEDS, default="dev")
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    ground = sites(options.seeds, ["virtual"], options.cache)[0].ground(LOCAL, silent)
    reference = reference_for(ground.archive, HARD.name)
    print("| Heating (s) | Forecast | True chance (simulated) |\n|-|-|-|")
    for window in WINDOWS:
        scenario = Scenario.build(ground.archive, ground.model, reference, heating_window=window)
        stated = Advisor(scenario).forecast(SETTINGS, ground.archive.infos[-1].shot + 1).p_stable
        true = true_chance(HARD, Machine(), [Program.of(SETTINGS, window=window)]).item()
        print(f"| {window[0]:g} to {window[1]:g} | {stated:.0%} | {true:.0%} |")


if __name__ == "__main__":
    main()
