import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from native_layouts import (
    DEVICE,
    long_frame,
    with_gaps,
    write_data_fetching,
    write_disruption_py,
    write_shot_table,
)

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest import pipeline
from nextshot.data_pipeline.ingest.pipeline import fetch_shot, ingest
from nextshot.data_pipeline.parallel import SERIAL, Workers

ROOT = Path(__file__).parents[2]
PUBLIC = ROOT.parent / "shared" / "data"
needs_public_data = pytest.mark.skipif(not PUBLIC.is_dir(), reason=f"{PUBLIC} is absent")


@pytest.fixture(scope="module")
def shots(virtual_archive):
    return [with_gaps(shot, seed=0) for shot in virtual_archive.read(range(199000, 199040))]


def write_long(path, shots):
    frame = long_frame(shots)
    for name in ("ech_center", "ech_width"):
        frame[name] = frame["shot"].map({s.info.shot: s.info.settings.get(name) for s in shots})
    frame.to_csv(path, index=False)
    return path


def stored(folder):
    return {shot.info.shot: shot for shot in Archive.open(folder).read()}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "write", "layout"),
    [
        ("a.h5", write_data_fetching, "data-fetching"),
        ("a.h5", lambda path, shots: write_data_fetching(path, shots, 25), "data-fetching"),
        ("a.nc", write_disruption_py, "disruption-py"),
        ("a.csv", write_disruption_py, "disruption-py"),
        ("a.csv", write_long, "long table"),
        ("a.csv", write_shot_table, "shot table"),
        ("a.xlsx", write_shot_table, "shot table"),
    ],
)
def test_shots_come_back_from_each_layout_and_again_changes_nothing(
    tmp_path, shots, name, write, layout
):
    shots = shots[::3]
    path = write(tmp_path / name, shots)
    assert ingest(tmp_path / "A", [path]).sources[0]["layout"] == layout
    back = stored(tmp_path / "A")
    assert {shot.info.outcome for shot in shots} == {"event", "stable"}
    for shot in shots:
        info, again = shot.info, back[shot.info.shot].info
        assert again.outcome == info.outcome
        assert again.survived == pytest.approx(info.survived, abs=0.06)
        if layout == "disruption-py":  # it holds no aim, and beta_n only as achieved
            assert again.settings.keys() == {"beta_n", "ech_power"}
            assert again.settings["ech_power"] == pytest.approx(
                info.settings["ech_power"], abs=0.01
            )
            assert again.settings["beta_n"] == pytest.approx(info.settings["beta_n"], rel=0.05)
        else:
            assert again.settings == pytest.approx(info.settings, abs=0.002)
    before = contents(tmp_path / "A")
    assert ingest(tmp_path / "A", [path]).summary()["unchanged"] == len(shots)
    assert contents(tmp_path / "A") == before


@pytest.mark.parametrize(
    ("name", "write"), [("a.h5", write_data_fetching), ("a.nc", write_disruption_py)]
)
@pytest.mark.slow
def test_shots_with_gaps_and_absent_signals_train(tmp_path, shots, name, write, monkeypatch):
    from nextshot.models.fast.network import PRESETS
    from nextshot.models.training.pipeline import train

    monkeypatch.setitem(PRESETS, "tiny", replace(PRESETS["tiny"], min_updates=1, hazard_updates=8))
    labels = write_shot_table(tmp_path / "settings.csv", shots, outcomes=False)
    report = ingest(tmp_path / "A", [write(tmp_path / name, shots)], labels=labels).summary()
    with_rotation = sum("rotation" in shot.signals for shot in shots) if name == "a.h5" else 0
    assert report["coverage"]["rotation"]["shots"] == with_rotation <= 0.8 * len(shots)
    model = train(Archive.open(tmp_path / "A"), tmp_path / "M", preset="tiny", workers=SERIAL)
    assert len(model.trained_on) == 40
    assert all(weights.isfinite().all() for weights in model.parameters())


def test_a_file_for_each_shot_is_stored_in_one_write(tmp_path, shots, monkeypatch):
    ingest(tmp_path / "whole", write_data_fetching(tmp_path / "all.h5", shots[:4]))
    (tmp_path / "files").mkdir()
    for shot in shots[:4]:
        write_data_fetching(tmp_path / "files" / f"{shot.info.shot}.h5", [shot])
    writes, add = [], Archive.add
    monkeypatch.setattr(Archive, "add", lambda self, new: writes.append(len(new)) or add(self, new))
    report = ingest(tmp_path / "parts", [tmp_path / "files", tmp_path / "files"])
    assert (writes, report.summary()["added"]) == ([4], 4)
    for number, shot in stored(tmp_path / "whole").items():
        assert stored(tmp_path / "parts")[number].info.settings == shot.info.settings


def test_later_sources_and_labels_add_to_a_shot_and_lose_nothing(tmp_path, shots):
    shot = next(shot for shot in shots if shot.info.settings["ech_power"] > 0)
    number, folder = shot.info.shot, tmp_path / "A"
    ingest(folder, [write_data_fetching(tmp_path / "a.h5", [shot])])
    (tmp_path / "labels.csv").write_text(f"shot,onset\n{number},1.9\n5,2\n")
    assert ingest(folder, [], labels=tmp_path / "labels.csv").kept == [number]
    ingest(folder, [write_disruption_py(tmp_path / "a.csv", [shot])])
    merged = stored(folder)[number]
    assert (merged.info.onset, merged.info.launch) == (1.9, "co")
    assert merged.info.settings == pytest.approx(shot.info.settings, abs=0.002)
    assert merged.info.provenance["te"].startswith("a.h5")
    assert merged.info.provenance["ip"].startswith("a.csv")


