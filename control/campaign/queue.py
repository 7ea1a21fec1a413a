"""Shots that wait their turn: controls, scans, repeats of the reference, and rungs to optimize."""

from collections.abc import Mapping

from nextshot.control import checks
from nextshot.control.log.entries import Question, Queued, Retraction, Role
from nextshot.control.log.state import State
from nextshot.control.studies.ladder import Series, read_series
from nextshot.control.wording import amount, named, range_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError, Parameter

LONGEST_QUEUE = 200


def one_shot(
    device: Device,
    state: State,
    role: Role,
    given: Mapping[str, float],
    usual: Mapping[str, float],
    why: str,
) -> Queued:
    """The settings are fixed now: those `given`, then the role's own, then the `usual` ones."""
    given, settings = checks.settings(device, given), dict(usual)
    if role == "optimized":
        context = {name: usual[name] for name in device.context}
        settings = checks.context(device, context | given)
    elif role == "reference":
        if (reference := state.setup.scenario.reference_info) is None:
            raise InputError(
                "There is no reference shot. Name one with ", Command("configure"), "."
            )
        settings |= reference.settings
    elif role == "control" and given.keys().isdisjoint(device.controls):
        if device.heating is None:
            raise InputError(
                f"{device.name} has no heating to leave off. Give the control shot's ",
                Parameter("settings"),
                ".",
            )
        given = given | {device.heating.power: 0.0}
    for name, value in given.items():
        whole = device.settings[name].range if name in device.controls else (value, value)
        if not (span := state.setup.limits.get(name, whole))[0] <= value <= span[1]:
            raise InputError(
                named(device, name),
                f" is {amount(device, name, value)}, outside its limit of "
                f"{range_text(device, name, span)}. Choose a value inside it, or change the limit.",
            )
    return Queued(role=role, settings=settings | given, why=why)


def scan(
    device: Device,
    state: State,
    series: Series,
    given: Mapping[str, float],
    usual: Mapping[str, float],
    why: str,
) -> list[Queued]:
    name, values = read_series(device, "scan", series)
    if name in checks.settings(device, given):
        raise InputError(named(device, name), " is both scanned and set. Keep one.")
    return [one_shot(device, state, "scan", {**given, name: v}, usual, why) for v in values]


def with_room(state: State, shots: list[Queued]) -> list[Queued]:
    if len(state.queue) + len(shots) > LONGEST_QUEUE:
        raise InputError(f"The queue holds up to {LONGEST_QUEUE} shots. Run or remove some first.")
    return shots


def removal(state: State, entry: int | None) -> list[Retraction]:
    """Of one queued shot, or of all."""
    if entry is not None and entry not in state.queue:
        raise InputError(f"Entry {entry} is not in the queue. ", Command("queue"), " lists it.")
    return [Retraction(entry=number) for number in state.queue if entry in (None, number)]


def in_turn(state: State, question: Question, usual: Mapping[str, float]) -> Question:
    """The question for the first queued shot, in place of one for the optimizer.

    The `usual` settings stand in for any that were freed after it was queued.
    """
    number, shot = next(iter(state.queue.items()))
    names = question.settings if shot.role == "optimized" else usual
    settings = {name: shot.settings.get(name, names[name]) for name in names}
    fields: dict[str, object] = {"queued": number, "role": shot.role, "settings": settings}
    if shot.role != "optimized":
        fields |= {"origin": "queue", "knot_times": (), "exploration": 0.5}
    return question.model_copy(update=fields)
