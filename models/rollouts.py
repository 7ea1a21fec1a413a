"""Whole shots, rolled out from a reference shot with other settings."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from nextshot.data_pipeline.shot import Shot
from nextshot.models.actuators import planned_actuators
from nextshot.models.features import steps_between
from nextshot.models.model import Model
from nextshot.models.observation import Knots

CHUNK = 256  # settings whose actuators are in memory at once
SAMPLES = 16
QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class Rollouts:
    """What a model expects when `reference` is repeated.

    Attributes:
        edges: (bin + 1,) evenly spaced times, in s, that divide the shot into bins.
    """

    model: Model
    reference: Shot
    edges: np.ndarray
    heating_window: tuple[float, float] | None

    @property
    def steps(self) -> np.ndarray:
        return steps_between(self.model.device, self.edges[0], self.edges[-1])

    def actuators(
        self, settings: Mapping[str, ArrayLike], knots: Knots = ()
    ) -> dict[str, np.ndarray]:
        return planned_actuators(
            self.model.device,
            self.reference,
            settings,
            start=self.edges[0],
            end=self.edges[-1],
            heating_window=self.heating_window,
            knots=knots,
            typical_steps=self.model.features.typical_steps,
        )

    def bins(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Roll out (point, setting) settings.

        Returns:
            The (member, point, bin) log of the expected onsets in each bin, and the
            (point, bin, state) mean state there.
        """
        device, steps, bins = self.model.device, self.steps, len(self.edges) - 1
        middles = ((np.arange(bins) + 0.5) / bins * len(steps)).astype(int)
        steps_a_bin = (self.edges[1] - self.edges[0]) / device.time.step
        rates, states = [], []
        for chunk in np.split(points, range(CHUNK, len(points), CHUNK)):
            actuators = self.actuators(dict(zip(device.settings, chunk.T, strict=True)))
            rate, state = self.model.roll_out(*self._inputs(actuators, len(chunk)), middles)
            rates.append(rate + np.log(steps_a_bin, dtype=np.float32))
            states.append(state.mean(0))
        return np.concatenate(rates, 1), np.concatenate(states)

    def traces(self, actuators: Mapping[str, np.ndarray]) -> xr.Dataset:
        """Each state signal's median and 80% band, (quantile, time[, rho]), if no event comes."""
        device, features = self.model.device, self.model.features
        paths = self.model.sample(*self._inputs(actuators, 1), SAMPLES)[:, 0]
        time = ("time", device.times[self.steps], {"units": "s"})
        traces = xr.Dataset(coords={"quantile": list(QUANTILES), "time": time})
        for name, channel in features.channels.items():
            band = np.quantile(features.states[name].decode(paths[..., channel]), QUANTILES, axis=0)
            signal = device.signals[name]
            about = {"units": signal.unit, "long_name": signal.description}
            if signal.profile:
                traces = traces.assign_coords(rho=device.rho)
                traces[name] = (("quantile", "time", "rho"), band, about)
            else:
                traces[name] = (("quantile", "time"), band[..., 0], about)
        return traces

    def _inputs(
        self, actuators: Mapping[str, np.ndarray], count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        features, steps = self.model.features, self.steps
        drive = features.encode_drive(self.reference, steps, actuators)
        if drive.ndim == 2:  # no setting drives a signal that the model knows
            drive = np.tile(drive, (count, 1, 1))
        return features.encode_states(self.reference, steps[:1])[None], drive
