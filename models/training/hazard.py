"""Fitting one member's hazard, on the states that its dynamics network gives."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nextshot.models.fast.features import Features
from nextshot.models.fast.hazard import Hazard
from nextshot.models.fast.network import Dynamics, network_steps, strided
from nextshot.models.training.dataset import Batch

ROWS_PER_SHOT = 5  # they stand for all its steps before the last
FINALISTS = 3
SPARSITY = 0.5
MANY_ROWS = 6000  # with fewer, batches shrink in proportion
BATCH, SMALLEST_BATCH = 1536, 128


@dataclass(frozen=True)
class HazardRows:
    """Sampled steps, each with the number of steps that it stands for and the onsets in them."""

    generator: np.random.Generator
    state: Tensor
    drive: Tensor
    measured: Tensor
    exposure: Tensor
    onsets: Tensor

    def fit(self, features: Features, updates: int) -> Hazard:
        """Try every candidate spot briefly, train the best few in full, and keep the best."""
        usual = float(((self.onsets.sum() + 0.5) / self.exposure.sum()).log())
        hazard = Hazard.candidates(features, usual, torch_generator(self.generator)).to(self.state)
        for kept, share, batch in ((FINALISTS, 0.25, 512), (1, 1.0, BATCH)):
            best = self.descend(hazard, int(share * updates), batch).argsort()[:kept]
            weights = {name: tensor[best] for name, tensor in hazard.state_dict().items()}
            hazard = Hazard(len(best), features, torch.Generator()).to(self.state)
            hazard.load_state_dict(weights)
        return hazard

    def descend(self, hazard: Hazard, updates: int, batch: int = BATCH, rate: float = 1) -> Tensor:
        """Maximise the penalised likelihood, and return each member's (member,) final loss."""
        optimizer = torch.optim.Adam(hazard.parameters(), lr=0.03 * rate, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
        # Chance gradients grow as the root of the onsets, so the penalty against them must too.
        sparsity = SPARSITY * float(self.onsets.sum() + 1) ** 0.5
        batch = max(SMALLEST_BATCH, round(batch * min(1.0, len(self.onsets) / MANY_ROWS)))
        # Onsets are rare, so they are drawn as often as all other rows together.
        has_onset = self.onsets.cpu().numpy() > 0
        groups = [group for group in map(np.flatnonzero, (has_onset, ~has_onset)) if len(group)]
        counts = [min(batch, len(group)) for group in groups]
        stands_for = [len(group) / count for group, count in zip(groups, counts, strict=True)]
        weights = torch.from_numpy(np.repeat(stands_for, counts)).to(self.onsets)
        for _ in range(updates):
            drawn = np.concatenate([self.generator.permutation(group)[:batch] for group in groups])
            loss = hazard.penalty(sparsity) + self._misfit(hazard, torch.from_numpy(drawn), weights)
            optimizer.zero_grad()
            loss.sum().backward()
            optimizer.step()
            schedule.step()
        with torch.no_grad():
            chunks = torch.arange(len(self.onsets)).split(4096)
            return hazard.penalty(sparsity) + sum(self._misfit(hazard, chunk) for chunk in chunks)

    def _misfit(self, hazard: Hazard, rows: Tensor, weights: Tensor | float = 1.0) -> Tensor:
        """(member,) the negative Poisson log-likelihood."""
        log_rate = hazard(self.state[rows], self.drive[rows], self.measured[rows])
        exposure, onsets = weights * self.exposure[rows], weights * self.onsets[rows]
        return log_rate.exp() @ exposure - log_rate @ onsets


def torch_generator(generator: np.random.Generator) -> torch.Generator:
    """A private one, since every thread of a process draws from torch's own."""
    return torch.Generator().manual_seed(int(generator.integers(2**31)))


@torch.no_grad()
def sample_rows(
    dynamics: Dynamics, batches: Iterable[Batch], stride: int, generator: np.random.Generator
) -> HazardRows:
    """Each shot appears twice, rolled out and filtered, and counts half each time."""
    parts = []
    for batch in batches:
        shots, last = np.arange(len(batch.lengths))[:, None], batch.lengths[:, None] - 1
        is_last = np.arange(ROWS_PER_SHOT + 1) == ROWS_PER_SHOT
        exposure = np.where(is_last, 1, last / ROWS_PER_SHOT) / 2
        onsets = is_last * batch.events[:, None] / 2
        for measured in (False, True):
            given = batch.states if measured else batch.states[:, :1]
            steps = dynamics(*strided(given, batch.drive, stride))
            beliefs = torch.stack([step.belief[0] for step in steps], 1)
            spread = (np.arange(ROWS_PER_SHOT) + generator.random(last.shape)) / ROWS_PER_SHOT
            times = np.hstack([(spread * last).astype(int), last])
            counts = np.full(times.shape, measured), exposure, onsets
            states = beliefs[shots, network_steps(times, stride)]
            columns = states, batch.drive[shots, times], *map(torch.tensor, counts)
            parts.append([column.flatten(0, 1).to(beliefs) for column in columns])
    return HazardRows(generator, *(torch.cat(column) for column in zip(*parts, strict=True)))
