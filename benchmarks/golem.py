"""Forecast how long measured GOLEM plasmas last, each from its settings and earlier shots alone.

    python benchmarks/golem.py ../shared/data/golem [--develop]

The last 300 plasma shots are forecast; with --develop, the 300 before them. The GP's
hyperparameters see only the shots before those.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measured import forecast_in_turn, print_errors

from nextshot import Archive, Scenario, ingest
from nextshot.control.optimizers.default import Advisor

DEVICE = Path(__file__).parents[1] / "examples" / "golem.toml"
TESTED = 300
RIVAL = "the previous shot"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--develop", action="store_true")
    options = parser.parse_args()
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


if __name__ == "__main__":
    main()
