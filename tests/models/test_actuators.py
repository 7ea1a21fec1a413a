import numpy as np
import pytest
from campaigns import DEVICE, SETTINGS, traced

from nextshot.data_pipeline.deposition import cell_volumes
from nextshot.data_pipeline.shot import enclosed_volume
from nextshot.models.prior.waveforms import planned_actuators

TIMES = DEVICE.times


def planned(reference, settings=SETTINGS, **options):
    return planned_actuators(
        DEVICE, reference, settings, start=1.5, end=5.5, heating_window=(2.0, 5.0), **options
    )


def test_a_reference_is_continued_from_before_its_onset_along_the_usual_trend():
    reference = traced(1, onset=3.0)
    reference.signals["ip"][:] = np.where(reference.info.onset >= TIMES, 0.1 * TIMES, 99.0)
    ip = planned(reference, typical_steps={"ip": np.full(len(TIMES), 0.1 * DEVICE.time.step)})["ip"]
    assert ip == pytest.approx(0.1 * TIMES, abs=1e-5)


def test_heating_has_its_power_inside_the_window_alone():
    actuators = planned(None)
    power = actuators["ech_deposition"] @ cell_volumes(enclosed_volume(DEVICE))
    assert power == pytest.approx(2.0 * ((TIMES > 1.99) & (TIMES < 5.01)))


def test_a_batch_of_settings_scales_the_reference():
    target = planned(traced(1), SETTINGS | {"beta_n": np.array([2.0, 3.5])})["beta_n_target"]
    assert target[:, 150] == pytest.approx([2.0, 3.5])


def test_knots_move_the_deposition():
    knots = ((2.0, {"ech_center": 0.25}), (5.0, {"ech_center": 0.75}))
    peaks = DEVICE.rho[planned(None, knots=knots)["ech_deposition"].argmax(1)]
    assert np.interp([2.0, 3.5, 5.0], TIMES, peaks) == pytest.approx([0.25, 0.5, 0.75])
