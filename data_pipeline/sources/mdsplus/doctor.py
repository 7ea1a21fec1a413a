"""A check of every MDSplus node and unit that a device file names, on one shot."""

from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.mdsplus.link import Link
from nextshot.data_pipeline.sources.mdsplus.server import ShotReader, open_server


@dataclass(frozen=True)
class Check:
    """What one quantity's node gave. `detail` is its range if all is well, and else the trouble."""

    quantity: str
    status: Literal["ok", "missing", "wrong unit", "wrong times", "no node"]
    node: str | None
    server_unit: str | None
    detail: str


def check_server(url: str, device: Device, shot: int, timeout: float = 60.0) -> list[Check]:
    """Read a shot as `ingest` would, and store nothing."""
    open_server(url, device, [shot], timeout)
    with closing(Link(url, timeout)) as link, suppress(InputError):
        reader = ShotReader(link, device, shot)
        link.require_alive()
        reader.read()
    nodes = device.origins("mdsplus")
    profile = device.heating.profile if device.heating and "deposition_shape" in nodes else None
    names = [name for name in device.traced if name in nodes or name in device.signals]
    checks = [_check(reader, name) for name in names if name != profile]
    for beam in reader.reading.beams:
        parts = {"power": beam.power, "poloidal": beam.poloidal, "toroidal": beam.toroidal}
        ranges = [
            f"{part} {'missing' if trace is None else _span(trace.values)}"
            for part, trace in parts.items()
        ]
        status: Literal["ok", "missing"] = "ok" if beam.poloidal and beam.toroidal else "missing"
        checks.append(Check(beam.name, status, None, None, f"{', '.join(ranges)} (W, degrees)"))
    for name, (node, why) in reader.failures.items():
        if name not in names:
            checks.append(Check(name, "missing", node, None, why))
    return checks


def _check(reader: ShotReader, name: str) -> Check:
    reading, device = reader.reading, reader.device
    unit = reader.reported_units.get(name) or None
    doubts = (f"{name} is implausible", f"{name} is left out")
    doubt = next((flag for flag in reading.flags if flag.startswith(doubts)), None)
    if name not in device.origins("mdsplus"):
        return Check(name, "no node", None, None, "name one under [sources.mdsplus]")
    if name not in reading.traces:
        node, why = reader.failures.get(name, (None, "not asked for, after too many time-outs"))
        why += "; it is optional" if name not in device.signals else ""
        return Check(name, "wrong unit" if doubt else "missing", node, unit, why)
    trace, node = reading.traces[name], reading.origins[name]
    if doubt:
        return Check(name, "wrong unit", node, unit, doubt)
    detail = f"{_span(trace.values)} {device.unit_of(name)}".removesuffix(" 1")
    detail += f", {len(trace.times)} samples in {_span(trace.times)} s"
    if device.flat_top is not None and name == device.flat_top.target:
        detail += f"; scaled to {device.flat_top.current} if they differ"
    on_clock = trace.times[-1] > 0.02 * device.time.end and trace.times[0] < device.time.end
    return Check(name, "ok" if on_clock else "wrong times", node, unit, detail)


def _span(values: np.ndarray) -> str:
    known = values[np.isfinite(values)]
    return f"{known.min():.3g} to {known.max():.3g}" if len(known) else "empty"
