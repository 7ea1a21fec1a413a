"""Forecast how long measured GOLEM plasmas last, and choose among them, from earlier shots alone.

    python benchmarks/golem.py ../shared/data/golem [--develop] [--only forecasts|choices]

Forecasts are of the last 300 plasma shots; the GP's hyperparameters see only those before.
Choices are made in each of the last 30 windows of 40 consecutive shots: knowing the 200 before, an
optimizer picks 8, and learns each outcome. A pick succeeds if it outlasts two thirds of those 200.
A shot with no plasma is told to all as one that ended at once. --develop takes the 300 shots, and
the 30 windows, before those. Rivals' picks are kept under benchmarks/runs/.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from grounds import CACHE
from measured import forecast_in_turn, print_errors, with_error
from sklearn.ensemble import ExtraTreesRegressor

from nextshot import Archive, Request, Scenario, ingest
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER as OURS
from nextshot.control.optimizers.base import Settings
from nextshot.control.optimizers.default import Advisor
from nextshot.control.optimizers.registry import make_optimizer
from nextshot.data_pipeline.files import write_atomically
from nextshot.models.observation import Observation, observe

DEVICE = Path(__file__).parents[1] / "examples" / "golem.toml"
TESTED = 300
RIVAL = "the previous shot"
WINDOWS, WINDOW, KNOWN, PICKS = 30, 40, 200, 8
CHOOSERS = ["gp-constant", "gp-time", "ucb", "repeat-best", "trees"]
NO_PLASMA = 1e-4  # s, one step of the clock


def score_forecasts(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ingest(Path(scratch, "A"), [options.folder / "shots.csv"], device=DEVICE)
        archive = Archive.open(Path(scratch, "A"))
        plasmas = [info for info in archive.infos if info.onset is not None]
        plasmas = plasmas[: -TESTED if options.develop else None]
        scenario = Scenario.build(archive, history=[info.shot for info in plasmas[:-TESTED]])
        ours = forecast_in_turn(Advisor(scenario), archive, plasmas[-TESTED:])
    lives = 1e3 * pd.Series([info.onset for info in plasmas])
    simple = {
        "mean of earlier shots": lives.expanding().mean(),
        "mean of the last five": lives.rolling(5).mean(),
        RIVAL: lives,
    }
    forecasts = {
        name: np.outer(known.shift()[-TESTED:], [np.nan, 1, np.nan])
        for name, known in simple.items()
    }
    print(f"Measured GOLEM shots {plasmas[-TESTED].shot} to {plasmas[-1].shot}.\n")
    print_errors(forecasts | {"nextshot": ours}, lives[-TESTED:].to_numpy(), RIVAL)


class Trees:
    """Extra trees on the settings and the shot number. They see how far past the horizon it got."""

    def __init__(self, scenario: Scenario) -> None:
        self.shots = list(scenario.history)

    def ask(self, request: Request) -> Settings:
        trees = ExtraTreesRegressor(60, min_samples_leaf=3, random_state=0)
        trees.fit(
            [[*o.settings.values(), o.shot] for o in self.shots], [o.time for o in self.shots]
        )
        lives = trees.predict([[*offer.values(), request.shot] for offer in request.offers])
        return request.offers[lives.argmax()]

    def tell(self, observation: Observation) -> None:
        self.shots.append(observation)


def picks(name: str, scenario: Scenario, window: list[Observation]) -> list[bool]:
    """Whether each shot that this optimizer picks reaches the horizon."""
    device, left, reached = scenario.device, list(window), []
    optimizer = Trees(scenario) if name == "trees" else make_optimizer(name, scenario, 0)
    for turn in range(PICKS):
        request = Request(
            shot=window[0].shot + turn,
            context={n: float(np.median([o.settings[n] for o in left])) for n in device.context},
            bounds={name: device.settings[name].range for name in device.controls},
            shots_left=PICKS - turn,
            offers=tuple(seen.settings for seen in left),
        )
        chosen = left.pop(request.offers.index(optimizer.ask(request)))
        optimizer.tell(replace(chosen, shot=request.shot))
        reached.append(chosen.time > scenario.horizon)
    return reached


def score_choices(options: argparse.Namespace) -> None:
    table = pd.read_csv(options.folder / "shots.csv").fillna({"plasma_life": NO_PLASMA})
    table = table[: -WINDOWS * WINDOW if options.develop else None]
    table = table[-KNOWN - options.windows * WINDOW :]
    rates: dict[str, list[float]] = {name: [] for name in [OURS, *options.rivals, "at random"]}
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(Path(scratch, "shots.csv"), index=False)
        ingest(Path(scratch, "A"), [Path(scratch, "shots.csv")], device=DEVICE)
        archive = Archive.open(Path(scratch, "A"))
        shots = [observe(archive.device, info) for info in archive.infos]
        for first in range(KNOWN, len(shots), WINDOW):
            known, window = shots[first - KNOWN : first], shots[first : first + WINDOW]
            horizon = float(np.quantile([seen.time for seen in known], 2 / 3))
            scenario = Scenario.build(archive, history=[o.shot for o in known], horizon=horizon)
            rates[OURS].append(np.mean(picks(OURS, scenario, window)))
            rates["at random"].append(np.mean([seen.time > horizon for seen in window]))
            for name in options.rivals:
                kept = CACHE / "golem" / f"{name}-{window[0].shot}.json"
                if not kept.exists():
                    write_atomically(kept, json.dumps(picks(name, scenario, window)))
                rates[name].append(np.mean(json.loads(kept.read_text())))
    print(f"\nChoices among measured GOLEM shots {shots[KNOWN].shot} to {shots[-1].shot}.\n")
    print("| Optimizer | Picks that succeed (%) | Our lead (points) |\n|-|-|-|")
    for name, own in rates.items():
        lead = "" if name == OURS else with_error(100 * np.subtract(rates[OURS], own), "+")
        print(f"| {name} | {with_error(100 * np.array(own))} | {lead} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--only", choices=["forecasts", "choices"])
    parser.add_argument("--windows", type=int, default=WINDOWS, help="only the latest so many")
    parser.add_argument("--rivals", nargs="*", default=CHOOSERS)
    options = parser.parse_args()
    if options.only != "choices":
        score_forecasts(options)
    if options.only != "forecasts":
        score_choices(options)


if __name__ == "__main__":
    main()
