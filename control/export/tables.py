"""A plan's waveforms as CSV, netCDF and JSON."""

import io
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from nextshot.control.export.bundle import Bundle
from nextshot.control.export.pcs import csv_bytes

if TYPE_CHECKING:
    import xarray as xr


def csv_file(bundle: Bundle) -> bytes:
    """A row a time step, with a column for each gyrotron, quantile or radius of a variable.

    Predicted profiles would take hundreds of columns, and are left to the other formats.
    """
    import pandas as pd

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


def _variable(variable: "xr.Variable") -> dict[str, Any]:
    values = variable.to_numpy()
    if values.dtype.kind == "f":
        values = np.where(np.isfinite(values), values, np.array(None))
    return {"dims": variable.dims, "units": variable.attrs.get("units"), "values": values.tolist()}
