"""`nextshot.replay`, and its kind in which optimizers choose among logged shots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from nextshot.control.optimizers.base import Request, Settings
from nextshot.control.optimizers.registry import make_optimizer
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.block_file import read_block
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, InputError, Parameter
from nextshot.data_pipeline.ingest.pipeline import ingest
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Shot
from nextshot.models.fast.model import TYPICAL_SHOT, Model
from nextshot.models.observation import Observation, observe
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.scenario.predictor import find_predictor
from nextshot.models.training.pipeline import blind_to
from nextshot.sim.days import replay_days
from nextshot.sim.plant import KnownPlant, Order, Trial
from nextshot.sim.plants.archives import shots_by_recipe
from nextshot.sim.plants.registry import find_plant
from nextshot.sim.runs import Replay, Run, Turn
from nextshot.sim.stage import Stage, choose_kernels, choose_optimizers, staging_folder, stated

OFFERS = 10
DEFAULT_ROUNDS = 40
SMALLEST_POOL = 4


def replay(
    archive: Archive | str | Path,
    model: Model | str | Path | None = None,
    optimizers: Sequence[str] = (),
    *,
    days: int | None = None,
    **options: Any,
) -> Replay:
    """Compare optimizers on the archive's later shots, or on `days` simulated days of each kind.

    A file of shots may stand for the archive. The option `device` reads it, or else the model's.
    The `options` are those of `replay_history`, or with `days` those of `replay_days`.
    """
    device = options.pop("device", None)
    model = Model.load(model) if isinstance(model, str | Path) else model
    if isinstance(archive, str | Path) and Path(archive).is_file():
        with staging_folder(options.get("scratch")) as folder:
            device = device or (model.device if model else None)
            report = ingest(folder / "archive", archive, device=device)
            if not report.kept:
                raise InputError(f"{archive} gave no shot. {report.first_trouble}")
            result = replay(folder / "archive", model, optimizers, days=days, **options)
        left_out = f" Of the file's shots, {len(report.skipped)} can't be read; ingest says why."
        return replace(result, description=result.description + left_out * bool(report.skipped))
    if device is not None:
        raise InputError("An archive has its own device. Leave out ", Parameter("device"), ".")
    archive = archive if isinstance(archive, Archive) else Archive.open(archive)
    optimizers = [optimizers] if isinstance(optimizers, str) else optimizers
    if days is None:
        return replay_history(archive, model, optimizers, **options)
    return replay_days(archive, model, optimizers, days=days, **options)


@dataclass(frozen=True)
class _Task:
    stage: Stage
    pool: tuple[Observation, ...]
    optimizer: str
    seed: int
    rounds: int
    history: int | None
    true_chances: tuple[float, ...]


def replay_history(
    archive: Archive,
    model: Model | None = None,
    optimizers: Sequence[str] = (),
    *,
    rounds: int | None = None,
    seeds: int = 10,
    seed: int = 0,
    until: int | None = None,
    reference: int | None = None,
    history: Sequence[int] = (),
    kernel: str | Sequence[str] = "matern52",
    plant: str | None = None,
    prior: str | None = None,
    workers: Workers = LOCAL,
    scratch: Path | None = None,
    progress: Progress = silent,
) -> Replay:
    """Compare optimizers on the archive's later shots, the pool.

    Args:
        rounds: Shots that each run chooses, at most half the pool. By default a quarter, since
            every optimizer looks alike once the good shots are used up.
        seeds: How many runs each optimizer gets, with seeds counted from `seed`.
        until: The last shot that optimizers know beforehand. By default the model's last
            training shot; or, if few follow that, the last before its card's shots, with the model
            as it was then. Without a model, or if it knows none of them, the middle shot.
        reference: The pool is the shots of its scenario; by default the commonest one.
        history: Replay once for each of these numbers of similar shots, the latest, that the GPs
            start from. By default they start from all.
        kernel: The GPs' kernel, or several to replay with each.
        plant: Yours, as `package.module:factory`, if it can tell the pool's true chances.
        prior: Your predictor in place of a model, as `package.module:function`.
        scratch: A folder that the workers can read, if not the system's temporary one.
    """
    names, kernels = choose_optimizers(optimizers, model, prior), choose_kernels(kernel)
    predictor, digest = find_predictor(prior) if prior else None, model and model.digest
    has_seen = model is not None and any(i.shot in model.trained_on for i in archive.infos)
    until = _last_known_shot(archive, model if has_seen else None, until)
    known = [info.shot for info in archive.infos if info.shot <= until]
    if reference is not None and reference > until:
        raise InputError(f"The reference {reference} is in the pool. Name one up to shot {until}.")
    repeated = _usual_reference(archive, model, known) if reference is None else reference
    runs, tasks = [], []
    with staging_folder(scratch) as folder:
        if model and has_seen:
            model = blind_to(model, archive, until, folder / "model")
        options: dict[str, Any] = {"predictor": predictor, "seed": seed, "progress": progress}
        build = partial(Scenario.build, archive, model, repeated, **options)
        scenario = build(kernel=kernels[0], history=known)
        pool = _pool(archive, scenario, until)
        rounds = _checked_rounds(rounds, len(pool), until)
        truth = _true_chances(archive, plant, scenario, pool)
        similar = [seen.shot for seen in scenario.history]
        sizes: list[int | None] = [*dict.fromkeys(min(n, len(similar)) for n in history)] or [None]
        for name, size in product(kernels, sizes):
            own = scenario
            if (name, size) not in ((kernels[0], None), (kernels[0], len(similar))):
                latest = known if size is None else similar[len(similar) - size :]
                own = build(
                    kernel=name,
                    history=latest,
                    horizon=scenario.horizon,
                    heating_window=scenario.heating_window,
                )
            stage = Stage.save(own, model, folder / f"{name}-{size}")
            tasks += [
                _Task(stage, pool, optimizer, seed + k, rounds, size, truth)
                for k, optimizer in product(range(seeds), names)
            ]
        for run in workers.map(_play, tasks):
            runs.append(run)
            progress("Replaying history", len(runs), len(tasks))
    about = {
        "device": archive.device.name,
        "simulated": scenario.simulated,
        "model": digest,
        "prior": prior,
        "reference": scenario.reference and scenario.reference.info.shot,
        "until": until,
        "history": len(scenario.history),
        "pool": len(pool),
        "rounds": rounds,
        "seeds": seeds,
        "kernels": kernels,
        "horizon": scenario.horizon,
    }
    description = (
        f"{seeds} seed{'s' * (seeds != 1)} of {rounds} rounds on a pool of {len(pool)} "
        f"{'simulated' if scenario.simulated else 'logged'} {archive.device.name} shots after "
        f"{until}, with {len(scenario.history)} earlier ones known. A shot is stable if it reaches "
        f"{scenario.horizon:.4g} s with no {archive.device.event.name}. The GPs' kernel is "
        f"{' or '.join(kernels)}. The 95% intervals resample both the seeds and the pool."
    )
    return Replay(runs, about, " ".join([description, *scenario.warnings]))


def _last_known_shot(archive: Archive, model: Model | None, until: int | None) -> int:
    if not archive.infos:
        raise InputError(f"{archive.folder} holds no shots. Add some with ", Command("ingest"), ".")
    if model is None:
        return archive.infos[(len(archive.infos) - 1) // 2].shot if until is None else until
    if until is not None:
        return until
    later = sum(info.shot > max(model.trained_on) for info in archive.infos)
    enough = later >= min(model.card["held_out"]["shots"], DEFAULT_ROUNDS)
    return max(model.trained_on) if enough else int(model.card["trained"]["last"])


def _usual_reference(archive: Archive, model: Model | None, known: list[int]) -> int | Shot | None:
    """A table has no traces to roll a model out from, so then it is the model's typical shot."""
    traced = [info for info in archive.infos[: len(known)] if info.start is not None]
    if any(model or info.scenario for info in traced):
        return Scenario.choose_reference(archive, known)
    if model is None:
        return None
    if not (model.folder / TYPICAL_SHOT).exists():
        raise InputError(
            "The model needs a shot with traces to roll out from, and neither it nor the known "
            "shots have one. Train it again, or ingest such a shot and the table into one archive."
        )
    return read_block(model.folder / TYPICAL_SHOT, model.device)[0]


