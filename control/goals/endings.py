"""Which endings spoil a campaign's shots, and the caps on their chances."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from nextshot.control import checks
from nextshot.control.goals.goal import nameable
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError, Parameter

ALL = "all"
CAP = re.compile(r"(?:(?:p|chance)\()?([^()<≤]+?)\)? ?(?:<=?|≤) ?([-+.\de]+) ?(%?)", re.IGNORECASE)


def checked_endings(device: Device, names: Any) -> tuple[str, ...]:
    """Their keys, in the device's order; or none on a device that has only its event."""
    given = [
        checks.text("endings", name) for name in ([names] if isinstance(names, str) else names)
    ]
    if not given:
        raise InputError(Parameter("endings"), " is empty. Name at least one that spoils a shot.")
    keys = device.endings if ALL in given else set(map(device.ending_named, given))
    return tuple(key for key in device.endings if key in keys and device.other_endings)


def split_caps(device: Device, texts: Any) -> tuple[list[str], dict[str, float]]:
    """The requirements that are no caps, and the caps such as `disruption <= 10%` by ending."""
    others: list[str] = []
    caps: dict[str, float] = {}
    spellings = {n.casefold() for key, each in device.endings.items() for n in (key, each.name)}
    spellings -= set(nameable(device))
    for text in [texts] if isinstance(texts, str) else texts:
        text = " ".join(checks.text("require", text).split())
        if (cap := CAP.fullmatch(text)) and cap[1].casefold() in spellings:
            key = device.ending_named(cap[1])
            caps[key] = min(_chance(text, cap[2], percent=bool(cap[3])), caps.get(key, 1.0))
        elif spellings.intersection(re.findall(r"\w+", text.casefold())):
            raise _no_cap(text)
        else:
            others.append(text)
    return others, caps


def _chance(text: str, number: str, *, percent: bool) -> float:
    try:
        chance = float(number) / (100 if percent else 1)
    except ValueError:
        raise _no_cap(text) from None
    if not 0 < chance < 1:
        raise _no_cap(text)
    return chance


def _no_cap(text: str) -> InputError:
    return InputError(
        Parameter("require"),
        f" is {text!r:.80}. Cap one ending at a chance between 0% and 100%, as in "
        '"disruption <= 10%".',
    )


def cap_texts(caps: Mapping[str, float]) -> list[str]:
    return [f"{key} <= {100 * chance:.10g}%" for key, chance in caps.items()]


def require_counted(device: Device, caps: Collection[str], counted: Collection[str]) -> None:
    if ignored := [device.endings[key].name for key in caps if key not in counted]:
        raise InputError(
            f"The chance of a {ignored[0]} is forecast only if that spoils a shot. Add it to ",
            [Parameter("endings"), " in ", Command("configure"), ", or remove its cap."],
        )
