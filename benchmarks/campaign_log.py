"""What keeping the log adds to `record` plus `propose`, as a campaign grows.

python benchmarks/campaign_log.py [--shots 150 1500] [--rounds 9]

The log's share is the whole less the time that the optimizer and the allocation take.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from nextshot import Campaign
from nextshot.control import advice
from nextshot.control.advisor import Advisor
from nextshot.sim.tokamak.history import simulate

ADVISOR_CALLS = ("suggest", "forecast", "hypotheses", "outside_data")


def timed(owner: Any, name: str, spent: list[float]) -> None:
    """Add the duration of each call of `owner.name` to `spent`."""
    function = getattr(owner, name)

    def wrapper(*arguments: Any, **options: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments, **options)
        spent.append(time.perf_counter() - start)
        return result

    patch.object(owner, name, wrapper).start()


def record_one(campaign: Campaign, random: np.random.Generator) -> None:
    ranges = {name: setting.range for name, setting in campaign.device.settings.items()}
    settings = {name: random.uniform(*span) for name, span in ranges.items()}
    campaign.record(campaign.next_shot, settings, onset=random.uniform(1.6, 5.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, nargs="+", default=[150, 1500])
    parser.add_argument("--rounds", type=int, default=9)
    options, random, elsewhere = parser.parse_args(), np.random.default_rng(0), list[float]()
    for name in ADVISOR_CALLS:
        timed(Advisor, name, elsewhere)
    timed(advice, "make_plan", elsewhere)
    print("| Recorded shots | Record and propose (ms) | The log's share (ms) | Open (ms) |")
    print("|-|-|-|-|")
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign.create(Path(scratch, "c"), simulate(Path(scratch, "archive"), 20))
        for shots in options.shots:
            for _ in range(shots - len(campaign.shots)):
                record_one(campaign, random)
            campaign.propose({"beta_n": 3.1})
            rounds = []
            for _ in range(options.rounds):
                elsewhere.clear()
                start = time.perf_counter()
                record_one(campaign, random)
                campaign.propose({"beta_n": 3.1})
                whole = time.perf_counter() - start
                Campaign.open(campaign.folder)
                rounds.append([whole, whole - sum(elsewhere), time.perf_counter() - start - whole])
            print(f"| {shots} | {' | '.join(f'{1e3 * s:.0f}' for s in np.median(rounds, 0))} |")


if __name__ == "__main__":
    main()
