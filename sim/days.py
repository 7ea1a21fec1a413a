"""Closed-loop days: optimizers run a campaign on a plant, and are scored by its true chances."""

from collections.abc import Sequence
from pathlib import Path

from nextshot.control.optimizers.registry import find_optimizer
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.models.fast.model import Model
from nextshot.sim.fixtures import Ground
from nextshot.sim.match import Match, play
from nextshot.sim.plants.registry import find_plant
from nextshot.sim.runs import Replay, Run
from nextshot.sim.schedules import DEFAULT_KINDS, schedules
from nextshot.sim.stage import choose_kernels, choose_optimizers, staging_folder

SHOTS_PER_DAY = 8


def replay_days(
    archive: Archive,
    model: Model | None = None,
    optimizers: Sequence[str] = (),
    *,
    plant: str | None = None,
    prior: str | None = None,
    days: int = 10,
    kinds: Sequence[str] = (),
    shots: int = SHOTS_PER_DAY,
    traces: bool = True,
    seed: int = 0,
    kernel: str | Sequence[str] = "matern52",
    workers: Workers = LOCAL,
    scratch: Path | None = None,
    progress: Progress = silent,
) -> Replay:
    """Compare optimizers on `days` simulated days of each kind, which follow the archive's last.

    Args:
        plant: Your own, as `package.module:factory`; by default the one that made the archive.
        prior: Your predictor in place of a model, as `package.module:function`.
        kinds: By default four for a built-in plant, and consecutive days for your own.
    """
    names = choose_optimizers(optimizers, model, prior)
    kernels = choose_kernels(kernel)
    factory = find_plant(archive, plant)
    kinds = kinds or (["consecutive"] if plant and ":" in plant else DEFAULT_KINDS)
    planned = [each for k in dict.fromkeys(kinds) for each in schedules(k, days, shots, seed)]
    runs: list[Run] = []
    with staging_folder(scratch) as folder:
        grounds = [Ground(folder, archive, model, factory, name, prior) for name in kernels]
        fixtures = [f for ground in grounds for f in ground.fixtures(planned, workers, progress)]
        matches = [
            Match(name, find_optimizer(name, has_model=bool(model or prior)), fixture, traces)
            for name in names
            for fixture in fixtures
        ]
        for done, played in enumerate(workers.map(play, matches), 1):
            runs += played
            progress("Running simulated days", done, len(matches))
    about = {
        "device": archive.device.name,
        "simulated": True,
        "model": model and model.digest,
        "prior": prior,
        "plant": plant,
        "references": {fixture.variant: fixture.reference for fixture in fixtures},
        "days": days,
        "shots_per_day": shots,
        "traces": traces,
        "kernels": kernels,
        "seed": seed,
    }
    description = (
        f"{days} simulated days of each kind, of {shots} shots each, on {archive.device.name}. "
        f"Optimizers saw each shot's {'traces and outcome' if traces else 'outcome alone'}, and "
        f"the GPs' kernel is {' or '.join(kernels)}. The 95% intervals come from resampling days, "
        "and need five."
    )
    warnings = dict.fromkeys(warning for fixture in fixtures for warning in fixture.warnings)
    return Replay(runs, about, " ".join([description, *warnings]))
