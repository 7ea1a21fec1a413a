import pickle
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from native_layouts import DEVICE, long_frame

from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.detect import read_labels
from nextshot.data_pipeline.ingest.pipeline import fetch_shot, ingest
from nextshot.data_pipeline.shot import Facts
from nextshot.data_pipeline.sources.tables import grids
from nextshot.data_pipeline.sources.tables.numbers import parse_number, parse_shot

CLEAN = "shot,beta_n,ech_power,onset,stable_until\n199601,3.2,2.125,2.845,\n199602,3,0.5,,5.5\n"
EXPECTED = {
    199601: Facts(settings={"beta_n": 3.2, "ech_power": 2.125}, onset=2.845),
    199602: Facts(settings={"beta_n": 3.0, "ech_power": 0.5}, stable_until=5.5),
}


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(path, DEVICE)[0]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ",")).encode("cp1252"),
        "Tearing shots, May\n\n# " + CLEAN.replace(",,", ", n/a ,") + ",,,,\nTotal,2\n",
        CLEAN.replace("shot,beta_n", "Shot #,βN").replace("199601", '"199,601"'),
        CLEAN.replace("\n", "\n,,MW,s,s\n", 1).replace("2.845", "2845 ms"),
        "shot,BetaN,ECH power [kW],onset_ms,stable until (ms)\n"
        "199601,3.2,2125,2845,-\n199602,3,500,-,5500",
        CLEAN.replace("beta_n", "beta_n (requested)").replace("onset", "onset [s; blank if none]"),
        "shot beta_n ech_power time event\n199601  3.2 2.125 2.845 1\n199602  3   0.5   5.5   0\n",
        "shot,beta_n,ech_power,onset,censored\n199601,3.2,2.125,2.845,no\n199602,3,.5,5.5,yes\n",
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    assert read(tmp_path, content).facts == EXPECTED


def test_other_units_are_recognised_and_told(tmp_path):
    text = "shot,beta_n,ech_power,onset,stable_until\n199601,3.2,2125,2845,\n199602,3,500,,5500"
    table = read(tmp_path, text)
    assert table.facts == EXPECTED
    assert "ech_power is implausible in MW, so it is read as kW" in table.notes
    assert "onset is too large for seconds, so it is read as ms" in table.notes


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ("199603,high,1,2,", "line 4, beta_n: 'high' is not a number"),
        ("199603,32,1,2,", "beta_n is 32, far outside"),
        ("199603,3,1,-1,", "off the shot clock"),
        ("199603,3,1,2,5", "also stable until later"),
        ("199603,3,2,1,2,5", "more cells than the header"),
        ("199603,3,1,2,\n199603,3,1,4,", "several rows"),
    ],
)
def test_a_bad_row_costs_only_its_shot(tmp_path, row, why):
    table = read(tmp_path, f"{CLEAN}{row}\n")
    assert table.facts == EXPECTED
    assert why in table.refused[199603]


