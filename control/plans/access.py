"""Checks that the plasma will absorb the planned power. Unabsorbed ECH damages the machine."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nextshot.control.plans.plan import Plan
from nextshot.control.wording import settings_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.description import ScaledWaveform
from nextshot.data_pipeline.device.hardware import Hardware
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import Shot

Bands = Mapping[Any, Any]
"""The predicted "time", and each signal's (low, median, high) by time[, rho]. A Dataset will do."""
MEDIAN, HIGH = 1, 2
NEAR_CUTOFF = 0.9
"""The share of the cutoff density from which a plan is refused."""

_NEAR_FULL_BEAMS = 0.95  # A model trained on saturated beams predicts up to their limit, not past.
_NEAR_TARGET = 0.9
_LAST_SAMPLES = 5
_UNCHECKED_STEPS = 10  # how long ECH may outlast the reference's flat-top without a warning


def check_reference(device: Device, plan: Plan, reference: Shot | None) -> list[str]:
    """Refuse a plan whose reference shot is outside an angle table; return what else to know."""
    if (hardware := device.hardware) is None:
        return []
    warnings = _beam_estimate(device, hardware, plan, reference)
    if not _tables_in_use(hardware, plan):
        return warnings
    names = hardware.signals
    levels, causes = {}, {}
    for name in filter(None, (names.field, names.density, names.density_profile)):
        levels[name] = _held(device, plan.heating_window, reference, name)
        if setting := _setting_for(device, hardware, name):
            shape = _per_unit(device, reference, setting, name, levels[name])
            levels[name], causes[setting] = shape * plan.settings[setting], plan.settings[setting]
    if problem := _access_problem(device, hardware, plan, levels):
        if causes or reference is None:
            raise InputError(
                f"With {settings_text(device, causes)}, the shot would have {problem} Choose "
                "another value, or another reference shot."
            )
        raise InputError(
            f"Reference shot {reference.info.shot} has {problem} Choose another reference shot or "
            "heating window."
        )
    wanted = {"field": names.field, "density": names.density}
    if unknown := [what for what, name in wanted.items() if not len(levels.get(name or "", ()))]:
        warnings.append(
            f"ECH access was not checked: no reference shot gives the {' or '.join(unknown)}. "
            "Confirm that the plasma will absorb the power."
        )
    end = reference.info.end if reference else None
    if end is not None and plan.heating_window[1] > end + _UNCHECKED_STEPS * device.time.step:
        warnings.append(
            f"ECH access was checked only until {end:.3g} s, when the reference shot's flat-top "
            f"ends. ECH stays on until {plan.heating_window[1]:.3g} s."
        )
    return warnings + (launch_warnings(hardware, reference.info.launch) if reference else [])


def accessible(device: Device, reference: Shot | None, window: Span | None) -> dict[str, Span]:
    """For each setting of the field or the density, the values at which every angle table holds."""
    if (hardware := device.hardware) is None:
        return {}
    names = hardware.signals
    spans: dict[str, Span] = {}
    for table in (hardware.tables[gyrotron.table] for gyrotron in hardware.gyrotrons.values()):
        cutoff = 0.999 * NEAR_CUTOFF * table.cutoff_density
        for name, (least, most) in (
            (names.field, table.field),
            (names.density, (table.density[0], min(table.density[1], cutoff))),
            (names.density_profile, (0.0, cutoff)),
        ):
            if name and (setting := _setting_for(device, hardware, name)):
                held = _held(device, window or (-np.inf, np.inf), reference, name)
                shape = np.abs(_per_unit(device, reference, setting, name, held))
                if len(shape := shape[shape > 0]):
                    low, high = spans.get(setting, (0.0, np.inf))
                    low, high = max(low, least / shape.min()), min(high, most / shape.max())
                    spans[setting] = (float(low), float(high))
    return spans


def check_predictions(device: Device, plan: Plan, predicted: Bands | None) -> list[str]:
    """Refuse a plan whose predicted density is outside an angle table; return what else to know."""
    if (hardware := device.hardware) is None or predicted is None:
        return []
    names, warnings = hardware.signals, []

    def problem_at(edge: int) -> str | None:
        known = [n for n in (names.density, names.density_profile) if n and n in predicted]
        levels = {name: _heated(plan, predicted, name)[edge] for name in known}
        return _access_problem(device, hardware, plan, levels)

    if problem := problem_at(MEDIAN):
        raise InputError(f"The model predicts {problem} Lower the density or change the settings.")
    if problem := problem_at(HIGH):
        warnings.append(f"The top of the predicted band has {problem}")
    median = {name: np.asarray(predicted[name])[MEDIAN] for name in predicted}
    return warnings + _beam_shortfall(device, hardware, plan, median)


