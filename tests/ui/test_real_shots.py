"""The whole loop on measured shots, which are not distributed with nextshot."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


def nextshot(folder, *arguments):
    command = [sys.executable, "-m", "nextshot.ui", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def reported(folder, *arguments):
    done = nextshot(folder, *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_hbt_ep_from_ingest_to_replay(tmp_path):
    source = [DATA / "hbtep/traces.csv", "--labels", DATA / "hbtep/shots.csv"]
    reported(tmp_path, "ingest", "A", *source, "--device", ROOT / "examples/hbt-ep.toml")
    card = reported(
        tmp_path, "train", "A", "M", "--until", 102954, "--preset", "tiny", "--processes", 1
    )
    assert card["rollouts"]["ip"]["model"] < card["rollouts"]["ip"]["persistence"]
    # This reference disrupted at 4 ms, long before the horizon.
    reported(tmp_path, "init", "C", "--archive", "A", "--model", "M", "--reference", 99911)
    proposal = reported(tmp_path, "propose", "C")
    assert proposal["controls"].keys() == {"oh", "vf"}
    assert 0.005 < proposal["forecast"]["median_onset"] < 0.0085
    reported(tmp_path, "record", "C", 104100, "--onset", 0.007)
    assert [row["onset"] for row in reported(tmp_path, "shots", "C")] == [0.007]
    replay = ["replay", "A", "--model", "M", "--seeds", 2, "--rounds", 4, "--processes", 1]
    assert reported(tmp_path, *replay, "--optimizer", "nextshot", "--optimizer", "plain")


def test_c_mod_trains_and_has_nothing_to_control(tmp_path):
    source = [DATA / "cmod/traces.csv", "--device", ROOT / "examples/c-mod.toml"]
    reported(tmp_path, "ingest", "A", *source)
    card = reported(tmp_path, "train", "A", "M", "--preset", "tiny", "--processes", 1)
    assert 0 < card["hazard"]["measured"]["concordance"] <= 1
    refused = nextshot(tmp_path, "init", "C", "--archive", "A", "--model", "M")
    assert refused.returncode == 2
    assert "nothing to control" in refused.stderr
