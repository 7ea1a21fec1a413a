import math
from datetime import date

import numpy as np
import pandas as pd
import pytest
from campaigns import CONTEXT, DEVICE, NEXT, SETTINGS, new_campaign, signals, traced
from hypothesis import given, settings
from hypothesis import strategies as st

from nextshot import ConflictError, InputError
from nextshot.control import checks


def taught(campaign):
    return [(o.shot, o.time, o.event) for o in campaign.observations()[1]]


def test_only_tearing_and_stable_shots_teach(campaign):
    before = campaign.predict(SETTINGS, 2000).p_stable
    campaign.record(1040, SETTINGS, fault="beam dropped out")
    campaign.record(1041, not_fired="vacuum interlock")
    campaign.record(1042, source=traced(1042, without=["n1rms"]))
    assert campaign.predict(SETTINGS, 2000).p_stable == before
    campaign.record(1043, SETTINGS, onset=2.5)
    campaign.record(1044, SETTINGS, stable_until=5.5)
    outcomes = [record.outcome for record in campaign.shots]
    assert outcomes == ["fault", "not_fired", "unresolved", "event", "stable"]
    assert taught(campaign) == [(1043, 2.5, True), (1044, 5.5, False)]
    assert campaign.shots_left == 8 - 4
    assert any("shot 1042" in warning for warning in campaign.propose(CONTEXT).warnings)


def test_settings_come_from_traces_then_typing_then_the_proposal(campaign, proposal):
    proposal = campaign.accept(proposal)
    shot = traced(NEXT, SETTINGS | {"ech_power": 1.2}, without=["ech_center", "ech_width"])
    record = campaign.record(NEXT, {"ech_power": 3.0, "ech_center": 0.5}, source=shot)
    assert record.settings == {
        "beta_n": 3.0,
        "ech_power": 1.2,
        "ech_center": 0.5,
        "ech_width": proposal.controls["ech_width"],
    }
    assert record.assumed == ["ech_width"]
    assert (record.planned, record.p_stable) == (proposal.settings, proposal.forecast.p_stable)
    assert any("traces disagree" in warning for warning in record.warnings)


def test_a_proposal_that_nobody_accepted_is_assumed_with_a_warning(campaign, proposal):
    record = campaign.record(NEXT, onset=2.5)
    assert record.settings == proposal.settings
    assert record.assumed == list(SETTINGS)
    assert "never accepted" in record.warnings[0]


def test_a_spent_or_rejected_proposal_is_not_assumed(campaign, proposal):
    campaign.record(NEXT, onset=2.5)
    with pytest.raises(InputError, match="no open proposal"):
        campaign.record(NEXT + 1, onset=2.5)
    campaign.reject(campaign.propose(CONTEXT))
    with pytest.raises(InputError, match="no open proposal"):
        campaign.record(NEXT + 1, onset=2.5)


def test_the_accepted_proposal_wins_over_a_later_look(campaign, proposal):
    accepted = campaign.accept(proposal)
    campaign.propose({"beta_n": 3.2})
    assert campaign.proposal_behind(NEXT) == accepted
    assert campaign.record(NEXT, onset=2.5).proposal == accepted.id


def test_shots_recorded_late_find_their_own_proposals(campaign, proposal):
    first = proposal
    second = campaign.propose({"beta_n": 3.2}, shot=NEXT + 1)
    assert campaign.record(NEXT + 1, onset=2.5).proposal == second.id
    assert campaign.record(NEXT, onset=2.5).proposal == first.id
    campaign.propose(CONTEXT)
    assert campaign.record(NEXT - 100, SETTINGS, onset=2.5).proposal is None


def test_a_proposal_outlives_a_shot_that_was_not_fired(campaign, proposal):
    proposal = campaign.accept(proposal)
    assert campaign.record(NEXT, not_fired="door open").settings == {}
    assert proposal.stale == []
    assert campaign.record(NEXT + 1, onset=2.5).settings == proposal.settings


