"""A forecast for one shot."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Forecast:
    """When the event is expected.

    Attributes:
        times: Rising, in s on the shot clock.
        chances: The chance of no event up to each of `times`.
        horizon: The time that the shot must reach, in s.
        p_range: The 80% credible interval of the true chance of reaching the horizon.
        endings: The chance of each that spoils a shot. With `p_stable` they sum to 1.
    """

    times: tuple[float, ...]
    chances: tuple[float, ...]
    horizon: float
    p_range: tuple[float, float]
    endings: dict[str, float] = field(default_factory=dict, hash=False)

    def __repr__(self) -> str:
        low, high = self.p_range
        return (
            f"<Forecast: p_stable {self.p_stable:.2f} to {self.horizon:g} s, 80% interval "
            f"{low:.2f} to {high:.2f}>"
        )

    def plot(self) -> "Figure":
        """The survival curve, with the interval at the horizon."""
        from nextshot.data_pipeline.figure import ShownFigure

        figure = ShownFigure((5, 3), layout="constrained")
        axes = figure.subplots()
        axes.plot(self.times, self.chances)
        axes.plot([self.horizon] * 2, self.p_range, "_-", color="0.4", label="80% interval")
        axes.set(xlabel="time (s)", ylabel="chance of staying stable", ylim=(0, 1.03))
        axes.legend(frameon=False)
        return figure

    @property
    def p_stable(self) -> float:
        """The chance of reaching the horizon with no event."""
        return float(np.interp(self.horizon, self.times, self.chances))

    @property
    def median_onset(self) -> float | None:
        """In s, or None if the shot is likelier to stay stable."""
        return None if self.p_stable > 0.5 else self.onset_quantile(0.5)

    @property
    def survival(self) -> "xr.DataArray":
        """(time,) the chance of no event so far."""
        import xarray as xr

        time = xr.Variable("time", list(self.times), {"units": "s"})
        return xr.DataArray(list(self.chances), {"time": time}, "time", name="survival")

    def onset_quantile(self, share: float) -> float | None:
        """The time by which `share` of such shots have had the event, if the curve gets there."""
        spoiled = 1 - np.array(self.chances)
        return float(np.interp(share, spoiled, self.times)) if spoiled[-1] >= share else None
