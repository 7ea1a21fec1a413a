"""The heating hardware that a device file describes."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from nextshot.data_pipeline.schema import Strict

MOST_MIRROR_POSITIONS = 1000
NARROWEST = 0.005  # rho
SAME_LEVEL = 0.01  # as a share of a field or a density


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("must go from low to high")
    return span


Span = Annotated[tuple[float, float], AfterValidator(_rising)]


class Rays(Strict):
    """Where one beam deposits its power in one plasma, from ray tracing.

    Attributes:
        angle: Poloidal mirror angles in degrees, rising.
        center: The Gaussian deposition's centre at each angle, in rho.
        width: Its σ at each angle, in rho.
    """

    angle: tuple[float, ...] = Field(min_length=2)
    center: tuple[Annotated[float, Field(ge=0, le=1)], ...]
    width: tuple[Annotated[float, Field(ge=NARROWEST, le=1)], ...]

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if not len(self.angle) == len(self.center) == len(self.width):
            raise ValueError("angle, center and width must have the same length")
        if np.any(np.diff(self.angle) <= 0):
            raise ValueError("angle must rise from each entry to the next")
        return self

    def deposition(self, angles: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The centre and width in rho at `angles` (degrees), held at the table's ends."""
        at = np.asarray(angles, dtype=float)
        return np.interp(at, self.angle, self.center), np.interp(at, self.angle, self.width)


class ScanPoint(Rays):
    """The same beam with the field or the density `at` another level."""

    at: PositiveFloat


