from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from planning import COILS, DEVICE, KNOTS, WINDOW, out, settings, with_hardware

from nextshot.control.plans.plan import Plan
from nextshot.control.plans.planning import make_plan, plan_exactly
from nextshot.control.plans.reach import envelope, max_rates
from nextshot.control.plans.state import ALL_WELL
from nextshot.data_pipeline.errors import InputError

GYROTRONS = DEVICE.hardware.gyrotrons


@st.composite
def states(draw):
    state = ALL_WELL
    for name, rated in GYROTRONS.items():
        state = state.change(
            DEVICE,
            name,
            out=draw(st.integers(0, 3)) == 3,
            power=draw(st.none() | st.floats(0.01, rated.power)),
            stuck=draw(st.floats(*rated.angles)) if draw(st.integers(0, 3)) == 3 else None,
        )
    return state


VALUES = {name: st.floats(*DEVICE.settings[name].range) for name in DEVICE.controls}
CONTROLS = st.fixed_dictionaries(VALUES)
LIMITS = st.fixed_dictionaries(
    {},
    optional={
        n: st.tuples(v, v).map(lambda ends: (min(ends), max(ends))) for n, v in VALUES.items()
    },
)
MOVES = st.dictionaries(st.floats(1, 6), CONTROLS, max_size=3).map(
    lambda k: tuple(sorted(k.items()))
)


def check_beams(step, state):
    beams = {beam.name: beam for beam in step.beams}
    assert beams.keys() == GYROTRONS.keys()
    for name, beam in beams.items():
        rated, condition = GYROTRONS[name], state.condition(name)
        assert 0 <= beam.duty <= 1
        assert beam.power == pytest.approx(beam.duty * (condition.power or rated.power))
        if condition.out:
            assert (beam.angle, beam.power) == (None, 0)
        elif condition.stuck is not None:
            assert beam.angle == condition.stuck
        else:
            assert 100 <= beam.angle <= 124
            assert beam.angle % 0.5 == 0
            assert beam.duty == 0 or beam.duty >= 0.05 - 1e-12
    if not (state.condition("G5").out or state.condition("G8").out):
        assert beams["G5"].duty == beams["G8"].duty


def check_delivered(plan, index):
    """The stated controls are those of the summed beams, to half a mirror step."""
    delivered, profile = plan.steps[index].delivered, plan.profiles(index)["deliverable"]
    rho, profile = profile["rho"].to_numpy(), profile.to_numpy()
    on_axis = profile[0] * 19 * (rho[1] / 2) ** 2  # the half cell that the trapezoid rule omits
    power = on_axis + np.trapezoid(profile * 38 * rho, rho)
    assert power == pytest.approx(delivered["ech_power"], abs=1e-6)
    if delivered["ech_power"] > 1e-6:
        mean = np.average(rho, weights=profile)
        spread = np.sqrt(np.average((rho - mean) ** 2, weights=profile))
        assert delivered["ech_center"] == pytest.approx(mean, abs=0.0051)
        assert delivered["ech_width"] == pytest.approx(spread, abs=0.0034)


@hypothesis_settings(max_examples=200, derandomize=True, deadline=None)
@given(states(), CONTROLS, LIMITS, MOVES)
def test_no_plan_breaks_a_limit_and_a_refusal_names_one(state, wanted, limits, knots):
    try:
        plan = make_plan(DEVICE, {"beta_n": 3, **wanted}, state=state, limits=limits, knots=knots)
    except InputError as error:
        assert limits, "without limits there is always a plan"
        assert error.field in DEVICE.controls
        return
    for index, step in enumerate(plan.steps):
        check_beams(step, state)
        check_delivered(plan, index)
        for name in DEVICE.controls:
            low, high = limits.get(name, DEVICE.settings[name].range)
            assert low <= step.delivered[name] <= high
            assert low <= plan.settings[name] <= high
    for early, late in pairwise(plan.steps):
        for before, after in zip(early.beams, late.beams, strict=True):
            if before.angle is not None:
                assert abs(after.angle - before.angle) <= 10 * (late.time - early.time) + 1e-6
    assert Plan.model_validate_json(plan.model_dump_json()) == plan


@pytest.mark.parametrize("power", [0.4, 2.0, 3.3])
@pytest.mark.parametrize(("center", "width"), [(0.35, 0.04), (0.45, 0.08), (0.6, 0.035)])
def test_what_is_within_reach_is_delivered_closely(center, width, power):
    plan = make_plan(DEVICE, settings(center, width, power))
    assert plan.settings == pytest.approx(settings(center, width, power), abs=0.002)
    assert plan.steps[0].mismatch < 0.2


def test_lost_power_is_reported_and_the_aim_is_kept():
    plan = make_plan(DEVICE, settings(power=3.0), state=out("G4", "G9"))
    assert plan.settings == pytest.approx(settings(power=2.09), abs=0.003)
    assert "ECH power = 2.09 for the wanted 3 (G4 is out; G9 is out)" in plan.warnings[0]
    assert envelope(DEVICE, out("G4", "G9"))["ech_power"] == (0, 2.09)


def test_a_mirror_stuck_far_away_is_left_off_with_its_supply():
    plan = make_plan(
        DEVICE, settings(0.35, 0.04, 3.3), state=ALL_WELL.change(DEVICE, "G5", stuck=100)
    )
    assert plan.settings == pytest.approx(settings(0.35, 0.04, 2.4), abs=0.003)
    assert any("Take G5 out" in warning for warning in plan.warnings)