def _heated(plan: Plan, predicted: Bands, name: str) -> np.ndarray:
    times, (on, off) = np.asarray(predicted["time"]), plan.heating_window
    return np.asarray(predicted[name])[:, (times >= on) & (times <= off)]


def cutoff_margin(
    device: Device, plan: Plan, reference: Shot | None, predicted: Bands | None
) -> float | None:
    """The share of the cutoff density that is left in the beams' path, if that is known.

    The density is the highest of the predicted median, or without a model of the reference shot.
    """
    assert device.hardware is not None
    hardware, margins = device.hardware, []
    for name in filter(None, (hardware.signals.density_profile, hardware.signals.density)):
        values = _held(device, plan.heating_window, reference, name)
        if predicted is not None and name in predicted:
            values = _heated(plan, predicted, name)[MEDIAN]
        elif setting := _setting_for(device, hardware, name):
            values = plan.settings[setting] * _per_unit(device, reference, setting, name, values)
        for table, depth in _tables_in_use(hardware, plan).items():
            if peak := _peak_in_path(device, values, depth):
                margins.append(1 - peak / hardware.tables[table].cutoff_density)
    return min(margins, default=None)


def _peak_in_path(device: Device, values: np.ndarray, depth: float) -> float:
    """Of (time[, rho]) densities, from the edge in to `depth`; 0 if there are none."""
    if values.ndim == 2:
        values = values[:, device.rho >= depth - device.rho[1]]
    return float(values[np.isfinite(values)].max(initial=0.0))


def _beam_shortfall(device: Device, hardware: Hardware, plan: Plan, median: Bands) -> list[str]:
    """Whether the model expects the beams to saturate, or else their target to be missed."""
    names, most = hardware.signals, hardware.max_beam_power
    if most and names.beam_power and names.beam_power in median:
        needed = median[names.beam_power]
        if np.count_nonzero(needed >= _NEAR_FULL_BEAMS * most) * device.time.step >= 0.2:
            return [
                f"{_target_text(device, plan)} needs more beam power than there is: the model "
                f"expects up to {np.nanmax(needed):.1f} MW, of {most:g} MW."
            ]
    for waveform in device.waveforms:
        if waveform.kind == "scaled" and waveform.setting == names.beam_target:
            achieved = median.get(waveform.achieved)
            reached = np.nan if achieved is None else float(np.nanmax(achieved))
            if reached < _NEAR_TARGET * plan.settings[waveform.setting]:
                return [
                    f"The model expects {_target_text(device, plan)} to be missed, with at most "
                    f"{reached:.3g}. The beams may fall short, or the model may be out of range."
                ]
    return []


def _tables_in_use(hardware: Hardware, plan: Plan) -> dict[str, float]:
    """For each table that a powered beam uses, the innermost rho that such a beam must reach."""
    depths: dict[str, float] = {}
    powered = {beam.name for step in plan.steps for beam in step.beams if beam.power > 0}
    for beam in (beam for step in plan.steps for beam in step.beams if beam.name in powered):
        table = hardware.gyrotrons[beam.name].table
        depth = (beam.center or 0.0) - 2 * (beam.width or 0.0)
        depths[table] = min(depths.get(table, 1.0), depth)
    return depths


def _access_problem(
    device: Device, hardware: Hardware, plan: Plan, levels: Mapping[str, np.ndarray]
) -> str | None:
    """What is wrong with the (time[, rho]) `levels` of the field and density, if anything."""
    names = hardware.signals
    for table_name, depth in _tables_in_use(hardware, plan).items():
        table = hardware.tables[table_name]
        for name in (names.density_profile, names.density):
            peak = _peak_in_path(device, levels.get(name or "", np.empty(0)), depth)
            if name and peak >= NEAR_CUTOFF * table.cutoff_density:
                return (
                    f"{name} up to {peak:.3g} {device.signals[name].unit} in the beams' path, "
                    f"within {1 - NEAR_CUTOFF:.0%} of the ECH cutoff at "
                    f"{table.cutoff_density:g} or past it."
                )
        for name, (low, high) in ((names.field, table.field), (names.density, table.density)):
            values = np.abs(levels.get(name or "", np.empty(0)))
            outside = values[(values < low - 1e-6) | (values > high + 1e-6)]
            if name and len(outside):
                worst = outside[np.abs(outside - (low + high) / 2).argmax()]
                return (
                    f"{name} of {worst:.3g} {device.signals[name].unit} while ECH is on, but the "
                    f"angle table '{table_name}' holds only from {low:g} to {high:g}."
                )
    return None


