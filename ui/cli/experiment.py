"""Commands for an experiment as a whole: its plan, its queue, its machine and its limits."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import nextshot
from nextshot.control.wording import digits
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import write_atomically
from nextshot.ui.cli import options
from nextshot.ui.cli.common import print_json, print_table, printable, say, show, show_progress
from nextshot.ui.cli.options import parse_limits, parse_settings, require_output

app = typer.Typer()
SERIES = "NAME=FIRST:LAST:STEP"


@app.command()
def plan(
    folder: options.Folder,
    ladder: Annotated[
        str | None, Option(metavar=SERIES, help="The rungs, as in beta_n=2.8:3.4:0.2.")
    ] = None,
    settings: options.Set = None,
    shots: Annotated[int | None, Option(help="In a day; by default, the campaign's.")] = None,
    without: Annotated[
        list[str] | None,
        Option(
            metavar="NAME,...",
            help="Gyrotrons out; by default the strongest one, and two. Repeatable.",
        ),
    ] = None,
    day: options.Day = None,
    page: Annotated[
        Path | None, Option(metavar="FILE", help="Also write one HTML page, for a proposal.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Rehearse a day on each rung of a ladder. Nothing is logged."""
    require_output(page, ".html", ".htm")
    campaign, context = nextshot.Campaign.open(folder), parse_settings(settings)
    with show_progress() as progress:
        planned = campaign.plan(
            ladder, context, shots=shots, without=without, day=day, progress=progress
        )
    if as_json:
        print_json(planned.summary())
    else:
        for title, header, rows in planned.tables():
            print_table(header, rows, title + " (simulated)" * planned.simulated)
            print()
        for warning in planned.warnings:
            say(f"Warning: {warning}")
    if page is not None:
        write_atomically(page, planned.page())
        print(f"Wrote {page}", file=sys.stderr if as_json else sys.stdout)


@app.command()
def queue(
    folder: options.Folder,
    role: Annotated[
        str | None,
        Argument(metavar="[ROLE]", help="Add a shot: control, reference, scan or optimized."),
    ] = None,
    settings: options.Set = None,
    count: Annotated[int, Option(help="Add it this many times.")] = 1,
    remove: Annotated[int | None, Option(metavar="ENTRY", help="Take one shot out.")] = None,
    clear: Annotated[bool, Option("--clear", help="Take all of them out.")] = False,
    why: options.Why = "",
    as_json: options.Json = False,
) -> None:
    """Show or change the shots that `propose` gives first. A control has no ECH, unless set."""
    if (role is not None) + (remove is not None) + clear > 1:
        raise InputError("Give one of a role, --remove and --clear.")
    if role is None and (settings or count != 1):
        raise InputError("Name the role of the shot to add, as in: queue CAMPAIGN control.")
    campaign = nextshot.Campaign.open(folder)
    if role is not None:
        campaign.enqueue(role, parse_settings(settings), count=count, why=why)
    elif clear or remove is not None:
        campaign.dequeue(remove)
    _print_queue(campaign, as_json)


@app.command()
def scan(
    folder: options.Folder,
    values: Annotated[str, Argument(metavar=SERIES, help="As in ech_center=0.4:0.5:0.05.")],
    settings: options.Set = None,
    why: options.Why = "",
    as_json: options.Json = False,
) -> None:
    """Queue a shot for each value of one setting. The rest are as in the last optimized shot."""
    campaign = nextshot.Campaign.open(folder)
    campaign.scan(values, parse_settings(settings), why=why)
    _print_queue(campaign, as_json)


def _print_queue(campaign: "nextshot.Campaign", as_json: bool) -> None:
    names = list(campaign.device.settings)
    rows = [
        [entry, shot.role, *map(shot.settings.get, names), shot.why]
        for entry, shot in campaign.queue.items()
    ]
    if as_json:
        print_json(campaign.status()["queue"])
    elif rows:
        print_table(["entry", "role", *names, "why"], rows)
    else:
        print("The queue is empty.")


@app.command()
def tell(
    folder: options.Folder,
    changed: Annotated[
        bool, Option("--changed", help="The machine has just been worked on.")
    ] = False,
    unchanged: Annotated[
        bool, Option("--unchanged", help="Nothing has been done to it since the last shot.")
    ] = False,
    offset: Annotated[
        list[str] | None,
        Option(metavar="NAME=SIZE", help="A control comes out this much higher than set."),
    ] = None,
    q2: Annotated[
        float | None, Option("--q2", metavar="RHO", help="The measured radius of q=2.")
    ] = None,
    since: Annotated[
        int | None, Option(metavar="SHOT", help="From this shot on; by default, the next.")
    ] = None,
    retract: Annotated[
        int | None, Option(metavar="ENTRY", help="Take back something that was told.")
    ] = None,
    why: options.Why = "",
    as_json: options.Json = False,
) -> None:
    """Tell the model what you know of the machine. It is logged, and shots may overrule it."""
    campaign, offsets = nextshot.Campaign.open(folder), parse_settings(offset)
    if retract is None:
        campaign.tell(
            changed=changed, unchanged=unchanged, offset=offsets, q2=q2, since=since, why=why
        )
    elif changed or unchanged or offsets or q2 is not None:
        raise InputError("Give --retract on its own.")
    else:
        campaign.retract(retract)
    if as_json:
        return print_json(campaign.status()["told"])
    lines = [f"Entry {n}: {told.describe(campaign.device)}" for n, told in campaign.told.items()]
    say("\n".join(lines) or "Nothing that was told still stands.")


