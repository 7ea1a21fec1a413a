"""A campaign's folder: its copies of the archive and the model, its scenarios and its traces.

Only the log ever changes. All else is written once, under a new name, before the log mentions it.
"""

import copy
import hashlib
import os
import shutil
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from nextshot.control.log import own_code
from nextshot.control.log.entries import Recipe, RecordedShot, ScenarioSummary, Setup
from nextshot.control.log.state import State
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.block_file import read_block, write_block
from nextshot.data_pipeline.archive.store import MANIFEST, describe_blocks
from nextshot.data_pipeline.device.freeing import freed, with_learned
from nextshot.data_pipeline.errors import Command, InputError, Parameter
from nextshot.data_pipeline.files import CAMPAIGN_LOG, atomic_path
from nextshot.data_pipeline.prepare.preparation import flat_top_means
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.shot import Shot
from nextshot.models.observation import Observation, observe
from nextshot.models.slow.similar_shots import known_horizon, similar_shots
from nextshot.models.support.doubts import of_labels, of_order

if TYPE_CHECKING:
    from nextshot.models.fast.model import Model
    from nextshot.models.slow.scenario import Scenario

LOG = CAMPAIGN_LOG
TRACES_KEPT = 64  # shots in memory
UPDATES = "updates"
MEASURED_SHOTS = 96  # the latest of a scenario's history, which correct a quantity's prior
ONE_SCENARIO = 0.8  # the share of an archive that must be alike for it to count as one scenario


@dataclass(frozen=True)
class Sources:
    """An archive and a model in the campaign's folder `path`, to build scenarios from."""

    path: Path
    archive: Archive
    model_folder: Path | None
    model_digest: str | None
    accelerator: str

    @cached_property
    def model(self) -> "Model | None":
        from nextshot.models.fast.model import Model

        if self.model_folder is None:
            return None
        model = Model.load(_existing(self.model_folder), self.accelerator)
        if model.digest != self.model_digest:
            raise InputError(
                f"{self.model_folder} is not the model that this campaign began with, or took in "
                "an update. Put that one back, and bring in the new one with ",
                Command("update"),
                ".",
            )
        return model

    def history(self, until: int | None) -> set[int]:
        """The archive's shots that the campaign may learn from."""
        shots = {info.shot for info in self.archive.up_to(until)}
        if not shots and (infos := self.archive.infos):
            raise InputError(
                Parameter("until"), f" is {until}, but the archive starts at {infos[0].shot}."
            )
        return shots

    def build_scenario(
        self,
        recipe: Recipe,
        seed: int,
        progress: Progress,
        own_shot: Shot | None = None,
        recorded: Collection[int] = (),
    ) -> ScenarioSummary:
        """Build and store a scenario, from the archive less the `recorded` shots.

        `own_shot` is its reference, if the campaign fired that.
        """
        from nextshot.models.slow.scenario import Scenario
        from nextshot.models.slow.scenario.freed import freed_parts, setting_warnings
        from nextshot.models.slow.scenario.predictor import find_predictor

        own_code.require_allowed("prior", recipe.prior or "")
        history = self.history(recipe.until)
        horizon, doubts = self._horizon(recipe, own_shot)
        parts = self.archive, self.model, own_shot or recipe.reference
        scenario = Scenario.build(
            *freed_parts(*parts, recipe.free, history),
            horizon=horizon,
            heating_window=recipe.heating_window,
            kernel=recipe.kernel,
            history=history.difference(recorded),
            predictor=find_predictor(recipe.prior) if recipe.prior else None,
            seed=seed,
            endings=recipe.endings,
            progress=progress,
        )
        doubts += setting_warnings(scenario, recipe.free)
        name = uuid.uuid4().hex[:12]
        with atomic_path(self.path / "scenarios" / name) as scratch:
            scratch.mkdir()
            scenario.save(scratch)
        return ScenarioSummary(
            name=name,
            recipe=recipe,
            reference_info=scenario.reference.info if scenario.reference else None,
            start=scenario.start,
            horizon=scenario.horizon,
            heating_window=scenario.heating_window,
            launch=scenario.launch,
            similar_shots=len(scenario.history),
            hyperparameters=scenario.hyperparameters,
            warnings=(*scenario.warnings, *doubts, *self._archive_warnings(recipe, scenario)),
        )

    def _horizon(self, recipe: Recipe, own_shot: Shot | None) -> tuple[float | None, list[str]]:
        """The horizon, unless the archive's shots are to give it, and any warning about it."""
        device = self.archive.device
        if recipe.horizon is not None or device.time.horizon is not None:
            return recipe.horizon, []
        infos = {info.shot: info for info in self.archive.infos}
        reference = own_shot.info if own_shot else infos.get(recipe.reference or -1)
        similar = similar_shots(device, self.archive.up_to(recipe.until), reference)
        known = known_horizon(device, similar, reference)
        remedy = "Set the horizon in the campaign's setup."
        if known is None and recipe.heating_window:
            return recipe.heating_window[1], []
        if known is None:
            return None, [
                "No archived shot shows how long a shot should last, so the horizon is the end of "
                f"the clock. {remedy}"
            ]
        if any(info.end is None and (info.onset or 0) > known for info in similar):
            return None, [
                f"The horizon, {known:.4g} s, is how long the archive's stable shots lasted. Some "
                f"shots had a {device.event.name} after that, and count as stable. {remedy}"
            ]
        return None, []

    def _archive_warnings(self, recipe: Recipe, scenario: "Scenario") -> Iterator[str]:
        device, infos = self.archive.device, self.archive.up_to(recipe.until)
        alike = similar_shots(device, infos, infos[-1]) if infos else []
        if recipe.reference is None and len(alike) < ONE_SCENARIO * len(infos):
            yield (
                "The archive spans several scenarios, and with no reference shot the GP learns "
                "from all of them alike. Name one in the campaign's setup."
            )
        if infos and not any(observe(device, info) for info in infos):
            yield (
                "No archived shot has both an outcome and every setting, so none is learned from. "
                "The list of its shots shows what is missing. Add that as labels, and start a new "
                "campaign."
            )
        yield from filter(None, [of_labels(infos), of_order(infos)])
        heating, reference = device.heating, scenario.reference
        traced = reference is not None and bool(reference.signals)
        guessed = recipe.heating_window is None and scenario.heating_window is not None
        if guessed and not traced and all(info.start is None for info in infos):
            yield (
                "No traces show when ECH comes on, so the heating window is a guess. Set it in "
                "the campaign's setup."
            )
        elif guessed and heating and reference and reference.info.settings.get(heating.power) == 0:
            yield (
                "The reference shot shows no ECH, so the heating window is a guess. Set it in "
                "the campaign's setup, or choose a reference with ECH."
            )


