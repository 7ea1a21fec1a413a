import json
from pathlib import Path

import pytest

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import Device, load_device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.outcome import Outcome
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts, ShotInfo

DEVICE = load_device()
ROOT = Path(__file__).parents[2]


def site(tmp_path, text):
    (tmp_path / "site.toml").write_text(f'format = 2\nextends = "DIII-D"\n{text}')
    return load_device(tmp_path / "site.toml")


def test_diii_d_lists_its_endings_with_their_surfaces():
    levels = {key: e.surface and e.surface.level for key, e in DEVICE.endings.items()}
    assert list(levels.items()) == [
        ("tearing", 2.0),
        ("tearing-3/2", 1.5),
        ("locked", None),
        ("disruption", None),
    ]
    assert DEVICE.endings["tearing-3/2"].rule.signal == "n2rms"
    assert DEVICE.ending_named(" Locked Mode") == "locked"
    with pytest.raises(InputError, match="Choose from tearing, tearing-3/2"):
        DEVICE.ending_named("VDE")


def test_other_devices_keep_their_one_event(tmp_path):
    golem = load_device(ROOT / "examples" / "golem.toml")
    assert list(golem.endings) == ["end of the plasma"]
    assert golem.event.surface is None
    assert list(site(tmp_path, 'event.name = "disruption"').endings) == ["disruption"]
    assert list(site(tmp_path, "other_endings = false").endings) == ["tearing"]
    removed = "signals.q = false\nsources.mdsplus.q = false\nsources.data_fetching.q = false"
    assert not any(ending.surface for ending in site(tmp_path, removed).endings.values())


def test_a_released_archive_has_the_device_that_its_file_gives_today():
    release = ROOT / "tests" / "release" / "399fc8e"
    archive = Archive.open(release / "archive")
    archive.require_compatible(load_device(release / "site.toml"))
    assert list(archive.device.endings) == list(DEVICE.endings)
    assert Device.model_validate(archive.device.model_dump(mode="json")) == archive.device
    assert "endings" not in json.loads(archive.infos[0].model_dump_json())


def test_the_first_ending_gives_the_onset_and_the_last_the_name():
    stated = Facts(onset=2.0, endings={"disruption": 2.6, "locked": 2.3})
    info = prepare_shot(DEVICE, 1, {}, stated=stated).info
    assert list(info.began(DEVICE)) == ["tearing", "locked", "disruption"]
    assert info.ended(DEVICE) == Outcome(2.0, True, "disruption")
    assert info.ended(DEVICE, ["tearing"]) == Outcome(2.0, True, "tearing")
    assert info.ended(DEVICE, ["locked"]) == Outcome(2.3, True, "locked")


@pytest.mark.parametrize(
    ("flag", "stable_until", "ending"),
    [
        ("unresolved: disruption at 3.25 s with no tearing mode", None, "disruption"),
        ("unresolved: collapse at 3.25 s with no tearing mode", None, "disruption"),
        ("n=2 mode at 3.25 s", 5.5, "tearing-3/2"),
    ],
)
def test_the_flags_of_a_released_shot_give_its_other_endings(flag, stable_until, ending):
    info = ShotInfo(shot=1, stable_until=stable_until, flags=(flag,))
    assert info.ended(DEVICE) == Outcome(3.25, True, ending)
    assert info.ended(DEVICE, ["tearing"]) == Outcome.of(None, stable_until)
    assert info.model_copy(update={"label": Facts(fault="a trip")}).began(DEVICE) == {}


def test_an_ending_may_be_written_as_a_sentence():
    assert DEVICE.ending_named("Disruption.") == "disruption"
