import pytest
import xarray as xr

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError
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
