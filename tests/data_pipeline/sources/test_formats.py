"""The same shots in any unit, coding and container; and small files that would cost much."""

import gzip
import io
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from native_layouts import DEVICE

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.detect import read_labels
from nextshot.data_pipeline.ingest.pipeline import fetch_shot, ingest
from nextshot.data_pipeline.sources.tables.numbers import shot_in_name

SHOTS = pd.DataFrame(
    {"shot": [199601, 199602, 199603], "power": [2.125, 0.5, 1.25], "end": [2.84, 5.5, 1.6]}
).assign(torn=[True, False, True])
POWERS = {"MW": 1, "kW": 1e3, "W": 1e6, "mW": 1e9, "watts": 1e6, "MJ/s": 1, "kV": None, "pu": None}
TIMES = {"s": 1, "ms": 1e3, "µs": 1e6, "min": 1 / 60, "nanoseconds": 1e9, "frames": None}
CODES = [(1, 0), (1.0, 0.0), (True, False), ("yes", "no"), (2, 1), (1, -1)]


def write_netcdf(frame, path, engine="h5netcdf", tree=False):
    def dataset(rows):
        parts = (heading.rstrip(")").partition(" (") for heading in rows)
        columns = zip(parts, (np.array(rows[heading].tolist()) for heading in rows), strict=True)
        return xr.Dataset({name: ("idx", v, {"units": unit}) for (name, _, unit), v in columns})

    groups = {str(shot): dataset(rows) for shot, rows in frame.groupby("shot")}
    (xr.DataTree.from_dict(groups) if tree else dataset(frame)).to_netcdf(path, engine=engine)


def write_each(frame, path):
    path.mkdir()
    for shot, rows in frame.groupby("shot"):
        own = rows.drop(columns="shot") if len(rows) > 1 else rows
        own.to_csv(path / f"d3d_{shot}_v2.csv", index=False)


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False, encoding="cp1252"),
    "a.txt": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", encoding="utf-16"),
    "a.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "a.parquet": lambda frame, path: frame.set_index("shot").to_parquet(path),
    "a.nc": write_netcdf,
    "a.cdf": lambda frame, path: write_netcdf(frame, path, "scipy"),
    "tree.nc": lambda frame, path: write_netcdf(frame, path, tree=True),
    "folder": write_each,
}


@pytest.mark.parametrize("name", WRITERS)
@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    power=st.sampled_from(list(POWERS)),
    time=st.sampled_from(list(TIMES)),
    codes=st.sampled_from([None, *CODES]),
    is_long=st.booleans(),
    seed=st.integers(0, 99),
)
def test_shots_come_back_or_the_cause_is_named(
    tmp_path_factory, name, power, time, codes, is_long, seed
):
    clock = pd.DataFrame({"t": np.arange(1, 57) / 10})
    rows, per_second = SHOTS.merge(clock, how="cross") if is_long else SHOTS, TIMES[time] or 1
    frame = {"shot": rows.shot, f"ech_power ({power})": rows.power * (POWERS[power] or 1)}
    if is_long:
        frame[f"time ({time})"] = rows.t * per_second
    frame[f"onset ({time})"] = (end := rows.end * per_second).where(rows.torn | bool(codes))
    if codes:
        frame["event"] = [codes[0] if torn else codes[1] for torn in rows.torn]
    else:
        frame[f"stable_until ({time})"] = end.mask(rows.torn)
    frame = pd.DataFrame(frame).sample(frac=1, random_state=seed)
    folder = tmp_path_factory.mktemp("written")
    WRITERS[name](frame.sample(frac=1, axis=1, random_state=seed), folder / name)
    causes = [f"{unit} can't be" for unit in (power, time) if not (POWERS | TIMES)[unit]]
    causes += ["coding is unknown"] if codes and codes[1] not in (0, "no") else []
    try:
        report = ingest(folder / "A", folder / name)
        told = " ".join([*report.skipped.values(), *report.notes])
    except InputError as error:
        told = str(error)
    if causes:
        assert any(cause in told for cause in causes)
        # A file that holds one shot can't show a column's coding by itself.
        assert name == "folder" or not (folder / "A").exists()
        return
    back = [
        (i.shot, i.settings["ech_power"], i.survived, i.outcome == "event")
        for i in Archive.open(folder / "A").infos
    ]
    np.testing.assert_allclose(back, SHOTS.to_numpy(float), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "shot"),
    [("199601.csv.gz", 199601), ("shot7.h5", 7), ("20250304_d3d199601.nc", 199601), ("12.csv", 12)]
    + [(name, None) for name in ("traces.csv", "199601-199610.csv", "2025-03-04.csv")],
)
def test_the_shot_in_a_file_s_name(name, shot):
    assert shot_in_name(name) == shot