def test_an_ambiguous_number_is_not_guessed(tmp_path):
    assert "1.234 or 1234" in read(tmp_path, "shot;onset\n199601;1,234\n").refused[199601]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (CLEAN.splitlines()[0], "no shots"),
        (CLEAN[:-9], "stops in the middle of line 3"),
        (CLEAN.replace("3.2", '"3.2'), "quote is never closed"),
        ("a,b\n1,2\n", "no header row with a column named shot"),
        ("shot,colour\n1,red\n", "none of beta_n"),
        ("shot,onset,Onset (s)\n1.15061E+09,2,3\n", "Write shot numbers out in full"),
        (b"PK\x03\x04 cut short", "not a whole xlsx workbook"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (pickle.dumps({"shot": 1}), "never loads"),
    ],
)
def test_a_wrong_file_gets_a_clear_error(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_workbook_s_table_is_found_and_an_uncalculated_formula_is_no_blank(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on each shot"])
    sheet = book.create_sheet("Shots")
    sheet.append(["May 2024"])
    sheet.append([None, *CLEAN.splitlines()[0].split(",")])
    for row in ([199601, 3.2, 2.125, 2.845], ["199602", "3", "0,5", None, 5.5], [7, 3, 1, "=1+1"]):
        sheet.append([None, *row])
    book.save(tmp_path / "a.xlsx")
    (table,) = read_labels(tmp_path / "a.xlsx", DEVICE)
    assert table.facts == EXPECTED
    assert "'=1+1' is not a number" in table.refused[7]


def test_a_workbook_that_unpacks_too_large_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "MOST_WORKBOOK_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("xl/sharedStrings.xml", " " * 2 * 10**6)
    with pytest.raises(InputError, match="unpacks to over 1 MB"):
        read_labels(tmp_path / "a.xlsx", DEVICE)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.floats(-1e9, 1e9), st.sampled_from([",.", ".,", " ,", "'."]), st.integers(1, 6))
def test_numbers_are_read_in_each_country_s_style(value, style, digits):
    text = f"{value:,.{digits}f}".translate(str.maketrans(",.", style))
    assert parse_number(text, style[1]) == float(f"{value:.{digits}f}")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("0123456789.,e+- '#(٣x", max_size=10))
def test_any_cell_is_a_shot_number_or_not_one(text):
    assert (shot := parse_shot(text)) is None or 0 <= shot < 2**53


def test_a_long_table_in_any_order_and_in_si_units(tmp_path, virtual_archive):
    shot = virtual_archive.shot(199001)
    columns = {"ip": ("Ip (kA)", 1e3), "pinj": ("pinj", 1e6), "n1rms": ("n1rms", 1e-4)}
    frame = long_frame([shot], columns).sample(frac=1, random_state=0)
    frame.assign(time=1e3 * frame["time"]).to_csv(tmp_path / "a.csv")
    back = fetch_shot(tmp_path / "a.csv", DEVICE, 199001)
    for name in columns:
        np.testing.assert_allclose(back.signals[name], shot.signals[name], rtol=1e-5)
    assert "pinj is implausible in MW, so it is read as W" in back.info.flags


def test_an_idle_shot_s_noise_takes_the_unit_of_its_column(tmp_path, virtual_archive):
    heated = next(i for i in virtual_archive.infos if i.settings["ech_power"] > 1)
    frame = long_frame([virtual_archive.shot(heated.shot)], {"ech_power": ("ech_power", 1e6)})
    noise = np.random.default_rng(0).normal(0, 1000, len(frame))
    pd.concat([frame, frame.assign(shot=1, ech_power=noise)]).to_csv(tmp_path / "a.csv")
    assert fetch_shot(tmp_path / "a.csv", DEVICE, 1).info.settings["ech_power"] == 0


def test_another_machine_needs_only_a_device_file(tmp_path):
    (tmp_path / "device.toml").write_text("""
        name = "Tiny"
        time = { step = 0.001, end = 0.05 }
        event = { name = "locked mode", rule = { signal = "br", threshold = 2, duration = 0.002 } }
        signals.br = { role = "label", unit = "mT" }
        settings.fuel = { role = "control", unit = "V", range = [0, 10] }
        [sources.table]
        shot = "run"
        time = { name = "clock", unit = "us" }
        br = { name = "saddle", scale = 0.1 }
        fuel = "valve"
    """)
    rows = [f"{n},{1000 * t},{50 * (t >= 30 * n)},{n + 3}" for n in (1, 2) for t in range(41)]
    (tmp_path / "a.csv").write_text("\n".join(["run,clock,saddle,valve", *rows]))
    device = load_device(tmp_path / "device.toml")
    assert ingest(tmp_path / "A", [tmp_path / "a.csv"], device=device).kept == [1, 2]
    first, second = (fetch_shot(tmp_path / "A", device, n).info for n in (1, 2))
    assert (first.onset, first.settings) == (0.03, {"fuel": 4})
    assert (second.stable_until, second.settings) == (0.04, {"fuel": 5})
