"""Forecast measured HBT-EP disruption times, each from the two settings and earlier shots alone.

    python benchmarks/hbtep.py ../shared/data/hbtep [--develop]

The model and the GP's hyperparameters see the first 160 shots. The last three blocks of 40 are
forecast, and scored each by itself. With --develop they see the first 120, and the next 40 are.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from measured import forecast_in_turn, print_errors
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from nextshot import Archive, Scenario, ingest, train
from nextshot.control.optimizers.default import Advisor

DEVICE = Path(__file__).parents[1] / "examples" / "hbt-ep.toml"
BLOCK = 40
RIVAL = "Matérn GP on oh, vf, shot number"


def baselines(table: pd.DataFrame, known: int) -> dict[str, np.ndarray]:
    """(shot, 3) the 10%, 50% and 90% times in ms, or the middle alone. All refit each shot."""
    rows: dict[str, list[list[float]]] = {}
    for row in range(known, len(table)):
        past = table[:row]
        times = 1e3 * past["disruption_time"]
        inputs = ((table - past.mean()) / past.std())[["oh", "vf", "shot"]].to_numpy()
        trees = ExtraTreesRegressor(60, min_samples_leaf=3, random_state=0).fit(inputs[:row], times)
        for name, value in {
            "mean of earlier shots": times.mean(),
            "mean of the last five": times[-5:].mean(),
            "extra trees on oh, vf, shot number": trees.predict(inputs[[row]])[0],
        }.items():
            rows.setdefault(name, []).append([np.nan, value, np.nan])
        for name, width in (("Matérn GP on oh, vf", 2), (RIVAL, 3)):
            kernel = ConstantKernel() * Matern(np.ones(width), nu=2.5) + WhiteKernel(0.5)
            with warnings.catch_warnings(action="ignore"):
                gp = GaussianProcessRegressor(kernel, normalize_y=True).fit(
                    inputs[:row, :width], times
                )
            mean, spread = gp.predict(inputs[[row], :width], return_std=True)
            rows.setdefault(name, []).append(list(mean + spread * [-1.2816, 0, 1.2816]))
    return {name: np.array(values) for name, values in rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--develop", action="store_true")
    options = parser.parse_args()
    known, last = (120, 160) if options.develop else (160, 280)
    labels = options.folder / "shots.csv"
    table = pd.read_csv(labels).sort_values("shot")[:last]
    with tempfile.TemporaryDirectory() as scratch:
        ingest(Path(scratch, "A"), [options.folder / "traces.csv"], device=DEVICE, labels=labels)
        archive = Archive.open(Path(scratch, "A"))
        model = train(archive, Path(scratch, "M"), until=int(table["shot"].iloc[known - 1]))
        print((model.folder / "card.md").read_text())
        earlier = [info.shot for info in archive.infos[:known]]
        reference = Scenario.choose_reference(archive, earlier)
        bare, full = (Scenario.build(archive, m, reference, history=earlier) for m in (None, model))
        advisors = {
            "nextshot, GP alone": Advisor(bare),
            "nextshot": Advisor(full),
        }
        forecasts = baselines(table, known) | {
            name: forecast_in_turn(advisor, archive, archive.infos[known:last])
            for name, advisor in advisors.items()
        }
    shots, truth = (
        table["shot"].to_numpy()[known:],
        1e3 * table["disruption_time"].to_numpy()[known:],
    )
    blocks = [slice(first, first + BLOCK) for first in range(0, last - known, BLOCK)]
    for rows in blocks + [slice(None)] * (len(blocks) > 1):
        print(f"\nMeasured HBT-EP shots {shots[rows][0]} to {shots[rows][-1]}.\n")
        print_errors({name: own[rows] for name, own in forecasts.items()}, truth[rows], RIVAL)


if __name__ == "__main__":
    main()
