"""From an archive to a trained model and its card."""

import hashlib
import math
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.torch import load_file

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.block_file import write_block
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Shot
from nextshot.models.fast.compute import check_accelerator, one_core
from nextshot.models.fast.features import Features, steps_at_risk
from nextshot.models.fast.model import BEFORE_REFIT, TYPICAL_SHOT, WEIGHTS, Model
from nextshot.models.fast.network import PRESETS, Size
from nextshot.models.support.verdicts import judge_controls
from nextshot.models.training.card import write_card
from nextshot.models.training.dataset import Batch, Sequences, as_batch
from nextshot.models.training.dynamics import REFIT, ROUNDS, MemberRound, joined, run_round
from nextshot.models.training.evaluation import calibrate, evaluate
from nextshot.models.training.verdicts import learned_spots, longest_usual_shot, scenario_verdicts

HELD_OUT = 0.2
MIN_SHOTS = 10
MAX_TESTED = 500
NETWORK_STEPS = 32  # in a long shot, at most: more cost time that is better spent on updates
SMALL_ARCHIVE = 600  # shots
FEWEST_UPDATES = 120
CHECKPOINTS = "checkpoints"


@one_core()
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
    """Train on the archive's shots up to `until`.

    The latest fifth, or 500 if that is fewer, is held out until the card is made, and then learned
    too. An interrupted run resumes when it is repeated. A model already in `folder` stays usable
    until the new one replaces it.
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

    size = _fitted_to(sequences, size)
    # Few shots leave a core idle between torch's calls, so the members then share those.
    members = tuple(range(size.members))
    teams = [members] if len(numbers) < SMALL_ARCHIVE else [(member,) for member in members]

    # Each member leaves out a share, so that every shot has a forecast made without it.
    generator, rows = np.random.default_rng(seed), np.arange(len(numbers))
    parts = np.split(rows, [len(earlier)])
    folds = np.concatenate([generator.permutation(len(part)) % size.members for part in parts])
    run = hashlib.sha256(f"{sequences.digest} {size} {seed}".encode()).hexdigest()[:16]
    first = MemberRound(
        features, sequences, {}, size, folder / CHECKPOINTS / run, (), 0, seed, accelerator
    )

    def trained(rounds: Iterable[int], known: np.ndarray, home: Path) -> tuple[Model, Batch]:
        """The calibrated model after these rounds on the `known` rows, and a sample of those."""
        left_out_by = {numbers[row]: int(folds[row]) for row in known}
        for stage in rounds:
            tasks = [replace(first, left_out_by=left_out_by, members=t, round=stage) for t in teams]
            for done, _ in enumerate(workers.map(run_round, tasks), stage * len(teams) + 1):
                progress("Training", done * len(teams[0]), (REFIT + 1) * size.members)
        model = Model(home, features, size, left_out_by)
        model.load_state_dict(joined([load_file(task.checkpoint) for task in tasks]), strict=False)
        sample = sequences.batch(generator.permutation(known)[:MAX_TESTED])
        calibrate(model.to(accelerator), sample)
        return model, sample

    progress("Training", 0, (REFIT + 1) * size.members)
    tested, seen = trained(range(ROUNDS), parts[0], folder / BEFORE_REFIT)
    unseen = sequences.batch(parts[1])
    tested.card |= {
        "device": archive.device.name,
        "simulated": archive.simulated,
        "preset": preset,
        "seed": seed,
        "parameters_per_member": sum(p.numel() for p in tested.parameters()) // size.members,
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
        **evaluate(tested, seen, unseen),
        "scenarios": scenario_verdicts(tested, archive.infos, [seen, unseen]),
        "controls": {
            name: {"verdict": support.verdict, "why": support.why}
            for name, support in judge_controls(archive.device, archive.up_to(until)).items()
        },
    }
    model, seen = trained([REFIT], rows, folder)
    model.card = tested.card | model.card | {"spots": learned_spots(model, seen)}
    learned = [info for info in archive.infos if info.shot in tested.left_out_by]
    typical = longest_usual_shot(archive.device, learned)
    write_block(folder / TYPICAL_SHOT, archive.device, [archive.shot(typical)], compress=True)
    tested.save()
    model.save()
    write_card(folder, model.card)
    shutil.rmtree(folder / CHECKPOINTS)
    return model


def blind_to(model: Model, archive: Archive, until: int, scratch: Path) -> Model:
    """The model, or an earlier stage of it, of which no part has seen a shot after `until`."""
    if max(model.trained_on) > until and (model.folder / BEFORE_REFIT).exists():
        model = Model.load(model.folder / BEFORE_REFIT, model.accelerator)
    if (last := max(model.trained_on)) > until:
        raise InputError(
            f"The model was trained on shots up to {last}, and those can't be replayed. Raise ",
            Parameter("until"),
            ", or train with ",
            Parameter("until", until),
            ".",
        )
    if "trust" in model.card or model.card["held_out"]["last"] <= until:
        return model
    # A model of version 1 took its trust and scatter from the card's shots.
    own = sorted(model.trained_on.intersection(_usable_shots(archive, until)[0]))[-MAX_TESTED:]
    model = Model.load(model.folder, model.accelerator)
    if own:
        calibrate(model, as_batch(model.features, archive.read(own)))
        model.folder = scratch
        model.save()
    return model


def _fitted_to(sequences: Sequences, size: Size) -> Size:
    """The preset for these shots. Few of them are learned as well in fewer, larger updates."""
    share = min(1.0, len(sequences.shots) / SMALL_ARCHIVE)

    def fewer(updates: int) -> int:
        return max(round(share * updates), min(updates, FEWEST_UPDATES))

    kept = fewer(size.min_updates) / size.min_updates if size.min_updates else 1.0
    return replace(
        size,
        stride=math.ceil(np.quantile(sequences.lengths, 0.95) / NETWORK_STEPS),
        epochs=round(size.epochs * kept**0.5),
        learning_rate=size.learning_rate / kept**0.5,
        min_updates=fewer(size.min_updates),
        hazard_updates=fewer(size.hazard_updates),
    )


def _usable_shots(archive: Archive, until: int | None) -> tuple[list[int], int]:
    """The shots with traces and an outcome, in order, and how many others there are."""
    device = archive.device
    states = {name for name, signal in device.signals.items() if signal.role == "state"}
    offered = [info.shot for info in archive.up_to(until)]
    numbers = sorted(
        shot.info.shot
        for shot in archive.read(offered)
        if states & shot.signals.keys() and len(steps_at_risk(device, shot)) > 1
    )
    if len(numbers) < MIN_SHOTS:
        scope = f" up to shot {until} (", Parameter("until"), " takes a shot number)"
        raise InputError(
            f"Training needs {MIN_SHOTS} shots with traces and a known outcome, and "
            f"{archive.folder} has {len(numbers)}",
            "" if until is None else scope,
            ". Ingest more, or run a campaign on the GP alone by leaving out ",
            Parameter("model"),
            ".",
        )
    return numbers, len(offered) - len(numbers)


def _reported(shots: Iterable[Shot], stage: str, total: int, progress: Progress) -> Iterator[Shot]:
    for done, shot in enumerate(shots, 1):
        progress(stage, done, total)
        yield shot
