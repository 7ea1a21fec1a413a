"""Goals, requirements and scales, through whole campaigns."""

import shutil
from itertools import pairwise

import numpy as np
import pytest
from campaigns import CONTEXT, NEXT, SETTINGS, new_campaign
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from nextshot import Archive, Campaign, InputError
from nextshot.control.optimizers.registry import registered
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.shot import Shot, ShotInfo


def bench(folder, specs, stable, rows):
    """A campaign on a table of shots, of a device with these controls."""
    controls = {name: {"role": "control", "unit": "1", **spec} for name, spec in specs.items()}
    clock = {"step": 0.01, "end": 1.0, "horizon": 0.9}
    about = {"name": "Bench", "time": clock, "event": {"name": "trip"}, "settings": controls}
    archive = Archive.create(folder / "archive", Device.model_validate(about))
    outcomes = [{"stable_until": 1.0} if stable(row) else {"onset": 0.3} for row in rows]
    archive.add(Shot(ShotInfo(shot=n, settings=row, **outcomes[n])) for n, row in enumerate(rows))
    return Campaign.create(folder / "campaign", archive)


def test_a_told_offset_on_a_log_scale_is_no_ratio(tmp_path):
    rows = [{"gas": gas} for gas in np.geomspace(1, 100, 60).tolist()]
    specs = {"gas": {"range": [1, 100], "scale": "log"}}
    campaign = bench(tmp_path, specs, lambda row: 5 < row["gas"] < 15, rows)
    best = campaign.propose().settings["gas"]
    campaign.tell(offset={"gas": -12})
    assert campaign.propose().settings["gas"] == pytest.approx(best + 12, abs=2)


def test_a_value_in_another_unit_is_named_and_left_out_of_its_forecast(campaign):
    campaign.configure(maximize="wmhd")
    for number, value in enumerate([0.004, 0.0042, 0.0041, 4.0], NEXT):
        campaign.record(number, SETTINGS, stable_until=5.5, measured={"wmhd": value})
    proposal = campaign.edit(SETTINGS)
    assert proposal.quantities["wmhd"].mean == pytest.approx(0.0041, rel=0.05)
    assert any(f"shot {NEXT + 3} is far from the other" in text for text in proposal.warnings)
    campaign.record(NEXT + 4, SETTINGS, stable_until=5.5, measured={"wmhd": 0.0})
    assert campaign.edit(SETTINGS).quantities["wmhd"].shots == 4


def test_an_energy_is_never_forecast_below_zero(campaign):
    campaign.configure(maximize="wmhd")
    for number, beta_n in enumerate(np.linspace(2.5, 3.5, 9), NEXT):
        own, measured = SETTINGS | {"beta_n": beta_n}, {"wmhd": beta_n - 2.2}
        campaign.record(number, own, stable_until=5.5, measured=measured)
    assert campaign.edit(SETTINGS | {"beta_n": 1.5}).quantities["wmhd"].interval[0] == 0


def test_a_maximized_context_is_chosen_and_a_higher_chance_costs_some_of_it(campaign, proposal):
    before = proposal
    assert before.outlook is None
    campaign.configure(maximize="beta_n", chance=0.5)
    assert before.stale == ["goal: the highest βN at a chance of 50% (was none)"]
    with pytest.raises(InputError, match="which the optimizer picks"):
        campaign.propose(CONTEXT)
    bold, careful = campaign.propose(), campaign.propose(chance=0.75)
    assert 0.5 <= bold.forecast.p_stable < 0.75 <= careful.forecast.p_stable
    assert bold.outlook.value.mean == bold.settings["beta_n"] > careful.settings["beta_n"]
    offers = [option.value.mean for option in bold.outlook.trade_off]
    assert offers == sorted(offers, reverse=True)
    assert all(low <= bold.settings[n] <= high for n, (low, high) in bold.outlook.ranges.items())

    campaign.configure(no_goal=True)
    assert campaign.propose(CONTEXT).settings == before.settings
    assert Campaign.open(campaign.folder).recompute(bold.id).matches(bold)


