"""How the campaign commands print proposals, records and status."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from nextshot.ui.cli.common import count, print_json, print_table, say
from nextshot.ui.cli.goals import print_outlook

if TYPE_CHECKING:
    from nextshot.control.campaign import Campaign
    from nextshot.control.campaign.proposal import Proposal
    from nextshot.control.log.entries import RecordedShot
    from nextshot.data_pipeline.device import Device

ORIGINS = {"optimizer": "Proposal", "edit": "Edit", "repeat": "Repeat", "queue": "Proposal"}


def print_proposal(proposal: "Proposal", as_json: bool = False) -> None:
    from nextshot.control.wording import (
        amount,
        chance_text,
        forecast_text,
        settings_text,
        shots_text,
    )

    if as_json:
        print_json(proposal.summary())
        return
    device, changes = proposal.device, proposal.changes
    title = f"{ORIGINS[proposal.origin]} {proposal.id}" if proposal.id else "Settings"
    title += f" of shot {proposal.repeats}," * (proposal.repeats is not None)
    role = f"queued {proposal.role} shot" if proposal.queued else None
    marks = [mark for mark in (role, proposal.decision, "simulated" * proposal.simulated) if mark]
    say(f"{title} for shot {proposal.shot}" + f" ({', '.join(marks)})" * bool(marks))
    for name, value in proposal.settings.items():
        last = f"  (last shot: {amount(device, name, changes[name][0])})" if name in changes else ""
        say(f"  {settings_text(device, {name: value}, keys=True)}{last}")
    say(forecast_text(device, proposal.forecast))
    print_outlook(proposal)
    _section("Why", proposal.reasons)
    _section(
        "Moving controls",
        (f"{t:g} s: {settings_text(device, c, keys=True)}" for t, c in proposal.knots),
    )
    if beams := proposal.plan.steps[0].beams:
        say(f"\nGyrotrons, {proposal.plan.launch} launch" + ", first knot" * bool(proposal.knots))
        rows = [(b.name, b.angle, f"{b.duty:.2f}", f"{b.power:.2f}") for b in beams]
        print_table(["name", "angle (deg)", "duty", "power (MW)"], rows)
    _section(
        "Alternatives",
        (
            f"{settings_text(device, other.controls, keys=True)}: {chance_text(other.p_stable)}"
            for other in proposal.alternatives
        ),
    )
    _section("What seems to have changed", proposal.hypotheses)
    _section("Warnings", proposal.warnings)
    own = f" and {shots_text(proposal.shots_used)}" if proposal.shots_used else ""
    planned = f" Planned for {count(proposal.shots_left)} today, this one included."
    left = planned if proposal.id else ""
    archived = count(proposal.setup.scenario.similar_shots, "archived shot")
    say(f"\nLearned from {archived}{own}.{left}")


def print_record(device: "Device", record: "RecordedShot", before: list["RecordedShot"]) -> None:
    from nextshot.control.wording import chance_text, settings_text

    amended = any(earlier.shot == record.shot for earlier in before)
    verb = "Already recorded" if record in before else "Amended" if amended else "Recorded"
    say(f"{verb} shot {record.shot}: {record.describe(device)}")
    if record.planned and record.p_stable is not None and record.fired:
        say(
            f"Planned in proposal {record.proposal}: {settings_text(device, record.planned)}; "
            f"chance of staying stable {chance_text(record.p_stable)}"
        )
    _section("Off scenario", record.departures)
    _section("Warnings", [*record.flags, *record.warnings])


def print_status(campaign: "Campaign", as_json: bool = False) -> None:
    from nextshot.control.log.staleness import setup_facts
    from nextshot.control.wording import chance_text, settings_text

    if as_json:
        print_json(campaign.status())
        return
    device, setup = campaign.device, campaign.setup
    say(f"Campaign {campaign.folder.name} on {device.name}" + " (simulated)" * campaign.simulated)
    for name, value in setup_facts(device, setup).items():
        say(f"  {name}: {value}")
    prior = "your predictor and " if setup.scenario.recipe.prior else "the GP alone, on "
    prior = "the model and " if setup.model else prior
    kind = "archived shot" if setup.scenario.reference is None else "similar archived shot"
    say(f"  advice from {prior}{count(setup.scenario.similar_shots, kind)}")
    _section("Warnings", [*campaign.warnings, *campaign.outdated_exports.values()])
    _section("Shots", (f"{shot.shot}: {shot.describe(device)}" for shot in campaign.shots))
    _section("Told", (f"entry {n}: {t.describe(device)}" for n, t in campaign.told.items()))
    _section("Queue", (f"entry {n}: {q.describe(device)}" for n, q in campaign.queue.items()))
    if proposal := campaign.proposal:
        chance = chance_text(proposal.forecast.p_stable)
        _section(
            f"{ORIGINS[proposal.origin]} {proposal.id} ({proposal.decision or 'undecided'})",
            [
                f"{settings_text(device, proposal.settings)}: {chance}",
                *(f"stale: {reason}" for reason in proposal.stale),
            ],
        )
    say(f"\nNext shot: {campaign.next_shot}. Shots left today: {campaign.shots_left}.")


def _section(title: str, lines: Iterable[str]) -> None:
    if body := [f"  {line}" for line in lines]:
        say("\n".join(["", title, *body]))
