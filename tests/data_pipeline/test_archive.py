import json
import os

import pytest
import xarray as xr

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import CAMPAIGN_LOG, write_atomically
from nextshot.data_pipeline.ingest.pipeline import ingest
from nextshot.data_pipeline.shot import Shot, ShotInfo


@pytest.fixture
def archive(tmp_path, virtual_archive):
    archive = Archive.create(tmp_path / "archive", virtual_archive.device)
    archive.add([virtual_archive.shot(199000)])
    return archive


def test_xarray_opens_a_block_with_its_units(archive):
    with xr.open_dataset(archive.folder / "block-00000.nc") as block:
        assert block["te"].dims == ("shot", "time", "rho")
        assert block["te"].attrs["units"] == "keV"


def test_two_writers_lose_no_shot(archive):
    other = Archive.open(archive.folder)
    for number in range(1, 5):
        (archive, other)[number % 2].add([Shot(ShotInfo(shot=number))])
    assert [info.shot for info in Archive.open(archive.folder).infos] == [1, 2, 3, 4, 199000]


@pytest.mark.parametrize("name", ["archive.json", "block-00000.nc"])
def test_a_damaged_file_is_named(archive, name):
    path = archive.folder / name
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=name):
        list(Archive.open(archive.folder).read())


def test_an_ingest_that_is_run_again_clears_up_after_the_one_that_was_killed(tmp_path):
    (tmp_path / "a.csv").write_text("shot,onset\n1,2\n")
    ingest(folder := tmp_path / "A", tmp_path / "a.csv")
    whole = json.loads((folder / "archive.json").read_text())
    (folder / "archive.json").write_text(json.dumps(whole | {"blocks": []}))
    (folder / ".partial-0123abcd-archive.json").write_text("{")
    assert ingest(folder, tmp_path / "a.csv").summary()["unchanged"] == 1
    assert json.loads((folder / "archive.json").read_text()) == whole
    assert not list(folder.glob(".partial-*"))


def test_a_write_removes_abandoned_scratch_files_and_leaves_those_in_use(tmp_path):
    old, new = tmp_path / ".partial-0123abcd-model", tmp_path / ".partial-4567abcd-plan.csv"
    (old / "weights").mkdir(parents=True)
    new.touch()
    os.utime(old, (0, 0))
    write_atomically(tmp_path / "notes.txt", "")
    assert list(tmp_path.glob(".partial-*")) == [new]


def test_an_ingest_into_a_campaign_s_updated_archive_writes_nothing(tmp_path, archive):
    empty = Archive.create(tmp_path / "c" / "updates" / "archive-1", archive.device)
    (tmp_path / "c" / CAMPAIGN_LOG).touch()
    with pytest.raises(InputError, match="own files of the campaign"):
        ingest(empty.folder, archive.folder)
    assert [path.name for path in empty.folder.iterdir()] == ["archive.json"]
