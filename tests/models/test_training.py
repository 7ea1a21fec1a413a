import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from kettles import DEVICE, kettle, trained
from safetensors.torch import load_file

from nextshot import Campaign, InputError, Model, train
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.models.fast import network as dynamics
from nextshot.models.fast.model import BEFORE_REFIT
from nextshot.models.fast.open_loop import BlindDynamics
from nextshot.models.prior.rollouts import mix
from nextshot.models.training import pipeline as training
from nextshot.models.training.dataset import Sequences
from nextshot.models.training.dynamics import MemberRound, run_round
from nextshot.models.training.evaluation import concordance


def same_weights(one, other):
    return all(map(torch.equal, one.parameters(), other.parameters()))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("kettle"), map(kettle, range(50)))


@pytest.mark.slow
def test_learns_the_dynamics_and_the_hazard(tmp_path, monkeypatch):
    monkeypatch.setitem(
        dynamics.PRESETS, "tiny", replace(dynamics.PRESETS["tiny"], min_updates=100)
    )
    card = trained(tmp_path, map(kettle, range(300))).card
    assert card["held_out"] | {"onsets": 0} == {"shots": 60, "onsets": 0, "first": 240, "last": 299}
    assert card["rollouts"]["warmth"]["model"] < card["rollouts"]["warmth"]["persistence"] / 10
    assert 0.65 < card["rollouts"]["warmth"]["coverage"] < 0.95
    assert card["hazard"]["rollout"]["concordance"] > 0.7
    assert [row["verdict"] for row in card["scenarios"]] == ["Yes."]
    assert "Concordance 0." in (tmp_path / "model" / "card.md").read_text()


@pytest.mark.slow
def test_a_large_archive_holds_out_no_more_than_it_tests(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "MAX_TESTED", 5)
    card = trained(tmp_path, map(kettle, range(40))).card
    assert (card["trained"]["last"], card["held_out"]["shots"]) == (34, 5)
    assert card["held_out"]["onsets"] < 5
    assert "too few onsets" in (tmp_path / "model" / "card.md").read_text()


@pytest.mark.slow
def test_nothing_after_an_onset_or_held_out_or_labelling_reaches_the_weights(tmp_path, model):
    def tampered(shot):
        hidden = DEVICE.times > (shot.info.survived if shot.info.shot < 40 else 0)
        signals = {name: values + 7 * hidden for name, values in shot.signals.items()}
        return replace(shot, signals=signals | {"bubbles": 1.0 * hidden})

    other = trained(tmp_path, (tampered(kettle(n)) for n in range(70)), until=49)
    tested = [Model.load(each.folder / BEFORE_REFIT) for each in (model, other)]
    assert same_weights(*tested)
    assert torch.equal(tested[0].scatter, tested[1].scatter)
    assert tested[0].trust == tested[1].trust
    assert (max(tested[0].trained_on), max(model.trained_on)) == (39, 49)
    assert not same_weights(model, other)


def test_a_strided_network_never_looks_ahead():
    states, drive = torch.arange(12.0).view(1, 12, 1), torch.arange(12.0).view(1, 12, 1)
    steps = dynamics.network_steps(np.arange(12), 4)
    for seen in dynamics.strided(states, drive, 4):
        assert seen.shape[1] == steps[-1] + 1
        assert (seen[0, steps, 0] <= torch.arange(12)).all()


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, model):
    def interrupt(stage, done, total):
        if stage == "Training" and done == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path, map(kettle, range(50)), progress=interrupt)
    with pytest.raises(InputError, match="no finished model"):
        Model.load(tmp_path / "model")
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("member-*")}

    def check_kept(stage, done, total):
        if stage == "Training":
            assert {path: path.stat().st_mtime_ns for path in written} == written

    train(
        tmp_path / "archive", tmp_path / "model", preset="tiny", workers=SERIAL, progress=check_kept
    )
    assert len(written) == 3
    assert same_weights(model, Model.load(tmp_path / "model"))


@pytest.fixture(params=[1, 2])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


