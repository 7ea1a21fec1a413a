"""Proposals say why, shots are explained, and the report credits only what was earned."""

import json
import re

import pytest
from campaigns import CONTEXT, DEVICE, END, NEXT, SETTINGS, traced
from scipy.stats import fisher_exact
from typer.testing import CliRunner

from nextshot import Archive, Campaign, InputError
from nextshot.control.report.statistics import Rate, exact_test
from nextshot.control.studies.postmortem import RISK
from nextshot.models.slow.predictive.model import Predictive
from nextshot.ui.cli import app


def why(campaign):
    return " ".join(campaign.propose(CONTEXT).reasons)


def test_a_proposal_names_the_last_result_and_what_a_repeat_would_give(campaign):
    missed = SETTINGS | {"ech_center": 0.65}
    campaign.record(NEXT, missed, onset=2.0)
    text = why(campaign)
    assert f"shot {NEXT} (tearing mode at 2 s)" in text and "an aim further in (0.650 → 0." in text
    assert len(campaign.proposal.reasons) == 2 and text.count(". ") == 1
    stated = int(re.search(r"a repeat would have (\d+)%", text)[1])
    assert stated == pytest.approx(100 * campaign.predict(missed).p_stable, abs=3)
    campaign.set_limits({"ech_center": (0.3, 0.6)})
    assert "a repeat is not allowed" in why(campaign)


def test_a_proposal_says_what_a_result_did_to_the_chance_and_ignores_scatter(campaign, proposal):
    first = campaign.accept(proposal)
    assert "the archive decides" in first.reasons[0]
    scattered = first.settings | {"beta_n": 3.1}
    campaign.record(NEXT, scattered, stable_until=END)
    text = why(campaign)
    assert f"(it had {first.forecast.p_stable:.0%})" in text and "βN" not in text
    text = " ".join(campaign.propose({"beta_n": 3.3}).reasons)
    assert "you ask for higher βN (3.10 → 3.30)" in text and "it had" not in text


def test_a_shot_that_serves_to_find_out_says_so_unless_it_is_the_days_last(tmp_path):
    (archive := Archive.create(tmp_path / "a", DEVICE)).add([traced(1)])
    campaign = Campaign.create(tmp_path / "c", archive, reference=1)
    campaign.record(2, SETTINGS, onset=2.0)
    assert re.search("to find out|in order to learn", why(campaign))
    last = campaign.propose(CONTEXT, shots_left=1).reasons[0]
    assert not re.search("to find out|in order to learn", last)


def test_the_goals_own_move_is_named_first(campaign):
    campaign.record(NEXT, SETTINGS | {"beta_n": 2.0, "ech_center": 0.65}, stable_until=END)
    campaign.configure(maximize="beta_n")
    text = campaign.propose().reasons[0]
    assert text.index("higher βN") < text.index("an aim further in")


def test_unheated_shots_are_explained_without_an_aim(campaign):
    campaign.record(NEXT, SETTINGS | {"ech_center": 0.65}, onset=2.0)
    campaign.enqueue("control", why="for the paper")
    assert why(campaign) == "This is a queued control shot (for the paper)."
    campaign.record(NEXT + 1, onset=2.0)
    text = why(campaign)
    assert f"control shot {NEXT + 1}" in text and "more power (0.00 → " in text
    assert "an aim" not in text
    campaign.set_limits({"ech_power": (0, 0)})
    assert "It has no heating, and no more is allowed." in why(campaign)


def test_what_was_told_is_credited_and_moves_the_landing(campaign, proposal):
    before = proposal.landing
    assert before.surfaces["q=2"] == pytest.approx(0.5, abs=0.005) and before.offset == 0
    campaign.tell(offset={"ech_center": 0.05})
    assert "0.05 outside its aim, as was told" in why(campaign)
    campaign.tell(q2=0.56)
    assert "q=2 as told" in why(campaign)
    landing = campaign.proposal.landing
    assert (landing.offset, landing.surfaces["q=2"]) == pytest.approx((0.05, 0.56), abs=0.01)
    surface, aim = campaign.hypotheses()
    assert surface == "From what was told, q=2 lies 0.06 outside its usual radius."
    assert aim == "From what was told, ECH aim acts as if it were 0.05 rho higher than set."


def test_an_offset_that_is_not_believed_in_full_is_not_credited_to_the_teller(
    campaign, monkeypatch
):
    campaign.tell(offset={"ech_center": 0.08})
    monkeypatch.setattr(Predictive, "landing", lambda *_: (0.05, 0.0))
    assert "(0.05 outside its aim, though +0.08 was told)" in why(campaign)


