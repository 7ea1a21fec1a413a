import pytest
from campaigns import DEVICE
from hypothesis import given, settings
from hypothesis import strategies as st

from nextshot import InputError
from nextshot.control.goals.requirements import checked_requirements, parse

NUMBERS = st.integers(-9, 9)


@settings(max_examples=60, derandomize=True)
@given(st.tuples(*[NUMBERS] * 6), st.sampled_from(["<=", ">="]))
def test_a_requirement_holds_just_when_python_says_so(numbers, sign):
    a, b, c, d, x, y = numbers
    text = f"({a} * x - y / 4) * 2 + {b} {sign} {c} - x * {d} + y"
    values = {"x": x, "y": y}
    (requirement,) = parse(text)
    assert (requirement.slack(values) >= 0) == eval(text, values)


def test_a_chain_is_two_requirements_however_it_is_typed():
    low, high = parse(" 1 ≤ x\u00a0<  2e0")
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
        ("ech_power == 2", "a limit holds"),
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
    ids=range(13),
)
def test_a_requirement_that_cannot_be_used_is_refused_with_the_reason(text, words):
    with pytest.raises(InputError, match=words):
        checked_requirements(DEVICE, [text])
