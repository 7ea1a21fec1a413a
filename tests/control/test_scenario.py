from dataclasses import replace

import numpy as np
import pytest
import torch
from campaigns import REFERENCE, SETTINGS, small_archive

from nextshot import Archive, InputError, Model, Scenario
from nextshot.control.optimizers.default import Advisor
from nextshot.models.observation import observe
from nextshot.models.prior.emulator import Emulator
from nextshot.models.prior.rollouts import mix
from nextshot.models.slow.belief import Assumptions
from nextshot.models.slow.changes import Changes
from nextshot.models.slow.trace_evidence import Reading, read_traces, response_evidence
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


def test_with_no_history_a_trusted_models_hazard_is_the_mean(virtual_archive, tiny_model):
    model = Model.load(tiny_model.folder)
    model.card["hazard"]["rollout"]["slope"] = 1.0
    new = Scenario.build(virtual_archive, model, virtual_archive.infos[0].shot, history=())
    point = as_points(new.device, [SETTINGS])
    posterior = Advisor(new, assumptions=Assumptions(0, 0, 0)).belief.posterior
    mean, variance = posterior.residual(point, 1, None)
    rates = posterior.hypotheses.log_rates(new.prior, point)[0] + mean[0] + variance / 2
    assert rates.numpy() == pytest.approx(new.emulator(point).numpy(), abs=1e-4)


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
    readings = [read_traces(scenario.rollouts, o).surprise for o in (observation, altered)]
    assert torch.equal(*(reading.nan_to_num() for reading in readings))


def test_a_response_points_to_the_change_that_caused_it(scenario):
    changes = Changes.draw(scenario.device, 64, 0.5, 0.1, seed=0)
    point, state = as_points(scenario.device, [SETTINGS]), scenario.emulator.mean_state
    reading = Reading(point[0], (state(changes.apply(point)[17]) - state(point))[0].double())
    evidence = response_evidence(scenario.emulator, scenario.model.scatter, [reading], changes)
    assert evidence.argmax() == 17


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