def test_two_ingests_of_labels_at_once_lose_neither(tmp_path, monkeypatch):
    for name, text in {"a": "beta_n\n1,3", "b": "onset\n1,2.5", "c": "ech_power\n1,2"}.items():
        (tmp_path / f"{name}.csv").write_text(f"shot,{text}\n")
    ingest(tmp_path / "A", tmp_path / "a.csv")
    both_have_read, add = threading.Barrier(2), Archive.add

    def add_late(self, new):
        with suppress(threading.BrokenBarrierError):
            both_have_read.wait(0.5)
        add(self, new)

    monkeypatch.setattr(Archive, "add", add_late)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: ingest(tmp_path / "A", [], labels=tmp_path / f"{n}.csv"), "bc"))
    info = stored(tmp_path / "A")[1].info
    assert (info.onset, info.settings) == (2.5, {"beta_n": 3, "ech_power": 2})


def test_what_a_killed_first_ingest_leaves_does_not_block_the_next(tmp_path):
    (tmp_path / "A").mkdir()
    for name in (".partial-0123abcd-archive.json", pipeline.LOCK):
        (tmp_path / "A" / name).touch()
    (tmp_path / "a.csv").write_text("shot,onset\n1,2.5\n")
    assert ingest(tmp_path / "A", tmp_path / "a.csv").kept == [1]


def test_an_archive_is_labelled_anew_by_another_rule(tmp_path, virtual_archive):
    (tmp_path / "site.toml").write_text('extends = "DIII-D"\nevent.rule.threshold = 1500')
    deaf, some = load_device(tmp_path / "site.toml"), range(199000, 199010)
    report = ingest(tmp_path / "A", [virtual_archive.folder], device=deaf, shots=some)
    assert (len(report.kept), report.summary()["outcomes"]["event"]) == (10, 0)
    assert Archive.open(tmp_path / "A").simulated
    with pytest.raises(InputError, match="differs from theirs in: event"):
        ingest(tmp_path / "A", [virtual_archive.folder], device=DEVICE)


@pytest.mark.slow
def test_processes_give_the_serial_result(tmp_path, shots, monkeypatch):
    monkeypatch.setattr(pipeline, "FILE_BATCH", 3)
    path = write_data_fetching(tmp_path / "a.h5", shots[:10])
    ingest(tmp_path / "A", [path], workers=Workers(processes=2))
    assert ingest(tmp_path / "A", [path], workers=SERIAL).summary()["unchanged"] == 10


def test_a_bad_file_in_a_folder_stops_nothing(tmp_path, shots):
    (tmp_path / "in").mkdir()
    write_data_fetching(tmp_path / "in" / "b.h5", shots[:2])
    (tmp_path / "in" / "a.h5").touch()
    report = ingest(tmp_path / "A", [tmp_path / "in"], shots=[199001, 7])
    assert (report.kept, report.skipped) == ([199001], {7: "it is in no source"})
    assert "a.h5 is empty" in report.notes[0]
    assert fetch_shot(tmp_path / "in", DEVICE, 199001).info.shot == 199001


def test_fetching_says_what_is_missing_and_what_a_file_holds(tmp_path, shots):
    path = write_data_fetching(tmp_path / "a.h5", shots[:1])
    assert fetch_shot(path, DEVICE, 199000).info.flags[-1] == "missing: rotation"
    with pytest.raises(InputError, match=r"no shot 7\. It holds 199000"):
        fetch_shot(path, DEVICE, 7)


@needs_public_data
def test_hbt_ep(tmp_path):
    labels, device = PUBLIC / "hbtep" / "shots.csv", load_device(ROOT / "examples" / "hbt-ep.toml")
    ingest(tmp_path / "A", [PUBLIC / "hbtep" / "traces.csv"], device=device, labels=labels)
    infos, table = Archive.open(tmp_path / "A").infos, pd.read_csv(labels)
    found = [(i.shot, i.settings["oh"], i.settings["vf"], i.onset) for i in infos]
    np.testing.assert_allclose(found, table.sort_values("shot"))
    assert all(0 <= info.end - info.onset < 50e-6 for info in infos)


@needs_public_data
def test_c_mod(tmp_path):
    path, device = PUBLIC / "cmod" / "traces.csv", load_device(ROOT / "examples" / "c-mod.toml")
    outcomes = ingest(tmp_path / "A", [path], device=device).summary()["outcomes"]
    assert outcomes == {"event": 45, "stable": 55, "unresolved": 0}
    back = stored(tmp_path / "A")
    for number, rows in pd.read_csv(path).groupby("shot"):
        assert back[number].info.survived == pytest.approx(rows["time"].max(), abs=1e-3)
        assert np.nanmin(back[number].signals["kappa"]) >= 0.8


@needs_public_data
def test_published_intervals_give_each_shot_s_first_onset(tmp_path):
    path = PUBLIC / "diii-d-labels" / "intervals.csv"
    ingest(tmp_path / "A", [path])
    onsets = {info.shot: 1e3 * info.onset for info in Archive.open(tmp_path / "A").infos}
    assert onsets == pytest.approx(pd.read_csv(path).groupby("shot")["t_start"].min().to_dict())
