"""Training members of the ensemble, in rounds that each end in a checkpoint."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional

from nextshot.data_pipeline.files import write_atomically
from nextshot.models.fast.compute import one_core
from nextshot.models.fast.features import Features
from nextshot.models.fast.hazard import Hazard
from nextshot.models.fast.model import with_prefix
from nextshot.models.fast.network import Dynamics, Size, log_variance_of, strided
from nextshot.models.training.dataset import Batch, Sequences
from nextshot.models.training.hazard import sample_rows, torch_generator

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
        left_out_by: For each shot to learn from, the member that must not see it.
        members: Those that train side by side, on the same batches.
        rate: Scales the learning rates of the refit round.
    """

    features: Features
    sequences: Sequences
    left_out_by: Mapping[int, int]
    size: Size
    folder: Path
    members: tuple[int, ...]
    round: int
    seed: int
    accelerator: str
    rate: float = 1.0

    @property
    def checkpoint(self) -> Path:
        return self.folder / f"member-{self.members[0]}-round-{self.round}.safetensors"

    def sees(self, shots: np.ndarray) -> np.ndarray:
        """(member, shot) whether each of its members learns from each of these shots."""
        left_out_by = np.array([self.left_out_by.get(shot, -1) for shot in shots.tolist()])
        return (left_out_by >= 0) & (left_out_by != np.array(self.members)[:, None])

    def new_dynamics(self, members: int, generator: torch.Generator) -> Dynamics:
        sizes = self.features.state_size, self.features.drive_size, self.features.power_size
        network = Dynamics(replace(self.size, members=members), *sizes, generator)
        return network.float().to(self.accelerator)


def joined(parts: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """The weights of several members, side by side."""
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def run_round(task: MemberRound) -> None:
    if not task.checkpoint.exists():
        stored = load_file(replace(task, round=task.round - 1).checkpoint) if task.round else {}
        write_atomically(task.checkpoint, save(train_round(task, stored)))


@one_core()
def train_round(task: MemberRound, stored: dict[str, Tensor]) -> dict[str, Tensor]:
    """From the weights and optimizer's state of the round before, to those of this one."""
    generator = np.random.default_rng([task.seed, task.members[0], task.round])
    dynamics = task.new_dynamics(len(task.members), torch_generator(generator))
    if stored:
        dynamics.load_state_dict(with_prefix(stored, "dynamics."))
    if task.round < DYNAMICS_ROUNDS:
        tensors = _fit_dynamics(task, dynamics, stored, generator)
    else:
        if task.round == REFIT:
            _fit_dynamics(task, dynamics, {}, generator)
        stored = stored | dynamics.state_dict(prefix="dynamics.")
        hazards = []
        for place, member in enumerate(task.members):
            own = {name: tensor[place, None] for name, tensor in stored.items() if tensor.ndim}
            hazards.append(_fit_hazard(replace(task, members=(member,)), own, generator))
        tensors = joined(hazards)
    tensors |= dynamics.state_dict(prefix="dynamics.")
    return {name: tensor.cpu() for name, tensor in tensors.items()}


def _fit_hazard(
    task: MemberRound, stored: dict[str, Tensor], generator: np.random.Generator
) -> dict[str, Tensor]:
    """The weights of one member's hazard. The refit round trains on, with the spot chosen."""
    dynamics = task.new_dynamics(1, torch.Generator())
    dynamics.load_state_dict(with_prefix(stored, "dynamics."))
    shots = np.flatnonzero(task.sees(task.sequences.shots))
    batches = task.sequences.batches(shots, 256, task.accelerator)
    rows = sample_rows(dynamics, batches, task.size.stride, generator)
    if task.round < REFIT:
        hazard = rows.fit(task.features, task.size.hazard_updates)
    else:
        hazard = Hazard(1, task.features, torch.Generator()).float().to(task.accelerator)
        hazard.load_state_dict(with_prefix(stored, "hazard."))
        rows.descend(hazard, task.size.hazard_updates // 2, rate=task.rate)
    return hazard.state_dict(prefix="hazard.")


def _fit_dynamics(
    task: MemberRound, dynamics: Dynamics, stored: dict[str, Tensor], generator: np.random.Generator
) -> dict[str, Tensor]:
    """Train for this round's epochs, and return the optimizer's state."""
    size, rows = task.size, np.flatnonzero(task.sees(task.sequences.shots).any(0))
    batches = math.ceil(len(rows) / BATCH_SHOTS)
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
        for batch in task.sequences.batches(rows, BATCH_SHOTS, task.accelerator, generator):
            update += 1
            done = update / (rounds * epochs * batches)
            optimizer.param_groups[0]["lr"] = rate * min(20 * done, 1, 1.5 * (1.01 - done))
            optimizer.zero_grad()
            losses = _dynamics_losses(dynamics, batch, size.stride, generator)
            sees = torch.from_numpy(task.sees(batch.shots)).to(losses)
            ((losses * sees).sum(1) / sees.sum(1).clamp(min=1)).sum().backward()
            _clip_gradients(dynamics)
            optimizer.step()
    return {
        f"adam.{name}.{key}": value
        for name, parameter in dynamics.named_parameters()
        for key, value in optimizer.state[parameter].items()
    }


def _clip_gradients(dynamics: Dynamics) -> None:
    """To a norm of 1 for each member, so that no member's shots reach another."""
    gradients = [weight.grad for weight in dynamics.parameters() if weight.grad is not None]
    norms = torch.cat([gradient.flatten(1) for gradient in gradients], 1).norm(dim=1)
    for gradient in gradients:
        gradient /= norms.clamp(min=1)[:, None, None]


def _dynamics_losses(
    dynamics: Dynamics, batch: Batch, stride: int, generator: np.random.Generator
) -> Tensor:
    """(member, shot) Gaussian negative log-likelihood of the mean state in each step."""
    shots, times, _ = batch.states.shape
    kind = generator.random(shots)
    follow = generator.uniform(0, 2, shots) * batch.lengths * (kind > BLIND_SHARE + FREE_SHARE)
    follow[kind < BLIND_SHARE] = -1
    hidden = torch.from_numpy(np.arange(times) > follow[:, None]).to(batch.states.device)
    measured = batch.states.masked_fill(hidden[..., None], torch.nan)
    steps = list(dynamics(*strided(measured, batch.drive, stride)))[1:]
    mean = torch.stack([step.mean for step in steps], 2)
    log_variance = log_variance_of(torch.stack([step.spread for step in steps], 2))
    padded = functional.pad(batch.states[:, 1:], (0, 0, 0, (1 - times) % stride), value=torch.nan)
    target = padded.unflatten(1, (-1, stride)).nanmean(2)
    losses = (mean - target.nan_to_num()).square() * (-log_variance).exp() + log_variance
    # Weighting by the deviation stops the network from writing hard signals off as noise.
    weights = (log_variance.detach() / 2).exp() * ~target.isnan()
    return (losses * weights).mean((2, 3))
