import json

import pytest
from mdsip_server import serving
from typer.testing import CliRunner

from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.errors import InputError
from nextshot.ui.cli import app

TABLE = "shot,beta_n,ech_center,ech_width,ech_power,onset\n1,3,0.4,0.05,2,2.5\n2,x,,,,\n"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_an_archive_and_a_campaign_list_their_shots_alike(tmp_path):
    from nextshot import Campaign

    (tmp_path / "a.csv").write_text(TABLE)
    report = run("ingest", tmp_path / "A", tmp_path / "a.csv").stdout
    assert "Kept 1 shot of DIII-D" in report
    assert "2: a.csv, line 3, beta_n: 'x' is not a number" in report
    settings = {"beta_n": 3, "ech_center": 0.4, "ech_width": 0.05, "ech_power": 2}
    Campaign.create(tmp_path / "C", archive=tmp_path / "A", horizon=5).record(
        9, settings, onset=2.5
    )
    for folder, number in (("A", 1), ("C", 9)):
        (row,) = json.loads(run("shots", tmp_path / folder, "--json").stdout)
        assert row.items() >= {"shot": number, **settings, "onset": 2.5}.items()
        assert row["stable_until"] is None
        assert not any(isinstance(value, dict | list) for value in row.values())


def test_an_ingest_that_keeps_nothing_fails(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE)
    with pytest.raises(InputError, match=r"No shot could be used\. Shot 2"):
        run("ingest", tmp_path / "A", tmp_path / "a.csv", "--shots", "2-3")


def test_shots_skipped_for_one_reason_are_told_together(tmp_path, capsys):
    rows = "".join(f"{shot},{20 + shot}.5,2\n" for shot in (1, 2, 3))
    (tmp_path / "a.csv").write_text(f"shot,ech_center,onset\n{rows}")
    with pytest.raises(InputError, match="give --device"):
        app(["ingest", str(tmp_path / "A"), str(tmp_path / "a.csv")])
    report = capsys.readouterr().out
    assert report.count("far outside") == 1
    assert "likewise shots 2-3" in report


def test_flags_that_differ_only_in_size_are_told_together(tmp_path):
    rows = [f"{shot},{step / 50},1,{40 + shot}\n" for shot in (1, 2) for step in range(200)]
    (tmp_path / "a.csv").write_text("".join(["shot,time,ip,density\n", *rows]))
    report = run("ingest", tmp_path / "A", tmp_path / "a.csv").stdout
    assert "density is left out: it is too large; check its unit (2 shots" in report


def test_an_archive_s_hardware_is_changed_without_reading_a_shot(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE)
    (tmp_path / "site.toml").write_text('extends = "DIII-D"\nhardware.gyrotrons.G4 = false')
    with pytest.raises(InputError, match="a source of shots"):
        run("ingest", tmp_path / "A", "--device", tmp_path / "site.toml")
    run("ingest", tmp_path / "A", tmp_path / "a.csv")
    assert run("ingest", tmp_path / "A", "--device", tmp_path / "site.toml").exit_code == 0
    assert "gyrotrons.G4" not in run("device", tmp_path / "A").stdout


def test_python_takes_one_source_and_a_list_of_shots_as_typed(tmp_path):
    from nextshot import ingest

    (tmp_path / "a.csv").write_text(TABLE)
    assert ingest(tmp_path / "A", str(tmp_path / "a.csv"), shots="1-2").kept == [1]


def test_a_wrong_folder_is_told_from_a_missing_one(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE)
    run("ingest", tmp_path / "A", tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"not an archive\. Did you mean .*A\?"):
        run("shots", tmp_path)
    with pytest.raises(InputError, match=r"does not exist.*nextshot init"):
        run("status", tmp_path / "B")
    with pytest.raises(InputError, match="Add --plot"):
        run("shots", tmp_path / "A", "--out", tmp_path / "list.csv")


def test_a_shot_is_drawn(tmp_path, virtual_archive):
    run("shots", virtual_archive.folder, "--plot", 199001, "--out", tmp_path / "a.svg")
    assert "shot 199001 (simulated)" in (tmp_path / "a.svg").read_text()


def test_the_doctor_s_exit_status(virtual_archive):
    with serving([virtual_archive.shot(199001)]) as server:
        assert run("doctor", server.url, "--shot", 199001).exit_code == 0
        assert run("doctor", server.url, "--shot", 199002).exit_code == 1


@pytest.mark.parametrize("of_archive", [False, True])
def test_a_printed_device_reads_back_the_same(tmp_path, virtual_archive, of_archive):
    text = run("device", *[virtual_archive.folder] * of_archive).stdout
    (tmp_path / "site.toml").write_text(text)
    assert load_device(tmp_path / "site.toml") == load_device()
    assert "illustrative = true" in text
