"""What netCDF and Parquet files say through their types, attributes and folders."""

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from native_layouts import DEVICE

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.pipeline import fetch_shot, ingest

TIMES = np.linspace(0.5, 5.5, 101)
TRACES = xr.Dataset(
    {name: (("shot", "time"), np.full((1, 101), v)) for name, v in {"ip": 1.2, "n1rms": 1}.items()},
    {"shot": [7], "time": TIMES},
)


def saved(dataset, tmp_path):
    dataset.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    return tmp_path / "a.nc"


@pytest.mark.parametrize("keys", [["shot"], ["day", "shot"], ["day"]])
def test_a_partitioned_dataset_is_read_whole_or_by_its_folders(tmp_path, keys):
    frame = pd.DataFrame({"shot": [199601, 199602], "day": "2025-03-04", "ip": [1.0, 1.2]})
    frame = frame.merge(pd.DataFrame({"time": TIMES}), how="cross")
    for half in (frame[frame.time < 3], frame[frame.time >= 3]):
        half.to_parquet(tmp_path / "shots", partition_cols=keys)
    for name, sources in (("A", tmp_path / "shots"), ("B", list((tmp_path / "shots").iterdir()))):
        ingest(tmp_path / name, sources)
        told = [(i.shot, i.day, i.start, i.end) for i in Archive.open(tmp_path / name).infos]
        assert told == [(shot, "2025-03-04", 0.5, 5.5) for shot in (199601, 199602)]


def test_a_dataset_s_file_is_not_numbered_by_its_random_name(tmp_path):
    path = tmp_path / "4d269d2dea6f4961bcca43981220e7ff-0.parquet"
    pd.DataFrame({"time": TIMES, "ip": 1.0}).to_parquet(path)
    with pytest.raises(InputError, match="no shot column"):
        ingest(tmp_path / "A", path)


def test_a_byte_order_mark_outweighs_a_stray_byte(tmp_path):
    (tmp_path / "a.csv").write_bytes("shot,βN,note\n1,3.1,caf".encode("utf-8-sig") + b"\xe9\n")
    assert fetch_shot(tmp_path / "a.csv", DEVICE, 1).info.settings == {"beta_n": 3.1}


@pytest.mark.parametrize("heading", ["onset", "onset_ms", "onset_us"])
@pytest.mark.parametrize("kind", ["parquet", "nc"])
def test_a_duration_has_its_own_unit_and_may_be_missing(tmp_path, heading, kind):
    times = {heading: pd.to_timedelta([2840, None], "ms"), "stable_until": [None, 5.5]}
    frame, path = pd.DataFrame(times, pd.Index([1, 2], name="shot")), tmp_path / f"a.{kind}"
    frame.to_parquet(path) if kind == "parquet" else saved(frame.to_xarray(), tmp_path)
    infos = [fetch_shot(path, DEVICE, number).info for number in (1, 2)]
    assert [(info.onset, info.stable_until) for info in infos] == [(2.84, None), (None, 5.5)]


def test_an_axis_of_dates_is_flagged_for_its_unknown_zero(tmp_path):
    dates = pd.Timestamp("2025-03-04 13:05") + pd.to_timedelta((TIMES * 1e3).round(), "ms")
    ingest(tmp_path / "A", saved(TRACES.assign_coords(time=dates), tmp_path))
    assert "zero is unknown" in str(Archive.open(tmp_path / "A").infos[0].flags)


def test_a_signal_on_another_clock_is_read_on_its_own_times(tmp_path):
    slow = xr.Variable("efit_time", np.arange(1000, 5001, 100), {"units": "ms"})
    dataset = TRACES.assign_coords(efit_time=slow).assign(
        beta_n=(("shot", "efit_time"), slow.values[None] / 2000), li=(("shot", "probe"), [[1, 2]])
    )
    shot = fetch_shot(saved(dataset, tmp_path), DEVICE, 7)
    assert shot.signals["beta_n"][[100, 200]].tolist() == [1, 2]
    assert any(flag.startswith("li is left out") for flag in shot.info.flags)


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Seoul"])
def test_a_typed_stamp_falls_on_the_day_of_its_own_zone(tmp_path, zone):
    stamps = pd.to_datetime(["2025-03-04 08:30", "2025-03-04 18:30"]).tz_localize(zone)
    pd.DataFrame({"shot": [1, 2], "onset": 2, "date": stamps}).to_parquet(tmp_path / "a.parquet")
    ingest(tmp_path / "A", tmp_path / "a.parquet")
    assert {info.day for info in Archive.open(tmp_path / "A").infos} == {"2025-03-04"}


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_values_never_written_or_out_of_their_valid_range_are_missing(tmp_path, form):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=form) as file:
        file.createDimension("shot", 2)
        file.createVariable("shot", "i4", "shot")[:] = [1, 2]
        file.createVariable("onset", "f4", "shot")[0] = 2.5
        file.createVariable("stable_until", "f8", "shot")[1] = 5.5
        power = file.createVariable("ech_power", "i2", "shot")
        power[:] = [150, 255]
        power.setncatts({"scale_factor": 0.01, "valid_range": np.array([0, 254], "i2")})
    ingest(tmp_path / "A", tmp_path / "a.nc")
    told = [(i.onset, i.stable_until, i.settings) for i in Archive.open(tmp_path / "A").infos]
    assert told == [(2.5, None, {"ech_power": 1.5}), (None, 5.5, {})]


def test_a_temperature_is_read_in_any_spelling_and_t_is_not_taken_for_time(tmp_path):
    (tmp_path / "oven.toml").write_text(
        'name = "Oven"\ntime = { step = 0.1, end = 5 }\nevent.name = "trip"\n'
        'settings.wall = { role = "control", unit = "degC", range = [20, 350] }'
    )
    (tmp_path / "a.csv").write_text("shot,wall (°C),T (°C),stable_until\n1,150 °C,21,5\n")
    shot = fetch_shot(tmp_path / "a.csv", load_device(tmp_path / "oven.toml"), 1)
    assert (shot.info.settings, shot.info.stable_until) == ({"wall": 150}, 5)


def test_the_shots_of_another_tokamak_are_refused_by_its_name(tmp_path):
    with pytest.raises(InputError, match="from CMOD, not DIII-D"):
        fetch_shot(saved(TRACES.assign_attrs(tokamak="CMOD"), tmp_path), DEVICE, 7)
    (tmp_path / "site.toml").write_text('extends = "DIII-D"\nsources.table.tokamak = []')
    assert fetch_shot(tmp_path / "a.nc", load_device(tmp_path / "site.toml"), 7).signals
    (tmp_path / "a.csv").write_text("machine,shot,onset\nD3D,1,2\nEAST,2,2\ndiii-d,3,2\n")
    assert ingest(tmp_path / "A", tmp_path / "a.csv").kept == [1, 3]
