"""What operators should know of how a campaign stands, beside any one proposal's warnings."""

from nextshot.control.log import usual
from nextshot.control.log.staleness import staleness
from nextshot.control.log.state import State
from nextshot.control.log.ties import replaced
from nextshot.control.wording import amount, endings_text, label, plainly, shots_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError


def warnings(device: Device, state: State) -> list[str]:
    found = [*state.setup.scenario.warnings, *ignored_endings(device, state)]
    for name, size in state.setup.max_step.items():
        if size < (spacing := device.settings[name].spacing or 0):
            found.append(
                f"The largest step of {label(device, name)}, {amount(device, name, size)}, freezes "
                f"it after the first shot, since it goes in steps of {spacing:g}."
            )
    for entry, shot in state.queue.items():
        try:
            usual.require_runnable(device, state.setup, shot.settings)
        except InputError as error:
            return [*found, f"Entry {entry} of the queue can't be run. {error.worded(plainly)}"]
    return found


def ignored_endings(device: Device, state: State) -> list[str]:
    """What a campaign overlooks that never chose its endings, or whose shots had others."""
    counted, remedy = state.setup.counted(device), "To count all, set the endings in its setup."
    if not device.endings.keys() - counted:
        return []
    if shots := [shot.shot for shot in state.shots if shot.began(device).keys() - counted]:
        had = [key for shot in state.shots for key in shot.began(device) if key not in counted]
        what = f"{endings_text(device, dict.fromkeys(had))}, as in {shots_text(shots)}"
    elif device.other_endings and not state.setup.scenario.recipe.endings:
        what = endings_text(device, device.other_endings)
    else:
        return []
    return [f"This campaign does not count {what}. {remedy}"]


def outdated_exports(device: Device, state: State) -> dict[str, str]:
    outdated = {}
    for who, number in dict(sorted(state.exports, key=state.exports.__getitem__)).items():
        if number in state.ran or (shot := state.number_for(number)) < state.following_shot:
            continue
        reasons = staleness(device, state, state.proposals[number])
        reasons += ["it was rejected"] * (state.verdict(number) == "rejected")
        if (newer := state.last_accepted) and number in replaced(state, newer):
            reasons.append(f"proposal {newer} was accepted in its place")
        if reasons:
            outdated[who] = (
                f"The files that {who} took for shot {shot}, of proposal {number}, are out of date "
                f"({reasons[-1]}). Don't load them."
            )
    return outdated
