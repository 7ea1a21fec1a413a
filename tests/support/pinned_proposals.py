"""A dozen proposals that one version of the method must keep giving.

They rest on a stored scenario, so nothing is trained or fitted anew. After raising METHOD_VERSION:

    python tests/support/pinned_proposals.py
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from nextshot import Campaign
from nextshot.control.optimizers.base import METHOD_VERSION

PINS = Path(__file__).parents[1] / "release/proposals.json"
CONTEXT, DAY, NEXT_DAY = {"beta_n": 3.0}, "2025-03-04", "2025-03-06"


def proposals(scratch):
    """By name, as an experiment goes on from the first release's stored campaign."""
    campaign = Campaign.open(shutil.copytree(PINS.parent / "399fc8e/campaign", scratch / "c"))

    def propose(context=CONTEXT, day=DAY, **options):
        return campaign.propose(context, day=day, **options)

    yield "as stored", propose()
    yield "cautious", propose(exploration="cautious")
    yield "exploring", propose(exploration="exploring")
    yield "with knots", propose(knots=[2, 5])
    ran = campaign.accept(propose())
    campaign.record(ran.shot, onset=2.0, day=DAY, proposal=ran.id)
    yield "after an onset", propose()
    yield "the next morning", propose(day=NEXT_DAY)
    (entry,) = campaign.tell(offset={"ech_center": 0.05})
    yield "told of an offset", propose()
    campaign.retract(entry)
    campaign.configure(require=["ech_power + 10*ech_width <= 2"])
    yield "with a requirement", propose()
    campaign.configure(require=[], free=["ech_on", "ech_off"])
    yield "with the heating's times free", propose()
    campaign.configure(maximize="beta_n", chance=0.2)
    yield "with a setting as the goal", propose({})
    yield "at another chance", propose({}, chance=0.1)
    campaign.configure(maximize="wmhd", chance=0.2)
    yield "with a quantity as the goal", propose()


def figures(scratch):
    return {
        name: {"settings": p.settings, "chances": [p.forecast.p_stable, *p.forecast.p_range]}
        for name, p in proposals(scratch)
    }


if __name__ == "__main__":
    if PINS.exists() and json.loads(PINS.read_text())["method"] == METHOD_VERSION:
        sys.exit(f"Version {METHOD_VERSION} is pinned already. Raise METHOD_VERSION first.")
    with tempfile.TemporaryDirectory() as folder:
        pins = {"method": METHOD_VERSION, "proposals": figures(Path(folder))}
    PINS.write_text(json.dumps(pins, indent=1) + "\n")
