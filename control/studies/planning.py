"""Looking ahead, by asking for proposals in campaigns that might be. Nothing is logged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nextshot.control import checks
from nextshot.control.campaign import questions
from nextshot.control.campaign.bounds import make_request
from nextshot.control.campaign.proposal import predicted_traces
from nextshot.control.campaign.proposing import Proposer
from nextshot.control.log.entries import Body, LoggedProposal, LoggedRequest, RecordedShot
from nextshot.control.log.folder import Folder
from nextshot.control.log.staleness import setup_facts
from nextshot.control.log.state import State
from nextshot.control.plans.access import check_predictions
from nextshot.control.plans.state import find_gyrotron
from nextshot.control.studies.ladder import (
    Fallback,
    Ladder,
    Outage,
    RehearsedDay,
    Rung,
    Series,
    read_series,
)
from nextshot.control.wording import named, plainly, range_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.progress import Progress

MOST_SHOTS = 100
MOST_OUTAGES = 4


def plan_ladder(
    folder: Folder,
    state: State,
    ladder: Series | None,
    context: Mapping[str, float],
    shots: int | None,
    without: Sequence[str | Sequence[str]] | None,
    day: str | None,
    progress: Progress,
) -> Ladder:
    """`context` is whole, and its first setting is the only rung if there is no `ladder`."""
    device = folder.device
    shots = min(state.setup.shots_per_day, MOST_SHOTS) if shots is None else shots
    shots = checks.whole("shots", shots, 1, MOST_SHOTS)
    outages = _outages(device, state, without)
    name: str | None = next(iter(context), None)
    starts = [(state, dict(context))]
    if ladder is not None:
        name, values = read_series(device, "ladder", ladder)
        starts = [_on_rung(device, state, context, name, value) for value in values]
    asked = [
        (then, questions.for_optimizer(device, then, held, shots_left=shots, day=day))
        for then, held in starts
    ]
    proposer = Proposer(folder)  # its own, so that live proposals needn't wait
    rungs: list[Rung] = []
    for then, question in asked:
        progress("Rehearsing days", len(rungs), len(asked))
        proposal, outlook = _rehearse(proposer, then, question)
        cases = tuple(_outage(proposer, then, question, names) for names in outages)
        warnings = (*_plasma_warnings(folder, then, proposal), *proposal.warnings)
        fallback = _fallback(proposer, then, proposal)
        rungs.append(Rung(**vars(outlook), outages=cases, if_it_tears=fallback, warnings=warnings))
    progress("Rehearsing days", len(rungs), len(asked))
    facts = setup_facts(device, state.setup)
    return Ladder(device, folder.path.name, name, shots, rungs, facts, state.simulated)


def _on_rung(
    device: Device, state: State, context: Mapping[str, float], name: str, value: float
) -> tuple[State, dict[str, float]]:
    """A context is asked for, and a control is held by its limit."""
    span = state.setup.limits.get(name, (value, value))
    if not span[0] <= value <= span[1]:
        raise InputError(
            Parameter("ladder"),
            f" has a rung at {value:g}, outside the limit of {range_text(device, name, span)} on ",
            named(device, name),
            ". Leave it out, or change the limit.",
        )
    if name in context:
        return state, {**context, name: value}
    steps = {other: size for other, size in state.setup.max_step.items() if other != name}
    limits = state.setup.limits | {name: (value, value)}
    return _with_setup(state, limits=limits, max_step=steps), dict(context)


def _outages(
    device: Device, state: State, without: Sequence[str | Sequence[str]] | None
) -> list[tuple[str, ...]]:
    """By default, the loss of the strongest working gyrotron, and of the two strongest."""
    if without is None:
        working = [row for row in state.setup.hardware.table(device) if not row["out"]]
        strongest = [row["name"] for row in sorted(working, key=lambda row: -row["power"])]
        return [tuple(strongest[:count]) for count in (1, 2) if count < len(strongest)]
    cases = [without] if isinstance(without, str) else without
    if len(cases) > MOST_OUTAGES:
        raise InputError(Parameter("without"), f" takes up to {MOST_OUTAGES} sets of gyrotrons.")
    lists = (case.split(",") if isinstance(case, str) else case for case in cases)
    return [tuple(dict.fromkeys(find_gyrotron(device, n)[0] for n in names)) for names in lists]


def _rehearse(
    proposer: Proposer, state: State, question: LoggedRequest
) -> tuple[LoggedProposal, RehearsedDay]:
    from nextshot.control.studies.rehearsal import Rehearsal

    proposal, setup = proposer.propose(state, question), state.setup
    settings, forecast = dict(proposal.plan.settings), proposal.forecast
    request = make_request(proposer.folder, state, question, setup.limits)
    with proposer.advisor(state) as advisor:
        rehearsal = Rehearsal.draw(advisor, request, settings, forecast.p_stable)
    at_least = tuple(rehearsal.rehearse(question.shots_left, setup.max_step, setup.seed).tolist())
    return proposal, RehearsedDay(settings, forecast.p_stable, forecast.p_range, at_least)


def _outage(
    proposer: Proposer, state: State, question: LoggedRequest, names: tuple[str, ...]
) -> Outage:
    hardware = state.setup.hardware
    for name in names:
        hardware = hardware.change(proposer.device, name, out=True)
    try:
        _, outlook = _rehearse(proposer, _with_setup(state, hardware=hardware), question)
    except InputError as refusal:
        return Outage(names, None, refusal.worded(plainly))
    return Outage(names, outlook)


def _fallback(proposer: Proposer, state: State, first: LoggedProposal) -> Fallback:
    question, forecast = first.question, first.forecast
    onset = forecast.onset_quantile((1 - forecast.p_stable) / 2) or forecast.horizon
    torn = RecordedShot(
        shot=question.shot,
        day=question.day,
        outcome="event",
        onset=onset,
        settings=first.plan.settings,
        scenario=state.setup.scenario.name,
    )
    later = {"shot": question.shot + 1, "shots_left": max(question.shots_left - 1, 1)}
    proposal = proposer.propose(_with(state, torn), question.model_copy(update=later))
    return Fallback(onset, dict(proposal.plan.settings), proposal.forecast.p_stable)


def _plasma_warnings(folder: Folder, state: State, proposal: LoggedProposal) -> list[str]:
    plan = proposal.plan
    predicted = predicted_traces(folder, state.setup, plan)
    try:
        return check_predictions(folder.device, plan, predicted)
    except InputError as refusal:
        return [f"This plan could not be accepted. {refusal.worded(plainly)}"]


def _with_setup(state: State, **fields: Any) -> State:
    return _with(state, state.setup.model_copy(update=fields))


def _with(state: State, body: Body) -> State:
    last = state.entries[-1]
    return state.extended([replace(last, id=last.id + 1, body=body)])
