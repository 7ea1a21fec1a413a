"""Commands that bring shots in, show them, rank them as references and pack them."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import nextshot
from nextshot.control.wording import shots_text
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.parallel import Workers
from nextshot.ui.cli import options
from nextshot.ui.cli.common import count, print_json, print_table, show, show_progress
from nextshot.ui.cli.options import load_model, parse_limits, parse_settings

if TYPE_CHECKING:
    from nextshot.control.studies.references import Candidate
    from nextshot.data_pipeline.device import Device
    from nextshot.data_pipeline.shot import Shot

app = typer.Typer()

DeviceOption = Annotated[
    Path | None, Option("--device", metavar="FILE", help="The tokamak, if not DIII-D.")
]
TimeoutOption = Annotated[
    float, Option(min=0.01, max=3600, help="Seconds to wait for each reply of a server.")
]
SHOWN_REFERENCES = 10


@app.command()
def ingest(
    archive: Annotated[Path, Argument(help="The archive's folder; made if need be.")],
    sources: Annotated[
        list[str] | None,
        Argument(
            help="CSV, xlsx, Parquet, HDF5, netCDF, IMAS, folders, campaigns, or mdsplus://HOST."
        ),
    ] = None,
    device: DeviceOption = None,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="Your onsets, intervals or settings, which win."),
    ] = None,
    shots: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Only these: 199590-199610,199650, or a file of them."),
    ] = None,
    refresh: Annotated[
        bool, Option("--refresh", help="Ask the server again for shots stored in full.")
    ] = False,
    undo_labels: Annotated[
        bool, Option("--undo-labels", help="Take back the latest relabelling.")
    ] = False,
    timeout: TimeoutOption = 60,
    processes: options.Processes = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Add shots to an archive, from files or an MDSplus server."""
    from nextshot.data_pipeline.device import load_device
    from nextshot.data_pipeline.ingest.shot_lists import parse_shots

    if undo_labels:
        if sources or labels or shots or device:
            raise InputError("--undo-labels takes only the archive. Leave out the rest.")
        undone = nextshot.undo_labels(archive)
        return print_json({"relabelled": undone}) if as_json else _print_relabelled(undone)
    with show_progress() as progress:
        report = nextshot.ingest(
            archive,
            sources or [],
            device=None if device is None else load_device(device),
            labels=labels,
            shots=parse_shots(shots) if shots else None,
            refresh=refresh,
            timeout=timeout,
            workers=Workers(processes, scheduler),
            progress=progress,
        )
    reads_shots = sources or labels
    if as_json:
        print_json(report.summary())
    elif reads_shots:
        _print_report(report.summary(), report.device)
    else:
        print(f"{archive} has the sources and hardware of {device}. New campaigns will use them.")
    if reads_shots and not report.kept:
        hint = " If these are not DIII-D's shots, give --device; `device --from FILE` drafts one."
        by_default = device is None and not archive.exists()
        raise InputError(f"No shot could be used. {report.first_trouble}{hint * by_default}")


def _print_report(report: dict[str, Any], device: "Device") -> None:
    for source in _together(report["sources"]):
        print(f"{source['source']}: {source['layout']}, {count(source['shots'])}")
        for note in source["notes"]:
            print(f"  {note}")
    for note in report["notes"]:
        print(note)
    changes = ", ".join(f"{report[kind]} {kind}" for kind in ("added", "updated", "unchanged"))
    names = {key: ending.name for key, ending in device.endings.items()}
    told = {key: n for key, n in report["endings"].items() if n or key not in device.other_endings}
    print(f"\nKept {count(report['kept'])} of {device.name} in {report['archive']}: {changes}.")
    print(f"Outcomes: {', '.join(f'{n} {names.get(key, key)}' for key, n in told.items())}.")
    if report["relabelled"]:
        print("\nRelabelled, which `nextshot ingest ARCHIVE --undo-labels` takes back:")
        _print_relabelled(report["relabelled"])
    if report["skipped"]:
        print(f"\nSkipped {count(len(report['skipped']))}:")
        _print_skipped(report["skipped"])
    if report["flags"]:
        print("\nFlags:")
        for flag in report["flags"]:
            listed = ", ".join(map(str, flag["shots"][:4])) + (", ..." * (len(flag["shots"]) > 4))
            print(f"  {flag['flag']} ({count(len(flag['shots']))}: {listed})")
    present = {name: cover for name, cover in report["coverage"].items() if cover["shots"]}
    if present:
        print()
        rows = [(name, cover["shots"], f"{cover['filled']:.0%}") for name, cover in present.items()]
        print_table(["signal", "shots", "time covered"], rows)
    if absent := [name for name in report["coverage"] if name not in present]:
        print(f"In no shot: {', '.join(absent)}")


