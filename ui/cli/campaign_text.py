"""How the campaign commands print proposals, records and status."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, TextIO

import nextshot
from nextshot.control import wording
from nextshot.control.wording import chance_text, settings_text
from nextshot.ui.cli.common import count, print_json, print_table, printable, say

if TYPE_CHECKING:
    from nextshot.data_pipeline.device import Device
    from nextshot.models.support.verdicts import Support

ORIGINS = {"optimizer": "Proposal", "edit": "Edit", "repeat": "Repeat", "queue": "Proposal"}


def print_proposal(proposal: "nextshot.Proposal", as_json: bool = False) -> None:
    if as_json:
        return print_json(proposal.summary())
    device, changes = proposal.device, proposal.changes
    listed = partial(settings_text, device, keys=True)
    title = f"{ORIGINS[proposal.origin]} {proposal.id}" if proposal.id else "Settings"
    title += f" of shot {proposal.repeats}," * (proposal.repeats is not None)
    role = f"queued {proposal.role} shot" if proposal.queued else None
    marks = [mark for mark in (role, proposal.decision, "simulated" * proposal.simulated) if mark]
    say(f"{title} for shot {proposal.shot}" + f" ({', '.join(marks)})" * bool(marks))
    for name, value in proposal.settings.items():
        last = wording.amount(device, name, changes[name][0]) if name in changes else ""
        say(f"  {listed({name: value})}" + f"  (last shot: {last})" * bool(last))
    say(wording.forecast_text(device, proposal.forecast))
    _print_outlook(proposal)
    _section("Why", proposal.reasons)
    _section("Moving controls", (f"{time:g} s: {listed(at)}" for time, at in proposal.knots))
    if beams := proposal.plan.steps[0].beams:
        say(f"\nGyrotrons, {proposal.plan.launch} launch" + ", first knot" * bool(proposal.knots))
        rows = [(b.name, b.angle, f"{b.duty:.2f}", f"{b.power:.2f}") for b in beams]
        print_table(["name", "angle (deg)", "duty", "power (MW)"], rows)
    others = (f"{listed(o.controls)}: {chance_text(o.p_stable)}" for o in proposal.alternatives)
    _section("Alternatives", others)
    _section("What seems to have changed", proposal.hypotheses)
    _section("Warnings", proposal.warnings)
    own = f" and {wording.shots_text(proposal.shots_used)}" if proposal.shots_used else ""
    planned = f" Planned for {count(proposal.shots_left)} today, this one included."
    left = planned if proposal.id else ""
    archived = count(proposal.setup.scenario.similar_shots, "archived shot")
    say(f"\nLearned from {archived}{own}.{left}")


def _print_outlook(proposal: "nextshot.Proposal") -> None:
    from nextshot.control.goals.goal import name_of

    device, outlook = proposal.device, proposal.outlook
    if outlook:
        say(outlook.describe(device))
    for name, estimate in proposal.quantities.items():
        if not outlook or name != outlook.goal.name:
            say(f"Expected {name_of(device, name)}: {estimate.describe(device, name)}.")
    if outlook and outlook.trade_off:
        goal = outlook.goal.name
        others = [name for name in device.controls if name != goal]
        rows = [
            [
                chance_text(option.chance),
                chance_text(option.p_stable),
                option.value.describe(device, goal),
                *(wording.digits(device, name, option.controls[name]) for name in others),
            ]
            for option in outlook.trade_off
        ]
        say("\nThe best on offer at each chance; pick one with `propose --chance`")
        print_table(["least chance", "forecast", goal, *others], rows)
    if outlook and outlook.ranges:
        say("\nAbout as good, moving one control at a time")
        for name, span in outlook.ranges.items():
            say(f"  {name}: {wording.range_text(device, name, span)}")


def print_record(
    device: "Device", record: "nextshot.RecordedShot", before: list["nextshot.RecordedShot"]
) -> None:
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


def print_status(campaign: "nextshot.Campaign", as_json: bool = False) -> None:
    from nextshot.control.log.staleness import setup_facts

    if as_json:
        return print_json(campaign.status())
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


def print_verdicts(controls: Mapping[str, "Support"], file: TextIO) -> None:
    print("\nWhat the archive supports", file=file)
    for name, support in controls.items():
        scan = f"\n    To find out: {support.command(name)}" * bool(support.scan)
        print(printable(f"  {name}: {support.verdict}. {support.why}{scan}"), file=file)


def _section(title: str, lines: Iterable[str]) -> None:
    if body := [f"  {line}" for line in lines]:
        say("\n".join(["", title, *body]))
