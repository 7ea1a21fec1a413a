"""The inverse question: how high a context can go and still stay stable with a given chance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nextshot.control import checks
from nextshot.control.campaign import questions
from nextshot.control.campaign.bounds import step_limits
from nextshot.control.campaign.proposal import Proposal
from nextshot.control.campaign.proposing import Proposer
from nextshot.control.goals.requirements import on_settings
from nextshot.control.log.state import State
from nextshot.control.log.store import Log
from nextshot.control.optimizers.base import Request
from nextshot.control.plans.plan import Plan
from nextshot.control.wording import amount, chance_text, decimals, label, range_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError
from nextshot.data_pipeline.schema import Span
from nextshot.models.forecast import Forecast

if TYPE_CHECKING:
    from nextshot.control.optimizers.default import Advisor

LEVELS = 9  # of the context, evenly spaced, since the chance need not fall steadily with it
HALVINGS = 6
DRAWS = 128  # of the controls, in each round of the search at one level
REACHES = (1.0, 0.25, 0.06)  # of each round about the best so far, as shares of the allowed spans


@dataclass(frozen=True)
class Highest:
    """What a search found, and how far it looked. Values are in the unit of the setting `name`.

    Attributes:
        proposal: The deliverable shot with the highest value that keeps `chance`, if any does.
        searched: All that the limits and the device allow.
        interval: The highest values at which the low and the high end of the forecast's 80%
            interval keep `chance`. An end is None if no searched value does.
        seen: The values that past shots had.
        best: The value with the best chance, and that chance.
    """

    device: Device
    name: str
    chance: float
    proposal: Proposal | None
    searched: Span
    interval: tuple[float | None, float | None]
    seen: Span | None
    best: tuple[float, float]

    def describe(self) -> str:
        device, name, goal = self.device, self.name, f"{100 * self.chance:.4g}%"

        def text(value: float) -> str:
            return amount(device, name, round(value, decimals(device, name)))

        sentences = [
            f"Searched {label(device, name)} from {range_text(device, name, self.searched)}, with "
            "the controls inside their limits and largest steps."
        ]
        if self.proposal is None:
            sentences.append(
                f"No shot was found with a chance of {goal}. The best has "
                f"{chance_text(self.best[1])}, at {text(self.best[0])}."
            )
        else:
            value, (low, high), top = self.proposal.context[name], self.interval, self.searched[1]
            lower = f"below {text(self.searched[0])}" if low is None else text(low)
            upper = f"{text(top)} or more" if high in (None, top) else text(high or 0.0)
            found = (
                f"The chance is {goal} or more at the very top, so a limit may lie higher"
                if value == top
                else f"The highest with a chance of {goal} is {text(value)}"
            )
            sentences.append(f"{found} (80% interval: {lower} to {upper}).")
        if self.seen:
            sentences.append(
                f"Past shots had {text(self.seen[0])} to {text(self.seen[1])}, and forecasts "
                "outside that are extrapolated."
            )
        return " ".join(sentences)

    def summary(self) -> dict[str, Any]:
        """All but the proposal, as JSON values."""
        names = ("name", "chance", "searched", "interval", "seen")
        return {name: getattr(self, name) for name in names} | {"text": self.describe()}


def search_highest(
    proposer: Proposer,
    log: Log,
    name: str | None,
    chance: float,
    others: Mapping[str, float],
) -> Highest:
    """Scan the context's whole range, then bisect above the highest level that keeps `chance`."""
    device, state, chance = proposer.device, log.read(), checks.share("chance", chance)
    if (goal := state.setup.goal) and goal.is_setting and not device.context:
        raise InputError(
            f"{goal.name} is the campaign's goal, so each proposal gives its best value at each "
            "chance. Use ",
            Command("propose"),
            ".",
        )
    if not device.context:
        raise InputError(f"{device.name} has no context setting whose highest value to ask for.")
    name = checks.known(device, name or device.context[0], device.context, "context setting")
    whole = device.settings[name].range
    floor, ceiling = np.clip(state.setup.limits.get(name, whole), *whole).tolist()
    middle = {**others, name: (floor + ceiling) / 2}
    question = questions.for_optimizer(device, state, middle, exploration=0.0, shots_left=1)
    with proposer.advisor(state) as advisor:
        request = proposer.request(state, question, step_limits(device, state)[0])
        scan = _Scan(proposer, state, advisor, request, name)
        for level in np.unique(np.linspace(floor, ceiling, LEVELS)).tolist():
            scan.visit(level)
    if not scan.found:
        raise scan.refusal
    chances = {value: forecast.p_stable for value, (_, forecast) in scan.found.items()}
    top = max((value for value in chances if chances[value] >= chance), default=None)
    proposal = None
    if top is not None:
        above = min(top + (ceiling - floor) / (LEVELS - 1), ceiling)
        with proposer.advisor(state) as scan.advisor:
            for _ in range(HALVINGS if above > top else 0):
                between = (top + above) / 2
                top, above = (between, above) if scan.visit(between) >= chance else (top, between)
        asked = question.model_copy(update={"settings": question.settings | {name: top}})
        answer = proposer.answer(state, asked, scan.found[top][0])
        proposal = Proposal(proposer.folder, log, answer, None)
    history = proposer.folder.scenario(state.setup.scenario).history
    fired = [seen.settings for seen in history] + [shot.settings for shot in state.shots]
    past = [settings[name] for settings in fired if name in settings]
    low, high = (scan.last_crossing(end, chance) for end in (0, 1))
    if top is not None:  # a skewed forecast's mean can lie outside its own interval
        low, high = None if low is None else min(low, top), max(high or top, top)
    return Highest(
        device,
        name,
        chance,
        proposal,
        searched=(floor, ceiling),
        interval=(low, high),
        seen=(min(past), max(past)) if past else None,
        best=max(chances.items(), key=lambda pair: pair[1]),
    )


