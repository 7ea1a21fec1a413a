"""The onset hazard: the rate of the event in one step, given the state and the actuators."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextshot.models.fast.features import Features
from nextshot.models.fast.network import Dense

HIDDEN = 2
ZONES = 4
SPOT_STARTS = (-1.0, 0.0, 1.0)


class Hazard(nn.Module):
    """Small networks with few active inputs, side by side along the first axis.

    Heating acts where it lands. So each member also learns a *spot*: a level of one profile, or
    a value of rho, which the state may move. The power density there is one more input. It
    can thus learn a rule such as "aim where q is 2" without being told, and carry that to a
    scenario in which the place is different.

    Attributes:
        level_offset, level_basis: From a state to the member's profile, in units of its spread.
        usual: The log of the mean rate, about which the rate's floor and ceiling are set.
    """

    level_offset: Tensor
    level_basis: Tensor
    usual: Tensor
    zones: Tensor
    per_volume: Tensor

    def __init__(
        self, members: int, features: Features, generator: torch.Generator | None = None
    ) -> None:
        super().__init__()
        cells = self.cells = features.power_size
        self.register_buffer("level_offset", torch.zeros(members, 1, cells))
        self.register_buffer("level_basis", torch.zeros(members, features.state_size, cells))
        self.register_buffer("usual", torch.zeros(members, 1, 1))
        apart = torch.linspace(0, ZONES, cells)[:, None] - (torch.arange(ZONES) + 0.5)
        self.register_buffer("zones", (1 - apart.abs()).clamp(min=0), persistent=False)
        rho = torch.linspace(0, 1, cells).clamp(min=0.1)
        per_volume = 0.5 / rho  # a cell's volume grows with rho, and what acts is the density
        self.register_buffer("per_volume", per_volume, persistent=False)
        scalars = 1 + features.state_size + features.drive_size - cells + ZONES
        self.inputs = Dense(members, 3 * scalars, 1 + HIDDEN, gain=0.1, generator=generator)
        self.spot_effect = nn.Parameter(
            0.2 * torch.randn(members, 1, 1 + HIDDEN, generator=generator)
        )
        self.output = nn.Parameter(0.3 * torch.randn(members, HIDDEN, 1, generator=generator))
        # How the scalars move the spot, and how they change the effect of heating it.
        self.modifiers = nn.Parameter(torch.zeros(members, scalars, 2))
        self.spot_level = nn.Parameter(torch.zeros(members, 1, 1))
        # Logs of: the spot's width, saturation in a cell and in all, the ceiling and the floor.
        self.shape = nn.Parameter(torch.zeros(members, 1, 5))

    @classmethod
    def candidates(cls, features: Features, usual: float, generator: torch.Generator) -> "Hazard":
        """A member for each profile and each starting level of its spot."""
        levels = _profile_levels(features)
        starts = SPOT_STARTS if features.power_size else (0.0,)
        hazard = cls(len(levels) * len(starts), features, generator)
        for buffer, part in ((hazard.level_offset, 0), (hazard.level_basis, 1)):
            values = np.stack([level[part] for level in levels for _ in starts])
            buffer.copy_(torch.from_numpy(values).view_as(buffer))
        hazard.usual.fill_(usual)
        hazard.spot_level.data[:, 0, 0] = torch.tensor(starts * len(levels))
        hazard.spot_effect.data[..., 0] = 0
        hazard.inputs.bias.data[..., 0] = -2.5
        return hazard

    def forward(self, state: Tensor, drive: Tensor, measured: Tensor | bool) -> Tensor:
        """(member, row) log of the expected onsets in a step.

        Args:
            state: (row, state), or (member, row, state) for each member's own.
            drive: (row, drive).
            measured: (row,) or one for all: filtered measurements, as against a rollout, which
                can't show precursors.
        """
        scalars, power = self._scalars(state, drive, measured)
        bends = [functional.softplus(sign * scalars - 0.5, beta=3) for sign in (1, -1)]
        mixed = torch.cat([scalars, *bends], -1) @ self.inputs.weight + self.inputs.bias

        strength = scalars @ self.modifiers[..., 1:]
        _, cell_limit, limit, ceiling, floor = self.shape.chunk(5, -1)
        nearness = self._nearness(state, scalars)
        density = power.abs() * self.per_volume
        absorbed = density / (1 + density * cell_limit.exp())
        landed = ((nearness * absorbed).sum(-1, keepdim=True) * 8 * limit.exp()).log1p()

        mixed = mixed + 2 * landed * self.spot_effect
        hidden = functional.softplus(mixed[..., 1:]) - 0.7
        logit = mixed[..., :1] + hidden @ self.output + landed * strength
        bounded = torch.logaddexp(functional.logsigmoid(logit) + 2.5 + ceiling, floor - 3.5)
        return (self.usual + bounded)[..., 0]

    def spot(self, state: Tensor, drive: Tensor) -> Tensor:
        """(member, row, rho) how near each radius is to the spot, from 0 to 1."""
        return self._nearness(state, self._scalars(state, drive, False)[0])

    def spot_signals(self, features: Features) -> list[str | None]:
        """For each member, the profile whose level marks its spot; None if rho itself does."""
        return [
            next((name for name, rows in features.channels.items() if basis[rows].any()), None)
            for basis in self.level_basis.cpu()
        ]

    def _scalars(
        self, state: Tensor, drive: Tensor, measured: Tensor | bool
    ) -> tuple[Tensor, Tensor]:
        """The inputs that have no radius, and the (row, rho) power."""
        actuators, power = drive.split([drive.shape[-1] - self.cells, self.cells], -1)
        flag = torch.as_tensor(measured).to(drive).expand(len(drive))[:, None]
        shared = torch.cat([flag, actuators, power @ self.zones], -1)
        return torch.cat([shared.expand(*state.shape[:-1], -1), state], -1), power

    def _nearness(self, state: Tensor, scalars: Tensor) -> Tensor:
        move, width = scalars @ self.modifiers[..., :1], self.shape[..., :1]
        levels = state @ self.level_basis + (self.level_offset - self.spot_level) - 0.1 * move
        return (levels.square() * (-2 * (-2 * width).exp())).clamp(min=-30).exp()

    def penalty(self, sparsity: float) -> Tensor:
        """(member,) the negative log prior of the weights."""
        sizes = self.inputs.weight.square().sum(-1), self.modifiers.square().flatten(1)
        # The logarithm removes small weights without shrinking large ones as much.
        active, modifying = ((size + 1e-6).sqrt().log1p().sum(1) for size in sizes)
        small = [self.spot_effect, self.output, self.shape / 2**0.5]
        return sparsity * (active + 2 * modifying) + sum(w.square().sum((1, 2)) for w in small)


def _profile_levels(features: Features) -> list[tuple[np.ndarray, np.ndarray]]:
    """For rho and each state profile: the (rho,) offset and (state, rho) basis of its level."""
    nothing = np.zeros((features.state_size, features.power_size))
    levels = [(np.linspace(-2, 2, features.power_size), nothing)]
    for name, channel in features.channels.items():
        if features.power_size and features.device.signals[name].profile:
            codec = features.states[name]
            low, middle, high = np.quantile(codec.mean, [0.2, 0.5, 0.8])
            scale = np.hypot((high - low) / 3, np.median(np.linalg.norm(codec.basis, axis=0)) / 2)
            basis = nothing.copy()
            basis[channel] = codec.basis / scale
            levels.append(((codec.mean - middle) / scale, basis))
    return levels
