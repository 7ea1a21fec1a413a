import numpy as np
import pytest
import toy
from campaigns import CONTEXT, END, NEXT, REFERENCE, SETTINGS, new_campaign, shared_archive

from nextshot import Campaign, InputError, Observation
from nextshot.control.optimizers.default import Advisor
from nextshot.models.observation import Told
from nextshot.models.slow.scenario.predictor import _Teacher


def after_good_shots(count, *told):
    advisor = Advisor(toy.scenario())
    for shot in range(count):
        advisor.tell(Observation(shot, {"load": 0.5, "aim": 0.5}, 1.0, False, "today"))
    advisor.hear(told)
    return advisor


@pytest.mark.parametrize("offset", [-0.15, 0.05])
def test_a_known_offset_moves_the_aim_at_once(offset):
    advisor = after_good_shots(4, Told(about="offset", since=4, setting="aim", offset=offset))
    assert advisor.ask(toy.request(4, shots_left=1))["aim"] == pytest.approx(
        0.5 - offset, abs=0.025
    )


def test_an_offset_outlasts_the_settling_of_old_shots():
    advisor = after_good_shots(0, Told(about="offset", since=0, setting="aim", offset=0.15))
    for shot in range(34):  # too short to show anything
        advisor.tell(Observation(shot, {"load": 0.5, "aim": 0.35}, 0.01, False, "today"))
    assert advisor.ask(toy.request(34, shots_left=1))["aim"] == pytest.approx(0.35, abs=0.025)


def test_word_of_a_change_voids_what_good_shots_had_shown():
    chances = [
        advisor.forecast({"load": 0.5, "aim": 0.5}, 6, "today").p_stable
        for advisor in (after_good_shots(6), after_good_shots(6, Told(about="change", since=6)))
    ]
    assert chances[1] < chances[0] - 0.15


def test_what_is_told_is_logged_replaced_and_taken_back(campaign, proposal):
    before = proposal
    campaign.tell(offset={"ech_center": 0.01})
    ((entry, told),) = campaign.tell(offset={"ech_center": 0.1}, why="mirror check").items()
    assert campaign.tell(offset={"ech_center": 0.1}, why="mirror check") == {entry: told}
    assert "0.1 rho higher than set (mirror check)" in campaign.logbook()[-1].text
    assert before.stale and campaign.recompute(before).matches(before)
    moved = campaign.propose(CONTEXT).settings["ech_center"] - before.settings["ech_center"]
    assert moved == pytest.approx(-0.1, abs=0.04)
    assert campaign.retract(entry) == {} and campaign.propose(CONTEXT).matches(before)

    (measured,) = campaign.tell(q2=0.56).values()  # the reference has q = 1 + 4 rho²
    assert measured.offset == pytest.approx(0.5 - 0.56, abs=0.002)
    for bad in ({}, {"offset": {"beta_n": 0.1}}, {"offset": {"ech_center": 5}}, {"q2": 2}):
        with pytest.raises(InputError):
            campaign.tell(**bad)


def test_advice_waits_for_evidence_and_then_says_to_move_on_or_stop(tmp_path):
    good, bad = new_campaign(tmp_path, "good"), new_campaign(tmp_path, "bad")
    for shot in range(NEXT, NEXT + 6):
        assert shot > NEXT + 2 or good.advice(CONTEXT).verdict == "go on"
        good.record(shot, SETTINGS, stable_until=END)
        bad.record(shot, SETTINGS | {"ech_center": 0.3}, onset=1.6)
    bad.set_limits({"ech_center": (0.29, 0.31), "ech_width": (0.055, 0.065), "ech_power": (2, 2)})
    assert (good.advice().verdict, good.advice().stable) == ("move on", 6)
    assert bad.advice().verdict == "stop"
    assert good.advice({"beta_n": 3.3}).shots == 0
    good.tell(changed=True)
    assert good.advice().verdict == "go on"


def narrow_beams_at_055(settings, times):
    rate = 0.02 + 20 * (settings["ech_center"] - 0.55) ** 2 + 3 * settings["ech_width"]
    return np.exp(-np.outer(rate, times - 1.5))


@pytest.mark.slow
def test_a_predictor_serves_as_the_prior_and_is_not_needed_afterwards(tmp_path, monkeypatch):
    monkeypatch.setattr(toy, "predictor", narrow_beams_at_055, raising=False)
    options = {"reference": REFERENCE, "until": REFERENCE, "prior": "toy:predictor"}
    Campaign.create(tmp_path / "c", shared_archive(tmp_path), **options)
    monkeypatch.undo()
    campaign = Campaign.open(tmp_path / "c")
    assert campaign.propose(CONTEXT).settings["ech_center"] == pytest.approx(0.55, abs=0.05)
    prior = campaign.stability_map(SETTINGS, "ech_center", points=15)["prior"]
    asked = SETTINGS | {"ech_center": prior["ech_center"].values}
    assert prior.values == pytest.approx(
        narrow_beams_at_055(asked, np.array([END]))[:, 0], abs=0.05
    )
    with pytest.raises(InputError, match="Can't load"):
        Campaign.create(tmp_path / "d", shared_archive(tmp_path), **options)


@pytest.mark.parametrize(
    "answer", [np.ones(2), np.full(3, 80.0), np.full(3, np.nan), [np.linspace(0, 1, 20)] * 3]
)
def test_a_predictor_that_gives_no_chances_is_refused(answer):
    teacher = _Teacher(toy.DEVICE, lambda *_: answer, np.linspace(0, 1, 21), 1.0)
    with pytest.raises(InputError, match="The predictor"):
        teacher.bins(np.zeros((3, 2)))
