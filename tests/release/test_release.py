"""Release 399fc8e stays in place: what it stored opens whole, and what it offered remains."""

import json
import shutil
from pathlib import Path

import pytest
import surface
from release import contents

from nextshot import Archive, Campaign, ingest
from nextshot.control.optimizers.base import METHOD_VERSION

FIXTURES = Path(__file__).parent / "399fc8e"
PINNED = (FIXTURES / "surface.txt").read_text().splitlines()
CONTEXT = {"beta_n": 3.0}


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(FIXTURES, tmp_path / "stored"))


def lost(kinds, found):
    pinned = {line for line in PINNED if line.startswith(kinds)}
    assert pinned
    return sorted(pinned - set(found))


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
    then = json.loads((FIXTURES / "contents.json").read_text())
    assert list(differences(then, contents(stored))) == []


def test_its_proposals_recompute_and_name_the_method_as_the_cause_of_a_difference(stored):
    campaign = Campaign.open(stored / "campaign")
    assert len(campaign.proposals) == 7
    for logged in campaign.proposals:
        again = campaign.recompute(logged)
        assert (logged.method, again.method) == (1, METHOD_VERSION)
        assert again.forecast.p_stable == pytest.approx(logged.forecast.p_stable, abs=0.25)
        assert "version 1" in again.why_it_differs(logged)


def test_its_campaign_carries_on(stored):
    campaign = Campaign.open(stored / "campaign")
    before = campaign.logbook()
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


def test_its_archive_takes_more_shots_and_starts_a_campaign_with_its_model(stored):
    (stored / "more.csv").write_text(
        "shot,beta_n,ech_center,ech_width,ech_power,onset\n199500,3,0.4,0.06,2,2.5\n"
    )
    ingest(stored / "archive", [stored / "more.csv"], device=stored / "site.toml")
    archive = Archive.open(stored / "archive")
    assert (len(archive.infos), archive.infos[-1].onset) == (37, 2.5)
    campaign = Campaign.create(stored / "new", archive, stored / "model")
    assert campaign.propose(CONTEXT).shot == 199_501


def test_its_modules_import():
    lines = [line for line in PINNED if line.startswith("import ")]
    assert [line for line in lines if not surface.is_importable(line)] == []


def test_its_names_members_and_arguments_remain(stored):
    found = surface.python_surface(Campaign.open(stored / "campaign"))
    assert lost(("name ", "member ", "argument ", "requires "), found) == []


def test_its_flags_and_routes_remain(stored):
    found = [*surface.flags(), *surface.routes(Campaign.open(stored / "campaign"))]
    assert lost(("command ", "flag ", "route "), found) == []


def test_its_json_keys_remain(stored, tmp_path, tiny_model):
    found = [*surface.json_keys(stored, tmp_path), *surface.card_keys(tiny_model)]
    assert lost(("json ",), found) == []
