"""Outcomes and run days, which shot tables, long tables and labels must all read alike."""

import pytest
from native_layouts import DEVICE

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.detect import read_labels
from nextshot.data_pipeline.ingest.pipeline import fetch_shot


@pytest.fixture
def labels(tmp_path):
    def read(*lines):
        (tmp_path / "a.csv").write_text("\n".join([*lines, ""]))
        return read_labels(tmp_path / "a.csv", DEVICE)[0]

    return read


@pytest.fixture(params=["shot table", "long table"])
def outcomes(request, tmp_path):
    """Each shot's onset, or minus its stable time, or its flag, or why it was refused."""

    def read(header, *rows):
        times = ["1,", "2,", "3,", "4,"] if request.param == "long table" else [""]
        lines = [f"{n},{t}3,{row}" for n, row in enumerate(rows) for t in times]
        header = f"shot,{'time,' if times[0] else ''}beta_n,{header}"
        (tmp_path / "a.csv").write_text("\n".join([header, *lines, ""]))
        return [outcome(tmp_path / "a.csv", number) for number in range(len(rows))]

    return read


def outcome(path, number):
    try:
        info = fetch_shot(path, DEVICE, number).info
    except InputError as error:
        return str(error)
    return info.onset or (-info.stable_until if info.stable_until else info.flags[0])


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("onset", ["2.5", "-1", "0", "999", "999", "999"], [2.5, *["blank means none"] * 5]),
        ("onset", ["2500", "9999", "3000", "2.5"], [2.5, "placeholder", 3, "in s or in ms"]),
        ("onset", ["2.5", "1000", "1000"], [2.5, "off the shot clock", "off the shot clock"]),
        ("onset (min)", ["0.05"], [3]),
        ("onset (turns)", ["2"], ["turns can't be converted"]),
        ("onset,event", ["2.5,1.0", "5,0.0", "2,2", ",1"], [2.5, -5, "not 1 or 0", "its onset"]),
        ("onset,event", ["5,1", "2.5,2"], ["coding is unknown"] * 2),
        ("onset,censored", ["2.5,-1", "5,1"], ["coding is unknown"] * 2),
        ("onset,stable_until,event", ["2.5,,2", ",5,1"], [2.5, -5]),
        ("onset,stable_until,event", ["2.5,-1,1", "999,5,0"], [2.5, -5]),
        ("onset,fault", ["2.5,0.0", "2,False", "-1,trip", "2,1"], [2.5, 2, "trip", "a fault"]),
        ("onset,start,launch", ["2.5,10:42,late"], [2.5]),
        ("stable_until,t_end", ["5,soon"], [-5]),
    ],
)
def test_a_column_is_judged_as_a_whole(outcomes, header, rows, expected):
    for found, wanted in zip(outcomes(header, *rows), expected, strict=True):
        assert wanted in str(found) if isinstance(wanted, str) else found == wanted


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("onset", "2 2 3 3", "differ in onset"),
        ("onset", "- - 2.5 -", 2.5),
        ("event", "0 0 1 1", 3),
        ("event", "0 0 0 0", -4),
        ("time_until", "1.5 0.5 0 0", 2.5),
        ("time_until", "- - - -", -4),
        ("time_until", "1 1 1 1", "count down"),
        ("time_until", "-1 -1 -1 -1", "count down"),
        ("time_until", "0.5 2.5 1.5 0.5", "count down"),
        ("t_start", "1 1 1 1", "no label"),
    ],
)
def test_outcomes_that_vary_along_a_long_table(tmp_path, heading, cells, expected):
    rows = [f"1,{time},3,{cell}" for time, cell in enumerate(cells.split(), 1)]
    (tmp_path / "a.csv").write_text("\n".join([f"shot,time,beta_n,{heading}", *rows]))
    found = outcome(tmp_path / "a.csv", 1)
    assert expected in str(found) if isinstance(expected, str) else found == expected


def test_a_time_of_day_is_not_needed(labels):
    table = labels("shot,time (UTC),onset,stable_until,event", "1,9:05,,5,0", "2,9:20,2,,1")
    assert [(f.onset, f.stable_until) for f in table.facts.values()] == [(None, 5), (2, None)]


def test_the_first_interval_of_the_event_is_the_onset(labels):
    rows = ["1,0,0,1800", "1,2,3000,3300", "1,1,1800,3000", "2,0,4,5000", "3,3,900,2000"]
    table = labels("shot,category,t_start,t_end", *rows, "3,1,2000,3000", "4,0,5,5000")
    assert {n: facts.onset for n, facts in table.facts.items()} == {1: 1.8, 2: None, 4: None}
    assert "category: '3'" in table.refused[3]


