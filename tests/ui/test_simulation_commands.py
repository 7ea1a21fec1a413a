import json
import re

import pytest
from typer.testing import CliRunner

from nextshot import Campaign
from nextshot.data_pipeline.errors import InputError
from nextshot.sim.practice import fire_practice_shot, is_practice, start_practice
from nextshot.ui.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_simulate_then_replay(tmp_path):
    made = json.loads(run("simulate", tmp_path / "archive", "--shots", 70, "--json"))
    assert sum(row["shots"] for row in made["scenarios"]) == 70
    options = ["--optimizer", "random", "--seeds", 2, "--processes", 1, "--out", tmp_path / "out"]
    result = json.loads(run("replay", tmp_path / "archive", *options, "--json"))
    assert result["simulated"] and [row["runs"] for row in result["results"]] == [2]
    kinds = sorted(path.suffix for path in (tmp_path / "out").iterdir())
    assert kinds == [".csv", ".html", ".json", ".png", ".svg"]


@pytest.mark.parametrize("options", [["--kind", "rare"], ["--days", 2, "--seeds", 3]])
def test_options_of_the_other_replay_are_refused(tmp_path, options):
    with pytest.raises(InputError, match="--days"):
        run("replay", tmp_path, *options)


@pytest.mark.slow
def test_the_demo_replaces_an_earlier_one_and_can_be_carried_on(tmp_path):
    (tmp_path / "campaign").mkdir()
    (tmp_path / "SIMULATED.txt").touch()
    printed = run("demo", tmp_path, "--quick", "--processes", 1)
    campaign = Campaign.open(tmp_path / "campaign")
    assert len(campaign.shots) == 8
    assert f"{campaign.proposal.forecast.p_stable:.0%}" in printed
    assert str(tmp_path / "replay" / "replay.png") in printed
    stable = sum(shot.outcome == "stable" for shot in campaign.shots)
    assert re.search(
        rf"nextshot +{stable} of 8 .*textbook .*operators' habits .*median", printed, re.S
    )
    assert is_practice(campaign)
    shot = fire_practice_shot(start_practice(tmp_path))
    assert shot.info.shot == campaign.next_shot
    assert shot.info.settings == pytest.approx(campaign.proposal.settings, rel=0.15)


def test_the_demo_leaves_another_folder_alone(tmp_path):
    (tmp_path / "archive").mkdir()
    with pytest.raises(InputError, match="other than a demo"):
        run("demo", tmp_path)
    assert (tmp_path / "archive").exists()
