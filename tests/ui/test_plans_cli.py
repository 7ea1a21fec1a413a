import json

import numpy as np
import pytest
from typer.testing import CliRunner

from nextshot.data_pipeline.errors import InputError
from nextshot.ui.cli import app


def run(command, campaign, *arguments):
    line = [command, str(campaign.folder), *map(str, arguments)]
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_a_gyrotron_change_stops_the_export_until_there_is_a_new_proposal(campaign, tmp_path):
    target = tmp_path / "target.txt"
    campaign.propose({"beta_n": 3.2})
    assert "stale" in run("gyrotron", campaign, "g9", "--out").stderr
    with pytest.raises(InputError, match=r"stale.*G9 is out"):
        run("export", campaign, target, "--practice")
    revision = campaign.revision
    with pytest.raises(InputError, match="--practice"):
        run("export", campaign, target, "--set", "beta_n=3.2")
    assert not target.exists()
    assert campaign.revision == revision

    result = run("export", campaign, target, "--practice", "--set", "beta_n=3.2", "--json")
    assert json.loads(result.stdout)["written"] == [str(target), f"{target}.sidecar.json"]
    sidecar = json.loads((tmp_path / "target.txt.sidecar.json").read_text())
    assert sidecar["hardware_faults"] == ["G9 is out"]
    assert sidecar["settings"] == campaign.proposal.settings


def test_own_controls_are_exported_as_typed(campaign, tmp_path):
    own = ["beta_n=3", "ech_center=0.4", "ech_width=0.1", "ech_power=2"]
    options = ["--format", "plain", "--practice", *(f"--set={pair}" for pair in own)]
    assert "illustrative" in run("export", campaign, tmp_path / "own.txt", *options).stderr
    profile = np.loadtxt(tmp_path / "own.txt")
    assert profile.argmax() == 40
    assert profile[50] / profile[40] == pytest.approx(np.exp(-0.5))


def test_the_file_s_ending_picks_the_format_and_a_spent_proposal_goes_unmentioned(
    campaign, tmp_path
):
    proposal = campaign.propose({"beta_n": 3.2})
    run("export", campaign, tmp_path / "plan.csv")
    assert "beta_n_target" in (tmp_path / "plan.csv").read_text()
    campaign.record(proposal.shot, onset=2.8)
    assert "stale" not in run("gyrotron", campaign, "G9", "--out").stderr


def test_gyrotron_faults_add_up_and_can_be_cleared(campaign):
    def g4(*options):
        row = json.loads(run("gyrotron", campaign, *options, "--json").stdout)[0]
        return row["out"], row["power"], row["stuck"]

    assert g4("G4", "--out", "--power", 0.3) == (True, 0.3, None)
    assert g4("G4", "--back", "--stuck", 110) == (False, 0.3, 110)
    assert g4() == (False, 0.3, 110)
    assert g4("G4", "--restore") == (False, 0.55, None)
    for arguments in (["G4"], ["--out"], ["G4", "--out", "--back"]):
        with pytest.raises(InputError):
            g4(*arguments)


def test_limits_are_merged_and_removed_and_an_unreachable_one_is_refused(campaign):
    run("limit", campaign, "ech_power=0:2", "ech_center=0.3:0.5")
    result = run("limit", campaign, "ech_width=0.04:0.04", "--remove", "ech_center", "--json")
    assert json.loads(result.stdout) == {"ech_power": [0, 2], "ech_width": [0.04, 0.04]}
    with pytest.raises(InputError, match="reach only"):
        run("limit", campaign, "ech_center=0.75:0.8")
    assert campaign.propose({"beta_n": 3.2}).controls["ech_width"] == 0.04
