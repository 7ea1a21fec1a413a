"""One shot, as every layer sees it."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import Field

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.schema import Strict

Launch = Literal["co", "counter", "radial", "unknown"]


class ShotInfo(Strict):
    """A shot without its traces. Times are seconds on the shot clock.

    At most one of `onset` and `stable_until` is set; with neither, the shot is unresolved and
    teaches nothing about stability.
    """

    shot: int
    settings: dict[str, float] = Field(default_factory=dict)
    """As delivered before the onset. Unknown ones are left out; no ECH is a power of 0 alone."""
    onset: float | None = None
    stable_until: float | None = None
    start: float | None = None
    """Start of flat-top, or of the record on a device that has none."""
    end: float | None = None
    """End of flat-top, or of the record."""
    day: str | None = None
    launch: Launch = "unknown"
    scenario: dict[str, float] = Field(default_factory=dict)
    """The level, before the onset, of each signal that has a scenario tolerance."""
    flags: tuple[str, ...] = ()
    provenance: dict[str, str] = Field(default_factory=dict)
    simulated: bool = False

    @property
    def survived(self) -> float | None:
        """The time to which the shot is known to have been free of the event."""
        return self.stable_until if self.onset is None else self.onset


@dataclass(frozen=True)
class Shot:
    """A shot on its device's grids, in its device's units.

    Attributes:
        signals: float32, (time,) or (time, rho). A gap is NaN and an absent signal is left out.
        volume: (rho,) enclosed volume in m³, if known.
    """

    info: ShotInfo
    signals: dict[str, np.ndarray] = field(default_factory=dict)
    volume: np.ndarray | None = None


def enclosed_volume(device: Device, shot: Shot | None = None) -> np.ndarray:
    """(rho,) in m³: the shot's own V(rho), or else the device's typical volume times rho²."""
    if shot is not None and shot.volume is not None:
        return shot.volume
    return device.volume * device.rho**2
