"""Made-up logs of other machines, from the files to a proposal with no file edited."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from nextshot import Archive, Campaign, InputError, draft_device, ingest
from nextshot.data_pipeline.device import load_device
from nextshot.ui.cli import app

OWN_MACHINE = Path(__file__).parents[3] / "shared" / "inputs" / "own-machine"


def archive_of(tmp_path, *files):
    printed = CliRunner().invoke(
        app, ["device", "--from", *map(str, files)], catch_exceptions=False
    )
    (tmp_path / "draft.toml").write_text(printed.stdout, "utf-8")
    assert not ingest(tmp_path / "A", files, device=tmp_path / "draft.toml").skipped
    return Archive.open(tmp_path / "A")


def proposed(tmp_path, **goal):
    return Campaign.create(tmp_path / "C", archive=tmp_path / "A", **goal).propose({}).settings


@pytest.mark.skipif(not OWN_MACHINE.is_dir(), reason=f"{OWN_MACHINE} is absent")
def test_a_workbook_with_a_file_of_traces_for_each_shot(tmp_path):
    archive = archive_of(tmp_path, OWN_MACHINE / "logbook.xlsx", OWN_MACHINE / "traces")
    first, stable = archive.shot(31200).info, archive.shot(31205).info
    assert first.settings == {"ne": 1.84, "p_ecrh": 0, "mirror_angle": 7.8}
    assert (first.onset, first.day, stable.stable_until) == (0.119, "2025-03-13", 0.3)
    assert 1 < proposed(tmp_path)["mirror_angle"] < 6


def test_a_german_log_with_a_verdict_and_a_duration(tmp_path):
    rng = np.random.default_rng(0)
    gas, coil = rng.uniform(2, 12, 70).round(1), rng.uniform(0.5, 3, 70).round(2)
    lived = rng.exponential(400 * np.exp(-(((gas - 9) / 2) ** 2)) + 8).round(1) + 5
    verdict = np.where(lived >= 80, "OK", np.where(coil > 2.2, "locked", "Disrupted"))
    columns = {"Run": range(701, 771), "Result": verdict, "Gas puff [ms]": gas, "Coil_kA": coil}
    columns |= {"Gas": rng.choice(["H", "He"], 70), "Duration [ms]": lived.clip(max=80)}
    text = pd.DataFrame(columns).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "log.csv").write_text(f"Messreihe März\n\n{text}", "cp1252")
    archive = archive_of(tmp_path, tmp_path / "log.csv")
    names = {"OK": None, "locked": "locked", "Disrupted": "disrupted"}
    ends = [info.ended(archive.device) for info in archive.infos]
    assert [end.ending for end in ends] == [names[word] for word in verdict]
    assert [end.time for end in ends] == pytest.approx(lived.clip(max=80) / 1e3)
    assert archive.device.time.horizon == 0.08
    assert "Gas is left out: categorical" in (tmp_path / "draft.toml").read_text()
    assert 7 < proposed(tmp_path)["gas_puff"] < 11


def test_evenly_spread_values_get_no_log_scale_for_one_near_zero(tmp_path):
    gas = np.linspace(0.002, 1, 30)
    columns = {"shot": range(1, 31), "gas (Pa)": gas, "Stored energy (J)": 5 + np.sin(3 * gas)}
    pd.DataFrame(columns).to_csv(tmp_path / "scan.csv", index=False)
    assert archive_of(tmp_path, tmp_path / "scan.csv").device.settings["gas"].scale == "linear"


def test_an_optimization_log_with_no_outcome_and_no_shot_heading(tmp_path):
    rng = np.random.default_rng(1)
    bias, pressure = rng.uniform(-100, 100, 40).round(), 10 ** rng.uniform(-5, -2, 40)
    energy = 50 - ((bias - 40) / 20) ** 2 - 3 * (np.log10(pressure) + 3) ** 2
    columns = {"#": range(1, 41), "Bias / V": bias, "Fill (mbar)": pressure}
    columns["Stored energy (J)"] = np.where(np.arange(40) == 3, -999, energy)
    pd.DataFrame(columns).to_excel(tmp_path / "scan.xlsx", index=False)
    archive = archive_of(tmp_path, tmp_path / "scan.xlsx")
    assert archive.device.settings["fill"].scale == "log"
    assert archive.infos[0].measured == {"stored_energy": pytest.approx(energy[0])}
    assert archive.infos[3].measured == {}
    best = proposed(tmp_path, maximize="stored_energy")
    assert 15 < best["bias"] < 65
    assert 2e-4 < best["fill"] < 5e-3


def test_traces_alone_give_the_settings_and_a_rule(tmp_path):
    rng, times = np.random.default_rng(2), np.arange(0, 2000, 10)
    powers, onsets = rng.uniform(0.5, 2, 12).round(2), np.tile([800, 9000], 6)
    frames = [
        pd.DataFrame({"pulse": 100 + n, "t_ms": times, "nbi_MW": power * (times > 200)}).assign(
            n1_G=rng.uniform(0, 1, 200) + 20 * (times >= onset)
        )
        for n, (power, onset) in enumerate(zip(powers, onsets, strict=True))
    ]
    pd.concat(frames).to_parquet(tmp_path / "all.parquet", index=False)
    infos = archive_of(tmp_path, tmp_path / "all.parquet").infos
    assert [info.settings["nbi"] for info in infos] == pytest.approx(powers)
    assert [info.onset for info in infos] == [pytest.approx(0.8, abs=0.011), None] * 6


def test_a_lost_current_is_the_event_of_traces_that_show_no_other(tmp_path):
    (folder := tmp_path / "shots").mkdir()
    times = np.arange(0, 60, 0.1)
    for shot, lost in enumerate((60, 20, 60, 30), 1):
        current = np.interp(times, [0, 5, 45, 55], [0, 50, 50, 0]) * (times <= lost)
        columns = {"Time [ms]": times, "Ip [kA]": current, "Gas valve [V]": shot * (times > 1)}
        pd.DataFrame(columns).to_csv(folder / f"shot_{shot}.txt", sep="\t", index=False)
    archive = archive_of(tmp_path, folder)
    onsets = [None, pytest.approx(0.02, abs=5e-4), None, pytest.approx(0.03, abs=5e-4)]
    assert [info.onset for info in archive.infos] == onsets
    assert archive.infos[0].is_stable(archive.device, archive.device.time.horizon)


@pytest.mark.parametrize(
    ("heading", "torn", "whole"),
    [
        ("Disruption time (ms)", "120", ""),
        ("t_lock_ms", "120", "-1"),
        ("Mode onset [s]", "0.12", "no mode"),
        ("onset", "120", "9999"),
        ("Disrupted?", "yes", "no"),
        ("Success", "0", "1"),
        ("Disrupted", "x", ""),
        ("Outcome", "VDE", "ramp-down"),
        ("Abbruch (ms)", "120", "keine"),
        ("NTM?,NTM time (s)", "yes,1.2", "no,"),
        ("Status,t_lock (ms),t_disr (ms)", "disrupted,,120", "good,,"),
        ("t_disrupt,t_end", "1.2,1.2", ",8"),
    ],
)
def test_each_way_of_writing_an_outcome(tmp_path, heading, torn, whole):
    rows = [f"{n},10:4{n},{n}.5,{whole if n % 2 else torn}\n" for n in range(1, 7)]
    (tmp_path / "a.csv").write_text("".join([f"Shot,Time,Gas,{heading}\n", *rows]))
    archive = archive_of(tmp_path, tmp_path / "a.csv")
    assert list(archive.device.settings) == ["gas"]
    stable = [info.is_stable(archive.device, archive.device.time.horizon) for info in archive.infos]
    assert stable == [True, False] * 3


def test_ingest_offers_a_draft_for_columns_that_are_not_diii_d_s(tmp_path):
    (tmp_path / "a.csv").write_text("shot,gas_puff,coil,onset\n1,2,3,0.5\n2,3,4,0.6\n")
    with pytest.raises(InputError, match=r"not DIII-D's.*draft_device"):
        ingest(tmp_path / "A", tmp_path / "a.csv")
    assert not (tmp_path / "A").exists()
    assert ingest(tmp_path / "A", tmp_path / "a.csv", device="DIII-D").kept == [1, 2]


def test_any_heading_stays_text_in_the_draft(tmp_path):
    (tmp_path / "a.csv").write_text(
        'shot,"a ""b""\n= \\c",δ,info,2nd,y\n1,2,3,4,5,6\n2,3,4,5,6,7\n'
    )
    assert len(tomllib.loads(draft_device(tmp_path / "a.csv"))["settings"]) == 4
    assert list(archive_of(tmp_path, tmp_path / "a.csv").infos[0].settings.values()) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("content", "name"),
    [(b"MATLAB 5.0 MAT-file", "MATLAB"), (b'[{"shot": 1}]', "JSON"), (b"\x93NUMPY\x01", "NumPy")],
)
def test_another_format_is_refused_by_its_name(tmp_path, content, name):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*not supported"):
        draft_device(tmp_path / "a")


@pytest.mark.parametrize("keys", ['choices = ["H", "D"]', 'range = ["H", "D"]'])
def test_a_categorical_setting_is_refused_by_that_name(tmp_path, keys):
    (tmp_path / "a.toml").write_text(f'extends = "DIII-D"\n[settings.fuel]\n{keys}')
    with pytest.raises(InputError, match="categorical settings are not supported"):
        load_device(tmp_path / "a.toml")
