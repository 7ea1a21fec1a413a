"""From an archive to a trained model and its card."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Shot
from nextshot.models.fast.compute import check_accelerator
from nextshot.models.fast.features import Features, steps_at_risk
from nextshot.models.fast.model import WEIGHTS, Model
from nextshot.models.fast.network import PRESETS
from nextshot.models.training.card import render_card
from nextshot.models.training.dataset import Sequences
from nextshot.models.training.dynamics import ROUNDS, MemberRound, run_round
from nextshot.models.training.evaluation import evaluate
from nextshot.models.training.spread import calibrate_spread

HELD_OUT = 0.2
MIN_SHOTS = 10
MAX_TESTED = 500
CHECKPOINTS = "checkpoints"


def train(
    archive: Archive | str | Path,
    folder: str | Path,
    *,
    until: int | None = None,
    preset: str = "small",
    seed: int = 0,
    accelerator: str = "cpu",
    workers: Workers = LOCAL,
    progress: Progress = silent,
) -> Model:
    """Train on the archive's shots up to `until`, less the latest, which the card uses.

    Those are a fifth, or 500 if that is fewer. An interrupted run resumes when it is repeated. A
    model already in `folder` stays usable until the new one replaces it.
    """
    archive = archive if isinstance(archive, Archive) else Archive.open(archive)
    folder = Path(folder).absolute()
    if preset not in PRESETS:
        raise InputError(f"There is no preset '{preset}'. Choose from {', '.join(PRESETS)}.")
    size, accelerator = PRESETS[preset], check_accelerator(accelerator)
    present = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if present and not present & {WEIGHTS, CHECKPOINTS}:
        raise InputError(f"{folder} holds something other than a model. Name a new folder.")

    numbers, skipped = _usable_shots(archive, until)
    earlier = numbers[: len(numbers) - min(round(HELD_OUT * len(numbers)), MAX_TESTED)]
    shots = _reported(archive.read(earlier), "Measuring scales", len(earlier), progress)
    features = Features.fit(archive.device, shots)
    shots = _reported(archive.read(numbers), "Encoding shots", len(numbers), progress)
    sequences = Sequences.write(folder / CHECKPOINTS / "sequences.f32", features, shots)

    # Each member leaves out a share, so that every shot has a forecast made without it.
    generator = np.random.default_rng(seed)
    shares = generator.permutation(len(earlier)) % size.members
    left_out_by = dict(zip(earlier, shares.tolist(), strict=True))
    folds = np.array([left_out_by.get(number, -1) for number in sequences.shots.tolist()])
    run = hashlib.sha256(f"{sequences.digest} {size} {seed}".encode()).hexdigest()[:16]
    tasks = [
        MemberRound(
            features=features,
            sequences=sequences,
            rows=np.flatnonzero((folds >= 0) & (folds != member)),
            size=size,
            folder=folder / CHECKPOINTS / run,
            member=member,
            round=0,
            seed=seed,
            accelerator=accelerator,
        )
        for member in range(size.members)
    ]
    progress("Training", 0, ROUNDS * size.members)
    for stage in range(ROUNDS):
        tasks = [replace(task, round=stage) for task in tasks]
        for done, _ in enumerate(workers.map(run_round, tasks), stage * size.members + 1):
            progress("Training", done, ROUNDS * size.members)

    model = Model(folder, features, size, left_out_by)
    members = [load_file(task.checkpoint) for task in tasks]
    joined = {name: torch.cat([member[name] for member in members]) for name in members[0]}
    model.load_state_dict(joined, strict=False)
    progress("Testing on later shots", 0, 1)
    seen, unseen = (
        next(
            sequences.batches(generator.permutation(np.flatnonzero(rows))[:MAX_TESTED], MAX_TESTED)
        )
        for rows in (folds >= 0, folds < 0)
    )
    calibrate_spread(model.to(accelerator), seen, unseen)
    model.card = {
        "device": archive.device.name,
        "simulated": archive.simulated,
        "preset": preset,
        "seed": seed,
        "parameters_per_member": sum(tensor.numel() for tensor in members[0].values()),
        "trained": {"shots": len(earlier), "first": earlier[0], "last": earlier[-1]},
        "skipped_shots": skipped,
        "absent_signals": [
            name
            for name, signal in archive.device.signals.items()
            if signal.role == "state" and name not in features.states
        ],
        "held_out": {
            "shots": len(unseen.lengths),
            "onsets": int(unseen.events.sum()),
            "first": numbers[len(earlier)],
            "last": numbers[-1],
        },
        **evaluate(model, seen, unseen),
    }
    model.save()
    write_atomically(folder / "card.json", json.dumps(model.card, indent=1))
    write_atomically(folder / "card.md", render_card(model.card))
    shutil.rmtree(folder / CHECKPOINTS)
    progress("Testing on later shots", 1, 1)
    return model


def _usable_shots(archive: Archive, until: int | None) -> tuple[list[int], int]:
    """The shots with traces and an outcome, in order, and how many others there are."""
    device = archive.device
    states = {name for name, signal in device.signals.items() if signal.role == "state"}
    offered = [info.shot for info in archive.infos if until is None or info.shot <= until]
    numbers = sorted(
        shot.info.shot
        for shot in archive.read(offered)
        if states & shot.signals.keys() and len(steps_at_risk(device, shot)) > 1
    )
    if len(numbers) < MIN_SHOTS:
        scope = "" if until is None else f" up to shot {until} (--until takes a shot number)"
        raise InputError(
            f"Training needs {MIN_SHOTS} shots with traces and a known outcome, and "
            f"{archive.folder} has {len(numbers)}{scope}. Ingest more, or run a campaign on the "
            "GP alone by leaving out --model."
        )
    return numbers, len(offered) - len(numbers)


def _reported(shots: Iterable[Shot], stage: str, total: int, progress: Progress) -> Iterator[Shot]:
    for done, shot in enumerate(shots, 1):
        progress(stage, done, total)
        yield shot
