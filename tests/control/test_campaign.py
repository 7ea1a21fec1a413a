import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from campaigns import (
    CONTEXT,
    DEVICE,
    NEXT,
    REFERENCE,
    SETTINGS,
    shared_archive,
    small_archive,
    traced,
)

import nextshot
from nextshot import Archive, Campaign, InputError
from nextshot.control.log.store import Log


def test_every_public_name_resolves_and_importing_loads_nothing():
    assert [getattr(nextshot, name).__name__ for name in nextshot.__all__] == nextshot.__all__
    code = "import nextshot, sys; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_day_with_a_model(tmp_path, virtual_archive, tiny_model):
    model = shutil.copytree(tiny_model.folder, tmp_path / "model")
    campaign = Campaign.create(
        tmp_path / "c", archive=virtual_archive, model=model, limits={"ech_center": (0.25, 0.65)}
    )
    shutil.rmtree(model)
    campaign = Campaign.open(campaign.folder)
    assert campaign.setup.model == tiny_model.digest
    assert campaign.reference_shot.info.shot == campaign.setup.scenario.reference
    proposal = campaign.propose({"beta_n": 3.2})
    settings = {"beta_n": 3.2, **proposal.controls}
    assert campaign.predict(settings) == proposal.forecast
    assert {"ech_deposition", "gyrotron_angle", "predicted_beta_n"} <= set(proposal.trajectories)
    assert proposal.surfaces["q=3/2"] < proposal.surfaces["q=2"]
    assert proposal.simulated
    campaign.record(proposal.shot, settings, onset=1.9)
    assert campaign.predict(settings).p_stable < proposal.forecast.p_stable
    assert campaign.recompute(proposal).forecast == proposal.forecast
    shutil.rmtree(campaign.model_folder)
    with pytest.raises(InputError, match="model is missing"):
        Campaign.open(campaign.folder).predict(settings)


def test_a_long_campaign_reads_only_its_latest_traces(tmp_path, virtual_archive, tiny_model):
    warm = Campaign.create(tmp_path / "c", virtual_archive, tiny_model, reference=199000)
    for count, shot in enumerate(2 * [*virtual_archive.read(range(199000, 199020))]):
        info = shot.info.model_copy(update={"shot": warm.next_shot})
        warm.record(info.shot, source=replace(shot, info=info))
        if count == 20:
            warm.load()  # so that it holds the early traces, which must make no difference
    warm.load()
    warm.record(warm.next_shot, SETTINGS, onset=2.0)
    expected = warm.predict(SETTINGS)
    (oldest,) = (warm.folder / "shots").glob(f"{warm.shots[0].shot}-*")
    oldest.unlink()
    assert Campaign.open(warm.folder).predict(SETTINGS) == expected


@pytest.mark.parametrize("with_model", [True, False])
def test_a_program_that_computes_in_doubles_gets_the_same_advice(
    tmp_path, virtual_archive, tiny_model, with_model
):
    campaign = Campaign.create(
        tmp_path, virtual_archive, tiny_model if with_model else None, 199000
    )
    campaign.record(199001, source=virtual_archive.shot(199001))
    proposal = campaign.propose(CONTEXT)
    torch.set_default_dtype(torch.float64)  # as importing Xopt does
    try:
        again = Campaign.open(tmp_path).recompute(proposal)
        assert again.matches(proposal)
        assert again.warnings == proposal.warnings
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_proposal_aims_where_the_archive_was_stable(campaign):
    proposal = campaign.propose(CONTEXT, exploration="cautious")
    assert proposal.controls["ech_center"] == pytest.approx(0.45, abs=0.08)
    assert proposal.forecast == campaign.predict(proposal.settings)
    assert proposal.surfaces == pytest.approx({"q=2": 0.5, "q=3/2": 0.125**0.5}, abs=0.005)
    for other in proposal.alternatives:
        assert other.p_stable == campaign.predict(CONTEXT | other.controls).p_stable
    assert json.loads(json.dumps(proposal.summary()))["controls"] == proposal.controls


