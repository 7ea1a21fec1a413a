"""From wanted controls to a plan that the working hardware can deliver inside the limits."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from nextshot.control import checks
from nextshot.control.plans.access import check_reference
from nextshot.control.plans.plan import Heating, Plan, Step
from nextshot.control.plans.reach import Limits, hard_bounds
from nextshot.control.plans.state import ALL_WELL, HardwareState
from nextshot.control.plans.steps import StepAllocator
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Shot, enclosed_volume
from nextshot.models.observation import Knots

ILLUSTRATIVE = "The hardware figures are illustrative, and so are this plan's angles and duties."
VOLUME_ERROR = (
    ". On DIII-D equilibria that understates dV/drho by 7-18% at rho 0.2-0.5, and so overstates "
    "MW/m³ there"
)


def make_plan(
    device: Device,
    settings: Mapping[str, float],
    *,
    state: HardwareState = ALL_WELL,
    limits: Limits | None = None,
    reference: Shot | None = None,
    heating_window: tuple[float, float] | None = None,
    knots: Knots = (),
    within: Limits | None = None,
) -> Plan:
    """The deliverable plan nearest to `settings`, with its controls inside `limits` at every knot.

    Args:
        settings: The context and the wanted controls.
        reference: Supplies V(rho), and the field and density that access is checked against.
        heating_window: On and off in s; by default the reference's flat-top, or the whole shot.
        knots: Wanted controls that move. What a knot leaves out comes from `settings`.
        within: Narrower spans inside `limits`, such as a step from the last shot. The mirrors'
            resolution may take a plan just outside these, and never outside `limits`.

    Raises:
        InputError: Nothing is feasible. The message names the limit at fault.
    """
    _check_request(device, settings, knots)
    hardware, plasma = device.hardware, reference.info.scenario if reference else {}
    device = device.in_plasma(plasma)
    bounds = hard_bounds(device, {**(limits or {}), **(within or {})})
    heating = _heating(device, reference)
    steps = []
    for time, moved in knots or [(None, {})]:
        wanted = {name: float({**settings, **moved}[name]) for name in device.settings}
        allowed = {
            name: device.settings[name].nearest(float(np.clip(wanted[name], *span)))
            for name, span in bounds.items()
        }
        steps.append(Step(time=time, wanted=wanted, delivered=wanted | allowed))
    usual = heating_window or _whole_shot(device, reference)
    window = device.heating_window(steps[0].delivered, usual) or usual
    if window != usual and window[0] >= window[1]:
        raise InputError(
            f"The heating would come on at {window[0]:g} s and go off at {window[1]:g} s. Give a "
            "time inside the campaign's heating window."
        )
    warnings: list[str] = []
    if hardware and heating:
        allocator = StepAllocator(device, heating, state, window[1] - window[0])
        steps = allocator.allocate(steps, allocator.inside(bounds, hard_bounds(device, limits)))
        aims = {(b.name, b.angle) for step in steps for b in step.beams if b.angle and b.power}
        warnings = allocator.warnings(steps) + hardware.untraced(plasma, aims)
    plan = Plan(
        settings=_mean(steps, window, [step.delivered for step in steps]),
        wanted=_mean(steps, window, [step.wanted for step in steps]),
        steps=tuple(_controls_only(device, step) for step in steps),
        heating=heating,
        heating_window=window,
        launch=hardware.launch if hardware else "unknown",
        state=state,
        illustrative=bool(hardware and hardware.illustrative),
    )
    warnings += check_reference(device, plan, reference)
    return plan.model_copy(update={"warnings": (*warnings, *[ILLUSTRATIVE] * plan.illustrative)})


def plan_exactly(
    device: Device, settings: Mapping[str, float], limits: Limits | None = None, **conditions: Any
) -> Plan:
    """A plan for exactly `settings`, to the hardware's resolution. It refuses, never moves them."""
    _check_request(device, settings, ())
    pins = {}
    for name, limit in hard_bounds(device, limits).items():
        if name not in checks.idle(device, settings):
            checks.within(device, name, settings[name], limit)
            pins[name] = (settings[name], settings[name])
    return make_plan(device, settings, limits=limits, within=pins, **conditions)


def _check_request(device: Device, settings: Mapping[str, float], knots: Knots) -> None:
    if missing := [name for name in device.settings if name not in settings]:
        raise InputError(f"A plan needs every setting. Give {', '.join(missing)}.")
    for values in (settings, *(moved for _, moved in knots)):
        for name, value in values.items():
            if name not in device.settings:
                raise InputError(f"{name} is not a setting. Use {', '.join(device.settings)}.")
            if not math.isfinite(value):
                raise InputError(f"{name} is {value}. Give a finite number.")
    times = [time for time, _ in knots]
    on_clock = all(device.time.start <= time <= device.time.end for time in times)
    if not on_clock or any(late <= early for early, late in pairwise(times)):
        raise InputError(
            f"Knots at {', '.join(f'{time:g}' for time in times)} s can't be used. Give rising "
            f"times from {device.time.start:g} to {device.time.end:g} s."
        )


def _whole_shot(device: Device, reference: Shot | None) -> tuple[float, float]:
    if reference and reference.info.start is not None and reference.info.end is not None:
        return reference.info.start, reference.info.end
    return device.time.start, device.time.end


def _heating(device: Device, reference: Shot | None) -> Heating | None:
    if (waveform := device.heating) is None:
        return None
    source = f"approximated as {device.volume:g} m³ × rho², from the device's typical volume"
    if reference is not None and reference.volume is not None:
        source = f"V(rho) of reference shot {reference.info.shot}"
        if np.allclose(reference.volume, reference.volume[-1] * device.rho**2, rtol=1e-4):
            source = (
                f"approximated as {reference.volume[-1]:.3g} m³ × rho², from the volume of "
                f"reference shot {reference.info.shot}"
            )
    source += VOLUME_ERROR if source.startswith("approximated") else ""
    return Heating(
        controls=(waveform.center, waveform.width, waveform.power),
        volume=tuple(enclosed_volume(device, reference).tolist()),
        volume_source=source,
    )


def _mean(
    steps: list[Step], window: tuple[float, float], values: list[dict[str, float]]
) -> dict[str, float]:
    """The mean over the heating window of each setting, joined by straight lines between knots."""
    times, knots = np.linspace(*window, 201), [step.time or 0.0 for step in steps]
    columns = {name: [each[name] for each in values] for name in values[0]}
    return {
        name: float(np.clip(np.interp(times, knots, column).mean(), min(column), max(column)))
        for name, column in columns.items()
    }


def _controls_only(device: Device, step: Step) -> Step:
    names = {*device.controls, *(device.heating.settings if device.heating else ())}
    wanted, delivered = (
        {name: value for name, value in values.items() if name in names}
        for values in (step.wanted, step.delivered)
    )
    return step.model_copy(update={"wanted": wanted, "delivered": delivered})