def test_a_campaign_may_number_its_shots_from_one(campaign, proposal):
    assert campaign.record(1, onset=2.5).proposal == proposal.id
    assert campaign.propose(CONTEXT).shot == 2


def test_an_archived_shot_that_is_recorded_counts_once(campaign):
    campaign.record(1005, source=traced(1005, without=["n1rms"]))
    assert 1005 in [o.shot for o in campaign.nearest(SETTINGS, 100)]
    record = campaign.record(1005, SETTINGS, onset=2.22)
    assert "archive has this shot" in record.warnings[0]
    assert [o.time for o in campaign.nearest(SETTINGS, 100) if o.shot == 1005] == [2.22]


def test_a_retry_records_once_even_after_the_next_proposal(campaign, proposal):
    first = campaign.record(NEXT, onset=2.5)
    campaign.propose({"beta_n": 3.2})
    revision = campaign.revision
    assert campaign.record(np.int64(NEXT), onset=np.float32(2.5)) == first
    assert campaign.revision == revision


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"onset": 3.1}, "3.1 s"),
        ({"onset": None, "stable_until": 5.5}, "stable until 5.5 s"),
        ({"onset": None, "fault": "arc"}, "arc"),
        ({"settings": SETTINGS | {"ech_power": 1.25}}, "1.25 MW"),
        ({"trip": 2.1}, "trip at 2.1 s"),
        ({"day": "2021-02-03"}, "2021-02-03"),
        ({"off_scenario": "more gas"}, "more gas"),
    ],
)
def test_a_conflict_shows_both_versions_and_a_correction_amends(campaign, change, shown):
    first = campaign.record(NEXT, SETTINGS, onset=2.5)
    second = {"settings": SETTINGS, "onset": 2.5} | change
    with pytest.raises(ConflictError, match=f"(?s)recorded: .*2.5 s.*offered: .*{shown}") as caught:
        campaign.record(NEXT, **second)
    assert campaign.shots == [first] == [caught.value.recorded]
    assert campaign.record(NEXT, **second, correct=True) == caught.value.offered
    assert [row.kind for row in campaign.logbook()] == ["start", "outcome", "correction"]


def test_the_gp_follows_corrections_and_withdrawals(campaign, tmp_path):
    fresh = new_campaign(tmp_path, "fresh")
    untouched = fresh.predict(SETTINGS, 2000)
    fresh.record(NEXT, SETTINGS, stable_until=5.5)
    campaign.record(NEXT, SETTINGS, onset=1.8)
    assert campaign.predict(SETTINGS, 2000).p_stable < fresh.predict(SETTINGS, 2000).p_stable
    campaign.record(NEXT, stable_until=5.5, correct=True)
    assert campaign.predict(SETTINGS, 2000) == fresh.predict(SETTINGS, 2000)
    campaign.withdraw(NEXT, "wrong number")
    assert campaign.predict(SETTINGS, 2000) == untouched
    assert campaign.next_shot == NEXT


def test_delivered_settings_outside_every_limit_are_learned_from(campaign):
    campaign.set_limits({"ech_power": (0, 2)})
    strong = SETTINGS | {"ech_power": 4.0}
    before = campaign.predict(strong).p_stable
    campaign.record(NEXT, strong, onset=1.7)
    assert campaign.predict(strong).p_stable < before - 0.02


def test_changing_a_returned_record_changes_nothing(campaign):
    campaign.record(NEXT, SETTINGS, onset=2.5)
    campaign.shots[0].settings["ech_power"] = 0.1
    assert campaign.shots[0].settings == SETTINGS


def test_no_heating_needs_no_aim(campaign, proposal):
    record = campaign.record(NEXT, {"beta_n": 3.0, "ech_power": 0}, onset=2.0)
    assert record.settings == {"beta_n": 3.0, "ech_power": 0}
    assert taught(campaign) == [(NEXT, 2.0, True)]


