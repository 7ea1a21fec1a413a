"""From a goal and requirements to a plan that the hardware delivers and the gate lets through."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nextshot.control.goals.goal import Estimate, Outlook, name_of
from nextshot.control.goals.requirements import Requirement, listed, on_settings, parse_all
from nextshot.control.log.entries import Question, Setup
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER, Request, Settings
from nextshot.control.plans.access import check_predictions
from nextshot.control.plans.plan import Plan
from nextshot.control.wording import chance_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import TIMING
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.schema import Span

if TYPE_CHECKING:
    import xarray as xr
    from torch import Tensor

    from nextshot.control.optimizers.default import Advisor
    from nextshot.control.optimizers.frontier import Frontier

STEP_OUT = 0.12  # of a freed actuator's range, beyond the values that shots have had
BEAM_HEADROOM = 0.95
ATTEMPTS = 6
CLOSE = 0.015  # above the goal's chance, a plan gives too little away to try again
RETREAT, RETREATS = 0.04, 6  # of the density, each time that the predicted plasma is refused

Planner = Callable[[Settings], Plan]


@dataclass(frozen=True)
class Choice:
    """A plan, with other settings that are worth a look, and the search behind a goal's."""

    plan: Plan
    others: list[Settings]
    frontier: "Frontier | None" = None


def with_aims(request: Request, device: Device, setup: Setup, question: Question) -> Request:
    """The request with the campaign's goal and requirements."""
    goal = setup.goal
    if goal and question.chance is not None:
        goal = goal.model_copy(update={"chance": question.chance})
    requirements = parse_all(setup.requirements) + _beam_power(device)
    return replace(request, goal=goal, requirements=requirements, usual=setup.usual())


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


def toward_goal(advisor: "Advisor", request: Request, planner: Planner, count: int) -> Choice:
    """The best plan whose own forecast keeps the goal's chance, or else the safest.

    Real beams make a plan's chance differ from that of its settings, so the chance that is asked of
    the frontier is moved until the plan's comes out right.
    """
    from nextshot.models.space import as_settings

    assert request.goal is not None
    device, chance = advisor.campaign_device, request.goal.chance
    frontier = advisor.frontier(request)
    asked, failure = chance, None
    tried: list[tuple[float, float, Tensor, Plan]] = []  # each with its chance and its worth
    for attempt in range(ATTEMPTS):
        last = attempt == ATTEMPTS - 1 and not any(kept >= chance for kept, *_ in tried)
        point = frontier.best(1.0 if last else asked)
        try:
            plan = planner(as_settings(device, point))
        except InputError as error:
            failure, asked = error, asked + 0.01 * 2**attempt
            continue
        beams = plan.deposition(device)
        forecast = advisor.forecast(
            plan.settings, request.shot, request.day, plan.knots, beams
        ).p_stable
        objective, at = frontier.objective, point[None]
        chances = objective.coming.chances(at)
        assured = forecast - float(chances.mean() - objective.assured(chances, at))
        repeated = any(plan.settings == other.settings for *_, other in tried)
        tried.append((assured, float(objective.worth(at)), point, plan))
        if assured >= chance:
            if assured < chance + CLOSE or repeated:
                break
            asked -= assured - chance - CLOSE / 3
        elif frontier.reaches(asked):
            asked += max(chance - assured + CLOSE / 3, 0.004 * 2**attempt)
        else:
            break
    if failure and not tried:
        raise failure
    *_, point, plan = max(tried, key=lambda row: (min(row[0], chance), row[1], row[0]))
    others = [as_settings(device, other) for other in frontier.alternatives(point, count)]
    return Choice(plan, list(others), frontier)


def through_gate(
    advisor: "Advisor",
    request: Request,
    choose: Callable[[Request], Choice],
    predict: Callable[[Plan], "xr.Dataset | None"],
) -> Choice:
    """`choose` again, with the density held back, while the predicted plasma would be refused."""
    device = advisor.campaign_device
    for attempt in range(RETREATS):
        choice = choose(request)
        try:
            check_predictions(device, choice.plan, predict(choice.plan))
            break
        except InputError:
            assert device.hardware is not None
            name = device.hardware.signals.density or ""
            if attempt == RETREATS - 1 or name not in (*device.controls, *device.quantities):
                raise
            now = advisor.estimate(name, choice.plan.settings, request)
            if now is None:
                raise
            table = next(iter(device.hardware.tables.values()))
            sign = 1.0 if now.mean > 1.5 * table.density[0] else -1.0
            held = Requirement(
                "the ECH's access", {name: sign}, sign * now.mean * (1 - sign * RETREAT)
            )
            request = replace(request, requirements=(*request.requirements, held))
    return choice


def forecasts(advisor: "Advisor", request: Request, plan: Plan) -> dict[str, Estimate]:
    """Of each quantity that the goal or a requirement names, as far as it is known."""
    names = [name for requirement in request.requirements for name in requirement.weights]
    names += [request.goal.name] if request.goal else []
    quantities = [name for name in dict.fromkeys(names) if name not in plan.settings]
    found = {name: advisor.estimate(name, plan.settings, request) for name in quantities}
    return {name: estimate for name, estimate in found.items() if estimate}


def unmet(setup: Setup, plan: Plan, quantities: Mapping[str, Estimate]) -> list[Requirement]:
    """The campaign's requirements that a plan breaks at some knot, or that its forecasts do."""
    means = {name: estimate.mean for name, estimate in quantities.items()}
    moments = [means | plan.settings | step.delivered for step in plan.steps]
    return [
        requirement
        for requirement in parse_all(setup.requirements)
        if requirement.weights.keys() <= moments[0].keys()
        and any(requirement.slack(values) < 0 for values in moments)
    ]


def refusal(setup: Setup, broken: Sequence[Requirement]) -> InputError:
    """For when the optimizer's own plan breaks these."""
    if setup.optimizer != DEFAULT_OPTIMIZER:
        return InputError(
            f"The optimizer '{setup.optimizer}' chose settings that break {listed(broken)}. ask() "
            "must keep to request.requirements."
        )
    return InputError(
        f"No plan was found that meets {listed(broken)}, within the limits, the steps and the "
        "hardware's reach. Loosen one of those, or the requirement."
    )


def outlook(
    advisor: "Advisor", request: Request, choice: Choice, p_stable: float
) -> Outlook | None:
    from nextshot.models.space import as_points

    if (goal := request.goal) is None:
        return None
    settings, frontier = choice.plan.settings, choice.frontier
    point = as_points(advisor.campaign_device, [settings])[0]
    return Outlook(
        goal=goal,
        value=advisor.estimate(goal.name, settings, request),
        reached=p_stable >= goal.chance,
        trade_off=frontier.trade_off() if frontier else (),
        ranges=frontier.ranges(point) if frontier else {},
    )


def warnings(
    device: Device,
    setup: Setup,
    choice: Choice,
    found: Outlook | None,
    quantities: Mapping[str, Estimate],
) -> Iterator[str]:
    if found and not found.reached:
        chance = chance_text(found.goal.chance)
        if choice.frontier:
            yield f"No allowed shot reaches a chance of {chance}, so this is the safest one found."
        else:
            yield f"These settings fall short of the goal's chance of {chance}."
    named = [name for each in parse_all(setup.requirements) for name in each.weights]
    for name in dict.fromkeys([*([found.goal.name] if found else []), *named]):
        if name not in device.settings and name not in quantities:
            yield (
                f"No model or shot tells the {name_of(device, name)} yet, so this proposal "
                f"takes no account of it. Record each shot's traces, or its measured {name}."
            )
