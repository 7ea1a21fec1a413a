"""Which endings spoil a campaign's shots, and the caps on their chances."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from nextshot.control import checks
from nextshot.control.goals.goal import nameable
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError, Parameter

ALL = "all"
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
CAP = re.compile(rf"(?:(?:p|chance)\()?([^()<≤]+?)\)? ?(?:<=?|≤) ?({NUMBER}) ?(%?)", re.IGNORECASE)


def checked_endings(device: Device, names: Any) -> tuple[str, ...]:
    """Their keys, in the device's order; or none on a device that has only its event."""
    if not (given := checks.phrases("endings", names)):
        raise InputError(Parameter("endings"), " is empty. Name at least one that spoils a shot.")
    keys = device.endings if ALL in given else set(map(device.ending_named, given))
    return tuple(key for key in device.endings if key in keys and device.other_endings)


def split_caps(device: Device, texts: Any) -> tuple[list[str], dict[str, float]]:
    """The requirements that are no caps, and the caps such as `disruption <= 10%` by ending."""
    others: list[str] = []
    caps: dict[str, float] = {}
    spellings = {n.casefold() for key, each in device.endings.items() for n in (key, each.name)}
    spellings -= set(nameable(device))
    for text in checks.phrases("require", texts):
        cap = CAP.fullmatch(text)
        chance = float(cap[2]) / (100 if cap[3] else 1) if cap else 0.0
        named = cap is not None and cap[1].casefold() in spellings
        if cap and named and 0 < chance < 1:
            key = device.ending_named(cap[1])
            caps[key] = min(chance, caps.get(key, 1.0))
        elif named or spellings.intersection(re.findall(r"\w+", text.casefold())):
            raise InputError(
                Parameter("require"),
                f" is {text!r:.80}. Cap one ending at a chance between 0% and 100%, as in "
                '"disruption <= 10%".',
            )
        else:
            others.append(text)
    return others, caps


def cap_texts(caps: Mapping[str, float]) -> list[str]:
    return [f"{key} <= {100 * chance:.10g}%" for key, chance in caps.items()]


def require_counted(device: Device, caps: Collection[str], counted: Collection[str]) -> None:
    if ignored := [device.endings[key].name for key in caps if key not in counted]:
        raise InputError(
            f"The chance of a {ignored[0]} is forecast only if that spoils a shot. Add it to ",
            [Parameter("endings"), " in ", Command("configure"), ", or remove its cap."],
        )
