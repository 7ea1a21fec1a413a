"""`nextshot.replay`: either kind of replay, from folders, a table or what is already open."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.ingest.pipeline import ingest
from nextshot.models.fast.model import Model
from nextshot.sim.days import replay_days
from nextshot.sim.replay import replay_history
from nextshot.sim.runs import Replay
from nextshot.sim.stage import staging_folder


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