class Scan(Strict):
    """How a table changes with one quantity. The table's own rows are for the `nominal` level."""

    nominal: PositiveFloat
    points: tuple[ScanPoint, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if len({self.nominal, *(point.at for point in self.points)}) <= len(self.points):
            raise ValueError("each point must be at a level of its own, other than the nominal")
        return self

    def shift(self, table: Rays, level: float, angles: np.ndarray) -> np.ndarray:
        """(2, angle) changes of centre and width in rho: linear between points, and held beyond."""
        shifts = {self.nominal: np.zeros((2, len(angles)))}
        for point in self.points:
            traced = np.clip(angles, point.angle[0], point.angle[-1])
            shifts[point.at] = np.subtract(point.deposition(traced), table.deposition(traced))
        levels = sorted(shifts)
        weights = [np.interp(level, levels, one_hot) for one_hot in np.eye(len(levels))]
        return np.tensordot(weights, [shifts[known] for known in levels], axes=1)

    def covers(self, level: float, angle: float) -> bool:
        """Whether rays were traced at this angle, at this level or on both sides of it."""
        traced = [p.at for p in self.points if p.angle[0] <= angle <= p.angle[-1]] + [self.nominal]
        return (1 - SAME_LEVEL) * min(traced) <= abs(level) <= (1 + SAME_LEVEL) * max(traced)


class AngleTable(Rays):
    """A beam's deposition, and the plasmas that it holds for.

    Attributes:
        field: The magnitude of the toroidal field, in that signal's unit.
        density: The line-averaged density, in that signal's unit.
        cutoff_density: The local density at which the plasma reflects the beam, in the same unit.
    """

    field: Span
    density: Span
    cutoff_density: PositiveFloat
    by_field: Scan | None = None
    by_density: Scan | None = None

    def in_plasma(self, field: float | None, density: float | None) -> Self:
        """The table with the shifts of both scans added. An unknown level is the nominal one."""
        scans = [
            (scan, abs(level))
            for scan, level in ((self.by_field, field), (self.by_density, density))
            if scan is not None and level is not None
        ]
        if not scans:
            return self
        traced = [angle for scan, _ in scans for point in scan.points for angle in point.angle]
        angles = np.unique(np.clip([*self.angle, *traced], self.angle[0], self.angle[-1]))
        shifts = [scan.shift(self, level, angles) for scan, level in scans]
        center, width = np.array(self.deposition(angles)) + sum(shifts)
        rows = {"angle": angles, "center": center.clip(0, 1), "width": width.clip(NARROWEST, 1)}
        shifted = {name: tuple(values.tolist()) for name, values in rows.items()}
        return self.model_copy(update=shifted | {"by_field": None, "by_density": None})


class Gyrotron(Strict):
    """One gyrotron and its mirror.

    Attributes:
        power: In MW at full duty.
        angles: The mirror's range in degrees, which it crosses in steps of `step`.
        slew: The mirror's top speed in degrees per second; 0 if it can't move during a shot.
        longest_pulse: In s.
        table: The name of its angle table.
        supply: Gyrotrons that name the same supply run at the same duty cycle.
        least_duty: It runs at this duty cycle or more, or not at all.
    """

    power: PositiveFloat
    angles: Span
    step: PositiveFloat
    slew: float = Field(ge=0)
    longest_pulse: PositiveFloat
    table: str
    supply: str | None = None
    least_duty: float = Field(default=0.05, ge=0, le=1)

    @model_validator(mode="after")
    def _check_step(self) -> Self:
        if self.angles[1] - self.angles[0] > self.step * MOST_MIRROR_POSITIONS:
            raise ValueError(f"step gives over {MOST_MIRROR_POSITIONS} positions; use a larger one")
        return self

    @property
    def positions(self) -> np.ndarray:
        """(position,) every angle that the mirror can be set to, in degrees."""
        low, high = self.angles
        return np.round(low + self.step * np.arange(int((high - low) / self.step + 1e-9) + 1), 9)


class HardwareSignals(Strict):
    """The device's names for what plans are checked against. An unnamed one is not checked."""

    field: str | None = None
    density: str | None = None
    density_profile: str | None = None
    beam_power: str | None = None
    beam_target: str | None = None
    """The setting that the neutral beams are under feedback on."""


class Hardware(Strict):
    """Gyrotrons and their limits.

    Attributes:
        illustrative: The figures are not the site's own. Every plan made from them says so.
        launch: The direction of the driven current, relative to the plasma current.
        max_beam_power: The neutral beam power available, in MW.
    """

    illustrative: bool = True
    launch: Literal["co", "counter", "radial"]
    gyrotrons: dict[str, Gyrotron] = Field(min_length=1, max_length=32)
    tables: dict[str, AngleTable]
    max_beam_power: PositiveFloat | None = None
    signals: HardwareSignals = HardwareSignals()

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if len({name.casefold() for name in self.gyrotrons}) < len(self.gyrotrons):
            raise ValueError("two gyrotrons have names that differ only in case")
        for name, gyrotron in self.gyrotrons.items():
            table = self.tables.get(gyrotron.table)
            if table is None:
                raise ValueError(f"{name} uses {gyrotron.table}, which is not under tables")
            if gyrotron.angles[0] < table.angle[0] or gyrotron.angles[1] > table.angle[-1]:
                raise ValueError(f"the angles of {name} go beyond its table, {gyrotron.table}")
        return self

    def in_plasma(self, levels: Mapping[str, float]) -> Self:
        """With each table as it is at these levels of signals, such as a shot's `scenario`."""
        field, density = (levels.get(n or "") for n in (self.signals.field, self.signals.density))
        tables = {name: table.in_plasma(field, density) for name, table in self.tables.items()}
        return self.model_copy(update={"tables": tables})

    def untraced(self, levels: Mapping[str, float], aims: Iterable[tuple[str, float]]) -> list[str]:
        """A warning for each scan that doesn't reach the plasma at some gyrotron's angle."""
        beyond, names = set(), self.signals
        for gyrotron, angle in aims:
            table = self.tables[self.gyrotrons[gyrotron].table]
            for name, scan in ((names.field, table.by_field), (names.density, table.by_density)):
                if scan and name and name in levels and not scan.covers(levels[name], angle):
                    beyond.add(f"{name} = {abs(levels[name]):.3g}")
        return [
            f"The angle table has no rays for {level} at these mirror angles, so the nearest are "
            "used. Check the aim by ray tracing."
            for level in sorted(beyond)
        ]

    def table_for(self, name: str) -> AngleTable | None:
        """A gyrotron's table. For a name that is not listed, the only table if there is one."""
        for known, gyrotron in self.gyrotrons.items():
            if known.casefold() == name.casefold():
                return self.tables[gyrotron.table]
        return next(iter(self.tables.values())) if len(self.tables) == 1 else None
