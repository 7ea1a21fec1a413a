"""What a shot is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextshot.data_pipeline.deposition import gaussian_deposition
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import enclosed_volume
from nextshot.models.observation import Knots, complete_settings
from nextshot.sim.tokamak.plasma import FLAT_TOP
from nextshot.sim.tokamak.transport import DEVICE

HEATING_WINDOW = (1.2, FLAT_TOP[1])


@dataclass(frozen=True)
class Program:
    """A beta_n target, and the (time, rho) ECH deposition in MW/m³ on the device's grids."""

    beta_n: float
    deposition: np.ndarray

    @classmethod
    def of(
        cls,
        settings: Mapping[str, float],
        *,
        knots: Knots = (),
        window: tuple[float, float] = HEATING_WINDOW,
        deposition: np.ndarray | None = None,
    ) -> Self:
        """Program a shot.

        Args:
            settings: beta_n and, unless `deposition` is given, the ECH controls.
            knots: Controls that move, in place of those in `settings`.
            window: When ECH goes on and off, in s.
            deposition: In place of the Gaussian. A (rho,) profile is held through `window`, and
                a (time, rho) one is used as it is.
        """
        times, rho = DEVICE.times, DEVICE.rho
        if deposition is None:
            deposition = _gaussian(settings, knots)
        elif deposition.shape == (len(times), len(rho)):
            window = (-np.inf, np.inf)
        elif deposition.shape != rho.shape:
            raise InputError(
                f"A deposition needs the shape ({len(rho)},) or ({len(times)}, {len(rho)}), "
                f"not {deposition.shape}."
            )
        if not settings.get("beta_n", 0) > 0 or not (deposition >= 0).all():
            raise InputError("A virtual shot needs a beta_n above 0 and an ECH power of 0 or more.")
        heated = (times > window[0] - 1e-9) & (times < window[1] + 1e-9)
        return cls(settings["beta_n"], (heated[:, None] * deposition).astype(np.float32))


def _gaussian(settings: Mapping[str, float], knots: Knots) -> np.ndarray:
    known = complete_settings(DEVICE, {**settings, **(knots[0][1] if knots else {})})
    if known is None:
        raise InputError(f"A virtual shot needs all of {', '.join(DEVICE.settings)}.")
    times = [time for time, _ in knots]
    center, width, power = (
        np.interp(DEVICE.times, times, [at.get(name, known[name]) for _, at in knots])
        if knots
        else known[name]
        for name in DEVICE.controls
    )
    return gaussian_deposition(center, width, power, enclosed_volume(DEVICE))
