from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from nextshot.sim.plant import Order, Trial
from nextshot.sim.plants.drawn.beam import DisruptivePhysics, TwoModePhysics
from nextshot.sim.plants.hazard_plant import Machine
from nextshot.sim.plants.registry import find_plant, simulate

SETTINGS = {"beta_n": 3.0, "ech_center": 0.42, "ech_width": 0.12, "ech_power": 1.6}
ORDER = Order(1, "2025-01-01", 0, 0, SETTINGS)


@pytest.mark.parametrize("physics", [TwoModePhysics(1), DisruptivePhysics(1)])
def test_each_endings_true_chance_is_how_often_it_comes(physics):
    machine, shots = Machine(physics, "main", 0.0), 300
    fired = (machine.fire(ORDER, [luck]).info for luck in range(shots))
    counts = Counter(info.ended(physics.device).ending for info in fired)
    chances = machine.true_endings(ORDER) | {None: machine.true_chance(ORDER)}
    assert sum(chances.values()) == pytest.approx(1)
    assert counts.keys() == chances.keys()
    for ending, chance in chances.items():
        error = np.sqrt(chance * (1 - chance) / shots)
        assert counts[ending] / shots == pytest.approx(chance, abs=3 * error)


@pytest.mark.parametrize(("name", "remembers"), [("remembering", True), ("disruptive", False)])
def test_a_disruption_spoils_the_days_next_shots_only_where_the_wall_remembers(
    tmp_path, name, remembers
):
    archive = simulate(tmp_path / "archive", 1, plant=name, seed=1)
    plant = find_plant(archive)(archive, Trial("familiar", 0, 0))
    (clean,) = plant.true_chance([ORDER])
    missed = plant.fire(replace(ORDER, settings=SETTINGS | {"ech_center": 0.1, "ech_power": 3.5}))
    assert missed.info.ended(archive.device).ending == "disruption"
    later = [replace(ORDER, turn=turn) for turn in (1, 2, 4)]
    first, second, fourth = plant.true_chance(later)
    assert first < second < clean if remembers else first == second == clean
    assert fourth == clean
