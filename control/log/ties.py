"""Which proposal a shot ran."""

import math
from typing import NamedTuple

from nextshot.control.log.state import State


class Tie(NamedTuple):
    """A shot's proposal, if it has one. Where the log can't tell, `in_doubt` lists the choice."""

    proposal: int | None = None
    in_doubt: tuple[int, ...] = ()


def find_tie(state: State, shot: int) -> Tie:
    """The plan that was accepted for the shot. One that nobody accepted never displaces that.

    Shot numbers slip, so the latest plan also serves a shot that comes under a later number, or
    one number early. If the number points to one plan and the order to another, it is in doubt.
    """
    if shot in state.records:
        return Tie(state.records[shot].proposal)
    meant_for = _open_proposals(state)
    accepted = [number for number in meant_for if state.verdict(number) == "accepted"]

    def best(numbers: list[int]) -> int | None:
        return max(numbers, key=lambda number: (number in accepted, number), default=None)

    own = best([number for number, meant in meant_for.items() if meant == shot])
    standing = [n for n in (*accepted, state.newest_proposal) if n in meant_for]
    latest = best([number for number in standing if number > state.last_firing])
    if latest is None or latest == own or shot < max(state.records, default=shot):
        return Tie(own)
    early = meant_for[latest] - shot
    if own is None:
        jumped = meant_for[latest] > state.following_shot  # else the campaign numbers its own way
        return Tie(in_doubt=(latest,)) if jumped and early > 1 else Tie(latest)
    if own in accepted and (latest not in accepted or latest < own):
        return Tie(own)
    moved_on = meant_for[latest] in state.records or early == 1
    if own not in accepted and latest in accepted and moved_on:
        return Tie(latest)
    return Tie(in_doubt=(own, latest))


def _open_proposals(state: State) -> dict[int, int]:
    """The shot that each proposal is for, unless it was run, rejected or superseded.

    A plan that was accepted or run supersedes all earlier ones for its own shot and later shots.
    One that nobody accepted also gives way to any newer one for the same shot.
    """
    meant_for: dict[int, int] = {}
    taken_from, proposed = math.inf, set()
    for number, answer in reversed(state.answers.items()):
        shot, verdict = answer.question.shot, state.verdict(number)
        stands = verdict == "accepted" or (verdict is None and shot not in proposed)
        if stands and shot < taken_from and number not in state.ran:
            meant_for[number] = shot
        if number in state.ran or verdict == "accepted":
            taken_from = min(taken_from, state.ran.get(number, shot))
        proposed.add(shot)
    return meant_for
