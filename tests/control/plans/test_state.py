import pytest
from planning import COILS, DEVICE, out

from nextshot.control.plans.state import ALL_WELL, HardwareState
from nextshot.data_pipeline.errors import InputError


def test_a_gyrotron_that_comes_back_keeps_its_derating_until_restored():
    state = ALL_WELL.change(DEVICE, "g9", power=0.3).change(DEVICE, "G9", out=True)
    assert state.describe() == ["G9 is out", "G9 is derated to 0.3 MW"]
    assert state.change(DEVICE, "G9", out=False).describe() == ["G9 is derated to 0.3 MW"]
    assert state.change(DEVICE, "G9", restore=True) == ALL_WELL


def test_equal_hardware_compares_equal_however_it_got_there():
    assert out("G4", "G5") == out("G5", "G4")
    assert out("G4").change(DEVICE, "G4", out=False, power=0.55) == ALL_WELL
    assert HardwareState.model_validate_json(out("G4").model_dump_json()) == out("G4")


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("G7", {"out": True}, "Choose from G4, G5"),
        ("G4", {"power": 0.9}, "rated at 0.55 MW"),
        ("G4", {"power": 0.0}, "take it out"),
        ("G4", {"power": float("nan")}, "rated at"),
        ("G4", {"stuck": 45.0}, "from 100° to 124°"),
    ],
)
def test_an_impossible_change_is_refused(name, change, complaint):
    with pytest.raises(InputError, match=complaint):
        ALL_WELL.change(DEVICE, name, **change)


def test_a_device_without_gyrotrons_says_so():
    with pytest.raises(InputError, match="no gyrotrons"):
        ALL_WELL.change(COILS, "G4", out=True)
