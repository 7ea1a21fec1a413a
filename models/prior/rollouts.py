"""Whole shots, rolled out from a reference shot with other settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import ArrayLike

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.shot import Shot
from nextshot.models.fast.features import steps_at_risk, steps_between
from nextshot.models.fast.model import Model
from nextshot.models.observation import Knots
from nextshot.models.prior.waveforms import planned_actuators
from nextshot.models.space import to_values

if TYPE_CHECKING:
    import xarray as xr

CHUNK = 512  # settings whose actuators are in memory at once
PLASMAS = 4  # a member
# Much of the measured scatter is sensor error, which the hazard was fitted through already.
REAL_SCATTER = 0.5
SAMPLES = 16
QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class Rollouts:
    """What a model expects when `reference` is repeated.

    The reference's own initial state already shows its settings: its pressure, its heating. A
    rollout from there would keep them. So the actuators alone drive the rollout, which is then
    moved to where the reference and shots like it really were. No shot repeats another's plasma
    exactly, so the hazard is averaged over the scatter around that.

    Attributes:
        edges: (bin + 1,) evenly spaced times, in s, that divide the shot into bins.
        offset: (state,) that move, which `anchored` finds.
        anchors: The number of shots that it rests on.
    """

    model: Model
    reference: Shot
    edges: np.ndarray
    heating_window: tuple[float, float] | None
    offset: np.ndarray
    anchors: int

    @property
    def steps(self) -> np.ndarray:
        return steps_between(self.model.device, self.edges[0], self.edges[-1])

    def anchored(self, shots: Sequence[Shot]) -> "Rollouts":
        errors = np.ma.masked_invalid(self.errors(shots))
        offset = np.ma.median(errors, 0).filled(0).astype(np.float32)
        return replace(self, offset=offset, anchors=len(shots))

    def errors(self, shots: Sequence[Shot]) -> np.ndarray:
        """(shot, state) measured less rolled out, averaged up to the onset; NaN if unmeasured."""
        features, device = self.model.features, self.model.device
        steps = [steps_at_risk(device, shot) for shot in shots]
        length = max(map(len, steps))
        states = np.full((len(shots), length, features.state_size), np.nan, np.float32)
        drive = np.zeros((len(shots), length, features.drive_size), np.float32)
        for row, (shot, own) in enumerate(zip(shots, steps, strict=True)):
            states[row, : len(own)] = features.encode_states(shot, own)
            drive[row, : len(own)] = features.encode_drive(shot, own)
        predicted = self.model.roll_out(None, drive, np.arange(length)).mean(0)
        return np.ma.masked_invalid(states - predicted).mean(1).filled(np.nan)

    def bins(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Roll out (point, setting) settings, with any heating on throughout.

        Returns:
            The (member, point, bin) log of the expected onsets in each bin, and the
            (point, state) mean state.
        """
        rates, means = [], []
        for chunk in np.split(points, range(CHUNK, len(points), CHUNK)):
            states, drive = self.in_bins(chunk)
            rates.append(self.log_onsets(states, drive))
            means.append(states.mean((0, 2)))
        return np.concatenate(rates, 1), np.concatenate(means)

    def in_bins(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mid-bin (member, point, bin, state) states, without `offset`, and (point, bin, drive)."""
        return self._in_bins(self._steady_drive(points))

    def against_steady(self, actuators: Mapping[str, np.ndarray], points: np.ndarray) -> np.ndarray:
        """(point, bin) the log hazard of real trajectories, less that of steady settings."""
        drive = np.concatenate([self._drive(actuators, 1), self._steady_drive(points)])
        log_rates = mix(self.log_onsets(*self._in_bins(drive)))
        return log_rates[0] - log_rates[1:]

    def _steady_drive(self, points: np.ndarray) -> np.ndarray:
        values = to_values(self.model.device, torch.from_numpy(points)).numpy()
        settings = dict(zip(self.model.device.settings, values.T, strict=True))
        return self._drive(replace(self, heating_window=None).actuators(settings), len(points))

    def _in_bins(self, drive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bins = len(self.edges) - 1
        middles = ((np.arange(bins) + 0.5) / bins * len(self.steps)).astype(int)
        return self.model.roll_out(None, drive, middles), drive[:, middles]

    def log_onsets(self, states: np.ndarray, drive: np.ndarray) -> np.ndarray:
        """(member, point, bin) the log of the expected onsets, for what `in_bins` gives."""
        model = self.model
        log_steps = np.log((self.edges[1] - self.edges[0]) / model.device.time.step)
        shape = PLASMAS // 2, model.size.members, 1, 1, len(self.offset)
        draws = np.random.default_rng(0).standard_normal(shape) * REAL_SCATTER
        scatter = draws @ np.linalg.cholesky(model.scatter.cpu().numpy()).T
        offsets = self.offset + np.concatenate([scatter, -scatter]).astype(np.float32)
        return mix(np.stack([model.log_hazard(states + o, drive) for o in offsets]) + log_steps)

    def bands(self, actuators: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The "time", and each state signal's (quantile, time[, rho]) if no event comes."""
        device, features = self.model.device, self.model.features
        paths = self.model.sample(None, self._drive(actuators, 1), SAMPLES)[:, 0] + self.offset
        bands = {"time": device.times[self.steps]}
        for name, channel in features.channels.items():
            band = _quantiles(features.states[name].decode(paths[..., channel]))
            bands[name] = band if device.signals[name].profile else band[..., 0]
        return bands

    def traces(self, actuators: Mapping[str, np.ndarray]) -> "xr.Dataset":
        return labelled(self.model.device, self.bands(actuators))

    def actuators(
        self,
        settings: Mapping[str, ArrayLike],
        knots: Knots = (),
        deposition: np.ndarray | None = None,
    ) -> dict[str, np.ndarray]:
        """`deposition`, (rho,) or (time, rho) in MW/m³, replaces the settings' Gaussian."""
        actuators = planned_actuators(
            self.model.device,
            self.reference,
            settings,
            start=self.edges[0],
            end=self.edges[-1],
            heating_window=self.heating_window,
            knots=knots,
            typical_steps=self.model.features.typical_steps,
            as_learned=True,
        )
        if deposition is not None and (heating := self.model.device.heating):
            actuators[heating.profile] = deposition * (actuators[heating.total] > 0)[:, None]
        return actuators

    def _drive(self, actuators: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        features = self.model.features
        drive = features.encode_drive(self.reference, self.steps, actuators)
        return drive if drive.ndim == 3 else np.tile(drive, (count, 1, 1))


def labelled(device: Device, bands: Mapping[str, np.ndarray]) -> "xr.Dataset":
    """`Rollouts.bands`, with their axes and units."""
    import xarray as xr

    time = ("time", bands["time"], {"units": "s"})
    traces = xr.Dataset(coords={"quantile": list(QUANTILES), "time": time})
    for name in (name for name in bands if name != "time"):
        signal = device.signals[name]
        about = {"units": signal.unit, "long_name": signal.description}
        traces[name] = (("quantile", "time", "rho")[: bands[name].ndim], bands[name], about)
    return traces.assign_coords(rho=device.rho) if "rho" in traces.dims else traces


def _quantiles(samples: np.ndarray) -> np.ndarray:
    """(quantile, ...) of (sample, ...), as from `np.quantile`, which is slow on many short rows."""
    ranks = np.multiply(QUANTILES, len(samples) - 1)[:, None]
    weights = np.maximum(1 - np.abs(ranks - np.arange(len(samples))), 0)
    return np.einsum("qs,s...->q...", weights, np.sort(samples, axis=0))


def mix(log_rates: np.ndarray) -> np.ndarray:
    """The (..., bin) log hazard whose survival is the mean of those along the first axis."""
    rates = np.exp(log_rates.astype(float))
    log_survival = np.logaddexp.reduce(-rates.cumsum(-1)) - np.log(len(rates))
    return np.log(np.maximum(-np.diff(log_survival, prepend=0), 1e-9)).astype(np.float32)
