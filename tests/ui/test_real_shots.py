"""The whole loop on measured shots, which are not distributed with nextshot."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nextshot.ui.cli import app, main

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reported(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_hbt_ep_from_ingest_to_replay():
    source = [DATA / "hbtep/traces.csv", "--labels", DATA / "hbtep/shots.csv"]
    reported("ingest", "A", *source, "--device", ROOT / "examples/hbt-ep.toml")
    card = reported("train", "A", "M", "--until", 102954, "--preset", "tiny", "--processes", 1)
    assert card["rollouts"]["ip"]["model"] < card["rollouts"]["ip"]["persistence"]
    # This reference disrupted at 4 ms, long before the horizon.
    reported("init", "C", "--archive", "A", "--model", "M", "--reference", 99911)
    proposal = reported("propose", "C")
    assert proposal["controls"].keys() == {"oh", "vf"}
    assert 0.005 < proposal["forecast"]["median_onset"] < 0.0085
    reported("record", "C", 104100, "--onset", 0.007)
    assert [row["onset"] for row in reported("shots", "C")] == [0.007]
    replay = ["replay", "A", "--model", "M", "--seeds", 2, "--rounds", 4, "--processes", 1]
    assert reported(*replay, "--optimizer", "nextshot", "--optimizer", "plain")


@pytest.mark.slow
def test_c_mod_trains_and_has_nothing_to_control(monkeypatch, capsys):
    source = [DATA / "cmod/traces.csv", "--device", ROOT / "examples/c-mod.toml"]
    reported("ingest", "A", *source)
    card = reported("train", "A", "M", "--preset", "tiny", "--processes", 1)
    assert 0 < card["hazard"]["measured"]["concordance"] <= 1
    assert reported("check", "A", "--out", "check.html")["controls"] == {}
    monkeypatch.setattr("sys.argv", ["nextshot", "init", "C", "--archive", "A", "--model", "M"])
    with pytest.raises(SystemExit) as refused:
        main()
    assert refused.value.code == 2
    assert "nothing to control" in capsys.readouterr().err
