from dataclasses import replace

import numpy as np
import pytest
import torch
import toy
from campaigns import DEVICE, REFERENCE, SETTINGS, small_archive

from nextshot import Archive, Campaign, InputError, Model, Scenario
from nextshot.control.optimizers.default import Advisor
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.models.observation import Observation, observe
from nextshot.models.prior.emulator import Emulator
from nextshot.models.prior.rollouts import mix
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.scenario import correction
from nextshot.models.slow.spells import Spells
from nextshot.models.slow.tracking.evidence import of_traces
from nextshot.models.slow.tracking.hypotheses import Hypotheses, Kind
from nextshot.models.slow.tracking.trace_evidence import read_surprise
from nextshot.models.space import as_points


@pytest.fixture(scope="module")
def scenario(virtual_archive, tiny_model):
    return Scenario.build(virtual_archive, tiny_model, Scenario.choose_reference(virtual_archive))


def test_the_emulator_follows_the_rollouts(scenario):
    points = as_points(scenario.device, [o.settings for o in scenario.history])
    rolled = np.logaddexp.reduce(mix(scenario.rollouts.bins(points.numpy())[0]), axis=-1)
    assert (
        np.abs(scenario.emulator(points).logsumexp(-1).numpy() - rolled).mean() < 0.4 * rolled.std()
    )


def test_a_poor_emulator_is_warned_of(scenario, virtual_archive, tiny_model, monkeypatch):
    monkeypatch.setattr(Emulator, "fit", lambda *_, **__: np.log(2))
    rough = Scenario.build(virtual_archive, tiny_model, scenario.reference, history=())
    assert scenario.warnings == []
    assert "by a factor of 2.0" in rough.warnings[0]


def test_a_training_shots_prior_is_from_the_member_that_left_it_out(scenario, tiny_model):
    shot = scenario.history[0]
    by_member = scenario.rollouts.bins(as_points(scenario.device, [shot.settings]).numpy())[0][:, 0]
    apart = np.abs(by_member - scenario.history_log_rates[0].numpy()).max(1)
    assert np.flatnonzero(apart < 1e-3).tolist() == [tiny_model.left_out_by[shot.shot]]


def test_with_no_history_a_trusted_model_is_followed(virtual_archive, tiny_model):
    model = Model.load(tiny_model.folder)
    no_physics = Assumptions(
        mechanism=0, curvature=0, power_curvature=0, confounding=0, power_confounding=0
    )
    followed = {}
    for trust in (0.0, 1.0):
        model.card["trust"] = trust
        new = Scenario.build(virtual_archive, model, virtual_archive.infos[0].shot, history=())
        points = new.mean.sample.numpy()
        advisor = Advisor(correction.fit(new, no_physics, 0), assumptions=no_physics)
        alone, stated = (advisor.p_stable(points, 1, prior_only=only) for only in (True, False))
        followed[trust] = np.polyfit(alone, stated, 1)[0]
    onsets = new.mean.particles(new.draws).contrasts(new.mean.sample).exp().mean((1, 2, 3))
    assert onsets.numpy() == pytest.approx(
        float(new.prior.contrast(new.mean.sample).exp().mean()), rel=1e-3
    )
    assert np.corrcoef(alone, stated)[0, 1] > 0.95
    assert followed[1.0] > 3 * followed[0.0]


def test_a_saved_scenario_forecasts_the_same(scenario, tiny_model, virtual_archive, tmp_path):
    scenario.save(tmp_path)
    shot = virtual_archive.shot(scenario.history[-1].shot)
    advisors = Advisor(scenario), Advisor(Scenario.load(tmp_path, tiny_model))
    for advisor in advisors:
        advisor.tell(replace(observe(scenario.device, shot.info), traces=shot))
    assert advisors[0].forecast(SETTINGS, 1) == advisors[1].forecast(SETTINGS, 1)


def test_predicted_traces_have_ordered_bands_and_units(scenario):
    te = scenario.predict_traces(SETTINGS)["te"]
    assert (te.dims, te.units) == (("quantile", "time", "rho"), "keV")
    assert (te.diff("quantile") > 0).all()
    assert 1 < te.sel(quantile=0.5, rho=0).mean() < 10


