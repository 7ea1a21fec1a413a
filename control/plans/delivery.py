"""An allocation whose delivered centre, width and power all lie inside hard limits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nextshot.control.plans.allocation import WEIGHTS, Allocation, allocate
from nextshot.control.plans.launchers import (
    Launcher,
    least_power,
    positions,
    resolution,
    total_power,
)
from nextshot.control.plans.profiles import Gaussian

_NO_POWER = 1e-9  # MW
_RETRIES = 5
_OTHER_CENTERS = 7


@dataclass(frozen=True)
class Delivery:
    """An allocation, the controls that it delivers, and which of those (if any) break a limit."""

    allocation: Allocation
    controls: Gaussian
    broken: tuple[bool, ...] = (False, False, False)


def deliver(
    launchers: list[Launcher],
    wanted: Gaussian,
    bounds: np.ndarray,
    cells: np.ndarray,
    previous: np.ndarray | None = None,
) -> Delivery:
    """The delivery nearest to `wanted` inside `bounds`, or else the nearest one, marked as broken.

    Args:
        bounds: (2, 3) the lowest and the highest centre, width and power.
        cells: (rho,) cell volumes in m³.
        previous: (launcher,) the angles that the mirrors move from.
    """
    wanted = Gaussian(*np.clip(wanted, *bounds).tolist())
    if _NO_POWER <= wanted.power < (least := least_power(launchers)):
        off = bounds[0, 2] < _NO_POWER and (wanted.power < least / 2 or bounds[1, 2] < least)
        wanted = wanted._replace(power=float(bounds[0, 2]) if off else least)
    if wanted.power < _NO_POWER:
        return _idle(launchers, wanted, cells, previous)
    if previous is not None:
        wanted = wanted._replace(center=_followed(launchers, wanted.center))
    failures = []
    for center in _centers_to_try(launchers, wanted.center, bounds):
        aim = np.array(_within_reach(launchers, wanted._replace(center=center), bounds))
        weights = np.array(WEIGHTS)
        for _ in range(_RETRIES):
            goal = Gaussian(*aim)
            found = allocate(launchers, goal, cells, weights=tuple(weights), previous=previous)
            found = _above_least_duty(launchers, _at_power(found, goal.power))
            delivery = _judge(launchers, found, bounds, cells)
            if not any(delivery.broken):
                return delivery
            failures.append(delivery)
            # Insist more on what broke its limit, and aim it a little further inside.
            broken = np.array(delivery.broken)
            weights[broken] *= 8
            inset = np.minimum(np.ptp(bounds, axis=0) / 2, tolerance(launchers) / 2)
            aim[broken] = np.clip(aim, bounds[0] + inset, bounds[1] - inset)[broken]
    return min(failures, key=lambda failure: sum(failure.broken))


def _followed(launchers: list[Launcher], center: float) -> float:
    """How far towards `center` the moving beams can get together."""
    moving = [each for each in launchers if len(each.angles) > 1]
    if not moving:
        return center
    ends = [np.clip(center, each.centers.min(), each.centers.max()) for each in moving]
    return float(np.average(ends, weights=[each.power for each in moving]))


def _idle(
    launchers: list[Launcher], wanted: Gaussian, cells: np.ndarray, previous: np.ndarray | None
) -> Delivery:
    """No power, with the mirrors aimed ready for a later knot."""
    ready = wanted._replace(power=total_power(launchers) / 2)
    aimed = allocate(launchers, ready, cells, previous=previous)
    return Delivery(_scaled(aimed, 0.0), wanted)


def _centers_to_try(
    launchers: list[Launcher], wanted: float, bounds: np.ndarray
) -> Iterator[float]:
    """The wanted centre; then others in its limit, since a width may be possible only there."""
    centers, widths = positions(launchers)
    first = float(np.clip(np.clip(wanted, centers.min(), centers.max()), *bounds[:, 0]))
    yield first
    usable = (centers >= bounds[0, 0]) & (centers <= bounds[1, 0]) & (widths <= bounds[1, 1])
    others = np.unique(centers[usable & (centers != first)])
    if len(others):
        picks = np.linspace(0, len(others) - 1, _OTHER_CENTERS).round().astype(int)
        yield from others[np.argsort(np.abs(others - first))][np.unique(picks)].tolist()


def _within_reach(launchers: list[Launcher], wanted: Gaussian, bounds: np.ndarray) -> Gaussian:
    """`wanted`, as wide as is possible there, and without the power of supplies that miss it.

    Near the end of the mirrors' reach, a wide profile would be lopsided, so it is narrowed.
    """
    centers, widths = positions(launchers)
    distance = np.abs(centers - wanted.center)
    beam = widths[distance <= distance.min() + resolution(launchers)].min()
    room = max(min(wanted.center - centers.min(), centers.max() - wanted.center), 0.0)
    width = float(np.clip(np.clip(wanted.width, beam, np.hypot(beam, room)), *bounds[:, 1]))
    far = distance.min() + 2.5 * max(width, wanted.width)
    astray = {each.supply for each in launchers if np.abs(each.centers - wanted.center).min() > far}
    usable = total_power([each for each in launchers if each.supply not in astray])
    power = min(wanted.power, usable or total_power(launchers))
    return Gaussian(wanted.center, width, max(power, bounds[0, 2]))


def _at_power(allocation: Allocation, power: float) -> Allocation:
    """Make up the little power that least squares left out, where the duty cycles have room."""
    for _ in allocation.duties:
        free = allocation.powers[allocation.duties < 1].sum()
        missing = power - allocation.powers.sum()
        if missing < 0:
            return _scaled(allocation, power / allocation.powers.sum())
        if free <= 0 or missing > max(free, 0.02 * power):
            break
        factor = np.minimum(1 + missing / free, 1 / np.maximum(allocation.duties, 1e-300))
        allocation = _scaled(allocation, factor)
    return allocation


def _above_least_duty(launchers: list[Launcher], allocation: Allocation) -> Allocation:
    """Raise any duty cycle that is just too short, and take that power from the others."""
    duties, ratings = allocation.duties, np.array([each.power for each in launchers])
    least = np.array([each.least_duty for each in launchers]) * (duties > 0)
    if (duties >= least).all():
        return allocation
    spare = np.maximum(duties - least, 0)
    kept = max(1 - np.maximum(least - duties, 0) @ ratings / max(spare @ ratings, _NO_POWER), 0)
    duties = least + kept * spare
    return replace(allocation, duties=duties, powers=duties * ratings)


def _scaled(allocation: Allocation, factor: float | np.ndarray) -> Allocation:
    duties = allocation.duties * factor
    duties[duties > 1 - 1e-12] = 1.0
    return replace(allocation, duties=duties, powers=allocation.powers * factor)


def tolerance(launchers: list[Launcher]) -> np.ndarray:
    """(3,) how finely the centre, the width and the power can be set."""
    step = resolution(launchers)
    return np.array([step, step / 2, _NO_POWER])


def _judge(
    launchers: list[Launcher], allocation: Allocation, bounds: np.ndarray, cells: np.ndarray
) -> Delivery:
    """A limit finer than the hardware can be set is met by coming within that resolution of it."""
    if not allocation.powers.any():
        return Delivery(allocation, Gaussian(bounds[0, 0], bounds[0, 1], 0.0), (False, False, True))
    center, width, power = allocation.fit(cells)
    fit = np.array([round(center, 4), round(width, 4), float(f"{power:.12g}")])
    finest = tolerance(launchers)
    slack = np.where(np.ptp(bounds, axis=0) < 2 * finest, finest, 1e-9)
    inside = np.clip(fit, *bounds)
    broken = np.abs(fit - inside) > slack
    controls = Gaussian(*(fit if broken.any() else inside).tolist())
    return Delivery(allocation, controls, tuple(broken.tolist()))
