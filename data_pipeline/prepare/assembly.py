"""From a reading on its source's grids, and what is already stored, to a prepared shot."""

from dataclasses import replace
from functools import partial

import numpy as np

from nextshot.data_pipeline.deposition import cell_volumes
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.description import GaussianWaveform, ScaledWaveform
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.prepare.beams import estimate_deposition, launch_direction, total_power
from nextshot.data_pipeline.prepare.heating import off_level, with_power
from nextshot.data_pipeline.prepare.preparation import DERIVED, prepare_shot
from nextshot.data_pipeline.shot import NO_FACTS, Facts, Shot, enclosed_volume
from nextshot.data_pipeline.sources.base import Reading
from nextshot.data_pipeline.traces import Trace, held_level, onto_cells, onto_rho, resample

FROM_MIRRORS = "estimated from mirror angles"
# A plasma further than this share from its target is not following it.
FOLLOWED_WITHIN = 0.1


def assemble(reading: Reading, label: Facts = NO_FACTS, stored: Shot | None = None) -> Shot:
    """Put a reading on the device's grids and prepare it.

    Of an earlier copy `stored`, it keeps the user's label and whatever the reading lacks.
    """
    device, grid = reading.device, reading.device.times
    if stored is not None and stored.info.simulated and reading.traces and not reading.simulated:
        stored = None
    signals = {
        name: resample(trace, grid)
        for name, trace in reading.traces.items()
        if trace.rho is None and (name in device.signals or name in device.settings)
    }
    signals |= _profiles(reading)
    _require_plasma(device, signals)
    _check_target(reading, signals)
    volume = _volume(reading, stored)
    native = {rule.signal: reading.traces.get(rule.signal) for rule in device.rules}
    if reading.stated.launch is None and (launch := launch_direction(reading)) is not None:
        reading.stated = reading.stated.updated(Facts(launch=launch))
    if device.heating is not None:
        native[device.heating.profile] = _add_heating(reading, device.heating, signals, volume)
    if stored is not None:
        label = stored.info.label.updated(label)
        _keep_stored(reading, stored, signals)
    if not signals and (reading.flags or (label == NO_FACTS and not reading.stated.has_outcome)):
        raise InputError("; ".join(reading.flags) or "it has no data")
    _prefer_labelled_aim(reading, label, signals)
    prepare = partial(
        prepare_shot,
        device,
        reading.shot,
        stated=reading.stated,
        label=label,
        volume=volume,
        native={name: trace for name, trace in native.items() if trace is not None},
        flags=reading.flags,
        provenance=reading.origins,
        simulated=reading.simulated,
    )
    shot = prepare(signals)
    for name in sorted(reading.if_followed & signals.keys()):
        if not _is_followed(device, shot, name):
            reading.flags.append(f"{name} doesn't count: the plasma is not seen to follow it")
            del signals[name]
            if not signals:
                raise InputError(reading.flags[-1])
            shot = prepare(signals)
    return shot