def test_traces_after_the_recorded_onset_are_not_read(scenario):
    shot, times = scenario.reference, scenario.device.times
    observation = replace(observe(scenario.device, shot.info), traces=shot, time=2.5, event=True)
    spoiled = {name: (values.T + 50 * (times > 2.5)).T for name, values in shot.signals.items()}
    altered = replace(observation, traces=replace(shot, signals=spoiled))
    readings = [read_surprise(scenario.rollouts, o) for o in (observation, altered)]
    assert torch.equal(*(reading.nan_to_num() for reading in readings))


@pytest.fixture(scope="module")
def pool(scenario):
    return Hypotheses.draw(scenario.device, scenario.trace_model, Assumptions(), seed=0)


def test_a_response_points_to_the_change_that_caused_it(scenario, pool):
    point, state = as_points(scenario.device, [SETTINGS]), scenario.emulator.mean_state
    shown = pool.shown[pool.kinds == Kind.DELIVERED]
    response = (state(shown[17].apply(scenario.device, point)) - state(point))[0].double()
    spells = Spells.of(
        scenario.device, scenario.prior, [Observation(1, SETTINGS, 5.5, False)], None
    )
    surprise = scenario.trace_model.centre + response
    likelihoods = of_traces(pool, scenario, spells, surprise, Assumptions())
    assert likelihoods[pool.kinds == Kind.DELIVERED].argmax() == 17
    assert likelihoods.max() > likelihoods[0]


def test_a_response_says_less_where_none_of_the_models_shots_were_aimed(scenario, pool):
    point, state = as_points(scenario.device, [SETTINGS]), scenario.emulator.mean_state
    moved = as_points(scenario.device, [SETTINGS | {"ech_center": SETTINGS["ech_center"] + 0.1}])
    traces, aim = scenario.trace_model, list(scenario.device.settings).index("ech_center")
    surprise = traces.centre + (state(moved) - state(point))[0].double()

    def strength(usual_aim):
        trained = scenario.trained.clone()
        trained[:, aim] = usual_aim
        habitual = replace(scenario, trained=trained)
        spells = habitual.spells([Observation(1, SETTINGS, 5.5, False)])
        likelihoods = of_traces(pool, habitual, spells, surprise, Assumptions())
        return likelihoods[pool.kinds == Kind.DELIVERED].max() - likelihoods[0]

    assert 0 < strength(0.25) < 0.7 * strength(SETTINGS["ech_center"])


def test_a_moved_plasma_asks_for_an_aim_that_follows_its_surface(scenario):
    features, device = scenario.model.features, scenario.device
    shifts, offsets = scenario.trace_model.plasma_changes(device, 8, Assumptions(), 0)
    usual = scenario.emulator.mean_state(scenario.mean.centre).numpy() + scenario.rollouts.offset

    def radius(state):
        q = features.states["q"].decode(state[features.channels["q"]])
        return np.interp(2, q, device.rho)

    moves = [radius(usual + offset / 4) - radius(usual) for offset in offsets.numpy()]
    aims = shifts[:, list(device.settings).index("ech_center")]
    assert moves == pytest.approx(-aims.numpy() / 4, rel=0.25, abs=0.002)


def test_the_traces_of_a_shot_that_tore_at_once_say_little(scenario, pool):
    traces = scenario.trace_model
    noisy = traces.centre + 4 * traces.covariance.diagonal().sqrt()

    def strength(lived):
        torn = Observation(1, SETTINGS, scenario.start + lived, True)
        spells = Spells.of(scenario.device, scenario.prior, [torn], None)
        likelihoods = of_traces(pool, scenario, spells, noisy, Assumptions())
        return likelihoods.max() - likelihoods[0]

    assert 0 < strength(0.04) < strength(2.0) / 5


