import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import log_abuse
import pytest
from campaigns import CONTEXT, NEXT, SETTINGS, traced

from nextshot import Campaign, InputError, LogError
from nextshot.control.log import store as log


def abuse(how, campaign):
    command = [sys.executable, log_abuse.__file__, how, campaign.folder]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def sql(campaign, statement):
    with closing(sqlite3.connect(campaign.folder / "log.sqlite", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def numbers(campaign):
    return [record.shot for record in Campaign.open(campaign.folder).shots]


def test_200_kills_lose_no_acknowledged_record(campaign):
    result = abuse("kill", campaign)
    assert result["killed_mid_write"] > 0
    assert len(set(result["acknowledged"])) == len(result["acknowledged"]) >= 200
    assert set(result["acknowledged"]) <= set(numbers(campaign))
    assert sql(campaign, "PRAGMA integrity_check") == [("ok",)]
    assert campaign.record(1, SETTINGS, stable_until=5.5).shot == 1


def test_eight_writers_record_each_shot_once_and_need_no_torch(campaign):
    result = abuse("crowd", campaign)
    assert result["exits"] == [0] * 8
    assert not result["torch"]
    expected = [*result["acknowledged"], log_abuse.CONTESTED, *range(6000, 6012)]
    assert numbers(campaign) == sorted(expected)
    assert campaign.revision == 1 + 8 * 12 + 1 + 12
    (winner,) = result["winners"]
    assert {r.shot: r.onset for r in campaign.shots}[log_abuse.CONTESTED] == 2 + winner / 10


def test_a_full_disk_refuses_the_entry_and_keeps_the_rest(campaign):
    result = abuse("fill", campaign)
    assert "Nothing was stored" in result["error"]
    assert "space" in result["error"]
    assert result["acknowledged"] == result["readable"] == numbers(campaign) != []
    campaign.record(campaign.next_shot, SETTINGS, onset=2.5)
    assert len(campaign.propose(CONTEXT).shots_used) == len(result["acknowledged"]) + 1


def test_threads_that_ask_the_same_share_one_entry(campaign):
    with ThreadPoolExecutor(4) as pool:
        proposals = list(pool.map(lambda _: campaign.propose(CONTEXT), range(4)))
        list(pool.map(lambda _: campaign.record(NEXT, onset=2.5), range(8)))
    assert {proposal.id for proposal in proposals} == {2}
    assert campaign.revision == 3


def test_a_loaded_campaign_parses_only_what_others_add(campaign, monkeypatch):
    campaign.note("first")
    assert campaign.revision == 2
    Campaign.open(campaign.folder).as_user("Ada").record(NEXT, SETTINGS, onset=2.5)
    parsed, parse = [], log.Log._parse
    monkeypatch.setattr(log.Log, "_parse", lambda *a: parsed.append(a[1]) or parse(*a))
    assert [record.shot for record in campaign.shots] == [NEXT]
    assert campaign.logbook()[-1].who == "Ada"
    assert parsed == [3]


def test_a_copy_works_alone_and_recomputes_every_proposal(campaign, tmp_path):
    campaign.configure(max_step={"ech_center": 0.05})
    made = [campaign.propose(CONTEXT)]
    campaign.record(NEXT, source=traced(NEXT, onset=2.4))
    made.append(campaign.propose(CONTEXT, exploration="exploring"))
    campaign.set_gyrotron("G4", out=True)
    campaign.record(NEXT, stable_until=5.5, correct=True)
    made.append(campaign.edit(SETTINGS))
    campaign.configure(reference=1030)
    made.append(campaign.propose({"beta_n": 3.1}, shots_left=2))
    copy = Campaign.open(shutil.copytree(campaign.folder, tmp_path / "else where #1?"))
    shutil.rmtree(campaign.folder)
    for proposal in made:
        again = copy.recompute(proposal.id)
        assert (again.plan, again.forecast) == (proposal.plan, proposal.forecast)
    assert not made[0].matches(made[1])
    assert copy.traces(NEXT).info.stable_until == 5.5


def test_the_log_is_append_only_and_not_in_wal_mode(campaign):
    for statement in ("DELETE FROM entries", "UPDATE entries SET who = 'x'"):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            sql(campaign, statement)
    assert sql(campaign, "PRAGMA journal_mode") == [("delete",)]


def test_a_newer_format_is_refused(campaign):
    sql(campaign, "PRAGMA user_version = 4")
    with pytest.raises(InputError, match="format version 4"):
        Campaign.open(campaign.folder)


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_a_damaged_log_says_what_to_do(campaign, content):
    (campaign.folder / "log.sqlite").write_bytes(content)
    with pytest.raises(LogError, match="backup"):
        Campaign.open(campaign.folder)


def test_a_backup_restored_under_a_running_program_is_noticed(campaign):
    backup = (campaign.folder / "log.sqlite").read_bytes()
    campaign.note("lost with the restore")
    assert campaign.revision == 2
    (campaign.folder / "log.sqlite").write_bytes(backup)
    with pytest.raises(LogError, match="replaced"):
        campaign.note("must not follow the wrong entry")


def test_a_locked_log_gives_up_in_words(campaign, monkeypatch):
    monkeypatch.setattr(log, "LOCK_WAIT_S", 0.01)
    with closing(sqlite3.connect(campaign.folder / "log.sqlite", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(LogError, match="locked"):
            campaign.note("too busy")
