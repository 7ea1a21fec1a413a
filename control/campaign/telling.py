"""What the physicist knows and the shots haven't shown yet, as entries for the log."""

from collections.abc import Callable, Mapping

from nextshot.control import checks
from nextshot.control.log.entries import LoggedTold, Retraction
from nextshot.control.log.state import State
from nextshot.control.wording import amount, named
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError, Parameter

LARGEST_OFFSET = 0.3  # of a control's range; the slow model has no hypothesis beyond that


def statements(
    device: Device,
    state: State,
    expected_q2: Callable[[], float | None],
    *,
    changed: bool,
    unchanged: bool,
    offset: Mapping[str, float],
    q2: float | None,
    since: int | None,
    why: str,
) -> list[LoggedTold]:
    """Each holds from the shot `since`, by default the coming one."""
    since = state.next_shot if since is None else checks.whole("since", since, 0, state.next_shot)
    if changed and unchanged:
        raise InputError(
            "Give ", Parameter("changed", True), " or ", Parameter("unchanged", True), ", not both."
        )
    told = []
    if changed or unchanged:
        told.append(LoggedTold(about="change" if changed else "unchanged", since=since, why=why))
    for name, size in offset.items():
        checks.known(device, name, device.controls, "control")
        size = _within_reach(device, name, checks.number(named(device, name), size))
        told.append(LoggedTold(about="offset", since=since, setting=name, offset=size, why=why))
    if q2 is not None:
        q2 = checks.share("q2", q2)
        if device.heating is None or device.event.surface is None:
            raise InputError(
                "This device has no heating to aim, or no surface to compare ",
                Parameter("q2"),
                " with. If you know how far the best settings have moved, give ",
                Parameter("offset"),
                ".",
            )
        aim, size = None, 0.0
        if (expected := expected_q2()) is not None:
            # A surface further out is met as if the heating had landed further in.
            aim = device.heating.center
            size = _within_reach(device, aim, round(expected - q2, 4))
        told.append(
            LoggedTold(about="q2", since=since, setting=aim, offset=size, radius=q2, why=why)
        )
    if not told:
        raise InputError(
            "Say what is known: ",
            [Parameter("changed", True), ", ", Parameter("unchanged", True), ", "],
            [Parameter("offset"), " or ", Parameter("q2"), "."],
        )
    return told


def entries(state: State, told: list[LoggedTold]) -> list[LoggedTold | Retraction]:
    """What is new. It replaces whatever was told of the same thing from the same shot."""
    reference = state.setup.scenario.reference
    standing = [
        old
        for entry, old in state.told.items()
        if old.radius is None or state.setup_at(entry).scenario.reference == reference
    ]
    news = [each for each in told if each not in standing]
    replaced = [n for n, old in state.told.items() if _topic(old) in map(_topic, news)]
    return [*(Retraction(entry=number) for number in replaced), *news]


def _topic(told: LoggedTold) -> tuple[str, str | None, int]:
    return "change" if told.about == "unchanged" else told.about, told.setting, told.since


def retraction(state: State, entry: int) -> list[Retraction]:
    if entry not in state.told:
        raise InputError(
            f"Entry {entry} is nothing that was told and still stands. ",
            Command("status"),
            " lists what does.",
        )
    return [Retraction(entry=entry)]


def _within_reach(device: Device, name: str, size: float) -> float:
    low, high = device.settings[name].range
    if abs(size) > (most := LARGEST_OFFSET * (high - low)):
        raise InputError(
            "That would offset ",
            named(device, name),
            f" by {amount(device, name, size)}, and the most is {amount(device, name, most)}. "
            "Check the value and its unit, or choose a reference shot more like today's plasma.",
        )
    return size
