from datetime import UTC, datetime

import pytest
from campaigns import CONTEXT, END, NEXT, SETTINGS, traced

from nextshot import Campaign, InputError
from nextshot.control.log import run_days, store


def run(campaign, **outcome):
    return campaign.record(campaign.accept(campaign.propose(CONTEXT)).shot, **outcome)


def test_queued_shots_come_in_turn_with_their_roles(campaign):
    usual = run(campaign, stable_until=END).settings
    campaign.scan("ech_center=0.4:0.5:0.1")
    campaign.enqueue("reference")
    campaign.enqueue("optimized", {"beta_n": 3.2})
    assert campaign.propose(CONTEXT, skip_queue=True).queued is None
    assert run(campaign, fault="a beam tripped").role == "scan"
    shots = [run(Campaign.open(campaign.folder), onset=3.0) for _ in range(5)]
    assert [shot.role for shot in shots] == ["scan", "scan", "reference", "optimized", "optimized"]
    assert shots[0].settings == pytest.approx(usual | {"ech_center": 0.4}, abs=0.02)
    assert shots[1].settings == pytest.approx(usual | {"ech_center": 0.5}, abs=0.02)
    assert shots[2].settings == pytest.approx(SETTINGS, abs=0.01)
    assert [shot.settings["beta_n"] for shot in shots[3:]] == [3.2, 3.0]
    assert not campaign.queue and len(campaign.observations()[1]) == 6
    assert all(campaign.recompute(p).matches(p) for p in campaign.proposals[-5:-3])


def test_a_control_teaches_but_binds_no_step_and_stays_out_of_the_headline(campaign):
    campaign.configure(max_step={"ech_power": 0.2})
    campaign.record(NEXT, SETTINGS, stable_until=END)
    campaign.enqueue("control")
    proposal = campaign.propose()
    assert proposal.settings["ech_power"] == 0 and "largest step" not in str(proposal.warnings)
    run(campaign, onset=2.0)
    after = campaign.propose(CONTEXT)
    assert after.settings["ech_power"] == pytest.approx(2.0, abs=0.21)
    assert after.shots_used == [NEXT, NEXT + 1] and after.changes["ech_power"][0] == 0
    assert "Stable shots: 1 of 1" in campaign.report()
    campaign.record(NEXT + 1, role="optimized", correct=True)
    assert "Stable shots: 1 of 2" in campaign.report()


def test_an_edit_of_a_queued_shot_takes_its_place(campaign):
    campaign.scan({"ech_power": [1.0]})
    campaign.propose()
    campaign.edit({"ech_power": 1.2})
    assert campaign.record(NEXT, onset=3.0).role == "scan" and not campaign.queue


def test_the_queue_refuses_what_cant_be_run_and_can_be_emptied(campaign):
    campaign.set_limits({"ech_center": (0.3, 0.5)})
    with pytest.raises(InputError, match="outside its limit"):
        campaign.scan("ech_center=0.4:0.6:0.1")
    with pytest.raises(InputError, match="Choose from optimized, control"):
        campaign.enqueue("baseline")
    first, *others = campaign.enqueue("control", count=3)
    assert list(campaign.dequeue(first)) == others and campaign.dequeue() == {}
    with pytest.raises(InputError, match="not in the queue"):
        campaign.dequeue(first)
    assert [row.kind for row in campaign.logbook()][-4:] == ["queued", *["retraction"] * 3]


def test_a_run_keeps_its_day_past_midnight_in_its_own_time_zone(campaign, monkeypatch):
    def at(day, hour):
        class Stopped(datetime):
            @classmethod
            def now(cls, zone):
                return datetime(2025, 3, day, hour, tzinfo=UTC)

        for module in (run_days, store):
            monkeypatch.setattr(module, "datetime", Stopped)

    campaign.configure(time_zone="America/Los_Angeles")
    at(5, 7)  # 23:00 on the 4th
    assert campaign.record(NEXT, SETTINGS, onset=3).day == "2025-03-04"
    at(5, 9)
    assert campaign.record(NEXT + 1, source=traced(NEXT + 1, day="2025-03-05")).day == "2025-03-04"
    assert (campaign.status()["run_day"], campaign.shots_left) == ("2025-03-04", 6)
    at(5, 17)  # 09:00
    assert (campaign.status()["run_day"], campaign.shots_left) == ("2025-03-05", 8)
    with pytest.raises(InputError, match="America/Los_Angeles"):
        campaign.configure(time_zone="../Pacific")
