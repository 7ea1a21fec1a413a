"""A forecast for one shot."""

from dataclasses import dataclass

import numpy as np
import xarray as xr


@dataclass(frozen=True)
class Forecast:
    """When the event is expected.

    Attributes:
        times: Rising, in s on the shot clock.
        chances: The chance of no event up to each of `times`.
        horizon: The time that the shot must reach, in s.
        p_range: The 80% credible interval of the true chance of reaching the horizon.
    """

    times: tuple[float, ...]
    chances: tuple[float, ...]
    horizon: float
    p_range: tuple[float, float]

    @property
    def p_stable(self) -> float:
        """The chance of reaching the horizon with no event."""
        return float(np.interp(self.horizon, self.times, self.chances))

    @property
    def median_onset(self) -> float | None:
        """In s, or None if the shot is likelier to stay stable."""
        return None if self.p_stable > 0.5 else self.onset_quantile(0.5)

    @property
    def survival(self) -> xr.DataArray:
        """(time,) the chance of no event so far."""
        time = xr.Variable("time", list(self.times), {"units": "s"})
        return xr.DataArray(list(self.chances), {"time": time}, "time", name="survival")

    def onset_quantile(self, share: float) -> float | None:
        """The time by which `share` of such shots have had the event, if the curve gets there."""
        spoiled = 1 - np.array(self.chances)
        return float(np.interp(share, spoiled, self.times)) if spoiled[-1] >= share else None
