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
from nextshot.models.observation import Knots, Observation, complete_settings, departures
from nextshot.models.prior.emulator import BINS, Emulator, Prior
from nextshot.models.prior.rollouts import Rollouts, mix
from nextshot.models.prior.waveforms import planned_actuators
from nextshot.models.slow.archived import Archived, sample_particles
from nextshot.models.slow.config import Assumptions, Hyperparameters, check_kernel
from nextshot.models.slow.gp.kernel import Residual
from nextshot.models.slow.mean import Mean
from nextshot.models.slow.mechanism import Mode
from nextshot.models.slow.scenario import building
from nextshot.models.slow.scenario.correction import fit
from nextshot.models.slow.scenario.file import read_fields, write_fields
from nextshot.models.slow.scenario.predictor import Predictor, predicted_prior
from nextshot.models.slow.similar_shots import (
    pooled_launch,
    similar_shots,
    typical_shot,
    usual_heating_window,
    usual_span,
)
from nextshot.models.slow.spells import Spells
from nextshot.models.slow.tracking.trace_evidence import TraceModel
from nextshot.models.space import as_points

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
        hyperparameters: As they are stored and logged; `fitted` has them typed.
        endings: Those that spoil a shot; by default the device's event alone.
        trained: (shot, setting) settings that the model learned from.
        particles: (particle, dimension) draws of the GP's mean, given the history.
        told_radius: Of the event's surface in rho, if only a person knows it. It isn't stored.
        pooled_launch: That of the history's shots.
        shown_radius: Of the event's surface in those, if the reference doesn't show it.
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
    endings: tuple[str, ...] = ()
    trained: Tensor | None = None
    particles: Tensor | None = None
    told_radius: float | None = None
    pooled_launch: Launch = "unknown"
    shown_radius: float | None = None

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
        assumptions: Assumptions | None = None,
        seed: int = 0,
        progress: Progress = silent,
    ) -> "Scenario":
        """Roll the prior out, and fit the GP to the archive or only to its `history` shots."""
        device, assumed = archive.device, assumptions or Assumptions()
        check_kernel(kernel)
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
        launch = pooled_launch(device, similar, info)
        similar = [i for i in similar if i.launch in (launch, "unknown")]
        progress("Preparing the prior", 0, 2)
        past = building.observed(archive, similar, heating_window, endings)
        parts = building.no_prior(past)
        if model is not None and shot is not None:
            edges, states = np.linspace(start, end, BINS + 1), model.features.state_size
            bare = Rollouts(model, shot, edges, heating_window, np.zeros(states), 1)
            parts = building.rolled_out_prior(archive, bare, similar, past, assumed, seed)
        elif predictor is not None:
            edges = np.linspace(start, end, BINS + 1)
            parts = predicted_prior(device, predictor, edges, horizon, past, seed)
        progress("Preparing the prior", 1, 2)
        simulated = archive.simulated or (model is not None and model.simulated)
        times = start, horizon, end, heating_window
        parts |= {"warnings": [], "endings": tuple(endings)}
        scenario = cls(device, shot, *times, kernel, simulated, past, pooled_launch=launch, **parts)
        scenario = scenario._finding_surface(archive)
        scenario = fit(
            scenario if model else scenario._watching_surface(archive, assumed), assumed, seed
        )
        progress("Preparing the prior", 2, 2)
        return scenario

    def _finding_surface(self, archive: Archive) -> "Scenario":
        """In the shots like a reference that lacks the profile, or that ended at once."""
        surface = self.device.event.surface
        if not (self.reference and self.modes and surface) or self.modes[0].radii is not None:
            return self
        shots = archive.read([seen.shot for seen in self.history[-building.MAX_SURFACES :]])
        lines = (building.surface_line(self.device, surface, self.edges, s, {}) for s in shots)
        found = [line for line in lines if line is not None]
        return replace(self, shown_radius=float(torch.stack(found).median())) if found else self

    def _watching_surface(self, archive: Archive, assumed: Assumptions) -> "Scenario":
        """With no model to read traces by, they still show where the mode's surface is."""
        if not (self.reference and self.modes) or self.modes[0].radii is None:
            return self
        latest = {seen.shot for seen in self.history[-building.MAX_SURFACES :]}
        shots = list(archive.read(sorted(latest - {self.reference.info.shot})))
        shown = self.modes[0], self.edges, shots, assumed.trace_tails
        return replace(self, trace_model=TraceModel.of_surface(self.device, *shown))

    @staticmethod
    def choose_reference(archive: Archive, among: Collection[int] | None = None) -> int:
        """A typical shot of the commonest recent scenario."""
        allowed = None if among is None else set(among)
        infos = [info for info in archive.infos if allowed is None or info.shot in allowed]
        return typical_shot(archive.device, infos)

    @property
    def edges(self) -> np.ndarray:
        return np.linspace(self.start, self.end, BINS + 1)

    @property
    def model(self) -> Model | None:
        return None if self.rollouts is None else self.rollouts.model

    @property
    def launch(self) -> Launch:
        own = self.reference.info.launch if self.reference else "unknown"
        return self.pooled_launch if own == "unknown" else own

    @cached_property
    def fitted(self) -> Hyperparameters:
        return Hyperparameters.model_validate(self.hyperparameters)

    @cached_property
    def prior(self) -> Prior:
        baseline = self.typical + torch.tensor(self.hyperparameters.get("baseline_shift", 0.0))
        return Prior(self.edges, self.emulator, self.typical, baseline)

    @property
    def surface_correction(self) -> float:
        """With no model: in rho, from the reference's surface to that of the shots like it."""
        return float(self.trace_model.centre) if self.trace_model and not self.rollouts else 0.0

    @cached_property
    def modes(self) -> list[Mode]:
        """The event, and the other endings that count, if heating at their surfaces may help.

        Counter-current drive may do harm instead, and a predictor of one's own replaces all this.
        """
        device, own_predictor = self.device, self.emulator is not None and self.rollouts is None
        expected = device.heating and device.event.surface and device.event.surface.effect
        if not expected or self.launch == "counter" or own_predictor:
            return []
        usual = self.reference and complete_settings(device, self.reference.info.settings)
        rollouts = self.rollouts
        bands = rollouts.bands(rollouts.actuators(usual)) if rollouts and usual else {}
        shown = self.edges, self.reference, bands
        modes = [
            Mode(key, surface.effect, building.surface_line(device, surface, *shown))
            for key, ending in device.endings.items()
            if (surface := ending.surface) and (key == device.event_key or key in self.endings)
        ]
        if modes[0].radii is None and (radius := self.shown_radius or self.told_radius):
            modes[0] = replace(modes[0], radii=torch.full((BINS,), radius).double())
        if modes[0].radii is not None:
            modes[0] = replace(modes[0], radii=modes[0].radii + self.surface_correction)
        return modes

    @cached_property
    def mean(self) -> Mean:
        fired = as_points(self.device, [seen.settings for seen in self.history])
        trained, assumed = self.trained, self.fitted.assumptions
        if self.rollouts and (trained is None or not len(trained)):
            trained = fired  # the model's own shots are unknown, or of another archive
        modes = self.modes if assumed.mechanism else []
        return Mean(self.device, self.prior, self.fitted.trust, modes, trained, fired, assumed)

    @property
    def residual(self) -> Residual:
        return Residual.of(self.kernel, self.fitted, self.mean)

    @cached_property
    def draws(self) -> Tensor:
        """Scenarios of versions 1 and 2 hold no particles, so theirs are drawn now."""
        if self.particles is not None:
            return self.particles
        return sample_particles(self.residual, self.spells(self.history[-building.MAX_FITTED :]), 0)

    def archived(self, shots: Sequence[Observation]) -> Archived:
        return Archived(self.residual, self.spells(shots), self.draws)

    def spells(self, shots: Sequence[Observation], earlier: Sequence[Observation] = ()) -> Spells:
        """Each shot as a member of the model that never saw it expects it, if the others did."""
        points = as_points(self.device, [seen.settings for seen in shots])
        log_rates = self.prior.uncorrected(points)
        rows = {seen.shot: row for row, seen in enumerate(self.history)}
        departures = torch.zeros_like(log_rates)
        for number, seen in enumerate(shots):
            if seen.shot in rows:
                departures[number] = self.history_log_rates[rows[seen.shot]] - log_rates[number]
            elif self.rollouts and seen.shot in (left_out := self.rollouts.model.left_out_by):
                members = self.rollouts.bins(points[[number]].numpy())[0][:, 0]
                departures[number] = torch.from_numpy(members[left_out[seen.shot]] - mix(members))
        spells = Spells.of(self.device, self.prior, shots, self.heating_window, earlier)
        return replace(spells, departures=departures[spells.shots] * spells.heated[:, None])

    def assuming(self, assumed: Assumptions) -> "Scenario":
        if assumed == self.fitted.assumptions:
            return self
        values = self.hyperparameters | {"assumptions": assumed.model_dump()}
        alike = assumed.mechanism == self.fitted.assumptions.mechanism
        return replace(self, hyperparameters=values, particles=self.particles if alike else None)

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
