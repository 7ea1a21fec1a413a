"""What every source of shots hands over, and the guards that they share."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.origins import Origin
from nextshot.data_pipeline.errors import Command, InputError
from nextshot.data_pipeline.shot import NO_FACTS, Facts
from nextshot.data_pipeline.traces import Trace
from nextshot.data_pipeline.units import conversion, reread_as, true_unit

MOST_SAMPLES = 5_000_000
"""In one signal of one shot."""
MOST_GYROTRONS = 64
TO_DRAFT = ("For another machine, draft a device file with ", Command("device --from"), ".")
FOREIGN = "most of its numbers are in columns that the device doesn't have"
"""A note on a table."""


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
        if_followed: The targets that count only if the plasma follows them.
        all_beams: `beams` lacks no gyrotron that was on, so their sum is the total.
        origins: Where each trace came from.
    """

    device: Device
    shot: int
    traces: dict[str, Trace] = field(default_factory=dict)
    on_psi: set[str] = field(default_factory=set)
    if_followed: set[str] = field(default_factory=set)
    beams: list[Beam] = field(default_factory=list)
    all_beams: bool = True
    stated: Facts = NO_FACTS
    origins: dict[str, str] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    simulated: bool = False

    def add(self, name: str, trace: Trace, origin: Origin, where: str) -> bool:
        """Convert and check a trace, and keep it unless it is empty or can't be right."""
        trace = trace.in_order()
        values = origin.scaled(trace.values)
        wanted, signal = self.device.unit_of(name), self.device.signals.get(name)
        claimed = unit = origin.unit or wanted
        try:
            if signal is not None:
                unit = true_unit(values, claimed, signal, self.device.can_idle(name))
            values *= conversion(unit, wanted)
        except InputError as error:
            self.flags.append(f"{name} is left out: {error}; check its unit")
            return False
        low, high = self.device.plausible(name)
        if not (usable := (values >= low) & (values <= high)).any():
            return False
        values[~usable] = np.nan
        if unit != claimed:
            self.flags.append(reread_as(name, claimed, unit))
        self.traces[name], self.origins[name] = replace(trace, values=values), where
        if origin.grid == "psi":
            self.on_psi.add(name)
        if origin.if_followed:
            self.if_followed.add(name)
        return True


@dataclass
class Source:
    """A file or server of traces. It is pickled to reach worker processes."""

    device: Device
    name: str
    layout: str
    numbers: Sequence[int]
    notes: list[str]

    def only(self, numbers: Sequence[int]) -> Self:
        """The same source, holding no more than these shots need."""
        return replace(self, numbers=numbers)

    @contextmanager
    def reader(self) -> Iterator[Callable[[int], Reading]]:
        """A function like `read`. A source that holds something open meanwhile has its own."""
        yield self.read

    def read(self, number: int) -> Reading:
        """Raises InputError for a shot that can't be used."""
        raise NotImplementedError


@dataclass
class ShotTable:
    """Facts about shots, with the reason for each shot whose row can't be used."""

    name: str
    facts: Mapping[int, Facts]
    refused: Mapping[int, str]
    notes: list[str]


class Allowance:
    """The bytes or values that a file may unpack to, so that a small file is always cheap."""

    def __init__(
        self, path: Path, most: float = math.inf, millions: str = "million values"
    ) -> None:
        self.left = min(most, 2e6 + 30 * path.stat().st_size)
        self._whole = f"{self.left / 1e6:.4g} {millions}"

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise InputError(
                f"it unpacks to over {self._whole}, which is over the limit for a file of its "
                "size; split it by shot, or save it uncompressed"
            )


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Name the file in any error of a library's parser, which can raise anything at all."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError as error:
        raise InputError(f"{path} can't be read: ", error, ".") from error
    except Exception as error:
        raise InputError(
            f"{path} is not a whole {kind}: it is damaged or cut short ({error!s:.200}). "
            "Save or copy it again."
        ) from error