def test_with_every_gyrotron_out_the_plan_has_no_power():
    state = out(*GYROTRONS)
    assert envelope(DEVICE, state)["ech_power"] == (0, 0)
    plan = make_plan(DEVICE, settings(), state=state)
    assert plan.settings["ech_power"] == 0
    assert not plan.deposition(DEVICE).any()
    assert "No gyrotron" in plan.warnings[0]


@pytest.mark.parametrize(
    "limits",
    [
        {"ech_center": (0.4, 0.4)},
        {"ech_center": (0.5, 0.511)},
        {"ech_center": (0.698, 0.8)},
        {"ech_width": (0.02, 0.036)},
        {"ech_width": (0.13, 0.15)},
        {"ech_power": (3.3, 3.3), "ech_width": (0.04, 0.04)},
    ],
)
def test_narrow_and_pinned_limits_are_met(limits):
    plan = make_plan(DEVICE, settings(0.3), limits=limits)
    check_delivered(plan, 0)
    offered = envelope(DEVICE, ALL_WELL, limits)
    for name, (low, high) in limits.items():
        assert low <= plan.settings[name] <= high
        assert low <= offered[name][0] <= offered[name][1] <= high


@pytest.mark.parametrize(
    ("limits", "state", "fault"),
    [
        (
            {"ech_power": (3, 3.5)},
            out("G9"),
            r"limit on ech_power of 3 to 3.5.*2.64 MW \(G9 is out\)",
        ),
        ({"ech_center": (0.75, 0.8)}, ALL_WELL, "limit on ech_center of 0.75 to 0.8.*0.16 to 0.7"),
        ({"ech_center": (0.85, 0.9)}, ALL_WELL, "limit on ech_center of 0.85 to 0.9"),
        (
            {"ech_width": (0.08, 0.1)},
            out("G4", "G5", "G8", "G9", "G11"),
            "limit on ech_width of 0.08",
        ),
        (
            {"ech_width": (0.02, 0.021), "ech_center": (0.4, 0.5)},
            ALL_WELL,
            "limit on ech_width of 0.02",
        ),
    ],
)
def test_with_nothing_feasible_the_error_names_the_limit(limits, state, fault):
    with pytest.raises(InputError, match=fault):
        make_plan(DEVICE, settings(), state=state, limits=limits)


def test_a_gyrotron_is_left_out_of_a_window_longer_than_its_pulse():
    device = with_hardware(each={"G9": {"longest_pulse": 3.0}})
    short, long = (make_plan(device, settings(power=3.3), heating_window=(1, t)) for t in (4, 5))
    assert (short.settings["ech_power"], long.settings["ech_power"]) == (3.3, 2.64)
    with pytest.raises(InputError, match="longest_pulse of G9"):
        envelope(device, ALL_WELL, {"ech_power": (3, 3.3)}, heating_window=(1, 5))


def test_own_settings_are_kept_as_typed_or_refused():
    assert plan_exactly(DEVICE, settings(0.4, 0.1, 1.9)).settings == settings(0.4, 0.1, 1.9)
    assert plan_exactly(DEVICE, settings(0.1, 0.1, 0)).settings["ech_power"] == 0
    with pytest.raises(InputError, match=r"ech_center = 0\.15.*reach only"):
        plan_exactly(DEVICE, settings(center=0.15))
    with pytest.raises(InputError, match="outside its limit of 0 to 1"):
        plan_exactly(DEVICE, settings(), limits={"ech_power": (0, 1)})


def test_moving_beams_follow_the_knots_without_crossing():
    plan = make_plan(DEVICE, settings(), knots=KNOTS, heating_window=(1.5, 5.0))
    assert [at["ech_center"] for _, at in plan.knots] == pytest.approx([0.35, 0.45, 0.5], abs=0.002)
    assert plan.settings["ech_center"] == pytest.approx((1.5 * 0.4 + 2 * 0.475) / 3.5, abs=0.002)
    for early, late in pairwise(plan.steps):
        for i, j in combinations(range(len(GYROTRONS)), 2):
            gaps = [step.beams[i].angle - step.beams[j].angle for step in (early, late)]
            assert gaps[0] * gaps[1] >= 0


def test_a_move_past_the_slew_limit_goes_as_far_as_it_can_at_full_power():
    knots = ((2.0, {"ech_center": 0.45}), (2.2, {"ech_center": 0.65}))
    plan = make_plan(DEVICE, settings(power=3.0), knots=knots)
    reached = 0.45 + 0.2 * max_rates(DEVICE, ALL_WELL)["ech_center"]
    assert plan.knots[1][1]["ech_center"] == pytest.approx(reached, abs=0.005)
    assert plan.knots[1][1]["ech_power"] == 3.0
    assert "for the wanted 0.65 at 2.2 s" in plan.warnings[0]


@pytest.mark.parametrize(
    ("given", "knots", "complaint"),
    [
        ({"beta_n": 3.0}, (), "Give ech_center, ech_width, ech_power"),
        (settings() | {"aim": 1}, (), "aim is not a setting"),
        (settings(center=float("nan")), (), "finite"),
        (settings(), KNOTS[::-1], "rising"),
        (settings(), ((1500, {}),), "from 0 to 7 s"),
    ],
)
def test_a_bad_request_is_refused(given, knots, complaint):
    with pytest.raises(InputError, match=complaint):
        make_plan(DEVICE, given, knots=knots, heating_window=WINDOW)


def test_a_device_without_hardware_gets_its_settings_inside_the_limits():
    plan = make_plan(COILS, {"vf": 1900}, limits={"vf": (1200, 1500)})
    assert (plan.settings, plan.warnings, plan.deposition(COILS)) == ({"vf": 1500}, (), None)
