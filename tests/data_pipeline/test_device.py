from pathlib import Path

import pytest
import tomli_w

from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.errors import InputError

HBT_EP = Path(__file__).parents[2] / "examples" / "hbt-ep.toml"


def site(tmp_path, text):
    (tmp_path / "site.toml").write_text(f'extends = "DIII-D"\n{text}')
    return load_device(tmp_path / "site.toml")


def test_a_site_file_changes_only_what_it_names(tmp_path):
    device = site(
        tmp_path,
        """
        event.rule.threshold = 10
        event.second_mode = false
        sources.mdsplus.pinj = { name = 'ptdata2("bmspinj",{shot})' }
        """,
    )
    assert (device.event.rule.threshold, device.event.rule.duration) == (10, 0.05)
    assert device.event.second_mode is None
    (pinj,) = device.sources["mdsplus"]["pinj"]
    assert (pinj.tree, pinj.unit) == (None, None)
    assert device.sources["mdsplus"]["ip"] == load_device().sources["mdsplus"]["ip"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("event.rule.treshold = 10", "event.rule.treshold: no such key"),
        ('event.rule.signal = "n3rms"', "n3rms, which is not under"),
        ('sources.table.betan = "x"', "did you mean beta_n"),
        ('sources.table.ip = { name = "x", unit = "kW" }', "kW can't be converted to MA"),
        ("time.step = 1e-9", "20,000 steps"),
        ("settings.beta_n.range = [4, 1]", "from low to high"),
        ('hardware.signals.field = "b"', "hardware.signals uses b"),
        ('hardware.signals.density = "denstiy"', "did you mean density"),
        ('hardware.signals.beam_target = "betan"', "did you mean beta_n"),
        ('hardware.signals.feild = "bt"', "feild: no such key"),
        ('signals.time = { role = "state", unit = "s" }', "can't be a name"),
        ("format = 4", "format version 4"),
        ('sources.mdsplus.ip = "\\TOP.IP"', "single quotes"),
        ("name = “DIII-D”", "straight quotes"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        site(tmp_path, text)


def test_a_site_file_that_forgets_to_extend_is_told_so(tmp_path):
    (tmp_path / "site.toml").write_text("event.rule.threshold = 10")
    with pytest.raises(InputError, match='add extends = "DIII-D"'):
        load_device(tmp_path / "site.toml")


def test_a_site_s_own_hardware_inherits_no_example_figure(tmp_path):
    example = load_device().hardware
    own = example.model_dump(mode="json", exclude_none=True, exclude={"signals"})
    own |= {"illustrative": False, "gyrotrons": {"LEIA": own["gyrotrons"]["G4"]}}
    with pytest.raises(InputError, match=r"inherits example figures: gyrotrons\.G4, "):
        site(tmp_path, tomli_w.dumps({"hardware": own}))
    own["gyrotrons"] |= dict.fromkeys(example.gyrotrons, False)
    hardware = site(tmp_path, tomli_w.dumps({"hardware": own})).hardware
    assert (list(hardware.gyrotrons), hardware.signals) == (["LEIA"], example.signals)


def test_a_version_1_site_file_keeps_its_own_rows_and_mirror_ranges(tmp_path):
    rows = "[0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1]"
    text = f"format = 1\nhardware.tables.x2.center = {rows}\n"
    device = site(tmp_path, text + "hardware.gyrotrons.G4.angles = [100, 128]")
    table = device.hardware.in_plasma({"bt": 1.6}).tables["x2"]
    assert table.deposition([110, 128])[0].tolist() == [0.5, 0.1]
    assert device.format == load_device().format


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_is_the_same_device(tmp_path, encoding):
    path = tmp_path / "device.toml"
    path.write_text("# 50 µs\n" + HBT_EP.read_text(), encoding, newline="\r\n")
    assert load_device(path) == load_device(HBT_EP)