def test_merged_cells_apply_to_each_of_their_rows(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["shot", "fault", "launch"], [1, "trip", "co"], [2, None, "counter"], [3]):
        sheet.append(row)
    sheet.merge_cells("B2:B3")
    sheet.merge_cells("C3:C4")
    book.save(tmp_path / "a.xlsx")
    facts = read_labels(tmp_path / "a.xlsx", DEVICE)[0].facts.values()
    expected = [("trip", "co"), ("trip", "counter"), (None, "counter")]
    assert [(one.fault, one.launch) for one in facts] == expected


@pytest.mark.parametrize(
    "rows", [(["ech_power", "onset"], ["kW", "ms"]), (["Outcome"], ["ech_power (kW)", "onset_ms"])]
)
def test_a_header_on_two_rows_with_merged_names(tmp_path, rows):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["shot", "beta_n", *rows[0]], [None, None, *rows[1]], [1, 3, 1500, 2500]):
        sheet.append(row)
    sheet.merge_cells("A1:A2")
    sheet.merge_cells("B1:B2")
    book.save(tmp_path / "a.xlsx")
    facts = read_labels(tmp_path / "a.xlsx", DEVICE)[0].facts[1]
    assert (facts.settings, facts.onset) == ({"beta_n": 3, "ech_power": 1.5}, 2.5)


@pytest.fixture
def grid():
    """Two shots on one clock, with time as the first dimension."""
    time = xr.Variable("time", np.arange(100, 5000, 100), {"units": "ms since 2025-03-04 13:05"})
    variables = {"ip": (("time", "shot"), np.tile([900.0, 1200.0], (49, 1)), {"units": "kA"})}
    return xr.Dataset(variables | {"onset": ("shot", [2.5, 3.5])}, {"shot": [1, 2], "time": time})


def test_xarray_decodes_a_packed_grid_with_cf_times(tmp_path, grid):
    packed = {"dtype": "int16", "scale_factor": 0.1, "add_offset": 1000, "_FillValue": -1}
    grid["date"] = "shot", pd.to_datetime(["2025-03-04", "2025-03-05"])
    grid.to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding={"ip": packed})
    shot = fetch_shot(tmp_path / "a.nc", DEVICE, 2)
    assert (shot.info.onset, shot.info.end, shot.info.day) == (3.5, 4.9, "2025-03-05")
    assert shot.signals["ip"][100] == pytest.approx(1.2)


@pytest.mark.parametrize("attribute", ["missing_value", "scale_factor", "add_offset"])
def test_an_attribute_that_is_no_number_is_named(tmp_path, grid, attribute):
    grid.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with h5py.File(tmp_path / "a.nc", "r+") as file:
        file["ip"].attrs[attribute] = "unknown"
    with pytest.raises(InputError, match=f"the {attribute} of ip"):
        fetch_shot(tmp_path / "a.nc", DEVICE, 1)


def workbook(path, ending):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["shot", "onset"])
    book.active.append([1, 2.5])
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", ending))


def hdf5(path, make):
    with h5py.File(path, "w") as file:
        file["shot"], file["time"] = np.arange(3000.0), np.arange(3001.0)
        make(file)


MERGED = b'</sheetData><mergeCells><mergeCell ref="A2:XFD1048576"/></mergeCells>'


@pytest.mark.parametrize(
    ("write", "why"),
    [
        (lambda path: path.write_bytes(gzip.compress(b"shot,onset\n" + b"1\n" * 10**7)), "unpacks"),
        (lambda path: pd.DataFrame({"shot": np.ones(10**7, "i1")}).to_parquet(path), "unpacks"),
        (
            lambda path: pd.DataFrame(
                {"shot": pd.Categorical.from_codes([0] * 10**5, ["x" * 10**5])}
            ).to_parquet(path),
            "unpacks",
        ),
        (lambda path: workbook(path, MERGED), "unpacks"),
        (lambda path: hdf5(path, lambda file: None), "unpacks"),
        (
            lambda path: hdf5(path, lambda f: f.create_dataset("x", (10**9,), h5py.string_dtype())),
            "unpacks",
        ),
        (lambda path: hdf5(path, lambda file: file.__setitem__("loop", file["/"])), "link"),
    ],
)
def test_a_small_file_that_would_cost_much_is_refused(tmp_path, write, why):
    write(tmp_path / "a")
    with pytest.raises(InputError, match=why):
        fetch_shot(tmp_path / "a", DEVICE, 1)


def test_gaps_and_long_cells_cost_nothing(tmp_path):
    workbook(tmp_path / "a", b'<row r="999999999"><c><v>2</v></c></row></sheetData>')
    (tmp_path / "b").write_text(f"shot,onset,x{' ' * 50_000}[y\n1,2.5,{'1 ' * 50_000}\n")
    (tmp_path / "c").write_text(f"shot,onset{',x' * 1990}\n1,2.5\n" + "1\n" * 50_000)
    assert [fetch_shot(tmp_path / name, DEVICE, 1).info.onset for name in "abc"] == [2.5] * 3


@pytest.mark.parametrize("text", ['"a,".' * 9000 + "b = 1", "rho_points = " + "9" * 5000])
def test_a_costly_device_file_is_refused(tmp_path, text):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=r"dots|digits"):
        load_device(tmp_path / "a.toml")