def test_a_trip_censors_the_shot_there(campaign):
    campaign.record(1040, SETTINGS, onset=3.4, trip=3.0)
    found = campaign.record(1041, source=traced(1041, onset=3.4, trip=3.0))
    campaign.record(1042, SETTINGS, onset=2.5, trip=3.0)
    assert found.settings["ech_power"] == 2.0
    at_trip = pytest.approx(3.0, abs=0.03)
    assert taught(campaign) == [(1040, 3.0, False), (1041, at_trip, False), (1042, 2.5, True)]


def test_a_shot_at_another_current_is_flagged_until_the_reference_follows(campaign):
    record = campaign.record(NEXT, source=traced(NEXT, onset=2.5, ip=1.4))
    assert "ip was 1.4 MA" in record.departures[0]
    campaign.record(NEXT + 1, source=traced(NEXT + 1))
    assert [o.off_scenario for o in campaign.observations()[1]] == [True, False]
    campaign.configure(reference=NEXT)
    history, own = campaign.observations()
    assert [(o.off_scenario, o.reference) for o in own] == [(False, None), (False, 1000)]
    assert {o.shot for o in history} == set(range(1030, 1040))


def test_a_file_read_too_early_is_completed_later(campaign, tmp_path):
    def read(**how):
        columns = {n: v for n, v in signals(onset=3.0, **how).items() if v.ndim == 1}
        table = pd.DataFrame({"shot": NEXT, "time": DEVICE.times, **columns})
        table.to_csv(tmp_path / "shot.csv", index=False)
        return campaign.record(NEXT, source=tmp_path / "shot.csv")

    early = read(without=["n1rms"])
    assert early.outcome == "unresolved"
    assert any("missing" in flag and "n1rms" in flag for flag in early.flags)
    assert campaign.propose(CONTEXT).shots_used == []
    assert read().onset == pytest.approx(3.0, abs=0.03)
    revision = campaign.revision
    read()
    assert campaign.revision == revision
    with pytest.raises(ConflictError):
        read(without=["n1rms"])
    (tmp_path / "shot.csv").unlink()
    assert campaign.traces(NEXT).signals["n1rms"].max() == 30
    assert campaign.propose(CONTEXT).shots_used == [NEXT]


def test_a_review_resolves_a_shot_and_outlasts_fuller_traces(campaign):
    campaign.record(NEXT, source=traced(NEXT, without=["n1rms"]))
    assert "unresolved" not in str(campaign.record(NEXT, onset=4.0).flags)
    record = campaign.record(NEXT, source=traced(NEXT, onset=3.0))
    assert (record.onset, record.reviewed) == (4.0, True)
    assert "n1rms" in campaign.traces(NEXT).signals


def test_traces_complete_a_typed_record_only_if_they_agree(campaign):
    campaign.record(NEXT, SETTINGS, onset=3.02)
    with pytest.raises(ConflictError):
        campaign.record(NEXT, source=traced(NEXT))
    record = campaign.record(NEXT, source=traced(NEXT, SETTINGS | {"ech_power": 1.5}, onset=3.0))
    assert (record.onset, record.settings["ech_power"]) == (3.02, 1.5)


def test_a_corrected_onset_measures_the_settings_again(campaign):
    shot = traced(NEXT)
    shot.signals["ip"][DEVICE.times > 2.2] = 1.4
    assert campaign.record(NEXT, source=shot, onset=2.0).departures == ()
    assert campaign.record(NEXT, onset=5.0, correct=True).departures != ()


def test_a_corrected_setting_wins_over_the_traces(campaign):
    campaign.record(NEXT, source=traced(NEXT, without=["q"]))
    campaign.record(NEXT, {"ech_power": 1.1}, correct=True)
    assert campaign.record(NEXT, source=traced(NEXT)).settings["ech_power"] == 1.1


