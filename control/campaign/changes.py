"""Changes to a campaign's setup, each a function from the present setup to its new fields."""

from collections.abc import Callable, Mapping
from typing import Any

from nextshot.control import checks
from nextshot.control.campaign import create
from nextshot.control.log.entries import Setup
from nextshot.control.log.folder import Folder
from nextshot.control.log.state import State
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.schema import Span

Change = Callable[[Setup], dict[str, Any]]
"""It is called under the log's lock, so that it never undoes a colleague's change."""


def entries(change: Change, state: State) -> list[Setup]:
    changed = state.setup.model_copy(update=change(state.setup))
    return [] if changed == state.setup else [changed]


def of_gyrotron(device: Device, name: str, **condition: Any) -> Change:
    return lambda setup: {"hardware": setup.hardware.change(device, name, **condition)}


def of_limits(device: Device, limits: Mapping[str, Span | None]) -> Change:
    def change(setup: Setup) -> dict[str, Any]:
        merged = checks.limits(device, checks.merged(device, setup.limits, limits))
        create.require_feasible(device, merged)
        return {"limits": merged}

    return change


def of_options(
    folder: Folder,
    state: State,
    *,
    max_step: Mapping[str, float | None],
    shots_per_day: int | None,
    optimizer: str | None,
    time_zone: str | None,
    progress: Progress,
    **recipe_fields: Any,
) -> Change:
    """A new scenario is built here, after the quick checks and before the lock is taken."""
    device, before = folder.device, state.setup

    def steps(setup: Setup) -> dict[str, float]:
        return checks.steps(device, checks.merged(device, setup.max_step, max_step))

    steps(before)
    fields: dict[str, Any] = {}
    if shots_per_day is not None:
        fields["shots_per_day"] = checks.shot_count("shots_per_day", shots_per_day)
    if time_zone is not None:
        fields["time_zone"] = checks.time_zone(time_zone)
    if optimizer is not None:
        fields["optimizer"] = create.checked_optimizer(optimizer, has_model=bool(before.model))
    recipe = create.checked_recipe(device, before.scenario.recipe, **recipe_fields)
    named = any(value is not None for value in recipe_fields.values())
    whole = not named or folder.is_whole(before.scenario)
    if recipe != before.scenario.recipe or not whole:
        if whole:
            folder.require_device(before.scenario)
        record = None if recipe.reference is None else state.records.get(recipe.reference)
        own_shot = folder.traces(record) if record else None
        fields["scenario"] = folder.under(recipe).build_scenario(
            recipe, before.seed, progress, own_shot, state.settled
        )
    return lambda setup: fields | {"max_step": steps(setup)}
