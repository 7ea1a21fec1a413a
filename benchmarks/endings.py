"""Simulated days on plants with several endings: two modes, a cap on disruptions, a spoiled wall.

    python benchmarks/endings.py --seeds final --archives 6

It prints Markdown. The wall's cases need no dynamics model, and take every archive.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from grounds import CACHE, SEEDS, Site, sites

from nextshot.control.optimizers.base import Request
from nextshot.control.optimizers.default import Advisor
from nextshot.data_pipeline.device.endings import DISRUPTION
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.data_pipeline.progress import silent
from nextshot.models.observation import observe
from nextshot.models.slow.scenario import Scenario
from nextshot.sim.days import SHOTS_PER_DAY
from nextshot.sim.plant import Order, Trial
from nextshot.sim.plants.registry import find_plant
from nextshot.sim.scoring import pooled_ratio
from nextshot.sim.tables import Table, worded
from nextshot.sim.yardsticks import habits, yardsticks

CAP, DAY = 0.1, "2040-01-01"


def days(
    site: Site, count: int, *, modelled: bool, endings: Sequence[str] = (), **asked: Any
) -> Iterator[dict[str, Any]]:
    """A row for each shot. By default every ending counts."""
    archive = site.archive(silent)
    model, device = site.ground(SERIAL, silent).model if modelled else None, archive.device
    plants = [find_plant(archive)(archive, Trial("familiar", n, site.seed)) for n in range(count)]
    usual, endings = plants[0].experiment, endings or list(device.endings)
    scenario = Scenario.build(
        archive, model, usual.reference, heating_window=usual.heating_window, endings=endings
    )
    forgetful = scenario.hyperparameters | {"carry_over": [0.0] * (1 + len(device.endings))}
    for index, plant in enumerate(plants):
        advisor, rival = Advisor(scenario), Advisor(replace(scenario, hyperparameters=forgetful))
        context, previous, marks = plant.experiment.context, None, (0.0, 0.0)
        for turn in range(SHOTS_PER_DAY):
            shot = archive.infos[-1].shot + 1 + turn
            request = Request(shot, context, usual.limits, DAY, SHOTS_PER_DAY - turn, **asked)
            order = Order(shot, DAY, 0, turn, advisor.ask(request), usual.heating_window)
            if modelled and not turn:
                marks = yardsticks(plant, order, usual.limits, habits(archive))
            true = float(plant.true_chance([order])[0])
            row = {"archive": site.name, "day": index, "true": true, "after": previous}
            row |= {"closed": true - marks[0], "gap": marks[1] - marks[0]}
            row["disrupts"] = plant.true_endings([order])[0].get(DISRUPTION, 0.0)
            if previous == DISRUPTION and not modelled:
                for name, each in (("with", advisor), ("without", rival)):
                    row[name] = abs(each.forecast(order.settings, shot, DAY).p_stable - true)
            yield row
            fired = plant.fire(order)
            seen = replace(observe(device, fired.info, usual.heating_window, endings), traces=fired)
            advisor.tell(seen)
            rival.tell(seen)
            previous = seen.ending


def played(chosen: Sequence[Site], count: int, **options: Any) -> pd.DataFrame:
    return pd.DataFrame(row for site in chosen for row in days(site, count, **options))


def mean(shots: pd.DataFrame, above: str, below: str | None = None) -> str:
    by_day = shots.groupby(["archive", "day"]).mean(numeric_only=True)
    archives = by_day.index.get_level_values(0).tolist()
    return worded(pooled_ratio(by_day[above], by_day[below] if below else 1.0, archives))


def figures(args: argparse.Namespace) -> Iterator[list[str]]:
    def of(kind: str) -> list[Site]:
        return [site for site in sites(args.seeds, [kind], args.cache) if site.kind == kind]

    two_modes, disruptive = of("two-modes")[: args.archives], of("disruptive")[: args.archives]
    both = played(two_modes, args.days, modelled=True)
    alone = played(two_modes, args.days, modelled=True, endings=["tearing"])
    yield ["Two modes: gap closed, counting both", mean(both, "closed", "gap")]
    yield ["... counting the n=1 mode alone", mean(alone, "closed", "gap")]
    yield ["... the lead", mean(both.assign(lead=both.closed - alone.closed), "lead", "gap")]
    capped = played(disruptive, args.days, modelled=True, caps={DISRUPTION: CAP})
    worst = capped.groupby("archive").disrupts.mean().max()
    yield ["Disruptions capped at 10%: their true chance", mean(capped, "disrupts")]
    yield ["... on the worst archive", f"{100 * worst:.0f}"]
    yield ["... gap closed, against the best with no cap", mean(capped, "closed", "gap")]
    for kind in ("remembering", "disruptive"):
        shots = played(of(kind), args.days, modelled=False).query("after == @DISRUPTION")
        shots = shots.assign(gain=shots["without"] - shots["with"])
        yield [f"{kind}: error of {len(shots)} forecasts after a disruption", mean(shots, "with")]
        yield ["... by which the shots before lower it", mean(shots, "gain")]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seeds", choices=SEEDS, default="dev")
    parser.add_argument("--archives", type=int, default=6)
    parser.add_argument("--days", type=int, default=2)
    parser.add_argument("--cache", type=Path, default=CACHE)
    args = parser.parse_args()
    title = f"Simulated days, {args.seeds} seeds (%)"
    print(Table(title, ["case", "figure"], list(figures(args))).markdown())


if __name__ == "__main__":
    main()