def _held(device: Device, window: Span, reference: Shot | None, name: str) -> np.ndarray:
    """(time[, rho]) the values that the reference gives a signal in the heating window.

    A mode changes the plasma, so what follows the onset counts only for the field, or if the
    heating comes on after it. The last values before the onset then count too. Glitches of one or
    two samples are dropped. With no samples, the shot's level stands in.
    """
    if reference is None:
        return np.empty(0)
    info, times, margin = reference.info, device.times, device.time.step / 2
    values = reference.signals.get(name, np.full(len(times), np.nan))
    known = np.isfinite(values).reshape(len(times), -1).any(axis=1)
    known &= times < (np.inf if info.end is None else info.end)
    heated = known & (times > window[0] - margin) & (times < window[1] + margin)
    before = known & (times < (np.inf if info.onset is None else info.onset))
    if not (heated & before).any():
        heated[np.flatnonzero(before & (times < window[0]))[-_LAST_SAMPLES:]] = True
    elif not (device.hardware and name == device.hardware.signals.field):
        heated &= before
    if heated.any():
        padded = np.pad(values[heated], [(2, 2)] + [(0, 0)] * (values.ndim - 1), "reflect")
        return np.sort(sliding_window_view(padded, 5, axis=0))[..., 2]
    return np.array([info.scenario[name]] if name in info.scenario else [])


def _setting_for(device: Device, hardware: Hardware, signal: str) -> str | None:
    """The setting that scales a signal, if any. The density's scales its profile too."""
    names = hardware.signals
    scaled = {signal, names.density or signal} if signal == names.density_profile else {signal}
    for waveform in device.waveforms:
        if isinstance(waveform, ScaledWaveform) and scaled & {waveform.signal, waveform.achieved}:
            return waveform.setting
    return next((name for name in device.settings if name in scaled), None)


def _per_unit(
    device: Device, reference: Shot | None, setting: str, signal: str, held: np.ndarray
) -> np.ndarray:
    """(time[, rho]) what `held` would be if the setting were 1."""
    own = reference.info.settings.get(setting) if reference else None
    if device.signals[signal].profile:
        return held / abs(own) if own else held[:0]
    level = own or (float(np.median(held)) if len(held) else None)
    return np.append(np.abs(held / level) if level else [], 1.0)


def launch_warnings(hardware: Hardware, launch: str) -> list[str]:
    """`launch` is that of the shots on which the forecast rests."""
    if launch == hardware.launch:
        return []
    past = "an unknown launch direction" if launch == "unknown" else f"{launch} launch"
    return [
        f"This plan uses {hardware.launch} launch, but the forecast rests on shots with {past}. "
        "The direction of the driven current changes its effect on the mode, so choose a "
        f"reference shot with {hardware.launch} launch if there is one."
    ]


def _beam_estimate(
    device: Device, hardware: Hardware, plan: Plan, reference: Shot | None
) -> list[str]:
    """Scale the reference's beam power in proportion, which is a floor: confinement degrades."""
    target, power = hardware.signals.beam_target, hardware.signals.beam_power
    if not (reference and target and power and hardware.max_beam_power):
        return []
    used = _held(device, plan.heating_window, reference, power)
    past = reference.info.settings.get(target)
    if not len(used) or not past or target not in plan.settings:
        return []
    needed = float(np.nanmedian(used)) * plan.settings[target] / past
    if needed <= hardware.max_beam_power:
        return []
    return [
        f"{_target_text(device, plan)} needs more beam power than there is: about "
        f"{needed:.1f} MW by scaling the reference shot, of {hardware.max_beam_power:g} MW."
    ]


def _target_text(device: Device, plan: Plan) -> str:
    name = device.hardware.signals.beam_target if device.hardware else None
    target = {name: plan.settings[name]} if name in plan.settings else {}
    return settings_text(device, target) or "This plan"
