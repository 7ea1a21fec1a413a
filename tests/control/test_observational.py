"""Archives as operators leave them, on a machine whose hazard is known. None has a model."""

from dataclasses import replace

import numpy as np
import pytest

from nextshot import Archive, Observation, Request, Scenario
from nextshot.control.optimizers.default import Advisor
from nextshot.control.optimizers.simple import Textbook
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.scenario.correction import fit
from nextshot.models.space import as_points
from nextshot.sim.plants.drawn.beam import DEVICE, DisruptivePhysics, TwoModePhysics
from nextshot.sim.plants.heated import LIMITS

Q2, ON_Q2 = 0.45, {"beta_n": 3.0, "ech_center": 0.45, "ech_width": 0.04, "ech_power": 2.0}


def rate(settings, place=Q2):
    """Onsets a second."""
    miss = (settings["ech_center"] - place) / np.hypot(settings["ech_width"], 0.02)
    drive = settings["ech_power"] * 0.04 / settings["ech_width"] * np.exp(-(miss**2) / 2)
    return 0.03 + 0.7 * np.exp(-2 * drive)


def scenario_of(folder, rows, device=DEVICE, launch="co", **options):
    """From each shot's settings and the rate of each ending. The first is the reference."""
    random, archive, shots = np.random.default_rng(0), Archive.create(folder, device), []
    q = np.tile(1 + (device.rho / Q2) ** 2, (len(device.times), 1))
    for number, (settings, rates) in enumerate(rows):
        times = {key: 1 + random.exponential(1 / each) for key, each in rates.items()}
        first = min(times, key=times.get)
        outcome = {"stable_until": 5.0}
        if number and times[first] < 5:
            outcome = (
                {"onset": times[first]}
                if first == device.event_key
                else {"endings": {first: times[first]}}
            )
        about = {
            "start": 1.0,
            "end": 5.0,
            "day": f"2030-01-{1 + number // 15:02}",
            "launch": launch,
        }
        info = ShotInfo(shot=number, settings=settings, **about, **outcome)
        shots.append(Shot(info, {} if number else {"q": q}))
    archive.add(shots)
    return Scenario.build(archive, None, 0, heating_window=(0.8, 5.0), **options)


def varied(count, **held):
    random = np.random.default_rng(1)
    return [
        {"beta_n": 3.0} | {n: random.uniform(*span) for n, span in LIMITS.items()} | held
        for _ in range(count)
    ]


def torn(settings, factor=1.0, place=Q2):
    return settings, {DEVICE.event_key: factor * rate(settings, place)}


def ask(optimizer, **options):
    return optimizer.ask(Request(1000, {"beta_n": 3.0}, LIMITS, "2031-01-01", **options))


def test_a_reference_shot_is_enough_to_aim_at_its_surface(tmp_path):
    scenario = scenario_of(tmp_path, [torn(ON_Q2 | {"ech_center": 0.7, "ech_power": 0.0})])
    assert ask(Textbook(scenario, 0)) == pytest.approx(ON_Q2, abs=0.003)
    assert rate(ask(Advisor(scenario))) < 0.1


def test_counter_current_drive_is_not_expected_to_help(tmp_path):
    advisor = Advisor(scenario_of(tmp_path, [torn(ON_Q2)], launch="counter"))
    on, off = (advisor.forecast(ON_Q2 | {"ech_center": aim}, 9).p_stable for aim in (Q2, 0.6))
    assert on == pytest.approx(off, abs=0.1)


def test_it_aims_between_two_habits_and_says_that_no_shot_has(tmp_path):
    shots = [s | {"ech_center": (0.28, 0.62)[n % 2]} for n, s in enumerate(varied(80))]
    advisor = Advisor(scenario_of(tmp_path, map(torn, shots)))
    settings = ask(advisor)
    assert rate(settings) < 0.1
    assert "In a gap" in advisor.outside_data(settings)


def test_an_unheated_shot_makes_no_aim_familiar(tmp_path):
    habit, cold = ON_Q2 | {"ech_center": 0.25}, ON_Q2 | {"ech_power": 0.0}
    mean = scenario_of(tmp_path, map(torn, [habit, cold] * 20)).mean
    aims = mean.familiarity(as_points(DEVICE, [habit, ON_Q2]))[:, list(ON_Q2).index("ech_center")]
    assert aims[0] > 0.5 and aims[1] < 0.01


