"""Commands that use the virtual tokamak or replay history."""

import textwrap
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer
from typer import Argument, Option

import nextshot
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.parallel import Workers
from nextshot.ui.cli import options
from nextshot.ui.cli.campaign_text import print_proposal, print_record
from nextshot.ui.cli.common import print_json, print_table, show_progress
from nextshot.ui.cli.options import load_model, require_output

app = typer.Typer()
DAYS = "Simulated days"


def _history(text: str, least: int | None = None) -> Any:
    return Option(min=least, help=text, rich_help_panel="History")


@app.command()
def simulate(
    archive: Annotated[Path, Argument(help="A new folder for the archive.")],
    shots: Annotated[
        int, Option(min=1, max=100_000, help="How many shots; 1 gives a reference alone.")
    ] = 1000,
    plant: Annotated[
        str,
        Option(
            help="virtual (DIII-D), torax, or drawn from the seed: drawn, contrary, rough, "
            "two-modes, disruptive or remembering."
        ),
    ] = "virtual",
    operators: Annotated[
        str, Option(help="random, habitual (in their aim) or reactive (to a hidden wall).")
    ] = "random",
    wrong_labels: Annotated[
        float, Option(min=0, max=1, help="The share of outcomes that are stated wrongly.")
    ] = 0.0,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Make an archive of simulated shots, by default on the virtual DIII-D."""
    from nextshot.sim.plants import archives, registry

    with show_progress() as progress:
        made = registry.simulate(
            archive,
            shots,
            plant=plant,
            seed=seed,
            operators=operators,
            wrong_labels=wrong_labels,
            progress=progress,
        )
    rows = archives.census(made)
    if as_json:
        return print_json(
            {"archive": str(archive), "shots": shots, "simulated": True, "scenarios": rows}
        )
    print_table(
        ["scenario", "shots", "stable", "latest shot"],
        [[r["scenario"], r["shots"], f"{r['stable_rate']:.0%}", r["latest_shot"]] for r in rows],
        f"Wrote {shots} simulated shots to {archive}.",
    )


@app.command()
def replay(
    archive: Annotated[Path, Argument(help="The archive of past shots, or a table of them.")],
    model: Annotated[
        Path | None, Option(help="A trained model. Without one, only GPs are compared.")
    ] = None,
    prior: options.Prior = None,
    device: Annotated[
        str | None, Option(metavar="FILE", help="A table's; by default the model's.")
    ] = None,
    optimizer: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Built in, or package.module:factory. Repeatable."),
    ] = None,
    out: Annotated[Path, Option(help="Folder for the report, plot and JSON.")] = Path("replay"),
    rounds: Annotated[
        int | None,
        Option(min=1, help="Shots a run; by default a quarter of the pool, or 8 a day."),
    ] = None,
    seeds: Annotated[int | None, _history("Runs of each optimizer; 10 by default.", 1)] = None,
    until: Annotated[
        int | None, _history("Know shots up to this one, and replay the rest.")
    ] = None,
    reference: Annotated[int | None, _history("Replay this shot's scenario.")] = None,
    history: Annotated[
        list[int] | None, _history("The GPs start from only this many shots. Repeatable.", 0)
    ] = None,
    days: Annotated[
        int | None,
        Option(min=1, help="Run this many days of each kind instead.", rich_help_panel=DAYS),
    ] = None,
    kind: Annotated[
        list[str] | None,
        Option(
            help="familiar, rare, changed, overnight, midday, inherited or consecutive. "
            "Repeatable.",
            rich_help_panel=DAYS,
        ),
    ] = None,
    outcomes_only: Annotated[
        bool, Option("--outcomes-only", help="Hide each shot's traces.", rich_help_panel=DAYS)
    ] = False,
    plant: Annotated[
        str | None,
        Option(metavar="NAME", help="Your own machine, as package.module:factory."),
    ] = None,
    kernel: Annotated[
        list[str] | None, Option(help="The GPs' kernel; matern52 by default. Repeatable.")
    ] = None,
    accelerator: options.Accelerator = "cpu",
    seed: options.Seed = 0,
    processes: options.Processes = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Compare optimizers on logged shots, or on closed-loop days of a simulated machine."""
    if days is None and (kind or outcomes_only):
        raise InputError("--kind and --outcomes-only are for simulated days. Add --days N.")
    if days is not None and (history or (seeds, until, reference) != (None, None, None)):
        raise InputError(
            "--seeds, --until, --reference and --history are for history. Leave out --days."
        )
    from nextshot.sim.days import SHOTS_PER_DAY

    own: dict[str, Any] = {"rounds": rounds, "seeds": seeds or 10, "history": history or ()}
    own |= {"until": until, "reference": reference}
    if days is not None:
        shots = rounds or SHOTS_PER_DAY
        own = {"days": days, "kinds": kind or (), "shots": shots, "traces": not outcomes_only}
    with show_progress() as progress:
        result = nextshot.replay(
            archive,
            load_model(model, accelerator),
            optimizer or (),
            **own,
            prior=prior,
            device=device,
            seed=seed,
            kernel=kernel or "matern52",
            plant=plant,
            workers=Workers(processes, scheduler),
            scratch=out,
            progress=progress,
        )
    files = {name: str(path) for name, path in result.save(out).items()}
    if as_json:
        return print_json(result.summary() | {"files": files})
    _print_replay(result)
    print(f"\nThe report is {files['report']}, the plot {files['plot']}, the data {files['json']}.")
    print(f"For a paper, the plot is also {files['svg']}, with its points in {files['csv']}.")


@app.command()
def fire(
    folder: Annotated[Path, Argument(metavar="CAMPAIGN", help="One on simulated shots.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the shot here, and record nothing.")
    ] = None,
) -> None:
    """For practice: accept the newest proposal, fire it on the virtual tokamak and record it."""
    from nextshot.data_pipeline.archive.block_file import write_block
    from nextshot.sim.practice import fire_practice_shot

    require_output(out)
    campaign = nextshot.Campaign.open(folder)
    shot = fire_practice_shot(campaign)  # first, since it refuses a campaign on a real machine
    proposal = campaign.accept()
    if out is None:
        record = campaign.record(shot.info.shot, source=shot, day=proposal.day)
        print_record(campaign.device, record, [])
    else:
        write_block(out, campaign.device, [shot])
        print(f"Wrote simulated shot {shot.info.shot} to {out}")


@app.command()
def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to work.")] = Path("demo"),
    quick: Annotated[
        bool, Option("--quick", help="A small archive and a tiny model, as a smoke test.")
    ] = False,
    processes: options.Processes = None,
) -> None:
    """Simulate an archive, train, run eight-shot days and a replay, and propose the next shot."""
    from nextshot.sim.demo import run_demo

    with show_progress() as progress:
        result = run_demo(folder, quick=quick, workers=Workers(processes), progress=progress)
    print_table(
        ["chosen by", "stable shots", "on each day", "mean true chance"],
        [
            [
                name,
                f"{sum(day.stable for day in days)} of {sum(len(day.chances) for day in days)}",
                " ".join(str(day.stable) for day in days),
                f"{fmean(fmean(day.chances) for day in days):.0%}",
            ]
            for name, days in result.days.items()
        ],
        "Simulated days, which differ only by luck. The archive's operators aimed by habit,\n"
        "and today the ECH lands a little off target.",
    )
    names = list(result.campaign.device.settings)
    print_table(
        ["shot", *names, "forecast", "true chance", "outcome"],
        [
            [
                shot.shot,
                *(f"{shot.settings[n]:.3g}" if n in shot.settings else None for n in names),
                None if shot.p_stable is None else f"{shot.p_stable:.0%} stable",
                f"{chance:.0%}",
                shot.outcome if shot.onset is None else f"tore at {shot.onset:.2f} s",
            ]
            for shot, chance in zip(result.campaign.shots, result.true_chances, strict=True)
        ],
        "\nThe median of nextshot's days, by its stable shots",
    )
    print("\nA replay of the archive's last shots")
    _print_replay(result.replay)
    print()
    print_proposal(result.proposal)
    print()
    for name, path in result.files.items():
        print(f"{name}: {path}")
    print(f"Carry on with: nextshot dashboard {result.campaign.folder}")


def _print_replay(result: "nextshot.Replay") -> None:
    from nextshot.sim.tables import tables

    print(textwrap.fill(result.description, 100))
    for table in tables(result.runs):
        print_table(table.header, table.rows, f"\n{table.title}")
