"""Whole experiments on simulated plants: what `update` is worth, and whether `plan` holds.

    python benchmarks/experiment.py updates --seeds final --trials 5
    python benchmarks/experiment.py plans --seeds final --trials 20
    python benchmarks/experiment.py tuning --plants drawn-0

`updates` runs three days of eight shots, on a machine that changes after the first, and scores the
last two. Between days, a campaign is updated, carried on, or started afresh from the first archive
and model. `plans` sets the planned chance of at least k stable shots beside the days that follow,
on an unchanged machine. `tuning` times a fine-tuning beside a full training.

It prints Markdown. Results are kept beside those of days.py, so a run resumes; --redo forgets them.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from grounds import CACHE, SEEDS, sites

from nextshot import Campaign, train
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.data_pipeline.progress import silent
from nextshot.models.training.fine_tuning import fine_tune
from nextshot.sim.fixtures import Fixture, copy_campaign
from nextshot.sim.plant import Order, Trial
from nextshot.sim.schedules import Schedule
from nextshot.sim.scoring import pooled_ratio
from nextshot.sim.tables import Table, worded

SHOTS = 8
WAYS = ("update", "carry on", "start afresh")
Result = dict[str, Any]


def run_day(campaign: Campaign, fixture: Fixture, day: int) -> Result:
    """The day's mean true chance, and its stable shots."""
    plant, date, orders, stable = fixture.plant, fixture.date(day), [], 0
    first = campaign.setup.first_shot
    for turn in range(day * SHOTS, (day + 1) * SHOTS):
        proposal = campaign.propose(plant.experiment.context, shot=first + turn, day=date)
        plan, device = campaign.accept(proposal).plan, campaign.device
        window = plan.heating_window if device.heating else None
        orders.append(
            Order(proposal.shot, date, day, turn, plan.settings, window, plan.deposition(device))
        )
        shot = plant.fire(orders[-1])
        campaign.record(proposal.shot, source=shot, day=date)
        stable += bool(shot.info.is_stable(device, proposal.forecast.horizon))
    return {"chance": float(plant.true_chance(orders).mean()), "stable": stable}


def three_days(fixture: Fixture, scratch: Path) -> Result:
    carried = copy_campaign(fixture.campaign, scratch / "carried")
    run_day(carried, fixture, 0)
    updated = copy_campaign(carried.folder, scratch / "updated")
    days = []
    for day in (1, 2):
        update = updated.update()
        afresh = copy_campaign(fixture.campaign, scratch / f"afresh-{day}")
        habit, best = fixture.yardsticks[day]
        chances = (run_day(each, fixture, day)["chance"] for each in (updated, carried, afresh))
        days.append(
            dict(zip(WAYS, chances, strict=True))
            | {"habit": habit, "best": best, "taken": update.new_model}
            | {"comparison": update.comparison and asdict(update.comparison)}
        )
    return {"variant": fixture.variant, "days": days}


def planned_day(fixture: Fixture, scratch: Path) -> Result:
    campaign = copy_campaign(fixture.campaign, scratch / "campaign")
    context = fixture.plant.experiment.context
    (rung,) = campaign.plan(context=context, without=[], day=fixture.date(0)).rungs
    return {"at_least": rung.at_least} | run_day(campaign, fixture, 0)


def results(
    args: argparse.Namespace,
    schedule: Callable[[int, int], Schedule],
    play: Callable[[Fixture, Path], Result],
) -> Iterator[Result]:
    """Of every trial on every archive, playing only those that aren't on disk."""
    for site in sites(args.seeds, args.plants, args.cache):
        if args.redo:
            site.forget(args.what)
        ground = site.ground(SERIAL, silent)
        for index in range(args.trials):
            if not (path := site.folder / args.what / f"{index}.json").exists():
                (fixture,) = ground.fixtures([schedule(index, site.seed)], SERIAL, silent)
                with tempfile.TemporaryDirectory(dir=site.folder) as scratch:
                    write_atomically(path, json.dumps(play(fixture, Path(scratch))))
            yield json.loads(path.read_text()) | {"archive": site.name}


