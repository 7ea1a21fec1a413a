"""Fitting one member's hazard, on the states that its dynamics network gives."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nextshot.models.fast.features import Features
from nextshot.models.fast.hazard import Hazard
from nextshot.models.fast.network import Dynamics, Size, network_steps, strided
from nextshot.models.training.dataset import Batch

ROWS_PER_SHOT = 5  # they stand for all its steps before the last
FINALISTS = 3
SPARSITY = 0.5


@dataclass(frozen=True)
class _Rows:
    """Sampled steps, each with the number of steps that it stands for and the onsets in them."""

    state: Tensor
    drive: Tensor
    measured: Tensor
    exposure: Tensor
    onsets: Tensor

    def misfit(self, hazard: Hazard, rows: Tensor) -> Tensor:
        """(member,) the negative Poisson log-likelihood."""
        log_rate = hazard(self.state[rows], self.drive[rows], self.measured[rows])
        return log_rate.exp() @ self.exposure[rows] - log_rate @ self.onsets[rows]


def fit_hazard(
    features: Features,
    dynamics: Dynamics,
    batches: Iterable[Batch],
    size: Size,
    generator: np.random.Generator,
) -> Hazard:
    """Try every candidate spot briefly, train the best few in full, and keep the best of those."""
    rows, updates = _sample_rows(dynamics, batches, size.stride, generator), size.hazard_updates
    usual = float(((rows.onsets.sum() + 0.5) / rows.exposure.sum()).log())
    hazard = Hazard.candidates(features, usual).to(rows.state)
    for kept, share, batch in ((FINALISTS, 0.25, 512), (1, 1.0, 1536)):
        best = _descend(hazard, rows, int(share * updates), batch).argsort()[:kept]
        weights = {name: tensor[best] for name, tensor in hazard.state_dict().items()}
        hazard = Hazard(len(best), features).to(rows.state)
        hazard.load_state_dict(weights)
    return hazard


def refit_hazard(
    hazard: Hazard,
    dynamics: Dynamics,
    batches: Iterable[Batch],
    size: Size,
    generator: np.random.Generator,
    rate: float = 1.0,
) -> None:
    """Train on from where it is, with the spot that it chose."""
    rows = _sample_rows(dynamics, batches, size.stride, generator)
    _descend(hazard, rows, size.hazard_updates // 2, 1536, rate)


def _descend(hazard: Hazard, rows: _Rows, updates: int, batch: int, rate: float = 1.0) -> Tensor:
    """Maximise the penalised likelihood, and return each member's (member,) final loss."""
    optimizer = torch.optim.Adam(hazard.parameters(), lr=0.03 * rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
    # Chance gradients grow as the root of the onsets, so the penalty that ignores them must too.
    sparsity = SPARSITY * float(rows.onsets.sum() + 1) ** 0.5
    # Onsets are rare, so they are drawn as often as all other rows together.
    groups = [(rows.onsets > 0).nonzero()[:, 0], (rows.onsets == 0).nonzero()[:, 0]]
    for _ in range(updates):
        loss = hazard.penalty(sparsity)
        for group in filter(len, groups):
            drawn = group[torch.randperm(len(group))[:batch]]
            loss = loss + rows.misfit(hazard, drawn) * len(group) / len(drawn)
        optimizer.zero_grad()
        loss.sum().backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        chunks = torch.arange(len(rows.onsets)).split(4096)
        return hazard.penalty(sparsity) + sum(rows.misfit(hazard, chunk) for chunk in chunks)


@torch.no_grad()
def _sample_rows(
    dynamics: Dynamics, batches: Iterable[Batch], stride: int, generator: np.random.Generator
) -> _Rows:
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
    return _Rows(*(torch.cat(column) for column in zip(*parts, strict=True)))
