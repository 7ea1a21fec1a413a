"""Commands that run a campaign: start it, ask it, tell it, and write it up."""

import sys
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import nextshot
from nextshot.control.wording import chance_text, forecast_text, settings_text
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import require_not_campaigns, write_atomically
from nextshot.ui.cli import options
from nextshot.ui.cli.campaign_text import print_proposal, print_record, print_status, print_verdicts
from nextshot.ui.cli.common import print_json, print_table, show, show_progress
from nextshot.ui.cli.options import load_model, parse_limits, parse_settings, parse_span

app = typer.Typer()


@app.command()
def init(
    folder: options.Folder,
    archive: Annotated[Path, Option(help="Past shots, from `ingest` or `simulate`.")],
    model: Annotated[Path | None, Option(help="From `train`. Without it, the GP alone.")] = None,
    reference: options.Reference = None,
    maximize: options.Maximize = None,
    minimize: options.Minimize = None,
    chance: options.Chance = None,
    free: options.Free = None,
    require: options.Require = None,
    endings: options.Endings = None,
    limit: Annotated[
        list[str] | None, Option(metavar="NAME=LOW:HIGH", help="A hard limit. Repeatable.")
    ] = None,
    max_step: options.Step = None,
    heating_window: options.Window = None,
    horizon: options.Horizon = None,
    shots_per_day: Annotated[int, Option(help="Proposals plan for the shots left of these.")] = 8,
    kernel: Annotated[str, Option(help=options.KERNEL_HELP)] = "matern52",
    until: Annotated[
        int | None, Option(metavar="SHOT", help="Learn from no later shot of the archive.")
    ] = None,
    optimizer: Annotated[str, Option(metavar="NAME", help=options.OPTIMIZER_HELP)] = "nextshot",
    prior: options.Prior = None,
    time_zone: options.Zone = None,
    accelerator: options.Accelerator = "cpu",
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Start a campaign, in a folder that holds all it needs."""
    with show_progress() as progress:
        campaign = nextshot.Campaign.create(
            folder,
            archive,
            # As a folder, it is loaded only once the quick checks have passed.
            model if accelerator == "cpu" else load_model(model, accelerator),
            reference,
            maximize=maximize,
            minimize=minimize,
            chance=chance,
            free=free or (),
            require=require or (),
            endings=endings or "all",
            limits=parse_limits(limit),
            max_step=parse_settings(max_step),
            heating_window=_parse_window(heating_window),
            horizon=horizon,
            shots_per_day=shots_per_day,
            kernel=kernel,
            until=until,
            seed=seed,
            prior=prior,
            time_zone=time_zone,
            optimizer=optimizer,
            progress=progress,
        )
    if reference is None and (chosen := campaign.setup.scenario.reference) is not None:
        print(
            f"Chose shot {chosen} as the reference, a typical one of the archive's commonest "
            "scenario. Name another with `nextshot configure --reference`.",
            file=sys.stderr,
        )
    print_status(campaign, as_json)
    print_verdicts(campaign.support(), sys.stderr if as_json else sys.stdout)


@app.command()
def propose(
    folder: options.Folder,
    settings: options.Set = None,
    exploration: Annotated[
        str, Option(help="cautious, balanced or exploring; or a number from 0 to 1.")
    ] = "balanced",
    shots_left: Annotated[int | None, Option(help="Today, this one included.")] = None,
    knot: Annotated[
        list[float] | None,
        Option(metavar="T", help="Let the controls move between these times, in s. Repeatable."),
    ] = None,
    chance: options.Pick = None,
    shot: options.Shot = None,
    day: options.Day = None,
    skip_queue: Annotated[
        bool, Option("--skip-queue", help="Optimize this shot, and leave the queue waiting.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Propose the next shot: the first in the queue, or else the best for the --set context."""
    context, campaign = parse_settings(settings), nextshot.Campaign.open(folder)
    proposal = campaign.propose(
        context,
        exploration=exploration,
        shots_left=shots_left,
        shot=shot,
        day=day,
        knots=knot or (),
        skip_queue=skip_queue,
        chance=chance,
    )
    print_proposal(proposal, as_json)
    if not as_json and proposal.role == "optimized":
        advice = campaign.advice(proposal.context)
        print("" if advice.verdict == "go on" else f"\n{advice}\n", end="")


@app.command()
def predict(
    folder: options.Folder,
    settings: options.Set = None,
    shot: options.Shot = None,
    day: options.Day = None,
    as_json: options.Json = False,
) -> None:
    """Forecast a shot with the settings given. Nothing is logged."""
    from nextshot.control.campaign.proposal import forecast_summary

    campaign, given = nextshot.Campaign.open(folder), parse_settings(settings)
    forecast, warnings = campaign.predict(given, shot, day=day), campaign.doubts(given)
    about = {"settings": given, "warnings": warnings, "simulated": campaign.simulated}
    text = forecast_text(campaign.device, forecast) + " (simulated)" * campaign.simulated
    text += "".join(f"\nWarning: {warning}" for warning in warnings)
    show(forecast_summary(forecast) | about, text, as_json)


@app.command()
def highest(
    folder: options.Folder,
    name: Annotated[str | None, Argument(help="A context setting; by default, the first.")] = None,
    chance: Annotated[float, Option(help="The chance of staying stable, from 0 to 1.")] = 0.8,
    settings: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Find the highest beta_n that stays stable with a given chance. Nothing is logged."""
    found = nextshot.Campaign.open(folder).search_highest(name, chance, parse_settings(settings))
    print(found.describe(), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json(found.proposal and found.proposal.summary() | {"search": found.summary()})
    elif found.proposal:
        print()
        print_proposal(found.proposal)


@app.command()
def accept(
    folder: options.Folder,
    settings: options.Set = None,
    repeat: Annotated[bool, Option("--repeat", help="Run the last good shot again.")] = False,
    of: Annotated[int | None, Option(metavar="SHOT", help="Repeat this shot instead.")] = None,
    shot: Annotated[int | None, Option(help="A repeat's number; by default, the next.")] = None,
    why: options.Why = "",
    as_json: options.Json = False,
) -> None:
    """Accept the newest proposal, edit it with --set, or repeat a shot."""
    repeat = repeat or of is not None
    if settings and repeat:
        raise InputError("Give --set or --repeat, not both.")
    if shot is not None and not repeat:
        raise InputError("--shot numbers a repeat. Number any other plan with `propose --shot`.")
    campaign = nextshot.Campaign.open(folder)
    if settings:
        proposal = campaign.edit(parse_settings(settings), why=why)
    else:
        proposal = campaign.repeat(of, shot=shot, why=why) if repeat else campaign.accept(why=why)
    print_proposal(proposal, as_json)


@app.command()
def reject(folder: options.Folder, why: options.Why = "") -> None:
    """Reject the newest proposal."""
    print(f"Rejected proposal {nextshot.Campaign.open(folder).reject(why=why).id}.")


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
        return print_json({"written": list(map(str, paths)), "warnings": warnings})
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    for path in paths:
        print(f"Wrote {path}")


@app.command()
def record(
    folder: options.Folder,
    shot: options.ShotArgument,
    onset: Annotated[float | None, Option(metavar="T", help="When the mode began, in s.")] = None,
    ending: Annotated[
        list[str] | None,
        Option(metavar="NAME[=T]", help="What began at --onset; or each that came, with its time."),
    ] = None,
    stable_until: Annotated[
        float | None, Option(metavar="T", help="It was stable to this time, in s.")
    ] = None,
    source: Annotated[
        str | None, Option("--from", metavar="SOURCE", help="A file or an mdsplus:// URL.")
    ] = None,
    fault: Annotated[str | None, Option(metavar="WHY", help="A hardware fault spoiled it.")] = None,
    not_fired: Annotated[str | None, Option(metavar="WHY", help="It never ran.")] = None,
    settings: options.Set = None,
    measured: options.Measured = None,
    trip: Annotated[
        float | None, Option(metavar="T", help="A gyrotron tripped at this time, in s.")
    ] = None,
    off_scenario: Annotated[
        str | None, Option(metavar="WHY", help="It departed from the reference shot.")
    ] = None,
    day: options.Day = None,
    proposal: Annotated[
        int | None,
        Option(metavar="ID", help="The proposal that it ran, or 0; by default, the accepted one."),
    ] = None,
    clear: Annotated[
        list[str] | None,
        Option(metavar="WHAT", help="With --correct, remove its trip or off-scenario."),
    ] = None,
    correct: Annotated[bool, Option("--correct", help="Amend an earlier record.")] = False,
    role: Annotated[
        str | None, Option(help="optimized, control, scan or reference; by default, as proposed.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Record how a shot went. Settings come from its traces, else --set, else the proposal."""
    campaign = nextshot.Campaign.open(folder)
    before = campaign.shots
    recorded = campaign.record(
        shot,
        parse_settings(settings),
        onset=onset,
        ending=_parse_endings(ending),
        stable_until=stable_until,
        fault=fault,
        not_fired=not_fired,
        source=source,
        measured=parse_settings(measured),
        trip=trip,
        off_scenario=off_scenario,
        day=day,
        proposal=proposal,
        clear=[name.replace("-", "_") for name in clear or ()],
        correct=correct,
        role=role,
    )
    if as_json:
        print_json(recorded.summary())
    else:
        print_record(campaign.device, recorded, before)


@app.command()
def withdraw(
    folder: options.Folder,
    shot: options.ShotArgument,
    why: Annotated[str, Option(help="For the logbook.")],
) -> None:
    """Take back a record that was made under the wrong number."""
    nextshot.Campaign.open(folder).withdraw(shot, why)
    print(f"Withdrew shot {shot}.")


@app.command()
def note(
    folder: options.Folder,
    text: Annotated[str, Argument(help="What to write down.")],
    shot: Annotated[int | None, Option(help="The shot that it is about.")] = None,
) -> None:
    """Add a note to the logbook."""
    nextshot.Campaign.open(folder).note(text, shot)
    print("Noted.")


@app.command()
def configure(
    folder: options.Folder,
    reference: options.Reference = None,
    maximize: options.Maximize = None,
    minimize: options.Minimize = None,
    chance: options.Chance = None,
    free: options.Free = None,
    require: options.Require = None,
    endings: options.Endings = None,
    no_goal: options.NoGoal = False,
    no_free: options.NoFree = None,
    no_require: options.NoRequire = False,
    max_step: options.Step = None,
    no_max_step: Annotated[
        list[str] | None, Option(metavar="NAME", help="Remove a control's largest step.")
    ] = None,
    heating_window: options.Window = None,
    horizon: options.Horizon = None,
    shots_per_day: Annotated[int | None, Option(help="Shots in a run day.")] = None,
    kernel: Annotated[str | None, Option(help=options.KERNEL_HELP)] = None,
    optimizer: Annotated[str | None, Option(metavar="NAME", help=options.OPTIMIZER_HELP)] = None,
    prior: options.Prior = None,
    time_zone: options.Zone = None,
    as_json: options.Json = False,
) -> None:
    """Change the reference shot or another option of `init`, keeping the log."""
    campaign = nextshot.Campaign.open(folder)
    with show_progress() as progress:
        campaign.configure(
            maximize=maximize,
            minimize=minimize,
            chance=chance,
            no_goal=no_goal,
            endings=endings or None,
            no_free=no_free or (),
            free=free or (),
            require=require or ([] if no_require else None),
            max_step={**dict.fromkeys(no_max_step or ()), **parse_settings(max_step)},
            shots_per_day=shots_per_day,
            reference=reference,
            heating_window=_parse_window(heating_window),
            horizon=horizon,
            kernel=kernel,
            optimizer=optimizer,
            prior=prior,
            time_zone=time_zone,
            progress=progress,
        )
    print_status(campaign, as_json)


@app.command()
def status(folder: options.Folder, as_json: options.Json = False) -> None:
    """Show a campaign's setup, its shots and the proposal on the table."""
    print_status(nextshot.Campaign.open(folder), as_json)


@app.command()
def logbook(
    folder: options.Folder,
    csv: Annotated[Path | None, Option(metavar="OUT", help="Write a CSV file instead.")] = None,
    as_json: options.Json = False,
) -> None:
    """List every proposal, decision, outcome, change and note, with who and when."""
    campaign = nextshot.Campaign.open(folder)
    if csv is not None:
        _write(csv, campaign.logbook_csv(), as_json)
    elif as_json:
        print_json([asdict(row) for row in campaign.logbook()])
    else:
        header = ["entry", "when (UTC)", "who", "kind", "shot", "text", "chance", "result"]
        rows = [
            (entry, when[:19].replace("T", " "), *what, chance and chance_text(chance), result)
            for entry, when, *what, chance, result in map(astuple, campaign.logbook())
        ]
        print_table(header, rows)


@app.command()
def recompute(
    folder: options.Folder,
    proposal: Annotated[int | None, Argument(help="Its entry; by default, the newest.")] = None,
    as_json: options.Json = False,
) -> None:
    """Work a past proposal out again from the log. Exits with 1 if it comes out differently."""
    campaign = nextshot.Campaign.open(folder)
    logged = campaign.get_proposal(proposal)
    again = campaign.recompute(logged)
    why = again.why_it_differs(logged)
    if as_json:
        versions = {"logged": logged.summary(), "recomputed": again.summary()}
        print_json({"matches": why is None, "why": why} | versions)
    else:
        for name, version in (("Logged:    ", logged), ("Recomputed:", again)):
            settings = settings_text(campaign.device, version.settings)
            print(f"{name} {settings}; chance of staying stable {version.forecast.p_stable:.2%}")
        print(f"They differ. {why}" if why else "They match.")
    if why:
        raise typer.Exit(1)


@app.command()
def report(
    folder: options.Folder,
    out: Annotated[Path, Argument(metavar="OUT", help="An HTML file, or a folder for one.")],
    as_json: options.Json = False,
) -> None:
    """Write the campaign up as one self-contained HTML page."""
    if out.suffix.lower() == ".pdf":
        raise InputError("The report is HTML. End its name with .html; a browser prints it as PDF.")
    campaign = nextshot.Campaign.open(folder)
    _write(out / "report.html" if out.is_dir() else out, campaign.report(), as_json)


def _write(out: Path, text: str, as_json: bool) -> None:
    require_not_campaigns(out)
    write_atomically(out, text)
    show({"written": str(out)}, f"Wrote {out}", as_json)


def _parse_endings(texts: list[str] | None) -> str | dict[str, float] | None:
    if not texts:
        return None
    return texts[0] if len(texts) == 1 and "=" not in texts[0] else parse_settings(texts)


def _parse_window(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    return parse_span(text, f"Can't read the window '{text}'. Write ON:OFF in s, as in 1.5:5.")
