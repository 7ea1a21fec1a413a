"""A campaign's goal, and what a proposal says about it. These classes are stored in the log."""

from difflib import get_close_matches
from typing import Any, Literal

from pydantic import Field

from nextshot.control import checks
from nextshot.control.wording import amount, chance_text, label, quantity, signal_label
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import freeable
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.schema import Span, Strict, added_later

DEFAULT_CHANCE = 0.7
CHANCES = (0.01, 0.99)


class Goal(Strict):
    """The highest or lowest value of a setting or a quantity, at a chance of staying stable."""

    name: str
    direction: Literal["maximize", "minimize"]
    chance: float = DEFAULT_CHANCE
    is_setting: bool = True
    """If it is context, the optimizer then chooses it."""

    @property
    def sign(self) -> int:
        return 1 if self.direction == "maximize" else -1

    def describe(self, device: Device) -> str:
        extreme = "highest" if self.sign > 0 else "lowest"
        return f"the {extreme} {name_of(device, self.name)} at a chance of {100 * self.chance:.3g}%"


class Estimate(Strict):
    """A value as forecast for one shot, with its 80% interval. A setting's has no width."""

    mean: float
    interval: Span
    shots: int | None = added_later()
    """The latest that measured it, from which the forecast has learned."""

    def describe(self, device: Device, name: str) -> str:
        low, high = self.interval
        if low == high:
            return value_text(device, name, self.mean)
        interval = f"{quantity(low, '', 3)} to {quantity(high, '', 3)}"
        interval += f"; measured shots used: {self.shots}" if self.shots else ""
        return f"{value_text(device, name, self.mean)} (80% interval {interval})"


class Option(Strict):
    """The best value on offer at `chance`, before the hardware has had its say."""

    chance: float
    p_stable: float
    value: Estimate
    controls: dict[str, float]


class Outlook(Strict):
    """How a proposal stands towards the goal.

    Attributes:
        goal: With the chance that this proposal was asked for.
        value: None while nothing is known of the quantity.
        reached: Its chance of staying stable is the goal's or more.
        trade_off: By rising chance. Like `ranges`, it is empty unless nextshot chose the controls.
        ranges: For each control, the values that do about as well while the others are held.
    """

    goal: Goal
    value: Estimate | None
    reached: bool
    trade_off: tuple[Option, ...] = ()
    ranges: dict[str, Span] = Field(default_factory=dict)

    def describe(self, device: Device) -> str:
        goal = self.goal
        value = "not known yet" if self.value is None else self.value.describe(device, goal.name)
        short = "" if self.reached else f", short of the chance of {chance_text(goal.chance)}"
        return f"Goal: {goal.describe(device)}. This shot: {value}{short}."


def name_of(device: Device, name: str) -> str:
    """What operators call a setting, or else a quantity."""
    if name in device.settings:
        return label(device, name)
    words = signal_label(device, name)
    return words[0].lower() + words[1:] if words[1:].islower() else words


def unit_of(device: Device, name: str) -> str:
    return (device.settings.get(name) or device.signals[name]).unit


def value_text(device: Device, name: str, value: float) -> str:
    if name in device.settings:
        return amount(device, name, value)
    return quantity(value, device.signals[name].unit, 3)


def nameable(device: Device) -> list[str]:
    """The settings, and then the quantities that are no setting."""
    return list(dict.fromkeys([*device.settings, *device.quantities]))


def checked_name(device: Device, name: Any, field: str) -> str:
    names = nameable(device)
    if name in names:
        return name
    if isinstance(name, str) and name in freeable(device):
        raise InputError(
            Parameter(field),
            f" names {name}, which follows the reference shot. Give it as ",
            Parameter("free"),
            " too.",
        )
    close = get_close_matches(str(name).lower(), names, 1, cutoff=0.7)
    raise InputError(
        Parameter(field),
        f" names {name!r:.60}, which is no setting or measured quantity of {device.name}.",
        f" Did you mean {close[0]}?" if close else "",
        f" Choose from {', '.join(names)}.",
    )


def checked_chance(chance: Any) -> float:
    if not CHANCES[0] <= checks.number("chance", chance) <= CHANCES[1]:
        hint = f" For {chance:g}%, give {chance / 100:g}." if 1 < chance < 100 else ""
        raise InputError(
            Parameter("chance"),
            f" is {chance}. Give a number from {CHANCES[0]} to {CHANCES[1]}.{hint}",
        )
    return float(chance)


def checked_goal(
    device: Device,
    before: Goal | None,
    maximize: str | None,
    minimize: str | None,
    chance: float | None,
) -> Goal | None:
    """`before`, with whatever is given."""
    if maximize is not None and minimize is not None:
        raise InputError(
            "A campaign has one goal. Give ",
            Parameter("maximize"),
            " or ",
            Parameter("minimize"),
            ", and bound the other with ",
            Parameter("require"),
            ".",
        )
    fields: dict[str, Any] = before.model_dump() if before else {}
    for direction, name in (("maximize", maximize), ("minimize", minimize)):
        if name is not None:
            fields |= {"name": checked_name(device, name, direction), "direction": direction}
    if chance is not None and not fields:
        raise InputError(
            Parameter("chance"),
            " belongs to a goal, and there is none. Set one with ",
            Parameter("maximize"),
            " or ",
            Parameter("minimize"),
            ".",
        )
    if chance is not None:
        fields["chance"] = checked_chance(chance)
    if not fields:
        return None
    return Goal.model_validate(fields | {"is_setting": fields["name"] in device.settings})


def checked_measurements(device: Device, values: Any) -> dict[str, float]:
    """Quantities' means in flat-top, as a person typed them. A direction's sign is dropped."""
    if not hasattr(values, "items"):
        raise InputError(Parameter("measured"), " takes a value for each name.")
    checked = {}
    for name, value in values.items():
        signal = device.signals[checks.known(device, name, device.quantities, "measured signal")]
        number = checks.number((f"The measured {name}",), value)
        low, high = device.plausible(name)
        if not low <= number <= high:
            raise InputError(
                f"The measured {name} is {quantity(number, signal.unit)}, outside the "
                f"plausible {low:g} to {high:g}. Check the value and its unit."
            )
        checked[name] = abs(number) if signal.signed else number
    return checked