def updates(args: argparse.Namespace) -> Table:
    def schedule(index: int, seed: int) -> Schedule:
        return Schedule(Trial("overnight", index, seed, SHOTS), (SHOTS,) * 3, unscored=SHOTS)

    trials = list(results(args, schedule, three_days))
    archives, rows = [trial["archive"] for trial in trials], []
    for title, days in (("2 and 3", [0, 1]), ("2", [0]), ("3", [1])):
        sums = {
            key: np.array([sum(trial["days"][day][key] for day in days) for trial in trials])
            for key in (*WAYS, "habit", "best", "taken")
        }
        gap = sums["best"] - sums["habit"]
        closed = [pooled_ratio(sums[way] - sums["habit"], gap, archives) for way in WAYS]
        leads = [pooled_ratio(sums["update"] - sums[way], gap, archives) for way in WAYS[1:]]
        taken = f"{sums['taken'].sum()} of {len(days) * len(trials)}"
        rows.append([title, *map(worded, closed + leads), taken])
    header = ["day", *WAYS, *(f"lead over '{way}'" for way in WAYS[1:]), "new models taken"]
    return Table(f"Gap closed (%) in {len(trials)} experiments", header, rows)


def plans(args: argparse.Namespace) -> Table:
    def schedule(index: int, seed: int) -> Schedule:  # no day is scored, so none needs yardsticks
        return Schedule(Trial("familiar", index, seed), (SHOTS,), unscored=SHOTS)

    days, counts, rows = list(results(args, schedule, planned_day)), np.arange(1, SHOTS + 1), []
    groups = {day["archive"]: [d for d in days if d["archive"] == day["archive"]] for day in days}
    for name, own in ({"all": days} | groups).items():
        planned = np.mean([day["at_least"][1:] for day in own], axis=0)
        seen = np.mean([day["stable"] >= counts for day in own], axis=0)
        cells = [f"{one:.2f}; {other:.2f}" for one, other in zip(planned, seen, strict=True)]
        rows.append([name, str(len(own)), *cells, f"{np.abs(planned - seen).max():.2f}"])
    header = ["archive", "days", *(f"k = {k}" for k in counts), "largest difference"]
    return Table(
        "At least k stable shots in eight: the planned chance; the share of days", header, rows
    )


def tuning(args: argparse.Namespace) -> Table:
    rows = []
    for site in sites(args.seeds, args.plants, args.cache):
        archive = site.archive(silent)
        until = archive.infos[-2 * SHOTS - 1].shot  # the rest stand for two days of a campaign
        with tempfile.TemporaryDirectory() as scratch:
            marks = [time.process_time()]
            model = train(archive, Path(scratch, "model"), until=until, workers=SERIAL)
            marks.append(time.process_time())
            fine_tune(model, archive.read(), Path(scratch, "tuned"))
            full, tuned = np.diff([*marks, time.process_time()])
        rows.append([site.name, f"{full:.1f}", f"{tuned:.1f}", f"{tuned / full:.0%}"])
    return Table("CPU seconds", ["archive", "training", "fine-tuning", "share"], rows)


def main() -> None:
    benchmarks = {"updates": updates, "plans": plans, "tuning": tuning}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=benchmarks)
    parser.add_argument("--seeds", choices=SEEDS, default="dev")
    parser.add_argument("--plants", nargs="+", help="kinds of plant, or archives such as drawn-3")
    parser.add_argument("--trials", type=int, default=5, help="on each archive")
    parser.add_argument("--redo", action="store_true")
    parser.add_argument("--cache", type=Path, default=CACHE)
    args = parser.parse_args()
    print(f"Simulated, on {args.seeds} seeds.\n\n{benchmarks[args.what](args).markdown()}")


if __name__ == "__main__":
    main()
