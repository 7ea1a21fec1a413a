"""How often `nextshot check` tells habitual and reactive operators from random ones; its cost.

    python benchmarks/check.py [--seeds final] [--cost virtual-1]

The aim is the first control and the power the last, also on the plants that have no ECH.
"""

import argparse
import tempfile
import time
from pathlib import Path

from grounds import SEEDS, sites

from nextshot import check, train
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.data_pipeline.progress import silent


def score_verdicts(seeds: str) -> None:
    print("| Simulated archives | Right | Wrong on |\n|-|-|-|")
    for kind, doubted in {"habitual": [0], "reactive": [-1], "randomised": []}.items():
        wrong, own = [], sites(seeds, [kind])
        for site in own:
            controls = check(site.archive(silent), walk=False).controls
            sound = [support.verdict == "supported" for support in controls.values()]
            if not (not sound[doubted[0]] if doubted else sound[0] and sound[-1]):
                wrong.append(f"{site.plant} {site.seed}")
        print(f"| {kind} | {len(own) - len(wrong)} of {len(own)} | {', '.join(wrong)} |")


def score_cost(name: str) -> None:
    (site,) = sites("dev", [name])
    archive = site.archive(silent)
    with tempfile.TemporaryDirectory() as scratch:
        start = time.process_time()
        model = train(archive, Path(scratch, "model"), workers=SERIAL)
        training = time.process_time() - start
        checked = check(archive, model, workers=SERIAL)
        checked.page()
        checking = time.process_time() - start - training
    print(*checked.sentences(), sep="\n")
    print(
        f"{len(archive.infos)} simulated shots, in processor time: training {training:.0f} s, "
        f"the check and its page {checking:.0f} s, or {checking / training:.1f} trainings."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", choices=SEEDS, default="dev")
    parser.add_argument("--cost", metavar="ARCHIVE", help="time this one instead")
    options = parser.parse_args()
    score_cost(options.cost) if options.cost else score_verdicts(options.seeds)
