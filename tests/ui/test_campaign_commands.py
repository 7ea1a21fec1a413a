import io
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
    assert "stale: largest step of ECH power" in run("status", folder)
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
        (["propose"], "(beta_n). Give one for each in --set."),
        (["predict", "--set", "beta_n=3"], "No value for ECH aim (ech_center)"),
        (["report", "report.pdf"], "is HTML"),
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
    assert "nextshot init" in run("status", tmp_path / "none", code=2)
    assert campaign.revision == 1


def test_a_campaign_on_a_bare_table_says_what_it_lacks(run, tmp_path):
    table, archive = tmp_path / "shots.csv", tmp_path / "archive"
    rows = "1,3,0.4,0.05,2,2.5\n2,3,,,0,1.8\n"
    table.write_text(f"shot,beta_n,ech_center,ech_width,ech_power,t_mode\n{rows}")
    run("ingest", archive, table)
    status = run("init", tmp_path / "one", "--archive", archive)
    assert "none is learned from" in status
    assert "heating window is a guess" in status

    table.write_text(table.read_text().replace("t_mode", "onset"))
    run("ingest", archive, table)
    status = run("init", tmp_path / "two", "--archive", archive, "--heating-window", "1.5:5")
    assert "Warnings" not in status
    wide = {"beta_n": 3, "ech_center": 0.4, "ech_width": 0.08, "ech_power": 2}
    assert "past shots had 0.05 to 0.05 rho" in run("predict", tmp_path / "two", *sets(wide))


def test_a_terminal_without_greek_letters_still_gets_its_answer(run, tmp_path, monkeypatch):
    campaign, screen = new_campaign(tmp_path), io.TextIOWrapper(io.BytesIO(), "cp1252")
    campaign.note("ρ drifts")
    monkeypatch.setattr(sys, "stdout", screen)
    run("logbook", campaign.folder)
    screen.seek(0)
    assert "drifts" in screen.read()


def test_a_goal_on_the_command_line(run, tmp_path):
    folder, archive = tmp_path / "day", shared_archive(tmp_path).folder
    aims = [
        "--maximize",
        "beta_n",
        "--chance",
        0.5,
        "--free",
        "ech_on",
        "--require",
        "ech_power<=2",
    ]
    status = run("init", folder, "--archive", archive, "--reference", 1000, *aims, "--json")
    assert (status["goal"]["chance"], status["free"]) == (0.5, ["ech_on"])
    text = run("propose", folder, "--chance", 0.6)
    assert "Goal: the highest βN at a chance of 60%" in text and "About as good" in text
    assert "breaks the requirement" in run("accept", folder, "--set", "ech_power=2.5", code=2)
    record = run("record", folder, NEXT, "--onset", 3, "--measured", "wmhd=1.1", "--json")
    assert record["measured"] == {"wmhd": 1.1}
    status = run("configure", folder, "--no-goal", "--no-require", "--json")
    assert (status["goal"], status["requirements"]) == (None, [])


def test_an_experiment_on_the_command_line(run, tmp_path):
    folder, archive = new_campaign(tmp_path).folder, shared_archive(tmp_path).folder
    listed = run("shots", archive, "--where", "current=1.3:1.5", "--dates", ":2020-01-01", "--json")
    assert [row["shot"] for row in listed] == list(range(1030, NEXT))
    assert run("shots", archive, "--like", "ip=1.4", "--json")[0]["similar"] == 10

    page, options = tmp_path / "plan.html", ["--without", "G9", "--shots", 2, "--json"]
    (rung,) = run("plan", folder, "--ladder", "beta_n=3", "--page", page, *options)["rungs"]
    assert f"{rung['p_stable']:.0%}" in page.read_text("utf-8")
    assert "--ladder" in run("plan", folder, "--ladder", "beta_n=3:4", code=2)

    run("scan", folder, "ech_power=1,2")
    assert [each["role"] for each in run("queue", folder, "control", "--json")][-1] == "control"
    assert "queued scan shot" in run("propose", folder)
    assert "nextshot simulate" in run("fire", folder, code=2)
    assert "empty" in run("queue", folder, "--clear")
    assert "--changed, --unchanged, --offset or --q2" in run("tell", folder, code=2)
    (told,) = run("tell", folder, "--offset", "ech_center=-0.03", "--json")
    assert "0.03 rho lower than set" in run("status", folder)
    assert run("tell", folder, "--retract", told["entry"], "--json") == []
    assert run("advise", folder, "--json")["verdict"] == "go on"
    assert not run("update", folder, "--archive", archive, "--json")["new_archive"]


def test_endings_and_repeats_on_the_command_line(run, tmp_path):
    folder = new_campaign(tmp_path).folder
    record = ["record", folder, *sets(SETTINGS), "--onset", 3]
    assert "disruption at 3 s" in run(*record, NEXT, "--ending", "disruption")
    chain = run(*record, NEXT + 1, "--ending", "locked=3.2", "--ending", "disruption=3.4")
    assert "tearing mode at 3 s, then locked mode at 3.2 s, then disruption" in chain
    assert run("advise", folder).startswith("Stop")
    assert f"of shot {NEXT}, for shot 1050" in run("accept", folder, "--of", NEXT, "--shot", 1050)
    assert "count a tearing mode or a locked" in run("configure", folder, "--endings", "disruption")