def _pool(archive: Archive, scenario: Scenario, until: int) -> tuple[Observation, ...]:
    later = (i for i in archive.infos if i.shot > until and not scenario.departures(i))
    return tuple(
        seen for info in later if (seen := observe(archive.device, info, scenario.heating_window))
    )


def _true_chances(
    archive: Archive, name: str | None, scenario: Scenario, pool: Sequence[Observation]
) -> tuple[float, ...]:
    """Of each shot of the pool, on one ordinary day; or none, unless a plant knows its scenario."""
    if name is None and not shots_by_recipe(archive):
        return ()
    plant = find_plant(archive, name)(archive, Trial("familiar", 0, 0))
    usual = plant.experiment.reference
    if not isinstance(plant, KnownPlant) or (
        usual and scenario.departures(archive.shot(usual).info)
    ):
        return ()
    orders = [
        Order(seen.shot, seen.day or "", 0, 0, seen.settings, scenario.heating_window)
        for seen in pool
    ]
    return tuple(plant.true_chance(orders).tolist())


def _checked_rounds(rounds: int | None, pool: int, until: int) -> int:
    remedy = "Add shots, or move the split earlier with ", Parameter("until"), " (in training too)."
    if pool < SMALLEST_POOL:
        raise InputError(
            f"A replay needs {SMALLEST_POOL} shots after {until} with settings, an outcome and the "
            f"reference's scenario, and the archive has {pool}. ",
            remedy,
        )
    if rounds is not None and rounds > pool // 2:
        raise InputError(
            f"A replay uses at most half of its pool of {pool} shots, so ",
            Parameter("rounds"),
            f" can be up to {pool // 2}. ",
            remedy,
        )
    return rounds or min(DEFAULT_ROUNDS, max(pool // 4, 2))


def _play(task: _Task) -> Run:
    scenario = task.stage.load()
    device, pool = scenario.device, task.pool
    optimizer = make_optimizer(task.optimizer, scenario, task.seed)
    random = np.random.default_rng(task.seed)
    contexts, bounds = _scaled_contexts(device, pool), _bounds(device, pool)
    unused = np.ones(len(pool), bool)
    turns = []
    for played in range(task.rounds):
        # These draws don't depend on earlier choices, so every optimizer meets the same ones.
        drawn, shuffled = random.integers(len(pool)), random.permutation(len(pool))
        shuffled = shuffled[unused[shuffled]]
        distance = np.linalg.norm(contexts[shuffled] - contexts[drawn], axis=1)
        offered = shuffled[np.sort(np.argsort(distance, kind="stable")[:OFFERS])]
        request = Request(
            shot=pool[0].shot + played,
            context={name: pool[drawn].settings[name] for name in device.context},
            bounds=bounds,
            shots_left=task.rounds - played,
            offers=tuple(dict(pool[row].settings) for row in offered),
        )
        answer = optimizer.ask(request)
        row = offered[_which([pool[row].settings for row in offered], answer, task.optimizer)]
        chosen, unused[row] = pool[row], False
        forecast = stated(optimizer, chosen.settings, request)
        stable = chosen.outcome.is_stable(device, scenario.horizon)
        truth = {}
        if chances := task.true_chances:
            best = max(chances[other] for other in offered)
            truth = {"score": chances[row], "expected_regret": best - chances[row]}
        turns.append(
            Turn(
                shot=chosen.shot,
                settings=dict(chosen.settings),
                survived=chosen.time,
                stable=bool(stable),
                regret=max(pool[row].time for row in offered) - chosen.time,
                # A shot that ended early with no event can't test a forecast to the horizon.
                **({} if stable is None else forecast),
                **truth,
            )
        )
        # Shots come out of their order, so they are numbered as played and have no run day.
        optimizer.tell(replace(chosen, shot=request.shot, day=None))
    return Run(
        optimizer=task.optimizer,
        kind="history",
        index=task.seed,
        turns=tuple(turns),
        history=task.history,
        kernel=scenario.kernel,
    )


def _scaled_contexts(device: Device, pool: Sequence[Observation]) -> np.ndarray:
    """(shot, context) as shares of each context's range."""
    spans = {name: np.ptp(device.settings[name].range) for name in device.context}
    return np.array([[seen.settings[n] / span for n, span in spans.items()] for seen in pool])


def _bounds(device: Device, pool: Sequence[Observation]) -> dict[str, tuple[float, float]]:
    values = {
        name: [*device.settings[name].range, *(seen.settings[name] for seen in pool)]
        for name in device.controls
    }
    return {name: (min(each), max(each)) for name, each in values.items()}


def _which(offers: Sequence[Settings], answer: Settings, optimizer: str) -> int:
    for index, offer in enumerate(offers):
        if all(answer.get(name) == value for name, value in offer.items()):
            return index
    raise InputError(
        f"The optimizer '{optimizer}' chose {answer}, which is not on offer. "
        "In a replay of history, ask() must return one of request.offers."
    )
