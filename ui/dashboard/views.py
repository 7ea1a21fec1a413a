"""Views of proposals and shots that several pages share."""

from collections.abc import Sequence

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
    freed = _freed(proposal)
    return [chance, *goal.value_tile(proposal)] + [
        parts.tile(
            words.name(device, name)
            + (", mean" if proposal.knots and name in proposal.controls else ""),
            words.number(device, name, value),
            words.unit(device.settings[name].unit),
            _change(proposal, name)
            if any(name in shot.settings for shot in shots if shot.fired)
            else "First shot",
        )
        for name, value in proposal.settings.items()
        if name not in freed
    ]


def freed_strip(proposal: Proposal, *, faded: bool = False) -> bool:
    """The freed actuators, on one low row under the tiles. Returns whether there are any."""
    device, items = proposal.device, []
    for name in _freed(proposal):
        value, last = proposal.settings[name], proposal.changes.get(name, (None,))[0]
        shown, before = (words.number(device, name, each) for each in (value, last))
        change = (
            ""
            if last is None or shown == before
            else f"{'▲' if value > last else '▼'} from {before}"
        )
        unit = words.unit(device.settings[name].unit)
        items.append(parts.tile(words.name(device, name), shown, unit, change))
    if items:
        parts.tiles(items, faded=faded, slim=True)
    return bool(items)


def _freed(proposal: Proposal) -> list[str]:
    return list(proposal.setup.usual())


def _change(proposal: Proposal, name: str) -> str:
    device, value = proposal.device, proposal.settings[name]
    last = proposal.changes.get(name, (value, value))[0]
    if words.number(device, name, last) == words.number(device, name, value):
        return "As in the last shot"
    return f"{'▲' if value > last else '▼'} from {words.amount(device, name, last)} last shot"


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
