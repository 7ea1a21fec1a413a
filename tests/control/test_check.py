import json
from dataclasses import replace

import numpy as np
import pytest
from campaigns import DEVICE, SETTINGS, shared_archive, signals, traced
from typer.testing import CliRunner

from nextshot import Archive, Campaign, InputError, NextshotError, Scenario, check, ingest
from nextshot.control.studies.check import walk
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts
from nextshot.ui.cli import app

SHOTS, DAY = 48, 8


def archive_of(folder, torn_from=SHOTS):
    """Stable if aimed near 0.45, until the machine breaks."""
    random, shots = np.random.default_rng(1), []
    for number in range(SHOTS):
        aim, onset = random.uniform([0.25, 2], [0.65, 4]).round(2)
        onset = onset if abs(aim - 0.45) > 0.1 or number >= torn_from else None
        day = f"2020-01-0{1 + number // DAY}"
        shots.append(traced(1 + number, SETTINGS | {"ech_center": aim}, onset=onset, day=day))
    archive = Archive.create(folder, DEVICE)
    archive.add(shots)
    return archive


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    return check(archive_of(tmp_path_factory.mktemp("check") / "archive"))


def run(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def test_the_walk_scores_later_days_against_both_rivals(checked):
    forecasts, rows = checked.summary()["forecasts"], checked.walk.shots
    assert [row["shot"] for row in rows] == list(range(25, 49))
    assert [fit["until"] for fit in forecasts["fits"]] == [24, 40]
    stable = np.array([info.onset is None for info in checked.infos])
    rates = [(stable[:n].sum() + 1) / (n + 2) for n in range(24, 48)]
    assert forecasts["brier"]["base_rate"] == pytest.approx(np.mean((stable[24:] - rates) ** 2))
    assert min(forecasts["skill"].values()) > 0.2
    assert all(abs(day["advice"]["ech_center"] - 0.45) < 0.1 for day in forecasts["days"])
    json.dumps(checked.summary(), allow_nan=False)
    assert "too few days to judge" in checked.page()


def test_no_forecast_depends_on_its_own_shot_or_a_later_one(checked, tmp_path):
    broken = check(archive_of(tmp_path / "archive", torn_from=28))
    first = next(a.shot for a, b in zip(checked.infos, broken.infos, strict=True) if a != b)
    for own, other in zip(checked.walk.shots, broken.walk.shots, strict=True):
        assert (own["p_stable"] == other["p_stable"]) == (own["shot"] <= first)


def test_every_ending_spoils_a_shot(checked, tmp_path):
    shots = list(checked.archive.read(range(1, 25)))
    last = next(shot for shot in reversed(shots) if shot.info.onset is None)
    disrupted = last.info.model_copy(update={"stable_until": None, "endings": {"disruption": 3.0}})
    archive = Archive.create(tmp_path / "archive", DEVICE)
    archive.add([*shots, replace(last, info=disrupted)])
    result = check(archive)
    assert result.controls["ech_center"].shots == 24
    assert {row["shot"]: row["stable"] for row in result.walk.shots}[disrupted.shot] is False


def test_a_history_with_later_shots_fails_the_walk(checked, monkeypatch):
    build = Scenario.build
    monkeypatch.setattr(Scenario, "build", lambda *parts, history, **how: build(*parts, **how))
    with pytest.raises(NextshotError, match="shot 25 would rest on shot 48"):
        check(checked.archive)


def test_a_model_that_has_seen_later_shots_fails_the_walk(virtual_archive, tiny_model, monkeypatch):
    asked = []
    monkeypatch.setattr(walk, "train", lambda *_, **how: asked.append(how) or tiny_model)
    with pytest.raises(NextshotError, match=f"would rest on shot {max(tiny_model.trained_on)}"):
        check(virtual_archive, tiny_model)
    assert asked[0]["preset"] == "tiny"
    assert asked[0]["until"] < max(tiny_model.trained_on)


def test_doubtful_labels_go_back_through_ingest(tmp_path):
    def labelled(number, mode, **outcome):
        stated = Facts(start=1.5, end=5.5, **outcome)
        return prepare_shot(DEVICE, number, signals(onset=mode), stated=stated)

    faint = signals(onset=3.0) | {"n1rms": np.where(DEVICE.times < 3, 1.0, 13.0)}
    archive = Archive.create(tmp_path / "A", DEVICE)
    archive.add(
        [
            labelled(1, 3.0, onset=3.1),
            labelled(2, None, stable_until=5.5),
            labelled(3, 4.0, stable_until=3.5),
            prepare_shot(DEVICE, 4, faint, stated=Facts(start=1.5, end=5.5)),
            labelled(5, 3.0, stable_until=5.5),
            labelled(6, None, onset=2.0),
            labelled(7, 4.5, onset=2.0),
        ]
    )
    table, page = tmp_path / "doubts.csv", tmp_path / "check.html"
    said = run("check", archive.folder, "--out", page, "--doubts", table)
    assert "There is no walk forward" in said
    assert "4 labels in doubt" in said
    assert "At 16 G, the rule finds no tearing mode" in page.read_text()
    outcomes = [(info.onset, info.stable_until) for info in archive.infos]
    assert [row[0] for row in table.read_text().splitlines()[1:]] == list("5674")
    table.write_text(table.read_text().replace("5,,5.5", "5,3.0,"))
    assert not ingest(archive.folder, [], labels=table).skipped
    outcomes[4] = 3.0, None
    assert [(i.onset, i.stable_until) for i in Archive.open(archive.folder).infos] == outcomes
    with pytest.raises(InputError, match="may hold your corrections"):
        run("check", archive.folder, "--out", page, "--doubts", table)


def test_init_repeats_the_verdicts_and_their_scans_can_be_queued(tmp_path):
    archive, campaign = shared_archive(tmp_path).folder, tmp_path / "C"
    controls = json.loads(run("check", archive, "--reference", 1000, "--json"))["controls"]
    said = run("init", campaign, "--archive", archive, "--reference", 1000)
    for name, own in controls.items():
        assert f"{name}: weak. {own['why']}" in said
    run("scan", campaign, said.split("nextshot scan CAMPAIGN ")[1].split()[0], "--set", "beta_n=3")
    queued = Campaign.open(campaign).queue.values()
    assert [shot.settings["ech_center"] for shot in queued] == controls["ech_center"]["scan"]


def test_the_card_repeats_the_verdicts(virtual_archive, tiny_model):
    card = (tiny_model.folder / "card.md").read_text()
    for name, own in check(virtual_archive, walk=False).controls.items():
        assert f"`{name}`: **{own.verdict}**. {own.why}" in card


def test_past_days_take_no_later_model_or_reference(tmp_path, virtual_archive, tiny_model):
    until = virtual_archive.infos[20].shot
    with pytest.raises(InputError, match=f"The model has seen .* none after {until}"):
        Campaign.create(tmp_path / "C", virtual_archive, tiny_model, until=until)
    with pytest.raises(InputError, match="Name an earlier one"):
        Campaign.create(tmp_path / "C", virtual_archive, reference=until + 1, until=until)
    campaign = Campaign.create(tmp_path / "C", virtual_archive, until=until)
    with pytest.raises(InputError, match="The model has seen"):
        campaign.update(model=tiny_model)
    with pytest.raises(InputError, match="Name an earlier one"):
        campaign.configure(reference=until + 1)
