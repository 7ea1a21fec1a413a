"""The options for goals, requirements and freed actuators, and how a goal's outlook is printed."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from nextshot.ui.cli.common import print_table, say

if TYPE_CHECKING:
    from nextshot.control.campaign.proposal import Proposal

MaximizeOption = Annotated[
    str | None,
    Option(metavar="NAME", help="Seek the highest setting, or state signal's mean in flat-top."),
]
MinimizeOption = Annotated[str | None, Option(metavar="NAME", help="Seek the lowest, likewise.")]
ChanceOption = Annotated[
    float | None, Option(help="The chance of staying stable that the goal keeps; 0.7 at first.")
]
FreeOption = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Choose this too: a context, or torque, density, triangularity, beta_n_ramp, ech_on "
        "or ech_off. Those actuators stay free. Repeatable.",
    ),
]
RequireOption = Annotated[
    list[str] | None,
    Option(
        metavar="TEXT",
        help='As in "pinj + ech_power <= 12" or "disruption <= 10%". Repeatable; give them all.',
    ),
]
NoGoalOption = Annotated[bool, Option("--no-goal", help="Seek stable shots again.")]
NoFreeOption = Annotated[
    list[str] | None, Option(metavar="NAME", help="Dictate a freed context again. Repeatable.")
]
NoRequireOption = Annotated[bool, Option("--no-require", help="Remove every requirement.")]
PickOption = Annotated[
    float | None, Option(help="In place of the goal's chance, to pick from the trade-off.")
]
MeasuredOption = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="A state signal's mean before the onset. Repeatable."),
]


def print_outlook(proposal: "Proposal") -> None:
    from nextshot.control.goals.goal import name_of
    from nextshot.control.wording import chance_text, digits, range_text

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
                *(digits(device, name, option.controls[name]) for name in others),
            ]
            for option in outlook.trade_off
        ]
        say("\nThe best on offer at each chance; pick one with `propose --chance`")
        print_table(["least chance", "forecast", goal, *others], rows)
    if outlook and outlook.ranges:
        say("\nAbout as good, moving one control at a time")
        for name, span in outlook.ranges.items():
            say(f"  {name}: {range_text(device, name, span)}")