def test_the_run_day_is_given_or_the_sources_or_today(campaign):
    assert campaign.record(1040, SETTINGS, onset=2.5).day == date.today().isoformat()
    assert campaign.record(1041, source=traced(1041, day="2021-05-06")).day == "2021-05-06"
    assert campaign.record(1042, SETTINGS, onset=2.5, day="2021-05-06").day == "2021-05-06"
    proposal = campaign.propose(CONTEXT)
    assert (proposal.day, proposal.shots_left) == ("2021-05-06", 6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"onset": math.nan}, "onset is nan"),
        ({"onset": math.inf}, "onset is inf"),
        ({"onset": -1}, "onset is -1.*negative"),
        ({"onset": "2.5"}, "onset"),
        ({"onset": 2840}, "onset is 2840 s.*give 2.84"),
        ({"onset": None, "stable_until": 5400}, "stable_until is 5400 s.*give 5.4"),
        ({"trip": 2100}, "trip is 2100"),
        ({"stable_until": 5.5}, "one outcome"),
        ({"onset": None}, "Say how"),
        ({"onset": None, "fault": " "}, "fault is empty"),
        ({"settings": SETTINGS | {"ech_power": 2100}}, "ech_power.*mean 2.1 MW"),
        ({"settings": SETTINGS | {"ech_power": 2.1e6}}, "ech_power.*mean 2.1 MW"),
        ({"settings": SETTINGS | {"ech_power": -0.5}}, "ech_power"),
        ({"settings": SETTINGS | {"ech_center": 1.4}}, "ech_center"),
        ({"settings": SETTINGS | {"ech_width": 0}}, "ech_width"),
        ({"settings": SETTINGS | {"beta_n": math.nan}}, "beta_n is nan"),
        ({"settings": SETTINGS | {"ech_centre": 0.4}}, "ech_centre.*mean ech_center"),
        ({"settings": CONTEXT}, "no value for ech_center, ech_width, ech_power"),
        ({"shot": 10.5}, "shot is 10.5"),
        ({"shot": -1}, "shot is -1"),
        ({"day": "Tuesday"}, "day is 'Tuesday'"),
        ({"correct": True}, "nothing to correct"),
        ({"source": traced(7)}, "holds shot 7"),
    ],
)
def test_bad_input_is_refused_by_name_and_logs_nothing(campaign, change, message):
    with pytest.raises(InputError, match=message):
        campaign.record(**{"shot": NEXT, "settings": SETTINGS, "onset": 2.5} | change)
    assert campaign.revision == 1


@settings(derandomize=True, max_examples=200)
@given(st.sampled_from(list(SETTINGS)), st.floats() | st.integers() | st.text() | st.none())
def test_any_value_is_refused_by_name_or_is_physical(name, value):
    try:
        accepted = checks.setting(DEVICE, name, value)
    except InputError as error:
        assert name in str(error)
    else:
        assert accepted == value
        assert 0 <= accepted <= 10


@pytest.mark.parametrize("table_first", [False, True])
def test_a_table_s_outcome_and_unresolved_traces_complete_each_other(
    campaign, tmp_path, table_first
):
    table = tmp_path / "outcomes.csv"
    pd.DataFrame([{"shot": NEXT, **SETTINGS, "onset": 2.5}]).to_csv(table, index=False)
    sources = [traced(NEXT, without=["n1rms"]), table]
    for source in reversed(sources) if table_first else sources:
        campaign.record(NEXT, source=source)
    assert taught(campaign) == [(NEXT, 2.5, True)]
    assert campaign.traces(NEXT).signals
    campaign.record(NEXT, source=table, correct=True)
    assert campaign.traces(NEXT).signals


def test_a_shot_number_far_from_the_next_is_queried(campaign):
    assert not campaign.record(NEXT + 5, SETTINGS, onset=2.5).warnings
    assert "typo" in campaign.record(NEXT * 10, SETTINGS, onset=2.5).warnings[0]
