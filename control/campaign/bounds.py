"""What the optimizer is asked: the bounds, the goal and the requirements of the coming shot."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nextshot.control.goals.requirements import Requirement, on_settings, parse_all
from nextshot.control.log.entries import LoggedRequest, Setup
from nextshot.control.log.folder import Folder
from nextshot.control.log.state import State
from nextshot.control.optimizers.base import Request
from nextshot.control.plans.reach import envelope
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


def conditions(folder: Folder, setup: Setup, limits: Mapping[str, Span]) -> dict[str, Any]:
    """What every plan is made under, as `make_plan` and `envelope` take it."""
    return {
        "state": setup.hardware,
        "limits": limits,
        "reference": folder.scenario(setup.scenario).reference,
        "heating_window": setup.scenario.heating_window,
    }


def aims(device: Device, setup: Setup, question: LoggedRequest) -> Request:
    """The request without its bounds, which an operator's own settings don't need."""
    goal = setup.goal
    if goal and question.chance is not None:
        goal = goal.model_copy(update={"chance": question.chance})
    return Request(
        question.shot,
        {name: question.settings[name] for name in device.context},
        {},
        question.day,
        question.shots_left,
        question.exploration,
        goal=goal,
        requirements=parse_all(setup.requirements) + _beam_power(device),
        usual=setup.usual(),
        caps=setup.caps,
    )


def make_request(
    folder: Folder, state: State, question: LoggedRequest, limits: Mapping[str, Span]
) -> Request:
    """Its bounds keep to requirements on one setting, and to a step beyond past shots' settings."""
    device, setup = folder.device, state.setup
    request = aims(device, setup, question)
    reach = envelope(device, **conditions(folder, setup, limits))
    bounds = dict(reach)
    for requirement in on_settings(device, request.requirements):
        (name, weight), *others = requirement.weights.items()
        if name in bounds and not others:
            end = requirement.bound / weight
            bounds[name] = _toward(bounds[name], (-np.inf, end) if weight > 0 else (end, np.inf))
    for name in bounds.keys() & TIMING & set(setup.free):
        bounds[name] = _toward(bounds[name], setup.scenario.heating_window or bounds[name])
    past = [seen.settings for seen in folder.scenario(setup.scenario).history]
    past += [record.settings for record in state.shots if record.survived]
    for name in setup.scenario.recipe.free:
        seen = [request.usual[name], *(settings[name] for settings in past if name in settings)]
        step = STEP_OUT * float(np.ptp(device.settings[name].range))
        bounds[name] = _toward(bounds[name], (min(seen) - step, max(seen) + step))
    for name, span in bounds.items():
        setting = device.settings[name]
        low, high = setting.steps_within(span)
        bounds[name] = (low, high) if low <= high else setting.steps_within(reach[name])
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
