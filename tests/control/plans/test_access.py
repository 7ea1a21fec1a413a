import numpy as np
import pytest
from planning import DEVICE, WINDOW, predictions, reference, settings

from nextshot.control.plans.access import check_predictions
from nextshot.control.plans.planning import ILLUSTRATIVE, make_plan
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Shot, ShotInfo


def plan_for(shot, **changed):
    return make_plan(DEVICE, settings(**changed), reference=shot, heating_window=WINDOW)


def test_a_good_reference_leaves_only_the_illustrative_warning():
    plan = plan_for(reference())
    assert (plan.warnings, plan.launch) == ((ILLUSTRATIVE,), "co")


@pytest.mark.parametrize(
    ("levels", "complaint"),
    [
        ({"bt": -1.2}, r"bt of 1.2 T.*from 1.6 to 2.2"),
        ({"density": 0.5}, "density of 0.5"),
        ({"density": 7.0}, "cutoff at 7.5"),
        ({"ne": 7.2}, "ne up to 7.2"),
        ({"bt": np.where(DEVICE.times > 5, 1.4, 1.9)}, "bt of 1.4"),
    ],
)
def test_a_plasma_outside_the_table_is_refused_unless_there_is_no_power(levels, complaint):
    with pytest.raises(InputError, match=complaint):
        plan_for(reference(**levels))
    assert plan_for(reference(**levels), power=0).settings["ech_power"] == 0


@pytest.mark.parametrize(
    "shot",
    [
        reference(density=np.where(DEVICE.times < 1, 0.2, 4.0)),
        reference(density=np.where(DEVICE.times > 3, 9.0, 4.0), onset=3.0),
        reference(density=np.where(np.arange(351) == 150, 30.0, 4.0)),
        reference(ne=np.where(DEVICE.rho < 0.1, 7.4, 5.0)),
    ],
    ids=["before heating", "after the onset", "a glitch", "inside the deposition"],
)
def test_densities_that_the_beams_never_meet_are_no_obstacle(shot):
    assert plan_for(shot).warnings == (ILLUSTRATIVE,)


@pytest.mark.parametrize(
    ("levels", "window"),
    [
        ({"ne": 7.2}, (3.0, 5.5)),
        ({"density": np.where(DEVICE.times > 2.5, 9.0, 4.0)}, (3.0, 5.5)),
        ({"density": np.where(DEVICE.times > 2.5, 4.0, 9.0)}, (3.0, 5.5)),
        ({"bt": np.where(DEVICE.times > 4, 1.2, 1.9)}, WINDOW),
    ],
)
def test_heating_after_the_reference_s_onset_is_checked_too(levels, window):
    with pytest.raises(InputError, match="Reference shot 7 has"):
        make_plan(
            DEVICE, settings(), reference=reference(onset=2.0, **levels), heating_window=window
        )


def test_heating_that_outlasts_the_reference_is_said_to_be_unchecked():
    plan = make_plan(DEVICE, settings(), reference=reference(), heating_window=(1.2, 6.5))
    assert "checked only until 5.5 s" in plan.warnings[0]


def test_what_is_unknown_is_said_and_a_level_stands_in_for_a_trace():
    assert "no reference shot gives the field or density" in plan_for(None).warnings[0]
    assert "gives the density." in plan_for(reference(density=np.nan)).warnings[0]
    with pytest.raises(InputError, match="bt of 1 T"):
        plan_for(Shot(ShotInfo(shot=1, scenario={"bt": 1.0})))


@pytest.mark.parametrize(
    ("launch", "words"), [("counter", "counter launch"), ("unknown", "unknown")]
)
def test_another_launch_direction_is_a_warning(launch, words):
    assert words in plan_for(reference(launch=launch)).warnings[0]


def test_a_predicted_density_near_cutoff_is_refused_and_its_band_is_a_warning():
    plan = plan_for(reference())
    assert check_predictions(DEVICE, plan, predictions(density=(4, 5, 6))) == []
    assert "cutoff" in check_predictions(DEVICE, plan, predictions(density=(5, 6, 7)))[0]
    with pytest.raises(InputError, match=r"predicts density up to 6.9.*cutoff"):
        check_predictions(DEVICE, plan, predictions(density=(6, 6.9, 7)))


def test_too_little_beam_power_is_said_with_or_without_a_model():
    (warning,) = check_predictions(DEVICE, plan_for(None), predictions(pinj=(13, 13.9, 15)))
    assert "βN = 3 needs more beam power" in warning
    assert "about 16.0 MW" in plan_for(reference(pinj=12.0), beta_n=4.0).warnings[0]


def test_a_target_that_the_model_expects_to_miss_is_a_warning():
    plan = plan_for(None)
    assert check_predictions(DEVICE, plan, predictions(beta_n=(2.7, 2.9, 3.1))) == []
    (warning,) = check_predictions(DEVICE, plan, predictions(beta_n=(2.3, 2.5, 2.7)))
    assert "βN = 3 to be missed, with at most 2.5" in warning
