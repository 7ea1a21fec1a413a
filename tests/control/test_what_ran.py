"""Corners of the queue and of goals, in which a wrong shot ran or a wrong thing was said."""

import pytest
from campaigns import CONTEXT, DEVICE, END, NEXT, SETTINGS, new_campaign

from nextshot import Archive, Campaign, InputError
from nextshot.control.log import folder
from nextshot.data_pipeline.shot import Shot, ShotInfo


@pytest.fixture
def campaign(tmp_path):
    return new_campaign(tmp_path)


def test_a_control_does_not_copy_a_rejected_proposal(campaign):
    campaign.record(NEXT, SETTINGS | {"beta_n": 3.1}, stable_until=END)
    campaign.reject(campaign.propose({"beta_n": 3.3}))
    (control,) = campaign.enqueue("control").values()
    assert control.settings["beta_n"] == 3.1


def test_a_reference_outside_a_limit_is_not_queued(campaign):
    campaign.set_limits({"ech_center": (0.3, 0.4)})
    with pytest.raises(InputError, match="outside its limit"):
        campaign.enqueue("reference")


def test_a_later_limit_on_the_target_names_the_entry_that_it_blocks(campaign):
    (entry,) = campaign.enqueue("optimized", {"beta_n": 3.3})
    campaign.set_limits({"beta_n": (2.5, 3.1)})
    with pytest.raises(InputError, match=f"Entry {entry} of the queue, an optimized shot"):
        campaign.propose()


def test_a_goal_is_not_given_up_unsaid_when_only_an_interval_falls_short(campaign):
    campaign.configure(require=["wmhd >= 1.0"], minimize="ech_power")
    campaign.record(NEXT, SETTINGS, stable_until=END, measured={"wmhd": 1.02})
    assert "the goal is set aside" in " ".join(campaign.propose(CONTEXT).warnings)


def test_a_goal_says_how_many_of_the_archive_s_shots_it_learned_from(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "MEASURED_SHOTS", 5)
    (archive := Archive.create(tmp_path / "a", DEVICE)).add(
        Shot(
            ShotInfo(shot=number, settings=SETTINGS, stable_until=END, start=1.5, end=END),
            {"wmhd": (1 + number / 100 + 0 * DEVICE.times).astype("float32")},
        )
        for number in range(1, 9)
    )
    campaign = Campaign.create(tmp_path / "c", archive, heating_window=(1.2, END), maximize="wmhd")
    value = campaign.propose(CONTEXT).outlook.value
    assert value.mean == pytest.approx(1.06, abs=0.005)
    assert "measured shots used: 5" in value.describe(DEVICE, "wmhd")