def test_a_chance_out_of_reach_is_said_to_be(campaign):
    safest = campaign.propose(CONTEXT, shots_left=1)
    campaign.configure(minimize="ech_power", chance=0.99)
    proposal = campaign.propose(CONTEXT)
    assert not proposal.outlook.reached
    assert any("this is the safest" in warning for warning in proposal.warnings)
    assert proposal.forecast.p_stable >= safest.forecast.p_stable - 0.02


def test_a_quantity_is_learned_from_typed_measurements(campaign):
    campaign.configure(maximize="wmhd", chance=0.3, free=["beta_n"])
    blind = campaign.propose()
    assert blind.outlook.value is None
    assert any("No model or shot tells the stored energy" in text for text in blind.warnings)
    for number, beta_n in enumerate((2.6, 2.8, 3.0), NEXT):
        own = SETTINGS | {"beta_n": beta_n}
        campaign.record(number, own, stable_until=5.5, measured={"wmhd": 0.35 * beta_n})
    proposal = campaign.propose()
    low, high = proposal.outlook.value.interval
    assert proposal.settings["beta_n"] > 3.0
    assert low < 0.35 * proposal.settings["beta_n"] < high
    with pytest.raises(InputError, match="already recorded, differently"):
        campaign.record(NEXT, measured={"wmhd": 2.0})
    with pytest.raises(InputError, match="Check the value and its unit"):
        campaign.record(NEXT, measured={"wmhd": 1.1e6}, correct=True)

    campaign.configure(require=["wmhd <= 1.0"])
    assert campaign.propose().quantities["wmhd"].interval[1] <= 1.005
    with pytest.raises(InputError, match="breaks the requirement 'wmhd <= 1"):
        campaign.edit({"beta_n": 3.2})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"maximize": "beta"}, "Did you mean beta_n"),
        ({"maximize": "beta_n", "minimize": "ech_power"}, "one goal"),
        ({"maximize": "beta_n", "chance": 70}, "For 70%, give 0.7"),
        ({"chance": 0.7}, "there is none"),
        ({"free": ["torqe"]}, "Did you mean torque"),
        ({"free": ["torque"]}, "shot 1000 doesn't show torque"),
        ({"require": ["ech_power >= 2", "ech_power + ech_center <= 2"]}, "No settings inside"),
    ],
)
def test_bad_aims_are_refused_and_log_nothing(campaign, options, words):
    with pytest.raises(InputError, match=words):
        campaign.configure(**options)
    assert campaign.revision == 1


def test_another_optimizer_is_told_the_aims_and_held_to_the_requirements(campaign):
    class Stubborn:
        def __init__(self, scenario, seed):
            pass

        def ask(self, request):
            asked.append(request)
            return SETTINGS

    asked = []
    with registered("stubborn", Stubborn):
        campaign.configure(maximize="beta_n", optimizer="stubborn", free=["ech_off"])
        assert campaign.propose().settings["ech_off"] == 5.5
        assert (asked[0].goal.name, asked[0].bounds["beta_n"]) == ("beta_n", (1.0, 4.2))
        campaign.configure(require=["beta_n + ech_power <= 4"])
        with pytest.raises(InputError, match="'stubborn' chose settings that break"):
            campaign.propose()


def test_a_log_scale_finds_a_window_that_a_linear_one_warns_of(tmp_path):
    rows = [{"p": p} for p in np.geomspace(1e-8, 1e-3, 21).tolist()]

    def stable(row):
        return 0.99e-7 <= row["p"] <= 1.01e-6

    linear = bench(tmp_path / "a", {"p": {"range": (1e-8, 1e-3)}}, stable, rows)
    assert any('scale = "log"' in warning for warning in linear.propose().warnings)
    campaign = bench(tmp_path / "b", {"p": {"range": (1e-8, 1e-3), "scale": "log"}}, stable, rows)
    assert stable(campaign.propose().settings)
    chances = campaign.stability_map({}, "p")["posterior"]
    assert stable({"p": float(chances.idxmax())})
    assert campaign.predict({"p": 3e-7}).p_stable > 2 * campaign.predict({"p": 1e-8}).p_stable


