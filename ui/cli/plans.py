"""Commands that export a plan, and that change what plans may use."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import nextshot
from nextshot.data_pipeline.errors import InputError
from nextshot.ui.cli import options
from nextshot.ui.cli.common import print_json, print_table, printable
from nextshot.ui.cli.options import parse_limits, parse_settings

app = typer.Typer()


@app.command()
def export(
    folder: options.Folder,
    out: Annotated[Path, Argument(metavar="OUT", help="The file to write, or a folder for it.")],
    format: Annotated[
        str | None,
        Option(
            help="pcs or plain (ECH targets), csv, netcdf, json, or sheet (a PDF page). "
            "By default, what OUT's ending implies, or else pcs."
        ),
    ] = None,
    practice: Annotated[
        bool, Option("--practice", help="Allow a target from simulated data or example hardware.")
    ] = False,
    settings: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Export the latest proposal, with a sidecar that says where it came from.

    With --set, it proposes at that context first. If you set controls too, it exports those.
    """
    given = parse_settings(settings)
    campaign = nextshot.Campaign.open(folder)
    paths = campaign.export(out, format, practice=practice, settings=given or None)
    warnings = campaign.proposal.bundle().all_warnings if campaign.proposal else []
    if as_json:
        print_json({"written": list(map(str, paths)), "warnings": warnings})
        return
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    for path in paths:
        print(f"Wrote {path}")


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
        print_table(
            ["Gyrotron", "State", "Power (MW)", "Rated (MW)", "Stuck at (°)", "Shared supply"],
            ([*{**row, "out": "out" if row["out"] else "in use"}.values()] for row in rows),
        )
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
        from nextshot.control.wording import digits

        device, spans = campaign.device, campaign.limits
        print_table(
            ["Setting", "Lowest", "Highest", "Unit", "From"],
            (
                (
                    name,
                    *(digits(device, name, end) for end in spans.get(name, setting.range)),
                    setting.unit,
                    "limit" if name in spans else "device file",
                )
                for name, setting in device.settings.items()
            ),
        )
    _say_if_stale(campaign)


def _say_if_stale(campaign: "nextshot.Campaign") -> None:
    """A proposal whose shot has been fired is spent, and needs no mention."""
    fired = {shot.shot for shot in campaign.shots if shot.fired}
    if (proposal := campaign.proposal) and proposal.stale and proposal.shot not in fired:
        print(f"The proposal for shot {proposal.shot} is stale. Propose again.", file=sys.stderr)
    own = [text for text in campaign.warnings if "the queue" in text]
    for warning in (*own, *campaign.outdated_exports.values()):
        print(f"Warning: {printable(warning)}", file=sys.stderr)
