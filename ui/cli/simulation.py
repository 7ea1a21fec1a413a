"""Commands that use the virtual tokamak or replay history."""

from pathlib import Path
from typing import Annotated

import typer

from nextshot.ui.cli.common import JsonOption, SeedOption, print_json, print_table, show_progress

app = typer.Typer()


@app.command()
def simulate(
    archive: Annotated[Path, typer.Argument(help="A new folder for the archive.")],
    shots: Annotated[int, typer.Option(min=1, max=100_000, help="How many shots.")] = 1000,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Make an archive of simulated shots on the virtual DIII-D."""
    from nextshot.sim.tokamak import history

    with show_progress() as progress:
        made = history.simulate(archive, shots, seed=seed, progress=progress)
    rows = history.census(made)
    if as_json:
        print_json({"archive": str(archive), "shots": shots, "simulated": True, "scenarios": rows})
        return
    print_table(
        ["scenario", "shots", "stable", "latest shot"],
        [[r["scenario"], r["shots"], f"{r['stable_rate']:.0%}", r["latest_shot"]] for r in rows],
        f"Wrote {shots} simulated shots to {archive}.",
    )
