"""Each release stays in place: what it stored opens whole, and what it offered remains."""

import json
import shutil
from pathlib import Path

import pytest
import surface
from release import contents

from nextshot import Archive, Campaign, ingest
from nextshot.control.optimizers.base import METHOD_VERSION

CONTEXT = {"beta_n": 3.0}
METHODS = {"399fc8e": 1, "ed2f07c": 2}


@pytest.fixture(params=METHODS)
def stored(request, tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / request.param, tmp_path / request.param))


def pinned(stored, *kinds):
    lines = (stored / "surface.txt").read_text().splitlines()
    chosen = {line for line in lines if line.split()[0] in kinds}
    assert chosen
    return chosen


def differences(then, now, path=""):
    """Where `now` lacks or changes something of `then`. It may add keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from differences(value, now.get(key, "missing"), f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif then != now:
        yield f"{path}: {then} is now {now}"


def test_all_that_it_stored_reads_the_same(stored):
    then = json.loads((stored / "contents.json").read_text())
    assert list(differences(then, contents(stored))) == []


def test_its_proposals_recompute_and_name_the_method_as_the_cause_of_a_difference(stored):
    campaign = Campaign.open(stored / "campaign")
    method = METHODS[stored.name]
    assert len(campaign.proposals) == {1: 7, 2: 8}[method]
    for logged in campaign.proposals:
        again = campaign.recompute(logged)
        assert (logged.method, again.method) == (method, METHOD_VERSION)
        assert again.forecast.p_stable == pytest.approx(logged.forecast.p_stable, abs=0.25)
        if method < METHOD_VERSION:
            assert f"version {method}" in again.why_it_differs(logged)


@pytest.mark.slow
def test_its_campaign_carries_on(stored):
    campaign = Campaign.open(stored / "campaign")
    before = campaign.logbook()
    campaign.reject()
    proposal = campaign.accept(campaign.propose(CONTEXT))
    assert {beam.name: beam.power for beam in proposal.plan.steps[0].beams}["G4"] == 0
    assert all(path.exists() for path in campaign.export(stored / "plan.csv", practice=True))
    record = campaign.record(proposal.shot, onset=2.2)
    assert (record.proposal, record.settings) == (proposal.id, proposal.settings)
    campaign.configure(horizon=5.0)
    assert campaign.propose(CONTEXT).forecast.horizon == 5.0
    assert str(record.shot) in campaign.report()
    after = Campaign.open(stored / "campaign").logbook()
    assert [(r.when, r.kind) for r in after[: len(before)]] == [(r.when, r.kind) for r in before]


@pytest.mark.slow
def test_its_archive_takes_more_shots_and_starts_a_campaign_with_its_model(stored):
    (stored / "more.csv").write_text(
        "shot,beta_n,ech_center,ech_width,ech_power,onset\n199500,3,0.4,0.06,2,2.5\n"
    )
    ingest(stored / "archive", [stored / "more.csv"], device=stored / "site.toml")
    archive = Archive.open(stored / "archive")
    assert (len(archive.infos), archive.infos[-1].onset) == (37, 2.5)
    campaign = Campaign.create(stored / "new", archive, stored / "model")
    assert campaign.propose(CONTEXT).shot == 199_501


@pytest.mark.parametrize("stored", ["ed2f07c"], indirect=True)
def test_its_goal_and_queue_carry_on(stored):
    campaign = Campaign.open(stored / "goal")
    first = campaign.accept(campaign.propose())
    assert (first.role, first.settings["ech_center"]) == ("scan", 0.4)
    campaign.record(first.shot, onset=2.2)
    assert [shot.role for shot in campaign.queue.values()] == ["scan", "scan", "control"]
    campaign.dequeue()
    chosen = campaign.propose()
    assert chosen.outlook is not None
    assert chosen.settings["ech_power"] <= 2.2
    assert "torque" in chosen.controls


def test_its_modules_import(stored):
    assert [line for line in pinned(stored, "import") if not surface.is_importable(line)] == []


def test_its_names_members_and_arguments_remain(stored):
    found = surface.python_surface(Campaign.open(stored / "campaign"))
    assert sorted(pinned(stored, "name", "member", "argument", "requires") - set(found)) == []


def test_its_flags_and_routes_remain(stored):
    found = {*surface.flags(), *surface.routes(Campaign.open(stored / "campaign"))}
    assert sorted(pinned(stored, "command", "flag", "route") - found) == []


def test_its_json_keys_remain(stored, tmp_path, tiny_model):
    commands = surface.COMMANDS + surface.SINCE_GOALS * (stored / "goal").exists()
    found = {
        *surface.json_keys(stored, tmp_path / "used", commands),
        *surface.card_keys(tiny_model),
    }
    assert sorted(pinned(stored, "json") - found) == []
