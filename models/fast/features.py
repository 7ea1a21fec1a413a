"""Signals as the networks see them: normalised, with profiles compressed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from nextshot.data_pipeline.deposition import cell_volumes
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.shot import Shot, enclosed_volume

LAUNCHES = ("co", "counter", "radial")
CLIP = 8.0  # standard deviations; a wild sample must not dominate training
ROWS_PER_SHOT = 12
INITIAL_SAMPLES = 5
MIN_COVERAGE = 0.05
# An actuator that was never really varied holds only sensor noise, which must not be magnified.
LEAST_SPREAD = {"state": 1e-3, "actuator": 0.1}
Array = Annotated[np.ndarray, PlainValidator(np.asarray), PlainSerializer(np.ndarray.tolist)]
"""Stored as nested lists."""


class Codec(NamedTuple):
    """One signal's principal components, scaled to unit variance. A scalar has one point.

    Attributes:
        mean: (point,) in the signal's unit.
        basis: (component, point) in the signal's unit.
    """

    mean: Array
    basis: Array

    @classmethod
    def fit(cls, rows: np.ndarray, components: int, least_spread: float) -> Self:
        """Fit to (row, point) samples with no gaps. `least_spread` is a share of the mean."""
        rows = np.clip(rows, *np.quantile(rows, [0.002, 0.998], axis=0)).astype(float)
        mean = rows.mean(0)
        _, spread, directions = np.linalg.svd(rows - mean, full_matrices=False)
        floor = least_spread * np.abs(mean).max() + 1e-12
        spread = np.maximum(spread[:components] / np.sqrt(len(rows)), floor)
        return cls(mean, directions[:components] * spread[:, None])

    def encode(self, values: np.ndarray) -> np.ndarray:
        """(..., point) to (..., component); NaN where over a fifth of the points are missing."""
        missing = np.isnan(values)
        codes = np.where(missing, 0, values - self.mean) @ self.basis.T / (self.basis**2).sum(1)
        return np.where(missing.mean(-1, keepdims=True) > 0.2, np.nan, codes.clip(-CLIP, CLIP))

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self.mean + codes @ self.basis


@dataclass(frozen=True)
class Features:
    """What was learned about the signals' scales from the training shots.

    Attributes:
        power_scale: A typical heating power in MW.
        typical_steps: (time,) each actuator's mean change in a step.
    """

    device: Device
    states: dict[str, Codec]
    actuators: dict[str, Codec]
    power_scale: float
    typical_steps: dict[str, Array]

    @classmethod
    def fit(cls, device: Device, shots: Iterable[Shot]) -> Self:
        """Use only what came before each shot's onset."""
        samples: dict[str, list[np.ndarray]] = {name: [] for name in device.signals}
        changes = {name: np.zeros((2, len(device.times))) for name in device.signals}
        count = 0
        for shot in shots:
            count += 1
            steps = steps_at_risk(device, shot)
            for name, values in _with_constants(device, shot).items():
                points = _as_points(device, name, values)[steps]
                if points.shape[1] == 1:
                    change = np.diff(points[:, 0])
                    changes[name][:, steps[1:]] += [np.nan_to_num(change), np.isfinite(change)]
                points = points[np.isnan(points).mean(1) <= 0.2]
                if len(points):
                    picks = np.linspace(0, len(points) - 1, ROWS_PER_SHOT).astype(int)
                    samples[name].append(points[picks])
        codecs: dict[str, dict[str, Codec]] = {"state": {}, "actuator": {}}
        for name, signal in device.signals.items():
            usable = signal.role == "state" or (signal.role == "actuator" and not signal.profile)
            if usable and len(samples[name]) >= max(2, MIN_COVERAGE * count):
                rows = np.concatenate(samples[name])
                # A point that no shot measured counts as constant.
                usual = np.ma.masked_invalid(rows).mean(0).filled(np.nanmean(rows))
                rows = np.where(np.isnan(rows), usual, rows)
                codecs[signal.role][name] = Codec.fit(
                    rows, signal.components, LEAST_SPREAD[signal.role]
                )
        if not codecs["state"]:
            raise InputError(
                "These shots have no state signal to learn from. Ingest traces, or run a campaign "
                "on the GP alone by leaving out ",
                Parameter("model"),
                ".",
            )
        total = codecs["actuator"].get(device.heating.total) if device.heating else None
        power_scale = 1.0 if total is None else float(np.hypot(total.mean[0], total.basis[0, 0]))
        typical = {n: changes[n][0] / np.maximum(changes[n][1], 3) for n in codecs["actuator"]}
        return cls(device, codecs["state"], codecs["actuator"], max(power_scale, 1e-3), typical)

    @property
    def channels(self) -> dict[str, slice]:
        """Where each state signal lies along the state axis."""
        edges = np.cumsum([0, *(len(codec.basis) for codec in self.states.values())]).tolist()
        return {name: slice(edges[i], edges[i + 1]) for i, name in enumerate(self.states)}

    @property
    def state_size(self) -> int:
        return sum(len(codec.basis) for codec in self.states.values())

    @property
    def power_size(self) -> int:
        return self.device.rho_points if self.device.heating else 0

    @property
    def drive_size(self) -> int:
        return 2 * len(self.actuators) + 3 + len(LAUNCHES) + self.power_size

    def encode_states(self, shot: Shot, steps: np.ndarray) -> np.ndarray:
        """(step, state), NaN where missing. The first row is a mean of the samples up to it."""
        before = np.arange(max(0, steps[0] - INITIAL_SAMPLES + 1), steps[0])
        rows = np.concatenate([before, steps])
        states = np.full((len(rows), self.state_size), np.nan, np.float32)
        for name, channel in self.channels.items():
            if name in shot.signals:
                points = _as_points(self.device, name, shot.signals[name])[rows]
                states[:, channel] = self.states[name].encode(points)
        states[len(before)] = np.ma.masked_invalid(states[: len(before) + 1]).mean(0).filled(np.nan)
        return states[len(before) :]

    def encode_drive(
        self, shot: Shot, steps: np.ndarray, actuators: Mapping[str, np.ndarray] | None = None
    ) -> np.ndarray:
        """(..., step, drive): the shot's own actuators, or others planned from it.

        Each actuator has a flag that says whether it is known. Then come the clock, the launch
        direction and, last, the heating power in each rho cell.
        """
        device = self.device
        actuators = _with_constants(device, shot) if actuators is None else actuators
        unknown = np.full(len(device.times), np.nan)
        columns = []
        for name, codec in self.actuators.items():
            points = _as_points(device, name, actuators.get(name, unknown))[..., steps, :]
            codes = codec.encode(points)
            columns += [np.nan_to_num(codes), np.isnan(codes)]
        power = np.zeros((len(steps), self.power_size))
        if device.heating:
            density = actuators.get(device.heating.profile, unknown[:, None])[..., steps, :]
            power = density * cell_volumes(enclosed_volume(device, shot)) / self.power_scale
        clock = np.stack([steps, steps - steps[0]], -1) * 6 / len(device.times) - 2
        launch = np.array([shot.info.launch == direction for direction in LAUNCHES])
        columns += [np.isnan(power).any(-1, keepdims=True), clock, launch, np.nan_to_num(power)]
        shape = np.broadcast_shapes(*(column.shape[:-1] for column in columns))
        columns = [np.broadcast_to(column, (*shape, column.shape[-1])) for column in columns]
        return np.concatenate(columns, -1, dtype=np.float32)


def steps_between(device: Device, start: float, end: float) -> np.ndarray:
    """The indices of the device's times from `start` up to, but without, `end`."""
    slack = 1e-6 * device.time.step
    return np.flatnonzero((device.times >= start - slack) & (device.times < end - slack))


def steps_at_risk(device: Device, shot: Shot) -> np.ndarray:
    """The steps in which the event could have come. If it did, it came in the last of them."""
    info = shot.info
    if info.survived is None or info.start is None:
        return np.zeros(0, int)
    return steps_between(device, info.start, info.survived)


def _with_constants(device: Device, shot: Shot) -> dict[str, np.ndarray]:
    """The shot's signals, with its setting standing in for a waveform that wasn't logged."""
    signals = dict(shot.signals)
    for waveform in device.scaled:
        if (level := shot.info.settings.get(waveform.setting)) is not None:
            signals.setdefault(waveform.signal, np.full(len(device.times), level))
    return signals


def _as_points(device: Device, name: str, values: np.ndarray) -> np.ndarray:
    signal = device.signals[name]
    values = np.abs(values) if signal.signed else values
    return values if signal.profile else values[..., None]
