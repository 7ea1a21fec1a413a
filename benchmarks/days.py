"""Closed-loop days on the virtual DIII-D: nextshot against its baselines, peers and ablations.

    python benchmarks/days.py --optimizers nextshot plain --days 12 --redo nextshot
    python benchmarks/days.py --seeds eval --optimizers baselines peers ablations --useless-prior

It prints Markdown. Each day's result is kept under benchmarks/runs/, so a run resumes. Those
results don't notice changes of code: use --redo for an optimizer, --rebuild for the scenarios.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from days_cache import Cache
from peers import PEERS

from nextshot.control.optimizers.registry import OPTIMIZERS, make_optimizer
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.parallel import Workers
from nextshot.models.fast.model import Model
from nextshot.sim import scoring, tables
from nextshot.sim.days import DAYS_PER_MATCH, Factory, Match
from nextshot.sim.plants.tokamak.history import simulate
from nextshot.sim.plants.tokamak.run_day import EVALUATION_SEED, KINDS, RunDay, run_day
from nextshot.sim.runs import Run
from nextshot.sim.scoring import gap_closed, grouped, lead_in_gap
from nextshot.sim.tables import Table, worded
from nextshot.ui.cli.common import show_progress

OURS = "nextshot"
SEEDS = {"dev": 1, "eval": EVALUATION_SEED, "confirm": 104_729}
LONG_DAY = 20


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--optimizers", nargs="*", default=["baselines"], help="or baselines, peers, ablations")
    add("--kinds", nargs="+", choices=KINDS, default=KINDS)
    add("--days", type=int, default=40, help="of each kind")
    add("--peer-days", type=int, help="fewer days of each kind for the peers, which are slow")
    add("--seeds", choices=SEEDS, default="dev")
    add("--outcomes-only", action="store_true", help="hide each shot's traces")
    add("--useless-prior", action="store_true", help="add 20-shot days with shuffled labels")
    add("--archive", type=Path, help="instead of simulating 1,000 shots")
    add("--model", type=Path, help="instead of training one")
    add("--redo", nargs="+", default=[], help="forget these optimizers' results first")
    add("--rebuild", action="store_true", help="forget the scenarios first")
    add("--cache", type=Path, default=Path(__file__).parent / "runs")
    add("--batch", type=int, default=DAYS_PER_MATCH, help="days in one task")
    add("--processes", type=int)
    add("--scheduler")
    return parser.parse_args()


def ablations() -> dict[str, Factory]:
    from ablations import ABLATIONS

    return ABLATIONS


def contestants(names: Sequence[str], archive: Archive) -> dict[str, Factory]:
    """A factory for each name or group of names, ours first."""
    factories: dict[str, Factory] = {}
    for word in (OURS, *names):
        group = ablations() if word == "ablations" else None
        for name in group or {"baselines": OPTIMIZERS, "peers": PEERS}.get(word, [word]):
            if name in PEERS:
                factories[name] = partial(PEERS[name], archive.folder.resolve())
            elif name in OPTIMIZERS or ":" in name:
                factories[name] = partial(make_optimizer, name)
            else:
                factories[name] = ablations()[name]
    return factories


def against_rivals(runs: Sequence[Run]) -> Table:
    """Ours against the strongest rival of each kind of day, on the days that both played."""
    rows = []
    for kind, of_kind in grouped(runs, "kind").items():
        by_name = grouped(of_kind, "optimizer")
        ours = by_name.pop(OURS)
        for label, pool in (("peer", PEERS), ("peer or baseline", PEERS | OPTIMIZERS)):
            leads = {n: lead_in_gap(ours, own) for n, own in by_name.items() if n in pool}
            if leads:
                name = min(leads, key=lambda rival: leads[rival].mean)
                ratio = worded(scoring.regret_ratio(ours, by_name[name]))
                rows.append(
                    [kind, label, name, str(len(by_name[name])), worded(leads[name]), ratio]
                )
    header = ["kind", "best", "is", "days", "our lead (points of gap)", "our regret (% of theirs)"]
    return Table("Against the best rival", header, rows)


def ingredients(runs: Sequence[Run]) -> Table:
    """What ours loses without each ingredient."""
    by_name = grouped(runs, "optimizer")
    ours = by_name[OURS]
    rows = []
    for name, own in by_name.items():
        if name not in PEERS | OPTIMIZERS:
            each = [*grouped(own, "kind").values(), own]
            rows.append([name, *(worded(lead_in_gap(ours, days)) for days in each)])
    header = ["variant", *grouped(ours, "kind"), "all"]
    return Table(f"Points of gap by which {OURS} leads each variant of itself", header, rows)


def by_shot(runs: Sequence[Run]) -> Table:
    """How our day goes."""
    ours = grouped(runs, "optimizer")[OURS]
    rows = []
    for variant, own in grouped(ours, "variant").items():
        closed = 1 - scoring.regrets(own).sum(axis=0) / scoring.gaps(own).sum()
        habit, best = np.array([[run.habit, run.best] for run in own], float).mean(axis=0)
        rows.append([variant, *(f"{100 * share:z.0f}" for share in (habit, best, *closed))])
    shots = [f"shot {turn + 1}" for turn in range(len(ours[0].turns))]
    header = ["scenario or change", "habit (% stable)", "best (% stable)", *shots]
    return Table(f"Gap closed (%) by {OURS}, shot by shot", header, rows)


def useless_prior(cache: Cache, planned: list[RunDay], model: Model, batch: int) -> Table:
    """Ours with a model trained on shuffled labels, against GPs with no prior, on long days."""
    preset = model.card["preset"]
    shuffled = cache.model(f"shuffled-{preset}", cache.shuffled_archive, preset)

    def played(name: str, prior: Model | None) -> list[Run]:
        match = Match(name, partial(make_optimizer, name), cache.fixtures(planned, prior), LONG_DAY)
        return cache.runs([match], batch)

    def ending(runs: Sequence[Run]) -> list[Run]:
        return [run.model_copy(update={"turns": run.turns[-4:]}) for run in runs]

    misled = grouped(played(OURS, shuffled), "kind")
    rows = []
    for name in (OURS, "gp-constant"):
        for kind, own in grouped(played(name, None), "kind").items():
            ours = misled[kind]
            figures = gap_closed(ours), gap_closed(own), lead_in_gap(ours, own)
            late = lead_in_gap(ending(ours), ending(own))
            rows.append([kind, name, *map(worded, (*figures, late))])
    header = ["kind", "GP with no prior", "gap closed (%), useless prior", "gap closed (%), GP"]
    header += ["lead over the day", "lead in shots 17 to 20"]
    return Table(f"A useless prior, on days of {LONG_DAY} shots", header, rows)


def main() -> None:
    args = arguments()
    planned = [
        run_day(k, index, SEEDS[args.seeds]) for k in args.kinds for index in range(args.days)
    ]
    with show_progress() as progress:
        folder = args.archive or args.cache / f"{args.seeds}-shots"
        if args.archive is None and not folder.exists():
            simulate(folder, seed=SEEDS[args.seeds], progress=progress)
        archive = Archive.open(folder)
        cache = Cache(args.cache, archive, Workers(args.processes, args.scheduler), progress)
        model = Model.load(args.model) if args.model else cache.model("model", archive)
        if args.rebuild:
            cache.forget("*/scenarios")
        for word in args.redo:
            for name in contestants([word], archive):
                if name != OURS or word in (OURS, "baselines"):
                    cache.forget(f"*/runs/{name}")
        matches = []
        for name, factory in contestants(args.optimizers, archive).items():
            # Peers use no model, so their slow results outlive a retraining.
            count, prior = (args.peer_days, None) if name in PEERS else (None, model)
            fixtures = cache.fixtures([d for d in planned if d.index < (count or args.days)], prior)
            matches.append(Match(name, factory, fixtures, traces=not args.outcomes_only))
        runs = cache.runs(matches, args.batch)
        results = [*tables.tables(runs), by_shot(runs), against_rivals(runs), ingredients(runs)]
        if args.useless_prior:
            results.append(useless_prior(cache, planned, model, args.batch))
    print(f"Simulated days, {args.seeds} seeds, with 95% intervals from resampling days.")
    for table in results:
        if table.rows:
            print(f"\n{table.markdown()}")


if __name__ == "__main__":
    main()
