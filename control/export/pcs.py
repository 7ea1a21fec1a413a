"""ECH target files: 101 power densities in MW/m³, on rho = 0, 0.01, ..., 1.

The control system steers its own gyrotrons to match a target, so the file holds the Gaussian of
the delivered controls, and not the sum of the planned beams.
"""

import csv
from collections.abc import Callable
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from nextshot.control.plans.plan import Plan
from nextshot.control.plans.profiles import fine_cells, sampled_gaussian

if TYPE_CHECKING:
    import pandas as pd

Layout = Callable[[np.ndarray], str]


def plain_layout(profile: np.ndarray) -> str:
    return "".join(f"{value:.8f}\n" for value in profile)


def pcs_layout(profile: np.ndarray) -> str:
    rows = "".join(f"|row {index}" for index in range(len(profile)))
    values = "".join(f"\t{value:.8f}\n" for value in profile)
    return f"COL_NAMES=|MW/m^3\nROW_NAMES={rows}\n{values}"


def target_files(plan: Plan, layout: Layout, name: str) -> dict[str, bytes]:
    """One target; or, as a target has no time axis, one for each knot and their schedule."""
    import pandas as pd

    assert plan.heating
    cells = fine_cells(plan.heating.volume)
    targets = [
        layout(sampled_gaussian(*plan.heating.gaussian(step.delivered), cells)).encode()
        for step in plan.steps
    ]
    if not plan.knots:
        return {name: targets[0]}
    stem, suffix = PurePath(name).stem, PurePath(name).suffix
    names = [f"{stem}.knot{index + 1:02d}{suffix}" for index in range(len(targets))]
    on, off = plan.heating_window
    schedule = pd.DataFrame(
        {"time": time, "file": file, **controls, "heating_on": on, "heating_off": off}
        for (time, controls), file in zip(plan.knots, names, strict=True)
    )
    files = dict(zip(names, targets, strict=True))
    return files | {f"{stem}.schedule.csv": csv_bytes(schedule)}


def csv_bytes(table: "pd.DataFrame") -> bytes:
    """A table as CSV, in which no text would run as a spreadsheet formula."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    text = table.select_dtypes(exclude="number").map(inert)
    safe = table.assign(**text).rename(columns=inert)
    # A spreadsheet starts a row at a bare carriage return, which minimal quoting leaves bare.
    bare = any("\r" in str(cell) for cell in (*safe.columns, *text.to_numpy().flat))
    quoting = csv.QUOTE_ALL if bare else csv.QUOTE_MINIMAL
    options = {"index": False, "lineterminator": "\n", "float_format": "%.9g"}
    return safe.to_csv(quoting=quoting, **options).encode()
