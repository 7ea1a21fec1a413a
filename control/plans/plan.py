"""A shot plan: what each gyrotron does, and what that delivers."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from nextshot.control.plans.profiles import POINTS, Gaussian, fine_cells, sampled_gaussian
from nextshot.control.plans.state import HardwareState
from nextshot.data_pipeline.deposition import gaussian_deposition
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.schema import Strict
from nextshot.data_pipeline.shot import Launch
from nextshot.models.observation import Knots

if TYPE_CHECKING:
    import xarray as xr


class Beam(Strict):
    """One gyrotron's part. One that can't be used has no angle, centre or width.

    Attributes:
        angle: The mirror's poloidal angle in degrees.
        power: In MW, averaged over the duty cycle.
        center: In rho.
        width: σ in rho.
    """

    name: str
    angle: float | None = None
    duty: float = 0.0
    power: float = 0.0
    center: float | None = None
    width: float | None = None


class Step(Strict):
    """The controls at one knot, or for the whole of a constant plan.

    Attributes:
        time: In s; None in a constant plan.
        delivered: With gyrotrons, the Gaussian fit to their summed deposition.
        mismatch: The rms difference of the deliverable profile from the wanted one, as a share.
    """

    time: float | None = None
    wanted: dict[str, float]
    delivered: dict[str, float]
    beams: tuple[Beam, ...] = ()
    mismatch: float = 0.0


class Heating(Strict):
    """What turns a plan's controls into profiles.

    Attributes:
        controls: The names of the centre, the width and the power.
        volume: (rho,) enclosed volume in m³ on the device's grid.
        volume_source: Where that came from, in words.
    """

    controls: tuple[str, str, str]
    volume: tuple[float, ...]
    volume_source: str

    def gaussian(self, controls: dict[str, float]) -> Gaussian:
        return Gaussian(*(controls[name] for name in self.controls))


class Plan(Strict):
    """Settings that the hardware can deliver, and how.

    Attributes:
        settings: The context and the delivered controls; for moving ones, their mean over time.
        wanted: The same, as they were asked for.
        heating_window: When heating comes on and goes off, in s.
        state: The hardware state that it was made for.
        illustrative: It rests on hardware figures that are not the site's own.
    """

    format: Literal[1] = 1
    settings: dict[str, float]
    wanted: dict[str, float]
    steps: tuple[Step, ...]
    heating: Heating | None
    heating_window: tuple[float, float]
    launch: Launch
    state: HardwareState
    illustrative: bool
    warnings: tuple[str, ...] = ()

    @property
    def knots(self) -> Knots:
        """The delivered controls at each knot; empty for a constant plan."""
        return tuple((step.time, step.delivered) for step in self.steps if step.time is not None)

    def beam_waveform(self, quantity: str, device: Device) -> np.ndarray:
        """(time, gyrotron) one of Beam's numbers, joined by straight lines; NaN if it has none."""
        values = np.array(
            [[getattr(beam, quantity) for beam in step.beams] for step in self.steps], dtype=float
        )
        knots = [step.time or 0.0 for step in self.steps]
        waveform = np.column_stack([np.interp(device.times, knots, column) for column in values.T])
        if quantity in ("power", "duty"):
            (on, off), margin = self.heating_window, device.time.step / 2
            waveform[(device.times <= on - margin) | (device.times >= off + margin)] = 0.0
        return waveform

    def deposition(self, device: Device) -> np.ndarray | None:
        """(time, rho) the gyrotrons' summed MW/m³ on the device's grids; None without gyrotrons."""
        if self.heating is None or not self.steps[0].beams:
            return None
        usable = [beam.angle is not None for beam in self.steps[0].beams]
        center, width, power = (
            self.beam_waveform(quantity, device)[:, usable] for quantity in Gaussian._fields
        )
        return gaussian_deposition(center, width, power, np.array(self.heating.volume)).sum(axis=1)

    def profiles(self, step: int = 0, points: int = POINTS) -> "xr.Dataset":
        """The `wanted` and `deliverable` (rho,) profiles and each `beam` (gyrotron, rho), MW/m³."""
        import xarray as xr

        if self.heating is None:
            raise InputError("This device has no heating profile, so the plan has none to show.")
        cells, chosen = fine_cells(self.heating.volume, points), self.steps[step]
        beams = np.zeros((len(chosen.beams), points))
        for row, beam in zip(beams, chosen.beams, strict=True):
            if beam.center is not None and beam.width is not None:
                row += sampled_gaussian(beam.center, beam.width, beam.power, cells)
        wanted, fit = (
            sampled_gaussian(*self.heating.gaussian(controls), cells)
            for controls in (chosen.wanted, chosen.delivered)
        )
        units = {"units": "MW/m^3"}
        return xr.Dataset(
            {
                "wanted": ("rho", wanted, units),
                "deliverable": ("rho", beams.sum(axis=0) if chosen.beams else fit, units),
                "beam": (("gyrotron", "rho"), beams, units),
            },
            {"rho": np.linspace(0, 1, points), "gyrotron": [beam.name for beam in chosen.beams]},
        )
