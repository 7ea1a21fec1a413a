"""Everything that an optimizer knows before the day's first shot."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr
from safetensors.torch import load_file, save
from torch import Tensor

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.block_file import read_block, write_block
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, require_format
from nextshot.data_pipeline.files import write_atomically
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Launch, Shot, ShotInfo
from nextshot.models.fast.features import steps_at_risk
from nextshot.models.fast.model import Model, with_prefix
from nextshot.models.observation import Knots, Observation, departures, observe
from nextshot.models.prior.emulator import BINS, Emulator, Prior
from nextshot.models.prior.rollouts import Rollouts, mix
from nextshot.models.prior.waveforms import planned_actuators
from nextshot.models.slow.kernel import (
    Residual,
    Sites,
    expected_hyperparameters,
    fit_hyperparameters,
    make_kernel,
    split_scales,
)
from nextshot.models.slow.likelihood import Outcomes
from nextshot.models.slow.similar_shots import (
    nearest_in_scenario,
    similar_shots,
    typical_shot,
    usual_heating_window,
    usual_span,
)
from nextshot.models.space import as_points, from_unit, setting_ranges, sobol

FORMAT = 1
MAX_HISTORY = 1200  # the latest similar shots, on which the GP is conditioned
MAX_FITTED = 400  # the latest of the history, which set the hyperparameters
POOR_EMULATOR = 0.3  # its mean error in the log hazard
NO_MODEL_LOG_RATE = float(-np.log(BINS))  # one onset a shot is expected, at no special time


@dataclass(frozen=True, eq=False)
class Scenario:
    """A reference shot with its prior, its similar past shots and the GP's hyperparameters.

    Attributes:
        start, horizon, end: When the risk starts, the time to reach, and where forecasts end; s.
        history: The archive's shots of this scenario; all of them if there is no reference.
        history_log_rates: (shot, bin) their prior, each from a member that never saw the shot.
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
        seed: int = 0,
        progress: Progress = silent,
    ) -> "Scenario":
        """Roll the prior out, and fit the GP to the archive or only to its `history` shots."""
        device = archive.device
        make_kernel(kernel)
        shot = reference if isinstance(reference, Shot | None) else archive.shot(reference)
        _check(device, model, shot)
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
        onsets = [i.onset for i in similar[-MAX_HISTORY:] if i.onset is not None]
        end = min(max([horizon, *onsets]), device.time.end)
        heating_window = heating_window or usual_heating_window(device, shot, start, end)
        past = [o for i in similar if (o := observe(device, i, heating_window))][-MAX_HISTORY:]
        scenario = cls(
            device=device,
            reference=shot,
            start=start,
            horizon=horizon,
            end=end,
            heating_window=heating_window,
            kernel=kernel,
            simulated=archive.simulated or (model is not None and model.simulated),
            history=past,
            history_log_rates=torch.full((len(past), BINS), NO_MODEL_LOG_RATE).double(),
            typical=torch.full((BINS,), NO_MODEL_LOG_RATE).double(),
            rollouts=None,
            emulator=None,
            hyperparameters={},
            warnings=[],
        )
        if shot is None and len({i.launch for i in similar} - {"unknown"}) > 1:
            raise InputError(
                "The archive mixes launch directions, which must not be pooled. Name a reference "
                "shot that has today's."
            )
        progress("Preparing the prior", 0, 2)
        if model is not None and shot is not None:
            nearest = nearest_in_scenario(
                device, [i for i in similar if i.shot != shot.info.shot], shot.info
            )
            anchors = [shot, *archive.read(nearest)]
            scenario = scenario._with_rollouts(model, anchors, seed)
        progress("Preparing the prior", 1, 2)
        scenario = scenario._with_hyperparameters()
        progress("Preparing the prior", 2, 2)
        return scenario

    @staticmethod
    def choose_reference(archive: Archive, among: Collection[int] | None = None) -> int:
        """A typical shot of the commonest recent scenario."""
        allowed = None if among is None else set(among)
        infos = [info for info in archive.infos if allowed is None or info.shot in allowed]
        return typical_shot(archive.device, infos)

    def _with_rollouts(self, model: Model, anchors: list[Shot], seed: int) -> "Scenario":
        """`anchors` are traced shots of this scenario, the reference first."""
        device, states = self.device, model.features.state_size
        bare = Rollouts(model, anchors[0], self.edges, self.heating_window, np.zeros(states), 1)
        rollouts = bare.anchored([shot for shot in anchors if len(steps_at_risk(device, shot))])
        emulator = Emulator(device, states)
        error = emulator.fit(rollouts, seed, effort=min(1, model.size.epochs / 20))
        points = as_points(device, [o.settings for o in self.history])
        log_rates = self.history_log_rates.clone()
        if self.history:
            by_member = rollouts.bins(points.numpy())[0]
            # The last of these, the whole ensemble, serves for shots that no member saw.
            choices = np.concatenate([by_member, mix(by_member)[None]])
            unseen_by = [model.left_out_by.get(o.shot, -1) for o in self.history]
            log_rates[:] = torch.from_numpy(choices[unseen_by, np.arange(len(points))])
        # A few spread-out settings keep "typical" sensible when the history is short.
        spread = from_unit(setting_ranges(device), sobol(8, len(device.settings), seed))
        typical = emulator(torch.cat([points, spread])).mean(0).double()
        return replace(
            self,
            rollouts=rollouts,
            emulator=emulator,
            history_log_rates=log_rates,
            typical=typical,
            hyperparameters={"emulator_error": error},
        )

    def _with_hyperparameters(self) -> "Scenario":
        trust = None
        if self.rollouts is not None:
            trust = float(np.clip(self.rollouts.model.card["hazard"]["rollout"]["slope"], 0, 1))
        values = expected_hyperparameters(len(self.device.settings), trust)
        if trust is not None:
            # The model's hazard is already a mean; a residual centred in the log would raise it.
            variance = Residual(self.kernel, split_scales(values)).variance
            values["baseline_shift"] = [-trust * variance / 2] * BINS
        warnings = []
        if (missed := self.hyperparameters.get("emulator_error", 0)) > POOR_EMULATOR:
            warnings.append(
                f"The emulator misses the model's own hazard by a factor of {np.exp(missed):.1f} "
                "on average, so the prior is rough. Narrower ranges in the device file would help."
            )
        if fitted := self.history[-MAX_FITTED:]:
            bare = Prior(self.edges, None, self.typical, self.typical)
            try:
                values = fit_hyperparameters(
                    values,
                    self.kernel,
                    Sites.of(self.device, fitted),
                    Outcomes.of(bare, fitted),
                    self.typical,
                    self.history_log_rates[-MAX_FITTED:],
                )
            except (ArithmeticError, torch.linalg.LinAlgError) as error:
                warnings.append(
                    f"Fitting the GP to the archive failed ({error}); it uses its defaults."
                )
        return replace(self, hyperparameters=self.hyperparameters | values, warnings=warnings)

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

    def without(self, shots: Collection[int]) -> "Scenario":
        """The same, with these shots dropped from the history."""
        dropped = set(shots)
        rows = [row for row, o in enumerate(self.history) if o.shot not in dropped]
        if len(rows) == len(self.history):
            return self
        history = [self.history[row] for row in rows]
        return replace(self, history=history, history_log_rates=self.history_log_rates[rows])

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
    ) -> xr.Dataset | None:
        """The plasma's predicted traces with their bands, or None without a model.

        `deposition`, (rho,) or (time, rho) in MW/m³, replaces the settings' Gaussian.
        """
        if self.rollouts is None:
            return None
        actuators = self.actuators(settings, knots)
        if deposition is not None and (heating := self.device.heating):
            actuators[heating.profile] = deposition * (actuators[heating.total] > 0)[:, None]
        return self.rollouts.traces(actuators)

    def save(self, folder: str | Path) -> None:
        folder = Path(folder)
        tensors = {"history_log_rates": self.history_log_rates, "typical": self.typical}
        if self.emulator is not None and self.rollouts is not None:
            tensors["offset"] = torch.from_numpy(self.rollouts.offset)
            tensors["anchors"] = torch.tensor(self.rollouts.anchors)
            tensors |= self.emulator.state_dict(prefix="emulator.")
        write_atomically(folder / "prior.safetensors", save(tensors))
        if self.reference is not None:
            write_block(folder / "reference.nc", self.device, [self.reference])
        about = {name: getattr(self, name) for name in _PLAIN_FIELDS} | {
            "format": FORMAT,
            "device": self.device.model_dump(mode="json"),
            "history": [asdict(observation) for observation in self.history],
        }
        write_atomically(folder / "scenario.json", json.dumps(about))

    @classmethod
    def load(cls, folder: str | Path, model: Model | None) -> "Scenario":
        folder = Path(folder)
        about = json.loads((folder / "scenario.json").read_text("utf-8"))
        require_format(f"The scenario {folder}", about["format"], FORMAT)
        about["heating_window"] = about["heating_window"] and tuple(about["heating_window"])
        device = Device.model_validate(about["device"])
        tensors = load_file(folder / "prior.safetensors")
        stored = folder / "reference.nc"
        reference = read_block(stored, device)[0] if stored.exists() else None
        emulator = rollouts = None
        if weights := with_prefix(tensors, "emulator."):
            if model is None or reference is None:
                raise InputError(f"{folder} needs the model and reference that it was built with.")
            emulator = Emulator(device, len(weights["state.bias"]))
            emulator.load_state_dict(weights)
            edges = np.linspace(about["start"], about["end"], BINS + 1)
            anchoring = tensors["offset"].numpy(), int(tensors["anchors"])
            rollouts = Rollouts(model, reference, edges, about["heating_window"], *anchoring)
        return cls(
            device=device,
            reference=reference,
            rollouts=rollouts,
            history=[Observation(**row | {"knots": ()}) for row in about["history"]],
            history_log_rates=tensors["history_log_rates"],
            typical=tensors["typical"],
            emulator=emulator,
            **{name: about[name] for name in _PLAIN_FIELDS},
        )


