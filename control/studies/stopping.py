"""Advice to stop or to move on, when more shots on a rung are unlikely to add anything."""

from dataclasses import dataclass
from typing import Literal

from nextshot.control.campaign import questions
from nextshot.control.campaign.bounds import make_request
from nextshot.control.campaign.proposing import Proposer
from nextshot.control.log.labels import other_endings
from nextshot.control.log.state import State
from nextshot.control.log.ties import same_settings
from nextshot.control.report.statistics import count_shots
from nextshot.control.wording import chance_text, settings_text, shots_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import DISRUPTION

FEWEST_SHOTS = 3
LITTLE_TO_GAIN = 0.1  # in the chance of a stable shot
HOPELESS = 0.3  # the chance of even one stable shot in another day on the rung
DISRUPTIONS, AMONG = 2, 4  # so many of the latest shots, the last one included, are too many


@dataclass(frozen=True)
class Advice:
    """What to do about the rung that the campaign is on.

    Attributes:
        shots, stable: Its optimized shots that count, since the machine was last said to change.
        to_gain: The chance that an exact knowledge of the machine would add, on average.
        any_stable: The chance of a stable shot in another day's worth on the rung.
    """

    verdict: Literal["go on", "move on", "stop"]
    text: str
    shots: int
    stable: int
    to_gain: float | None = None
    any_stable: float | None = None

    def __str__(self) -> str:
        return self.text


def advise(proposer: Proposer, state: State, context: dict[str, float]) -> Advice:
    device, setup = proposer.device, state.setup
    results = _on_the_rung(device, state, context)
    shots, stable = len(results), sum(results)
    if text := _disruptions(device, state):
        return Advice("stop", text, shots, stable)
    if setup.goal:
        text = "Go on: with a goal there is no rung to leave, as each proposal moves towards it."
        return Advice("go on", text, shots, stable)
    if shots < FEWEST_SHOTS:
        text = f"Go on: it takes {FEWEST_SHOTS} shots to judge a rung, and this has {shots}."
        return Advice("go on", text, shots, stable)
    from nextshot.control.studies.rehearsal import Rehearsal

    question = questions.for_optimizer(device, state, context, shots_left=1)
    request = make_request(proposer.folder, state, question, setup.limits)
    with proposer.advisor(state) as advisor:
        best = advisor.ask(request)
        chance = advisor.forecast(best, request.shot, request.day).p_stable
        rehearsal = Rehearsal.draw(advisor, request, best, chance)
    ahead, to_gain = min(setup.shots_per_day, 24), rehearsal.best_possible - rehearsal.best_now
    any_stable = float(rehearsal.rehearse(ahead, setup.max_step, setup.seed)[1])
    rung = f" at {settings_text(device, context)}" if context else ""
    so_far = f"{stable} of {shots} shots{rung} stayed stable"
    gain = f"{100 * to_gain:.0f} points to the best chance, {chance_text(rehearsal.best_now)}"
    figures = shots, stable, to_gain, any_stable
    if any_stable < HOPELESS:
        hope = f"the chance that any of {ahead} more would is {chance_text(any_stable)}"
        return Advice("stop", f"Stop, or step down: {so_far}, and {hope}.", *figures)
    if to_gain < LITTLE_TO_GAIN and stable >= FEWEST_SHOTS and results[-1]:
        little = f"no number of further shots would add more than about {gain}"
        return Advice("move on", f"Move on: {so_far}, and {little}.", *figures)
    return Advice("go on", f"Go on: {so_far}, and more could add up to {gain}.", *figures)


def _on_the_rung(device: Device, state: State, context: dict[str, float]) -> list[bool]:
    """Whether each was stable. Shots under another reference were on another rung."""
    since = max((t.since for t in state.told.values() if t.about != "unchanged"), default=0)
    return [
        shot.stable
        for shot in count_shots(device, state)
        if shot.stable is not None
        and shot.record.role == "optimized"
        and shot.record.shot >= since
        and state.scenarios[shot.record.scenario].reference == state.setup.scenario.reference
        and same_settings(device, context, shot.record.planned or shot.record.settings, 0.02)
    ]


def _disruptions(device: Device, state: State) -> str | None:
    """Whatever the rung, the goal or the shots' roles, and whether or not the campaign counts them.

    Word that the machine has been worked on starts the count anew.
    """
    since = max((t.since for t in state.told.values() if t.about == "change"), default=0)
    fired = [shot for shot in state.shots if shot.shot >= since and shot.why is None][-AMONG:]
    disrupted = [shot.shot for shot in fired if DISRUPTION in other_endings(device, shot)]
    if len(disrupted) < DISRUPTIONS or disrupted[-1] != fired[-1].shot:
        return None
    return (
        f"Stop: {shots_text(disrupted)} disrupted, of the last {len(fired)}. Find the cause with "
        "the machine's operators before the next shot, and say so if the machine is worked on."
    )
