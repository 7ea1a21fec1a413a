from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from planning import DEVICE
from scipy.optimize import lsq_linear

from nextshot.control.plans.allocation import allocate, error_terms
from nextshot.control.plans.launchers import total_power, working_launchers
from nextshot.control.plans.profiles import Gaussian, fine_cells, sampled_gaussian
from nextshot.control.plans.state import ALL_WELL
from nextshot.data_pipeline.shot import enclosed_volume

LAUNCHERS = {each.name: each for each in working_launchers(DEVICE.hardware, ALL_WELL, 4.0)}
CELLS = fine_cells(enclosed_volume(DEVICE))


def thinned(name, kept):
    each = LAUNCHERS[name]
    return replace(each, **{k: getattr(each, k)[kept] for k in ("angles", "centers", "widths")})


def exhaustive_error(launchers, wanted):
    """Every set of angles, with SciPy solving for the duty cycles."""
    supplies = sorted({each.supply for each in launchers})
    wiring = np.array([[each.supply == supply for supply in supplies] for each in launchers])
    beams = []
    for each in launchers:
        terms, goal = error_terms(each.centers, each.widths, wanted, CELLS)
        beams.append(terms * each.power / wanted.power)
    costs = [
        lsq_linear(np.transpose(chosen) @ wiring, goal, (0, 1), method="bvls").cost
        for chosen in product(*beams)
    ]
    return np.sqrt(2 * min(costs))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (("G4", "G9"), slice(10, 40)),
        (("G4", "G9", "G11"), slice(10, 40, 3)),
        (("G5", "G8", "G12"), slice(10, 40, 3)),
    ],
)
def test_the_error_is_within_five_percent_of_an_exhaustive_search(names, kept, seed):
    launchers = [thinned(name, kept) for name in names]
    center, width, share = np.random.default_rng(seed).uniform((0.35, 0.03, 0.3), (0.5, 0.07, 1))
    wanted = Gaussian(center, width, share * total_power(launchers))
    least = exhaustive_error(launchers, wanted)
    assert 0.999 * least <= allocate(launchers, wanted, CELLS).error <= 1.05 * least


def test_a_profile_that_is_one_beam_is_delivered_exactly():
    found = allocate([LAUNCHERS["G4"]], Gaussian(0.48, 0.035, 0.275), CELLS)
    assert found.angles.tolist() == [110.0]
    assert found.duties == pytest.approx([0.5])


def test_the_fit_has_the_moments_of_the_summed_profile():
    found = allocate(list(LAUNCHERS.values()), Gaussian(0.45, 0.08, 2.5), CELLS)
    rho = np.linspace(0, 1, 101)
    profile = sampled_gaussian(found.centers, found.widths, found.powers, CELLS).sum(axis=0)
    mean = np.average(rho, weights=profile)
    spread = np.sqrt(np.average((rho - mean) ** 2, weights=profile))
    power = np.trapezoid(profile * 2 * DEVICE.volume * rho, rho)
    assert found.fit(CELLS) == pytest.approx((mean, spread, power), rel=1e-4)


def test_no_sliver_of_power_is_sent_far_away_to_make_up_the_width():
    found = allocate(list(LAUNCHERS.values()), Gaussian(0.25, 0.02, 2.0), CELLS)
    assert found.centers[found.powers > 0].max() < 0.33


def test_a_supply_runs_at_its_least_duty_where_that_beats_leaving_it_off():
    launchers = [thinned(name, slice(10, 30)) for name in ("G4", "G9")]
    wanted = Gaussian(0.41456, 0.03633, 0.37)
    (one, goal), (two, _) = (error_terms(a.centers, a.widths, wanted, CELLS) for a in launchers)
    duties = np.append(0, np.linspace(launchers[0].least_duty, 1, 39))
    shares = np.array(list(product(duties, duties))) * [a.power / wanted.power for a in launchers]
    least = min(
        np.linalg.norm(shares @ np.array(pair) - goal, axis=1).min() for pair in product(one, two)
    )
    found = allocate(launchers, wanted, CELLS)
    assert found.duties.min() == pytest.approx(launchers[0].least_duty)
    assert found.error <= 1.05 * least
