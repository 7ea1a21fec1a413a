"""What a campaign has learned survives being told more, a new reference and an update."""

import numpy as np
import pytest
import torch
from botorch.acquisition import PosteriorMean
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from campaigns import (
    CONTEXT,
    DEVICE,
    END,
    NEXT,
    REFERENCE,
    SETTINGS,
    new_campaign,
    shared_archive,
    small_archive,
)

from nextshot import Archive, Campaign, train
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.sim.plant import Order
from nextshot.sim.plants.drawn.beam import BeamPhysics
from nextshot.sim.plants.hazard_plant import HEATING_WINDOW, Change, Machine
from nextshot.sim.plants.registry import simulate

MISS = 0.08  # rho


def aim(campaign):
    return campaign.propose(CONTEXT).settings["ech_center"]


def fire(campaign, change, window=HEATING_WINDOW):
    proposal = campaign.accept(campaign.propose(CONTEXT, day="2030-01-01"))
    order = Order(proposal.shot, "2030-01-01", 0, 0, proposal.settings, window)
    shot = Machine(BeamPhysics(0), "main", 0.0, change).fire(order, [proposal.shot])
    return campaign.record(proposal.shot, source=shot, day="2030-01-01")


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    archive = simulate(folder / "archive", 100, plant="drawn", seed=0)
    return archive, train(archive, folder / "model")


@pytest.mark.slow
def test_traces_move_the_aim_against_a_miss_and_nothing_else_erases_that(tmp_path, drawn):
    campaign = Campaign.create(tmp_path / "c", *drawn)
    usual = aim(campaign)
    for _ in range(3):
        fire(campaign, Change(shift={"ech_center": MISS}))
    learned = aim(campaign)
    assert learned == pytest.approx(usual - MISS, abs=0.03)
    assert "higher than set" in campaign.hypotheses()[0]

    campaign.tell(offset={"ech_power": 0.0})
    assert aim(campaign) == pytest.approx(learned, abs=0.02)
    campaign.tell(q2=campaign.proposal.surfaces["q=2"])
    assert aim(campaign) == pytest.approx(learned, abs=0.02)
    archived = [seen.shot for seen in campaign.observations()[0] if not seen.event]
    campaign.configure(
        reference=next(n for n in archived if n != campaign.reference_shot.info.shot)
    )
    assert aim(campaign) == pytest.approx(learned, abs=0.025)

    fire(campaign, Change(shift={"ech_center": MISS}), window=(2.5, 5.0))
    assert campaign.observations()[1][-1].heating_window[0] == pytest.approx(2.5, abs=0.11)


def test_two_things_told_add_up_and_are_credited_to_the_teller(tmp_path):
    campaign = new_campaign(tmp_path)
    usual = aim(campaign)
    campaign.tell(offset={"ech_center": 0.05})
    campaign.tell(offset={"ech_power": -0.3})
    assert aim(campaign) == pytest.approx(usual - 0.05, abs=0.02)
    campaign.tell(q2=0.42)  # the reference has it at 0.5
    assert aim(campaign) == pytest.approx(usual - 0.13, abs=0.025)
    assert all(sentence.startswith("From what was told") for sentence in campaign.hypotheses())


@pytest.mark.parametrize("offset", [-1.0, 0.5])
def test_a_told_offset_of_the_power_is_the_same_at_any_power_but_none(tmp_path, offset):
    def chances(powers):
        return [campaign.predict(SETTINGS | {"ech_power": p}).p_stable for p in powers]

    campaign, delivered = new_campaign(tmp_path), np.array([0.6, 1.0, 2.0])
    campaign.tell(offset={"ech_power": 0.0})
    usual = chances([0, *delivered])
    campaign.tell(offset={"ech_power": offset})
    assert chances([0, *(delivered - offset)]) == pytest.approx(usual, abs=0.05)
    assert f"ECH power acts as if it were {abs(offset):g} MW" in campaign.hypotheses()[0]


def test_the_last_word_on_a_change_before_one_shot_stands(tmp_path):
    campaign = new_campaign(tmp_path)
    for word in ("changed", "unchanged", "changed"):
        told = campaign.tell(**{word: True})
    assert [each.about for each in told.values()] == ["change"]


