"""A scenario: a reference shot, its prior, and the archive's shots like it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Launch, Shot, ShotInfo
from nextshot.models.fast.model import Model
from nextshot.models.observation import Knots, Observation, departures
from nextshot.models.prior.emulator import BINS, Emulator, Prior
from nextshot.models.prior.rollouts import Rollouts
from nextshot.models.prior.waveforms import planned_actuators
from nextshot.models.slow.archived import Archived
from nextshot.models.slow.config import make_kernel
from nextshot.models.slow.echo import fit_echo
from nextshot.models.slow.scenario import building
from nextshot.models.slow.scenario.file import read_fields, write_fields
from nextshot.models.slow.scenario.predictor import TRUST, Predictor, predicted_prior
from nextshot.models.slow.similar_shots import (
    similar_shots,
    typical_shot,
    usual_heating_window,
    usual_span,
)
from nextshot.models.slow.tracking.trace_evidence import TraceModel

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class Scenario:
    """A reference shot with its prior, its similar past shots and the GP's hyperparameters.

    Attributes:
        start, horizon, end: When the risk starts, the time to reach, and where forecasts end; s.
        history: The archive's shots of this scenario; all of them if there is no reference.
        history_log_rates: (shot, bin) their prior if heated throughout, each from a member that
            never saw the shot.
        typical: (bin,) the model's log hazard for a typical shot.
    """

    device: Device
    reference: Shot | None
    start: float
    horizon: float
    end: float
    heating_window: tuple[float, float] | None
    kernel: str
    simulated: bool
    history: list[Observation]
    history_log_rates: Tensor
    typical: Tensor
    rollouts: Rollouts | None
    emulator: Emulator | None
    hyperparameters: dict[str, Any]
    warnings: list[str]
    trace_model: TraceModel | None = None

    @classmethod
    def build(
        cls,
        archive: Archive,
        model: Model | None = None,
        reference: int | Shot | None = None,
        *,
        horizon: float | None = None,
        heating_window: tuple[float, float] | None = None,
        kernel: str = "matern52",
        history: Collection[int] | None = None,
        predictor: Predictor | None = None,
        endings: Sequence[str] = (),
        seed: int = 0,
        progress: Progress = silent,
    ) -> "Scenario":
        """Roll the prior out, and fit the GP to the archive or only to its `history` shots."""
        device = archive.device
        make_kernel(kernel)
        if model is not None and predictor is not None:
            raise InputError(
                "Give ", Parameter("model"), " or ", Parameter("prior"), " as the prior, not both."
            )
        shot = reference if isinstance(reference, Shot | None) else archive.shot(reference)
        building.check_parts(device, model, shot)
        info = None if shot is None else shot.info
        allowed = None if history is None else set(history)
        infos = [i for i in archive.infos if allowed is None or i.shot in allowed]
        similar = similar_shots(device, infos, info)
        start, usual_horizon = usual_span(device, similar, info)
        horizon = min(usual_horizon, device.time.end) if horizon is None else horizon
        if not start + device.time.step < horizon <= device.time.end:
            raise InputError(
                f"The horizon is {horizon:g} s, and must lie between {start:g} s and "
                f"{device.time.end:g} s. Give another, or another reference shot."
            )
        end = building.forecast_end(device, similar, start, horizon)
        heating_window = heating_window or usual_heating_window(device, shot, start, end)
        if shot is None and len({i.launch for i in similar} - {"unknown"}) > 1:
            raise InputError(
                "The archive mixes launch directions, which must not be pooled. Name a reference "
                "shot that has today's."
            )
        progress("Preparing the prior", 0, 2)
        past = building.observed(archive, similar, heating_window, endings)
        parts = building.no_prior(past)
        if model is not None and shot is not None:
            edges, states = np.linspace(start, end, BINS + 1), model.features.state_size
            bare = Rollouts(model, shot, edges, heating_window, np.zeros(states), 1)
            parts = building.rolled_out_prior(archive, bare, similar, past, seed)
        elif predictor is not None:
            edges = np.linspace(start, end, BINS + 1)
            parts = predicted_prior(device, predictor, edges, horizon, past, seed)
        progress("Preparing the prior", 1, 2)
        simulated = archive.simulated or (model is not None and model.simulated)
        times = start, horizon, end, heating_window
        scenario = cls(device, shot, *times, kernel, simulated, past, **parts, warnings=[])
        scenario = scenario._fitted(seed)
        progress("Preparing the prior", 2, 2)
        return scenario

    @staticmethod
    def choose_reference(archive: Archive, among: Collection[int] | None = None) -> int:
        """A typical shot of the commonest recent scenario."""
        allowed = None if among is None else set(among)
        infos = [info for info in archive.infos if allowed is None or info.shot in allowed]
        return typical_shot(archive.device, infos)

    def _fitted(self, seed: int) -> "Scenario":
        uncorrected = Prior(self.edges, self.emulator, self.typical, self.typical)
        trust = self.model.trust if self.model else None if self.emulator is None else TRUST
        values, warnings = building.fitted(
            self.device, uncorrected, self.kernel, trust, self.history, self.history_log_rates
        )
        warnings += building.emulator_warnings(self.hyperparameters.get("emulator_error", 0))
        fitted = replace(self, hyperparameters=self.hyperparameters | values, warnings=warnings)
        chance = building.change_chance(fitted.archived, self.trace_model, self.history, seed)
        fitted.hyperparameters["change_chance"] = chance
        if self.history:
            likelihoods = fitted.archived.left_out_likelihoods().clamp(min=1e-12)
            echo = fit_echo(self.device, self.history, likelihoods, self.end - self.start)
            fitted.hyperparameters.update({"echo": echo} if echo else {})
        return fitted

    @property
    def edges(self) -> np.ndarray:
        return np.linspace(self.start, self.end, BINS + 1)

    @property
    def model(self) -> Model | None:
        return None if self.rollouts is None else self.rollouts.model

    @property
    def launch(self) -> Launch:
        return "unknown" if self.reference is None else self.reference.info.launch

    @cached_property
    def prior(self) -> Prior:
        baseline = self.typical + torch.tensor(self.hyperparameters["baseline_shift"])
        return Prior(self.edges, self.emulator, self.typical, baseline)

    @cached_property
    def archived(self) -> Archived:
        shots = self.history, self.history_log_rates, self.heating_window
        return Archived(self.device, self.prior, self.kernel, self.hyperparameters, *shots)

    def without(self, shots: Collection[int]) -> "Scenario":
        """The same, with these shots dropped from the history."""
        dropped = set(shots)
        rows = [row for row, o in enumerate(self.history) if o.shot not in dropped]
        if len(rows) == len(self.history):
            return self
        history = [self.history[row] for row in rows]
        return replace(self, history=history, history_log_rates=self.history_log_rates[rows])

    def heated_in(self, window: tuple[float, float] | None) -> "Scenario":
        """For the waveforms and traces of a shot whose heating has a window of its own."""
        if self.device.heating is None or window == self.heating_window:
            return self
        rollouts = self.rollouts and replace(self.rollouts, heating_window=window)
        return replace(self, heating_window=window, rollouts=rollouts)

    def departures(self, info: ShotInfo) -> list[str]:
        return departures(self.device, self.reference.info if self.reference else None, info)

    def actuators(self, settings: Mapping[str, float], knots: Knots = ()) -> dict[str, np.ndarray]:
        """Each actuator's (time[, rho]) waveform on the device's clock."""
        return planned_actuators(
            self.device,
            self.reference,
            settings,
            start=self.start,
            end=self.end,
            heating_window=self.heating_window,
            knots=knots,
            typical_steps=self.rollouts.model.features.typical_steps if self.rollouts else None,
        )

    def predict_traces(
        self,
        settings: Mapping[str, float],
        *,
        knots: Knots = (),
        deposition: np.ndarray | None = None,
    ) -> "xr.Dataset | None":
        """The plasma's predicted traces with their bands, or None without a model.

        `deposition`, (rho,) or (time, rho) in MW/m³, replaces the settings' Gaussian.
        """
        if self.rollouts is None:
            return None
        return self.rollouts.traces(self.rollouts.actuators(settings, knots, deposition))

    def save(self, folder: str | Path) -> None:
        write_fields(Path(folder), vars(self))

    @classmethod
    def load(cls, folder: str | Path, model: Model | None) -> "Scenario":
        return cls(**read_fields(Path(folder), model))