def test_a_mode_that_came_before_the_heating_is_put_down_to_its_window(campaign):
    campaign.configure(heating_window=(2.5, END))
    campaign.accept(campaign.propose(CONTEXT))
    campaign.record(NEXT, onset=2.0)
    text = repr(campaign.explain())
    assert "The heating was off then, as it is planned from 2.5 to 5.5 s" in text
    assert "was 0.00 MW" not in text


def test_after_a_disruption_it_says_what_that_changes(campaign):
    campaign.record(NEXT, SETTINGS | {"ech_center": 0.65}, ending={"disruption": 2.0})
    own, repeat = re.search(r"another disruption is (\d+)%, against (\d+)%", why(campaign)).groups()
    assert int(own) == pytest.approx(100 * campaign.proposal.forecast.endings["disruption"], abs=1)
    assert int(own) < int(repeat)


def test_explain_blames_a_missed_aim_and_lost_power_but_not_good_settings(campaign, proposal):
    good = proposal.settings
    campaign.record(NEXT, source=traced(NEXT, good, onset=3.0))
    first = campaign.explain()
    assert first.cause is None and "Nothing stands out" in repr(first)
    campaign.record(NEXT + 1, source=traced(NEXT + 1, good | {"ech_center": 0.7}, onset=3.0))
    missed = campaign.explain()
    assert missed.cause == "ech_center" and "0.20 outside q=2" in repr(missed)
    campaign.record(NEXT + 2, good, onset=4.0, trip=2.0)
    assert campaign.explain().cause == "ech_power"
    campaign.record(NEXT + 3, source=traced(NEXT + 3, good, trip=3.0))
    stable = campaign.explain()
    assert stable.cause is None and stable.departures == pytest.approx({"ech_power": 3.2}, abs=0.2)
    assert campaign.explain(NEXT).factors == pytest.approx(first.factors), "later shots have no say"


def test_an_aim_that_allowed_for_an_offset_ran_as_planned(campaign):
    campaign.tell(offset={"ech_center": 0.1})
    campaign.accept(campaign.propose(CONTEXT))
    campaign.record(NEXT, stable_until=END)
    risks = campaign.explain().panels[RISK]
    assert risks["as it ran"] == pytest.approx(risks["as planned"], rel=0.1)


def test_explain_on_the_command_line(campaign, tmp_path):
    with pytest.raises(InputError, match="Record one first"):
        campaign.explain()
    campaign.record(NEXT, source=traced(NEXT, SETTINGS | {"ech_power": 0}, onset=1.55))
    campaign.record(NEXT + 1, fault="no gas")
    with pytest.raises(InputError, match=f"Choose among shot {NEXT}"):
        campaign.explain(NEXT + 1)
    words = ["explain", str(campaign.folder), "--json", "--plot", str(tmp_path / "shot.png")]
    found = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    assert found["shot"] == NEXT and found["cause"] == "ech_power"
    assert (tmp_path / "shot.png").read_bytes().startswith(b"\x89PNG")


def test_the_exact_test_is_fishers_and_is_not_fooled_by_pooling():
    for own, past in (((6, 8), (5, 40)), ((0, 3), (2, 4)), ((4, 4), (4, 4))):
        table = [[stable, shots - stable] for stable, shots in (own, past)]
        assert Rate("", *own).p_value(Rate("", *past)) == pytest.approx(fisher_exact(table).pvalue)
    easy, hard = (Rate("", 9, 9), Rate("", 2, 2)), (Rate("", 0, 2), Rate("", 0, 30))
    assert exact_test([easy, hard]) == 1


def test_a_retreat_in_pressure_earns_no_credit(campaign):
    campaign.configure(maximize="beta_n")
    for shot in range(NEXT, NEXT + 6):
        campaign.record(shot, SETTINGS | {"beta_n": 2.0}, stable_until=END)
    page = campaign.report()
    assert "The archive has no similar shot" in page and "p = " not in page
    assert f"The best stable shot, {NEXT}, had 2," in page and "no proposal made them" in page
    campaign.record(NEXT + 6, SETTINGS, onset=2.0)
    page = campaign.report()
    assert "nothing like 6 of these shots" in page and "p = 1 " in page


def test_a_repeat_of_a_proposal_is_credited_and_an_own_choice_is_not(campaign, proposal):
    campaign.accept(proposal)
    campaign.record(NEXT, stable_until=END)
    campaign.repeat()
    campaign.record(NEXT + 1, onset=2.0)
    campaign.record(NEXT + 2, SETTINGS, stable_until=END)
    page = campaign.report()
    assert "Stable shots: 1 of 2" in page and "not counted above: 1 of 1" in page
