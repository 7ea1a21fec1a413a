"""Logging proposals and what people decide about them, without repeats."""

from nextshot.control.log.entries import Answer, Body, Decision, Question, Verdict
from nextshot.control.log.staleness import staleness
from nextshot.control.log.state import State
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError


def already_answered(device: Device, state: State, question: Question) -> bool:
    """Whether the proposal on the table answers this question, and still holds."""
    if state.on_the_table is None:
        return False
    answer = state.answers[state.on_the_table]
    return answer.question == question and not staleness(device, state, answer.basis)


def log_answer(device: Device, state: State, answer: Answer, why: str) -> list[Body]:
    """An operator's own settings are accepted as they are logged."""
    if already_answered(device, state, answer.question):
        return []
    if answer.question.origin == "optimizer":
        return [answer]
    return [answer, Decision(proposal=state.revision + 1, verdict="accepted", why=why)]


def log_decision(
    device: Device, state: State, proposal: int, verdict: Verdict, why: str
) -> list[Body]:
    earlier = state.decisions.get(proposal)
    if earlier and earlier.verdict == verdict and why in ("", earlier.why):
        return []
    if verdict == "accepted":
        if reasons := staleness(device, state, state.answers[proposal].basis):
            raise InputError(f"Proposal {proposal} is stale ({'; '.join(reasons)}). Propose again.")
        if proposal != state.newest_proposal:
            raise InputError(
                f"Proposal {state.newest_proposal} has replaced proposal {proposal}. Look at the "
                "newer one, or propose again."
            )
    return [Decision(proposal=proposal, verdict=verdict, why=why)]


def find_proposal(state: State, number: int | None) -> int:
    """A logged proposal's id; by default the newest."""
    if state.newest_proposal is None:
        raise InputError("There is no proposal yet. Ask for one with ", Command("propose"), ".")
    if number is not None and number not in state.answers:
        raise InputError(
            f"There is no proposal {number}. The newest is {state.newest_proposal}, and ",
            Command("logbook"),
            " lists them all.",
        )
    return state.newest_proposal if number is None else number