def test_word_that_nothing_has_changed_spares_a_morning_its_doubt(tmp_path):
    """Few of the hypotheses have a change, so one seed's gain scatters by 0.008."""
    archive, narrow, gains = shared_archive(tmp_path), SETTINGS | {"ech_width": 0.035}, []
    for seed in range(4):
        campaign = Campaign.create(tmp_path / str(seed), archive, reference=REFERENCE, seed=seed)
        for shot in range(NEXT, NEXT + 6):
            campaign.record(shot, narrow, stable_until=END, day="2030-01-01")
        doubted = campaign.propose(CONTEXT, day="2030-01-02").forecast
        campaign.tell(unchanged=True)
        told = campaign.propose(CONTEXT, day="2030-01-02").forecast
        gains.append(told.p_stable - doubted.p_stable)
    assert np.mean(gains) > 0.01
    assert "is as it was" in campaign.logbook()[-2].text


def test_archived_shots_that_came_after_the_campaigns_own_count_as_newer(tmp_path):
    campaign = new_campaign(tmp_path)
    for shot in range(NEXT, NEXT + 8):
        campaign.record(shot, SETTINGS, stable_until=END, day="2030-01-01")
    assert campaign.predict(SETTINGS).p_stable > 0.7
    archive = small_archive(tmp_path / "later")
    like, onsets = archive.shot(1000).info, 1.5 + np.random.default_rng(0).exponential(0.8, 24)
    like = like.model_copy(update={"settings": SETTINGS, "stable_until": None})
    later = [
        {"shot": NEXT + 20 + n, "onset": min(onset, 5.0), "day": f"2030-01-0{5 + n // 8}"}
        for n, onset in enumerate(onsets.tolist())
    ]
    archive.add(Shot(like.model_copy(update=outcome)) for outcome in later)
    assert campaign.propose(CONTEXT).shot == NEXT + 8
    campaign.update(archive=archive)
    assert campaign.predict(SETTINGS).p_stable < 0.25
    assert campaign.next_shot == campaign.propose(CONTEXT).shot == NEXT + 44


def test_a_goal_and_highest_keep_the_chance_by_one_rule(tmp_path):
    campaign = new_campaign(tmp_path)
    chance = round(campaign.propose(CONTEXT).forecast.p_stable, 2) - 0.05
    highest = campaign.highest(chance=chance)
    campaign.configure(maximize="beta_n", chance=chance)
    proposal = campaign.propose({})
    assert proposal.outlook.reached and proposal.forecast.p_stable < chance + 0.03
    assert proposal.settings["beta_n"] == pytest.approx(highest.settings["beta_n"], abs=0.1)


def test_highest_honours_requirements(tmp_path):
    campaign = new_campaign(tmp_path)
    campaign.configure(require=["beta_n + ech_power <= 4"])
    settings = campaign.highest(chance=0.3).settings
    assert settings["beta_n"] + settings["ech_power"] <= 4 + 1e-6


def test_botorch_weighs_two_outputs_and_has_gradients_at_no_power(tmp_path):
    campaign = new_campaign(tmp_path)
    campaign.record(NEXT, SETTINGS, stable_until=END, measured={"wmhd": 1.0})
    point = torch.tensor([[list((SETTINGS | {"ech_power": 0.0}).values())]]).double()
    chance = PosteriorMean(campaign.botorch_model())(point.requires_grad_())
    assert torch.autograd.grad(chance, point)[0][0, 0, -1] != 0
    weights = ScalarizedPosteriorTransform(torch.tensor([1.0, 0.5]).double())
    both = PosteriorMean(campaign.botorch_model(["wmhd"]), weights)(point)
    assert both.item() == pytest.approx(chance.item() + 0.5, abs=0.02)


def test_one_measurement_just_short_of_a_requirement_stops_nothing(tmp_path):
    campaign = new_campaign(tmp_path)
    campaign.configure(require=["wmhd >= 1.0"], minimize="ech_power")
    campaign.record(NEXT, SETTINGS, stable_until=END, measured={"wmhd": 0.95})
    proposal = campaign.propose(CONTEXT)
    assert any("the goal is set aside" in warning for warning in proposal.warnings)
    assert proposal.quantities["wmhd"].shots == 1
    campaign.accept(proposal)


def test_a_told_surface_serves_where_no_trace_shows_one(tmp_path):
    (archive := Archive.create(tmp_path / "a", DEVICE)).add(
        [Shot(ShotInfo(shot=1, settings=SETTINGS | {"ech_power": 0.0}, onset=3.0))]
    )
    campaign = Campaign.create(tmp_path / "c", archive, heating_window=(1.2, END), horizon=END)
    for radius in (0.33, 0.6):
        campaign.tell(q2=radius)
        assert aim(campaign) == pytest.approx(radius, abs=0.03)
