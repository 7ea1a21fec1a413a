"""Commands that show an archive's shots, rank them as references, and pack them."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import nextshot
from nextshot.data_pipeline.errors import InputError
from nextshot.ui.cli import options
from nextshot.ui.cli.common import print_json, print_table, show
from nextshot.ui.cli.options import load_model, parse_limits, parse_settings

if TYPE_CHECKING:
    from nextshot.control.studies.references import Candidate
    from nextshot.data_pipeline.device import Device
    from nextshot.data_pipeline.shot import Shot

app = typer.Typer()
SHOWN_REFERENCES = 10


@app.command()
def shots(
    folder: Annotated[Path, Argument(help="An archive or a campaign.")],
    dates: Annotated[
        str | None, Option(metavar="FIRST:LAST", help="Only these run days. An end may be empty.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="NAME=LOW:HIGH", help="Only these, as in ip=0.9:1.1. Repeatable."),
    ] = None,
    outcome: Annotated[
        str | None, Option(help="Only stable, event, unresolved, or an ending.")
    ] = None,
    like: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Rank references for this scenario. Repeatable."),
    ] = None,
    model: Annotated[
        Path | None, Option(help="With --like, rank by how well this model knows them.")
    ] = None,
    plot: Annotated[
        int | None, Option(metavar="SHOT", help="Draw this shot with its label instead.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to draw; shot-SHOT.png by default.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the shots of an archive or a campaign, or rank an archive's as references."""
    from nextshot.data_pipeline.archive.listing import scenario_signals, select

    if out is not None and plot is None:
        raise InputError("--out is where --plot draws. Add --plot SHOT, or save the list with >.")
    if model is not None and not like:
        raise InputError("--model is for ranking references. Add --like NAME=VALUE.")
    device, rows, traces = _open_shots(folder)
    rows = select(device, rows, dates=dates, where=parse_limits(where), outcome=outcome)
    title = "Simulated shots" if any(row["simulated"] for row in rows) else ""
    names = list(dict.fromkeys([*scenario_signals(device), *device.settings]))
    if plot is not None:
        from nextshot.data_pipeline.archive.shot_plot import plot_shot

        if (shot := traces(plot)) is None:
            raise InputError(f"{folder} has no traces of shot {plot}. Record it with --from.")
        out = out or Path(f"shot-{plot}.png")
        plot_shot(device, shot, out)
        show({"plot": str(out)}, str(out), as_json)
    elif like:
        archive, among = nextshot.Archive.open(folder), {row["shot"] for row in rows}
        wanted = parse_settings(like)
        ranked = nextshot.rank_references(archive, wanted, load_model(model, "cpu"), among)
        if as_json:
            print_json([asdict(each) | {"simulated": bool(title)} for each in ranked])
        else:
            _print_ranking(ranked[:SHOWN_REFERENCES], names, title)
    elif as_json:
        print_json(rows)
    else:
        role = ["role"] if any(row.get("role", "optimized") != "optimized" for row in rows) else []
        known = [n for n in names if n in device.settings or any(r[n] is not None for r in rows)]
        optional = [f"{key}_onset" for key in device.other_endings]
        optional += [f"measured_{name}" for name in device.quantities]
        given = [name for name in optional if any(row.get(name) is not None for row in rows)]
        header = ["shot", "day", *role, *known, "onset", "stable_until", "outcome", *given, "flags"]
        shown = (row | {"outcome": row.get("ending") or row["outcome"]} for row in rows)
        print_table(header, ([row.get(name) for name in header] for row in shown), title)


def _print_ranking(ranked: list["Candidate"], names: list[str], title: str) -> None:
    if not ranked:
        print("No shot has an outcome and each of those values. Loosen the filters.")
        return
    header = ["shot", "day", *names, "similar", "onsets", "lasted", "model's error", "score"]
    rows = (
        [
            each.shot,
            each.day,
            *(f"{each.values[name]:.3g}" if name in each.values else None for name in names),
            each.similar,
            each.onsets,
            f"{each.lasted:.0%}",
            None if each.error is None else f"{each.error:.2f}",
            f"{each.score:.2f}",
        ]
        for each in ranked
    )
    print_table(header, rows, title)


def _open_shots(
    folder: Path,
) -> tuple["Device", list[dict[str, Any]], Callable[[int], "Shot | None"]]:
    """A folder's device, its shots as rows, and a function that gives a shot's traces."""
    from nextshot.control.log.folder import LOG
    from nextshot.data_pipeline.archive.listing import archive_row, flat_row

    if not (folder / LOG).exists():
        archive = nextshot.Archive.open(folder)
        rows = [archive_row(archive.device, info) for info in archive.infos]
        return archive.device, rows, archive.shot
    campaign, rows = nextshot.Campaign.open(folder), []
    device, simulated = campaign.device, campaign.simulated
    for record in campaign.shots:
        traces = campaign.traces(record.shot)
        about = {"simulated": simulated, "scenario": traces.info.scenario if traces else {}}
        rows.append(flat_row(device, record.summary() | about))
    return device, rows, campaign.traces


@app.command()
def compress(archive: Annotated[Path, Argument(help="The archive's folder.")]) -> None:
    """Pack an archive losslessly into about half the space. It is then slower to read."""
    opened = nextshot.Archive.open(archive)
    before = opened.size
    opened.compress()
    print(f"{archive} takes {opened.size / 1e6:.1f} MB, where it took {before / 1e6:.1f} MB.")
