"""The fast model: recurrent networks that give the mean and variance of each state change."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

LOG_VARIANCE = (-10.0, 0.5)
STEP_GAIN = 0.1  # a state moves little in one step; this keeps untrained rollouts bounded


@dataclass(frozen=True)
class Size:
    """Layer widths, and how long to train.

    Attributes:
        stride: The steps of the device's clock in one step of the network.
    """

    members: int
    encoder: int
    recurrent: int
    decoder: int
    blocks: int
    head: int
    epochs: int
    min_updates: int
    learning_rate: float
    hazard_updates: int = 500
    stride: int = 1


PRESETS = {
    "tiny": Size(2, 16, 16, 16, 0, 0, 4, min_updates=20, learning_rate=1e-2, hazard_updates=120),
    "small": Size(4, 64, 48, 64, 0, 0, 40, min_updates=400, learning_rate=8e-3),
    "medium": Size(4, 128, 128, 128, 1, 0, 48, min_updates=480, learning_rate=3e-3),
    "published": Size(5, 512, 256, 512, 5, 128, 200, min_updates=2000, learning_rate=3e-4),
}


def network_steps(times: np.ndarray, stride: int) -> np.ndarray:
    """The network's step for each of the device's: time 0 has its own, and then `stride` share."""
    return -(-times // stride)


def strided(states: Tensor, drive: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """(shot, time, ...) at the first time of each network step; the drive is its mean up to then.

    Later times must stay out: in a training shot, the lack of them gives the onset away.
    """
    first = drive[:, :1].expand(-1, 2 * stride - 1, -1)
    windows = torch.cat([first, drive[:, 1:]], 1).unfold(1, stride, stride)
    return torch.cat([states[:, :1], states[:, 1::stride]], 1), windows.mean(-1)


class Dense(nn.Module):
    """One linear layer for each member: (member, row, inputs) to (member, row, outputs)."""

    def __init__(
        self,
        members: int,
        inputs: int,
        outputs: int,
        gain: float = 1.0,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        bound = gain / max(inputs, 1) ** 0.5
        weight = torch.empty(members, inputs, outputs)
        self.weight = nn.Parameter(weight.uniform_(-bound, bound, generator=generator))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows, self.weight)


@dataclass(frozen=True)
class Step:
    """One time of a rollout; each is (member, shot, state).

    Attributes:
        mean, spread: The prediction, made before this time's measurement.
        belief: The state after weighing in that measurement, if there is one.
    """

    mean: Tensor
    spread: Tensor
    belief: Tensor


def log_variance_of(spread: Tensor) -> Tensor:
    low, high = LOG_VARIANCE
    return low + (high - low) * (spread + 1.5).sigmoid()


class Dynamics(nn.Module):
    """An ensemble of encoder, GRU and decoder, run side by side along the first axis.

    A measurement pulls the believed state towards it by a learned gain. So one network filters
    noisy shots, bridges missing signals and rolls a whole shot out, from its initial state
    or from its actuators alone. What set the initial state apart is an input at every step.
    """

    def __init__(
        self,
        size: Size,
        states: int,
        drives: int,
        power_cells: int,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        members = self.members = size.members
        self.recurrent = size.recurrent
        dense = partial(Dense, members, generator=generator)
        self.gain = nn.Parameter(torch.zeros(members, 1, states))
        self.guess = dense(drives, states, gain=0.1)
        self.encoder = dense(2 * states + drives, size.encoder)
        # From the initial state's surprise: how much of it is noise, and an input to the encoder.
        self.from_start = nn.Parameter(torch.zeros(members, states, states + size.encoder))
        joined = size.encoder + size.recurrent
        self.gates = dense(joined, 2 * size.recurrent)
        self.candidate = dense(joined, size.recurrent)
        self.decoder = dense(joined, size.decoder)
        self.blocks = nn.ModuleList(dense(size.decoder, size.decoder) for _ in range(size.blocks))
        self.neck = dense(size.decoder, size.head) if size.head else None
        self.heads = dense(size.head or size.decoder, 2 * states, gain=0.1)
        # Power enclosed by each rho changes smoothly as a narrow beam moves; power a cell doesn't.
        enclose = torch.eye(drives)
        if power_cells:
            enclose[-power_cells:, -power_cells:] = torch.ones(power_cells, power_cells).triu()
        self.enclose: Tensor
        self.register_buffer("enclose", enclose, persistent=False)

    def forward(
        self, measured: Tensor, drive: Tensor, noise: torch.Generator | None = None
    ) -> Iterator[Step]:
        """Yield a `Step` for each time.

        Args:
            measured: (shot, time, state), NaN where unknown. Past its end nothing is measured.
            drive: (shot, time, drive).
            noise: If given, unmeasured times are sampled from the prediction and believed.
        """
        shape = (self.members, len(drive), -1)
        drives = ((now @ self.enclose).expand(shape) for now in drive.unbind(1))
        known = (~measured.isnan()).float().unbind(1)
        values = measured.nan_to_num().unbind(1)
        seen = known[0].expand(shape)
        guess = self.guess(next(drives))
        belief = torch.lerp(guess, values[0], seen)
        sizes = [belief.shape[-1], self.encoder.weight.shape[-1]]
        noisy, start = ((belief - guess) @ self.from_start).split(sizes, -1)
        belief = belief - noisy
        nothing, gain = torch.zeros_like(belief), self.gain.sigmoid()
        hidden = drive.new_zeros(self.members, len(drive), self.recurrent)
        yield Step(belief, nothing - torch.inf, belief)
        for time, now in enumerate(drives, 1):
            encoded = self.encoder(torch.cat([belief, seen, now], -1)) + start
            change, spread, hidden = self._advance(encoded, hidden)
            mean = torch.add(belief, change, alpha=STEP_GAIN)
            if time < len(values):
                seen = known[time].expand(shape)
                belief = torch.lerp(mean, values[time], gain * seen)
            elif noise is not None:
                deviation = (log_variance_of(spread) / 2).exp()
                draw = torch.randn(mean.shape, generator=noise, dtype=mean.dtype).to(mean)
                seen, belief = nothing + 1, mean + gain * draw * deviation
            else:
                seen, belief = nothing, mean
            yield Step(mean, spread, belief)

    def _advance(self, encoded: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        encoded = functional.silu(encoded, inplace=True)
        encoded = functional.layer_norm(encoded, encoded.shape[-1:])
        reset, update = self.gates(torch.cat([encoded, hidden], -1)).sigmoid_().chunk(2, -1)
        # 2σ(2x) − 1 is tanh(x), at half its cost.
        candidate = self.candidate(torch.cat([encoded, reset * hidden], -1)).mul_(2).sigmoid_()
        hidden = torch.lerp(hidden, candidate.mul(2).sub_(1), update)
        decoded = functional.silu(self.decoder(torch.cat([encoded, hidden], -1)), inplace=True)
        change, spread = self.heads(self.deepen(decoded)).chunk(2, -1)
        return change, spread, hidden

    def deepen(self, decoded: Tensor) -> Tensor:
        """The layers that only the larger presets have, on (member, row, decoder)."""
        for block in self.blocks:
            decoded = decoded + functional.silu(block(decoded))
        return decoded if self.neck is None else functional.silu(self.neck(decoded))
