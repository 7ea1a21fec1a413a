"""From a table of logged shots to a figure of cumulative regret for several kernels.

python examples/kernels.py SHOTS.csv regret.png [--device FILE] [--model MODEL] [--seeds N]
"""

import argparse

from matplotlib.figure import Figure

from nextshot import replay
from nextshot.sim.report import BANDS, plotted
from nextshot.sim.tables import tables

KERNELS = ("matern12", "matern32", "matern52", "rbf")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("table", "figure", "--device", "--model"):
        parser.add_argument(name)
    parser.add_argument("--seeds", type=int, default=10)
    given = parser.parse_args()
    result = replay(
        given.table, given.model, "nextshot", device=given.device, kernel=KERNELS, seeds=given.seeds
    )
    print(result.description, *(table.markdown() for table in tables(result.runs)), sep="\n\n")

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    curves = plotted(result).query("panel == 'cumulative_regret'").groupby("contest", sort=False)
    for kernel, (_, curve) in zip(KERNELS, curves, strict=True):
        axes.plot(curve.x, curve.y, label=kernel)
        axes.fill_between(curve.x, curve.low, curve.high, alpha=0.15)
    origin = "Simulated" if result.about["simulated"] else "Logged"
    axes.set(xlabel="round", ylabel="cumulative regret (s)", title=f"{origin} shots. {BANDS}")
    axes.legend(title="kernel")
    figure.savefig(given.figure)
