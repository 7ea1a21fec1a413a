import numpy as np
import pytest
from planning import DEVICE, with_hardware
from pydantic import ValidationError

HARDWARE = DEVICE.hardware


def test_the_shipped_table_gives_the_published_peak_power_densities():
    center, width = HARDWARE.tables["x2"].deposition([100, 110, 120, 128])
    shell = 2 * DEVICE.volume * center
    peaks = 1 / (shell * width * np.sqrt(2 * np.pi))
    assert peaks == pytest.approx([0.65, 0.83, 1.10, 2.74], rel=0.03)
    assert HARDWARE.illustrative


def test_mirror_positions_stop_at_the_end_of_the_range():
    mirror = with_hardware(each={"G4": {"angles": (100, 101), "step": 0.3}}).hardware
    assert mirror.gyrotrons["G4"].positions.tolist() == [100, 100.3, 100.6, 100.9]


def test_an_unlisted_gyrotron_gets_a_table_only_if_there_is_no_choice():
    table = HARDWARE.tables["x2"]
    two = with_hardware(tables={"x2": table, "o2": table}).hardware
    assert HARDWARE.table_for("LEIA") == table
    assert two.table_for("LEIA") is None
    assert two.table_for("g4") == table


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"table": "o2"}, "not under tables"),
        ({"angles": (90, 120)}, "beyond its table"),
        ({"angles": (120, 100)}, "low to high"),
        ({"step": 1e-6}, "positions"),
        ({"power": 0}, "greater than 0"),
    ],
)
def test_an_impossible_gyrotron_is_refused(change, complaint):
    with pytest.raises(ValidationError, match=complaint):
        with_hardware(each={"G4": change})


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"width": (0.02, 0.03)}, "same length"),
        ({"angle": (128, 124, 120, 115, 110, 105, 100)}, "rise"),
    ],
)
def test_a_ragged_or_unsorted_table_is_refused(change, complaint):
    with pytest.raises(ValidationError, match=complaint):
        with_hardware(tables={"x2": HARDWARE.tables["x2"].model_dump() | change})
