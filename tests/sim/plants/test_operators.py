from dataclasses import replace

import numpy as np
import pytest

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.sim.days import replay_days
from nextshot.sim.plant import Order
from nextshot.sim.plants.drawn import drawn_physics
from nextshot.sim.plants.drawn.beam import ContraryPhysics
from nextshot.sim.plants.hazard_plant import Machine
from nextshot.sim.plants.heated import LIMITS
from nextshot.sim.plants.operators import Operators
from nextshot.sim.plants.registry import simulate

TEXTBOOK = {"beta_n": 3.0, "ech_center": 0.45, "ech_width": 0.04, "ech_power": 2.0}
ORDER = Order(1, "2025-01-01", 0, 0, TEXTBOOK)


def chosen(operators, name):
    """(2, day, shot) the control, and the hidden wall."""
    pairs = [operators.choose(TEXTBOOK, LIMITS, shot // 10, shot) for shot in range(300)]
    return np.array([(controls[name], wall) for controls, wall in pairs]).T.reshape(2, 30, 10)


@pytest.mark.parametrize("seed", range(3))
def test_habitual_operators_leave_most_of_the_radius_untried(seed):
    aims, walls = chosen(Operators("habitual", seed), "ech_center")
    counts, _ = np.histogram(aims, 20, LIMITS["ech_center"])
    assert np.sort(counts)[-6:].sum() > 0.95 * aims.size
    assert not walls.any()


@pytest.mark.parametrize(("seed", "by_shot"), [(0, False), (1, True)])
def test_reactive_operators_answer_a_bad_wall_with_power(seed, by_shot):
    powers, walls = chosen(Operators("reactive", seed), "ech_power")
    assert np.corrcoef(powers.ravel(), walls.ravel())[0, 1] > 0.8
    assert (walls.std(axis=1).mean() > 0.5) == by_shot


def test_the_hidden_wall_matters_and_no_signal_shows_it():
    clean, dirty = (Machine(drawn_physics(1), "main", 0.0, hidden_wall=wall) for wall in (-1, 1))
    order = replace(ORDER, settings=TEXTBOOK | {"ech_width": 0.08, "ech_power": 0.8})
    assert clean.true_chance(order) > dirty.true_chance(order) + 0.3
    first, second = (machine.fire(order, [0]).signals for machine in (clean, dirty))
    assert all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("seed", range(3))
def test_the_textbook_fails_on_a_contrary_plant(seed):
    physics = ContraryPhysics(seed)
    order = replace(ORDER, settings=TEXTBOOK | {"ech_center": physics.surface})
    assert physics.off_q2 > 0.1
    assert Machine(physics, "main", 0.0).true_chance(order) < 0.25


def test_wrong_labels_turn_outcomes_round_and_leave_the_traces(tmp_path):
    right, wrong = (
        simulate(tmp_path / str(share), 40, plant="rough", wrong_labels=share)
        for share in (0, 0.25)
    )
    turned = [
        a.shot for a, b in zip(right.infos, wrong.infos, strict=True) if a.outcome != b.outcome
    ]
    assert 5 <= len(turned) <= 15
    assert np.array_equal(*(a.shot(turned[0]).signals["probe_1"] for a in (right, wrong)))


def test_days_on_a_reference_alone_are_scored_against_the_operators_habit(tmp_path):
    habits = []
    for shots in (1, 100):
        archive = simulate(tmp_path / str(shots), shots, plant="drawn", operators="habitual")
        options = {"days": 1, "kinds": ["familiar"], "shots": 1, "workers": SERIAL}
        habits.append(replay_days(archive, None, ["random"], **options).runs[0].habit)
        assert len(archive.infos) == shots
    assert habits[0] == pytest.approx(habits[1], abs=0.05)


def test_unknown_operators_are_refused(tmp_path):
    with pytest.raises(InputError, match="random, habitual, reactive"):
        simulate(tmp_path / "archive", operators="lazy")
