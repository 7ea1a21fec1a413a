"""Changes to a campaign's setup, each a function from the present setup to its new fields."""

from collections.abc import Callable
from typing import Any

from nextshot.control import checks
from nextshot.control.campaign.setup import create
from nextshot.control.campaign.setup.aims import Aims
from nextshot.control.goals.endings import require_counted
from nextshot.control.log.amending import completed_records, recounted
from nextshot.control.log.entries import Setup
from nextshot.control.log.folder import Folder
from nextshot.control.log.state import State
from nextshot.control.log.store import Transaction
from nextshot.data_pipeline.device.freeing import rolled_out
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.progress import Progress

Change = Callable[[Setup], dict[str, Any]]
"""It is called under the log's lock, so that it never undoes a colleague's change."""


def apply(change: Change, folder: Folder, log: Transaction) -> None:
    """Log the new setup, with the records that it completes or counts otherwise."""
    before = log.state
    if (setup := before.setup.model_copy(update=change(before.setup))) != before.setup:
        log.add([setup, *completed_records(folder, before, setup)])
        if setup.scenario.recipe.endings != before.setup.scenario.recipe.endings:
            log.add(recounted(folder.choosing(setup).device, log.state, folder.read_traces))
    log.commit()


def of_options(
    folder: Folder,
    state: State,
    *,
    aims: Aims,
    shots_per_day: int | None,
    optimizer: str | None,
    time_zone: str | None,
    progress: Progress,
    **recipe_fields: Any,
) -> Change:
    """A new scenario is built here, after the quick checks and before the lock is taken."""
    own_device, device, before = folder.archive.device, folder.device, state.setup
    aimed = before.model_copy(update=aims.fields(own_device, before))
    fields: dict[str, Any] = {}
    if shots_per_day is not None:
        fields["shots_per_day"] = checks.shot_count("shots_per_day", shots_per_day)
    if time_zone is not None:
        fields["time_zone"] = None if time_zone == "" else checks.time_zone(time_zone)
    if optimizer is not None:
        has_model = bool(before.model or before.scenario.recipe.prior or recipe_fields.get("prior"))
        fields["optimizer"] = create.checked_optimizer(optimizer, has_model=has_model)
    recipe = create.checked_recipe(device, before.scenario.recipe, **recipe_fields)
    recipe = recipe.model_copy(update={"free": rolled_out(own_device, aimed.free)})
    require_counted(device, aimed.caps, recipe.endings or [device.event_key])
    named = any(value is not None for value in recipe_fields.values())
    whole = not named or folder.is_whole(before.scenario)
    if recipe != before.scenario.recipe or not whole:
        if whole:
            folder.require_device(before.scenario)
        own_shot = folder.own_reference(state, recipe)
        if own_shot is None and recipe.reference != before.scenario.reference:
            create.require_known_by(recipe.until, None, recipe.reference)
        fields["scenario"] = folder.under(recipe).build_scenario(
            recipe, before.seed, progress, own_shot, state.settled
        )

    def change(setup: Setup) -> dict[str, Any]:
        changed = fields | aims.fields(own_device, setup)
        if "scenario" in fields and setup.scenario.name != before.scenario.name:
            if setup.scenario.recipe != recipe:
                raise InputError(
                    "A colleague changed the scenario, the archive or the model meanwhile, so "
                    "nothing was changed. Make this change again."
                )
            del changed["scenario"]
        after = setup.model_copy(update=changed)
        require_counted(device, after.caps, after.counted(device))
        return changed

    return change
