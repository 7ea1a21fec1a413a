"""A researcher's predictor, table and acquisition function in a replay."""

import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from players import Spy

from nextshot import InputError, Model, replay
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.models.fast.model import TYPICAL_SHOT
from nextshot.sim.report import plotted
from nextshot.sim.scoring import grouped

EXAMPLES = Path(__file__).parents[2] / "examples"
DEVICE = """
name = "toy"
time = { step = 0.1, end = 6, horizon = 5 }
event.name = "fault"
signals = {}
settings.coil = { role = "control", unit = "kA", range = [0, 1] }
"""


@pytest.fixture
def log(tmp_path):
    """A table whose shots last longest at a coil current of 0.7, and its device file."""
    coils = [number * 0.618 % 1 for number in range(60)]
    times = [5.5 - 6 * abs(coil - 0.7) for coil in coils]
    rows = {
        "shot": range(1, 61),
        "coil": coils,
        "onset": [time if time < 5 else None for time in times],
        "stable_until": [None if time < 5 else 5 for time in times],
    }
    pd.DataFrame(rows).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "toy.toml").write_text(DEVICE)
    return tmp_path / "log.csv", tmp_path / "toy.toml"


def regrets(result):
    return {row["optimizer"]: row["cumulative_regret"] for row in result.summary()["results"]}


def played(log, optimizers, **options):
    return replay(log[0], None, optimizers, device=log[1], seeds=3, workers=SERIAL, **options)


@pytest.mark.slow
def test_a_predictor_guides_a_replay_that_knows_no_shot(log):
    result = played(log, ["dynamics", "random"], prior="players:knows_the_coil", history=[0])
    regret = regrets(result)
    assert regret["dynamics"]["mean"] < 0.1 * regret["random"]["mean"]
    assert result.about["prior"] == "players:knows_the_coil"


@pytest.mark.slow
def test_a_predictor_guides_simulated_days(virtual_archive):
    options = {"days": 1, "kinds": ["familiar"], "shots": 1, "workers": SERIAL}
    result = replay(virtual_archive, None, "dynamics", prior="players:likes_power", **options)
    assert result.runs[0].turns[0].settings["ech_power"] > 2


def test_the_example_acquisition_function_beats_chance(log, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    regret = regrets(played(log, ["acquisition:Ucb", "random"], rounds=4))
    assert regret["acquisition:Ucb"]["mean"] < 0.3 * regret["random"]["mean"]


def test_the_figures_bands_end_on_the_tables_intervals(log):
    result = played(log, ["random"])
    (row,), ends = result.summary()["results"], plotted(result).groupby("panel").last()
    regret, stable = ends.loc[["cumulative_regret", "stable_percent"], ["y", "low", "high"]].values
    assert regret == pytest.approx(list(row["cumulative_regret"].values()))
    assert stable / 100 == pytest.approx(list(row["stable_rate"].values()))


@pytest.mark.slow
def test_the_example_goes_from_a_table_to_a_figure(log, tmp_path, monkeypatch):
    words = [log[0], tmp_path / "regret.png", "--device", log[1], "--seeds", 2]
    monkeypatch.setattr(sys, "argv", ["kernels.py", *map(str, words)])
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    made = runpy.run_path(str(EXAMPLES / "kernels.py"), run_name="__main__")
    assert [line.get_label() for line in made["axes"].lines] == list(
        grouped(made["result"].runs, "kernel")
    )
    assert "table's 95% intervals" in made["axes"].get_title()
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("first_shot", [1, 300_000])
def test_a_table_is_replayed_with_a_model(virtual_archive, tiny_model, tmp_path, first_shot):
    rows = [
        {"shot": first_shot + k, "onset": i.onset, "stable_until": i.stable_until, **i.settings}
        for k, i in enumerate(virtual_archive.infos[:40])
    ]
    pd.DataFrame(rows).to_csv(table := tmp_path / "log.csv", index=False)
    Spy.made.clear()
    result = replay(table, tiny_model, "players:Spy", seeds=1, workers=SERIAL)
    (spy,) = Spy.made
    assert spy.scenario.model.digest == tiny_model.digest
    assert result.about["reference"] in tiny_model.trained_on
    assert (result.about["history"], result.about["pool"]) == (20, 20)

    older = shutil.copytree(tiny_model.folder, tmp_path / "older")
    (older / TYPICAL_SHOT).unlink()
    with pytest.raises(InputError, match="Train it again"):
        replay(table, Model.load(older))
