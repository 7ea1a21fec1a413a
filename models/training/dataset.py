"""Encoded shots on disk, so that training streams them instead of holding them."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from nextshot.data_pipeline.files import atomic_path
from nextshot.data_pipeline.shot import Shot
from nextshot.models.fast.features import Features, steps_at_risk


@dataclass(frozen=True)
class Batch:
    """Shots from the start of flat-top to their onset or end, padded to one length.

    Attributes:
        states: (shot, time, state), NaN where missing or padded.
        drive: (shot, time, drive).
        lengths, events: (shot,) the steps at risk, and whether the event came in the last.
        shots: (shot,) their numbers.
    """

    states: torch.Tensor
    drive: torch.Tensor
    lengths: np.ndarray
    events: np.ndarray
    shots: np.ndarray

    @property
    def times(self) -> np.ndarray:
        return np.arange(self.drive.shape[1])


@dataclass(frozen=True)
class Sequences:
    """An index into one file of float32 rows: a step's state, then its drive."""

    path: Path
    state_size: int
    drive_size: int
    shots: np.ndarray
    lengths: np.ndarray
    events: np.ndarray
    digest: str

    @classmethod
    def write(cls, path: Path, features: Features, shots: Iterable[Shot]) -> Self:
        index, digest = [], hashlib.sha256()
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            for shot in shots:
                steps = steps_at_risk(features.device, shot)
                parts = [features.encode_states(shot, steps), features.encode_drive(shot, steps)]
                rows = np.hstack(parts).tobytes()
                file.write(rows)
                # An onset past the end of the device's clock is, on that clock, no onset.
                event = shot.info.onset is not None and shot.info.onset <= features.device.time.end
                index.append((shot.info.shot, len(steps), event))
                digest.update(rows + repr(index[-1]).encode())
        numbers, lengths, events = map(np.array, zip(*index, strict=True))
        sizes = features.state_size, features.drive_size
        return cls(path, *sizes, numbers, lengths, events, digest.hexdigest())

    def batch(self, rows: np.ndarray) -> Batch:
        return next(self.batches(rows, len(rows)))

    def batches(
        self,
        rows: np.ndarray,
        size: int,
        accelerator: str = "cpu",
        shuffle: np.random.Generator | None = None,
    ) -> Iterator[Batch]:
        """Batches of the given shots: in order, or shuffled with like lengths together."""
        count = -(-len(rows) // size)
        order = np.arange(count)
        if shuffle is not None:
            rows = rows[np.argsort(self.lengths[rows] * shuffle.lognormal(0, 0.3, len(rows)))]
            order = shuffle.permutation(count)
        groups = np.array_split(rows, count)
        width = self.state_size + self.drive_size
        offsets = 4 * width * (np.cumsum(self.lengths) - self.lengths)
        for group in (groups[i] for i in order):
            lengths = self.lengths[group]
            padded = np.zeros((len(group), lengths.max(), width), np.float32)
            padded[..., : self.state_size] = np.nan
            for shot, length, offset in zip(padded, lengths, offsets[group], strict=True):
                stored = np.fromfile(self.path, np.float32, length * width, offset=offset)
                shot[:length] = stored.reshape(length, width)
            tensor = torch.from_numpy(padded).to(accelerator)
            states, drive = tensor.split([self.state_size, self.drive_size], -1)
            yield Batch(states, drive, lengths, self.events[group], self.shots[group])


def as_batch(features: Features, shots: Iterable[Shot]) -> Batch:
    with tempfile.TemporaryDirectory() as scratch:
        sequences = Sequences.write(Path(scratch, "sequences.f32"), features, shots)
        return sequences.batch(np.arange(len(sequences.shots)))