def test_heating_does_nothing_outside_its_window_or_at_zero_power(scenario):
    advisor = Advisor(replace(scenario, heating_window=(3.0, 4.0)))
    aims = [SETTINGS | {"ech_center": aim} for aim in (0.25, 0.46)]
    cold = [advisor.forecast(aim | {"ech_power": 0.0}, 1) for aim in aims]
    assert cold[0] == cold[1]
    heated = [advisor.forecast(aim, 1) for aim in aims]
    early = [float(each.survival.interp(time=2.85)) for each in (*heated, cold[0])]
    assert early == pytest.approx([early[0]] * 3, abs=0.002)
    assert heated[0].p_stable != heated[1].p_stable
    mapped = advisor.p_stable(as_points(scenario.device, aims).numpy(), 1)
    assert mapped == pytest.approx([each.p_stable for each in heated], abs=0.03)


def test_a_shot_counts_under_its_own_heating_window(scenario):
    late = Observation(1, SETTINGS, 4.5, True, heating_window=(3.0, 7.0))
    spells = Spells.of(scenario.device, scenario.prior, [late], scenario.heating_window)
    seconds = spells.outcomes.exposed.sum(1) * np.diff(scenario.edges)[0]
    assert seconds.tolist() == pytest.approx([3.0 - scenario.start, 1.5])
    assert spells.points[:, -1].tolist() == [0, SETTINGS["ech_power"]]
    assert spells.outcomes.events.tolist() == [0, 1]


def test_a_plans_real_deposition_is_what_is_forecast(scenario):
    advisor, device = Advisor(scenario), scenario.device
    own, other = (
        scenario.actuators(SETTINGS | {"ech_center": aim})[device.heating.profile]
        for aim in (SETTINGS["ech_center"], 0.15)
    )
    usual = advisor.forecast(SETTINGS, 1).p_stable
    assert advisor.forecast(SETTINGS, 1, deposition=own).p_stable == pytest.approx(usual, abs=1e-3)
    assert advisor.forecast(SETTINGS, 1, deposition=other).p_stable < usual - 0.01


def test_the_archive_corrects_a_prior_that_aims_wrong():
    random = np.random.default_rng(0)
    shots = [toy.fire(n, {"load": 0.5, "aim": random.random()}, random, 0.58) for n in range(150)]
    log_rates = toy.toy_prior(as_points(toy.DEVICE, [seen.settings for seen in shots])).double()
    unfitted = replace(toy.scenario(), history=shots, history_log_rates=log_rates)
    fitted = correction.fit(unfitted, Assumptions(), 0)
    assert Advisor(fitted).ask(toy.request(150))["aim"] == pytest.approx(0.58, abs=0.02)
    assert fitted.warnings == []


def test_a_fit_to_the_archive_that_does_not_converge_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(correction, "MAX_ITERATIONS", 2)
    scenario = Scenario.build(small_archive(tmp_path), None, REFERENCE)
    assert "did not converge" in scenario.warnings[0]


@pytest.mark.parametrize("repeats", [True, False])
def test_onsets_echo_only_on_a_machine_that_repeats_itself(tmp_path, repeats):
    random = np.random.default_rng(0)
    onsets = np.repeat(random.uniform(0.2, 0.9, 16), 5) + random.normal(0, 0.005, 80)
    onsets = onsets if repeats else random.permutation(onsets)
    archive, settings = Archive.create(tmp_path, toy.DEVICE), {"load": 0.5, "aim": 0.5}
    archive.add(Shot(ShotInfo(shot=n, settings=settings, onset=t)) for n, t in enumerate(onsets))
    scenario = Scenario.build(archive)
    forecast = Advisor(scenario).forecast(settings, 80)
    assert bool(scenario.fitted.echo) == repeats
    width = forecast.onset_quantile(0.7) - forecast.onset_quantile(0.3)
    assert (width < 0.03 and abs(forecast.median_onset - onsets[-1]) < 0.02) == repeats


@pytest.mark.parametrize("name", ["scenario.json", "prior.safetensors"])
def test_a_truncated_scenario_is_refused(scenario, tiny_model, tmp_path, name):
    scenario.save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(InputError, match="damaged"):
        Scenario.load(tmp_path, tiny_model)


