"""Commands that learn from an archive."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import nextshot
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.parallel import Workers
from nextshot.ui.cli import options
from nextshot.ui.cli.campaign_text import print_verdicts
from nextshot.ui.cli.common import count, print_json, printable, say, show, show_progress
from nextshot.ui.cli.options import require_output

app = typer.Typer()


@app.command()
def train(
    archive: Annotated[Path, Argument(help="The archive to learn from.")],
    model: Annotated[Path, Argument(help="The folder for the model and its card.")],
    until: Annotated[int | None, Option(metavar="SHOT", help="Use no shot after this one.")] = None,
    preset: Annotated[str, Option(help="tiny, small, medium or published.")] = "small",
    accelerator: options.Accelerator = "cpu",
    seed: options.Seed = 0,
    processes: options.Processes = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Train the dynamics model and print its card. Repeat an interrupted run to resume it."""
    from nextshot.models.training.card import render_card

    with show_progress() as progress:
        trained = nextshot.train(
            archive,
            model,
            until=until,
            preset=preset,
            seed=seed,
            accelerator=accelerator,
            workers=Workers(processes, scheduler),
            progress=progress,
        )
    show(trained.card, render_card(trained.card).rstrip(), as_json)


@app.command()
def check(
    archive: Annotated[Path, Argument(help="Past shots, from `ingest` or `simulate`.")],
    model: Annotated[Path | None, Option(help="From `train`. Without it, the GP alone.")] = None,
    reference: Annotated[int | None, Option(metavar="SHOT", help="Only its scenario.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The page; check.html, unless --json is given.")
    ] = None,
    doubts: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the doubtful labels, as CSV.")
    ] = None,
    walk: Annotated[bool, Option(help="Forecast past days, which takes minutes.")] = True,
    seed: options.Seed = 0,
    processes: options.Processes = None,
    as_json: options.Json = False,
) -> None:
    """Say what an archive supports, how its forecasts would have done, and what labels to doubt."""
    out = out or (None if as_json else Path("check.html"))
    require_output(out, ".html", ".htm")
    require_output(doubts, ".csv")
    if doubts is not None and doubts.exists():
        raise InputError(f"{doubts} exists, and may hold your corrections. Name a new file.")
    workers = Workers(processes)
    with show_progress() as progress:
        checked = nextshot.check(
            archive, model, reference, walk=walk, seed=seed, workers=workers, progress=progress
        )
    if as_json:
        print_json(checked.summary())
    else:
        simulated = " (simulated)" * checked.archive.simulated
        say(f"{count(len(checked.infos))} of {checked.archive.device.name}{simulated}")
        print_verdicts(checked.controls, sys.stdout)
        say("\n  ".join(["\nWalk forward", *checked.sentences()]))
        say(f"\n{count(len(checked.doubts), 'label')} in doubt.")
    for path, content in ((out, checked.page), (doubts, checked.labels)):
        if path is not None:
            write_atomically(path, content())
            print(printable(f"Wrote {path}"), file=sys.stderr if as_json else sys.stdout)
