"""The prior: any settings to a hazard curve, through an emulator of the rollouts."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from nextshot.data_pipeline.device import Device
from nextshot.models.prior.rollouts import Rollouts, mix
from nextshot.models.space import setting_ranges, sobol

BINS = 20
MARGIN = 0.15  # of each setting's range, on both sides
WIDTH = 48
DESIGN_POINTS = 2048
UPDATES = 2000


def _linear(generator: torch.Generator, inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts from this generator, since every thread draws from torch's own."""
    layer = nn.Linear(inputs, outputs, dtype=torch.float32)
    for weights in layer.parameters():
        nn.init.uniform_(weights, -(inputs**-0.5), inputs**-0.5, generator)
    return layer


class Emulator(nn.Module):
    """A small network that stands in for rollouts, over the device's range and a margin.

    Settings beyond the margin count as if they were on it.
    """

    def __init__(self, device: Device, states: int) -> None:
        super().__init__()
        low, high = setting_ranges(device)
        margin = MARGIN * (high - low)
        # What can't be negative or zero in the device file stays so.
        self.low = torch.where(low >= 0, torch.maximum(low - margin, low / 2), low - margin)
        self.high = high + margin
        linear = partial(_linear, torch.Generator().manual_seed(0))
        sizes = pairwise([len(low), WIDTH, WIDTH, WIDTH])
        self.body = nn.Sequential(*(part for size in sizes for part in (linear(*size), nn.SiLU())))
        self.hazard = linear(WIDTH, BINS)
        self.state = linear(WIDTH, states)
        self.float().requires_grad_(False)

    def forward(self, points: Tensor) -> Tensor:
        """(..., bin) the log of the expected onsets in each bin, for (..., setting)."""
        return self.hazard(self._hidden(points))

    def mean_state(self, points: Tensor) -> Tensor:
        """(..., state) the encoded state, averaged over the shot."""
        return self.state(self._hidden(points))

    def _hidden(self, points: Tensor) -> Tensor:
        unit = ((points - self.low) / (self.high - self.low)).clamp(0, 1)
        return self.body((unit.float() - 0.5) * 8)

    def fit(self, rollouts: Rollouts, seed: int, effort: float = 1.0) -> float:
        """Learn from rollouts, and return the error in the log hazard at other settings."""
        count = int(DESIGN_POINTS * effort)
        points = torch.lerp(self.low, self.high, sobol(count + 64, len(self.low), seed))
        by_member, mean_states = rollouts.bins(points.numpy())
        rates, states = torch.from_numpy(mix(by_member)), torch.from_numpy(mean_states)
        generator = torch.Generator().manual_seed(seed)
        updates = int(UPDATES * effort)
        self.hazard.bias.copy_(rates.mean(0))
        self.state.bias.copy_(states.mean(0))
        self.requires_grad_(True)
        optimizer = torch.optim.Adam(self.parameters(), betas=(0.9, 0.99), fused=True)
        for update in range(updates):
            optimizer.param_groups[0]["lr"] = 0.015 * (1 - update / updates)
            rows = torch.randint(count, (256,), generator=generator)
            hidden = self._hidden(points[rows])
            loss = nn.functional.smooth_l1_loss(self.hazard(hidden), rates[rows], beta=0.3)
            loss = loss + nn.functional.smooth_l1_loss(self.state(hidden), states[rows], beta=0.3)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        self.requires_grad_(False)
        missed = self(points[count:]).logsumexp(-1) - rates[count:].logsumexp(-1)
        return float(missed.abs().mean())


@dataclass(frozen=True)
class Prior:
    """The log hazard in each bin of time: `baseline + trust × (emulator − typical)`.

    Attributes:
        edges: (bin + 1,) in s.
        emulator: None when there is no dynamics model, and the prior knows nothing of settings.
        typical: (bin,) the emulator's value for a typical shot.
        baseline: (bin,) what such a shot's really is, as far as the archive tells.
    """

    edges: np.ndarray
    emulator: Emulator | None
    typical: Tensor
    baseline: Tensor

    def contrast(self, points: Tensor) -> Tensor:
        """(..., bin) how much riskier than typical the model finds (..., setting)."""
        if self.emulator is None:
            return torch.zeros(*points.shape[:-1], BINS).float()
        return self.emulator(points) - self.typical.float()

    def uncorrected(self, points: Tensor) -> Tensor:
        """(..., bin) the dynamics model's own log hazard."""
        return self.typical + self.contrast(points)

    def shares(self, times: Tensor | float) -> Tensor:
        """(..., bin) how much of each bin has passed at (...) times."""
        start, width = self.edges[0], self.edges[1] - self.edges[0]
        passed = (torch.as_tensor(times)[..., None] - start) / width
        return (passed - torch.arange(BINS)).clamp(0, 1)

    def model_survival(self, log_rates: Tensor, horizon: float) -> tuple[Tensor, Tensor]:
        """For (..., bin) log hazards: the chance of reaching `horizon`, and the share of the way
        there that a shot is expected to last."""
        shares = self.shares(horizon).to(log_rates.dtype)
        rates = log_rates.exp() * shares
        reached = rates.cumsum(-1)
        return (-reached[..., -1]).exp(), (rates / 2 - reached).exp() @ shares / shares.sum()
