"""Closed-loop days on every kind of plant: nextshot against its baselines, peers and ablations.

    python benchmarks/days.py --plants habitual --optimizers textbook ablations --redo nextshot
    python benchmarks/days.py --seeds final --plants randomised --kinds changed --days 3

It prints Markdown. Archives, models and each day's result are kept under benchmarks/runs/, so a run
resumes. They don't notice changes of code: use --redo, --rebuild or --retrain.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ablations import ABLATIONS, censored_gp
from grounds import CACHE, SEEDS, Site, sites
from peers import PEERS
from pydantic import TypeAdapter
from release import Release

from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER as OURS
from nextshot.control.optimizers.registry import NEEDS_MODEL, Factory, find_optimizer
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.parallel import Workers
from nextshot.data_pipeline.progress import Progress
from nextshot.sim.days import SHOTS_PER_DAY, Match, play
from nextshot.sim.plant import Trial
from nextshot.sim.plants.registry import find_plant
from nextshot.sim.runs import Run
from nextshot.sim.schedules import KINDS, schedules
from nextshot.sim.scoring import (
    against_truth,
    gap_closed,
    gaps,
    grouped,
    lead_in_gap,
    over_days,
    regrets,
)
from nextshot.sim.tables import Table, worded
from nextshot.ui.cli.common import show_progress

GROUPS = {
    "baselines": ["textbook", "plain", "gp-constant", "dynamics"],
    "ablations": list(ABLATIONS),
}
ON_Q2 = 0.02  # rho, from the place that matters
RUNS = TypeAdapter(list[Run])


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--seeds", choices=SEEDS, default="dev")
    add("--plants", nargs="+", help="kinds of archive or plant, or archives such as drawn-3")
    add("--dozens", type=int, default=1, help="of archives of each kind")
    add("--optimizers", nargs="*", default=["textbook"], help="names, baselines or ablations")
    add("--release", type=Path, help="an earlier release's python, which plays as 'release'")
    add("--kinds", nargs="+", choices=KINDS, default=["familiar"])
    add("--days", type=int, default=7, help="of each kind that has a change, on each archive")
    add("--unchanged-days", type=int, default=2, help="of each other kind")
    add("--rival-days", type=int, help="fewer for rivals, who still meet each 'other' change")
    add("--rival-kinds", nargs="+", choices=KINDS, help="likewise")
    add("--redo", nargs="+", default=[], help="forget these optimizers' results first")
    add("--rebuild", action="store_true", help="forget the campaigns' scenarios first")
    add("--retrain", action="store_true", help="forget the models too")
    add("--by-archive", action="store_true", help="a row for each archive")
    add("--cache", type=Path, default=CACHE)
    add("--processes", type=int)
    add("--scheduler")
    args = parser.parse_args()
    args.optimizers = [*args.optimizers, *["release"] * bool(args.release)]
    return args


def expanded(words: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name for word in words for name in GROUPS.get(word, [word])))


def factory(name: str, site: Site, release: Path) -> Factory:
    if name == "release":
        return partial(Release, release, site.folder.resolve())
    if name in PEERS:
        return partial(PEERS[name], site.folder.resolve() / "archive")
    return {**ABLATIONS, "censored-gp": censored_gp}.get(name) or find_optimizer(
        name, has_model=True
    )


def played(site: Site, args: argparse.Namespace, progress: Progress) -> Iterator[Run]:
    """Every run on one archive, playing only those that aren't on disk."""
    for name in expanded(args.redo):
        site.forget(f"runs/{name}")
    if args.rebuild or args.retrain:
        site.forget("campaigns")
    if args.retrain:
        site.forget("model")
    planned = [
        each
        for kind in args.kinds
        for each in schedules(kind, args.days, SHOTS_PER_DAY, site.seed)
        if each.trial.change_at is not None or each.trial.index < args.unchanged_days
    ]
    archive = site.archive(progress)
    plant = find_plant(archive)

    def is_contested(trial: Trial) -> bool:
        early = trial.index < (args.rival_days or args.days)
        wanted = trial.kind in (args.rival_kinds or args.kinds)
        return wanted and (early or plant(archive, trial).experiment.group == "other")

    paths = {
        (name, each): site.folder / "runs" / name / f"{each.trial.kind}-{each.trial.index}.json"
        for name in expanded([OURS, *args.optimizers])
        for each in planned
        if name == OURS or is_contested(each.trial)
    }
    if site.kind == "reference":  # it has no model
        paths = {key: path for key, path in paths.items() if key[0] not in NEEDS_MODEL}
    if missing := [key for key, path in paths.items() if not path.exists()]:
        workers = Workers(args.processes, args.scheduler)
        needed = list(dict.fromkeys(each for _, each in missing))
        ready = site.ground(workers, progress).fixtures(needed, workers, progress)
        fixtures = dict(zip(needed, ready, strict=True))
        # No baseline or peer reads traces, so they are spared the time.
        tracing = OURS, "release", *ABLATIONS
        matches = [
            Match(name, factory(name, site, args.release), fixtures[each], name in tracing)
            for name, each in missing
        ]
        for done, runs in enumerate(workers.map(play, matches)):
            write_atomically(paths[missing[done]], RUNS.dump_json(runs))
            progress(f"Days on {site.name}", done + 1, len(matches))
    for path in paths.values():
        for run in RUNS.validate_json(path.read_bytes()):
            yield run.model_copy(update={"archive": site.name})


