"""Between run days: a model fine-tuned on the campaign's shots, or a newer archive or model.

The campaign's shots stay in its log, and the slow model goes on weighing them there. So an update
only builds another scenario, and what the shots have shown of the machine is kept.
"""

import tempfile
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nextshot.control.campaign.setup.create import require_known_by, with_reference
from nextshot.control.log.entries import Body, Note, Recipe
from nextshot.control.log.folder import Folder
from nextshot.control.log.state import State
from nextshot.control.wording import shots_text
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.store import differences
from nextshot.data_pipeline.errors import Command, InputError, Parameter
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.shot import Shot
from nextshot.models.slow.similar_shots import similar_shots

if TYPE_CHECKING:
    from nextshot.models.fast.model import Model

REHEARSED = 1000  # the latest shots that a model knows already, which fine-tuning goes over again
TESTED = 200  # the archive's latest of the scenario, on which two models are compared too


@dataclass(frozen=True)
class Comparison:
    """Mean log likelihoods of the outcomes of `shots` shots, out of sample. Higher is better.

    Attributes:
        error: The standard error of their difference.
    """

    shots: int
    old: float
    new: float
    error: float


@dataclass(frozen=True)
class Update:
    """What an update did.

    Attributes:
        new_archive, new_model: Whether each was taken.
        tuned_on: The shots that fine-tuning added, whether or not its model was taken.
    """

    text: str
    new_archive: bool = False
    new_model: bool = False
    tuned_on: tuple[int, ...] = ()
    comparison: Comparison | None = None
    _basis: str = field(default="", repr=False)
    _fields: dict[str, Any] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return self.text

    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if not name.startswith("_")}

    def entries(self, state: State) -> list[Body]:
        """For the log, as it is by now."""
        if not self._fields:
            note = Note(text=self.text)
            return [note] if self.comparison and state.entries[-1].body != note else []
        if state.setup.scenario.name != self._basis:
            raise InputError("The scenario was changed during the update. Update again.")
        return [Note(text=self.text), state.setup.model_copy(update=self._fields)]


def prepare_update(
    folder: Folder,
    state: State,
    archive: Archive | None,
    model: "Model | None",
    *,
    force: bool,
    progress: Progress,
) -> Update:
    """Store whatever is to be taken beside the log, and build its scenario. Nothing is logged."""
    setup, before = state.setup, state.setup.scenario.recipe
    folder.require_device(setup.scenario)
    if model is not None:
        _check_model(folder, state, model)
        require_known_by(None if archive else before.until, model, None)
    recipe, said = before, []
    if archive is not None:
        _check_archive(folder, state, archive)
        recipe, sentence = _with_archive(folder, state, archive)
        said.append(sentence)
    update = Update("", new_archive=recipe != before, _basis=setup.scenario.name)
    with tempfile.TemporaryDirectory() as scratch:
        if archive is None and model is None:
            model, sentence = _fine_tuned(folder, state, Path(scratch), progress)
            tuned = model.card.get("fine_tuned", {}) if model else {}
            update = replace(update, tuned_on=tuple(tuned.get("shots", ())))
            said.append(sentence)
        if model is not None and model.digest == setup.model:
            said = [*said[: archive is not None], "The model is up to date."]
        elif model is not None:
            comparison = _compare(folder, state, recipe, model)
            taken = force or comparison is None or comparison.new >= comparison.old
            update = replace(update, new_model=taken, comparison=comparison)
            said.append(_verdict(comparison, taken))
            if taken:
                recipe = recipe.model_copy(update={"model": folder.keep_model(model)})
    update = replace(update, text=" ".join(said))
    if recipe == before:
        return update
    fields = _rebuilt(folder, state, recipe, progress)
    if archive is not None and update.new_archive:
        fields["archive"] = str(archive.folder)
    return replace(update, _fields=fields)


def _check_archive(folder: Folder, state: State, archive: Archive) -> None:
    if differing := differences(archive.device, folder.device):
        raise InputError(
            f"{archive.folder} describes its device differently from the campaign, in: "
            f"{', '.join(differing)}. Add the new shots to the campaign's first archive with ",
            Command("ingest"),
            ", or start a new campaign.",
        )
    reference, stored = state.setup.scenario.reference, {info.shot for info in archive.infos}
    if not stored or (reference is not None and reference not in {*stored, *state.records}):
        lacking = "any shot" if reference is None else f"the reference shot, {reference}"
        raise InputError(
            f"{archive.folder} lacks {lacking}. A newer archive takes the place of the old one, so "
            "add the old shots to it with ",
            Command("ingest"),
            ".",
        )


def _check_model(folder: Folder, state: State, model: "Model") -> None:
    from nextshot.models.slow.scenario.building import require_same_device

    require_same_device(folder.device, model)
    if state.setup.scenario.recipe.prior:
        raise InputError(
            "This campaign's prior is your own predictor, so it has no use for ",
            Parameter("model"),
            ". Start a new campaign with the model.",
        )


