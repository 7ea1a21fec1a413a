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
from nextshot.models.forecast import Forecast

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


def unmet(
    setup: Setup, plan: Plan, quantities: Mapping[str, Estimate], *, surely: bool = True
) -> list[Requirement]:
    """The campaign's requirements that a plan breaks at some knot.

    A forecast breaks one if all of its 80% interval does, or, if not `surely`, any of it.
    """
    broken = []
    for requirement in parse_all(setup.requirements):
        named = requirement.weights.keys() & quantities.keys()
        ends = {n: quantities[n].interval[(requirement.weights[n] > 0) != surely] for n in named}
        moments = [ends | plan.settings | step.delivered for step in plan.steps]
        if requirement.weights.keys() <= moments[0].keys() and any(
            requirement.slack(values) < 0 for values in moments
        ):
            broken.append(requirement)
    return broken


def doubts(
    setup: Setup, plan: Plan, quantities: Mapping[str, Estimate], searched: bool
) -> list[str]:
    """A warning if the plan's forecasts may break a requirement, though not surely."""
    # Real beams move a forecast a little from where the search left it.
    narrower = {
        name: Estimate(
            mean=e.mean,
            interval=(0.9 * e.interval[0] + 0.1 * e.mean, 0.9 * e.interval[1] + 0.1 * e.mean),
        )
        for name, e in quantities.items()
    }
    sure = unmet(setup, plan, quantities)
    if not (doubted := [r for r in unmet(setup, plan, narrower, surely=False) if r not in sure]):
        return []
    if not searched:
        return [f"These settings may not meet {listed(doubted)}."]
    aside = ", and the goal is set aside" if setup.goal else ""
    return [f"No allowed shot is sure to meet {listed(doubted)}. This is the likeliest to{aside}."]


def over_caps(device: Device, setup: Setup, forecast: Forecast) -> list[str]:
    return [
        f"The chance of a {device.endings[key].name} is {chance_text(chance)}, over its cap of "
        f"{chance_text(setup.caps[key])}."
        for key, chance in forecast.endings.items()
        if chance > setup.caps.get(key, 1) + 0.005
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
