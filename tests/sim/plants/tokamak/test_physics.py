import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import j0, jn_zeros

from nextshot.data_pipeline.deposition import gaussian_deposition
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import enclosed_volume
from nextshot.sim.plants.tokamak import islands
from nextshot.sim.plants.tokamak.machine import SCATTER, Machine
from nextshot.sim.plants.tokamak.plasma import VOLUME, Plasma
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import COMMON, HARD, LIMITS, RARE
from nextshot.sim.plants.tokamak.transport import DEVICE, RHO, SHARES, Diffusion, average

AIMED = {"beta_n": 3.1, "ech_center": 0.45, "ech_width": 0.05, "ech_power": 2.0}


def plasma_at(time, recipe=HARD, **changes):
    program = Program.of(AIMED | changes)
    plasma = Plasma(Machine().conditions(recipe, np.array(program.beta_n), np.zeros(SCATTER)), ())
    for index in range(0, round(time / 0.02) + 1, 5):
        plasma.advance(0.02 * index, 0.1, program.deposition[index])
    return plasma


def gaussian(center, width, power):
    return gaussian_deposition(center, width, power, enclosed_volume(DEVICE))


def test_diffusion_decays_a_bessel_mode_at_its_analytic_rate():
    root = jn_zeros(0, 1)[0]
    cylinder = Diffusion(np.ones(len(RHO) - 1), edge_loss=1e4)
    later = cylinder.advance(j0(root * RHO), 0 * RHO, tau=2.0, step=0.3)
    assert later == pytest.approx(j0(root * RHO) * np.exp(-(root**2) * 0.15), abs=2e-3)


def test_a_uniform_source_sustains_a_parabola():
    cylinder = Diffusion(np.ones(len(RHO) - 1), edge_loss=1e4)
    assert cylinder.steady(np.ones_like(RHO)) == pytest.approx((1 - RHO**2) / 4, abs=1e-3)


@pytest.mark.parametrize("power", [0.0, 3.0])
def test_beams_hold_beta_n_and_the_current_is_conserved(power):
    plasma = plasma_at(4.0, ech_power=power)
    assert plasma.beta_n.item() == pytest.approx(3.1, rel=0.01)
    assert average(plasma.current).item() == pytest.approx(1, abs=1e-3)


def test_ech_heats_electrons_and_costs_rotation_and_density():
    heated, bare = plasma_at(4.0), plasma_at(4.0, ech_power=0.0)
    assert heated.te[14] > bare.te[14]
    assert heated.pinj < bare.pinj
    assert heated.rotation[14] < 0.8 * bare.rotation[14]
    assert heated.ne.mean() < bare.ne.mean()


def test_the_q2_surface_moves_out_as_the_current_diffuses():
    early, late = plasma_at(1.5), plasma_at(5.5)
    assert np.interp(late.resonance, RHO, late.q).item() == pytest.approx(2, abs=1e-3)
    assert late.resonance - early.resonance > 0.04


def test_rare_scenarios_have_new_radii_within_the_archives_span():
    common, rare = (
        [plasma_at(3.5, recipe, beta_n=recipe.beta_n).resonance.item() for recipe in recipes]
        for recipes in (COMMON, RARE)
    )
    low, high = LIMITS["ech_center"]
    assert low < min(common) < min(rare) and max(rare) < max(common) < high
    assert np.diff(sorted(rare)).min() > 0.03


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(1.01, 20))
def test_the_threshold_is_the_smaller_root_of_the_rutherford_equation(drive):
    w_d = islands.TRANSPORT_WIDTH
    roots = np.roots([1, -2 * drive * w_d, w_d**2])
    assert islands.threshold(np.array(drive)) == pytest.approx(roots.min())


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(0.35, 0.6), st.floats(0.03, 0.05), st.floats(-0.08, 0.08), st.floats(1, 2.4))
def test_a_changed_machine_delivers_the_shifted_and_widened_beam(center, width, shift, factor):
    machine = Machine(aim_error=shift, width_factor=factor, power_factor=0.5)
    # A profile is known by its means over cells, and their blur is stretched with it.
    blur = RHO[1] ** 2 / 12
    wanted = gaussian(center + shift, np.sqrt(factor**2 * (width**2 + blur) - blur), 1.0)
    delivered = machine.deliver(gaussian(center, width, 2.0))
    assert delivered == pytest.approx(wanted, abs=0.07 * wanted.max())
    assert VOLUME * delivered @ SHARES == pytest.approx(1, rel=1e-4)


def test_a_split_beam_leaves_a_hole_at_its_aim():
    halves = gaussian(0.42, 0.04, 1.0) + gaussian(0.58, 0.04, 1.0)
    assert Machine(split=0.08).deliver(gaussian(0.5, 0.04, 2.0)) == pytest.approx(halves, abs=0.02)


def test_the_beam_is_on_inside_the_window():
    deposition = Program.of(AIMED | {"ech_center": 0.4}).deposition
    assert deposition[150] == pytest.approx(gaussian(0.4, 0.05, 2.0), abs=1e-6)
    assert np.flatnonzero(deposition.any(axis=1))[[0, -1]].tolist() == [60, 275]


@pytest.mark.parametrize(
    ("settings", "deposition", "complaint"),
    [
        ({"beta_n": 3.0, "ech_power": 1.0}, None, "ech_center"),
        (AIMED | {"ech_power": -1.0}, None, "0 or more"),
        (AIMED | {"beta_n": np.nan}, None, "beta_n above 0"),
        (AIMED, np.zeros(101), r"shape \(351, 33\)"),
    ],
)
def test_an_impossible_program_is_refused(settings, deposition, complaint):
    with pytest.raises(InputError, match=complaint):
        Program.of(settings, deposition=deposition)
