import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logsumexp

from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts, ShotInfo
from nextshot.models.support.design import cox
from nextshot.models.support.verdicts import judge_controls

DEVICE, SHOTS = load_device(), 240
DAYS = np.arange(SHOTS) // 20


def judged(choose=lambda random: {}, seed=0, dated=True):
    """Power lowers the hazard, and a `wall` raises it. Whatever is not chosen is random."""
    random = np.random.default_rng(seed)
    ranges = {"beta_n": (2.8, 3.2), "ech_center": (0.2, 0.7), "ech_width": (0.03, 0.12)}
    own = {n: random.uniform(*r, SHOTS) for n, r in (ranges | {"ech_power": (0.3, 3)}).items()}
    own |= choose(random)
    hazard = 0.4 * np.exp(own.pop("wall", 0) - 0.3 * own["ech_power"])
    infos = [
        ShotInfo(
            shot=row,
            day=f"day {DAYS[row]}" if dated else None,
            settings={name: values[row] for name, values in own.items()},
            **({"onset": time} if time < 5 else {"stable_until": 5}),
        )
        for row, time in enumerate(1 + random.exponential(1 / hazard))
    ]
    return judge_controls(DEVICE, infos)


def test_cox_finds_the_partial_likelihoods_mode():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(80, 2))
    times = random.exponential(np.exp(-inputs @ [1.0, -0.5])).round(1).clip(max=2)
    events, spreads = times < 2, np.array([5.0, 0.3])

    def cost(slopes):
        risk = inputs @ slopes
        terms = [logsumexp(risk[times >= times[i]]) - risk[i] for i in np.flatnonzero(events)]
        return sum(terms) + ((slopes / spreads) ** 2).sum() / 2

    slopes, covariance = cox(inputs, times, events.astype(float), spreads=spreads)
    assert slopes == pytest.approx(minimize(cost, [0, 0]).x, abs=1e-3)
    step = np.array([1e-3, 0])
    bend = (cost(slopes + step) + cost(slopes - step) - 2 * cost(slopes)) / 1e-6
    assert np.linalg.inv(covariance)[0, 0] == pytest.approx(bend, rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_randomised_controls_are_supported(seed):
    controls = judged(seed=seed)
    assert {(own.verdict, own.scan) for own in controls.values()} == {("supported", ())}
    effect, error = controls["ech_power"].within_days
    assert effect == pytest.approx(-0.3 * np.ptp(controls["ech_power"].span), abs=3 * error)


def test_a_scan_in_even_steps_is_no_habit():
    steps = judged(lambda random: {"ech_center": random.choice(np.linspace(0.2, 0.7, 6), SHOTS)})
    assert steps["ech_center"].verdict == "supported"


def test_two_habits_leave_a_gap_that_the_scan_fills_despite_a_few_strays():
    def habits(random):
        aims = random.normal(random.choice([0.33, 0.52], SHOTS), 0.015)
        return {"ech_center": np.r_[random.uniform(0.2, 0.7, 6), aims[6:]]}

    aim = judged(habits)["ech_center"]
    assert aim.verdict == "unsupported"
    assert aim.gap == pytest.approx((0.35, 0.5), abs=0.03)
    assert all(aim.gap[0] < value < aim.gap[1] for value in aim.scan)


def test_one_habit_is_scanned_on_both_sides():
    aim = judged(lambda random: {"ech_center": np.full(SHOTS, 0.4)})["ech_center"]
    assert aim.verdict == "unsupported"
    assert min(aim.scan) < 0.35 < 0.45 < max(aim.scan)


@pytest.mark.parametrize("dated", [True, False])
def test_power_that_answers_the_days_wall_is_weak(dated):
    def reactive(random):
        wall = np.sin(DAYS / 1.3)
        return {"wall": 1.5 * wall, "ech_power": 1.7 + 0.6 * wall + random.uniform(-1, 1, SHOTS)}

    controls = judged(reactive, dated=dated)
    assert controls["ech_power"].verdict == "weak"
    assert "within a day disagrees" in controls["ech_power"].why
    assert controls["ech_center"].verdict == "supported"


def test_power_that_only_goes_with_harm_is_weak():
    def reactive(random):
        return {"wall": (wall := random.uniform(-1.3, 1.3, SHOTS)), "ech_power": 1.6 + wall}

    assert "expected trouble" in judged(reactive)["ech_power"].why


def test_controls_that_move_together_name_each_other():
    def tied(random):
        return {"ech_power": (power := random.uniform(0.3, 3, SHOTS)), "ech_width": power / 22}

    controls = judged(tied)
    assert controls["ech_width"].verdict == "unsupported"
    assert controls["ech_width"].moves_with == {"ech_power": 1.0}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 45), st.sampled_from([0, 0.5, 1]), st.sampled_from([0, 1]), st.integers(1, 9))
def test_any_small_archive_gets_plain_verdicts(shots, torn, power, day_length):
    random = np.random.default_rng(shots)
    usual = {"beta_n": 3, "ech_center": 0.4, "ech_width": 0.05}
    infos = [
        ShotInfo(
            shot=row,
            day=str(row // day_length),
            settings=usual | {"ech_power": power * random.uniform(0, 3)},
            **({"onset": 2} if random.random() < torn else {"stable_until": 5}),
        )
        for row in range(shots)
    ]
    controls = judge_controls(DEVICE, infos)
    assert controls["ech_center"].verdict == "unsupported"
    json.dumps([asdict(own) for own in controls.values()], allow_nan=False)


def heated_late(wall_effect):
    """A third of shots are heated from 3 s. Power does nothing, and answers the wall."""
    random, times, infos = np.random.default_rng(0), DEVICE.times, []
    levels = {"beta_n_target": 3, "ech_center": 0.45, "ech_width": 0.06}
    steady = {name: np.full(len(times), level) for name, level in levels.items()}
    for row, wall in enumerate(random.uniform(-1.2, 1.2, SHOTS)):
        onset = 1.5 + random.exponential(1.5 * np.exp(-wall_effect * wall))
        outcome = {"onset": onset} if onset < 5 else {"stable_until": 5}
        power = (1.7 + wall) * (times >= (1.2 if row % 3 else 3))
        stated = Facts(start=1.5, end=5, day=f"2030-01-{1 + DAYS[row]:02}", **outcome)
        infos.append(prepare_shot(DEVICE, row, steady | {"ech_power": power}, stated=stated).info)
    return judge_controls(DEVICE, infos)["ech_power"]


def test_onsets_before_the_heating_do_not_hide_that_power_answers_the_wall():
    assert "expected trouble" in heated_late(wall_effect=0.5).why


def test_onsets_before_the_heating_earn_the_power_no_credit():
    power = heated_late(wall_effect=0)
    effect, error = power.within_days
    assert power.verdict == "supported" and abs(effect) < 2 * error


def test_a_shot_is_in_no_risk_set_before_its_entry():
    # Two shots enter after the first onset, which leaves the likelihood 1/(1 + r) × r/(1 + r).
    inputs, times = np.array([[0.0], [1], [1], [0]]), np.array([1.0, 3, 1.5, 4])
    events, entries = np.array([1.0, 1, 0, 0]), np.array([0, 2, 0, 2])
    slopes, covariance = cox(inputs, times, events, spreads=np.array([1e3]), entries=entries)
    assert (slopes[0], covariance[0, 0]) == pytest.approx((0, 2), abs=1e-3)
