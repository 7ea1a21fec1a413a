"""Simulated days with a goal: the highest beta_n and the least ECH at a 70% chance, against Xopt.

    python benchmarks/goals.py --seeds final --plants randomised --cases highest --peers

It prints Markdown. Each day's result is kept under benchmarks/runs/, so a run resumes.
"""

import argparse
import json
import shutil
import tempfile
import time
import warnings
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from goal_truth import Truth
from grounds import CACHE, SEEDS, Site, sites
from peers import HISTORY

from nextshot import Campaign
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER as OURS
from nextshot.control.optimizers.base import Request, Settings
from nextshot.control.optimizers.registry import OPTIMIZERS, registered
from nextshot.data_pipeline.device.freeing import LEVELS, TIMING
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.data_pipeline.prepare.preparation import flat_top_means
from nextshot.data_pipeline.progress import silent
from nextshot.models.observation import Observation
from nextshot.models.slow.scenario import Scenario
from nextshot.sim.days import SHOTS_PER_DAY
from nextshot.sim.fixtures import Ground, copy_campaign
from nextshot.sim.plant import Order
from nextshot.sim.schedules import schedules
from nextshot.sim.scoring import pooled_ratio
from nextshot.sim.tables import Table, worded
from nextshot.sim.yardsticks import habits

CHANCE = 0.7
CASES = {
    "highest": {"maximize": "beta_n"},
    "least": {"minimize": "ech_power"},
    "freed": {"maximize": "beta_n"},
}
HABITS = 32
RUN_DAYS = 2  # in a row, for each trial
Day = dict[str, Any]


class Xopt:
    """Its constrained search: the goal is the objective, and a GP of stable shots the constraint.

    It starts from the scenario's 150 archived shots nearest the context, or else the latest.
    """

    seconds: float  # of its last answer

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self.seed = scenario, seed
        self.own: list[Observation] = []

    def tell(self, observation: Observation) -> None:
        self.own.append(observation)

    def generator(self, **options: Any) -> Any:
        from xopt.generators.bayesian import UpperConfidenceBoundGenerator

        return UpperConfidenceBoundGenerator(beta=0.1, **options)

    def ask(self, request: Request) -> Settings:
        from xopt import VOCS

        goal, scenario, began = request.goal, self.scenario, time.process_time()
        assert goal is not None
        worst = request.bounds[goal.name][goal.sign < 0]  # constraints need a positive objective

        def remoteness(seen: Observation) -> tuple[float, int]:
            return sum(abs(seen.settings[n] - v) for n, v in request.context.items()), -seen.shot

        rows = [
            {**request.usual, **seen.settings}
            | {"worth": goal.sign * (seen.settings[goal.name] - worst)}
            | {"stable": float(bool(seen.outcome.is_stable(scenario.device, scenario.horizon)))}
            for seen in sorted(scenario.history, key=remoteness)[:HISTORY] + self.own
        ]
        vocs = VOCS(
            variables={name: list(span) for name, span in request.bounds.items()},
            objectives={"worth": "MAXIMIZE"},
            constraints={"stable": ["GREATER_THAN", goal.chance]},
        )
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng():
            torch.manual_seed(self.seed + request.shot)
            generator = self.generator(vocs=vocs, fixed_features=dict(request.context) or None)
            generator.gp_constructor.use_low_noise_prior = False
            generator.add_data(pd.DataFrame(rows))
            answer = generator.generate(1)[0]
        Xopt.seconds = time.process_time() - began
        return answer


class XoptEi(Xopt):
    """With its expected improvement instead."""

    def generator(self, **options: Any) -> Any:
        from xopt.generators.bayesian import ExpectedImprovementGenerator

        return ExpectedImprovementGenerator(**options)


PEERS = {"xopt": Xopt, "xopt-ei": XoptEi}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--seeds", choices=SEEDS, default="dev")
    add("--plants", nargs="+", help="kinds of plant, or archives such as drawn-3")
    add("--cases", nargs="+", choices=CASES, default=list(CASES))
    add("--kind", choices=["familiar", "changed"], default="familiar")
    add("--peers", nargs="*", choices=PEERS, default=["xopt"])
    add("--days", type=int, default=6)
    add("--rival-days", type=int, default=2)
    add("--redo", action="store_true", help="forget nextshot's results first")
    add("--cache", type=Path, default=CACHE, help="where archives and models are")
    add("--out", type=Path, help="where results go; by default beside those")
    return parser.parse_args()


