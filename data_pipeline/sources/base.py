"""What every source of shots hands over."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.origins import Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import NO_FACTS, Facts
from nextshot.data_pipeline.traces import Trace
from nextshot.data_pipeline.units import conversion, reread_as, true_unit, without_outliers

MOST_SAMPLES = 5_000_000
"""In one signal of one shot."""


@dataclass(frozen=True)
class Beam:
    """One gyrotron: its power in W, and its mirror's angles in degrees."""

    name: str
    power: Trace
    poloidal: Trace | None = None
    toroidal: Trace | None = None


@dataclass
class Reading:
    """One shot as read, in the device's units but on its source's grids.

    Attributes:
        traces: Signals, settings and the helper quantities of `origins.HELPERS`.
        on_psi: The profiles whose `rho` is really normalised poloidal flux.
        origins: Where each trace came from.
    """

    device: Device
    shot: int
    traces: dict[str, Trace] = field(default_factory=dict)
    on_psi: set[str] = field(default_factory=set)
    beams: list[Beam] = field(default_factory=list)
    stated: Facts = NO_FACTS
    origins: dict[str, str] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    simulated: bool = False

    def add(self, name: str, trace: Trace, origin: Origin, where: str) -> bool:
        """Convert and check a trace, and keep it unless it is empty or can't be right."""
        trace = trace.in_order()
        values = np.multiply(trace.values, origin.scale, dtype=float)
        wanted, signal = self.device.unit_of(name), self.device.signals.get(name)
        claimed = unit = origin.unit or wanted
        try:
            if signal is not None:
                unit = true_unit(values, claimed, signal, self.device.can_idle(name))
            values *= conversion(unit, wanted)
        except InputError as error:
            self.flags.append(f"{name} is left out: {error}; check its unit")
            return False
        if signal is not None:
            values = without_outliers(values, signal)
        if not np.isfinite(values).any():
            return False
        if unit != claimed:
            self.flags.append(reread_as(name, claimed, unit))
        self.traces[name], self.origins[name] = replace(trace, values=values), where
        if origin.grid == "psi":
            self.on_psi.add(name)
        return True


class Source(Protocol):
    """A file or server of traces. It is pickled to reach worker processes."""

    name: str
    layout: str
    numbers: Sequence[int]
    notes: list[str]

    def only(self, numbers: Sequence[int]) -> Self:
        """The same source, holding no more than these shots need."""

    def reader(self) -> AbstractContextManager[Callable[[int], Reading]]:
        """A function that reads a shot, and raises InputError for one that can't be used."""


@dataclass
class ShotTable:
    """Facts about shots, with the reason for each shot whose row can't be used."""

    name: str
    facts: Mapping[int, Facts]
    refused: Mapping[int, str]
    notes: list[str]