def _is_followed(device: Device, shot: Shot, name: str) -> bool:
    """Whether the plasma had settled at a target's highest level in flat-top before any onset."""
    scaled = (w for w in device.scaled if w.signal == name)
    achieved = shot.signals.get(next((w.achieved for w in scaled), None) or "")
    if achieved is None or (target := shot.signals.get(name)) is None:
        return False
    outcome = shot.info.ended(device)
    start = shot.info.start or 0.0
    end = min(outcome.time if outcome else np.inf, shot.info.end or np.inf)
    before = (device.times >= min(start, end - 3 * device.time.step)) & (device.times < end)
    known = before & (target > 0) & np.isfinite(achieved)
    if not known.any():
        return False
    held = np.flatnonzero(known & (target >= 0.9 * (held_level(target[known]) or 0.0)))
    settled = held[len(held) // 2 :]
    return bool(abs(np.median(achieved[settled] / target[settled]) - 1) <= FOLLOWED_WITHIN)


def _require_plasma(device: Device, signals: dict[str, np.ndarray]) -> None:
    if signals and not any(np.isfinite(values).any() for values in signals.values()):
        clock = f"{device.time.start:g} to {device.time.end:g} s"
        raise InputError(f"it has no sample on the clock, {clock}; check the unit of its times")
    rule = device.flat_top
    if rule is not None and rule.current in signals:
        level = held_level(signals[rule.current])
        if level is not None and abs(level) < rule.minimum:
            unit = device.unit_of(rule.current)
            raise InputError(
                f"it has no plasma: {rule.current} stays under {rule.minimum:g} {unit}"
            )


def _prefer_labelled_aim(reading: Reading, label: Facts, signals: dict[str, np.ndarray]) -> None:
    """Drop a deposition that is only an estimate, if the user has said where it was."""
    heating = reading.device.heating
    if heating is None or reading.origins.get(heating.profile) != FROM_MIRRORS:
        return
    if {heating.center, heating.width} <= label.settings.keys():
        del signals[heating.profile]
        reading.flags = [flag for flag in reading.flags if not flag.endswith(FROM_MIRRORS)]


def _profiles(reading: Reading) -> dict[str, np.ndarray]:
    device, profiles = reading.device, {}
    mapping = _rho_of_psi(reading) if reading.on_psi else None
    for name, trace in reading.traces.items():
        deposition = device.heating is not None and name == device.heating.profile
        if trace.rho is None or deposition or name not in {*device.signals, "enclosed_volume"}:
            continue
        rho = trace.rho
        if name in reading.on_psi and mapping is not None and mapping.rho is not None:
            rho = onto_rho(mapping.values, mapping.rho, rho)
        elif name in reading.on_psi:
            rho = np.sqrt(np.abs(rho))
            reading.flags.append(f"{name} is placed at rho = sqrt(psi), for want of an equilibrium")
        profiles[name] = onto_rho(resample(trace, device.times), rho, device.rho)
    if "enclosed_volume" in profiles:
        volumes = profiles.pop("enclosed_volume")
        reading.traces["enclosed_volume"] = Trace(device.times, volumes, device.rho)
    return profiles


def _rho_of_psi(reading: Reading) -> Trace | None:
    """rho against normalised psi at each grid time: the equilibrium's own, or else from q."""
    grid = reading.device.times
    if (trace := reading.traces.get("rho_of_psi")) is not None:
        return Trace(grid, resample(trace, grid), trace.rho)
    if "q" not in reading.on_psi or (psi := reading.traces["q"].rho) is None:
        return None
    q = np.abs(resample(reading.traces["q"], grid))
    # Toroidal flux is the integral of q over poloidal flux, and rho is its normalised root.
    flux = np.cumsum((q[:, 1:] + q[:, :-1]) * np.diff(psi), axis=1)
    flux = np.pad(flux, ((0, 0), (1, 0))) / np.where(flux[:, -1:] > 0, flux[:, -1:], np.nan)
    return Trace(grid, np.sqrt(flux), psi)


def _check_target(reading: Reading, signals: dict[str, np.ndarray]) -> None:
    """Scale the programmed current to the measured one: sources keep it in A or in volts."""
    rule = reading.device.flat_top
    if rule is None or rule.target not in signals or rule.current not in signals:
        return
    target, current = (held_level(signals[name]) for name in (rule.target, rule.current))
    if not target:
        del signals[rule.target], reading.origins[rule.target]
    elif current and abs(current) > rule.minimum and not 0.6 < abs(target / current) < 1.7:
        signals[rule.target] = signals[rule.target] * abs(current / target)
        reading.flags.append(f"{rule.target} is in an unknown unit, so it is scaled to the current")


def _volume(reading: Reading, stored: Shot | None) -> np.ndarray | None:
    """(rho,) the shot's median V(rho), or its median volume times rho²."""
    if (trace := reading.traces.get("enclosed_volume")) is not None:
        rising = trace.values[np.all(np.diff(trace.values) > 0, axis=1)]
        if len(rising) and 0.2 < np.median(rising[:, -1]) / reading.device.volume < 5:
            return np.median(rising, axis=0)
    if (trace := reading.traces.get("volume")) is not None:
        total = np.nanmedian(trace.values)
        if 0.2 < total / reading.device.volume < 5:
            return total * reading.device.rho**2
        reading.flags.append(f"a volume of {total:.3g} m^3 is implausible, so it is left out")
    return None if stored is None else stored.volume


def _add_heating(
    reading: Reading,
    waveform: GaussianWaveform,
    signals: dict[str, np.ndarray],
    volume: np.ndarray | None,
) -> Trace | None:
    """Add the power and the deposition to `signals`, and return the deposition on its own radii."""
    device, grid = reading.device, reading.device.times
    volume = enclosed_volume(device) if volume is None else volume
    off = off_level(device, waveform)
    if waveform.total not in signals and reading.beams and not reading.all_beams:
        reading.flags.append(f"{waveform.total} is unknown: the gyrotrons listed may not be all")
    elif waveform.total not in signals and reading.beams:
        signals[waveform.total] = total_power(reading)
        reading.origins[waveform.total] = "sum over gyrotrons"
    power = signals.get(waveform.total)
    trace = reading.traces.get(waveform.profile)
    shape = reading.traces.get("deposition_shape", trace)
    if shape is None or not np.any(shape.values > 0):
        if power is None or not np.any(power > off) or waveform.center in signals:
            return None
        if (shape := estimate_deposition(reading, signals)) is None:
            return None
        reading.origins[waveform.profile] = FROM_MIRRORS
        reading.flags.append(f"{waveform.center} and {waveform.width} are {FROM_MIRRORS}")
    elif trace is None:
        reading.origins[waveform.profile] = reading.origins.pop("deposition_shape")
    shape = replace(shape, times=grid, values=resample(shape, grid))
    assert shape.rho is not None
    coarse = onto_cells(shape.values, shape.rho, device.rho_points)
    if power is None and trace is not None:
        power = signals[waveform.total] = coarse @ cell_volumes(volume)
        reading.origins[waveform.total] = f"integral of {waveform.profile}"
    if power is None:
        del reading.origins[waveform.profile]
    else:
        signals[waveform.profile] = with_power(coarse, power, off, volume)
    return shape


def _keep_stored(reading: Reading, stored: Shot, signals: dict[str, np.ndarray]) -> None:
    """Fill in what a new reading lacks from the stored copy of its shot."""
    device, info = reading.device, stored.info
    kept = [n for n in stored.signals if n not in signals and info.provenance.get(n) != DERIVED]
    if signals and not kept:
        return
    settings = settings_without_traces(device, stored) if kept else {}
    # An estimate is made anew, or dropped, whenever the mirrors are read again.
    outdated = reading.beams and FROM_MIRRORS in info.provenance.values()
    if (heating := device.heating) and (
        outdated or {heating.profile, heating.center} & signals.keys()
    ):
        settings = {name: value for name, value in settings.items() if name not in heating.settings}
        kept = [name for name in kept if name != heating.profile]
    else:
        reading.flags += [flag for flag in info.flags if flag.endswith((FROM_MIRRORS, "Gaussian"))]
    for name, value in settings.items():
        signals.setdefault(name, np.full(len(device.times), value))
    signals |= {name: stored.signals[name] for name in kept}
    reading.origins |= {name: info.provenance[name] for name in kept if name in info.provenance}
    of_units = tuple(f"{name} is {start}" for name in kept for start in ("implausible", "in an"))
    reading.flags += [flag for flag in info.flags if flag.startswith(of_units)]
    launch = None if info.launch == "unknown" else info.launch
    reading.stated = Facts(day=info.day, launch=launch).updated(info.stated).updated(reading.stated)
    reading.simulated |= info.simulated


def settings_without_traces(device: Device, shot: Shot) -> dict[str, float]:
    """The settings that came from finer radii or other columns than the shot's signals hold."""
    traced = set(shot.signals)
    for waveform in device.waveforms:
        if isinstance(waveform, ScaledWaveform):
            if traced & {waveform.signal, waveform.achieved}:
                traced.add(waveform.setting)
        elif waveform.total in traced:
            traced.add(waveform.power)
    return {name: value for name, value in shot.info.settings.items() if name not in traced}
