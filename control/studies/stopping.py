"""Advice to stop or to move on, when more shots on a rung are unlikely to add anything."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from nextshot.control.log.labels import other_endings
from nextshot.control.log.recording import same_settings
from nextshot.control.log.state import State
from nextshot.control.report.statistics import count_shots
from nextshot.control.wording import chance_text, settings_text, shots_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import DISRUPTION

if TYPE_CHECKING:
    from nextshot.control.studies.rehearsal import Rehearsal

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


def on_the_rung(device: Device, state: State, context: dict[str, float]) -> list[bool]:
    """Whether each was stable. Shots under another reference were on another rung."""
    since = max(
        (told.since for told in state.told.values() if told.about != "unchanged"), default=0
    )
    return [
        shot.stable
        for shot in count_shots(device, state)
        if shot.stable is not None
        and shot.record.role == "optimized"
        and shot.record.shot >= since
        and state.scenarios[shot.record.scenario].reference == state.setup.scenario.reference
        and same_settings(device, context, shot.record.planned or shot.record.settings, 0.02)
    ]


def after_disruptions(device: Device, state: State, results: list[bool]) -> Advice | None:
    """Whatever the rung, the goal or the shots' roles, and whether or not the campaign counts them.

    Word that the machine has been worked on starts the count anew.
    """
    since = max((told.since for told in state.told.values() if told.about == "change"), default=0)
    fired = [shot for shot in state.shots if shot.shot >= since and shot.why is None][-AMONG:]
    disrupted = [shot.shot for shot in fired if DISRUPTION in other_endings(device, shot)]
    if len(disrupted) < DISRUPTIONS or disrupted[-1] != fired[-1].shot:
        return None
    text = (
        f"Stop: {shots_text(disrupted)} disrupted, of the last {len(fired)}. Find the cause with "
        "the machine's operators before the next shot, and say so if the machine is worked on."
    )
    return Advice("stop", text, len(results), sum(results))


def too_early(results: list[bool]) -> Advice | None:
    if len(results) >= FEWEST_SHOTS:
        return None
    text = f"Go on: it takes {FEWEST_SHOTS} shots to judge a rung, and this has {len(results)}."
    return Advice("go on", text, len(results), sum(results))


def judge(
    device: Device,
    state: State,
    context: dict[str, float],
    results: list[bool],
    rehearsal: "Rehearsal",
) -> Advice:
    setup, stable = state.setup, sum(results)
    ahead = min(setup.shots_per_day, 24)
    to_gain = rehearsal.best_possible - rehearsal.best_now
    any_stable = float(rehearsal.rehearse(ahead, setup.max_step, setup.seed)[1])
    rung = f" at {settings_text(device, context)}" if context else ""
    so_far = f"{stable} of {len(results)} shots{rung} stayed stable"
    gain = f"{100 * to_gain:.0f} points to the best chance, {chance_text(rehearsal.best_now)}"
    figures = len(results), stable, to_gain, any_stable
    if any_stable < HOPELESS:
        text = (
            f"Stop, or step down: {so_far}, and the chance that any of {ahead} more would is "
            f"{chance_text(any_stable)}."
        )
        return Advice("stop", text, *figures)
    if to_gain < LITTLE_TO_GAIN and stable >= FEWEST_SHOTS and results[-1]:
        text = (
            f"Move on: {so_far}, and no number of further shots would add more than about {gain}."
        )
        return Advice("move on", text, *figures)
    return Advice("go on", f"Go on: {so_far}, and more could add up to {gain}.", *figures)
