"""The `nextshot` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import io
import os
import sys
import warnings

import typer

from nextshot.data_pipeline.errors import NextshotError
from nextshot.ui.cli import (
    campaign,
    control_room,
    data,
    experiment,
    plans,
    shots,
    simulation,
    training,
)
from nextshot.ui.cli.common import printable
from nextshot.ui.cli.errors import Commands

app = typer.Typer(
    cls=Commands,
    help="Between-shot advice on avoiding tearing modes. It advises; it never drives the machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (simulation, data, shots, training, campaign, experiment, plans, control_room):
    app.add_typer(module.app)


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
