"""Forecast measured HBT-EP disruption times, each from the two settings and earlier shots alone.

    python benchmarks/hbtep.py ../shared/data/hbtep [--develop]

The model and the GP's hyperparameters see the first 200 shots, and the last 80 are forecast.
With --develop they see the first 140, and shots 141 to 200 are forecast.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from ablations import ABLATIONS
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from nextshot import Archive, Scenario, ingest, train
from nextshot.control.optimizers.default import Advisor
from nextshot.models.observation import observe

DEVICE = Path(__file__).parents[1] / "examples" / "hbt-ep.toml"
RIVAL = "Matérn GP on oh, vf, shot number"


def ours(advisor: Advisor, archive: Archive, known: int, last: int) -> np.ndarray:
    """(shot, 3) the 10%, 50% and 90% times in ms."""
    rows = []
    for info in archive.infos[known:last]:
        forecast = advisor.forecast(info.settings, info.shot)
        # Beyond the end of the curve, its end is the best that can be said.
        rows.append([forecast.onset_quantile(q) or forecast.times[-1] for q in (0.1, 0.5, 0.9)])
        advisor.tell(observe(archive.device, info))
    return 1e3 * np.array(rows)


def baselines(table: pd.DataFrame, known: int) -> dict[str, np.ndarray]:
    """(shot, 3) like `ours`, with NaN for the interval where there is none. All refit each shot."""
    rows: dict[str, list[list[float]]] = {}
    for row in range(known, len(table)):
        past = table[:row]
        times = 1e3 * past["disruption_time"]
        inputs = ((table - past.mean()) / past.std())[["oh", "vf", "shot"]].to_numpy()
        trees = ExtraTreesRegressor(200, min_samples_leaf=3, random_state=0).fit(
            inputs[:row], times
        )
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


def with_error(values: np.ndarray, sign: str = "") -> str:
    return f"{values.mean():{sign}.2f} ± {values.std(ddof=1) / len(values) ** 0.5:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--develop", action="store_true")
    options = parser.parse_args()
    known, last = (140, 200) if options.develop else (200, 280)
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
            "nextshot, no drift": ABLATIONS["no-drift"](full, 0),
            "nextshot": Advisor(full),
        }
        forecasts = baselines(table, known) | {
            name: ours(advisor, archive, known, last) for name, advisor in advisors.items()
        }
    truth = 1e3 * table["disruption_time"].to_numpy()[known:]
    errors = {name: np.abs(rows[:, 1] - truth) for name, rows in forecasts.items()}
    print("| Forecast | Mean absolute error (ms) | Less the last GP's | Inside the 80% interval |")
    print("|-|-|-|-|")
    for name, (low, _, high) in ((name, rows.T) for name, rows in forecasts.items()):
        inside = "" if np.isnan(low).any() else f"{((low <= truth) & (truth <= high)).mean():.0%}"
        paired = "" if name == RIVAL else with_error(errors[name] - errors[RIVAL], "+")
        print(f"| {name} | {with_error(errors[name])} | {paired} | {inside} |")


if __name__ == "__main__":
    main()
