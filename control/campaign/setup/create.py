"""Starting a campaign: its folder, its first scenario and the first entry of its log."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextshot.control import checks
from nextshot.control.campaign.setup.aims import Aims
from nextshot.control.goals.endings import checked_endings, require_counted
from nextshot.control.goals.requirements import parse_all, require_possible
from nextshot.control.log import own_code
from nextshot.control.log.entries import Recipe, Setup
from nextshot.control.log.folder import LOG, Folder
from nextshot.control.log.store import Log, login
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER
from nextshot.control.plans.access import accessible
from nextshot.control.plans.planning import make_plan
from nextshot.control.plans.reach import envelope
from nextshot.control.plans.state import ALL_WELL
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import freed, rolled_out
from nextshot.data_pipeline.errors import Command, InputError, Parameter
from nextshot.data_pipeline.files import atomic_path
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.schema import Span
from nextshot.models.slow.similar_shots import typical_shot

if TYPE_CHECKING:
    from nextshot.models.fast.model import Model


def first_setup(device: Device, aims: Aims, limits: Mapping[str, Span]) -> Setup:
    """As far as these give it; the other fields are still missing."""
    if not device.controls:
        raise InputError(
            f"There is nothing to control: {device.name}'s device file lists no control "
            "under [settings], so a campaign would have nothing to propose. ",
            Command("train"),
            " still works on this archive, and reports how well the event can be predicted.",
        )
    setup = Setup.model_construct(limits={}, max_step={})
    setup = setup.model_copy(update=aims.fields(device, setup))
    return setup.model_copy(update=with_limits(freed(device, setup.chosen), limits, setup))


def with_limits(device: Device, given: Mapping[str, Span | None], setup: Setup) -> dict[str, Any]:
    """The new field. Refuses limits inside which even sound hardware could deliver nothing."""
    limits = checks.limits(device, checks.merged(device, setup.limits, given))
    require_possible(device, parse_all(setup.requirements), limits)
    bounds = {name: setting.range for name, setting in device.settings.items()}
    bounds |= accessible(device, None, None) | envelope(device, ALL_WELL, limits)
    make_plan(device, {name: sum(span) / 2 for name, span in bounds.items()}, limits=limits)
    return {"limits": limits}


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
    progress: Progress,
) -> None:
    """Make the campaign's folder, whole or not at all. `options` are checked fields of Setup."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        holds = "a campaign" if (path / LOG).exists() else "something else"
        raise InputError(f"{path} already holds {holds}. Name a new folder.")
    require_counted(archive.device, options["caps"], recipe.endings or [archive.device.event_key])
    recipe = recipe.model_copy(update={"free": rolled_out(archive.device, options["free"])})
    if isinstance(model, str | Path):
        from nextshot.models.fast.model import Model

        model = Model.load(model)
    require_known_by(recipe.until, model, recipe.reference)
    if recipe.reference is not None:
        archive.shot(recipe.reference)
    elif model is not None or recipe.free:
        recipe = with_reference(archive, recipe)
    with atomic_path(path) as scratch:
        sources = Folder.fill(scratch, archive.folder, model).under(recipe)
        setup = Setup(
            scenario=sources.build_scenario(recipe, options["seed"], progress),
            model=None if model is None else model.digest,
            archive=str(archive.folder),
            archive_digest=sources.archive.digest,
            first_shot=max(sources.history(recipe.until), default=0) + 1,
            simulated=sources.archive.simulated or (model is not None and model.simulated),
            **options,
        )
        Log.create(scratch / LOG, setup, login())


def with_reference(archive: Archive, recipe: Recipe) -> Recipe:
    """A model or a freed actuator needs a shot to start from: a typical one, if none is named."""
    if recipe.reference is not None:
        return recipe
    typical = typical_shot(archive.device, archive.up_to(recipe.until))
    return recipe.model_copy(update={"reference": typical})
