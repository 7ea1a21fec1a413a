import pytest
from planning import DEVICE, with_hardware
from pydantic import ValidationError

from nextshot.control.plans.planning import make_plan
from nextshot.data_pipeline.shot import Shot, ShotInfo

HARDWARE = DEVICE.hardware


def test_the_shipped_table_is_for_co_current_launch():
    center, width = HARDWARE.tables["x2"].deposition([100, 110, 120, 124])
    assert center.tolist() == [0.70, 0.48, 0.26, 0.16]
    assert width.tolist() == [0.035, 0.035, 0.044, 0.056]
    assert (HARDWARE.launch, HARDWARE.illustrative) == ("co", True)


@pytest.mark.parametrize(
    ("field", "angle", "center", "width"),
    [
        (-1.6, 120, 0.42, 0.072),
        (1.6, 100, 0.77, 0.048),
        (1.75, 120, 0.265, 0.059),
        (1.88, 120, 0.26, 0.044),
        (2.0, 124, 0.22, 0.047),
        (2.2, 124, 0.45, 0.042),
    ],
)
def test_the_shipped_table_follows_the_field(field, angle, center, width):
    table = HARDWARE.in_plasma({"bt": field, "density": 4}).tables["x2"]
    assert table.deposition(angle) == pytest.approx((center, width))


@pytest.mark.parametrize(
    ("field", "aim", "warned"), [(2.0, 0.45, False), (2.15, 0.5, True), (2.0, 0.7, True)]
)
def test_a_plan_warns_of_a_field_or_an_angle_that_the_scan_lacks(field, aim, warned):
    point = {"at": 2.07, "angle": (110, 124), "center": (0.57, 0.31), "width": (0.031, 0.045)}
    table = HARDWARE.tables["x2"].model_dump() | {"by_field": {"nominal": 1.88, "points": [point]}}
    settings = {"beta_n": 3.0, "ech_center": aim, "ech_width": 0.035, "ech_power": 0.5}
    reference = Shot(ShotInfo(shot=1, scenario={"bt": field}))
    for device, expected in ((with_hardware(tables={"x2": table}), warned), (DEVICE, False)):
        warnings = make_plan(device, settings, reference=reference).warnings
        assert any(f"no rays for bt = {field:g}" in text for text in warnings) == expected


def test_the_shifts_with_field_and_density_add():
    denser = {"at": 6, "angle": (110, 120), "center": (0.52, 0.34), "width": (0.035, 0.054)}
    table = HARDWARE.tables["x2"].model_dump() | {"by_density": {"nominal": 4, "points": [denser]}}
    hardware = with_hardware(tables={"x2": table}).hardware
    shifted = hardware.in_plasma({"bt": 1.6, "density": 5}).tables["x2"]
    assert shifted.deposition(120) == pytest.approx((0.42 + 0.08 / 2, 0.072 + 0.01 / 2))
    assert hardware.in_plasma({}) == hardware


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


def test_a_plan_uses_the_table_at_its_reference_s_field_and_states_its_volume_s_error():
    settings = {"beta_n": 3.0, "ech_center": 0.3, "ech_width": 0.06, "ech_power": 0.5}
    nominal, weak = (
        make_plan(DEVICE, settings, reference=Shot(ShotInfo(shot=1, scenario={"bt": field})))
        for field in (1.88, 1.6)
    )
    assert nominal.settings["ech_center"] == pytest.approx(0.3, abs=0.01)
    assert weak.settings["ech_center"] == pytest.approx(0.42, abs=0.01)
    assert "7-18%" in weak.heating.volume_source
