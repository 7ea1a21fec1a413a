from itertools import product

import pytest
from campaigns import CONTEXT, DEVICE, new_campaign
from hypothesis import given, settings
from hypothesis import strategies as st

from nextshot import Campaign, InputError, ingest
from nextshot.control.goals.requirements import checked_requirements, parse
from nextshot.data_pipeline.parallel import SERIAL

NUMBERS = st.integers(-9, 9)


@settings(max_examples=60, derandomize=True)
@given(st.tuples(*[NUMBERS] * 6), st.sampled_from(["<=", ">=", "<", ">", "=="]))
def test_a_requirement_holds_just_when_python_says_so(numbers, sign):
    a, b, c, d, x, y = numbers
    text = f"({a} * x - y / 4) * 2 + {b} {sign} {c} - x * {d} + y"
    values = {"x": x, "y": y}
    assert all(each.slack(values) >= 0 for each in parse(text)) == eval(text, values)


@pytest.mark.parametrize("bound", ["2×10⁻¹", "2*10^-1", "20 / 10²", "2e-1", "\uff10.\uff12"])
def test_a_power_of_ten_is_read_as_one(bound):
    (requirement,) = parse(f"x <= {bound}")
    assert requirement.bound == pytest.approx(0.2)


def test_a_chain_is_two_requirements_however_it_is_typed():
    low, high = parse(" 1 ≤ x\u00a0<=  2e0")
    assert [min(low.slack({"x": x}), high.slack({"x": x})) >= 0 for x in (0.9, 1, 2, 2.1)] == [
        False,
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ech_power", "compares nothing"),
        ("ech_power <= 2 MW", "no units"),
        ("ech_power <= 1,5", "compares nothing"),
        ("ech_power != 2", "only <"),
        ("wmhd == 1", "no forecast is exact"),
        ("ech_power <= 2 # and beta_n <= 3", "would be ignored"),
        ("ech_power <= 2₁", "no plain digit"),
        ("1e308*ech_power <= 1", "too large"),
        ("pinj + ech_power <= 7000", r"pinj \[MW\]"),
        ("density <= 4e19", "Check the units"),
        ("wmhd >= 1e6", "Check the units"),
        ("ech_power * beta_n <= 2", "not linear"),
        ("abs(ech_power) <= 2", "not linear"),
        ("ech_power / 0 <= 2", "can't be read"),
        ("ech_power <= 1e999", "too large"),
        ("1 <= 2", "depends on nothing"),
        ("-" * 5000 + "beta_n <= 1", "over 200 characters"),
        ("ech_powr <= 2", "Did you mean ech_power"),
        ("torque <= 2", "follows the reference shot"),
        ("te <= 2", "no setting or measured quantity"),
    ],
    ids=lambda text: text[:24],
)
def test_a_requirement_that_cannot_be_used_is_refused_with_the_reason(text, words):
    with pytest.raises(InputError, match=words):
        checked_requirements(DEVICE, [text])


def rig(tmp_path, settings, rows, *measured, **options):
    """A campaign with no model, on a machine that has these settings."""
    (tmp_path / "rig.toml").write_text(
        'name = "Rig"\ntime = { step = 0.01, end = 1, horizon = 1 }\nevent.name = "trip"\n'
        'signals.z = { role = "state", unit = "kA", signed = true }\n'
        + "".join(f'settings.{n} = {{ role = "control", unit = "1", {settings} }}\n' for n in "abc")
    )
    lines = (f"{n},{','.join(map(str, row))},1\n" for n, row in enumerate(rows, 1))
    heading = ",".join(["shot,a,b,c", *measured, "stable_until\n"])
    (tmp_path / "rig.csv").write_text(heading + "".join(lines))
    ingest(tmp_path / "a", [tmp_path / "rig.csv"], device=tmp_path / "rig.toml", workers=SERIAL)
    return Campaign.create(tmp_path / "c", tmp_path / "a", **options)


def test_less_than_is_strict_and_a_signed_quantity_counts_by_its_size(tmp_path):
    campaign = rig(tmp_path, "range = [1, 3], whole = true", [(2, 2, 2)] * 6, require=["a < b < c"])
    assert campaign.propose().settings == {"a": 1, "b": 2, "c": 3}
    with pytest.raises(InputError, match="breaks the requirement"):
        campaign.edit({"a": 2})
    assert campaign.record(7, stable_until=1, measured={"z": -50}).measured == {"z": 50}


def test_a_requirement_rests_on_what_a_shot_table_measured(tmp_path):
    grid = list(product((0.1, 0.5, 0.9), repeat=3))
    campaign = rig(tmp_path, "range = [0, 1]", [(*row, 1e5 * row[0]) for row in grid], "z (A)")
    campaign.configure(maximize="a", require=["z <= 60"])
    proposal = campaign.propose()
    z = proposal.quantities["z"]
    assert z.mean == pytest.approx(100 * proposal.settings["a"], abs=2)
    assert 58 < z.interval[1] <= 60, "the goal goes as far as the requirement surely allows"
    with pytest.raises(InputError, match="breaks the requirement 'z <= 60'"):
        campaign.edit({"a": 0.9})


def test_shares_sum_to_one(tmp_path):
    campaign = rig(tmp_path, "range = [0, 1]", [(0.2, 0.5, 0.7)] * 6, require=["a + b + c == 1"])
    assert sum(campaign.accept(campaign.propose()).settings.values()) == pytest.approx(1, abs=1e-9)


def test_an_equality_holds_on_the_gyrotrons(tmp_path):
    campaign = new_campaign(tmp_path)
    campaign.configure(require=["ech_power == 1.7", "ech_center == 0.453"])
    controls = campaign.accept(campaign.propose(CONTEXT)).controls
    assert (controls["ech_power"], controls["ech_center"]) == pytest.approx((1.7, 0.453))
