"""`nextshot`, in which slow work lasts for as long as the file $HOLD exists."""

import os
import time
from pathlib import Path

from nextshot import Campaign
from nextshot.control.log.folder import Sources
from nextshot.ui.cli import main


def hold(owner, name):
    work = getattr(owner, name)

    def held(*arguments, **options):
        while Path(os.environ["HOLD"]).exists():
            for progress in filter(callable, (*arguments, *options.values())):
                progress("Held", 0, 1)
            time.sleep(0.1)
        return work(*arguments, **options)

    setattr(owner, name, held)


if __name__ == "__main__":
    hold(Sources, "build_scenario")
    for name in ("propose", "plan", "update"):
        hold(Campaign, name)
    main()
