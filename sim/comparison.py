"""`nextshot.replay`: either kind of replay, from folders or from what is already open."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nextshot.data_pipeline.archive import Archive
from nextshot.models.fast.model import Model
from nextshot.sim.days import replay_days
from nextshot.sim.replay import replay_history
from nextshot.sim.runs import Replay


def replay(
    archive: Archive | str | Path,
    model: Model | str | Path | None = None,
    optimizers: Sequence[str] = (),
    *,
    days: int | None = None,
    **options: Any,
) -> Replay:
    """Compare optimizers on the archive's later shots, or on `days` simulated days of each kind.

    The `options` are those of `replay_history`, or with `days` those of `replay_days`.
    """
    archive = archive if isinstance(archive, Archive) else Archive.open(archive)
    model = Model.load(model) if isinstance(model, str | Path) else model
    optimizers = [optimizers] if isinstance(optimizers, str) else optimizers
    if days is None:
        return replay_history(archive, model, optimizers, **options)
    return replay_days(archive, model, optimizers, days=days, **options)
