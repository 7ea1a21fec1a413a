"""What the slow model has inferred, and where it is guessing, in words."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from nextshot.control.optimizers.base import Settings
from nextshot.control.wording import SHOWN_OFFSET, amount, beside, label, quantity, surface_name
from nextshot.data_pipeline.device import Device
from nextshot.models.observation import Observation, Told
from nextshot.models.slow.predictive.model import Predictive
from nextshot.models.space import as_points, setting_ranges

NOTABLE_SHARE = 0.03  # of a control's range
NOTABLE_FACTOR = 1.4
FAR = 0.25  # from the nearest past shot, in ranges
FEWEST_FOR_GAPS = 20  # shots; fewer leave gaps everywhere
AGREED = 0.75  # the share of hypotheses that must have a control moved the same way
AS_TOLD = 0.25  # of an offset, by which it may differ from what was told
UNTRACED = "A plasma that has changed the other way would look the same."
DELIVERED = "The traces show that it is delivered otherwise than logged."
PLASMA = "The traces put this down to a plasma that differs from the reference."
HIDDEN = "No trace shows why."


def describe_changes(predictive: Predictive, told: Sequence[Told]) -> list[str]:
    """Only what is clear. What was told is credited to the teller."""
    device, past, cause = predictive.scenario.device, predictive.past, predictive.cause
    if not past:
        return []
    heated = [seen for seen in past if device.heating and seen.settings[device.heating.power]]
    like = (heated or past)[-1]  # a shot with no power shows no change of the heating
    last = as_points(device, [like.settings])[0]
    placed, of_plasma = predictive.today.states.placed, predictive.plasma_offsets(last)
    found, credited = [], []
    is_told = placed.any(1).float().mean() > 0.5
    if is_told and abs(moved := predictive.landing(last)[1]) >= SHOWN_OFFSET:
        where = beside(moved, "its usual radius")
        credited.append(f"From what was told, {surface_name(device)} lies {where}.")
    latest = predictive.scenario.history[-1:] == [past[-1]]
    why = UNTRACED
    if predictive.scenario.trace_model and (latest or any(seen.traces for seen in past[-8:])):
        why = DELIVERED if cause == "delivered" and predictive.scenario.rollouts else HIDDEN
    stated = {each.setting: each.offset for each in told if each.about == "offset"}
    for name, size, interval in _shifts(device, predictive.offsets(last) - of_plasma):
        if abs(size - stated.get(name, 0)) < AS_TOLD * abs(size):
            credited.append(f"From what was told, {_acts(device, name, stated[name])}.")
        elif cause is not None:
            acts = _acts(device, name, size) + ", counting what was told" * bool(stated.get(name))
            found.append(f"{acts} ({interval}). {why * (cause != 'plasma')}".strip())
    for name, size, interval in _shifts(device, of_plasma - placed) if cause else ():
        found.append(f"{_acts(device, name, size)} ({interval}). {PLASMA}")
    if cause is not None and (factor := predictive.harm(last)) > NOTABLE_FACTOR:
        found.append(
            f"Settings like shot {like.shot}'s have about {quantity(factor, '1', 2)} times "
            "their usual risk, which no shift of a control explains. Check the wall and hardware."
        )
    if found and latest:
        found.insert(0, "The archive's last day showed a change, which is taken to last.")
    return credited + found


def _shifts(device: Device, offsets: Tensor) -> Iterator[tuple[str, float, str]]:
    """Each clear one of (hypothesis, setting) offsets: its setting, its size and its interval."""
    for (name, setting), own in zip(device.settings.items(), offsets.numpy().T, strict=True):
        size = float(np.median(own))
        if (own * size > 0).mean() > AGREED and abs(size) >= NOTABLE_SHARE * np.ptp(setting.range):
            low, high = np.quantile(np.sign(size) * own, [0.1, 0.9])
            yield name, size, f"80% interval {quantity(low, '1', 2)} to {quantity(high, '1', 2)}"


def _acts(device: Device, name: str, offset: float) -> str:
    size = quantity(abs(offset), device.settings[name].unit, 2)
    side = "higher" if offset > 0 else "lower"
    return f"{label(device, name)} acts as if it were {size} {side} than set"


def describe_carry_over(predictive: Predictive) -> list[str]:
    """What the shots just before do to this one, if past shots show that clearly."""
    device, factor = predictive.scenario.device, predictive.carry_over
    if max(factor, 1 / factor) < NOTABLE_FACTOR:
        return []
    why = "As the day's first shot"
    if latest := [o for o in predictive.past[-3:] if o.event and o.day == predictive.day]:
        endings = list(device.endings)  # the worst comes last
        worst = max(reversed(latest), key=lambda o: endings.index(o.ending or device.event_key))
        ending = device.endings[worst.ending or device.event_key]
        why = f"After the {ending.name} in shot {worst.shot}"
    return [f"{why}, this one has about {factor:.1f} times the usual risk, as past shots have had."]


def outside_data(device: Device, past: Sequence[Observation], settings: Settings) -> str | None:
    if not past:
        return "No shot of this scenario is on record, so the forecast rests on the prior alone."
    points, point = as_points(device, [o.settings for o in past]), as_points(device, [settings])
    apart = ((points - point) / setting_ranges(device).diff(dim=0)).numpy()
    heating, beyond, gaps = device.heating, [], []
    heated = [row for row, o in enumerate(past) if heating and o.settings[heating.power] > 0]
    for column, (name, setting) in enumerate(device.settings.items()):
        # A shot without power has only stand-ins for its aim and width.
        is_aim = heating and name in (heating.center, heating.width)
        if not (rows := heated if is_aim else list(range(len(past)))):
            continue
        offsets, values = apart[rows, column], np.array([past[row].settings[name] for row in rows])
        below, above = values[offsets <= 0], values[offsets >= 0]
        proposed = f"{label(device, name)} is {amount(device, name, settings[name])}"
        if np.abs(offsets).min() <= NOTABLE_SHARE:
            continue
        if not (len(below) and len(above)):
            span = f"{quantity(values.min(), '1')} to {quantity(values.max(), setting.unit)}"
            beyond.append(f"{proposed}, and past shots had {span}")
        elif len(rows) >= FEWEST_FOR_GAPS:
            span = f"{quantity(below.max(), '1', 3)} and {quantity(above.min(), setting.unit, 3)}"
            gaps.append(f"{proposed}, and no past shot had it between {span}")
    if beyond:
        return f"Outside the data of this scenario: {'; '.join(beyond + gaps)}."
    if gaps:
        return f"In a gap of the data of this scenario: {'; '.join(gaps)}."
    if np.linalg.norm(apart, axis=1).min() > FAR:
        return "Outside the data of this scenario: no past shot combined settings like these."
    return None
