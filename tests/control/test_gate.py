"""No wrong plan is accepted or leaves as a file, and no file leaves without its entry."""

import hashlib
import json
import sqlite3
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from campaigns import (
    CONTEXT,
    DEVICE,
    END,
    NEXT,
    REFERENCE,
    SETTINGS,
    shared_archive,
    traced,
)
from starlette.testclient import TestClient

from nextshot import Archive, Campaign, InputError, LogError, NextshotError, ingest
from nextshot.control.campaign.proposing import Proposer
from nextshot.control.export import files, sheet
from nextshot.control.log import store
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts
from nextshot.ui.service import create_service


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def test_a_plan_that_was_accepted_and_went_stale_is_not_accepted_again(campaign, proposal):
    campaign.accept(proposal)
    campaign.set_gyrotron("G4", out=True)
    with pytest.raises(InputError, match=r"stale.*G4 is out"):
        campaign.accept()


@pytest.mark.parametrize("way", ["edit", "repeat", "export"])
def test_a_plan_that_races_a_gyrotron_change_is_refused(campaign, out, monkeypatch, way):
    campaign.record(NEXT, SETTINGS, onset=2.5)
    propose = Proposer.propose

    def propose_while_g4_fails(*arguments):
        made = propose(*arguments)
        Campaign.open(campaign.folder).set_gyrotron("G4", out=True)
        return made

    monkeypatch.setattr(Proposer, "propose", propose_while_g4_fails)
    arguments = {"edit": {"settings": SETTINGS}, "export": {"out": out, "settings": SETTINGS}}
    with pytest.raises(InputError, match=r"stale.*G4 is out"):
        getattr(campaign, way)(**arguments.get(way, {}))
    assert (campaign.proposals, list(out.iterdir())) == ([], [])


@pytest.mark.parametrize(("owner", "step"), [(files, "render"), (Path, "replace")])
def test_no_change_comes_between_the_check_and_the_file(campaign, out, monkeypatch, owner, step):
    proposal, colleague = campaign.edit(SETTINGS), Campaign.open(campaign.folder)
    original, tries = getattr(owner, step), []

    def with_a_colleague(*arguments, **options):
        with pytest.raises(LogError, match="locked"):
            colleague.set_gyrotron("G4", out=True)
        tries.append(step)
        return original(*arguments, **options)

    monkeypatch.setattr(store, "LOCK_WAIT_S", 0.01)
    monkeypatch.setattr(owner, step, with_a_colleague)
    campaign.export(out / "plan.csv")
    assert tries and not proposal.stale
    colleague.set_gyrotron("G4", out=True)


def test_an_export_that_cannot_be_logged_leaves_the_earlier_files(campaign, out, monkeypatch):
    campaign.export(out / "plan.csv", settings=SETTINGS)
    campaign.propose(CONTEXT)
    before, connect = {path: path.read_bytes() for path in out.iterdir()}, sqlite3.connect
    with monkeypatch.context() as patch:  # permissions would not stop root
        patch.setattr(sqlite3, "connect", lambda at, **o: connect(at[:-2] + "ro", **o))
        with pytest.raises(LogError, match="write access"):
            campaign.export(out / "plan.csv")
    with sqlite3.connect(campaign.folder / "log.sqlite") as reader:  # so that the commit fails
        monkeypatch.setattr(store, "LOCK_WAIT_S", 0.01)
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM entries").fetchall()
        with pytest.raises(LogError, match="locked"):
            campaign.export(out / "plan.csv")
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_an_export_that_cannot_be_written_logs_nothing(campaign, out):
    (out / "file").touch()
    (out / "plan.csv.sidecar.json").mkdir()
    for path in (out / "file" / "plan.csv", out / "plan.csv"):
        with pytest.raises((OSError, InputError)):
            campaign.export(path, settings=SETTINGS)
    assert campaign.revision == 1


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_leaves_no_target_beside_another_s_sidecar(campaign, out, monkeypatch, renames):
    target, sidecar = campaign.export(out / "t.txt", practice=True, settings=SETTINGS)
    replace, left = Path.replace, iter(range(renames))

    def killed(source, to):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replace(source, to)

    monkeypatch.setattr(Path, "replace", killed)
    with pytest.raises(KeyboardInterrupt):
        campaign.export(target, practice=True, settings={"ech_center": 0.55})
    listed = json.loads(sidecar.read_text())["sha256"][target.name]
    assert not target.exists() or hashlib.sha256(target.read_bytes()).hexdigest() == listed


def test_the_service_exports_through_the_gate(campaign):
    service = TestClient(create_service(campaign), "http://localhost")
    replaced, newest = campaign.propose(CONTEXT), campaign.propose({"beta_n": 3.1})
    refusal = service.get(f"/proposals/{replaced.id}/export?format=csv")
    assert (refusal.status_code, "replaced" in refusal.text) == (422, True)
    path = f"/proposals/{newest.id}/export?format=csv&who=Ada"
    assert service.get(path, headers={"sec-fetch-site": "cross-site"}).status_code == 403
    assert [service.get(path).status_code for _ in range(2)] == [200, 200]
    assert [(r.who, r.kind) for r in campaign.logbook()[newest.id :]] == [("Ada", "accepted")]
    campaign.propose(CONTEXT)
    assert service.get(path).status_code == 200, "a look at another plan displaces nothing"


