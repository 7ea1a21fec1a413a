"""The heating hardware that a device file describes."""

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from nextshot.data_pipeline.schema import Strict

MOST_MIRROR_POSITIONS = 1000


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("must go from low to high")
    return span


Span = Annotated[tuple[float, float], AfterValidator(_rising)]


class AngleTable(Strict):
    """Where one beam deposits its power, from ray tracing, and the plasmas that this holds for.

    Attributes:
        angle: Poloidal mirror angles in degrees, rising.
        center: The Gaussian deposition's centre at each angle, in rho.
        width: Its σ at each angle, in rho.
        field: The magnitude of the toroidal field, in that signal's unit.
        density: The line-averaged density, in that signal's unit.
        cutoff_density: The local density at which the plasma reflects the beam, in the same unit.
    """

    angle: tuple[float, ...] = Field(min_length=2)
    center: tuple[Annotated[float, Field(ge=0, le=1)], ...]
    width: tuple[Annotated[float, Field(ge=0.005, le=1)], ...]
    field: Span
    density: Span
    cutoff_density: PositiveFloat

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


class Gyrotron(Strict):
    """One gyrotron and its mirror.

    Attributes:
        power: In MW at full duty.
        angles: The mirror's range in degrees, which it crosses in steps of `step`.
        slew: The mirror's top speed in degrees per second; 0 if it can't move during a shot.
        longest_pulse: In s.
        table: The name of its angle table.
        supply: Gyrotrons that name the same supply run at the same duty cycle.
    """

    power: PositiveFloat
    angles: Span
    step: PositiveFloat
    slew: float = Field(ge=0)
    longest_pulse: PositiveFloat
    table: str
    supply: str | None = None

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

    def table_for(self, name: str) -> AngleTable | None:
        """A gyrotron's table. For a name that is not listed, the only table if there is one."""
        for known, gyrotron in self.gyrotrons.items():
            if known.casefold() == name.casefold():
                return self.tables[gyrotron.table]
        return next(iter(self.tables.values())) if len(self.tables) == 1 else None
