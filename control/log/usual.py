"""The one answer to "as before": which shot that means, and what its settings were."""

from collections.abc import Mapping

from nextshot.control import checks
from nextshot.control.goals.requirements import listed, parse_all
from nextshot.control.log.entries import LoggedProposal, RecordedShot, Setup
from nextshot.control.log.state import State
from nextshot.control.log.ties import same_settings
from nextshot.control.wording import decimals
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import TIMING
from nextshot.data_pipeline.errors import InputError
from nextshot.models.observation import complete_settings


def repeatable(device: Device, shots: list[RecordedShot]) -> list[RecordedShot]:
    """Those that were fired, and whose settings are known."""
    return [s for s in shots if s.fired and complete_settings(device, s.settings)]


def good_shots(device: Device, shots: list[RecordedShot]) -> list[RecordedShot]:
    return [shot for shot in repeatable(device, shots) if shot.outcome != "fault"]


def plan_behind(device: Device, state: State, shot: RecordedShot) -> LoggedProposal | None:
    """Its proposal, if it delivered that, or failed to only through a fault."""
    if shot.proposal is None:
        return None
    proposal = state.proposals[shot.proposal]
    delivered = same_settings(device, proposal.plan.settings, shot.settings)
    return proposal if delivered or shot.outcome == "fault" else None


def meant_settings(device: Device, state: State, shot: RecordedShot) -> dict[str, float]:
    """Free of the scatter of delivery, so that copies of a shot don't wander."""
    proposal = plan_behind(device, state, shot)
    return shot.settings | (proposal.plan.settings if proposal else {})


def usual_settings(device: Device, state: State) -> dict[str, float]:
    """Those of the last good optimized shot, as far as any are known.

    Before there is one, those of an optimized proposal that stands, or else the reference's.
    """
    reference = state.setup.scenario.reference_info
    settings = {
        name: device.settings[name].nearest(round(value, decimals(device, name)))
        for name, value in (reference.settings if reference else {}).items()
    }
    settings |= {name: time for name, time in state.setup.usual().items() if name in TIMING}
    if shots := [shot for shot in good_shots(device, state.shots) if shot.role == "optimized"]:
        return settings | meant_settings(device, state, shots[-1])
    offered = (each for n, each in state.proposals.items() if state.verdict(n) != "rejected")
    plans = [proposal.plan for proposal in offered if proposal.question.role == "optimized"]
    return settings | (plans[-1].settings if plans else {})


def default_settings(device: Device, state: State) -> dict[str, float]:
    """What an edit keeps: the coming shot's proposal, if there is one, or else the usual."""
    coming = state.coming_proposal
    return _as_last_asked(device, state) | (coming.plan.settings if coming else {})


def default_context(device: Device, state: State) -> dict[str, float]:
    settings = whole(device, state.setup, _as_last_asked(device, state))
    return {name: settings[name] for name in device.context}


def _as_last_asked(device: Device, state: State) -> dict[str, float]:
    """The usual settings at the latest context, which only an optimized shot changes."""
    plans = [each.plan for each in state.proposals.values() if each.question.role == "optimized"]
    context = {name: plans[-1].settings[name] for name in device.context if plans}
    return usual_settings(device, state) | context


def whole(device: Device, setup: Setup, known: Mapping[str, float]) -> dict[str, float]:
    """Every setting, with the middle of its limit for any that is not known."""
    return {
        name: known.get(name, spec.nearest(sum(setup.limits.get(name, spec.range)) / 2))
        for name, spec in device.settings.items()
    }


def require_runnable(device: Device, setup: Setup, settings: Mapping[str, float]) -> None:
    """Refuse settings that steps, limits or requirements would not let run as they are."""
    idle = checks.idle(device, settings)
    for name, value in settings.items():
        if name not in idle:
            checks.within(device, name, value, allowed_span(device, setup, name))
            checks.on_step(device, name, value)
    known = [r for r in parse_all(setup.requirements) if r.weights.keys() <= settings.keys()]
    if broken := [requirement for requirement in known if requirement.slack(settings) < 0]:
        raise InputError(
            f"The shot breaks the requirement {listed(broken)}. Change its settings, or that."
        )


def allowed_span(device: Device, setup: Setup, name: str) -> tuple[float, float]:
    """Its limit, within a control's range. A context may be asked for beyond its own."""
    spec = device.settings[name]
    least, most = spec.range if name in device.controls else spec.plausible
    low, high = setup.limits.get(name, (least, most))
    return max(low, least), min(high, most)