def test_the_same_state_and_seed_give_the_same_proposal(tmp_path):
    proposals = []
    for name in "ab":
        campaign = Campaign.create(tmp_path / name, shared_archive(tmp_path), seed=3)
        for shot in (NEXT, NEXT + 1) if name == "a" else (NEXT + 1, NEXT):
            campaign.record(shot, SETTINGS, onset=2 + shot % 2)
            campaign.predict(SETTINGS)
        proposals.append(campaign.propose(CONTEXT))
    assert proposals[0].plan == proposals[1].plan
    assert any("several scenarios" in warning for warning in proposals[0].warnings)


def test_repeated_requests_do_not_clutter_the_log(campaign):
    for act in (
        lambda: campaign.propose(CONTEXT),
        campaign.accept,
        lambda: campaign.edit({"ech_power": 1.5}),
        campaign.reject,
        lambda: campaign.set_limits({"ech_power": (0, 3)}),
        lambda: campaign.set_gyrotron("g4", out=True),
        lambda: campaign.configure(shots_per_day=5, reference=REFERENCE),
        lambda: campaign.note("wall looks dirty"),
    ):
        before = campaign.revision
        first, after = act(), campaign.revision
        assert act() == first
        assert campaign.revision == after > before


def test_limits_and_steps_hold_shot_after_shot(campaign):
    limits = {"ech_center": (0.3, 0.6), "ech_power": (0.5, 2.0)}
    steps = {"ech_center": 0.02, "ech_power": 0.2}
    campaign.set_limits(limits)
    campaign.configure(max_step=steps)
    last = campaign.record(
        NEXT, SETTINGS | {"ech_center": 0.59, "ech_power": 0.6}, onset=2
    ).settings
    for _ in range(4):
        proposal = campaign.propose(CONTEXT, exploration="exploring")
        for controls in [proposal.controls, *(a.controls for a in proposal.alternatives)]:
            for name, (low, high) in limits.items():
                assert low <= controls[name] <= high
                assert abs(controls[name] - last[name]) <= steps[name] + 1e-12
        assert proposal.changes["ech_center"] == (
            last["ech_center"],
            proposal.controls["ech_center"],
        )
        last = campaign.record(proposal.shot, onset=2.0).settings


def test_limits_win_when_the_last_shot_lay_far_outside_them(campaign):
    campaign.set_limits({"ech_center": (0.3, 0.5)})
    campaign.configure(max_step={"ech_center": 0.03})
    campaign.record(NEXT, SETTINGS | {"ech_center": 0.7}, onset=2.0)
    proposal = campaign.propose(CONTEXT)
    assert 0.47 <= proposal.controls["ech_center"] <= 0.5
    assert any("limits win" in warning for warning in proposal.warnings)


def test_moving_controls_stay_inside_the_limits_and_are_learned(campaign):
    campaign.set_limits({"ech_center": (0.4, 0.5)})
    proposal = campaign.propose(CONTEXT, knots=[2, 5])
    assert [time for time, _ in proposal.knots] == [2, 5]
    assert all(0.4 <= controls["ech_center"] <= 0.5 for _, controls in proposal.knots)
    campaign.record(NEXT, onset=3.0)
    assert campaign.observations()[1][0].knots == proposal.knots
    assert [time for time, _ in campaign.repeat().knots] == [2, 5]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda c: c.set_gyrotron("G4", out=True), "G4 is out"),
        (lambda c: c.set_limits({"ech_power": (0, 1)}), "limit on ECH power"),
        (lambda c: c.configure(reference=1030), "reference shot: 1030"),
        (lambda c: c.configure(heating_window=(2, 5)), "heating window: 2 to 5 s"),
        (lambda c: c.configure(kernel="rbf"), "kernel: rbf"),
        (lambda c: c.record(NEXT, onset=2.5), f"shot {NEXT}"),
    ],
)
def test_a_change_makes_the_proposal_stale(campaign, proposal, tmp_path, change, reason):
    campaign.note("notes change nothing")
    assert proposal.stale == []
    change(Campaign.open(campaign.folder))
    assert reason in proposal.stale[0]
    for use in (campaign.accept, lambda: campaign.export(tmp_path / "out.csv", "csv")):
        with pytest.raises(InputError, match="stale"):
            use()
    assert campaign.propose(CONTEXT).stale == []


