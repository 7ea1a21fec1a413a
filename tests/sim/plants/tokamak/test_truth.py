from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest, norm, qmc

from nextshot.sim.plants.tokamak import truth
from nextshot.sim.plants.tokamak.firing import fire
from nextshot.sim.plants.tokamak.machine import SCATTER, Machine
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import HARD, LIMITS
from nextshot.sim.plants.tokamak.run_day import CHANGES, run_day
from nextshot.sim.plants.tokamak.transport import DEVICE


@pytest.fixture(scope="module")
def optimum():
    settings, chance = truth.best(HARD, Machine(), HARD.beta_n)
    return settings, chance, truth.habit(HARD, Machine(), HARD.beta_n)


def test_the_hard_scenario_is_hard_but_can_be_won(optimum):
    _, best, habit = optimum
    assert 0.20 <= habit <= 0.26
    assert 0.75 <= best <= 0.95


def test_the_plant_is_the_one_that_results_were_measured_on(optimum):
    assert optimum[1:] == pytest.approx((0.8791, 0.2337), abs=5e-4)


def test_every_corner_of_the_devices_range_gives_a_labelled_shot():
    corners = product(*(setting.range for setting in DEVICE.settings.values()))
    programs = [Program.of(dict(zip(DEVICE.settings, row, strict=True))) for row in corners]
    day = run_day("familiar")
    for shot in fire([day.order(turn, turn, program) for turn, program in enumerate(programs)]):
        assert shot.info.onset is not None or shot.info.stable_until == 5.5
        assert all(np.isfinite(values[:326]).all() for values in shot.signals.values())


def test_no_setting_is_safer_than_95_per_cent(optimum):
    gentle = Program.of(optimum[0] | {"beta_n": 1.5})
    assert truth.true_chance(HARD, Machine(wall=-3), [gentle]).item() <= 0.95


def test_best_beats_a_search_around_it(optimum):
    settings, best, _ = optimum
    points = qmc.scale(qmc.Sobol(3, rng=1).random(128), (0.42, 0.03, 1.2), (0.49, 0.08, 3.0))
    programs = [Program.of(settings | dict(zip(LIMITS, row, strict=True))) for row in points]
    assert truth.true_chance(HARD, Machine(), programs).max() < best + 0.003


@pytest.mark.parametrize("change", [{"ech_width": 0.03}, {"ech_width": 0.12}, {"ech_power": 3.0}])
def test_the_extremes_of_width_and_power_have_a_cost(optimum, change):
    settings, best, _ = optimum
    assert truth.true_chance(HARD, Machine(), [Program.of(settings | change)]) < best - 0.03


@pytest.mark.parametrize("name", CHANGES)
def test_each_change_costs_about_half_the_lead_and_can_be_recovered(optimum, name):
    settings, best, habit = optimum
    machine = CHANGES[name]
    old = truth.true_chance(HARD, machine, [Program.of(settings)]).item()
    assert old - truth.habit(HARD, machine, HARD.beta_n) <= 0.52 * (best - habit)
    assert truth.best(HARD, machine, HARD.beta_n)[1] > old + 0.15


@pytest.mark.parametrize(("kind", "center"), [("familiar", 0.455), ("changed", 0.56)])
def test_the_true_chance_is_the_frequency_in_fired_shots(optimum, kind, center):
    day = run_day(kind)
    program = Program.of(optimum[0] | {"ech_center": center})
    shots = fire([day.order(turn, turn, program) for turn in range(400)])
    stable = sum(shot.info.stable_until == 5.5 for shot in shots)
    assert binomtest(stable, len(shots), day.score([program]).item()).pvalue > 0.01


def test_finer_steps_and_more_draws_change_no_chance(optimum, monkeypatch):
    # On the flanks, a small error in the place of q=2 shows most.
    flanks = [Program.of(optimum[0] | {"ech_center": center}) for center in (0.41, 0.455, 0.5)]
    usual = truth.true_chance(HARD, Machine(), flanks)
    monkeypatch.setattr(truth, "STRIDE", 1)
    monkeypatch.setattr(truth, "_DRAWS", norm.ppf(qmc.Sobol(SCATTER, rng=3).random(128)))
    assert usual == pytest.approx(truth.true_chance(HARD, Machine(), flanks), abs=0.015)


def test_a_trip_lowers_the_chance(optimum):
    whole = Program.of(optimum[0])
    tripped = whole.deposition * (np.arange(len(whole.deposition)) < 150)[:, None]
    scores = run_day("familiar").score([whole, Program.of(optimum[0], deposition=tripped)])
    assert scores[1] < 0.5 * scores[0]


def test_a_shots_luck_does_not_depend_on_its_program_or_its_batch(optimum):
    day = run_day("familiar")
    aimed, bare = Program.of(optimum[0]), Program.of({"beta_n": 3.1, "ech_power": 0.0})
    shots = fire([day.order(turn, turn, p) for p in (aimed, bare) for turn in range(12)])
    for helped, left in zip(shots[:12], shots[12:], strict=True):
        assert np.array_equal(helped.signals["te"][:50], left.signals["te"][:50])
        assert helped.info.survived >= left.info.survived - 0.1
    assert fire([day.order(3, 3, bare)])[0].info.onset == shots[15].info.onset


def test_the_logs_show_what_was_asked_and_the_plasma_what_was_delivered(optimum):
    weak = run_day("changed", list(CHANGES).index("less-power"))
    (shot,) = fire([weak.order(0, 1, Program.of(optimum[0] | {"ech_power": 2.0}))])
    sound = replace(weak, machine=Machine(wall=weak.machine.wall))
    (twin,) = fire([sound.order(0, 1, Program.of(optimum[0] | {"ech_power": 0.5}))])
    assert shot.info.settings["ech_power"] == pytest.approx(2.0, rel=1e-3)
    assert np.allclose(shot.signals["te"], twin.signals["te"], rtol=1e-4, equal_nan=True)