class _Scan:
    """The safest deliverable plan at each value of one context that has been visited."""

    def __init__(
        self, proposer: Proposer, state: State, advisor: "Advisor", request: Request, name: str
    ) -> None:
        self.proposer, self.state, self.advisor = proposer, state, advisor
        self.request, self.name, self.device = request, name, proposer.device
        self.limits = step_limits(self.device, state)[0]
        self.found: dict[float, tuple[Plan, Forecast]] = {}
        self.refusal = InputError("No plan is possible within the limits.")
        self.leads = [list(map(advisor.suggest(request, 1)[0].get, self.device.settings))]

    def visit(self, value: float) -> float:
        """The chance of the safest plan there, or -1 if the machine can't run any."""
        request = self.request
        try:
            plan = self.proposer.plan(self.state, self._safest(value), self.limits)
        except InputError as refusal:
            self.refusal = refusal
            return -1.0
        # The lower of the plan's own forecast and that of `predict`, so that both keep the chance.
        forecasts = (
            self.advisor.forecast(plan.settings, request.shot, request.day, deposition=beams)
            for beams in (plan.deposition(self.device), None)
        )
        forecast = min(forecasts, key=lambda each: each.p_stable)
        self.found[value] = plan, forecast
        return forecast.p_stable

    def _safest(self, value: float) -> dict[str, float]:
        """A random search in a shrinking box, which also tries the other levels' best controls."""
        request, random = self.request, np.random.default_rng(self.state.setup.seed)
        held = {name: (at, at) for name, at in {**request.context, self.name: value}.items()}
        low, high = np.array([{**request.bounds, **held}[n] for n in self.device.settings]).T
        starts, center = np.array(self.leads, dtype=float), (low + high) / 2
        for reach in REACHES:
            drawn = center + reach * (high - low) * random.uniform(-0.6, 0.6, (DRAWS, len(low)))
            points = np.clip(np.vstack([starts, drawn]), low, high)
            chances = self.advisor.p_stable(points, request.shot, request.day)
            for requirement in on_settings(self.device, request.requirements):
                chances -= (
                    requirement.slack(dict(zip(self.device.settings, points.T, strict=True))) < 0
                )
            center = points[chances.argmax()]
            starts = center[None]
        self.leads.append(center.tolist())
        return dict(zip(self.device.settings, center.tolist(), strict=True))

    def last_crossing(self, end: int, chance: float) -> float | None:
        """The highest value at which that end of the 80% interval keeps `chance`, interpolated."""
        values = sorted(self.found)
        bounds = [self.found[value][1].p_range[end] for value in values]
        last = max((row for row, bound in enumerate(bounds) if bound >= chance), default=None)
        if last is None or last == len(values) - 1:
            return None if last is None else values[last]
        share = (bounds[last] - chance) / (bounds[last] - bounds[last + 1])
        return values[last] + share * (values[last + 1] - values[last])
