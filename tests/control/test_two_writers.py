"""A colleague's change comes in the middle of a slow one, and neither is lost unsaid."""

import shutil

import pytest
from campaigns import NEXT, SETTINGS, shared_archive, traced

from nextshot import Archive, Campaign, InputError
from nextshot.control.log.folder import Sources


def once_before(monkeypatch, method, act):
    original = getattr(Sources, method)

    def overtaken(*arguments):
        monkeypatch.setattr(Sources, method, original)
        act()
        return original(*arguments)

    monkeypatch.setattr(Sources, method, overtaken)


def test_a_rebuild_never_undoes_an_update(campaign, tmp_path, monkeypatch):
    newer = Archive.open(shutil.copytree(shared_archive(tmp_path).folder, tmp_path / "newer"))
    newer.add([traced(NEXT)])
    once_before(monkeypatch, "build_scenario", lambda: Campaign.open(campaign.folder).update(newer))
    with pytest.raises(InputError, match="A colleague changed the scenario"):
        campaign.configure(horizon=5.0)
    assert campaign.setup.scenario.recipe.archive == newer.digest


@pytest.mark.parametrize("name", ["density", "ech_on"])
def test_a_record_that_races_a_freeing_has_the_freed_setting(campaign, monkeypatch, name):
    colleague = Campaign.open(campaign.folder)
    once_before(monkeypatch, "history", lambda: colleague.configure(free=[name]))
    record = campaign.record(NEXT, SETTINGS, onset=3.0)
    assert name in record.settings and record.teaches(campaign.device)
