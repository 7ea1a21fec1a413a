from dataclasses import replace

import numpy as np
import pytest
from players import Spy

from nextshot import Campaign
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.sim.days import replay_days
from nextshot.sim.plant import Experiment, Order, Trial
from nextshot.sim.plants.archives import reference_for
from nextshot.sim.plants.drawn import drawn_physics
from nextshot.sim.plants.hazard_plant import END, Machine
from nextshot.sim.plants.registry import find_plant, simulate
from nextshot.sim.practice import is_practice

AIMED = {"beta_n": 3.0, "ech_center": 0.45, "ech_width": 0.08, "ech_power": 2.0}
ORDER = Order(1, "2025-01-01", 0, 0, AIMED)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("drawn") / "archive", 60, plant="drawn", seed=1)


def test_the_true_chance_is_how_often_shots_stay_stable():
    machine, shots = Machine(drawn_physics(1), "main", 0.0), 300
    order = replace(ORDER, settings=AIMED | {"ech_power": 0.8})
    stable = np.mean([machine.fire(order, [luck]).info.onset is None for luck in range(shots)])
    assert 0.1 < stable < 0.9
    assert machine.true_chance(order) == pytest.approx(stable, abs=3 * 0.5 / shots**0.5)


def test_only_a_shown_change_moves_the_traces():
    physics = drawn_physics(1)
    usual = Machine(physics, "main", 0.0)
    for change in physics.changes.values():
        changed = replace(usual, change=change)
        assert changed.true_chance(ORDER) != usual.true_chance(ORDER)
        before, after = (machine.fire(ORDER, [0]).signals for machine in (usual, changed))
        same = all(np.allclose(before[name][:11], after[name][:11]) for name in ("te", "q"))
        assert same == (change.group == "hidden" or change.harm is not None)


def test_a_change_comes_when_its_trial_says(drawn):
    plant = find_plant(drawn)(drawn, Trial("midday", 0, 0, change_at=4))
    early, before, after = plant.true_chance([replace(ORDER, turn=turn) for turn in (0, 3, 4)])
    assert early == before != after


def test_an_inherited_change_adds_a_day_to_a_copy_of_the_archive(drawn):
    Spy.made.clear()
    options = {"days": 1, "kinds": ["inherited"], "shots": 1, "workers": SERIAL}
    replay_days(drawn, None, ["players:Spy"], **options)
    added = [seen for seen in Spy.made[0].scenario.history if seen.shot > drawn.infos[-1].shot]
    assert (len(added), len({seen.day for seen in added})) == (20, 1)
    assert len(type(drawn).open(drawn.folder).infos) == 60


class Weekday:
    """A user's plant, which tells no truth. Its shots are stable from the second day."""

    experiment = Experiment(context={"beta_n": 3.0})

    def __init__(self, archive, trial):
        pass

    def fire(self, order):
        outcome = {"stable_until": END} if order.day else {"onset": 2.0}
        return Shot(ShotInfo(shot=order.shot, settings=order.settings, **outcome))


def test_a_users_plant_runs_one_campaign_over_several_days(drawn):
    Spy.made.clear()
    options = {"plant": f"{__name__}:Weekday", "days": 2, "shots": 2, "workers": SERIAL}
    runs = replay_days(drawn, None, ["players:Spy"], **options).runs
    assert [[turn.stable for turn in run.turns] for run in runs] == [[False] * 2, [True] * 2]
    (spy,) = Spy.made
    assert len({request.day for request in spy.requests}) == 2


@pytest.mark.parametrize(
    ("name", "complaint"), [("torax", "from the plant 'drawn'"), ("no.such:plant", "PYTHONPATH")]
)
def test_a_plant_that_cant_be_used_is_refused(drawn, name, complaint):
    with pytest.raises(InputError, match=complaint):
        find_plant(drawn, name)


def test_a_drawn_plant_is_not_taken_for_the_virtual_tokamak(drawn, tmp_path):
    campaign = Campaign.create(tmp_path / "c", drawn, None, reference_for(drawn, "rare-a"))
    assert not is_practice(campaign)
