"""Slips of a path, damaged files and odd text harm nothing, and are met in words."""

import csv
import io
import json
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from campaigns import DEVICE, NEXT, SETTINGS, new_campaign, traced
from safetensors.numpy import save_file
from starlette.testclient import TestClient

from nextshot import Archive, InputError, Model
from nextshot.control.log import store
from nextshot.data_pipeline.archive import store as archive_store
from nextshot.data_pipeline.files import write_atomically
from nextshot.ui import upload_process
from nextshot.ui.cli import main
from nextshot.ui.service import create_service


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["nextshot", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


def test_no_command_writes_over_another_campaign(run, campaign, tmp_path):
    other = new_campaign(tmp_path, "other")
    other.record(NEXT, source=traced(NEXT))
    campaign.edit(SETTINGS)
    before = {path: path.read_bytes() for path in other.folder.rglob("*.*")}
    for path in (*before, other.folder / "log.sqlite-wal"):
        assert run("logbook", campaign.folder, "--csv", path)[0] == 2
        assert run("export", campaign.folder, path, "--format", "csv")[0] == 2
        with pytest.raises(OSError, match="belongs to the campaign"):
            write_atomically(path, "as any other command would")
    assert {path: path.read_bytes() for path in other.folder.rglob("*.*")} == before
    assert run("logbook", campaign.folder, "--csv", other.folder / "notes.csv")[0] == 0
    assert run("logbook", campaign.folder, "--csv", ".") == (
        2,
        "Error: . is a folder. Name a file.\n",
    )


@pytest.mark.parametrize("lost", [1, 2])
def test_an_archive_that_lacks_a_block_says_so(tmp_path, monkeypatch, lost):
    monkeypatch.setattr(archive_store, "BLOCK_SHOTS", 1)
    Archive.create(tmp_path, DEVICE).add(traced(number) for number in range(3))
    (tmp_path / (name := f"block-0000{lost}.nc")).unlink()
    with pytest.raises(InputError, match=f"lacks {name}"):
        _ = Archive.open(tmp_path).infos
    manifest = json.loads((tmp_path / "archive.json").read_text())
    manifest["blocks"].remove(name)
    (tmp_path / "archive.json").write_text(json.dumps(manifest))
    assert len(Archive.open(tmp_path).infos) == 2

    del manifest["blocks"]  # as the first release wrote it
    (tmp_path / "archive.json").write_text(json.dumps(manifest))
    (tmp_path / "block-00000.nc").unlink()
    with pytest.warns(UserWarning, match="lacks block-00000"):
        assert len(Archive.open(tmp_path).infos) == 1


@pytest.mark.parametrize("kept", [0, 5000])
def test_an_empty_or_cut_log_is_not_backed_up(campaign, tmp_path, request, kept):
    log = campaign.folder / "log.sqlite"
    log.write_bytes(log.read_bytes()[:kept])
    command = [
        "sh",
        request.config.rootpath / "deploy" / "backup.sh",
        campaign.folder,
        tmp_path / "b",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "empty or damaged" in result.stderr) == (1, True)
    assert list((tmp_path / "b").iterdir()) == []


def test_a_damaged_model_is_named(tmp_path):
    model = Path(__file__).parents[1] / "release" / "399fc8e" / "model"
    weights = shutil.copytree(model, tmp_path / "model") / "model.safetensors"
    whole = weights.read_bytes()
    size = int.from_bytes(whole[:8], "little")
    about = json.loads(whole[8 : 8 + size])["__metadata__"]["nextshot"]
    damages = [lambda cut=cut: weights.write_bytes(whole[:cut]) for cut in (0, 100, -100)]
    damages += [lambda t=t: save_file({}, weights, {"nextshot": t}) for t in (about, about[:99])]
    for damage in damages:
        damage()
        with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
            Model.load(weights.parent)


def test_a_locked_log_lets_a_supervisor_restart(run, campaign, monkeypatch, request):
    monkeypatch.setattr(store, "LOCK_WAIT_S", 0.01)
    unit = (request.config.rootpath / "deploy" / "systemd" / "nextshot@.service").read_text()
    with sqlite3.connect(campaign.folder / "log.sqlite") as holder:
        holder.execute("BEGIN EXCLUSIVE")
        code, said = run("serve", campaign.folder, "--port", 0)
    assert (code, "locked" in said) == (75, True)
    assert "RestartPreventExitStatus=2\n" in unit


def test_a_carriage_return_starts_no_row(campaign):
    campaign.note("a\r=2+2")
    rows = list(csv.reader(io.StringIO(campaign.logbook_csv(), newline="")))
    assert (len(rows), rows[-1][5]) == (3, "a\r=2+2")


def test_terminal_escapes_are_spelled_out(run, campaign):
    text, folder = "x\x1b]0;title\x07\x9b2J\ry", campaign.folder
    campaign.as_user(text).note(text)
    for words in (
        ["record", folder, NEXT, "--fault", text],
        ["record", folder, NEXT, "--fault", "another"],
        ["status", folder],
        ["logbook", folder],
    ):
        said = run(*words)[1]
        assert r"x\x1b]0;title\x07\x9b2J\ry" in said
        assert not set(said) & set("\x1b\x07\x9b\r")


def test_a_slow_upload_is_stopped_while_health_answers(campaign, tmp_path, monkeypatch):
    """The reader's process is held up at its start, as a costly file would hold it later."""
    (tmp_path / "sitecustomize.py").write_text(
        f"import time; open({str(tmp_path / 'reading')!r}, 'w'); time.sleep(60)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(upload_process, "TIME_LIMIT_S", 2)
    with (
        TestClient(create_service(campaign), "http://localhost") as service,
        ThreadPoolExecutor() as pool,
    ):
        upload = pool.submit(service.post, f"/upload?shot={NEXT}", content=b"shot,onset")
        while not (upload.done() or (tmp_path / "reading").exists()):
            time.sleep(0.01)
        assert (service.get("/health").status_code, upload.done()) == (200, False)
        assert "could not be read within 2 s" in upload.result().json()["detail"]
    assert campaign.revision == 1