def _print_relabelled(rows: list[dict[str, Any]]) -> None:
    print_table(["shot", "old", "new"], (row.values() for row in rows))


def _together(sources: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Many files of which the same is to be said, as with a file for each shot, are told once."""
    alike: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for source in sources:
        alike.setdefault((source["layout"], *source["notes"]), []).append(source)
    told: list[dict[str, Any]] = []
    for group in alike.values():
        name = f"{group[0]['source']} and {len(group) - 1} more files"
        whole = group[0] | {"source": name, "shots": sum(source["shots"] for source in group)}
        told += [whole] if len(group) > 3 else group
    return told


def _print_skipped(skipped: list[dict[str, Any]]) -> None:
    """Reasons that differ only in their numbers are told once, with all of their shots."""
    alike: dict[str, list[dict[str, Any]]] = {}
    for one in skipped:
        alike.setdefault(re.sub(r"-?\b\d[\d.]*(e[-+]\d+)?", "", one["why"]), []).append(one)
    for first, *others in alike.values():
        print(f"  {first['shot']}: {first['why']}")
        if others:
            listed = shots_text(one["shot"] for one in others)
            print(textwrap.indent(textwrap.fill(f"likewise {listed}", 96), "    "))


@app.command()
def doctor(
    url: Annotated[str, Argument(help="mdsplus://HOST[:PORT]")],
    shot: Annotated[int, Option(help="A good past shot, with ECH.")],
    device: DeviceOption = None,
    timeout: TimeoutOption = 60,
    as_json: options.Json = False,
) -> None:
    """Check every MDSplus node and unit on one shot. Exits with 1 on a wrong unit or time."""
    from nextshot.data_pipeline.device import load_device
    from nextshot.data_pipeline.sources.mdsplus.doctor import check_server

    checks = check_server(url, load_device(device), shot, timeout)
    good = sum(check.status == "ok" for check in checks)
    if as_json:
        print_json([asdict(check) for check in checks])
    else:
        header = ["quantity", "status", "node", "server's unit", "detail"]
        print_table(header, map(astuple, checks))
        print(f"\n{good} of {len(checks)} are fine. `nextshot device` prints the nodes to edit.")
    if not good or any(check.status.startswith("wrong") for check in checks):
        raise typer.Exit(1)


@app.command()
def device(
    source: Annotated[
        list[Path] | None, Argument(help="A device file or an archive; DIII-D by default.")
    ] = None,
    drafted: Annotated[
        list[Path] | None,
        Option("--from", metavar="FILE...", help="Draft one from your logbook and traces."),
    ] = None,
) -> None:
    """Print a device file: a draft for your machine, or one that exists, checked and in full."""
    import tomli_w

    from nextshot.data_pipeline.device import load_device
    from nextshot.data_pipeline.device.file import built_in_text

    if drafted:
        print(nextshot.draft_device([*drafted, *(source or ())]), end="")
    elif not source:
        print(built_in_text(), end="")
    elif source[1:]:
        raise InputError("Name one device file. To draft one from your files, put --from first.")
    else:
        (path,) = source
        described = nextshot.Archive.open(path).device if path.is_dir() else load_device(path)
        print(tomli_w.dumps(described.model_dump(mode="json", exclude_none=True)), end="")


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