def start(ground: Ground, experiment: Any, folder: Path, *, freed: bool) -> Path:
    """A campaign with no shot yet. Freed are the plant's three levels, or else the ECH's timing."""
    usual, wider = folder / "campaign", folder / "campaign-freed"
    if not usual.exists():
        options = {"limits": experiment.limits, "heating_window": experiment.heating_window}
        Campaign.create(usual, ground.archive, ground.model, experiment.reference, **options)
    if freed and not wider.exists():
        campaign = copy_campaign(usual, wider)
        campaign.configure(free=[name for name in LEVELS if name in campaign.freeable] or TIMING)
    return wider if freed else usual


def play(ground: Ground, plant: Any, case: str, optimizer: str, folder: Path, index: int) -> Day:
    experiment = plant.experiment
    shots, orders, covered = [], [], []
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        registered(optimizer, PEERS.get(optimizer) or OPTIMIZERS[optimizer]),
    ):
        origin = start(ground, experiment, folder, freed=case == "freed")
        campaign = copy_campaign(origin, Path(scratch, "campaign"))
        campaign.configure(**CASES[case], chance=CHANCE, optimizer=optimizer)
        device, goal = campaign.device, campaign.setup.goal
        context = {name: experiment.context[name] for name in device.context}
        for turn in range(RUN_DAYS * SHOTS_PER_DAY):
            day = turn // SHOTS_PER_DAY
            date = (ground.first_day + timedelta(day)).isoformat()
            began = time.process_time()
            proposal = campaign.propose(context, day=date)
            seconds = time.process_time() - began if optimizer == OURS else Xopt.seconds
            plan = proposal.plan
            beams = plan.deposition(device)
            orders.append(
                Order(proposal.shot, date, day, turn, plan.settings, plan.heating_window, beams)
            )
            shot = plant.fire(orders[-1])
            campaign.record(proposal.shot, source=shot, day=date, proposal=proposal)
            shots.append({"stated": proposal.forecast.p_stable, "seconds": seconds} | plan.settings)
            means = flat_top_means(device, shot)
            covered += [
                e.interval[0] <= means[n] <= e.interval[1] for n, e in proposal.quantities.items()
            ]
    span = experiment.limits.get(goal.name, device.settings[goal.name].range)
    truth = Truth(plant, orders[-1], goal, span)
    own = truth.limit([{}])
    marks = folder / f"marks-{goal.name}-{plant.trial.kind}-{index}.json"
    if not marks.exists():
        plain = replace(orders[-1], heating_window=experiment.heating_window)
        plain = replace(
            plain, settings={n: plain.settings[n] for n in ground.archive.device.settings}
        )
        truth = replace(truth, order=plain)
        best = truth.best(experiment.limits, experiment.context.get(goal.name, 1.5))
        habit = truth.limit(habits(ground.archive, HABITS), 8) if goal.sign > 0 else None
        write_atomically(marks, json.dumps({"best": best, "habit": habit or span[0]}))
    return json.loads(marks.read_text()) | {
        "values": [shot[goal.name] for shot in shots],
        "chances": plant.true_chance(orders).tolist(),
        "safe": own or span[goal.sign < 0],
        "covered": [bool(each) for each in covered],
        "shots": shots,
    }