def cases(runs: Sequence[Run], chosen: Sequence[Site], by_archive: bool) -> dict[str, list[Run]]:
    """Runs by their kind of day and archive; and those on which the textbook is right."""
    found: dict[str, list[Run]] = {}
    named = {site.name: site for site in chosen}
    for run in runs:
        site, day = named[run.archive], ", ".join(filter(None, [run.kind, run.group]))
        found.setdefault(
            f"{day}: {site.name if by_archive else site.kind or site.plant}", []
        ).append(run)
        if site.off_q2 is not None and site.off_q2 <= ON_Q2 and run.group is None:
            found.setdefault(f"{day}: where the textbook is right", []).append(run)
    return dict(sorted(found.items()))


def closed(runs: Sequence[Run]) -> str:
    worst = min(gap_closed(own).mean for own in grouped(runs, "archive").values())
    return f"{worded(gap_closed(runs))}; {100 * worst:z.0f}"


def scores(groups: dict[str, list[Run]], rivals: Sequence[str]) -> Table:
    """Our gap closed, and for each rival its own and our lead on the days that both played."""
    rows = []
    for case, own in groups.items():
        by_name = grouped(own, "optimizer")
        ours = by_name[OURS]
        cells = [
            f"{closed(days)}; {worded(lead_in_gap(ours, days))}"
            if (days := by_name.get(name))
            else "-"
            for name in rivals
        ]
        rows.append(
            [case, str(len(grouped(ours, "archive"))), str(len(ours)), closed(ours), *cells]
        )
    header = [
        "case",
        "archives",
        "days",
        f"{OURS}; worst",
        *(f"{n}; worst; our lead" for n in rivals),
    ]
    return Table("Gap closed (%)", header, rows)


def honesty(groups: dict[str, list[Run]]) -> Table:
    rows = []
    for case, own in groups.items():
        ours = grouped(own, "optimizer")[OURS]
        alarms = over_days(ours, [any(turn.reported_change for turn in run.turns) for run in ours])
        gain = over_days(ours, regrets(ours)[:, 0] - regrets(ours)[:, -1], gaps(ours))
        rows.append([case, *map(worded, [*against_truth(ours).values(), alarms, gain])])
    header = ["case", "error (points)", "bias (points)", "truth in the 80% interval (%)"]
    header += ["days that report a change (%)", "last shot less first (% of the gap)"]
    return Table("Stated chances against the true ones, and learning", header, rows)


def main() -> None:
    args = arguments()
    with show_progress() as progress:
        chosen = sites(args.seeds, args.plants, args.cache, args.dozens)
        runs = [run for site in chosen for run in played(site, args, progress)]
    groups = cases(runs, chosen, args.by_archive)
    print(f"Simulated days, {args.seeds} seeds. The 95% intervals resample archives and days.")
    for table in (scores(groups, expanded(args.optimizers)), honesty(groups)):
        print(f"\n{table.markdown()}")


if __name__ == "__main__":
    main()
