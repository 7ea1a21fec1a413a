"""Changes to a campaign's setup, each a function from the present setup to its new fields."""

from collections.abc import Callable, Mapping
from typing import Any

from nextshot.control import checks
from nextshot.control.campaign.setup import create
from nextshot.control.campaign.setup.aims import Aims, chosen_device
from nextshot.control.goals.endings import require_counted
from nextshot.control.goals.requirements import parse_all, require_possible
from nextshot.control.log.amending import completed_records, recounted
from nextshot.control.log.entries import Setup
from nextshot.control.log.folder import Folder
from nextshot.control.log.state import State
from nextshot.control.log.store import Transaction
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import rolled_out
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.schema import Span

Change = Callable[[Setup], dict[str, Any]]
"""It is called under the log's lock, so that it never undoes a colleague's change."""


def entries(change: Change, state: State) -> list[Setup]:
    changed = state.setup.model_copy(update=change(state.setup))
    return [] if changed == state.setup else [changed]


def apply(change: Change, folder: Folder, log: Transaction) -> None:
    """Log the new setup, with the records that it completes or counts otherwise."""
    before = log.state
    for setup in entries(change, before):
        log.add([setup, *completed_records(folder, before, setup)])
        if setup.scenario.recipe.endings != before.setup.scenario.recipe.endings:
            log.add(recounted(folder.choosing(setup).device, log.state, folder.read_traces))
    log.commit()


def of_gyrotron(device: Device, name: str, **condition: Any) -> Change:
    return lambda setup: {"hardware": setup.hardware.change(device, name, **condition)}


def of_limits(device: Device, limits: Mapping[str, Span | None]) -> Change:
    def change(setup: Setup) -> dict[str, Any]:
        merged = checks.limits(device, checks.merged(device, setup.limits, limits))
        create.require_feasible(device, merged)
        require_possible(device, parse_all(setup.requirements), merged)
        return {"limits": merged}

    return change


def of_options(
    folder: Folder,
    state: State,
    *,
    aims: Aims,
    max_step: Mapping[str, float | None],
    shots_per_day: int | None,
    optimizer: str | None,
    time_zone: str | None,
    progress: Progress,
    **recipe_fields: Any,
) -> Change:
    """A new scenario is built here, after the quick checks and before the lock is taken."""
    own_device, before = folder.archive.device, state.setup
    device = folder.device

    def aimed(setup: Setup) -> dict[str, Any]:
        """With the largest steps, less that of a context which is no longer chosen."""
        fields = aims.fields(own_device, setup, setup.limits)
        chosen = chosen_device(own_device, fields)
        kept = {name: size for name, size in setup.max_step.items() if name in chosen.controls}
        return fields | {"max_step": checks.steps(chosen, checks.merged(chosen, kept, max_step))}

    free = rolled_out(own_device, aimed(before)["free"])
    fields: dict[str, Any] = {}
    if shots_per_day is not None:
        fields["shots_per_day"] = checks.shot_count("shots_per_day", shots_per_day)
    if time_zone is not None:
        fields["time_zone"] = None if time_zone == "" else checks.time_zone(time_zone)
    if optimizer is not None:
        has_model = bool(before.model or before.scenario.recipe.prior or recipe_fields.get("prior"))
        fields["optimizer"] = create.checked_optimizer(optimizer, has_model=has_model)
    recipe = create.checked_recipe(device, before.scenario.recipe, **recipe_fields)
    recipe = recipe.model_copy(update={"free": free})
    require_counted(device, aimed(before)["caps"], recipe.endings or [device.event_key])
    named = any(value is not None for value in recipe_fields.values())
    whole = not named or folder.is_whole(before.scenario)
    if recipe != before.scenario.recipe or not whole:
        if whole:
            folder.require_device(before.scenario)
        record = None if recipe.reference is None else state.records.get(recipe.reference)
        own_shot = folder.traces(record) if record else None
        if own_shot is None and recipe.reference != before.scenario.reference:
            create.require_known_by(recipe.until, None, recipe.reference)
        fields["scenario"] = folder.under(recipe).build_scenario(
            recipe, before.seed, progress, own_shot, state.settled
        )

    def change(setup: Setup) -> dict[str, Any]:
        changed = fields | aimed(setup)
        if "scenario" in fields and setup.scenario.name != before.scenario.name:
            if setup.scenario.recipe != recipe:
                raise InputError(
                    "A colleague changed the scenario, the archive or the model meanwhile, so "
                    "nothing was changed. Make this change again."
                )
            del changed["scenario"]
        require_counted(device, changed["caps"], setup.model_copy(update=changed).counted(device))
        return changed

    return change
