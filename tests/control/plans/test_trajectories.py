import numpy as np
import pytest
from planning import COILS, DEVICE, KNOTS, WINDOW, out, predictions, settings, waveforms

from nextshot.control.plans.planning import make_plan
from nextshot.data_pipeline.errors import InputError


@pytest.mark.parametrize("knots", [(), KNOTS])
def test_deposition_gyrotrons_and_total_agree_and_keep_to_the_window(knots):
    plan = make_plan(DEVICE, settings(), state=out("G4"), heating_window=WINDOW, knots=knots)
    data = waveforms(DEVICE, plan)
    expected = 2.0 * ((data.time >= 1.2) & (data.time <= 5.5)).to_numpy()
    integral = (data.ech_deposition * 2 * DEVICE.volume * data.rho).integrate("rho")
    for power in (data.ech_power, data.gyrotron_power.sum("gyrotron"), integral):
        np.testing.assert_allclose(power, expected, atol=1e-6)
    assert data.gyrotron_angle.sel(gyrotron="G4").isnull().all()
    assert float(abs(data.gyrotron_angle.differentiate("time")).max()) <= 10
    assert (data.beta_n_target == 3).all()
    assert "illustrative" in data.attrs["warnings"]


def test_predictions_are_missing_outside_the_times_that_the_model_covers():
    data = waveforms(DEVICE, make_plan(DEVICE, settings()), predictions(pinj=(7, 8, 9)))
    assert data.predicted_pinj.sel(time=3.0).values.tolist() == [7, 8, 9]
    assert data.expected_beam_power.sel(time=3.0) == 8
    assert data.expected_beam_power.sel(time=0.5).isnull()


def test_no_trajectories_are_made_for_a_predicted_density_past_cutoff():
    with pytest.raises(InputError, match="cutoff"):
        waveforms(DEVICE, make_plan(DEVICE, settings()), predictions(density=(7, 8, 9)))


def test_a_device_without_heating_gets_its_actuators():
    data = waveforms(COILS, make_plan(COILS, {"vf": 1500}))
    assert list(data) == ["vf"]
    assert data.vf.attrs["units"] == "A"
    assert (data.vf == 1500).all()
