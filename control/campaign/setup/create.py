"""Starting a campaign: its folder, its first scenario and the first entry of its log."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextshot.control import checks
from nextshot.control.campaign.setup.aims import chosen_device
from nextshot.control.goals.endings import checked_endings, require_counted
from nextshot.control.log import own_code
from nextshot.control.log.entries import Recipe, Setup
from nextshot.control.log.folder import LOG, Folder
from nextshot.control.log.store import Log
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER
from nextshot.control.plans.access import accessible
from nextshot.control.plans.planning import envelope, make_plan
from nextshot.control.plans.state import ALL_WELL
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import rolled_out
from nextshot.data_pipeline.errors import Command, InputError, Parameter
from nextshot.data_pipeline.files import atomic_path
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.schema import Span

if TYPE_CHECKING:
    from nextshot.models.fast.model import Model


def require_controls(archive: Archive) -> None:
    if not archive.device.controls:
        raise InputError(
            f"There is nothing to control: {archive.device.name}'s device file lists no control "
            "under [settings], so a campaign would have nothing to propose. ",
            Command("train"),
            " still works on this archive, and reports how well the event can be predicted.",
        )


def require_feasible(device: Device, limits: dict[str, Span]) -> None:
    """Refuse limits inside which even sound hardware could deliver nothing."""
    bounds = {name: setting.range for name, setting in device.settings.items()}
    bounds |= accessible(device, None, None) | envelope(device, ALL_WELL, limits)
    make_plan(device, {name: sum(span) / 2 for name, span in bounds.items()}, limits=limits)


def require_known_by(until: int | None, model: "Model | None", reference: int | None) -> None:
    """Past days that are run again must not learn from later ones by a side door."""
    if until is not None and model is not None and model.last_seen > until:
        raise InputError(
            f"The model has seen shots up to {model.last_seen}, and this campaign may learn from "
            f"none after {until}. Train another with ",
            Parameter("until", until),
            ".",
        )
    if until is not None and reference is not None and reference > until:
        raise InputError(
            Parameter("reference"),
            f" is {reference}, and this campaign may learn from no archived shot after {until}. "
            "Name an earlier one.",
        )


def checked_optimizer(name: str, *, has_model: bool) -> str:
    if name != DEFAULT_OPTIMIZER:
        from nextshot.control.optimizers.registry import find_optimizer

        find_optimizer(checks.text("optimizer", name), has_model=has_model)
        own_code.allow(name)
    return name


def checked_recipe(device: Device, recipe: Recipe, **changes: Any) -> Recipe:
    """`recipe` with the changes that are not None."""
    check: dict[str, Any] = {
        "reference": lambda value: checks.shot_number(value, "reference"),
        "until": lambda value: checks.shot_number(value, "until"),
        "heating_window": lambda value: checks.heating_window(device, value),
        "horizon": lambda value: checks.elapsed(device, "horizon", value),
        "kernel": lambda value: checks.text("kernel", value),
        "prior": lambda value: checks.text("prior", value),
        "endings": lambda value: checked_endings(device, value),
    }
    given = {name: check[name](value) for name, value in changes.items() if value is not None}
    own_code.allow(given.get("prior", ""))
    return recipe.model_copy(update=given)


def create_campaign(
    path: Path,
    archive: Archive,
    model: "Model | str | Path | None",
    recipe: Recipe,
    options: dict[str, Any],
    who: str,
    progress: Progress,
) -> None:
    """Make the campaign's folder, whole or not at all. `options` are checked fields of Setup."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        holds = "a campaign" if (path / LOG).exists() else "something else"
        raise InputError(f"{path} already holds {holds}. Name a new folder.")
    require_counted(archive.device, options["caps"], recipe.endings or [archive.device.event_key])
    require_feasible(chosen_device(archive.device, options), options["limits"])
    recipe = recipe.model_copy(update={"free": rolled_out(archive.device, options["free"])})
    if isinstance(model, str | Path):
        from nextshot.models.fast.model import Model

        model = Model.load(model)
    require_known_by(recipe.until, model, recipe.reference)
    recipe = _with_reference(archive, recipe, needed=model is not None or bool(recipe.free))
    with atomic_path(path) as scratch:
        folder = Folder.fill(scratch, archive.folder, model)
        history = folder.history(recipe.until)
        setup = Setup(
            scenario=folder.build_scenario(recipe, options["seed"], progress),
            model=None if model is None else model.digest,
            archive=str(archive.folder),
            archive_digest=folder.archive_digest(),
            first_shot=max(history, default=0) + 1,
            simulated=folder.archive.simulated or (model is not None and model.simulated),
            **options,
        )
        Log.create(scratch / LOG, setup, who)


def _with_reference(archive: Archive, recipe: Recipe, *, needed: bool) -> Recipe:
    """A model or a freed actuator needs a shot to start from: a typical one, if none is named."""
    if recipe.reference is not None:
        archive.shot(recipe.reference)
    elif needed:
        from nextshot.models.slow.scenario import Scenario

        among = [info.shot for info in archive.up_to(recipe.until)]
        return recipe.model_copy(update={"reference": Scenario.choose_reference(archive, among)})
    return recipe
