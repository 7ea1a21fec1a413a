import json
import sys

import pytest
from campaigns import NEXT, SETTINGS, new_campaign, shared_archive

from nextshot.ui.cli import main


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*words, code=0):
        monkeypatch.setattr(sys, "argv", ["nextshot", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code == code, err
        return err if code else json.loads(out) if "--json" in words else out

    return run


def sets(settings):
    return [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]


def test_a_day_on_the_command_line(run, tmp_path):
    folder, archive = tmp_path / "day", shared_archive(tmp_path).folder
    options = ["--reference", 1000, "--limit", "ech_center=0.3:0.6", "--heating-window", "1.4:5"]
    status = run("init", folder, "--archive", archive, *options, "--json")
    assert (status["limits"], status["heating_window"]) == ({"ech_center": [0.3, 0.6]}, [1.4, 5])
    proposal = run("propose", folder, "--set", "beta_n=3", "--json")
    forecast = run("predict", folder, *sets(proposal["settings"]), "--json")
    assert forecast["p_stable"] == proposal["forecast"]["p_stable"]
    assert f"{forecast['p_stable']:.0%}" in run("accept", folder)
    assert "Recorded shot" in run("record", folder, NEXT, "--onset", 2.8)
    assert "Already recorded" in run("record", folder, NEXT, "--onset", 2.8)
    conflict = run("record", folder, NEXT, "--stable-until", 5.5, code=2)
    assert "2.8 s" in conflict
    assert "5.5 s" in conflict
    record = run("record", folder, NEXT, "--stable-until", 5.5, "--correct", "--json")
    assert (record["outcome"], record["settings"]) == ("stable", proposal["settings"])
    assert "They match" in run("recompute", folder, proposal["id"])
    run("accept", folder, "--repeat")
    run("configure", folder, "--max-step", "ech_power=0.3")
    assert "stale: largest step of ech_power" in run("status", folder)
    run("reject", folder, "--why", "lunch")
    run("note", folder, "[bold]as typed[/bold]")
    run("withdraw", folder, NEXT, "--why", "typo")
    assert "[bold]as typed[/bold]" in run("logbook", folder)
    assert [row["kind"] for row in run("logbook", folder, "--json")] == [
        *("start", "proposal", "accepted", "outcome", "correction", "repeat", "accepted"),
        *("change", "rejected", "note", "withdrawal"),
    ]
    assert run("highest", folder, "--chance", 0.3, "--json")["forecast"]["p_stable"] >= 0.3
    run("report", folder, tmp_path / "report.html")
    assert "lunch" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["record", NEXT, "--onset", "nan", *sets(SETTINGS)], "onset is nan"),
        (["record", NEXT, "--from", "no-such-file.csv"], "no-such-file.csv"),
        (["predict", "--set", "beta_n=3"], "No value for ech_center"),
        (["accept"], "no proposal yet"),
        (["accept", "--repeat"], "no shot to repeat"),
        (["configure", "--heating-window", "1.5"], "ON:OFF"),
        (["init", "--archive", "a", "--limit", "ech_center=0.3"], "NAME=LOW:HIGH"),
    ],
)
def test_bad_input_exits_with_2(run, tmp_path, words, message):
    folder = new_campaign(tmp_path).folder
    assert message in run(words[0], folder, *words[1:], code=2)


def test_a_report_never_overwrites_the_log(run, tmp_path):
    campaign = new_campaign(tmp_path)
    assert "own files" in run("report", campaign.folder, campaign.folder / "log.sqlite", code=2)
    assert "nextshot init" in run("status", tmp_path, code=2)
    assert campaign.revision == 1
