"""A trained model: the dynamics ensemble and its hazard, stored as plain weights."""

import copy
import hashlib
import json
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError, require_format
from nextshot.data_pipeline.files import write_atomically
from nextshot.models.fast.compute import check_accelerator, map_chunks
from nextshot.models.fast.features import Features
from nextshot.models.fast.hazard import Hazard
from nextshot.models.fast.network import Dynamics, Size, network_steps, strided
from nextshot.models.fast.open_loop import BlindDynamics

FORMAT = 2
WEIGHTS = "model.safetensors"
BEFORE_REFIT = "before-refit"  # a folder in the model's, with the model that the card tested
TYPICAL_SHOT = "typical.nc"  # one of its training shots, for a table that has no traces
ROLLOUT_ROWS = 1024  # members × shots in flight; more would fall out of the processor's cache
Values = np.ndarray | Tensor


class Model(torch.nn.Module):
    """The ensemble, with what it needs to read shots.

    Attributes:
        left_out_by: For each training shot, the member that never saw it.
        band: (state,) the factor that makes the spread of sampled rollouts match real errors.
        scatter: (state, state) the covariance of a shot's mean state, given its actuators.
        card: How well it did on later shots; see `nextshot.models.training.card`.
    """

    band: Tensor
    scatter: Tensor

    def __init__(
        self, folder: Path, features: Features, size: Size, left_out_by: dict[int, int]
    ) -> None:
        super().__init__()
        self.folder, self.features, self.size = folder, features, size
        self.device = features.device
        self.left_out_by = left_out_by
        self.card: dict[str, Any] = {}
        sizes = features.state_size, features.drive_size, features.power_size
        self.dynamics = Dynamics(size, *sizes, torch.Generator())
        self.hazard = Hazard(size.members, features, torch.Generator())
        self.register_buffer("band", torch.ones(features.state_size))
        self.float()  # whatever default a program has set, as Xopt and users of BoTorch do
        self.register_buffer("scatter", torch.eye(features.state_size, dtype=torch.float64))
        self.requires_grad_(False)

    @classmethod
    def load(cls, folder: str | Path, accelerator: str = "cpu") -> Self:
        path = Path(folder) / WEIGHTS
        if not path.is_file():
            raise InputError(
                f"{folder} holds no finished model. Make one with ", Command("train"), "."
            )
        try:
            with safe_open(path, "pt") as file:
                about = json.loads(file.metadata()["nextshot"])
            require_format(f"The model {folder}", about["format"], FORMAT)
            features = TypeAdapter(Features).validate_python(about["features"])
            model = cls(path.parent, features, Size(**about["size"]), dict(about["left_out_by"]))
            model.card = about["card"]
            # Version 1 has no weights from the initial state, which is what zeros amount to.
            zeros = {"dynamics.from_start": model.dynamics.from_start}
            model.load_state_dict((zeros if about["format"] == 1 else {}) | load_file(path))
        except InputError:
            raise
        except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{path} is damaged ({cause}). Restore it, or train again.") from error
        return model.to(check_accelerator(accelerator))

    def with_settings(self, device: Device) -> Self:
        """The same networks, for a device that differs from theirs only in its settings."""
        twin = copy.copy(self)
        own = {"settings": device.settings, "waveforms": device.waveforms}
        twin.device = self.device.model_copy(update=own)
        twin.features = replace(self.features, device=twin.device)
        return twin

    def save(self) -> None:
        about = {
            "format": FORMAT,
            "features": TypeAdapter(Features).dump_python(self.features, mode="json"),
            "size": asdict(self.size),
            "left_out_by": list(self.left_out_by.items()),
            "card": self.card,
        }
        tensors = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        write_atomically(self.folder / WEIGHTS, save(tensors, {"nextshot": json.dumps(about)}))

    @property
    def trained_on(self) -> frozenset[int]:
        return frozenset(self.left_out_by)

    @property
    def last_seen(self) -> int:
        """The latest shot that had a say. In version 1, the card's shots set the trust."""
        tested = [] if "trust" in self.card else [self.card["held_out"]["last"]]
        return max([*self.trained_on, *tested])

    @property
    def trust(self) -> float:
        """How much of a predicted difference between shots is real, on shots that it left out."""
        return float(self.card.get("trust", self.card["hazard"]["rollout"]["slope"]))

    @property
    def simulated(self) -> bool:
        return bool(self.card["simulated"])

    @property
    def accelerator(self) -> str:
        return str(self.band.device)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256((self.folder / WEIGHTS).read_bytes()).hexdigest()

    @torch.inference_mode()
    def roll_out(self, states: Values | None, drive: Values, times: np.ndarray) -> np.ndarray:
        """(member, shot, kept time, state): every member along every shot, at the given indices.

        Args:
            states: (shot or 1, time, state). One time is an initial state, and more are
                measurements along the way. With None, the actuators alone decide.
            drive: (shot, time, drive).
        """
        given, driven = self._tensors(states, drive)
        chunk = max(1, ROLLOUT_ROWS // self.size.members)
        steps = network_steps(times, self.size.stride).tolist()
        wanted = set(steps)

        def roll(first: int) -> Tensor:
            rows = slice(first, first + chunk)
            if states is None:
                path = BlindDynamics(self.dynamics)(driven[rows])
            else:
                path = (step.belief for step in self.dynamics(given[rows], driven[rows]))
            kept = {step: state.clone() for step, state in enumerate(path) if step in wanted}
            return torch.stack([kept[step] for step in steps], 2)

        rolled = map_chunks(roll, range(0, len(driven), chunk), driven.device)
        return torch.cat(rolled, 1).cpu().numpy()

    @torch.inference_mode()
    def log_hazard(self, states: np.ndarray, drive: Values, measured: bool = False) -> np.ndarray:
        """(member, shot, time) a step, for (member, shot, time, state) and (shot, time, drive)."""
        where = self.accelerator
        rows = zip(
            torch.as_tensor(states, device=where).flatten(1, 2).split(ROLLOUT_ROWS, 1),
            torch.as_tensor(drive, device=where).flatten(0, 1).split(ROLLOUT_ROWS),
            strict=True,
        )
        rates = torch.cat([self.hazard(*chunk, measured) for chunk in rows], 1)
        return rates.view(states.shape[:-1]).cpu().numpy()

    @torch.inference_mode()
    def sample(
        self, states: Values | None, drive: Values, samples: int, seed: int = 0
    ) -> np.ndarray:
        """(member × sample, shot, time, state) possible measurements, sensor noise included."""
        given, drives = self._tensors(states, drive)
        noise = torch.Generator().manual_seed(seed)
        chunk = max(1, ROLLOUT_ROWS // (self.size.members * samples))
        paths, gain = [], self.dynamics.gain.sigmoid()
        for first, driven in zip(given.split(chunk), drives.split(chunk), strict=True):
            steps = self.dynamics(first.repeat(samples, 1, 1), driven.repeat(samples, 1, 1), noise)
            path = torch.stack([s.mean + (s.belief - s.mean) / gain for s in steps], 2)
            paths.append(path.reshape(-1, *driven.shape[:2], path.shape[-1]))
        drawn, times = torch.cat(paths, 1), np.arange(drive.shape[1])
        scatter = (self.band * (drawn - drawn.mean(0))).cpu().numpy()
        expected = self.roll_out(states, drive, times).mean(0)
        return expected + scatter[:, :, network_steps(times, self.size.stride)]

    def _tensors(self, states: Values | None, drive: Values) -> tuple[Tensor, Tensor]:
        """On the accelerator, and on the network's own steps."""
        where, stride = self.accelerator, self.size.stride
        if states is None:
            states = torch.full((1, 1, len(self.band)), torch.nan).float()
        given = torch.as_tensor(states, device=where).expand(len(drive), -1, -1)
        return strided(given, torch.as_tensor(drive, device=where), stride)


def with_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