def test_altering_a_hidden_outcome_changes_no_forecast(tmp_path):
    def forecast(archive):
        scenario = Scenario.build(archive, None, REFERENCE, history=range(1000, 1020))
        return Advisor(scenario).forecast(SETTINGS, 1020)

    def altered(numbers, name):
        archive = small_archive(tmp_path / name)
        outcome = {"onset": 1.7, "stable_until": None}
        shots = list(archive.read(numbers))
        archive.add(replace(shot, info=shot.info.model_copy(update=outcome)) for shot in shots)
        return archive

    before = forecast(small_archive(tmp_path / "untouched"))
    assert forecast(altered(range(1020, 1040), "hidden")) == before
    assert forecast(altered([1019], "seen")) != before


def test_history_is_the_references_scenario_and_launch(tmp_path):
    archive = small_archive(tmp_path / "archive")
    shot = archive.shot(1005)
    archive.add([replace(shot, info=shot.info.model_copy(update={"launch": "counter"}))])
    scenario = Scenario.build(Archive.open(archive.folder), None, REFERENCE)
    assert {o.shot for o in scenario.history} == set(range(1000, 1030)) - {1005}
    assert (scenario.start, scenario.horizon, scenario.heating_window) == (1.5, 5.5, (1.2, 5.5))
    with pytest.raises(InputError, match="launch directions"):
        Scenario.build(archive)


@pytest.mark.parametrize("launch", ["co", "counter", "unknown"])
def test_with_no_reference_the_archives_launch_counts(tmp_path, launch):
    archive = Archive.create(tmp_path / "a", DEVICE)
    archive.add([Shot(ShotInfo(shot=1, settings=SETTINGS, onset=3.0, launch=launch))])
    campaign = Campaign.create(tmp_path / "c", archive)
    warned = [text for text in campaign.edit(SETTINGS).warnings if "rests on shots with" in text]
    assert campaign.status()["launch"] == launch
    assert [f"{launch} launch" in text for text in warned] == [True] * (launch != "co")
    assert bool(campaign.botorch_model().predictive.scenario.modes) == (launch != "counter")


def test_an_unheated_reference_takes_only_shots_of_todays_launch(tmp_path):
    launches = enumerate(["unknown", "co", "counter", "counter"], 1)
    archive = Archive.create(tmp_path, DEVICE)
    archive.add(Shot(ShotInfo(shot=n, settings=SETTINGS, onset=3, launch=to)) for n, to in launches)
    assert [seen.shot for seen in Scenario.build(archive, reference=1).history] == [1, 2]


@pytest.mark.parametrize("blank", [True, False])
def test_a_log_of_spoiled_shots_alone_or_in_reverse_is_warned_of(tmp_path, blank):
    def info(n):
        stable = {} if blank else {"stable_until": 5.5}
        day = f"2020-01-{n if blank else 30 - n:02}"
        return ShotInfo(shot=n, settings=SETTINGS, day=day, **({"onset": 3} if n % 3 else stable))

    (archive := Archive.create(tmp_path / "a", DEVICE)).add(Shot(info(n)) for n in range(1, 25))
    campaign = Campaign.create(tmp_path / "c", archive)
    assert ("8 of 24 archived shots have no outcome" in str(campaign.warnings)) == blank
    assert ("no other was stable" in campaign.support()["ech_center"].why) == blank
    assert ("go back in time" in str(campaign.warnings)) != blank


def test_own_shots_of_another_launch_are_off_the_scenario(tmp_path):
    (archive := Archive.create(tmp_path / "a", DEVICE)).add(
        Shot(ShotInfo(shot=n, settings=SETTINGS, stable_until=5.5, launch=launch))
        for n, launch in enumerate(["co", "counter"], 1)
    )
    campaign = Campaign.create(tmp_path / "c", archive, reference=2)
    campaign.record(3, SETTINGS, onset=2.0)
    campaign.configure(reference=1)
    assert [seen.off_scenario for seen in campaign.observations()[1]] == [True]
