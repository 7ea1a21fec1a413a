"""What the gyrotrons' powers and mirror angles say about a shot's heating."""

import numpy as np

from nextshot.data_pipeline.deposition import gaussian_deposition
from nextshot.data_pipeline.shot import Launch, enclosed_volume
from nextshot.data_pipeline.sources.base import Reading
from nextshot.data_pipeline.traces import Trace, resample
from nextshot.data_pipeline.units import conversion

FINE_RHO = np.linspace(0.0, 1.0, 101)
RADIAL_ANGLE = 180.0
RADIAL_WITHIN = 3.0
ANGLE_SLACK = 0.25  # degrees, for the noise of a mirror at the end of its table
# The share of the power that the listed gyrotrons must account for, or agree on.
MOST = 0.85


def _powers(reading: Reading) -> np.ndarray:
    """(gyrotron, time) in the device's unit."""
    device = reading.device
    assert device.heating is not None
    factor = conversion("W", device.signals[device.heating.total].unit)
    return factor * np.array([resample(beam.power, device.times) for beam in reading.beams])


def total_power(reading: Reading) -> np.ndarray:
    """(time,) summed over gyrotrons, and NaN where none has a sample."""
    powers = _powers(reading)
    return np.where(np.isnan(powers).all(axis=0), np.nan, np.nansum(powers, axis=0))


def _angle(trace: Trace | None, grid: np.ndarray) -> np.ndarray | None:
    """(time,) degrees. A mirror stays where it was last seen, and 0 means that it wasn't."""
    if trace is None or not len((trace := trace.take(trace.values > 0)).times):
        return None
    return trace.values[np.maximum(np.searchsorted(trace.times, grid, side="right") - 1, 0)]


def estimate_deposition(reading: Reading, signals: dict[str, np.ndarray]) -> Trace | None:
    """The sum of each beam's Gaussian, if the site's own angle tables hold for this shot."""
    device, grid, hardware = reading.device, reading.device.times, reading.device.hardware
    if hardware is None or device.heating is None or not reading.beams:
        return None
    if hardware.illustrative or reading.stated.launch not in (None, hardware.launch):
        why = "illustrative" if hardware.illustrative else f"for {hardware.launch} launch"
        reading.flags.append(f"the aim is not estimated from mirror angles: the table is {why}")
        return None
    volume = enclosed_volume(device)[-1] * FINE_RHO**2
    profile, covered = np.zeros((len(grid), len(FINE_RHO))), 0.0
    powers = np.maximum(np.nan_to_num(_powers(reading)), 0.0)
    for beam, power in zip(reading.beams, powers, strict=True):
        angle, table = _angle(beam.poloidal, grid), hardware.table_for(beam.name)
        on = power > 0.05 * powers.max()
        if angle is None or table is None or not on.any():
            continue
        field, density = (
            _level(signals.get(name or ""), on)
            for name in (hardware.signals.field, hardware.signals.density)
        )
        ranges = {"field": (field, table.field), "density": (density, table.density)}
        on &= (angle >= table.angle[0] - ANGLE_SLACK) & (angle <= table.angle[-1] + ANGLE_SLACK)
        outside = [
            n for n, (level, (low, high)) in ranges.items() if level and not low <= level <= high
        ]
        if outside or not on.any():
            what = f"the {outside[0]}" if outside else f"{beam.name}'s mirror"
            reading.flags.append(f"{what} is outside the angle table")
            continue
        angles, which = np.unique(angle[on].round(1), return_inverse=True)
        shapes = gaussian_deposition(
            *table.in_plasma(field, density).deposition(angles), 1.0, volume
        )
        profile[on] += shapes[which] * power[on, None]
        covered += power[on].sum()
    share = covered / np.nansum(np.maximum(signals[device.heating.total], 0.0))
    if 0 < share < MOST:
        reading.flags.append(f"the angle table covers only {share:.0%} of the power")
    return Trace(grid, profile, FINE_RHO) if share >= MOST else None


def _level(values: np.ndarray | None, on: np.ndarray) -> float | None:
    """The median magnitude of a signal while a beam was on."""
    known = np.empty(0) if values is None else values[on & np.isfinite(values)]
    return float(np.median(np.abs(known))) if len(known) else None


def launch_direction(reading: Reading) -> Launch | None:
    """From the toroidal mirror angles and the current's sign, or else from the driven current."""
    device = reading.device
    if device.heating is None:
        return None
    current = reading.traces.get(device.flat_top.current) if device.flat_top else None
    sign = 0.0 if current is None else np.sign(np.nansum(current.values))
    energy: dict[Launch, float] = {"co": 0.0, "counter": 0.0, "radial": 0.0}
    for beam, power in zip(reading.beams, _powers(reading) if reading.beams else (), strict=True):
        power = np.where(power > 0.05, power, 0.0)
        if (angle := _angle(beam.toroidal, device.times)) is not None:
            # Waves drive current against their own toroidal direction, clockwise above 180°.
            tilt = angle - RADIAL_ANGLE
            energy["radial"] += power @ (np.abs(tilt) <= RADIAL_WITHIN)
            energy["co"] += power @ (sign * tilt > RADIAL_WITHIN)
            energy["counter"] += power @ (sign * tilt < -RADIAL_WITHIN)
    if (total := sum(energy.values())) > 0:
        main = max(energy, key=lambda launch: energy[launch])
        if energy[main] >= MOST * total:
            reading.origins["launch"] = "toroidal mirror angles"
            return main
        reading.flags.append("the gyrotrons launch in different directions")
        return "unknown"
    driven = reading.traces.get("driven_current")
    if driven is None or not (net := np.nansum(driven.values)):
        return None
    reading.origins["launch"] = "sign of the driven current"
    return "co" if net > 0 else "counter"
