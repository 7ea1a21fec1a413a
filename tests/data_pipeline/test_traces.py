import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextshot.data_pipeline.traces import Trace, onto_cells, onto_rho, resample

GRID = np.arange(51) * 0.02


@settings(derandomize=True, deadline=None, max_examples=40)
@given(step=st.floats(0.001, 0.1), offset=st.floats(0, 0.05), cut=st.floats(0.1, 0.9))
def test_changing_later_samples_changes_no_earlier_value(step, offset, cut):
    times = np.arange(offset, 1.1, step)
    values = np.sin(40 * times)
    changed = np.where(times > cut + 1e-4, 99.0, values)
    earlier = cut >= GRID
    np.testing.assert_array_equal(
        resample(Trace(times, values), GRID)[earlier],
        resample(Trace(times, changed), GRID)[earlier],
    )


def test_a_fast_signal_is_averaged_over_the_step_before():
    times = np.arange(1001) / 1000
    assert resample(Trace(times, times), GRID)[10] == pytest.approx(np.mean(times[181:201]))


def test_a_slow_signal_is_not_held_through_a_hole_or_past_its_end():
    times = np.concatenate([np.arange(0.01, 0.4, 0.025), np.arange(0.7, 0.89, 0.025)])
    held = resample(Trace(times, np.ones(len(times))), GRID)
    assert np.isnan(held[[0, 25, 30, 45, 50]]).all()
    assert (held[1:20] == 1).all()


def test_a_burst_of_fast_samples_leaves_no_mark():
    slow = np.arange(3, 12) * 0.02
    times = np.unique(np.concatenate([slow, np.arange(205, 226) / 1000]).round(6))
    bursty = resample(Trace(times.astype("f4").astype(float), times), GRID)
    np.testing.assert_allclose(bursty, resample(Trace(slow, slow), GRID))


def test_profiles_move_to_rho_by_each_slice_s_own_radii():
    rho = np.linspace(0, 1, 65) ** np.array([[0.6], [1.3], [1.0]])
    values = 2 * rho + 1
    rho[2] = np.nan
    grid = np.linspace(0, 1, 9)
    moved = onto_rho(values, rho, grid)
    np.testing.assert_allclose(moved[:2], np.tile(2 * grid + 1, (2, 1)))
    assert np.isnan(moved[2]).all()


def test_a_peak_between_two_grid_points_keeps_its_area():
    fine = np.linspace(0, 1, 201)
    peak = np.exp(-(((fine - 0.45) / 0.01) ** 2) / 2)
    coarse = onto_cells(peak[None], fine, 11)[0]
    assert coarse.sum() / 10 == pytest.approx(0.01 * np.sqrt(2 * np.pi))
