"""Which proposal a shot ran."""

import math
from typing import NamedTuple

from nextshot.control.log.entries import LoggedProposal
from nextshot.control.log.state import State
from nextshot.control.optimizers.base import Settings
from nextshot.data_pipeline.device import Device
from nextshot.models.observation import complete_settings

SAME_SETTING = 0.05
"""Settings within this share of their range count as the same."""


class Tie(NamedTuple):
    """A shot's proposal, if it has one. Where the log can't tell, `in_doubt` lists the choice."""

    proposal: int | None = None
    in_doubt: tuple[int, ...] = ()


def distance(device: Device, one: Settings, other: Settings) -> float:
    """The largest difference in a setting that both have, as a share of its range."""
    shared = one.keys() & other.keys()
    return max((device.settings[name].apart(one[name], other[name]) for name in shared), default=0)


def same_settings(
    device: Device, one: Settings, other: Settings, share: float = SAME_SETTING
) -> bool:
    """Whether the settings that both have differ by no more than delivery usually does."""
    return distance(device, one, other) <= share


def tie_shot(device: Device, state: State, shot: int, delivered: Settings) -> Tie:
    """`find_tie`, weighed against earlier plans for the shot and whatever it is known to have run.

    A plan that was only accepted, and replaced with nothing changed, was a change of mind. One that
    left as a file, or that a change such as a lost gyrotron overtook, may well have been fired,
    unless it was for another run day.
    """
    tie = find_tie(state, shot)
    if (number := tie.proposal) is None:
        known = delivered.keys() >= set(device.controls)
        return _singled_out(device, state, tie.in_doubt, delivered if known else {}) or tie
    if shot in state.records:
        return tie
    if state.verdict(number) != "accepted":
        return Tie() if _is_another_kind(device, state.proposals[number], delivered) else tie
    exported, setup = {proposal for _, proposal in state.exports}, state.setup_at(number)
    plan, day = state.proposals[number].plan, state.proposals[number].question.day
    earlier = [n for n in replaced(state, number) if state.proposals[n].plan != plan]
    same_day = [n for n in earlier if state.proposals[n].question.day == day]
    if rivals := [n for n in same_day if n in exported or state.setup_at(n) != setup]:
        tie = Tie(in_doubt=(*rivals, number))
    return _singled_out(device, state, (*earlier, number), delivered) or tie


def replaced(state: State, proposal: int) -> list[int]:
    """The plans that were accepted for the same shot before this one, and that no shot has run."""
    shot = state.number_for(proposal)
    accepted = (n for n in sorted(state.decisions) if state.verdict(n) == "accepted")
    unspent = (n for n in accepted if n < proposal and n not in state.ran)
    return [number for number in unspent if state.number_for(number) == shot]


def _singled_out(
    device: Device, state: State, plans: tuple[int, ...], delivered: Settings
) -> Tie | None:
    """The plan that the delivered controls fit, if it is the only one or by far the nearest."""
    if not plans or delivered.keys().isdisjoint(device.controls):
        return None
    apart = {n: distance(device, state.proposals[n].plan.settings, delivered) for n in plans}
    best, second, *_ = sorted([*apart.values(), math.inf])
    clear = best <= SAME_SETTING and second > min(SAME_SETTING, 3 * best + 0.002)
    return Tie(min(apart, key=apart.__getitem__)) if clear else None


def _is_another_kind(device: Device, proposal: LoggedProposal, delivered: Settings) -> bool:
    """Whether the shot is no variation of the proposal, but heated otherwise or not as queued."""
    planned = proposal.plan.settings
    if complete_settings(device, delivered) is None or same_settings(device, planned, delivered):
        return False
    power = device.heating.power if device.heating else ""
    return proposal.question.role != "optimized" or 0 in (planned.get(power), delivered.get(power))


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
    queued, queued_later = (state.proposals[number].question.queued for number in (own, latest))
    if own in accepted and queued not in (None, queued_later):
        return Tie(own)  # the queue moved on, with this shot's result pending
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
    for number, proposal in reversed(state.proposals.items()):
        shot, verdict = proposal.question.shot, state.verdict(number)
        undecided = verdict is None and proposal.question.queued not in state.retracted
        stands = verdict == "accepted" or (undecided and shot not in proposed)
        if stands and shot < taken_from and number not in state.ran:
            meant_for[number] = shot
        if number in state.ran or verdict == "accepted":
            taken_from = min(taken_from, state.ran.get(number, shot))
        proposed.add(shot)
    return meant_for
