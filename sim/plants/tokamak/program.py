"""What a shot is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nextshot.data_pipeline.deposition import gaussian_deposition
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import enclosed_volume
from nextshot.models.observation import complete_settings
from nextshot.sim.plants.tokamak.plasma import FLAT_TOP, PUMP_OUT, RAMP_TIME, TRIANGULARITY
from nextshot.sim.plants.tokamak.recipes import Discharge
from nextshot.sim.plants.tokamak.transport import DEVICE, SHARES

HEATING_WINDOW = (1.2, FLAT_TOP[1])
FREED = {name: name for name in ("torque", "density", "triangularity")} | {"beta_n_ramp": "ramp"}


@dataclass(frozen=True)
class Program:
    """A beta_n target, and the (time, rho) ECH deposition in MW/m³ on the device's grids.

    Attributes:
        torque, density: In N m and 1e19 m^-3, if not the scenario's.
        triangularity: The upper one.
        ramp: How long the beta_n target takes to rise, in s.
    """

    beta_n: float
    deposition: np.ndarray
    torque: float | None = None
    density: float | None = None
    triangularity: float = TRIANGULARITY
    ramp: float = RAMP_TIME

    def recipe(self, usual: Discharge) -> Discharge:
        """The scenario as run. A set density is held by feedback, against the ECH's pump-out."""
        torque, density = usual.torque if self.torque is None else self.torque, usual.density
        if self.density is not None:
            flat_top = (DEVICE.times >= FLAT_TOP[0]) & (DEVICE.times <= FLAT_TOP[1])
            power = float((DEVICE.volume * self.deposition[flat_top] @ SHARES).mean())
            density = self.density * (1 + PUMP_OUT * power)
        return replace(usual, torque=torque, density=density)

    @classmethod
    def of(
        cls,
        settings: Mapping[str, float],
        *,
        deposition: np.ndarray | None = None,
        window: Span | None = None,
    ) -> Self:
        """A shot with the settings' Gaussian in the heating window, or with `deposition`."""
        shape = len(DEVICE.times), len(DEVICE.rho)
        if deposition is None:
            deposition = _gaussian(settings, window or HEATING_WINDOW)
        elif deposition.shape != shape:
            raise InputError(f"A deposition needs the shape {shape}, not {deposition.shape}.")
        if not settings.get("beta_n", 0) > 0 or not (deposition >= 0).all():
            raise InputError("A virtual shot needs a beta_n above 0 and an ECH power of 0 or more.")
        freed = {field: settings[name] for name, field in FREED.items() if name in settings}
        return cls(settings["beta_n"], deposition.astype(np.float32), **freed)


def _gaussian(settings: Mapping[str, float], window: Span) -> np.ndarray:
    known = complete_settings(DEVICE, settings)
    if known is None:
        raise InputError(f"A virtual shot needs all of {', '.join(DEVICE.settings)}.")
    center, width, power = (known[name] for name in DEVICE.controls)
    on, off = window
    heated = (DEVICE.times > on - 1e-9) & (DEVICE.times < off + 1e-9)
    return heated[:, None] * gaussian_deposition(center, width, power, enclosed_volume(DEVICE))