def test_a_proposal_uses_only_the_gyrotrons_that_work(campaign):
    for name in ("G4", "G9", "G11", "G12"):
        campaign.set_gyrotron(name, out=True)
    working = [campaign.device.hardware.gyrotrons[name].power for name in ("G5", "G8")]
    assert 0 < campaign.propose(CONTEXT).controls["ech_power"] <= sum(working) + 1e-9


def test_the_heating_window_shapes_the_trajectories(campaign):
    campaign.configure(heating_window=(2.0, 4.0))
    power = campaign.edit(SETTINGS).trajectories["ech_power"]
    assert power.sel(time=[1.9, 3.0, 4.1], method="nearest").values == pytest.approx([0, 2, 0])


def test_a_reference_without_ech_leaves_the_window_a_guess(campaign):
    unheated = traced(NEXT, SETTINGS | {"ech_power": 0.0})
    campaign.record(NEXT, source=unheated)
    assert not campaign.setup.scenario.warnings
    campaign.configure(reference=NEXT)
    assert "heating window is a guess" in campaign.setup.scenario.warnings[0]


def test_decisions(campaign, proposal):
    first = proposal
    second = campaign.propose({"beta_n": 3.1})
    with pytest.raises(InputError, match="replaced"):
        campaign.accept(first)
    assert campaign.reject(why="too bold").decision == second.decision == "rejected"
    assert campaign.proposal is None
    offered = campaign.propose(CONTEXT)
    looked = campaign.what_if({"ech_power": 1.0})
    assert (looked.id, campaign.proposal) == (None, offered)
    edited = campaign.edit({"ech_power": 1.0})
    assert (edited.origin, edited.decision, edited.plan) == ("edit", "accepted", looked.plan)
    assert edited.settings == pytest.approx(offered.settings | {"ech_power": 1.0}, abs=0.005)
    campaign.record(NEXT, stable_until=5.5)
    repeated = campaign.repeat()
    assert repeated.settings == pytest.approx(edited.settings, abs=0.005)
    assert (repeated.shot, repeated.decision) == (NEXT + 1, "accepted")


def test_a_repeat_moves_no_mirror_until_the_hardware_changes(campaign, proposal):
    fired = proposal
    campaign.record(NEXT, stable_until=5.5)
    campaign.propose(CONTEXT, shot=NEXT + 5)
    repeated = campaign.repeat()
    assert (repeated.plan, repeated.shot) == (fired.plan, NEXT + 5)
    strongest = max(fired.plan.steps[0].beams, key=lambda beam: beam.power).name
    campaign.set_gyrotron(strongest, out=True)
    assert {b.name: b.power for b in campaign.repeat().plan.steps[0].beams}[strongest] == 0


def test_every_caller_has_the_same_coming_shot_and_default_settings(campaign):
    assert campaign.default_settings == SETTINGS
    campaign.record(NEXT, SETTINGS | {"ech_power": 1.0}, onset=2.0)
    assert campaign.what_if({}).settings["ech_power"] == campaign.default_settings["ech_power"] == 1
    rejected = campaign.reject(campaign.propose({"beta_n": 3.2}, shot=NEXT + 6))
    trial = campaign.what_if({})
    assert {trial.shot, campaign.next_shot, campaign.status()["next_shot"]} == {NEXT + 6}
    assert trial.plan.wanted == campaign.default_settings == rejected.settings
    assert campaign.propose(CONTEXT).shot == NEXT + 6


def test_a_proposal_for_a_recorded_shot_says_so(campaign):
    campaign.record(NEXT, SETTINGS, onset=2.0)
    assert any("already recorded" in text for text in campaign.propose(CONTEXT, shot=NEXT).warnings)


def test_an_edit_may_not_break_a_limit(campaign):
    campaign.set_limits({"ech_power": (0, 1.5)})
    with pytest.raises(InputError, match="ech_power"):
        campaign.edit(SETTINGS)


def test_what_was_exported_is_what_a_record_assumes(campaign, tmp_path):
    with pytest.raises(InputError, match="practice"):
        campaign.export(tmp_path / "target", "pcs", settings=SETTINGS)
    assert campaign.proposal is None
    with pytest.raises(InputError, match="own files"):
        campaign.export(campaign.folder / "log.sqlite", "csv", settings=SETTINGS)
    target, sidecar = campaign.export(tmp_path / "target", "pcs", practice=True, settings=SETTINGS)
    record = campaign.record(NEXT, onset=2.5)
    assert target.read_text().startswith("COL_NAMES")
    assert json.loads(sidecar.read_text())["proposal"]["id"] == record.proposal
    assert record.settings == pytest.approx(SETTINGS, abs=0.005)


