"""Training one member of the ensemble, in rounds that each end in a checkpoint."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional

from nextshot.data_pipeline.files import write_atomically
from nextshot.models.fast.features import Features
from nextshot.models.fast.hazard import Hazard
from nextshot.models.fast.model import with_prefix
from nextshot.models.fast.network import Dynamics, Size, strided
from nextshot.models.training.dataset import Batch, Sequences
from nextshot.models.training.hazard import fit_hazard, refit_hazard

DYNAMICS_ROUNDS = 4
ROUNDS = DYNAMICS_ROUNDS + 1  # the last fits the hazard
REFIT = ROUNDS  # the round after the card, in which both networks train on
REFIT_RATE = 0.4  # of the learning rate, so that what was learned is kept
BATCH_SHOTS = 32
WEIGHT_DECAY = 0.3  # without it, a network tells training shots apart by their sensor noise
# Shares of shots that are rolled out from their actuators alone, and from their initial state.
# The rest follow their measurements for a while.
BLIND_SHARE, FREE_SHARE = 0.4, 0.3


@dataclass(frozen=True)
class MemberRound:
    """One task. Running it twice gives the same checkpoint, so a lost worker does no harm.

    Attributes:
        rows: The shots of `sequences` that this member learns from.
        rate: Scales the learning rates of the refit round.
    """

    features: Features
    sequences: Sequences
    rows: np.ndarray
    size: Size
    folder: Path
    member: int
    round: int
    seed: int
    accelerator: str
    rate: float = 1.0

    @property
    def checkpoint(self) -> Path:
        return self.folder / f"member-{self.member}-round-{self.round}.safetensors"


def run_round(task: MemberRound) -> None:
    if task.checkpoint.exists():
        return
    generator = np.random.default_rng([task.seed, task.member, task.round])
    with _reproducible(int(generator.integers(2**31))):
        features = task.features
        sizes = features.state_size, features.drive_size, features.power_size
        dynamics = Dynamics(replace(task.size, members=1), *sizes).float().to(task.accelerator)
        stored = {}
        if task.round:
            stored = load_file(replace(task, round=task.round - 1).checkpoint)
            dynamics.load_state_dict(with_prefix(stored, "dynamics."))
        batches = task.sequences.batches(task.rows, 256, task.accelerator)
        if task.round < DYNAMICS_ROUNDS:
            tensors = _fit_dynamics(task, dynamics, stored, generator)
        elif task.round < REFIT:
            hazard = fit_hazard(features, dynamics, batches, task.size, generator)
            tensors = hazard.state_dict(prefix="hazard.")
        else:
            _fit_dynamics(task, dynamics, {}, generator)
            hazard = Hazard(1, features).float().to(task.accelerator)
            hazard.load_state_dict(with_prefix(stored, "hazard."))
            refit_hazard(hazard, dynamics, batches, task.size, generator, task.rate)
            tensors = hazard.state_dict(prefix="hazard.")
        tensors |= dynamics.state_dict(prefix="dynamics.")
    write_atomically(task.checkpoint, save({name: t.cpu() for name, t in tensors.items()}))


@contextmanager
def _reproducible(seed: int) -> Iterator[None]:
    """One thread and a private seed, so that where a task runs can't change its result."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def _fit_dynamics(
    task: MemberRound, dynamics: Dynamics, stored: dict[str, Tensor], generator: np.random.Generator
) -> dict[str, Tensor]:
    """Train for this round's epochs, and return the optimizer's state."""
    size = task.size
    batches = math.ceil(len(task.rows) / BATCH_SHOTS)
    epochs = math.ceil(max(size.epochs, size.min_updates / batches) / DYNAMICS_ROUNDS)
    optimizer = torch.optim.AdamW(
        dynamics.parameters(), betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
    )
    for name, parameter in dynamics.named_parameters() if stored else ():
        optimizer.state[parameter] = with_prefix(stored, f"adam.{name}.")
    optimizer.load_state_dict(optimizer.state_dict())  # moves that state to the accelerator
    rounds, rate = DYNAMICS_ROUNDS, size.learning_rate
    update = task.round * epochs * batches
    if task.round == REFIT:
        rounds, rate, update = 1, task.rate * REFIT_RATE * rate, 0
    for _ in range(epochs):
        for batch in task.sequences.batches(task.rows, BATCH_SHOTS, task.accelerator, generator):
            update += 1
            done = update / (rounds * epochs * batches)
            optimizer.param_groups[0]["lr"] = rate * min(20 * done, 1, 1.5 * (1.01 - done))
            optimizer.zero_grad()
            _dynamics_loss(dynamics, batch, size.stride, generator).backward()
            torch.nn.utils.clip_grad_norm_(dynamics.parameters(), 1.0)
            optimizer.step()
    return {
        f"adam.{name}.{key}": value
        for name, parameter in dynamics.named_parameters()
        for key, value in optimizer.state[parameter].items()
    }


def _dynamics_loss(
    dynamics: Dynamics, batch: Batch, stride: int, generator: np.random.Generator
) -> Tensor:
    """Gaussian negative log-likelihood of the mean state in each step along the rollouts."""
    shots, times, _ = batch.states.shape
    kind = generator.random(shots)
    follow = generator.uniform(0, 2, shots) * batch.lengths * (kind > BLIND_SHARE + FREE_SHARE)
    follow[kind < BLIND_SHARE] = -1
    hidden = torch.from_numpy(np.arange(times) > follow[:, None]).to(batch.states.device)
    measured = batch.states.masked_fill(hidden[..., None], torch.nan)
    steps = list(dynamics(*strided(measured, batch.drive, stride)))[1:]
    mean = torch.stack([step.mean[0] for step in steps], 1)
    log_variance = torch.stack([step.log_variance[0] for step in steps], 1)
    padded = functional.pad(batch.states[:, 1:], (0, 0, 0, (1 - times) % stride), value=torch.nan)
    target = padded.unflatten(1, (-1, stride)).nanmean(2)
    losses = (mean - target.nan_to_num()).square() * (-log_variance).exp() + log_variance
    # Weighting by the deviation stops the network from writing hard signals off as noise.
    weights = (log_variance.detach() / 2).exp() * ~target.isnan()
    return (losses * weights).mean()