def played(site: Site, args: argparse.Namespace) -> list[Day]:
    ground, days = site.ground(SERIAL, silent), []
    if ground.archive.device.heating is None:
        print(f"{site.name} has no heating to set, and is left out.")
        return []
    folder = (args.out or args.cache) / site.name / "goals"
    if args.redo:
        shutil.rmtree(folder / OURS, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    for index, schedule in enumerate(schedules(args.kind, args.days, SHOTS_PER_DAY, site.seed)):
        plant = ground.factory(ground.archive, schedule.trial)
        for case in args.cases:
            # With freed actuators, a peer is there only to be timed.
            rivals = index < (min(args.rival_days, 1) if case == "freed" else args.rival_days)
            for optimizer in [OURS, *args.peers * rivals]:
                path = folder / optimizer / f"{case}-{args.kind}-{index}.json"
                if not path.exists():
                    day = play(ground, plant, case, optimizer, folder, index)
                    write_atomically(path, json.dumps(day))
                about = {"archive": site.name, "case": case, "optimizer": optimizer, "index": index}
                days.append(json.loads(path.read_text()) | about | {"plant": site.plant})
    return days


def mean(days: list[Day], above: str | np.ndarray, below: Any = 1.0) -> str:
    """In percent, with an interval that resamples archives and days."""
    values = [np.mean(day[above]) for day in days] if isinstance(above, str) else above
    return worded(pooled_ratio(values, below, [day["archive"] for day in days]))


def column(days: list[Day], name: str) -> np.ndarray:
    """`last` is the last shot's value, and `credit` no more of it than its controls can keep."""
    last, safe = np.array([[day["values"][-1], day["safe"]] for day in days]).T
    values = np.array([day["values"] for day in days])
    derived = {"last": last, "credit": np.minimum(last, safe), "all": values.mean(1)}
    derived["overnight"] = values[:, SHOTS_PER_DAY] - values[:, SHOTS_PER_DAY - 1]
    return derived[name] if name in derived else np.array([day[name] for day in days])


def groups(days: list[Day], *cases: str) -> list[tuple[list[str], list[Day]]]:
    found: dict[tuple[str, ...], list[Day]] = {}
    for day in days:
        if day["case"] in cases and day["best"] is not None:
            for plant in ("all", day["plant"]):
                found.setdefault((plant, day["case"], day["optimizer"]), []).append(day)
    return [([*key, str(len(own))], own) for key, own in sorted(found.items())]


def highest(days: list[Day]) -> Table:
    rows = []
    for names, own in groups(days, "highest", "freed"):
        habit, best = column(own, "habit"), column(own, "best")
        levels = (
            f"{column(own, name).mean():.2f}" for name in ("habit", "last", "best", "overnight")
        )
        closed = (
            mean(own, column(own, name) - habit, best - habit) for name in ("all", "last", "credit")
        )
        seconds = np.median([shot["seconds"] for day in own for shot in day["shots"]])
        rows.append([*names, mean(own, "chances"), *levels, *closed, f"{seconds:.2f}"])
    header = ["plant", "case", "optimizer", "days", "true chance (%)", "habit", "last", "best"]
    header += ["overnight", "gap closed (%)", "by the last", "safely", "CPU s"]
    return Table("The highest beta_n", header, rows)


def least(days: list[Day]) -> Table:
    rows = []
    for names, own in groups(days, "least"):
        last, best = column(own, "last"), column(own, "best")
        near = f"{(np.abs(last / best - 1) <= 0.2).sum()} of {len(own)}"
        errors = mean(own, last - best, best), mean(own, np.abs(last - best), best)
        rows.append(
            [
                *names,
                mean(own, "chances"),
                f"{last.mean():.2f}",
                f"{best.mean():.2f}",
                *errors,
                near,
            ]
        )
    header = ["plant", "case", "optimizer", "days", "true chance (%)", "eighth", "least"]
    return Table("The least ECH (MW)", [*header, "excess (%)", "error (%)", "within 20%"], rows)


def leads(days: list[Day]) -> Table:
    """Paired, on the days that both played."""
    keyed = {(d["archive"], d["index"], d["case"], d["optimizer"]): d for d in days if d["best"]}
    contests = {"freed over three controls": (("freed", OURS), ("highest", OURS))}
    contests |= {f"nextshot over {peer}": (("highest", OURS), ("highest", peer)) for peer in PEERS}
    rows = []
    for title, (one, other) in contests.items():
        both = [key[:2] for key in keyed if key[2:] == one and (*key[:2], *other) in keyed]
        for plant in ["all", *sorted({day["plant"] for day in days})]:
            shared = [key for key in both if plant == "all" or key[0].startswith(plant)]
            if shared:
                ours, theirs = ([keyed[*key, *side] for key in shared] for side in (one, other))
                gaps = column(ours, "best") - column(ours, "habit")
                gains = (
                    mean(ours, column(ours, n) - column(theirs, n), gaps)
                    for n in ("last", "credit")
                )
                rows.append([title, plant, str(len(shared)), *gains])
    return Table(
        "Leads, in points of the gap", ["contest", "plant", "days", "as run", "safely"], rows
    )


def main() -> None:
    args = arguments()
    days = [
        day for site in sites(args.seeds, args.plants, args.cache) for day in played(site, args)
    ]
    print(f"Simulated {args.kind} days, {args.seeds} seeds, at a chance of {CHANCE:.0%}.")
    for table in (highest(days), least(days), leads(days)):
        print(f"\n{table.markdown()}")
    if covered := [each for day in days if day["optimizer"] == OURS for each in day["covered"]]:
        print(f"\nOf {len(covered)} quantities, {np.mean(covered):.0%} were in their 80% interval.")


if __name__ == "__main__":
    main()