def test_the_highest_pressure_keeps_its_chance_and_its_limit(campaign):
    for shot in range(NEXT, NEXT + 6):
        campaign.record(shot, SETTINGS | {"beta_n": 3.6}, onset=1.8)
    campaign.set_limits({"beta_n": (2.0, 3.5)})
    revision = campaign.revision
    safe, bold = campaign.highest("beta_n", 0.5), campaign.highest("beta_n", 0.01)
    assert safe.context["beta_n"] < bold.context["beta_n"] == 3.5
    assert campaign.predict(safe.settings).p_stable >= 0.5
    assert campaign.highest("beta_n", 1.0) is None
    assert campaign.revision == revision


def test_a_map_agrees_with_single_forecasts(campaign):
    chances = campaign.stability_map(SETTINGS, "ech_center", "ech_power", points=5)
    assert chances["posterior"].dims == ("ech_power", "ech_center")
    for row, column in ((3, 2), (2, 4)):
        point = chances["posterior"][row, column]
        there = SETTINGS | {name: float(point[name]) for name in point.coords}
        assert float(point) == pytest.approx(campaign.predict(there).p_stable, abs=0.03)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"context": {}}, "No value for beta_n"),
        ({"context": {"betan": 3}}, "mean beta_n"),
        ({"context": {"beta_n": math.inf}}, "beta_n is inf"),
        ({"context": {"beta_n": 32}}, "beta_n is 32"),
        ({"context": SETTINGS}, "ech_center is a control"),
        ({"exploration": "wild"}, "cautious"),
        ({"exploration": 2}, "exploration is 2"),
        ({"shots_left": 0}, "shots_left is 0"),
        ({"knots": [3, 2]}, "rising"),
        ({"knots": [2000, 3000]}, "milliseconds"),
    ],
)
def test_a_bad_request_is_refused_by_name(campaign, asked, message):
    with pytest.raises(InputError, match=message):
        campaign.propose(**{"context": CONTEXT} | asked)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": 5}, "Shot 5 is not in"),
        ({"limits": {"ech_center": (0.6, 0.3)}}, "allows nothing"),
        ({"limits": {"ech_power": (0, 2500)}}, "2.5 MW"),
        ({"limits": {"ech_center": (0.75, 0.8)}}, "ech_center"),
        ({"limits": {"gas": (0, 1)}}, "'gas' is not a setting"),
        ({"max_step": {"ech_power": 0}}, "largest step"),
        ({"heating_window": (1200, 5500)}, "milliseconds"),
        ({"kernel": "square"}, "no kernel 'square'"),
        ({"model": "nowhere"}, "nowhere holds no"),
        ({"until": 3}, "archive starts at 1000"),
    ],
)
def test_a_refused_campaign_leaves_nothing_behind(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Campaign.create(tmp_path / "c", shared_archive(tmp_path), **options)
    assert list(tmp_path.iterdir()) == []


def test_an_interrupted_start_leaves_nothing_and_an_existing_one_is_kept(campaign, monkeypatch):
    archive = shared_archive(campaign.folder.parent)
    with pytest.raises(InputError, match="already holds a campaign"):
        Campaign.create(campaign.folder, archive)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Log, "create", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Campaign.create(campaign.folder.with_name("other"), archive)
    assert list(campaign.folder.parent.iterdir()) == [campaign.folder]


def test_a_campaign_outlives_its_archive_and_stops_at_until(tmp_path):
    campaign = Campaign.create(tmp_path / "c", small_archive(tmp_path / "a"), until=1034)
    shutil.rmtree(tmp_path / "a")
    campaign.configure(reference=1030)
    assert campaign.next_shot == 1035
    assert [o.shot for o in campaign.observations()[0]] == list(range(1030, 1035))


def test_a_device_without_controls_is_explained(tmp_path):
    bare = DEVICE.model_copy(update={"settings": {}, "waveforms": (), "hardware": None})
    with pytest.raises(InputError, match="nothing to control"):
        Campaign.create(tmp_path / "c", Archive.create(tmp_path / "a", bare))