def test_a_column_becomes_the_onset_only_by_a_rule_that_is_told(labels):
    assert "t_onset is read as the onset" in labels("shot,t_onset", "1,2").notes
    assert "time is read as the onset" in labels("shot,time,event", "1,2,1").notes[0]
    assert labels("shot,onset,t_start,t_end", "1,,1,5").facts[1].onset is None
    with pytest.raises(InputError, match="Rename it to onset if it is that"):
        labels("shot,beta_n,t_start", "1,3,1.2")


@pytest.mark.parametrize(
    "days",
    [
        ("2025-03-04 13:05", "2025-03-14T09:00:00+01:00"),
        ("04/03/2025", "14/03/2025 9:30"),
        ("3/4/25 1:05 PM", "3/14/25"),
        ("4.3.2025", "14.03.25"),
        ("45720", "45730.6"),
        ("20250304", "20250314.0"),
        ("Tue Mar  4 13:05:00 PST 2025", '"March 14th, 2025"'),
        ("04-MAR-25", "2025年3月14日"),
    ],
)
def test_run_days_are_dates(labels, days):
    table = labels("shot,date", *(f"{shot},{day}" for shot, day in enumerate(days)))
    assert [facts.day for facts in table.facts.values()] == ["2025-03-04", "2025-03-14"]


def test_a_day_that_could_be_two_dates_is_not_guessed(tmp_path, labels):
    assert labels("shot,date (dd/mm/yyyy)", "1,04/03/2025").facts[1].day == "2025-03-04"
    assert "could be two" in labels("shot,date", "1,04/03/2025").notes[0]
    info = fetch_shot(tmp_path / "a.csv", DEVICE, 1).info
    assert (info.day, "could be two" in info.flags[-1]) == (None, True)


def test_a_long_table_s_run_day_is_a_date_too(tmp_path):
    rows = [f"1,2025-03-04 13:05:0{time},{time},3" for time in range(1, 5)]
    (tmp_path / "a.csv").write_text("\n".join(["shot,date,time,beta_n", *rows]))
    assert fetch_shot(tmp_path / "a.csv", DEVICE, 1).info.day == "2025-03-04"


def test_a_column_of_endings_says_whose_onset_it_is(labels):
    table = labels(
        "shot,onset,stable_until,ending",
        "1,2.5,,Tearing",
        "2,2.5,,3/2 mode",
        "3,3.5,,disruption",
        "4,,5.5,stable",
        "5,2.5,,",
        "6,2.5,,VDE",
        "7,,,locked",
    )
    told = {n: (f.onset, f.stable_until, f.endings) for n, f in table.facts.items()}
    assert told == {
        1: (2.5, None, None),
        2: (None, None, {"tearing-3/2": 2.5}),
        3: (None, None, {"disruption": 3.5}),
        4: (None, 5.5, {}),
        5: (2.5, None, None),
    }
    assert "Choose from tearing" in table.refused[6]
    assert "no onset" in table.refused[7]


@pytest.mark.parametrize("last", ["", "disruption"])
def test_each_ending_can_have_a_column_of_its_own(labels, last):
    header = "shot,onset,locked_onset (ms),disruption_time,ending"
    facts = labels(header, f"1,2,2300,2.6,{last}").facts[1]
    assert (facts.onset, facts.endings) == (2.0, {"locked": 2.3, "disruption": 2.6})


def test_a_table_s_measured_values_are_kept_and_a_bad_one_stays_missing(labels):
    table = labels(
        "shot,beta_n,onset,wmhd (kJ),measured_pinj,li (V)", "1,3,2,1100,9,1", "2,3,2,oops,-999,1"
    )
    assert [facts.measured for facts in table.facts.values()] == [{"wmhd": 1.1, "pinj": 9}, None]
    assert all(word in str(table.notes) for word in ("oops", "-999", "li (V)"))
    achieved = labels("shot,beta_n_target,beta_n", "1,3,2.8").facts[1]
    assert (achieved.settings, achieved.measured) == ({"beta_n": 3}, {"beta_n": 2.8})


@pytest.mark.parametrize(
    "stamp", ["2026-12-28T22:10:00Z", "2026-12-29 01:05 UTC", "29.12.2026 09:05:00.25+09:00"]
)
def test_a_stamp_with_a_zone_falls_on_the_run_day_of_the_campaign_s_zone(tmp_path, stamp):
    (tmp_path / "a.csv").write_text(f"shot,date,onset\n1,{stamp},2\n")
    shot = fetch_shot(tmp_path / "a.csv", DEVICE, 1, time_zone="America/Los_Angeles")
    assert shot.info.day == "2026-12-28"
