"""How a plan stands towards the campaign's goal and requirements."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from nextshot.control.goals.goal import Estimate, Outlook, name_of
from nextshot.control.goals.requirements import Requirement, listed, parse_all
from nextshot.control.log.entries import Setup
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER, Request
from nextshot.control.plans.plan import Plan
from nextshot.control.wording import chance_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError

if TYPE_CHECKING:
    from nextshot.control.optimizers.default import Advisor
    from nextshot.control.optimizers.frontier import Frontier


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
    advisor: "Advisor", request: Request, plan: Plan, frontier: "Frontier | None", p_stable: float
) -> Outlook | None:
    from nextshot.models.space import as_points

    if (goal := request.goal) is None:
        return None
    settings = plan.settings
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
    searched: bool,
    found: Outlook | None,
    quantities: Mapping[str, Estimate],
) -> Iterator[str]:
    if found and not found.reached:
        chance = chance_text(found.goal.chance)
        if searched:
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
