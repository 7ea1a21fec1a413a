"""Linear requirements on settings and on forecast quantities, such as `pinj + ech_power <= 12`."""

import ast
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from nextshot.control import checks
from nextshot.control.goals.goal import checked_name, unit_of
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.schema import Span

LONGEST, MOST = 200, 20
LARGEST = 1e40
ROUNDING = 1e-11  # of the terms' sizes
STRICT = 1e-6  # of the bound, by which `<` stays short of it
SPELLINGS = str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "–": "-", "×": "*", "^": "**"})
SIGNS = {ast.LtE: (1,), ast.Lt: (1,), ast.GtE: (-1,), ast.Gt: (-1,), ast.Eq: (1, -1)}
RAISED = "[⁺⁻]?[⁰¹²³⁴-⁹]+"
CONSTANT = ""  # the key of a sum's constant term


@dataclass(frozen=True)
class Requirement:
    """Σ weight × value ≤ bound, in the names' units. A name is a setting, or else a quantity."""

    text: str
    weights: Mapping[str, float]
    bound: float

    def slack(self, values: Mapping[str, float]) -> float:
        """Negative if it is broken by more than rounding."""
        terms = [weight * values[name] for name, weight in self.weights.items()]
        return self.bound - sum(terms) + ROUNDING * sum(map(abs, terms))


def parse_all(texts: Iterable[str]) -> tuple[Requirement, ...]:
    return tuple(requirement for text in texts for requirement in parse(text))


@lru_cache(64)
def parse(text: str) -> tuple[Requirement, ...]:
    """One for each inequality, so two for `1 <= x <= 2` or for `x == 1`."""
    try:
        if len(text) > LONGEST:
            raise ValueError(f"it has over {LONGEST} characters")
        tree = ast.parse(_as_python(text), mode="eval").body
        if not isinstance(tree, ast.Compare):
            raise ValueError("it compares nothing")
        if not SIGNS.keys() >= set(map(type, tree.ops)):
            raise ValueError("only <, <=, ==, >= and > compare")
        sides = pairwise(map(_linear, [tree.left, *tree.comparators]))
        return tuple(
            _inequality(text, _scaled(_sum(left, right, -1), sign), op)
            for op, (left, right) in zip(tree.ops, sides, strict=True)
            for sign in SIGNS[type(op)]
        )
    except (SyntaxError, ValueError, ArithmeticError) as error:
        why = f": {error}" if isinstance(error, ValueError) else ""
        raise InputError(
            Parameter("require"),
            f" is {text!r:.80}, which can't be read{why}. Compare sums of names and numbers, with "
            'no units, as in "pinj + 2 * ech_power <= 12".',
        ) from None


def _as_python(text: str) -> str:
    """Plain Unicode would turn 10⁻¹ into 10-1, so a raised number becomes a power first."""
    for letter in re.sub(RAISED, "", text):
        if unicodedata.category(letter) == "No":
            raise ValueError(f"'{letter}' is no plain digit")
    powers = re.sub(RAISED, r"**(\g<0>)", text)
    return " ".join(unicodedata.normalize("NFKC", powers).translate(SPELLINGS).split())


def _inequality(text: str, terms: dict[str, float], op: ast.cmpop) -> Requirement:
    """From `terms` that are to be at most zero."""
    if not all(abs(term) <= LARGEST for term in terms.values()):
        raise ValueError("a number is too large")
    bound = -terms.pop(CONSTANT, 0.0)
    if not (weights := {name: weight for name, weight in terms.items() if weight}):
        raise ValueError("it depends on nothing")
    if isinstance(op, ast.Lt | ast.Gt):
        bound -= STRICT * (abs(bound) or min(map(abs, weights.values())))
    return Requirement(text, weights, bound)


def _linear(node: ast.expr) -> dict[str, float]:
    match node:
        case ast.Name(name):
            return {name: 1.0}
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return {CONSTANT: float(number)}
        case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
            return _scaled(_linear(operand), -1 if isinstance(op, ast.USub) else 1)
        case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
            return _sum(_linear(left), _linear(right), -1 if isinstance(op, ast.Sub) else 1)
        case ast.BinOp(left, ast.Pow(), right):
            base, exponent = _linear(left), _linear(right)
            if base.keys() == exponent.keys() == {CONSTANT}:
                return {CONSTANT: math.pow(base[CONSTANT], exponent[CONSTANT])}
        case ast.BinOp(left, ast.Mult() | ast.Div() as op, right):
            one, other = _linear(left), _linear(right)
            if other.keys() == {CONSTANT}:
                return _scaled(one, other[CONSTANT] ** (1 if isinstance(op, ast.Mult) else -1))
            if one.keys() == {CONSTANT} and isinstance(op, ast.Mult):
                return _scaled(other, one[CONSTANT])
    raise ValueError("it is not linear")