@pytest.mark.slow
def test_two_trainings_at_once_give_the_model_that_one_gives_alone(tmp_path, model, threads):
    def train_and_draw(name):
        archive = model.folder.parent / "archive"
        return train(archive, tmp_path / name, preset="tiny", workers=SERIAL, progress=draw)

    def draw(*_):
        torch.rand(1)

    with ThreadPoolExecutor(2) as pool:
        assert [each.digest for each in pool.map(train_and_draw, "ab")] == [model.digest] * 2
    with ThreadPoolExecutor(1) as newcomer:
        assert newcomer.submit(torch.get_num_threads).result() == threads


@pytest.mark.slow
def test_two_updates_at_once_give_the_same_model_and_forecast(tmp_path):
    def updated(name):
        stored = Path(__file__).parents[1] / "release/399fc8e/campaign"
        campaign = Campaign.open(shutil.copytree(stored, tmp_path / name))
        campaign.update(force=True, progress=lambda *_: torch.rand(1))
        forecast = campaign.predict(campaign.default_settings, day="2025-03-04")
        return campaign.setup.model, forecast.p_stable

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(updated, "ab")
    assert one == other


@pytest.mark.slow
def test_a_member_learns_nothing_from_a_left_out_shot_in_a_shared_batch(tmp_path, model):
    def after_a_round(name, warmer):
        shots = [kettle(number) for number in range(20)]
        shots[0].signals["warmth"] += warmer
        sequences = Sequences.write(tmp_path / f"{name}.f32", model.features, shots)
        left_out_by = {number: number % 2 for number in range(20)}
        parts = model.features, sequences, left_out_by, model.size, tmp_path / name
        run_round(task := MemberRound(*parts, (0, 1), 0, 0, "cpu"))
        return load_file(task.checkpoint)["dynamics.encoder.weight"]

    one, other = after_a_round("one", 0), after_a_round("other", 1)
    assert [torch.equal(*pair) for pair in zip(one, other, strict=True)] == [True, False]


@pytest.mark.parametrize("states", [None, torch.ones(1, 2, 1)], ids=["blind", "measured"])
@pytest.mark.slow
def test_batched_rollouts_equal_single_ones(model, states, threads):
    drive = torch.randn(
        700, 6, model.features.drive_size, generator=torch.Generator().manual_seed(0)
    )
    together = model.roll_out(states, drive, np.arange(6))
    assert together[:, 650:651] == pytest.approx(
        model.roll_out(states, drive[650:651], np.arange(6)), abs=1e-5
    )
    with ThreadPoolExecutor(1) as newcomer:
        assert newcomer.submit(torch.get_num_threads).result() == threads


@pytest.mark.parametrize(
    ("options", "message"),
    [({"until": 5}, "takes a shot number"), ({"accelerator": "abacus"}, "accelerator='cpu'")],
)
def test_bad_requests_name_the_remedy(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        trained(tmp_path, map(kettle, range(12)), **options)


def test_a_damaged_model_is_refused(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"not weights")
    with pytest.raises(InputError, match="damaged"):
        Model.load(tmp_path)


@pytest.mark.parametrize("preset", dynamics.PRESETS)
@torch.no_grad()
def test_the_fast_rollout_is_the_trained_network_with_nothing_measured(preset):
    torch.manual_seed(0)
    network = dynamics.Dynamics(replace(dynamics.PRESETS[preset], members=2), 3, 6, 4)
    for parameter in network.parameters():  # biases start at zero, which would hide a lost one
        parameter += 0.05 * torch.randn_like(parameter)
    drive = torch.randn(5, 12, 6)
    expected = [step.belief for step in network(torch.full((5, 1, 3), torch.nan), drive)]
    fast = [state.clone() for state in BlindDynamics(network)(drive)]
    torch.testing.assert_close(fast, expected, atol=1e-4, rtol=1e-4)


def test_concordance_counts_only_pairs_whose_order_is_known():
    risk = np.repeat([[3.0], [1.0], [2.0], [9.0]], 4, axis=1)
    # The first beats two later shots and the second loses to one. The last was cut short.
    assert concordance(risk, np.array([2, 3, 4, 1]), np.array([True, True, False, False])) == 2 / 3


def test_mixing_hazards_averages_survival():
    rates = np.random.default_rng(0).lognormal(-2, 1, (3, 5))
    mixed = np.exp(-np.exp(mix(np.log(rates))).cumsum())
    assert mixed == pytest.approx(np.exp(-rates.cumsum(1)).mean(0), rel=1e-5)