def test_shots_overrule_the_textbook(tmp_path):
    scenario = scenario_of(tmp_path, [torn(s, place=0.3) for s in varied(120)])
    assert ask(Advisor(scenario))["ech_center"] == pytest.approx(0.3, abs=0.05)


def test_power_that_answers_a_bad_wall_is_not_blamed_unless_the_optimizer_chose_it(tmp_path):
    rows = [torn(s, np.exp(1.3 * (s["ech_power"] - 1.5))) for s in varied(150, ech_width=0.1)]
    observed = scenario_of(tmp_path, rows)
    trial = replace(observed, history=[replace(o, observational=False) for o in observed.history])

    def gain(scenario):
        less, more = (
            Advisor(scenario).forecast(ON_Q2 | {"ech_width": 0.1, "ech_power": p}, 999)
            for p in (0.8, 2.4)
        )
        return more.p_stable - less.p_stable

    assert gain(fit(trial, Assumptions(), 0)) < -0.1 < 0 < gain(observed)


def test_a_second_mode_pulls_the_beam_towards_its_own_surface(tmp_path):
    inner = Q2 * np.sqrt(0.5)
    rows = [(s, {"tearing": rate(s), "tearing-3/2": rate(s, inner)}) for s in varied(120)]
    device = TwoModePhysics.device
    both = Advisor(scenario_of(tmp_path, rows, device, endings=list(device.endings)))
    settings = ask(both)
    assert inner < settings["ech_center"] < Q2 - 0.03 and settings["ech_width"] > 0.05
    forecast = both.forecast(ON_Q2, 999)
    assert forecast.endings["tearing-3/2"] > 4 * forecast.endings["tearing"]
    assert forecast.p_stable + sum(forecast.endings.values()) == pytest.approx(1)


def disruptions(settings):
    return 0.01 * np.exp(settings["ech_power"])


def test_a_cap_on_disruptions_holds_the_power_back(tmp_path):
    device = DisruptivePhysics.device
    rows = [
        (s, {"tearing": 2 * rate(s), "disruption": disruptions(s)})
        for s in varied(240, ech_center=Q2)
    ]
    advisor = Advisor(scenario_of(tmp_path, rows, device, endings=list(device.endings)))
    free, capped = ask(advisor), ask(advisor, caps={"disruption": 0.08})
    assert capped["ech_power"] < free["ech_power"] - 0.3
    assert advisor.forecast(capped, 1000, "2031-01-01").endings["disruption"] <= 0.08


def test_shots_that_tore_before_their_heating_do_not_make_low_power_look_disruptive(tmp_path):
    device, gentle = DisruptivePhysics.device, ON_Q2 | {"ech_power": 0.7}
    rows = [
        (s, {"tearing": 0.3, "disruption": 0.001 * np.exp(2.5 * s["ech_power"])})
        for s in varied(160, ech_center=Q2)
    ]
    rows += [(ON_Q2 | {"ech_power": 0.0}, {"tearing": 0.5, "disruption": 0.5})] * 40
    advisor = Advisor(scenario_of(tmp_path, rows, device, endings=list(device.endings)))
    forecast = advisor.forecast(gentle, 1000, "2031-01-01")
    assert forecast.endings["disruption"] / (1 - forecast.p_stable) < 0.15  # it is 0.02


@pytest.mark.parametrize("factor", [1.0, 5.0])
def test_the_shot_after_a_disruption_is_riskier_only_if_the_archive_says_so(tmp_path, factor):
    device, random, shots, spoiled = DisruptivePhysics.device, np.random.default_rng(0), [], False
    for number in range(300):
        onset = 1 + random.exponential(1 / (0.1 * (factor if spoiled and number % 15 else 1)))
        spoiled = onset < 5 and random.random() < 0.5
        outcome = {"onset": onset, "endings": {"disruption": onset + 0.1} if spoiled else {}}
        about = {
            "settings": ON_Q2,
            "start": 1.0,
            "end": 5.0,
            "day": f"2030-01-{1 + number // 15:02}",
        }
        shots.append(
            Shot(ShotInfo(shot=number, **about, **outcome if onset < 5 else {"stable_until": 5.0}))
        )
    (archive := Archive.create(tmp_path, device)).add(shots)
    advisor = Advisor(Scenario.build(archive, endings=list(device.endings)))
    advisor.tell(Observation(400, ON_Q2, 2.0, True, "2031-01-01", ending="disruption"))
    said = " ".join(advisor.carry_over(401, "2031-01-01"))
    assert ("After the disruption in shot 400" in said) == (factor > 1)
