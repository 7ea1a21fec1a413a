"""A plan as files for machines: its ECH target, and its waveforms as CSV, netCDF and JSON."""

import csv
import io
import json
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from nextshot.control.export.bundle import Bundle
from nextshot.control.plans.plan import Plan
from nextshot.control.plans.profiles import fine_cells, sampled_gaussian


def plain_layout(profile: np.ndarray) -> str:
    return "".join(f"{value:.8f}\n" for value in profile)


def pcs_layout(profile: np.ndarray) -> str:
    rows = "".join(f"|row {index}" for index in range(len(profile)))
    values = "".join(f"\t{value:.8f}\n" for value in profile)
    return f"COL_NAMES=|MW/m^3\nROW_NAMES={rows}\n{values}"


def target_files(plan: Plan, format: str, name: str) -> dict[str, bytes]:
    """One ECH target; or, as a target has no time axis, one for each knot and their schedule.

    It is 101 power densities in MW/m³, on rho = 0, 0.01, ..., 1. The control system steers its own
    gyrotrons to match a target, so the file holds the Gaussian of the delivered controls, and not
    the sum of the planned beams.
    """
    assert plan.heating
    layout = pcs_layout if format == "pcs" else plain_layout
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


def csv_bytes(table: pd.DataFrame) -> bytes:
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


def csv_file(bundle: Bundle) -> bytes:
    """A row a time step, with a column for each gyrotron, quantile or radius of a variable.

    Predicted profiles would take hundreds of columns, and are left to the other formats.
    """
    dataset = bundle.trajectories
    columns = {"time": dataset["time"].to_numpy()}
    labels = {"gyrotron": "{}_{}", "quantile": "{}_q{:g}", "rho": "{}_rho{:.4f}"}
    for name, variable in sorted(dataset.data_vars.items(), key=lambda item: "rho" in item[1].dims):
        if variable.ndim == 1:
            columns[str(name)] = variable.to_numpy()
        elif variable.ndim == 2:
            (other,) = (str(dim) for dim in variable.dims if dim != "time")
            values = variable.transpose(other, "time").to_numpy()
            for label, column in zip(variable[other].to_numpy(), values, strict=True):
                columns[labels[other].format(name, label)] = column
    flags = {"simulated": bundle.simulated, "illustrative_hardware": bundle.plan.illustrative}
    return csv_bytes(pd.DataFrame(columns | {name: int(flag) for name, flag in flags.items()}))


def netcdf_file(bundle: Bundle) -> bytes:
    dataset = bundle.trajectories.assign_attrs(
        shot=bundle.shot,
        simulated=int(bundle.simulated),
        warnings="\n".join(bundle.all_warnings),
        summary=json.dumps(bundle.summary()),
    )
    buffer = io.BytesIO()
    dataset.to_netcdf(buffer, engine="h5netcdf")
    return buffer.getvalue()


def json_file(bundle: Bundle) -> bytes:
    """The summary, the plan, the survival curve and every waveform, with null for a gap."""
    content = bundle.summary() | {
        "plan": bundle.plan.model_dump(mode="json"),
        "survival": {"time": bundle.forecast.times, "chance": bundle.forecast.chances},
        "trajectories": {
            str(name): _variable(variable)
            for name, variable in bundle.trajectories.variables.items()
        },
    }
    return (json.dumps(content, allow_nan=False) + "\n").encode()


def _variable(variable: xr.Variable) -> dict[str, Any]:
    values = variable.to_numpy()
    if values.dtype.kind == "f":
        values = np.where(np.isfinite(values), values, np.array(None))
    return {"dims": variable.dims, "units": variable.attrs.get("units"), "values": values.tolist()}


WRITERS = {"csv": csv_file, "netcdf": netcdf_file, "json": json_file}
