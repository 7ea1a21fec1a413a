"""How a plan stands towards the campaign's goal and requirements."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from nextshot.control.goals.goal import Outlook, name_of
from nextshot.control.goals.requirements import Requirement, listed, parse_all
from nextshot.control.log.entries import Setup
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER, Request
from nextshot.control.plans.plan import Plan
from nextshot.control.wording import chance_text, shots_text
from nextshot.data_pipeline.errors import InputError
from nextshot.models.forecast import Forecast

if TYPE_CHECKING:
    from nextshot.control.optimizers.default import Advisor
    from nextshot.control.optimizers.frontier import Frontier


class Assessment:
    """`quantities` forecasts those that are named. `unmet` is what the plan surely breaks."""

    def __init__(
        self, advisor: "Advisor", request: Request, setup: Setup, plan: Plan, forecast: Forecast
    ) -> None:
        self.advisor, self.device = advisor, advisor.campaign_device
        self.request, self.setup, self.plan, self.forecast = request, setup, plan, forecast
        names = [name for requirement in request.requirements for name in requirement.weights]
        names += [request.goal.name] if request.goal else []
        quantities = [name for name in dict.fromkeys(names) if name not in plan.settings]
        found = {name: advisor.estimate(name, plan.settings, request) for name in quantities}
        self.quantities = {name: estimate for name, estimate in found.items() if estimate}
        self.unmet = list(self._broken(surely=True))

    def _broken(self, *, surely: bool) -> Iterator[Requirement]:
        """At some knot; by all of a forecast's 80% interval, or if not `surely`, by any of it."""
        for requirement in parse_all(self.setup.requirements):
            known = dict(self.plan.settings)
            for name in requirement.weights.keys() & self.quantities.keys():
                estimate = self.quantities[name]
                end = estimate.interval[(requirement.weights[name] > 0) != surely]
                # Real beams move a forecast a little from where the search left it.
                known[name] = end if surely else 0.9 * end + 0.1 * estimate.mean
            moments = [known | step.delivered for step in self.plan.steps]
            if requirement.weights.keys() <= known.keys() and any(
                requirement.slack(values) < 0 for values in moments
            ):
                yield requirement

    def refusal(self) -> InputError:
        """For when the optimizer's own plan leaves requirements unmet."""
        if self.setup.optimizer != DEFAULT_OPTIMIZER:
            return InputError(
                f"The optimizer '{self.setup.optimizer}' chose settings that break "
                f"{listed(self.unmet)}. ask() must keep to request.requirements."
            )
        return InputError(
            f"No plan was found that meets {listed(self.unmet)}, within the limits, the steps and "
            "the hardware's reach. Loosen one of those, or the requirement."
        )

    def outlook(self, frontier: "Frontier | None") -> Outlook | None:
        from nextshot.models.space import as_points

        if (goal := self.request.goal) is None:
            return None
        point = as_points(self.device, [self.plan.settings])[0]
        return Outlook(
            goal=goal,
            value=self.advisor.estimate(goal.name, self.plan.settings, self.request),
            reached=self.forecast.p_stable >= goal.chance,
            trade_off=frontier.trade_off() if frontier else (),
            ranges=frontier.ranges(point) if frontier else {},
        )

    def warnings(self, *, searched: bool, for_goal: bool) -> Iterator[str]:
        """`searched` says that an optimizer chose the plan, and `for_goal` that it sought that."""
        device, setup, goal = self.device, self.setup, self.request.goal
        if goal and self.forecast.p_stable < goal.chance:
            chance = chance_text(goal.chance)
            yield (
                f"No allowed shot reaches a chance of {chance}, so this is the safest one found."
                if for_goal
                else f"These settings fall short of the goal's chance of {chance}."
            )
        named = [name for each in parse_all(setup.requirements) for name in each.weights]
        for name in [goal.name, *named] if goal else named:
            if name not in self.plan.settings and name not in self.quantities:
                yield (
                    f"No model or shot tells the {name_of(device, name)} yet, so this proposal "
                    f"takes no account of it. Record each shot's traces, or its measured {name}."
                )
        predictive = self.advisor.predictive(self.request.shot, self.request.day)
        for name in self.quantities:
            if strays := predictive.quantity(name).strays:
                yield (
                    f"The {name_of(device, name)} of {shots_text(strays)} is far from the other "
                    "shots', so it is left out. Check the value and its unit."
                )
        if doubted := listed(r for r in self._broken(surely=False) if r not in self.unmet):
            aside = ", and the goal is set aside" if goal else ""
            yield (
                f"No allowed shot is sure to meet {doubted}. This is the likeliest to{aside}."
                if searched
                else f"These settings may not meet {doubted}."
            )
        for key, share in self.forecast.endings.items():
            if share > setup.caps.get(key, 1) + 0.005:
                yield (
                    f"The chance of a {device.endings[key].name} is {chance_text(share)}, over its "
                    f"cap of {chance_text(setup.caps[key])}."
                )
