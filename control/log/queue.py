"""Shots that wait their turn: controls, scans, repeats of the reference, and rungs to optimize."""

from collections.abc import Mapping

import numpy as np

from nextshot.control import checks
from nextshot.control.log import usual
from nextshot.control.log.entries import LoggedRequest, Queued, Retraction, Role
from nextshot.control.log.state import State
from nextshot.control.log.ties import same_settings
from nextshot.control.wording import named
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError, Parameter

LONGEST_QUEUE = 200
LATEST_RESULT = 2  # shots by which a result may lag behind later ones


def one_shot(
    device: Device, state: State, role: Role, given: Mapping[str, float], why: str
) -> Queued:
    """The settings are fixed now: those `given`, then the role's own, then the usual ones."""
    given = checks.settings(device, given)
    settings = _nearest_allowed(device, state, {})
    if role == "optimized":
        settings = checks.context(device, usual.default_context(device, state) | given)
    elif role == "reference":
        if (reference := state.setup.scenario.reference_info) is None:
            raise InputError(
                "There is no reference shot. Name one with ", Command("configure"), "."
            )
        settings = _nearest_allowed(device, state, reference.settings)
        if not same_settings(device, settings, reference.settings):
            settings |= reference.settings  # to be refused, since it would be another shot
    elif role == "control" and given.keys().isdisjoint(device.controls):
        if device.heating is None:
            raise InputError(
                f"{device.name} has no heating to leave off. Give the control shot's ",
                Parameter("settings"),
                ".",
            )
        given = given | {device.heating.power: 0.0}
    usual.require_runnable(device, state.setup, settings | given)
    return Queued(role=role, settings=settings | given, why=why)


def _nearest_allowed(device: Device, state: State, own: Mapping[str, float]) -> dict[str, float]:
    """The usual settings, with a role's `own`, each moved inside its limit and onto its steps."""
    wanted = usual.whole(device, state.setup, usual.usual_settings(device, state) | dict(own))
    allowed = {}
    for name, spec in device.settings.items():
        span = spec.steps_within(usual.allowed_span(device, state.setup, name))
        allowed[name] = float(np.clip(spec.nearest(wanted[name]), *span))
    return allowed


def scan(
    device: Device,
    state: State,
    name: str,
    values: list[float],
    given: Mapping[str, float],
    why: str,
) -> list[Queued]:
    if name in checks.settings(device, given):
        raise InputError(named(device, name), " is both scanned and set. Keep one.")
    return [one_shot(device, state, "scan", {**given, name: v}, why) for v in values]


def addition(state: State, shots: list[Queued], unless_from: str | None) -> list[Queued]:
    """The shots; or none, if they are what `unless_from` last added, and all still wait."""
    own = [e for e in state.entries if e.who == unless_from and type(e.body) is Queued]
    if shots == [state.queue.get(entry.id) for entry in own if entry.when == own[-1].when]:
        return []
    if len(state.queue) + len(shots) > LONGEST_QUEUE:
        raise InputError(f"The queue holds up to {LONGEST_QUEUE} shots. Run or remove some first.")
    return shots


def removal(state: State, entry: int | None) -> list[Retraction]:
    """Of one queued shot, or of all."""
    if entry is not None and entry not in state.queue:
        raise InputError(f"Entry {entry} is not in the queue. ", Command("queue"), " lists it.")
    return [Retraction(entry=number) for number in state.queue if entry in (None, number)]


def first_for(state: State, shot: int) -> int | None:
    """The first entry, less those that were accepted for earlier shots whose results are pending.

    A number that the records have jumped well past is taken never to have been fired.
    """
    accepted = (n for n in sorted(state.decisions) if state.verdict(n) == "accepted")
    standing = {state.number_for(n): n for n in accepted}
    last = max(state.records, default=-1)
    pending = {
        state.proposals[number].question.queued
        for meant, number in standing.items()
        if meant < shot and meant not in state.records and number not in state.ran
        if meant >= last - LATEST_RESULT
    }
    return next((entry for entry in state.queue if entry not in pending), None)


def in_turn(device: Device, state: State, question: LoggedRequest, entry: int) -> LoggedRequest:
    """The request for a queued shot, in place of one for the optimizer.

    A limit or a requirement may have come after the entry; its shot is never bent to fit. The
    usual settings stand in for any that were freed after it was queued.
    """
    shot = state.queue[entry]
    try:
        usual.require_runnable(device, state.setup, shot.settings)
    except InputError as error:
        article = "an" if shot.role == "optimized" else "a"
        raise InputError(
            f"Entry {entry} of the queue, {article} {shot.role} shot, can't be run now. ",
            error,
            " Remove the entry with ",
            Command("queue"),
            ", or propose with ",
            Parameter("skip_queue", True),
            ".",
        ) from None
    names = question.settings if shot.role == "optimized" else _nearest_allowed(device, state, {})
    settings = {name: shot.settings.get(name, names[name]) for name in names}
    fields: dict[str, object] = {"queued": entry, "role": shot.role, "settings": settings}
    if shot.role != "optimized":
        fields |= {"origin": "queue", "knot_times": (), "exploration": 0.5}
    return question.model_copy(update=fields)
