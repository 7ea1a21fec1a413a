"""Output that the commands share. Results go to stdout and progress to stderr."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from nextshot.data_pipeline.progress import Progress

LONG_TABLE = 1000  # rows; Rich, which wraps cells, takes a second for so many
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def count(number: int, noun: str = "shot") -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """With each character spelled out that would move the cursor or instruct the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "") -> None:
    """Print a line that may hold what people or files said."""
    print(printable(text))


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def show(result: Any, text: str, as_json: bool) -> None:
    print_json(result) if as_json else say(text)


def print_table(header: Sequence[str], rows: Iterable[Iterable[Any]], title: str = "") -> None:
    """Print cells as plain text, with a dash for what is absent."""
    if title:
        say(title)
    cells = [[_cell(value) for value in row] for row in rows]
    if len(cells) > LONG_TABLE:
        widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
        for line in (header, ["-" * width for width in widths], *cells):
            print("   ".join(map(str.ljust, line, widths)).rstrip())
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for line in cells:
        table.add_row(*line)
    width = None if sys.stdout.isatty() else 240
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.5g}" if isinstance(value, float) else printable(str(value))


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A bar for each stage on a terminal; in a log, a line at each quarter."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    stages: dict[str, progress.TaskID] = {}
    quarters: set[tuple[str, int]] = set()
    with progress.Progress(
        console=console, disable=not console.is_terminal, redirect_stdout=False
    ) as bars:

        def report(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage)
            bars.update(stages[stage], completed=done, total=total)
            quarter = (stage, 4 * done // max(total, 1))
            if not console.is_terminal and quarter not in quarters:
                quarters.add(quarter)
                print(f"{stage}: {done}/{total}", file=sys.stderr, flush=True)

        yield report
