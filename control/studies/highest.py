"""The inverse question: how high a context can go and still stay stable with a given chance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextshot.control import checks
from nextshot.control.campaign import questions
from nextshot.control.campaign.draft import Draft
from nextshot.control.campaign.proposal import Proposal
from nextshot.control.campaign.proposing import Proposer
from nextshot.control.goals.goal import Goal
from nextshot.control.log.store import Log
from nextshot.control.wording import amount, chance_text, decimals, label, range_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError
from nextshot.data_pipeline.schema import Span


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
            best = chance_text(self.best[1])
            sentences.append(
                f"No shot was found with a chance of {goal}. The best has "
                f"{'just under ' * (best == goal)}{best}, at {text(self.best[0])}."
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
    proposer: Proposer, log: Log, name: str | None, chance: float, others: Mapping[str, float]
) -> Highest:
    """As for a goal of maximising that context, but nothing is logged."""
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
        draft = Draft(proposer.folder, advisor, state, question)
        request = replace(
            draft.request,
            context={n: value for n, value in draft.request.context.items() if n != name},
            bounds={**draft.request.bounds, name: (floor, ceiling)},
            goal=Goal(name=name, direction="maximize", chance=chance),
        )
        frontier = advisor.frontier(request)
        plan, _ = draft.keeping_the_chance(frontier)
        top, (low, high) = plan.settings[name], frontier.interval()
        asked = question.model_copy(update={"settings": question.settings | {name: top}})
        best, past = proposer.propose(state, asked, plan), [o.settings[name] for o in advisor.past]
    keeps = best.forecast.p_stable >= chance
    proposal = Proposal(proposer.folder, log, best, None) if keeps else None
    if proposal:  # a skewed forecast's mean can lie outside its own interval
        low, high = None if low is None else min(low, top), max(high or top, top)
    return Highest(
        device,
        name,
        chance,
        proposal,
        searched=(floor, ceiling),
        interval=(low, high),
        seen=(min(past), max(past)) if past else None,
        best=frontier.safest(),
    )
