import hashlib
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from planning import (
    COILS,
    DEVICE,
    KNOTS,
    bundle,
    out,
    predictions,
    reference,
    settings,
    with_hardware,
)

from nextshot.control.export.files import FORMATS, as_zip, destination, render, staged
from nextshot.control.export.tables import csv_bytes
from nextshot.control.plans.planning import make_plan, plan_exactly
from nextshot.data_pipeline.errors import InputError

TARGETS = Path(__file__).parents[4] / "shared" / "data" / "ech-targets"
RHO = np.linspace(0, 1, 101)


def write(bundle, format, out, *, practice):
    """As the gate does, less the log."""
    out = destination(bundle, format, out)
    files = render(bundle, format, out.name, practice=practice)
    with staged(files, out):
        return [out.with_name(name) for name in files]


def main_file(exported, format):
    return render(exported, format, "out", practice=True)["out"]


@pytest.mark.skipif(not TARGETS.is_dir(), reason="the public ECH targets are absent")
@pytest.mark.parametrize("layout", ["pcs", "plain"])
def test_both_layouts_match_the_published_target_byte_for_byte(layout):
    edges = np.clip(np.arange(-0.005, 1.01, 0.01), 0, 1)
    power = 0.5 * np.exp(-0.5 * ((RHO - 0.4) / 0.1) ** 2) @ np.diff(DEVICE.volume * edges**2)
    plan = plan_exactly(DEVICE, settings(0.4, 0.1, power))
    assert main_file(bundle(plan), layout) == (TARGETS / f"{layout}.txt").read_bytes()


@pytest.mark.parametrize(
    ("size", "exponent", "source"),
    [(None, 2, "typical volume"), (17, 2, "17 m³ × rho²"), (21, 1.8, "V(rho) of reference shot 7")],
)
def test_a_target_integrates_to_its_power_over_the_stated_volume(size, exponent, source):
    shot = reference(volume=size and size * DEVICE.rho**exponent)
    files = render(
        bundle(make_plan(DEVICE, settings(), reference=shot)), "plain", "t", practice=True
    )
    profile = np.loadtxt(io.BytesIO(files["t"]))
    volume = (size or DEVICE.volume) * RHO**exponent
    assert np.trapezoid(profile, volume) == pytest.approx(2.0, rel=1e-3)
    assert source in json.loads(files["t.sidecar.json"])["volume"]


def test_a_target_needs_practice_unless_both_data_and_hardware_are_real():
    real = with_hardware(illustrative=False)
    assert not json.loads(render(bundle(device=real), "pcs", "t")["t.sidecar.json"])["practice"]
    with pytest.raises(InputError, match=r"illustrative hardware.*practice=True"):
        render(bundle(), "pcs")
    with pytest.raises(InputError, match=r"simulated data.*practice=True"):
        render(bundle(device=real, simulated=True), "plain")


@pytest.mark.parametrize("format", FORMATS)
def test_each_export_has_a_sidecar_and_a_stale_one_writes_nothing(format, tmp_path):
    with pytest.raises(InputError, match=r"stale.*G4 went out"):
        write(bundle(stale="G4 went out"), format, tmp_path, practice=True)
    assert not list(tmp_path.iterdir())
    main, sidecar = write(bundle(), format, tmp_path, practice=True)
    said = json.loads(sidecar.read_text())
    assert main.name.startswith("shot-12-practice")
    assert said["sha256"] == {main.name: hashlib.sha256(main.read_bytes()).hexdigest()}
    assert (said["proposal"], said["provenance"]) == ({"id": 4}, {"model": "abc"})
    assert (said["launch"], said["illustrative_hardware"]) == ("co", True)


def test_a_moving_plan_has_a_target_for_each_knot_and_replaces_an_earlier_export(tmp_path):
    moving = bundle(make_plan(DEVICE, settings(), knots=KNOTS))
    write(bundle(), "plain", tmp_path / "ech.txt", practice=True)
    paths = write(moving, "plain", tmp_path / "ech.txt", practice=True)
    assert set(tmp_path.iterdir()) == set(paths)
    schedule = pd.read_csv(tmp_path / "ech.schedule.csv")
    assert schedule["time"].tolist() == [1.5, 3.0, 5.0]
    assert [np.loadtxt(tmp_path / file).argmax() for file in schedule["file"]] == [35, 45, 50]

    (tmp_path / "ech.knot02.txt").write_text("edited by someone")
    write(bundle(), "plain", tmp_path / "ech.txt", practice=True)
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"ech.txt", "ech.txt.sidecar.json", "ech.knot02.txt"}


def test_csv_netcdf_and_json_hold_the_same_waveforms():
    plan = make_plan(DEVICE, settings(), state=out("G4"), knots=KNOTS)
    exported = bundle(plan, predicted=predictions(pinj=(7, 8, 9)), simulated=True)
    table = pd.read_csv(io.BytesIO(main_file(exported, "csv")))
    dataset = xr.load_dataset(io.BytesIO(main_file(exported, "netcdf")), engine="h5netcdf")
    stored = json.loads(main_file(exported, "json"))["trajectories"]
    xr.testing.assert_equal(dataset, exported.trajectories)
    np.testing.assert_allclose(
        table["gyrotron_angle_G9"], dataset.gyrotron_angle.sel(gyrotron="G9")
    )
    np.testing.assert_allclose(table["predicted_pinj_q0.9"], dataset.predicted_pinj[2])
    np.testing.assert_allclose(table["ech_deposition_rho0.5000"], dataset.ech_deposition[:, 16])
    assert stored["ech_power"]["values"] == dataset.ech_power.values.tolist()
    assert stored["gyrotron_angle"]["values"][0][0] is None
    assert table["simulated"].all()
    assert dataset.attrs["simulated"]


def test_a_crowded_sheet_is_still_one_page():
    knots = tuple((1 + 0.3 * index, {"ech_center": 0.4 + 0.01 * index}) for index in range(14))
    warnings = [f"Note {index}: $\\frac{{ is only text. " * 6 for index in range(12)]
    sheet = main_file(
        bundle(make_plan(DEVICE, settings(), knots=knots), warnings=warnings), "sheet"
    )
    assert len(re.findall(rb"/Type /Page\b", sheet)) == 1


def test_a_device_without_heating_gets_every_export_but_a_target():
    exported = bundle(make_plan(COILS, {"vf": 1500}), COILS)
    assert pd.read_csv(io.BytesIO(main_file(exported, "csv")))["vf"].eq(1500).all()
    assert json.loads(main_file(exported, "json"))["settings"] == {"vf": 1500}
    assert main_file(exported, "netcdf").startswith(b"\x89HDF")
    assert main_file(exported, "sheet").startswith(b"%PDF")
    with pytest.raises(InputError, match=r"no ECH target\. Use one of csv"):
        render(exported, "pcs", practice=True)


def test_an_unknown_format_lists_the_known_ones():
    with pytest.raises(InputError, match="pcs, plain, csv"):
        render(bundle(), "xlsx")


def test_a_zip_holds_the_files():
    files = render(bundle(), "pcs", practice=True)
    with zipfile.ZipFile(io.BytesIO(as_zip(files))) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files


def test_text_in_a_table_never_becomes_a_formula():
    assert csv_bytes(pd.DataFrame({"=a": ["@b"], "c": [-1.0]})) == b"'=a,c\n'@b,-1\n"
