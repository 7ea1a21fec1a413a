"""Logging proposals and what people decide about them, without repeats."""

from nextshot.control.log.entries import Body, Decision, LoggedProposal, LoggedRequest, Verdict
from nextshot.control.log.staleness import staleness
from nextshot.control.log.state import State
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError


def already_proposed(device: Device, state: State, question: LoggedRequest) -> bool:
    """Whether the proposal on the table answers this question, and still holds."""
    if state.on_the_table is None:
        return False
    proposal = state.proposals[state.on_the_table]
    return proposal.question == question and not staleness(device, state, proposal)


def log_proposal(device: Device, state: State, proposal: LoggedProposal) -> list[Body]:
    return [] if already_proposed(device, state, proposal.question) else [proposal]


def log_decision(state: State, proposal: int, verdict: Verdict, why: str) -> list[Body]:
    earlier = state.decisions.get(proposal)
    if earlier and earlier.verdict == verdict and why in ("", earlier.why):
        return []
    return [Decision(proposal=proposal, verdict=verdict, why=why)]


def find_proposal(state: State, number: int | None) -> int:
    """A logged proposal's id; by default the newest."""
    if state.newest_proposal is None:
        raise InputError("There is no proposal yet. Ask for one with ", Command("propose"), ".")
    if number is not None and number not in state.proposals:
        raise InputError(
            f"There is no proposal {number}. The newest is {state.newest_proposal}, and ",
            Command("logbook"),
            " lists them all.",
        )
    return state.newest_proposal if number is None else number