SPECS = {
    "coils": {"range": (1, 9), "whole": True},
    "gap": {"range": (0.1, 1.1), "step": 0.25},
    "flow": {"range": (0.01, 10.0), "scale": "log", "max_rate": 0.5},
    "bias": {"range": (-5.0, 5.0), "max_rate": 0.2},
}


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    random = np.random.default_rng(0)
    rows = [
        {name: random.uniform(*spec["range"]) for name, spec in SPECS.items()} for _ in range(24)
    ]
    return bench(tmp_path_factory.mktemp("stepped"), SPECS, lambda row: row["bias"] < 1, rows)


def aims(usual, goals):
    """Requirements that the `usual` settings meet, so that there is always something to propose."""
    weights = st.dictionaries(
        st.sampled_from(list(usual)), st.sampled_from([-4, -1, 0.5, 1, 3]), min_size=1, max_size=3
    )

    def requirement(terms, room):
        bound = sum(weight * usual[name] for name, weight in terms.items()) + room
        return " + ".join(f"{weight} * {name}" for name, weight in terms.items()) + f" <= {bound}"

    required = st.lists(st.builds(requirement, weights, st.floats(0.06, 1)), min_size=1, max_size=3)
    return st.builds(
        lambda require, goal: {"require": require, **goal}, required, st.sampled_from(goals)
    )


def check(campaign, proposal, rates):
    plan = proposal.plan
    for values in (plan.settings, *(plan.settings | step.delivered for step in plan.steps)):
        for text in campaign.setup.requirements:
            assert eval(f"{text} + 1e-8", dict(values)), text
    for early, late in pairwise(plan.steps):
        for name, rate in rates.items():
            assert (
                abs(late.delivered[name] - early.delivered[name])
                <= rate * (late.time - early.time) + 1e-9
            )
    campaign.accept(proposal)


QUICK = settings(max_examples=8, derandomize=True, deadline=None, phases=[Phase.generate])
USUAL = {"coils": 4, "gap": 0.6, "flow": 0.5, "bias": 0.0}
OTHERS = [{"optimizer": name} for name in ("random", "repeat-best")]


@QUICK
@given(
    aims(USUAL, [{}, {"maximize": "coils"}, {"minimize": "flow"}, {"maximize": "bias"}, *OTHERS]),
    st.booleans(),
)
def test_no_proposal_breaks_a_requirement_a_step_or_a_rate(
    stepped, tmp_path_factory, options, moving
):
    campaign = Campaign.open(shutil.copytree(stepped.folder, tmp_path_factory.mktemp("c") / "c"))
    campaign.record(100, USUAL, stable_until=1.0)
    campaign.configure(**options, max_step={"coils": 2.5, "bias": 1.0})
    proposal = campaign.propose(
        knots=[0.1, 0.5, 0.8] if moving and "optimizer" not in options else ()
    )
    check(campaign, proposal, {"coils": 0, "gap": 0, "flow": 0.5, "bias": 0.2})
    assert proposal.settings["coils"] in (2, 3, 4, 5, 6)
    assert proposal.settings["gap"] in (0.1, 0.35, 0.6, 0.85, 1.1)
    assert abs(proposal.settings["bias"]) <= 1.0


@QUICK
@given(
    aims(SETTINGS, [{}, {"maximize": "beta_n", "chance": 0.4}, {"minimize": "ech_power"}]),
    st.booleans(),
)
def test_nor_does_what_the_gyrotrons_deliver(tmp_path_factory, options, faulty):
    campaign = new_campaign(tmp_path_factory.mktemp("c"))
    campaign.configure(**options)
    campaign.set_gyrotron("G9", out=faulty)
    proposal = campaign.propose({name: SETTINGS[name] for name in campaign.device.context})
    check(campaign, proposal, {})
    assert all(beam.duty == 0 or beam.duty >= 0.05 - 1e-9 for beam in proposal.plan.steps[0].beams)


def test_an_edit_between_steps_is_refused_with_its_neighbours(stepped):
    with pytest.raises(InputError, match=r"steps of 0\.25\. The nearest are 0\.35 and 0\.6"):
        stepped.what_if(USUAL | {"gap": 0.5})