@app.command()
def explain(
    folder: options.Folder,
    shot: Annotated[int | None, Argument(help="By default, the last.")] = None,
    plot: Annotated[Path | None, Option(help="Draw its risk and traces in this PNG file.")] = None,
    as_json: options.Json = False,
) -> None:
    """Say what happened in a recorded shot, and whether a setting is to blame."""
    require_output(plot, ".png")
    found = nextshot.Campaign.open(folder).explain(shot)
    if plot is not None:
        write_atomically(plot, found.png())
    show(found.summary(), "\n".join(found.sentences) + "\n(simulated)" * found.simulated, as_json)


@app.command()
def advise(
    folder: options.Folder, settings: options.Set = None, as_json: options.Json = False
) -> None:
    """Say whether to go on, move on or stop, at the latest context or the one that is set."""
    campaign = nextshot.Campaign.open(folder)
    advice = campaign.advice(parse_settings(settings))
    text = advice.text + " (simulated)" * campaign.simulated
    show(asdict(advice) | {"simulated": campaign.simulated}, text, as_json)


@app.command()
def update(
    folder: options.Folder,
    archive: Annotated[Path | None, Option(help="A newer archive, in place of its own.")] = None,
    model: Annotated[Path | None, Option(help="A newer model, from `train`.")] = None,
    force: Annotated[
        bool, Option("--force", help="Take the new model even if it forecasts worse.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Fine-tune the model on the campaign's shots, or take a newer archive or model."""
    campaign = nextshot.Campaign.open(folder)
    with show_progress() as progress:
        done = campaign.update(archive, model, force=force, progress=progress)
    show(done.summary() | {"simulated": campaign.simulated}, done.text, as_json)


@app.command()
def gyrotron(
    folder: options.Folder,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The gyrotron to change.")] = None,
    out: Annotated[bool, Option("--out", help="It can't be used.")] = False,
    back: Annotated[bool, Option("--back", help="It works again; other faults stay.")] = False,
    power: Annotated[float | None, Option(metavar="MW", help="It is derated to this.")] = None,
    stuck: Annotated[
        float | None, Option(metavar="DEGREES", help="Its mirror is stuck at this angle.")
    ] = None,
    restore: Annotated[bool, Option("--restore", help="Clear all of its faults.")] = False,
    as_json: options.Json = False,
) -> None:
    """Log a gyrotron as out, back, derated or stuck. With no name, show them all."""
    changed = out or back or restore or power is not None or stuck is not None
    if out and back:
        raise InputError("A gyrotron can't be both --out and --back. Keep one.")
    if changed and name is None:
        raise InputError("Name the gyrotron to change, as in: nextshot gyrotron CAMPAIGN G4 --out")
    if name is not None and not changed:
        raise InputError(
            f"Say what changed about {name}: --out, --back, --power, --stuck or --restore."
        )
    campaign = nextshot.Campaign.open(folder)
    if name is not None:
        is_out = out if out or back else None
        campaign.set_gyrotron(name, out=is_out, power=power, stuck=stuck, restore=restore)
    rows = campaign.hardware_state.table(campaign.device)
    if as_json:
        print_json(rows)
    elif rows:
        header = ["Gyrotron", "State", "Power (MW)", "Rated (MW)", "Stuck at (°)", "Shared supply"]
        worded = (row | {"out": "out" if row["out"] else "in use"} for row in rows)
        print_table(header, (row.values() for row in worded))
    else:
        print(f"{campaign.device.name} lists no gyrotrons.")
    _say_if_stale(campaign)


@app.command()
def limit(
    folder: options.Folder,
    limits: Annotated[
        list[str] | None, Argument(metavar="[NAME=LOW:HIGH]...", help="Hard limits to set.")
    ] = None,
    remove: Annotated[
        list[str] | None, Option(metavar="NAME", help="A limit to remove. Repeatable.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Set or remove hard limits, keeping the others. With none, show them."""
    spans = parse_limits(limits)
    if both := sorted(spans.keys() & set(remove or ())):
        raise InputError(f"The limit on {both[0]} is both set and removed. Keep one.")
    campaign = nextshot.Campaign.open(folder)
    if spans or remove:
        campaign.set_limits({**spans, **dict.fromkeys(remove or ())})
    if as_json:
        print_json(dict(campaign.limits))
    else:
        device, spans, rows = campaign.device, campaign.limits, []
        for name, setting in device.settings.items():
            low, high = (digits(device, name, end) for end in spans.get(name, setting.range))
            origin = "limit" if name in spans else "device file"
            rows.append([name, low, high, setting.unit, origin])
        print_table(["Setting", "Lowest", "Highest", "Unit", "From"], rows)
    _say_if_stale(campaign)


def _say_if_stale(campaign: "nextshot.Campaign") -> None:
    """A proposal whose shot has been fired is spent, and needs no mention."""
    fired = {shot.shot for shot in campaign.shots if shot.fired}
    if (proposal := campaign.proposal) and proposal.stale and proposal.shot not in fired:
        print(f"The proposal for shot {proposal.shot} is stale. Propose again.", file=sys.stderr)
    own = [text for text in campaign.warnings if "the queue" in text]
    for warning in (*own, *campaign.outdated_exports.values()):
        print(f"Warning: {printable(warning)}", file=sys.stderr)
