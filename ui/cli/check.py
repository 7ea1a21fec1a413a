"""The `check` command."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer
from typer import Argument, Option

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import require_not_campaigns, write_atomically
from nextshot.ui.cli.common import (
    JsonOption,
    ProcessesOption,
    SeedOption,
    count,
    print_json,
    printable,
    say,
    show_progress,
)

if TYPE_CHECKING:
    from nextshot.models.support.verdicts import Support

app = typer.Typer()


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
    seed: SeedOption = 0,
    processes: ProcessesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what an archive supports, how its forecasts would have done, and what labels to doubt."""
    out = out or (None if as_json else Path("check.html"))
    for path, suffixes in ((out, (".html", ".htm")), (doubts, (".csv",))):
        if path is not None:
            require_not_campaigns(path)
            if path.suffix.lower() not in suffixes:
                raise InputError(f"Can't write {path}. End its name with {suffixes[0]}.")
    if doubts is not None and doubts.exists():
        raise InputError(f"{doubts} exists, and may hold your corrections. Name a new file.")
    from nextshot.control.studies.check import result
    from nextshot.data_pipeline.parallel import Workers

    workers = Workers(processes)
    with show_progress() as progress:
        checked = result.check(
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


def print_verdicts(controls: Mapping[str, "Support"], file: TextIO) -> None:
    print("\nWhat the archive supports", file=file)
    for name, support in controls.items():
        scan = f"\n    To find out: {support.command(name)}" * bool(support.scan)
        print(printable(f"  {name}: {support.verdict}. {support.why}{scan}"), file=file)
