"""The onset hazard: the rate of the event in one step, given the state and the actuators."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextshot.models.dynamics import Dense
from nextshot.models.features import LAUNCHES, Features

LEVELS = 32
OVERLAPS = 2
HIDDEN = 16


class Hazard(nn.Module):
    """An ensemble of small networks, one for each member of the dynamics ensemble.

    Heating acts where it lands. So besides the scalars, the network sees how much power lands
    where each profile has each level, and where rho has each value. A sparsity penalty keeps the
    profiles that matter. It can thus learn a rule such as "aim where q is 2" without being told,
    and carry that to a scenario in which the place is different.
    """

    def __init__(self, members: int, features: Features) -> None:
        super().__init__()
        cells = self.cells = features.power_size
        offset, basis = _profile_decoder(features)
        self.offset: Tensor
        self.basis: Tensor
        self.register_buffer("offset", offset, persistent=False)
        self.register_buffer("basis", basis, persistent=False)
        self.profiles = len(offset) // cells if cells else 0
        self.scalars = features.state_size + features.drive_size - cells + 1
        self.overlap = nn.Parameter(0.01 * torch.randn(members, self.profiles, LEVELS, OVERLAPS))
        self.launch = nn.Parameter(torch.zeros(members, len(LAUNCHES), OVERLAPS))
        self.inputs = Dense(members, self.scalars, 1 + HIDDEN, gain=0.1)
        self.mixing = Dense(members, OVERLAPS, 1 + HIDDEN)
        self.output = Dense(members, HIDDEN, 1)

    def describe(self, state: Tensor, drive: Tensor, measured: bool) -> Tensor:
        """(..., input) from (..., state) and (..., drive). It has no trainable part.

        `measured` tells filtered measurements from a rollout, which can't show precursors.
        """
        drive = drive.expand(*state.shape[:-1], -1)
        actuators, power = drive.split([drive.shape[-1] - self.cells, self.cells], -1)
        parts = [torch.full_like(state[..., :1], measured), state, actuators]
        if self.cells:
            level = (self.offset + state @ self.basis).sigmoid() * (LEVELS - 1.001)
            level = level.unflatten(-1, (self.profiles, self.cells))
            below = level.long()
            upper = (level - below) * power[..., None, :]
            landed = level.new_zeros(*level.shape[:-1], LEVELS)
            landed.scatter_add_(-1, below, power[..., None, :] - upper)
            landed[..., 1:].scatter_add_(-1, below, upper)
            parts.append(landed.flatten(-2))
        return torch.cat(parts, -1)

    def forward(self, inputs: Tensor) -> Tensor:
        """(member, row) log of the expected onsets in a step, from (member, row, input)."""
        scalars, landed = inputs[..., : self.scalars], inputs[..., self.scalars :]
        overlaps = landed @ self.overlap.flatten(1, 2)
        overlaps = overlaps * (1 + scalars[..., -len(LAUNCHES) :] @ self.launch)
        mixed = self.inputs(scalars) + self.mixing(overlaps)
        return (mixed[..., :1] + self.output(functional.softplus(mixed[..., 1:])))[..., 0]

    def penalty(self) -> Tensor:
        """The negative log prior of the weights: few inputs, and smooth overlaps."""

        def groups(weights: Tensor) -> Tensor:
            return (weights.flatten(2).square().sum(-1) + 1e-6).sqrt().sum()

        return (
            SPARSE * groups(self.inputs.weight)
            + SPARSE_PROFILES * groups(self.overlap)
            + SMOOTH * self.overlap.diff(dim=2).square().sum()
            + RIDGE * (self.mixing.weight.square().sum() + self.output.weight.square().sum())
            + self.launch.square().sum()
        )


SPARSE, SPARSE_PROFILES, SMOOTH, RIDGE = 4.0, 1.0, 0.5, 0.5


def _profile_decoder(features: Features) -> tuple[Tensor, Tensor]:
    """The affine map from a state to each profile and to rho, as logits of their levels.

    Returns the (profile × rho,) offset and the (state, profile × rho) basis.
    """
    if not features.power_size:
        return torch.zeros(0), torch.zeros(features.state_size, 0)
    offsets = [4 * (features.device.rho - 0.5)]
    bases = [np.zeros((features.state_size, features.power_size))]
    for name, channel in features.channels.items():
        if features.device.signals[name].profile:
            codec = features.states[name]
            low, middle, high = np.quantile(codec.mean, [0.2, 0.5, 0.8])
            scale = np.hypot((high - low) / 3, np.median(np.linalg.norm(codec.basis, axis=0)) / 2)
            offsets.append((codec.mean - middle) / scale)
            bases.append(np.zeros_like(bases[0]))
            bases[-1][channel] = codec.basis / scale
    return torch.tensor(np.concatenate(offsets)).float(), torch.tensor(np.hstack(bases)).float()
