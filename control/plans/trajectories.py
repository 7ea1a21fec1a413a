"""A plan as waveforms against time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from nextshot.control.plans.access import check_predictions
from nextshot.control.plans.plan import Plan
from nextshot.data_pipeline.device import Device

if TYPE_CHECKING:
    import xarray as xr

_PER_GYROTRON = {
    "power": ("MW", "Each gyrotron's power, averaged over its duty cycle"),
    "duty": ("1", "Each gyrotron's duty cycle"),
    "angle": ("degree", "Each mirror's poloidal angle; missing for a gyrotron that can't be used"),
}


def trajectories(
    device: Device, plan: Plan, actuators: Mapping[str, np.ndarray], predicted: "xr.Dataset | None"
) -> "xr.Dataset":
    """Every actuator against time, with what the gyrotrons deliver and the plasma's response.

    Args:
        actuators: (time[, rho]) waveforms for the plan's settings, by signal name.
        predicted: State signals with dimensions (quantile, time[, rho]); None without a model.

    Raises:
        InputError: The predicted density is too high for ECH.
    """
    import xarray as xr

    warnings = [*plan.warnings, *check_predictions(device, plan, predicted)]
    dataset = xr.Dataset(
        coords={"time": ("time", device.times.round(12), {"units": "s"})},
        attrs={"device": device.name, "warnings": "\n".join(warnings)},
    )
    waveforms = dict(actuators)
    if (heating := device.heating) and (deposition := plan.deposition(device)) is not None:
        total = plan.beam_waveform("power", device).sum(axis=1)
        waveforms |= {heating.profile: deposition, heating.total: total}
        for quantity, (unit, description) in _PER_GYROTRON.items():
            values = plan.beam_waveform(quantity, device)
            about = {"units": unit, "long_name": description}
            dataset[f"gyrotron_{quantity}"] = (("time", "gyrotron"), values, about)
        dataset.coords["gyrotron"] = [beam.name for beam in plan.steps[0].beams]
        dataset.attrs |= {"launch": plan.launch, "illustrative_hardware": int(plan.illustrative)}
    for name, values in waveforms.items():
        dataset[name] = (("time", "rho")[: values.ndim], values, _described(device, name))
    dataset = dataset.assign(_bare_settings(device, plan, dataset))
    if predicted is not None:
        dataset = dataset.assign(_predictions(device, dataset, predicted))
    if "rho" in dataset.dims:
        dataset = dataset.assign_coords(rho=("rho", device.rho, {"units": "1"}))
    return dataset


def _described(device: Device, name: str) -> dict[str, str]:
    if (signal := device.signals.get(name)) is None:
        return {}
    magnitude = " (magnitude)" if signal.signed else ""
    return {"units": signal.unit, "long_name": (signal.description or name) + magnitude}


def _bare_settings(device: Device, plan: Plan, dataset: "xr.Dataset") -> dict[str, tuple]:
    """Each setting that drives no waveform, as one of its own."""
    driving = {name for waveform in device.waveforms for name in waveform.settings}
    times, variables = [step.time or 0.0 for step in plan.steps], {}
    for name, setting in device.settings.items():
        if name not in driving:
            values = [step.delivered.get(name, plan.settings[name]) for step in plan.steps]
            about = {"units": setting.unit, "long_name": setting.description or name}
            variable = ("time", np.interp(device.times, times, values), about)
            variables[f"planned_{name}" if name in dataset else name] = variable
    return variables


def _predictions(
    device: Device, dataset: "xr.Dataset", predicted: "xr.Dataset"
) -> "dict[str, xr.DataArray]":
    """The predicted traces on the whole clock, missing where the model gives none."""
    near = device.time.step / 4
    traces = predicted.reindex(time=dataset["time"], method="nearest", tolerance=near)
    variables = {f"predicted_{name}": trace for name, trace in traces.data_vars.items()}
    beams = device.hardware.signals.beam_power if device.hardware else None
    if beams and beams in traces:
        median = traces[beams].sel(quantile=0.5, method="nearest", drop=True)
        variables["expected_beam_power"] = median.assign_attrs(long_name="Expected beam power")
    return variables