def _with_archive(folder: Folder, state: State, archive: Archive) -> tuple[Recipe, str]:
    recipe = state.setup.scenario.recipe
    known = folder.under(recipe).history(recipe.until)
    if archive.digest == state.setup.archive_digest and len(known) == len(archive.infos):
        return recipe, "The archive is up to date."
    stored = {info.shot for info in archive.infos}
    new, own = stored.difference(known, state.settled), stored & state.settled
    sentence = f"Took the archive, with {len(new)} new of its {len(stored)} shots."
    if own:
        sentence += f" It also has {shots_text(own)}, for which only the log's record counts."
    fields = {"archive": folder.keep_archive(archive), "until": None}
    return recipe.model_copy(update=fields), sentence


def _own_shots(folder: Folder, state: State, model: "Model") -> list[Shot]:
    from nextshot.models.training.fine_tuning import can_learn_from

    traced = filter(None, map(folder.traces, state.shots))
    return [shot for shot in traced if can_learn_from(model, shot)]


def _fine_tuned(
    folder: Folder, state: State, scratch: Path, progress: Progress
) -> tuple["Model | None", str]:
    """Always from the last model that was given, so that none builds on a shot's old record."""
    from nextshot.models.training.fine_tuning import can_learn_from, fine_tune

    recipe = state.setup.scenario.recipe
    if state.setup.model is None:
        return None, "There is no model to fine-tune. The GP has learned from each shot already."
    digests = {setup.model for setup in state.setups if setup.model}
    used = (folder.under(setup.scenario.recipe).model for setup in reversed(state.setups))
    base = next(m for m in used if m and m.card.get("fine_tuned", {}).get("base") not in digests)
    own, source = _own_shots(folder, state, base), folder.under(recipe)
    archived = source.history(recipe.until) - state.settled
    unseen = [s for s in source.archive.read(archived - base.trained_on) if can_learn_from(base, s)]
    if not (new := {shot.info.shot for shot in own + unseen} - base.trained_on):
        return (None if base.digest == state.setup.model else base), (
            "No new shot has both traces and an outcome, so there is nothing to fine-tune on. "
            "Typed outcomes teach the GP, and have done so already."
        )
    old = source.archive.read(sorted(archived & base.trained_on)[-REHEARSED:])
    model = fine_tune(base, chain(old, unseen, own), scratch, state.setup.seed, progress)
    return model, f"Fine-tuned the model on {shots_text(new)}."


def _compare(folder: Folder, state: State, recipe: Recipe, new: "Model") -> Comparison | None:
    """None if there is no old model, or no shot that both can forecast."""
    from nextshot.models.training.fine_tuning import can_learn_from, log_scores

    source, settled = folder.under(recipe), state.settled
    if (old := source.model) is None:
        return None
    infos = [i for i in source.archive.up_to(recipe.until) if i.survived and i.shot not in settled]
    similar = similar_shots(folder.device, infos, state.setup.scenario.reference_info)
    latest = source.archive.read([info.shot for info in similar[-TESTED:]])
    shots = [
        shot
        for shot in chain(latest, _own_shots(folder, state, old))
        if can_learn_from(old, shot) and can_learn_from(new, shot)
    ]
    if not shots:
        return None
    before, after = log_scores(old, shots), np.nan_to_num(log_scores(new, shots), nan=-1e6)
    error = float(np.std(after - before) / np.sqrt(len(shots)))
    return Comparison(len(shots), float(before.mean()), float(after.mean()), error)


def _verdict(comparison: Comparison | None, taken: bool) -> str:
    if comparison is None:
        return "Took the new model, with nothing to compare it against."
    gain = comparison.new - comparison.old
    how = (
        f"the outcomes of {comparison.shots} shots {'worse' if gain < 0 else 'better'} out of "
        f"sample, by {abs(gain):.3f} ± {comparison.error:.3f} in mean log likelihood."
    )
    if not taken:
        return f"Kept the old model, because the new one forecasts {how}"
    return f"Took the new model, {'as told, though it' if gain < 0 else 'which'} forecasts {how}"


def _rebuilt(folder: Folder, state: State, recipe: Recipe, progress: Progress) -> dict[str, Any]:
    """The fields of the setup that change. Shots stay judged by the same horizon and window."""
    setup, source = state.setup, folder.under(recipe)
    recipe = with_reference(source.archive, recipe) if source.model else recipe
    timing = {"horizon": setup.scenario.horizon, "heating_window": setup.scenario.heating_window}
    timed, own_shot = recipe.model_copy(update=timing), folder.own_reference(state, recipe)
    scenario = source.build_scenario(timed, setup.seed, progress, own_shot, state.settled)
    model, last = source.model, max(source.history(recipe.until), default=0)
    return {
        "scenario": scenario.model_copy(update={"recipe": recipe}),
        "model": model and model.digest,
        "archive_digest": source.archive.digest,
        "first_shot": last + 1 if state.following_shot >= setup.first_shot else setup.first_shot,
        "simulated": setup.simulated or source.archive.simulated or bool(model and model.simulated),
    }
