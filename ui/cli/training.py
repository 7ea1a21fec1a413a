"""The `train` command."""

from pathlib import Path
from typing import Annotated

import typer

from nextshot.ui.cli.common import (
    AcceleratorOption,
    JsonOption,
    ProcessesOption,
    SchedulerOption,
    SeedOption,
    print_json,
    show_progress,
)

app = typer.Typer()


@app.command()
def train(
    archive: Annotated[Path, typer.Argument(help="The archive to learn from.")],
    model: Annotated[Path, typer.Argument(help="The folder for the model and its card.")],
    until: Annotated[
        int | None, typer.Option(metavar="SHOT", help="Use no shot after this one.")
    ] = None,
    preset: Annotated[str, typer.Option(help="tiny, small, medium or published.")] = "small",
    accelerator: AcceleratorOption = "cpu",
    seed: SeedOption = 0,
    processes: ProcessesOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train the dynamics model and print its card. Repeat an interrupted run to resume it."""
    from nextshot.data_pipeline.parallel import Workers
    from nextshot.models.training import pipeline
    from nextshot.models.training.card import render_card

    with show_progress() as progress:
        trained = pipeline.train(
            archive,
            model,
            until=until,
            preset=preset,
            seed=seed,
            accelerator=accelerator,
            workers=Workers(processes, scheduler),
            progress=progress,
        )
    if as_json:
        print_json(trained.card)
    else:
        print(render_card(trained.card), end="")