_PLAIN_FIELDS = (
    "start",
    "horizon",
    "end",
    "heating_window",
    "kernel",
    "simulated",
    "hyperparameters",
    "warnings",
)


def _check(device: Device, model: Model | None, reference: Shot | None) -> None:
    if not device.controls:
        raise InputError(
            f"{device.name} has nothing to control: its device file declares no control, so there "
            "is no setting to propose. Its shots can still train a model. For a campaign, add "
            'settings with role = "control" to the device file and ingest again.'
        )
    if model is None:
        return
    shared = ("name", "time", "rho_points", "settings", "waveforms")
    if any(getattr(model.device, part) != getattr(device, part) for part in shared):
        raise InputError(
            f"The model's device ({model.device.name}) is described differently from the "
            f"archive's ({device.name}). Train a model on this archive."
        )
    if reference is None:
        raise InputError("A model needs a reference shot to roll out from. Give --reference SHOT.")
    info = reference.info
    if info.start is None or not reference.signals.keys() & model.features.states.keys():
        raise InputError(
            f"Shot {info.shot} has no traces to roll out from. Choose another reference shot."
        )
    if not len(steps_at_risk(device, reference)):
        raise InputError(
            f"Shot {info.shot} has no stretch of flat-top that is known to be free of the event. "
            "Give it a label, or choose another reference shot."
        )
