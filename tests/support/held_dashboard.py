"""`nextshot`, in which building a scenario lasts for as long as the file $HOLD exists."""

import os
import time
from pathlib import Path

from nextshot.control.log.folder import Folder
from nextshot.ui.cli import main

build = Folder.build_scenario


def held(folder, recipe, seed, progress, *rest):
    while Path(os.environ["HOLD"]).exists():
        progress("Held", 0, 1)
        time.sleep(0.1)
    return build(folder, recipe, seed, progress, *rest)


if __name__ == "__main__":
    Folder.build_scenario = held
    main()
