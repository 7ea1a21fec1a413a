"""Which plan is on the table, what "as before" means, and which plan a shot is tied to."""

import pytest
from campaigns import CONTEXT, END, NEXT, SETTINGS

from nextshot import InputError

OTHER = SETTINGS | {"ech_center": 0.55, "ech_power": 1.0}
UNHEATED = {"beta_n": 3.0, "ech_power": 0.0}


def test_a_removed_control_leaves_the_table(campaign):
    (entry,) = campaign.enqueue("control")
    proposal = campaign.propose()
    campaign.dequeue(entry)
    assert proposal.stale == ["its shot was taken out of the queue"]
    with pytest.raises(InputError, match="stale"):
        campaign.export_files("pcs", practice=True)
    assert campaign.edit({"ech_center": 0.5}).settings["ech_power"] > 0
    assert campaign.record(NEXT, stable_until=END).role == "optimized"


def test_controls_and_scans_copy_the_last_optimized_shot_that_ran(campaign):
    campaign.record(NEXT, OTHER | {"beta_n": 3.1}, stable_until=END)
    campaign.reject(campaign.propose({"beta_n": 3.3}))
    (scan,) = campaign.scan({"ech_width": [0.08]}).values()
    assert scan.settings == OTHER | {"beta_n": 3.1, "ech_width": 0.08}


def test_a_queued_reference_leaves_the_target_as_it_was(campaign):
    campaign.record(NEXT, OTHER | {"beta_n": 3.2}, stable_until=END)
    campaign.enqueue("reference")
    assert campaign.accept(campaign.propose()).context == CONTEXT
    campaign.record(NEXT + 1, stable_until=END)
    assert campaign.default_context == {"beta_n": 3.2}


def test_repeat_takes_the_last_good_shot_or_the_one_named(campaign):
    campaign.record(NEXT, OTHER, onset=3.0)
    campaign.record(NEXT + 1, SETTINGS, stable_until=END)
    campaign.record(NEXT + 2, UNHEATED, fault="no gyrotron came on")
    last = campaign.repeat()
    assert (last.repeats, last.wanted["ech_power"]) == (NEXT + 1, 2.0)
    named = campaign.repeat(NEXT, shot=NEXT + 7)
    assert (named.repeats, named.shot, named.wanted["ech_center"]) == (NEXT, NEXT + 7, 0.55)
    with pytest.raises(InputError, match=f"Choose from shots {NEXT}-{NEXT + 2}"):
        campaign.repeat(NEXT + 3)


def test_after_a_shot_is_not_fired_the_files_have_the_next_number(campaign, proposal):
    plan = campaign.accept(proposal)
    campaign.record(NEXT, not_fired="interlock")
    assert campaign.next_shot == campaign.proposal.shot == NEXT + 1
    assert all(str(NEXT + 1) in name for name in campaign.export_files("pcs", practice=True))
    assert campaign.record(NEXT + 1, stable_until=END).proposal == plan.id


def test_a_scan_moves_on_while_results_are_pending(campaign):
    campaign.scan({"ech_power": [1.0, 1.5, 2.0]})
    plans = [campaign.accept(campaign.propose(shot=NEXT + i)) for i in range(3)]
    assert [plan.wanted["ech_power"] for plan in plans] == [1.0, 1.5, 2.0]
    records = [campaign.record(NEXT + i, stable_until=END) for i in range(3)]
    assert [record.proposal for record in records] == [plan.id for plan in plans]
    assert not campaign.queue


def test_the_queue_keeps_to_requirements_and_names_an_entry_that_a_limit_blocks(campaign):
    campaign.configure(require=["ech_power <= 2.2"])
    with pytest.raises(InputError, match="breaks the requirement"):
        campaign.scan({"ech_power": [2.0, 2.5]})
    (entry,) = campaign.enqueue("control")
    campaign.set_limits({"ech_power": (0.5, 2.0)})
    assert f"Entry {entry} of the queue can't be run" in campaign.warnings[-1]
    with pytest.raises(InputError, match=f"Entry {entry} of the queue, a control shot"):
        campaign.propose()
    assert campaign.propose(CONTEXT, skip_queue=True).settings["ech_power"] >= 0.5


def test_of_two_plans_that_left_the_delivered_settings_decide_or_else_it_asks(campaign):
    fired = campaign.edit(SETTINGS)
    campaign.set_gyrotron("G4", out=True)
    later = campaign.edit(OTHER)
    with pytest.raises(InputError, match=f"proposal {fired.id} .* or proposal {later.id} "):
        campaign.record(NEXT, onset=3.0, trip=2.5)
    assert campaign.record(NEXT, SETTINGS, onset=3.0, trip=2.5).proposal == fired.id


def test_an_unheated_shot_is_not_tied_to_a_heated_proposal_that_nobody_accepted(campaign, proposal):
    record = campaign.record(NEXT, UNHEATED, onset=2.0)
    assert record.proposal is None and f"did not run proposal {proposal.id}" in record.warnings[0]


def test_a_preview_accepts_nothing_and_a_download_says_what_it_replaces(campaign):
    accepted = campaign.edit(OTHER)
    campaign.propose(CONTEXT)
    revision = campaign.revision
    files = campaign.export_files("pcs", practice=True, preview=True)
    assert b"This is a preview" in b"".join(files.values())
    assert (campaign.revision, campaign.accepted) == (revision, accepted)
    with pytest.warns(UserWarning, match=f"in place of proposal {accepted.id}"):
        campaign.export_files("pcs", practice=True)


def test_whoever_took_a_file_is_told_that_it_is_out_of_date(campaign, proposal):
    campaign.as_user("Ada").export_files("pcs", practice=True)
    assert campaign.outdated_exports == {}
    campaign.set_gyrotron("G4", out=True)
    assert "G4 is out" in campaign.outdated_exports["Ada"]
    campaign.record(NEXT, stable_until=END)
    assert campaign.outdated_exports == {}


def test_the_shots_left_reach_none(campaign):
    campaign.configure(shots_per_day=1)
    campaign.record(NEXT, SETTINGS, stable_until=END)
    assert (campaign.shots_left, campaign.propose(CONTEXT).shots_left) == (0, 1)


def test_an_edit_says_that_it_flattens_a_moving_plan(campaign):
    campaign.propose(CONTEXT, knots=[2, 5])
    assert "These are constant" in " ".join(campaign.edit({"ech_power": 1.0}).warnings)


def test_a_time_zone_is_cleared_and_a_freed_context_dictated_again(campaign):
    campaign.configure(time_zone="Europe/Paris", free=["beta_n", "ech_on"])
    setup = campaign.configure(time_zone="", no_free=["beta_n"])
    assert (setup.time_zone, setup.free, campaign.device.context) == (None, ("ech_on",), ["beta_n"])
    with pytest.raises(InputError, match="give it a limit"):
        campaign.configure(no_free=["ech_on"])