@pytest.mark.parametrize(("limit", "aim"), [((0.3, 0.511), 0.511), ((0.499, 0.6), 0.499)])
def test_the_mirrors_never_round_a_plan_across_a_limit(campaign, limit, aim):
    for name in DEVICE.hardware.gyrotrons.keys() - {"G9"}:
        campaign.set_gyrotron(name, out=True)
    campaign.set_limits({"ech_center": limit})
    edit = campaign.edit(SETTINGS | {"ech_center": aim, "ech_width": 0.035, "ech_power": 0.5})
    (beam,) = (beam for beam in edit.plan.steps[0].beams if beam.power)
    # The mirror's positions there are 0.4957, 0.5047 and 0.5137.
    assert beam.center == pytest.approx(0.5047, abs=1e-4) == edit.controls["ech_center"]


def test_the_hardware_never_changes_without_an_entry(tmp_path):
    archive = Archive.create(tmp_path / "archive", DEVICE)
    archive.add([traced(REFERENCE)])
    folder = Campaign.create(tmp_path / "c", archive).folder
    Campaign.open(folder).edit(SETTINGS)
    (tmp_path / "site.toml").write_text('extends = "DIII-D"\nhardware.gyrotrons.G4.power = 0.9\n')
    with suppress(NextshotError, OSError):
        ingest(folder / "archive", [archive.folder], device=tmp_path / "site.toml")

    def uprate_g4(path):
        manifest = json.loads(path.read_text())
        manifest["device"]["hardware"]["gyrotrons"]["G4"]["power"] = 0.9
        path.write_text(json.dumps(manifest))

    uprate_g4(archive.folder / "archive.json")
    assert Campaign.open(folder).device == DEVICE
    uprate_g4(folder / "archive" / "archive.json")
    edited = Campaign.open(folder)
    for act in (
        edited.accept,
        lambda: edited.propose(CONTEXT),
        lambda: edited.configure(horizon=5),
    ):
        with pytest.raises(InputError, match=r"archive\.json was changed.*hardware"):
            act()


def test_a_lost_reference_stops_planning_until_it_is_set_again(campaign):
    next(campaign.folder.glob("scenarios/*/reference.nc")).unlink()
    with pytest.raises(InputError, match=r"reference\.nc is missing"):
        campaign.edit(SETTINGS)
    campaign.configure(reference=REFERENCE)
    assert campaign.edit(SETTINGS).reference_shot.info.shot == REFERENCE


def test_a_density_that_is_a_control_stays_below_cutoff(tmp_path):
    described = DEVICE.model_dump()
    described["settings"]["dens"] = {"role": "control", "unit": "1e19 m^-3", "range": (6.0, 9.0)}
    described["waveforms"] += ({"kind": "scaled", "setting": "dens", "signal": "density"},)
    device, shot = Device.model_validate(described), traced(REFERENCE)
    archive = Archive.create(tmp_path / "archive", device)
    archive.add([prepare_shot(device, REFERENCE, shot.signals, stated=shot.info.stated)])
    for name, reference in (("with", REFERENCE), ("without", None)):
        campaign = Campaign.create(tmp_path / name, archive, reference=reference)
        with pytest.raises(InputError, match=r"8\.5.*cutoff at 7\.5"):
            campaign.edit(SETTINGS | {"dens": 8.5})
        assert campaign.accept(campaign.propose(CONTEXT)).controls["dens"] <= 6.7


@pytest.mark.parametrize(("onset", "horizon"), [(None, END), (3.0, END), (None, END + 0.5)])
def test_exported_waveforms_ramp_down_as_the_reference_did(tmp_path, out, onset, horizon):
    shot = traced(REFERENCE, onset=onset)
    ramp = np.interp(DEVICE.times, [END, 6.5], [1, 0])
    shot.signals["ip"][:], shot.signals["beta_n_target"][:] = ramp, 3 * ramp
    archive = Archive.create(tmp_path / "archive", DEVICE)
    archive.add([shot])
    campaign = Campaign.create(tmp_path / "c", archive, reference=REFERENCE, horizon=horizon)
    table = pd.read_csv(campaign.export(out / "w.csv", settings=SETTINGS | {"beta_n": 3.3})[0])
    expected = np.interp(table["time"], [horizon, horizon + 1], [1, 0])
    assert table["ip"].to_numpy() == pytest.approx(expected, abs=0.05)
    assert table["beta_n_target"].to_numpy() == pytest.approx(3.3 * expected, abs=0.15)


def test_without_a_ramp_down_to_follow_the_waveforms_end(tmp_path):
    campaign = Campaign.create(tmp_path / "c", shared_archive(tmp_path))
    target = campaign.edit(SETTINGS).trajectories["beta_n_target"]
    assert float(target.dropna("time")["time"].max()) == pytest.approx(END)


def test_a_narrow_control_with_no_waveform_is_exported_in_full(tmp_path, out, monkeypatch):
    device = Device.model_validate(
        {
            "name": "Cavity",
            "time": {"step": 0.01, "end": 1.0, "horizon": 0.8},
            "event": {"name": "arc"},
            "settings": {"tuning": {"role": "control", "unit": "GHz", "range": [110, 110.002]}},
        }
    )
    archive, own = Archive.create(tmp_path / "archive", device), {"tuning": 110.0013}
    archive.add([prepare_shot(device, 1, {}, stated=Facts(settings=own, onset=0.5))])
    campaign, cells = Campaign.create(tmp_path / "c", archive), []
    campaign.edit(own)
    assert set(pd.read_csv(campaign.export(out / "p.csv")[0])["tuning"]) == {110.0013}
    assert set(xr.load_dataset(campaign.export(out / "p.nc")[0])["tuning"].values) == {110.0013}
    monkeypatch.setattr(sheet._Page, "table", lambda page, header, rows: cells.extend(*rows))
    campaign.export(out / "p.pdf")
    assert "110.0013 GHz" in cells
    campaign.record(2, onset=0.4)
    assert ">110.0013*" in campaign.report()
    assert campaign.edit({"tuning": 110.0004}).changes == {"tuning": (110.0013, 110.0004)}