def _sum(one: dict[str, float], other: dict[str, float], sign: int) -> dict[str, float]:
    return {name: one.get(name, 0.0) + sign * other.get(name, 0.0) for name in one | other}


def _scaled(terms: dict[str, float], factor: float) -> dict[str, float]:
    return {name: factor * weight for name, weight in terms.items()}


def checked_requirements(device: Device, texts: Any) -> tuple[str, ...]:
    if len(given := checks.phrases("require", texts)) > MOST:
        raise InputError(Parameter("require"), f" is given {len(given)} times. The most is {MOST}.")
    checked = tuple(dict.fromkeys(given))
    for requirement in parse_all(checked):
        for name in requirement.weights:
            checked_name(device, name, "require")
        if flaw := _flaw(device, requirement):
            raise InputError(Parameter("require"), f" is {requirement.text!r:.80}, {flaw}")
    return checked


def _flaw(device: Device, requirement: Requirement) -> str | None:
    """Why a new requirement can't mean what it seems to."""
    text, weights = _as_python(requirement.text), requirement.weights
    if "#" in text:
        return "and what follows # would be ignored. Leave that out, or put it in a note."
    if "==" in text and not on_settings(device, [requirement]):
        return "but no forecast is exact. Give a band, as in 0.9 <= x <= 1.1."
    spans = (s.range if (s := device.settings.get(n)) else device.plausible(n) for n in weights)
    ends = [
        sorted(w * end for end in span) for w, span in zip(weights.values(), spans, strict=True)
    ]
    low, high = map(sum, zip(*ends, strict=True))
    margin = checks.LIMIT_MARGIN * (high - low)
    if not low - margin <= requirement.bound <= high + margin:
        units = ", ".join(f"{name} [{unit_of(device, name)}]" for name in weights)
        return f"whose bound is far from any value that it can take. Check the units: {units}."
    return None


def on_settings(device: Device, requirements: Iterable[Requirement]) -> list[Requirement]:
    """Those that need no forecast."""
    return [each for each in requirements if each.weights.keys() <= device.settings.keys()]


def require_possible(
    device: Device, requirements: Sequence[Requirement], limits: Mapping[str, Span]
) -> None:
    """Refuse requirements that no settings inside the ranges and limits meet together."""
    if not (linear := on_settings(device, requirements)):
        return
    from scipy.optimize import linprog

    # In shares of each range, since the solver's tolerances are absolute.
    spans = {n: np.clip(limits.get(n, s.range), *s.range) for n, s in device.settings.items()}
    lows, widths = {name: low for name, (low, _) in spans.items()}, np.ptp([*spans.values()], 1)
    rows = np.array([[each.weights.get(name, 0) for name in spans] for each in linear]) * widths
    sizes = np.where(rows.any(1), np.abs(rows).max(1), 1.0)
    room = np.clip([each.slack(lows) for each in linear] / sizes, -1e6, 1e6)
    if not linprog([0] * len(spans), rows / sizes[:, None], room, bounds=(0, 1)).success:
        raise InputError(
            f"No settings inside their ranges and limits meet {listed(linear)}. Change ",
            Parameter("require"),
            ", or a limit.",
        )


def room_around(
    device: Device,
    requirements: Sequence[Requirement],
    settings: Mapping[str, float],
    limits: Mapping[str, Span],
) -> dict[str, Span]:
    """`limits`, narrowed to a box around `settings` in which their requirements hold throughout.

    Each requirement's slack is shared among its controls, so rounding by mirrors can't break it.
    """
    box = dict(limits)
    for requirement in on_settings(device, requirements):
        moving = {n: w for n, w in requirement.weights.items() if n in device.controls}
        if (slack := requirement.slack(settings)) < 0:
            continue
        for name, weight in moving.items():
            end = settings[name] + 0.5 * slack / len(moving) / weight
            low, high = box.get(name, device.settings[name].range)
            end = min(max(end, low), high)
            box[name] = (low, end) if weight > 0 else (end, high)
    return box


def listed(requirements: Iterable[Requirement]) -> str:
    return " and ".join(dict.fromkeys(f"'{each.text}'" for each in requirements))
