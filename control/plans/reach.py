"""The controls that the limits allow and the working gyrotrons can reach."""

from collections.abc import Mapping

import numpy as np

from nextshot.control.plans.access import accessible
from nextshot.control.plans.launchers import (
    Launcher,
    positions,
    resolution,
    total_power,
    working_launchers,
)
from nextshot.control.plans.state import HardwareState
from nextshot.control.wording import amount, named, range_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.description import GaussianWaveform
from nextshot.data_pipeline.errors import InputError, Part
from nextshot.data_pipeline.shot import Shot

Limits = Mapping[str, tuple[float, float]]

_SMOOTH_SPACING = 2.5  # Beams more than this many of their widths apart make a comb.


def limit_text(device: Device, name: str, span: tuple[float, float]) -> Part:
    if span[0] == span[1]:
        return named(device, name), f" = {amount(device, name, span[0])}"
    return "the limit on ", named(device, name), f" of {range_text(device, name, span)}"


def hard_bounds(device: Device, limits: Limits | None) -> dict[str, tuple[float, float]]:
    """Each control's range in the device file, narrowed by its limit."""
    limits = limits or {}
    if unknown := sorted(limits.keys() - device.settings.keys()):
        raise InputError(f"{unknown[0]} is not a setting. Use {', '.join(device.settings)}.")
    bounds = {}
    for name in device.controls:
        least, most = device.settings[name].range
        low, high = limits.get(name, (least, most))
        nothing = "Nothing satisfies ", limit_text(device, name, (low, high))
        if not max(low, least) <= min(high, most):
            raise InputError(
                nothing,
                f": on {device.name}, it goes from {least:g} to {most:g}. Give a range, low to "
                "high, that overlaps that.",
            )
        bounds[name] = device.settings[name].steps_within((max(low, least), min(high, most)))
        if bounds[name][0] > bounds[name][1]:
            raise InputError(
                nothing,
                f": it goes in steps of {device.settings[name].spacing:g}. The nearest are "
                f"{bounds[name][1]:g} and {bounds[name][0]:g}.",
            )
    return bounds


def envelope(
    device: Device,
    state: HardwareState,
    limits: Limits | None = None,
    *,
    heating_window: tuple[float, float] | None = None,
    reference: Shot | None = None,
) -> dict[str, tuple[float, float]]:
    """The range of each control that is worth proposing, inside `limits`.

    Widths go from a typical beam's to the widest that the working beams make smoothly, unless the
    limits ask for others. A field or density stays where ECH has access. Not every corner can be
    delivered; `make_plan` comes as near as it can.
    """
    device = device.in_plasma(reference.info.scenario) if reference else device
    bounds = hard_bounds(device, limits)
    if device.hardware is None or (heating := device.heating) is None:
        return bounds
    for name, (least, most) in accessible(device, reference, heating_window).items():
        if name in bounds and max(bounds[name][0], least) <= min(bounds[name][1], most):
            bounds[name] = (max(bounds[name][0], least), min(bounds[name][1], most))
    pulse = heating_window[1] - heating_window[0] if heating_window else 0.0
    launchers = working_launchers(device.hardware, state, pulse)
    full = {name: device.settings[name].range for name in heating.settings} | bounds
    reach = reachable(device, heating, state, launchers, full)
    if launchers:
        beam = float(np.median(positions(launchers)[1]))
        smooth = beam * np.sqrt(1 + _SMOOTH_SPACING**2 * (len(launchers) ** 2 - 1) / 12)
        low, high = np.clip([beam, smooth], *reach[heating.width]).tolist()
        reach[heating.width] = (low, high)
    return {name: reach[name] for name in bounds}


def reachable(
    device: Device,
    heating: GaussianWaveform,
    state: HardwareState,
    launchers: list[Launcher],
    bounds: Limits,
) -> dict[str, tuple[float, float]]:
    """`bounds`, less what no allocation could deliver; an error names a limit left empty."""
    reach = dict(bounds)
    low, high = bounds[heating.power]
    available = total_power(launchers)
    if low > available:
        brief = too_brief(device, state, launchers)
        pulse = f", since the heating window is over the longest_pulse of {brief}" if brief else ""
        raise InputError(
            "No plan meets ",
            limit_text(device, heating.power, (low, high)),
            f": the gyrotrons give at most {available:g} MW{faults_text(state)}{pulse}. Lower it.",
        )
    reach[heating.power] = (low, min(high, available))
    if reach[heating.power][1] <= 0:
        return reach
    centers, widths = positions(launchers)
    spread = np.ptp(centers) / 2 if len(launchers) > 1 else 0.0
    slack = resolution(launchers)
    for name, least, most, tolerance in (
        (heating.center, centers.min(), centers.max(), slack),
        (heating.width, widths.min(), np.hypot(spread, widths.max()), slack / 2),
    ):
        low, high = bounds[name]
        if low > most + tolerance or high < least - tolerance:
            raise InputError(
                "No plan meets ",
                limit_text(device, name, (low, high)),
                ": the working gyrotrons reach only "
                f"{least:.3g} to {most:.3g}{faults_text(state)}. Move it into that range.",
            )
        reach[name] = (float(np.clip(least, low, high)), float(np.clip(most, low, high)))
    return reach


def max_rates(device: Device, state: HardwareState) -> dict[str, float]:
    """How fast each control may move during a shot, per second; 0 holds it constant.

    The aim moves as fast as the slowest working mirror typically can, and the width half as fast.
    Duty cycles switch at once, so the power may cross its range in one time step. So may any
    control that sets a heating profile on a device that lists no hardware. Other controls move at
    their `max_rate`, which also bounds those, and a stepped one is held.
    """
    rates = {name: device.settings[name].max_rate or 0.0 for name in device.controls}
    for name, rate in _heating_rates(device, state).items():
        stated = device.settings[name].max_rate
        rates[name] = rate if stated is None else min(rate, stated)
    return {name: 0.0 if device.settings[name].spacing else rates[name] for name in device.controls}


def _heating_rates(device: Device, state: HardwareState) -> dict[str, float]:
    rates: dict[str, float] = {}
    if (heating := device.heating) is None:
        return rates
    for name in heating.settings:
        rates[name] = float(np.ptp(device.settings[name].range)) / device.time.step
    if device.hardware:
        speeds = [
            each.slew * float(np.median(np.abs(np.diff(each.centers) / np.diff(each.angles))))
            for each in working_launchers(device.hardware, state, 0.0)
            if len(each.angles) > 1
        ]
        rates[heating.center] = min(speeds, default=0.0)
        rates[heating.width] = rates[heating.center] / 2
    return rates


def faults_text(state: HardwareState) -> str:
    """The hardware's faults in brackets, to end a sentence with; empty if there are none."""
    return f" ({'; '.join(faults)})" if (faults := state.describe()) else ""


def too_brief(device: Device, state: HardwareState, launchers: list[Launcher]) -> str:
    """The gyrotrons that work, but were left out because heating outlasts their longest pulse."""
    working = [row["name"] for row in state.table(device) if not row["out"]]
    return ", ".join(name for name in working if all(name != used.name for used in launchers))
