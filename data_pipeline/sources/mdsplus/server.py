"""Shots from an MDSplus server, by the nodes that the device file names."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.origins import PROFILE_HELPERS, Origin
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.sources.base import MOST_GYROTRONS, MOST_SAMPLES, Beam, Reading, Source
from nextshot.data_pipeline.sources.mdsplus.link import Link, NoDataError, NoReplyError
from nextshot.data_pipeline.traces import Trace
from nextshot.data_pipeline.units import UnitError, conversion, stated_unit

MOST_FIT_ERROR = 50.0
MOST_SILENCES = 3
Value = TypeVar("Value")


@dataclass
class Server(Source):
    """A source that asks for each shot when it is read."""

    timeout: float

    @contextmanager
    def reader(self) -> Iterator[Callable[[int], Reading]]:
        with closing(Link(self.name, self.timeout)) as link:
            yield lambda number: ShotReader(link, self.device, number).read()


def open_server(url: str, device: Device, shots: Sequence[int], timeout: float) -> Server:
    """Check a request, without connecting yet."""
    Link(url, timeout)
    if "mdsplus" not in device.sources:
        raise InputError(f"{device.name}'s device file names no nodes. Add [sources.mdsplus].")
    if not shots:
        raise InputError(
            "Say which shots to fetch, as in ", Parameter("shots", "199590-199610"), "."
        )
    # MDSplus takes 0 for whichever shot is the current one.
    if not 0 < min(shots) <= max(shots) < 2**31:
        raise InputError("MDSplus shot numbers run from 1 to 2147483647. Check the shots.")
    return Server(device, url, "MDSplus", shots, [], timeout)


class ShotReader:
    """Reads one shot.

    Attributes:
        failures: For each quantity that could not be read, its first node and the reason.
        reported_units: What the server says that each signal's unit is.
    """

    def __init__(self, link: Link, device: Device, number: int) -> None:
        self.link, self.device, self.number = link, device, number
        self.reading = Reading(device, number)
        self.failures: dict[str, tuple[str, str]] = {}
        self.reported_units: dict[str, str] = {}
        self._nodes = device.origins("mdsplus")
        self._time_bases: dict[tuple[str | None, str], np.ndarray] = {}
        self._bad_fits: tuple[str | None, np.ndarray] = (None, np.empty(0))
        self._silences = 0

    def read(self) -> Reading:
        """Whatever the server has so far. Raises InputError if that is nothing."""
        self._first("fit_error", self._note_bad_fits)
        for name in self._nodes:
            if name in self.device.traced:
                self._first(name, partial(self._add, name))
        silences, self.reading.beams = self._silences, list(self._beams())
        self.reading.all_beams &= silences == self._silences
        if not self.reading.traces:
            raise InputError("the server has no data for it")
        if closed := self.link.closed_trees[self.number]:
            self.reading.flags.append(f"trees not there (yet): {', '.join(closed)}")
        self.reading.origins["server"] = self.link.host
        return self.reading

    def _first(
        self, name: str, read: Callable[[Origin], Value], /, **fields: object
    ) -> Value | None:
        """What `read` makes of the first of a quantity's nodes that has data."""
        failure = None
        for origin in self._nodes.get(name, ()):
            origin = _filled(origin, {"shot": self.number, **fields})
            try:
                return read(origin)
            except NoDataError as error:
                failure = failure or (origin.name, str(error))
            except UnitError as error:
                self.reading.flags.append(f"{name} is left out: {error}; check its unit")
                failure = failure or (origin.name, str(error))
            except NoReplyError as error:
                failure = failure or (origin.name, f"no reply ({error})")
                self._note_silence(name)
        if failure is not None:
            self.failures.setdefault(name, failure)
        return None

    def _note_silence(self, name: str) -> None:
        self.reading.flags.append(f"the server gave no reply for {name}")
        self.link.require_alive()
        self._silences += 1
        if self._silences >= MOST_SILENCES:
            raise InputError("the server keeps timing out on it; allow a longer time-out")

    def _numbers(self, expression: str, tree: str | None) -> np.ndarray:
        values = self.link.get(expression, tree, self.number)
        if values.dtype.kind not in "fiu" or not values.size:
            raise NoDataError("it holds no numbers")
        if values.size > MOST_SAMPLES:
            raise NoDataError(f"it has over {MOST_SAMPLES:,} values")
        return np.atleast_1d(values).astype(float)

    def _label(self, expression: str, tree: str | None) -> str | None:
        """The unit that the server states for an expression."""
        with suppress(NoDataError, IndexError):
            return stated_unit(self.link.get(f"units_of({expression})", tree, self.number).flat[0])
        return None

    def _times(self, expression: str, tree: str | None) -> np.ndarray:
        """(sample,) in s. They are in ms, unless the server says otherwise."""
        if (key := (tree, expression)) not in self._time_bases:
            times = self._numbers(expression, tree).ravel()
            unit = None if _is_point(expression) else self._label(expression, tree)
            self._time_bases[key] = times * conversion(unit or "ms", "s")
        return self._time_bases[key]

    def _scalar(self, origin: Origin, values: np.ndarray) -> Trace:
        if values.size == 1 and origin.time is None:
            raise NoDataError("it holds one value, as ptdata2 returns for an unknown point")
        times = self._times(origin.time or f"dim_of({origin.name})", origin.tree)
        if values.shape != times.shape:
            raise NoDataError(f"it has {values.size} values for {times.size} times")
        stray = len(times) > 2 and times[-1] < times[-2]
        return Trace(times[:-1], values[:-1]) if stray else Trace(times, values)

    def _profile(self, origin: Origin, values: np.ndarray) -> Trace:
        values = np.atleast_2d(values)
        if origin.time is not None:
            times = self._times(origin.time, origin.tree)
            values = values if len(values) == len(times) else values.T
            radii = np.linspace(0.0, 1.0, values.shape[-1])
        else:
            axes = [f"dim_of({origin.name},{axis})" for axis in (0, 1)]
            if np.nanmax(radii := self._numbers(axes[0], origin.tree)) > 2:
                axes, values, radii = axes[::-1], values.T, self._numbers(axes[1], origin.tree)
            times = self._times(axes[1], origin.tree)
            values = values if values.shape == (*times.shape, *radii.shape) else values.T
        if values.shape != (*times.shape, *radii.shape) or not np.all(np.diff(radii) > 0):
            raise NoDataError(f"its shape, {values.shape}, doesn't fit its times and radii")
        if len(radii) < 2:
            raise NoDataError("it is not a profile")
        return Trace(times, values, radii)

    def _on_even_psi(self, volume: Trace) -> Trace:
        """A volume from its own grid of psi, which moves with time, onto normalised psi."""
        psi, axis, edge = (
            self._first(name, lambda origin: self._numbers(origin.name, origin.tree))
            for name in ("volume_psi", "psi_axis", "psi_edge")
        )
        values, even = volume.values, np.linspace(0.0, 1.0, 129)
        if psi is None or psi.shape not in (values.shape, values.shape[::-1], values.shape[1:]):
            raise NoDataError("its grid of psi is missing, or doesn't fit it")
        psi = np.broadcast_to(psi if psi.shape == values.shape else psi.T, values.shape)
        if axis is None or edge is None or not axis.shape == edge.shape == volume.times.shape:
            axis, edge = psi[:, 0], psi[:, -1]
        psi = (psi - axis[:, None]) / (edge - axis)[:, None]
        # The grid may stop short of the axis and of the edge.
        beyond = values[:, -1] + (values[:, -1] - values[:, -2]) / (psi[:, -1] - psi[:, -2])
        rows = zip(psi, values, beyond, strict=True)
        volumes = [np.interp(even, [0, *x, x[-1] + 1], [0, *v, far]) for x, v, far in rows]
        return Trace(volume.times, np.array(volumes), even)

    def _note_bad_fits(self, origin: Origin) -> None:
        trace = self._scalar(origin, self._numbers(origin.name, origin.tree))
        self._bad_fits = origin.tree, trace.times[trace.values > MOST_FIT_ERROR]

    def _add(self, name: str, origin: Origin) -> None:
        device, where = self.device, ": ".join(filter(None, (origin.tree, origin.name)))
        values = self._numbers(origin.name, origin.tree)
        if device.heating and name == device.heating.total and values.size <= 2 and origin.tree:
            # That is how the tree says that the heating was not used.
            trace = Trace(device.times, np.zeros(len(device.times)))
        elif device.is_profile(name):
            trace = self._profile(origin, values)
        else:
            trace = self._scalar(origin, values)
        if name == "enclosed_volume" and "volume_psi" in self._nodes:
            trace = self._on_even_psi(trace)
        if origin.tree is not None and origin.tree == self._bad_fits[0]:
            trace.values[np.isin(trace.times.round(5), self._bad_fits[1].round(5))] = np.nan
        if not self.reading.add(name, trace, self._with_own_unit(name, origin), where):
            left_out = (f for f in self.reading.flags if f.startswith(f"{name} is left out"))
            raise NoDataError(next(left_out, "it has no plausible value"))

    def _with_own_unit(self, name: str, origin: Origin) -> Origin:
        """The origin with the unit that its node states, unless only its shape is of use."""
        if origin.scale != 1 or PROFILE_HELPERS.get(name) == "1":
            return origin
        unit = self.reported_units[name] = self._label(origin.name, origin.tree) or ""
        stated = unit and not _is_point(origin.name)
        return origin.model_copy(update={"unit": unit}) if stated else origin

    def _beams(self) -> Iterator[Beam]:
        """The gyrotrons of this shot, which differ from year to year."""
        count = self._first("gyrotrons", self._one_number) or 0
        for system in range(1, int(min(count, MOST_GYROTRONS)) + 1):
            name = self._first("gyrotron_name", self._name, system=system)
            if not name:
                continue
            fields = {"system": system, "name": name, "prefix": name[:3]}
            if self._first("gyrotron_on", self._one_number, **fields) == 0:
                continue
            power, *angles = (
                self._first(part, partial(self._of_gyrotron, part), **fields)
                for part in ("gyrotron_power", "poloidal_angle", "toroidal_angle")
            )
            if power is None:
                self.reading.all_beams = False
            else:
                yield Beam(name, power, *angles)

    def _one_number(self, origin: Origin) -> float:
        return float(np.nan_to_num(self._numbers(origin.name, origin.tree)).max())

    def _name(self, origin: Origin) -> str:
        text = next(iter(self.link.get(origin.name, origin.tree, self.number).flat), "")
        text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
        name = text.strip("\0 ")
        # The name goes into expressions, so it must be nothing but a name.
        if name and not re.fullmatch(r"[A-Za-z0-9_]{1,12}", name):
            raise NoDataError(f"'{name[:40]}' is not a node's name")
        return name.upper()

    def _of_gyrotron(self, name: str, origin: Origin) -> Trace:
        values = origin.scaled(self._numbers(origin.name, origin.tree))
        values *= conversion(self._with_own_unit(name, origin).unit, self.device.unit_of(name))
        if name.endswith("angle") and np.all(values == values.flat[0]):
            return Trace(np.zeros(1), values.ravel()[:1])
        return self._scalar(origin, values).in_order()


def _is_point(expression: str) -> bool:
    """A PTDATA point's label is not its unit: a current in A or MA may say `vo`, for volts."""
    return "ptdata" in expression.lower()


def _filled(origin: Origin, fields: dict[str, object]) -> Origin:
    def fill(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda match: str(fields.get(match[1], match[0])), text)

    return origin.model_copy(
        update={"name": fill(origin.name), "time": origin.time and fill(origin.time)}
    )
