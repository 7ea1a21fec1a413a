"""With no dynamics model, shots' traces still show where q=2 is."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from campaigns import CONTEXT, DEVICE, END, NEXT, OTHER_REFERENCE, REFERENCE, SETTINGS, traced

from nextshot import Archive, Campaign

USUAL = 0.5  # rho, of q=2 in the small archive


def with_surface(number, radius, onset=None, **settings):
    shot = traced(number, SETTINGS | settings, onset=onset)
    radii = np.full((len(DEVICE.times), 1), radius)
    return replace(shot, signals=shot.signals | {"q": 1 + (DEVICE.rho / radii) ** 2})


@pytest.mark.parametrize("move", [-0.08, 0.08])
def test_the_aim_follows_a_surface_that_has_moved(campaign, proposal, move):
    for shot in (NEXT, NEXT + 1):
        campaign.record(shot, source=with_surface(shot, USUAL + move, onset=3.0))
    after = Campaign.open(campaign.folder).propose(CONTEXT)
    moved = after.settings["ech_center"] - proposal.settings["ech_center"]
    assert moved == pytest.approx(move, abs=0.035)
    assert after.landing.surfaces["q=2"] == pytest.approx(USUAL + move, abs=0.025)
    assert "a plasma that differs" in after.hypotheses[0]


@pytest.mark.parametrize(
    ("told", "offset"),
    [({"q2": USUAL}, 0), ({"q2": USUAL + 0.08}, 0), ({"offset": {"ech_center": 0.04}}, 0.04)],
)
def test_it_is_followed_once_whatever_was_told_before(campaign, proposal, told, offset):
    campaign.tell(**told)
    campaign.record(NEXT, SETTINGS, trip=1.6, stable_until=END, day="2030-01-01")
    campaign.tell(offset={"ech_power": 0.0})
    for shot in (NEXT + 1, NEXT + 2, NEXT + 3):
        fired = with_surface(shot, USUAL + 0.08, onset=3.0, ech_center=0.2)  # so only traces tell
        campaign.record(shot, source=fired, day="2030-01-02")
    after = campaign.propose(CONTEXT, day="2030-01-02")
    moved = after.settings["ech_center"] - proposal.settings["ech_center"]
    assert moved == pytest.approx(0.08 - offset, abs=0.035)
    assert after.landing.offset == pytest.approx(offset, abs=0.01)
    credited = re.findall(
        r"told, ECH aim acts as if it were (\S+) rho higher", str(after.hypotheses)
    )
    assert sum(map(float, credited)) == pytest.approx(offset, abs=0.003)


def fire(campaign, radius, count=3):
    """Stable shots on the best aim, which lies 0.06 inside the surface."""
    for shot in range(campaign.next_shot, campaign.next_shot + count):
        campaign.record(shot, source=with_surface(shot, radius, ech_center=radius - 0.06))


def stands(campaign):
    landing = campaign.propose(CONTEXT).landing
    return landing.surfaces["q=2"], landing.center


def test_traces_that_confirm_a_second_told_surface_do_not_move_it_again(campaign):
    for radius in (0.42, 0.58):
        campaign.tell(q2=radius)
        fire(campaign, radius)
    assert stands(campaign) == pytest.approx((0.58, 0.52), abs=0.025)


def test_a_told_offset_of_the_aim_keeps_a_surface_that_traces_have_moved(campaign):
    fire(campaign, 0.58)
    campaign.tell(offset={"ech_center": 0.03})
    assert stands(campaign) == pytest.approx((0.58, 0.52), abs=0.03)


@pytest.mark.parametrize("told", [True, False])
def test_a_new_reference_that_shows_a_move_does_not_have_it_twice(tmp_path, told):
    (archive := Archive.create(tmp_path / "a", DEVICE)).add([with_surface(1, USUAL)])
    campaign = Campaign.create(tmp_path / "c", archive, reference=1)
    if told:
        campaign.tell(q2=0.42)
    fire(campaign, 0.42, count=4)
    _, aim = stands(campaign)
    campaign.configure(reference=5)
    assert stands(campaign) == pytest.approx((0.42, aim), abs=0.025)


def test_another_scenario_has_its_own_surface(campaign):
    campaign.tell(q2=0.58)
    fire(campaign, 0.58)
    campaign.configure(reference=OTHER_REFERENCE)
    assert stands(campaign)[0] == pytest.approx(USUAL, abs=0.01)
    campaign.record(campaign.next_shot, SETTINGS, stable_until=END)
    campaign.configure(reference=REFERENCE)
    assert stands(campaign) == pytest.approx((0.58, 0.52), abs=0.03)


def test_a_radius_can_be_told_again_of_another_scenario(campaign):
    campaign.tell(q2=0.58)
    campaign.configure(reference=OTHER_REFERENCE)
    campaign.tell(q2=0.58)
    assert stands(campaign)[0] == pytest.approx(0.58, abs=0.01)


def test_a_place_that_lags_behind_a_told_surface_is_not_put_down_to_the_beam(campaign):
    campaign.tell(q2=0.62)
    for shot in range(NEXT, NEXT + 8):
        aim, onset = (0.61, 1.8) if shot % 2 else (0.5, None)
        campaign.record(shot, source=with_surface(shot, 0.62, onset, ech_center=aim))
    landing = campaign.propose(CONTEXT).landing
    assert (landing.offset, landing.surfaces["q=2"]) == pytest.approx((0, 0.62), abs=0.01)
    assert landing.center < 0.54


def test_with_no_profile_each_told_radius_holds_from_its_own_shot(tmp_path):
    shots = [traced(0, ip=1.4, without=["q"]), traced(1, without=["q"])]
    (archive := Archive.create(tmp_path / "a", DEVICE)).add(shots)
    campaign = Campaign.create(tmp_path / "c", archive, reference=1)
    assert "nothing shows where q=2 is" in campaign.propose(CONTEXT).reasons[1]
    campaign.record(2, SETTINGS, stable_until=END)
    campaign.tell(q2=0.6)
    campaign.tell(q2=0.45, since=2)
    assert stands(campaign) == pytest.approx((0.6, 0.6), abs=0.04)
    campaign.configure(reference=0)
    assert "nothing shows where q=2 is" in campaign.propose(CONTEXT).reasons[1]


@pytest.mark.parametrize("reference", [{"without": ["q"]}, {"onset": 1.52}])
def test_like_shots_show_the_surface_if_the_reference_does_not(tmp_path, reference):
    others = [with_surface(shot, 0.3, onset=2.5) for shot in range(2, 8)]
    (archive := Archive.create(tmp_path / "a", DEVICE)).add([traced(1, **reference), *others])
    campaign = Campaign.create(tmp_path / "c", archive, reference=1)
    assert campaign.propose(CONTEXT).settings["ech_center"] == pytest.approx(0.3, abs=0.05)


def test_what_the_surface_does_after_the_onset_is_not_read(campaign):
    for shot in (NEXT, NEXT + 1):
        traces = with_surface(shot, USUAL, onset=2.5)
        q = np.where(DEVICE.times[:, None] < 2.5, traces.signals["q"], 1 + 9 * DEVICE.rho**2)
        campaign.record(shot, source=replace(traces, signals=traces.signals | {"q": q}))
    after = campaign.propose(CONTEXT)
    assert after.landing.surfaces["q=2"] == pytest.approx(USUAL, abs=0.01)
    assert not after.hypotheses


def test_shots_without_the_profile_count_as_typed_ones(campaign, tmp_path):
    typed = Campaign.open(shutil.copytree(campaign.folder, tmp_path / "typed"))
    campaign.record(NEXT, source=traced(NEXT, without=["q"]))
    typed.record(NEXT, SETTINGS, stable_until=END)
    assert campaign.predict(SETTINGS).p_stable == pytest.approx(
        typed.predict(SETTINGS).p_stable, abs=0.005
    )


def test_an_odd_reference_does_not_set_the_usual_radius(tmp_path):
    (archive := Archive.create(tmp_path / "a", DEVICE)).add(
        with_surface(shot, 0.58 if shot == 1 else USUAL) for shot in range(1, 7)
    )
    campaign = Campaign.create(tmp_path / "c", archive, reference=1)
    assert campaign.propose(CONTEXT).surfaces["q=2"] == pytest.approx(USUAL, abs=0.005)
    (told,) = campaign.tell(q2=USUAL).values()
    assert told.offset == pytest.approx(0, abs=0.005)
    for shot in (7, 8, 9):
        campaign.record(shot, source=with_surface(shot, USUAL))
    after = campaign.propose(CONTEXT)
    assert after.landing.surfaces["q=2"] == pytest.approx(USUAL, abs=0.01)
    assert not after.hypotheses