class Folder:
    """The files beside the log. Whatever needs torch is loaded on first use, and kept."""

    def __init__(self, path: Path, model_digest: str | None, accelerator: str = "cpu") -> None:
        self.path, self.archive = path, Archive.open(path / "archive")
        self.device = self.archive.device
        model_folder = None if model_digest is None else path / "model"
        first = Sources(path, self.archive, model_folder, model_digest, accelerator)
        self._sources: dict[tuple[str | None, str | None], Sources] = {(None, None): first}
        self._scenarios: dict[str, Scenario] = {}
        self._choices: dict[tuple[str, ...], Folder] = {(): self}
        self._means: dict[tuple[str, int], dict[str, float]] = {}
        self.read_traces = lru_cache(TRACES_KEPT)(self._read_traces)
        self._lock = threading.Lock()

    @classmethod
    def fill(cls, path: Path, archive: Path, model: "Model | None") -> "Folder":
        """Copy the archive and the model into a new folder."""
        _copy_blocks(archive, path / "archive")
        shutil.copyfile(archive / MANIFEST, path / "archive" / MANIFEST)  # people edit this one
        if model is None:
            return cls(path, None)
        _copy_model(model, path / "model")
        return cls(path, model.digest, model.accelerator)

    def keep_archive(self, archive: Archive) -> str:
        """Copy a newer archive in, under the campaign's own device, and return its digest."""
        digest = archive.digest
        if not (place := self._update("archive", digest)).exists():
            with atomic_path(place) as scratch:
                _copy_blocks(archive.folder, scratch)
                describe_blocks(scratch, Archive.open(self.path / "archive").device)
        return digest

    def keep_model(self, model: "Model") -> str:
        """Likewise."""
        if not (place := self._update("model", model.digest)).exists():
            with atomic_path(place) as scratch:
                _copy_model(model, scratch)
        return model.digest

    def under(self, recipe: Recipe) -> Sources:
        """The first archive and model, or those that updates brought in."""
        if (key := (recipe.archive, recipe.model)) not in self._sources:
            sources = self._sources[None, None]
            if recipe.archive:
                archive = Archive.open(_existing(self._update("archive", recipe.archive)))
                sources = replace(sources, archive=archive)
            if recipe.model:
                place = self._update("model", recipe.model)
                sources = replace(sources, model_folder=place, model_digest=recipe.model)
            self._sources[key] = sources
        return self._sources[key]

    def _update(self, kind: str, digest: str) -> Path:
        return self.path / UPDATES / f"{kind}-{digest[:12]}"

    def choosing(self, setup: Setup) -> "Folder":
        """The same folder, whose `device` has a control for all that the optimizer then chooses."""
        if setup.chosen not in self._choices:
            view = copy.copy(self)
            view.device = freed(self.archive.device, setup.chosen)
            self._choices[setup.chosen] = view
        return self._choices[setup.chosen]

    def measured(self, summary: ScenarioSummary, history: list[Observation]) -> list[Observation]:
        """The latest of a scenario's archived shots, with the quantities that their traces show."""
        latest = history[-MEASURED_SHOTS:]
        unread = [seen.shot for seen in latest if (summary.name, seen.shot) not in self._means]
        for shot in self.under(summary.recipe).archive.read(unread):
            self._means[summary.name, shot.info.shot] = flat_top_means(self.device, shot)
        return [replace(seen, measured=self._means[summary.name, seen.shot]) for seen in latest]

    def scenario(self, summary: ScenarioSummary) -> "Scenario":
        from nextshot.models.slow.scenario import Scenario

        with self._lock:
            if summary.name not in self._scenarios:
                place = _existing(self.path / "scenarios" / summary.name)
                if summary.reference is not None:
                    _existing(place / "reference.nc")  # or access would go unchecked
                model = self.under(summary.recipe).model
                self._scenarios[summary.name] = Scenario.load(place, model)
            return self._scenarios[summary.name]

    def is_whole(self, summary: ScenarioSummary) -> bool:
        """Whether a scenario's files can be read."""
        try:
            self.scenario(summary)
        except InputError:
            return False
        return True

    def require_device(self, summary: ScenarioSummary) -> None:
        """Refuse to plan for a machine other than the one that the log's scenario was built for."""
        logged = self.scenario(summary).device
        scaled = [waveform for waveform in logged.waveforms if waveform.kind == "scaled"]
        learned = {waveform.setting: waveform.learned for waveform in scaled if waveform.learned}
        present = with_learned(freed(self.archive.device, summary.recipe.free), learned)
        if changed := [k for k, v in present if k != "sources" and v != getattr(logged, k)]:
            raise InputError(
                f"{self.archive.folder / MANIFEST} was changed, with no entry in the log: its "
                f"{' and '.join(changed)} section differs from the campaign's. Put the file back "
                "as it was, or start a new campaign with the new description."
            )

    def store_traces(self, shot: Shot) -> str:
        """Keep a shot under a name made from its content, so that a retry stores nothing new."""
        derived = {"provenance", "endings", "watched_until"}
        content = hashlib.sha256(shot.info.model_dump_json(exclude=derived).encode())
        for signal, values in sorted(shot.signals.items()):
            content.update(signal.encode() + values.tobytes())
        name = f"{shot.info.shot}-{content.hexdigest()[:12]}.nc"
        if not (self.path / "shots" / name).exists():
            with suppress(FileExistsError):  # a colleague stored the same meanwhile
                write_block(self.path / "shots" / name, self.device, [shot])
        return name

    def _read_traces(self, name: str) -> Shot:
        (shot,) = read_block(_existing(self.path / "shots" / name), self.device)
        for values in shot.signals.values():
            values.flags.writeable = False
        return shot

    def traces(self, record: RecordedShot) -> Shot | None:
        """A shot's signals, with the outcome and settings that its record gives it."""
        if record.traces is None:
            return None
        shot = self.read_traces(record.traces)
        recorded = record.model_dump(
            include={"settings", "onset", "stable_until", "endings", "day", "flags"}
        )
        return replace(shot, info=shot.info.model_copy(update=recorded))

    def own_reference(self, state: State, recipe: Recipe) -> Shot | None:
        """The recipe's reference shot, if the campaign fired that and has its traces."""
        return next((self.traces(r) for r in state.shots if r.shot == recipe.reference), None)


def _existing(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} is missing. Restore it, or copy the whole campaign again.")
    return path


def _copy_blocks(archive: Path, target: Path) -> None:
    target.mkdir(parents=True)
    for file in archive.glob("block-*.nc"):
        try:
            # An archive replaces its blocks and never edits them, so a link is a copy for free.
            os.link(file, target / file.name)
        except OSError:
            shutil.copyfile(file, target / file.name)


def _copy_model(model: "Model", target: Path) -> None:
    target.mkdir()
    for file in model.folder.iterdir():
        if file.is_file() and not file.name.startswith("."):
            shutil.copyfile(file, target / file.name)
