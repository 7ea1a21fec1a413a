"""Views of proposals and shots that several pages share."""

from collections.abc import Callable, Sequence

from markupsafe import Markup

from nextshot.control.campaign.proposal import Proposal
from nextshot.control.log.entries import RecordedShot
from nextshot.control.plans.planning import ILLUSTRATIVE
from nextshot.control.wording import chance_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import DISRUPTION
from nextshot.ui.dashboard import goal, parts, words


def proposal_tiles(proposal: Proposal, shots: Sequence[RecordedShot]) -> list[Markup]:
    """Its chance, and each setting with its change since the last shot."""
    device, forecast = proposal.device, proposal.forecast
    low, high = forecast.p_range
    chance = parts.tile(
        f"Chance of staying stable to {words.time(forecast.horizon)}",
        chance_text(forecast.p_stable),
        "".join(
            f" · {device.endings[key].name} {chance_text(chance)}"
            for key, chance in forecast.endings.items()
            if key in (proposal.setup.caps or {DISRUPTION} & device.other_endings.keys())
        ),
        f"80% interval: {low:.0%} to {high:.0%}",
        main=True,
    )
    tiles = [chance, *goal.value_tile(proposal)]
    for name in proposal.settings:
        if name not in proposal.setup.usual():
            ran = any(name in shot.settings for shot in shots if shot.fired)
            change = _change(proposal, name, words.amount)
            below = f"{change} last shot" if change else "As in the last shot"
            mean = ", mean" if proposal.knots and name in proposal.controls else ""
            tiles.append(_setting_tile(proposal, name, below if ran else "First shot", mean))
    return tiles


def freed_strip(proposal: Proposal, *, faded: bool = False) -> bool:
    """The freed actuators, on one low row under the tiles. Returns whether there are any."""
    freed = proposal.setup.usual()
    items = [_setting_tile(proposal, name, _change(proposal, name, words.number)) for name in freed]
    if items:
        parts.tiles(items, faded=faded, slim=True)
    return bool(items)


def _setting_tile(proposal: Proposal, name: str, below: str, after_name: str = "") -> Markup:
    device = proposal.device
    value = words.number(device, name, proposal.settings[name])
    unit = words.unit(device.settings[name].unit)
    return parts.tile(words.name(device, name) + after_name, value, unit, below)


def _change(proposal: Proposal, name: str, worded: Callable[[Device, str, float], str]) -> str:
    """Since the last shot; empty if it is too small to show."""
    device, value = proposal.device, proposal.settings[name]
    last = proposal.changes.get(name, (value, value))[0]
    if words.number(device, name, last) == words.number(device, name, value):
        return ""
    return f"{'▲' if value > last else '▼'} from {worded(device, name, last)}"


def warnings(proposal: Proposal) -> list[str]:
    """Less the one that the gyrotron table always carries, which would dull the eye to the rest."""
    return [text for text in proposal.warnings if text != ILLUSTRATIVE]


def gyrotron_table(proposal: Proposal, step: int = 0) -> None:
    rows: list[list[object]] = []
    for beam in proposal.plan.steps[step].beams:
        condition = proposal.plan.state.condition(beam.name)
        faults = ["derated"] * (condition.power is not None)
        faults += ["stuck"] * (condition.stuck is not None)
        state = "✕ out" if condition.out else ", ".join(faults) or ("on" if beam.duty else "idle")
        if beam.angle is None or beam.center is None:
            rows.append([beam.name, state, None, None, None, None])
        else:
            aim = [f"{beam.angle:.1f}°", f"{beam.center:.3f} ρ"]
            duty = "<1%" if 0 < beam.duty < 0.01 else f"{beam.duty:.0%}"
            rows.append([beam.name, state, *aim, duty, f"{beam.power:.2f} MW"])
    parts.table(["Gyrotron", "State", "Mirror", "Aimed at", "Duty", "Power"], rows)


def shots_table(device: Device, shots: Sequence[RecordedShot], settings: Sequence[str]) -> None:
    """Forecast against result, newest first. A star marks a setting that was only assumed."""
    parts.table(
        ["Past shot", *(words.label(device, name) for name in settings), "Forecast", "Result"],
        (
            [
                shot.shot if shot.role == "optimized" else f"{shot.shot} ({shot.role})",
                *(
                    words.number(device, name, shot.settings.get(name))
                    + "*" * (name in shot.assumed)
                    for name in settings
                ),
                None if shot.p_stable is None else f"{chance_text(shot.p_stable)} stable",
                words.result(device, shot),
            ]
            for shot in reversed(shots)
        ),
    )
    if any(name in shot.assumed for shot in shots for name in settings):
        parts.quiet("* Assumed from the proposal, not measured.")
