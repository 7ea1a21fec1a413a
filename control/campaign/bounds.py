"""What the optimizer is asked: the bounds, the goal and the requirements of the coming shot."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nextshot.control.goals.requirements import Requirement, on_settings, parse_all
from nextshot.control.log.entries import LoggedRequest, Setup
from nextshot.control.log.state import State
from nextshot.control.optimizers.base import Request, Settings
from nextshot.control.plans.planning import envelope
from nextshot.control.wording import amount, label, range_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import TIMING
from nextshot.data_pipeline.schema import Span

STEP_OUT = 0.12  # of a freed actuator's range, beyond the values that shots have had
BEAM_HEADROOM = 0.95


def step_limits(device: Device, state: State) -> tuple[dict[str, Span], list[str]]:
    """The hard limits narrowed to the largest step from the last shot, and any warnings.

    If the last shot lay more than a step outside a limit, the two can't both hold. The limit wins,
    and the step is measured from its nearer end.
    """
    setup, warnings = state.setup, []
    limits = dict(setup.limits)
    steps = {name: size for name, size in setup.max_step.items() if name in state.last_settings}
    window = setup.scenario.heating_window
    allowed = envelope(device, setup.hardware, limits, heating_window=window) if steps else {}
    for name, size in steps.items():
        last, (low, high) = state.last_settings[name], allowed[name]
        if not low - size < last < high + size:
            warnings.append(
                f"The last shot's {label(device, name)}, {amount(device, name, last)}, is more "
                f"than a step from what is allowed now ({range_text(device, name, (low, high))}). "
                "The limits win, so the step is measured from the nearest allowed value."
            )
            last = min(max(last, low), high)
        hard_low, hard_high = limits.get(name, device.settings[name].range)
        limits[name] = (max(hard_low, last - size), min(hard_high, last + size))
    return limits, warnings


def with_aims(request: Request, device: Device, setup: Setup, question: LoggedRequest) -> Request:
    """The request with the campaign's goal and requirements."""
    goal = setup.goal
    if goal and question.chance is not None:
        goal = goal.model_copy(update={"chance": question.chance})
    requirements = parse_all(setup.requirements) + _beam_power(device)
    return replace(
        request, goal=goal, requirements=requirements, usual=setup.usual(), caps=setup.caps
    )


def narrowed(request: Request, device: Device, setup: Setup, past: Sequence[Settings]) -> Request:
    """Bounds that keep to requirements on one setting, and to a step beyond the `past` settings."""
    bounds = dict(request.bounds)
    for requirement in on_settings(device, request.requirements):
        (name, weight), *others = requirement.weights.items()
        if name in bounds and not others:
            end = requirement.bound / weight
            bounds[name] = _toward(bounds[name], (-np.inf, end) if weight > 0 else (end, np.inf))
    for name in bounds.keys() & TIMING & set(setup.free):
        bounds[name] = _toward(bounds[name], setup.scenario.heating_window or bounds[name])
    for name in setup.scenario.recipe.free:
        seen = [setup.usual()[name], *(settings[name] for settings in past if name in settings)]
        step = STEP_OUT * float(np.ptp(device.settings[name].range))
        bounds[name] = _toward(bounds[name], (min(seen) - step, max(seen) + step))
    for name, span in bounds.items():
        low, high = device.settings[name].steps_within(span)
        bounds[name] = (
            (low, high) if low <= high else device.settings[name].steps_within(request.bounds[name])
        )
    return replace(request, bounds=bounds)


def _toward(span: Span, wanted: Span) -> Span:
    """Their overlap, or else the end of `span` that is nearest."""
    low, high = np.clip(wanted, *span).tolist()
    return low, high


def _beam_power(device: Device) -> tuple[Requirement, ...]:
    """Where the optimizer chooses the beams' target, it keeps to the power that there is."""
    if (hardware := device.hardware) is None or hardware.max_beam_power is None:
        return ()
    power, most = hardware.signals.beam_power, BEAM_HEADROOM * hardware.max_beam_power
    if hardware.signals.beam_target not in device.controls or power not in device.quantities:
        return ()
    return (Requirement(f"{power} <= {most:g}, the beam power available", {power: 1.0}, most),)
