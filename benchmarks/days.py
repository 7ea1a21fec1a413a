"""Closed-loop days on every kind of plant: nextshot against its baselines, peers and ablations.

    python benchmarks/days.py --plants drawn --optimizers dynamics --redo nextshot
    python benchmarks/days.py --seeds confirm --optimizers baselines xopt --rival-days 2

It prints Markdown. Archives, models and each day's result are kept under benchmarks/runs/, so a run
resumes. They don't notice changes of code: use --redo, --rebuild or --retrain.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ablations import ABLATIONS
from grounds import CACHE, SEEDS, Site, sites
from peers import PEERS
from pydantic import TypeAdapter

from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER as OURS
from nextshot.control.optimizers.registry import Factory, find_optimizer
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.parallel import Workers
from nextshot.data_pipeline.progress import Progress
from nextshot.sim.days import SHOTS_PER_DAY
from nextshot.sim.match import Match, play
from nextshot.sim.plant import Trial
from nextshot.sim.plants.registry import find_plant
from nextshot.sim.runs import Run
from nextshot.sim.schedules import KINDS, schedules
from nextshot.sim.scoring import against_truth, gap_closed, gaps, grouped, lead_in_gap, regrets
from nextshot.sim.tables import Table, worded
from nextshot.ui.cli.common import show_progress

GROUPS = {"baselines": ["plain", "gp-constant", "dynamics"], "ablations": list(ABLATIONS)}
RUNS = TypeAdapter(list[Run])


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--seeds", choices=SEEDS, default="dev")
    add("--plants", nargs="+", help="kinds of plant, or archives such as drawn-3")
    add("--optimizers", nargs="*", default=["baselines"], help="names, baselines or ablations")
    add("--kinds", nargs="+", choices=KINDS, default=["familiar", "rare", "changed", "overnight"])
    add("--days", type=int, default=7, help="of each kind that has a change, on each archive")
    add("--unchanged-days", type=int, default=4, help="of each other kind")
    add("--rival-days", type=int, help="fewer for rivals, who still meet each 'other' change")
    add("--rival-kinds", nargs="+", choices=KINDS, help="likewise")
    add("--redo", nargs="+", default=[], help="forget these optimizers' results first")
    add("--rebuild", action="store_true", help="forget the campaigns' scenarios first")
    add("--retrain", action="store_true", help="forget the models too")
    add("--by-archive", action="store_true", help="a row for each archive")
    add("--cache", type=Path, default=CACHE)
    add("--processes", type=int)
    add("--scheduler")
    return parser.parse_args()


def expanded(words: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name for word in words for name in GROUPS.get(word, [word])))


def factory(name: str, site: Site) -> Factory:
    if name in PEERS:
        return partial(PEERS[name], site.folder.resolve() / "archive")
    return ABLATIONS.get(name) or find_optimizer(name, has_model=True)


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
    if missing := [key for key, path in paths.items() if not path.exists()]:
        workers = Workers(args.processes, args.scheduler)
        needed = list(dict.fromkeys(each for _, each in missing))
        ready = site.ground(workers, progress).fixtures(needed, workers, progress)
        fixtures = dict(zip(needed, ready, strict=True))
        # No baseline or peer reads traces, so they are spared the time.
        matches = [
            Match(name, factory(name, site), fixtures[each], name in (OURS, *ABLATIONS))
            for name, each in missing
        ]
        for done, runs in enumerate(workers.map(play, matches)):
            write_atomically(paths[missing[done]], RUNS.dump_json(runs))
            progress(f"Days on {site.name}", done + 1, len(matches))
    for path in paths.values():
        for run in RUNS.validate_json(path.read_bytes()):
            yield run.model_copy(update={"archive": site.name})


def cases(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs by their kind of day and their group of change."""
    found: dict[str, list[Run]] = {}
    for run in runs:
        found.setdefault(", ".join(filter(None, [run.kind, run.group])), []).append(run)
    return dict(sorted(found.items(), key=lambda case: (case[1][0].group or "", case[0])))


def by_plant(runs: Sequence[Run], by_archive: bool) -> dict[str, list[Run]]:
    found: dict[str, list[Run]] = {"all": list(runs)}
    for name, own in grouped(runs, "archive").items():
        found.setdefault(name if by_archive else name.split("-")[0], []).extend(own)
    return found


def scores(runs: Sequence[Run], by_archive: bool) -> Table:
    """Our gap closed, and for each rival its own and our lead on the days that both played."""
    rivals = [name for name in grouped(runs, "optimizer") if name != OURS]
    rows = []
    for case, of_case in cases(runs).items():
        for plant, own in by_plant(of_case, by_archive).items():
            by_name = grouped(own, "optimizer")
            cells = [
                f"{100 * gap_closed(days).mean:z.0f}; {worded(lead_in_gap(by_name[OURS], days))}"
                if (days := by_name.get(name))
                else "-"
                for name in rivals
            ]
            ours = by_name[OURS]
            rows.append([case, plant, str(len(ours)), worded(gap_closed(ours)), *cells])
    header = ["day", "plant", "days", OURS, *(f"{name}; our lead" for name in rivals)]
    return Table("Gap closed (%)", header, rows)


def stated_chances(ours: Sequence[Run], by_archive: bool) -> Table:
    unchanged = [run for run in ours if run.group is None]
    rows = [
        [case, plant, *map(worded, against_truth(own).values())]
        for case, days in {"unchanged": unchanged, "all": ours}.items()
        for plant, own in by_plant(days, by_archive).items()
        if own
    ]
    rows += [
        [case, "all", *map(worded, against_truth(own).values())]
        for case, own in cases(ours).items()
    ]
    header = ["days", "plant", "error (points)", "bias (points)", "truth in the 80% interval (%)"]
    return Table("Stated chances against the true ones", header, rows)


def by_shot(ours: Sequence[Run]) -> Table:
    rows = []
    for variant, own in grouped(ours, "variant").items():
        closed = 1 - regrets(own).sum(axis=0) / gaps(own).sum()
        rows.append([variant, str(len(own)), *(f"{100 * share:z.0f}" for share in closed)])
    shots = [f"shot {turn + 1}" for turn in range(SHOTS_PER_DAY)]
    return Table(f"Gap closed (%) by {OURS}, shot by shot", ["variant", "days", *shots], rows)


def main() -> None:
    args = arguments()
    with show_progress() as progress:
        chosen = sites(args.seeds, args.plants, args.cache)
        runs = [run for site in chosen for run in played(site, args, progress)]
    ours = grouped(runs, "optimizer")[OURS]
    print(f"Simulated days, {args.seeds} seeds. The 95% intervals resample archives and days.")
    for table in (
        scores(runs, args.by_archive),
        stated_chances(ours, args.by_archive),
        by_shot(ours),
    ):
        print(f"\n{table.markdown()}")


if __name__ == "__main__":
    main()
