"""Training a model a little further on new shots, and scoring a model out of sample."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Shot
from nextshot.models.fast.compute import one_core
from nextshot.models.fast.features import steps_at_risk
from nextshot.models.fast.model import Model
from nextshot.models.training.card import write_card
from nextshot.models.training.dataset import Sequences, as_batch
from nextshot.models.training.dynamics import REFIT, MemberRound, joined, train_round
from nextshot.models.training.evaluation import log_hazards, unseen

EFFORT = 0.3  # of the refit round's updates, which are a fifth of a training's
RATE = 0.25  # of that round's learning rates


def can_learn_from(model: Model, shot: Shot) -> bool:
    has_states = bool(shot.signals.keys() & model.features.states.keys())
    return has_states and len(steps_at_risk(model.device, shot)) > 1


def fine_tune(
    base: Model, shots: Iterable[Shot], folder: Path, seed: int = 0, progress: Progress = silent
) -> Model:
    """Train on from `base`, briefly, and save the result in `folder`.

    Args:
        shots: The new shots among old ones, which keep it from forgetting. Each counts once, and
            is left out by one member; an old one by the same member as before.
    """
    members, features = base.size.members, base.features
    size = replace(
        base.size,
        epochs=round(EFFORT * base.size.epochs),
        min_updates=round(EFFORT * base.size.min_updates),
        hazard_updates=round(EFFORT * base.size.hazard_updates),
    )
    weights = {name: t.cpu() for name, t in base.state_dict().items() if "." in name}
    with tempfile.TemporaryDirectory() as scratch:
        usable = (shot for shot in shots if can_learn_from(base, shot))
        sequences = Sequences.write(Path(scratch, "sequences.f32"), features, usable)
        new = sorted(set(sequences.shots.tolist()) - base.trained_on)
        left_out_by = base.left_out_by | {shot: k % members for k, shot in enumerate(new)}
        where, trained = base.accelerator, []
        refit = MemberRound(features, sequences, left_out_by, size, folder, (), REFIT, seed, where)
        # One at a time: in shared batches, a left-out shot's length would still shuffle the rest.
        for member in range(members):
            progress("Fine-tuning", member, members)
            task = replace(refit, members=(member,), rate=RATE)
            own = {name: tensor[[member]] for name, tensor in weights.items()}
            trained.append(train_round(task, own) if task.sees(sequences.shots).any() else own)
    model = Model(folder, features, base.size, left_out_by)
    model.load_state_dict(base.state_dict() | joined(trained))
    progress("Fine-tuning", members, members)
    model.card = base.card | {"fine_tuned": {"base": base.digest, "shots": new}}
    model.save()
    write_card(folder, model.card)
    return model.to(base.accelerator)


@one_core()
def log_scores(model: Model, shots: Sequence[Shot]) -> np.ndarray:
    """(shot,) the log likelihood of each outcome, as forecast from the shot's initial state.

    A shot that the model trained on is scored by the member that left it out. Any other gets the
    members' mean score, so that having seen a shot is neither a help nor a handicap.
    """
    batch, rows = as_batch(model.features, shots), np.arange(len(shots))
    log_rates = log_hazards(model, batch)
    expected = (np.exp(log_rates) * (batch.times < batch.lengths[:, None])).sum(-1)
    scores = log_rates[:, rows, batch.lengths - 1] * batch.events - expected
    return unseen(model, batch, scores)


def trace_errors(model: Model, shots: Iterable[Shot]) -> dict[int, float]:
    """By shot, the rms error of a rollout from its actuators alone, in each state's spread."""
    if not (usable := [shot for shot in shots if can_learn_from(model, shot)]):
        return {}
    batch = as_batch(model.features, usable)
    rolled = model.roll_out(None, batch.drive, batch.times)
    squares = np.ma.masked_invalid(unseen(model, batch, rolled) - batch.states.numpy()) ** 2
    errors = np.sqrt(squares.mean((1, 2))).tolist()
    return {s: e for s, e in zip(batch.shots.tolist(), errors, strict=True) if e is not None}
