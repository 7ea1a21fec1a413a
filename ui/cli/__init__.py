"""The `nextshot` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import nextshot
from nextshot.data_pipeline.errors import NextshotError
from nextshot.ui.cli import campaign, control_room, data, experiment, simulation, training
from nextshot.ui.cli.common import printable
from nextshot.ui.cli.options import word

TASKS = {
    "Each shot": "propose accept reject record explain export note status dashboard",
    "During a day": "gyrotron limit queue scan tell withdraw predict highest advise",
    "Before and after a day": "init plan configure update report logbook recompute serve",
    "Your data and model": "ingest device doctor shots train check compress",
    "Practice and research": "demo simulate fire replay",
}


class _Commands(TyperGroup):
    """Help lists the commands by task, and any refusal speaks of flags and commands."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except NextshotError as error:
            error.args = (error.worded(word),)
            raise

    def format_help(self, ctx: Any, formatter: Any) -> None:
        panels = {name: task for task, names in TASKS.items() for name in names.split()}
        self.commands = {name: self.commands[name] for name in panels} | dict(self.commands)
        for name, task in panels.items():
            vars(self.commands[name])["rich_help_panel"] = task
        super().format_help(ctx, formatter)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nextshot {nextshot.__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=_Commands,
    epilog="New here? `nextshot demo` shows simulated days.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (simulation, data, training, campaign, experiment, control_room):
    app.add_typer(module.app)


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Between-shot advice on avoiding tearing modes. It advises; it never drives the machine."""


def main() -> None:
    """Run a command. Bad input, or a file that can't be used, exits with 2 and no traceback.

    A log that is locked exits with 75, which tells a supervisor to try again.
    """
    # Imports make a million objects that live to the end, and scanning them costs a tenth of a run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has every letter
    try:
        app(prog_name="nextshot")
    except (NextshotError, OSError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(os.EX_TEMPFAIL if getattr(error, "temporary", False) else 2)
