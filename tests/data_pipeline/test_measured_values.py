"""What a table's row says reaches a campaign, and the archive after it."""

import pytest

from nextshot import Archive, Campaign, ingest

RIG = """name = "Rig"
time = { step = 0.01, end = 1, horizon = 1 }
event.name = "trip"
settings.a = { role = "control", unit = "1", range = [0, 1] }
signals.y = { role = "state", unit = "kJ" }
"""


@pytest.fixture
def campaign(tmp_path):
    (tmp_path / "rig.toml").write_text(RIG)
    (tmp_path / "old.csv").write_text("shot,a,stable_until\n1,0.2,1\n2,0.8,1\n")
    ingest(tmp_path / "A", tmp_path / "old.csv", device=tmp_path / "rig.toml")
    return Campaign.create(tmp_path / "C", archive=tmp_path / "A", time_zone="America/Los_Angeles")


def test_a_row_gives_its_measured_values_and_its_day_in_the_campaign_s_zone(tmp_path, campaign):
    (tmp_path / "new.csv").write_text(
        "shot,date,a,stable_until,y (J)\n3,2025-03-05T00:20Z,0.5,1,900"
    )
    record = campaign.record(3, source=tmp_path / "new.csv")
    assert (record.measured, record.day) == ({"y": 0.9}, "2025-03-04")
    assert record.describe(campaign.device).endswith("from a table")


def test_a_typed_value_reaches_the_next_campaign_s_goal(tmp_path, campaign):
    campaign.record(3, {"a": 0.5}, stable_until=1, measured={"y": 3})
    ingest(tmp_path / "A", campaign.folder)
    assert Archive.open(tmp_path / "A").shot(3).info.measured == {"y": 3}
    later = Campaign.create(tmp_path / "D", archive=tmp_path / "A", maximize="y")
    assert later.propose({}).outlook.value.mean == pytest.approx(3, abs=0.1)
