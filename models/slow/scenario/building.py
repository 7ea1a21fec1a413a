"""From an archive and a model to the parts of a scenario."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import Surface
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.ingest.campaigns import ORIGIN
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.models.fast.features import steps_at_risk
from nextshot.models.fast.model import Model
from nextshot.models.observation import Observation, complete_settings, observe
from nextshot.models.prior.emulator import BINS, Emulator
from nextshot.models.prior.rollouts import QUANTILES, Rollouts, mix
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.mechanism import surface_radii
from nextshot.models.slow.similar_shots import nearest_in_scenario, usual_heating_window
from nextshot.models.slow.tracking.trace_evidence import TraceModel
from nextshot.models.space import as_points, from_unit, setting_ranges, sobol

MAX_HISTORY = 1200  # the latest similar shots, on which the GP is conditioned
MAX_FITTED = 400  # the latest of the history, which set the hyperparameters and the particles
MAX_TRACED = 256  # the latest, whose traces are read
MAX_SURFACES = 48  # the same with no model, when only their surface is
MAX_TRAINED = 512  # of the model's shots, which stand for the settings that it knows
BEYOND_LATEST = 0.2  # of the longest life so far
NO_MODEL_LOG_RATE = float(-np.log(BINS))  # one onset a shot is expected, at no special time


def require_same_device(device: Device, model: Model) -> None:
    shared = ("name", "time", "rho_points", "settings", "waveforms")
    if any(getattr(model.device, part) != getattr(device, part) for part in shared):
        raise InputError(
            f"The model's device ({model.device.name}) is described differently from the "
            f"archive's ({device.name}). Train a model on this archive."
        )


def check_parts(device: Device, model: Model | None, reference: Shot | None) -> None:
    if not device.controls:
        raise InputError(
            f"{device.name} has nothing to control: its device file declares no control, so there "
            "is no setting to propose. Its shots can still train a model. For a campaign, add "
            'settings with role = "control" to the device file and ingest again.'
        )
    if model is None:
        return
    require_same_device(device, model)
    if reference is None:
        raise InputError(
            "A model needs a reference shot to roll out from. Give ", Parameter("reference"), "."
        )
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


def forecast_end(
    device: Device, similar: Sequence[ShotInfo], start: float, horizon: float
) -> float:
    """The horizon or the latest onset. Where no shot escapes the event, later ones will come."""
    known = [info for info in similar[-MAX_HISTORY:] if info.survived is not None]
    latest = max((info.onset for info in known if info.onset is not None), default=start)
    if all(info.onset is not None for info in known):
        latest += BEYOND_LATEST * (latest - start)
    return min(max(horizon, latest), device.time.end)


def observed(
    archive: Archive, infos: Sequence[ShotInfo], window: Span | None, endings: Sequence[str]
) -> list[Observation]:
    """The latest shots, each under its own heating window; if unknown, heated throughout."""
    device = archive.device
    pairs = [
        (info, replace(seen, observational=ORIGIN not in info.provenance))
        for info in infos
        if (seen := observe(device, info, window, endings))
    ][-MAX_HISTORY:]
    if (heating := device.heating) is None:
        return [seen for _, seen in pairs]
    # Archives of version 1 don't list when the heating came on, but their traces show it.
    unlisted = [
        seen.shot
        for info, seen in pairs
        if not seen.heating_window and seen.settings[heating.power] and info.start is not None
    ]
    whole = device.time.start, device.time.end
    shown = {s.info.shot: usual_heating_window(device, s, *whole) for s in archive.read(unlisted)}
    return [
        replace(seen, heating_window=seen.heating_window or shown.get(seen.shot, whole))
        for _, seen in pairs
    ]


def no_prior(history: Sequence[Observation]) -> dict[str, Any]:
    return {
        "history_log_rates": torch.full((len(history), BINS), NO_MODEL_LOG_RATE).double(),
        "typical": torch.full((BINS,), NO_MODEL_LOG_RATE).double(),
        "rollouts": None,
        "emulator": None,
        "hyperparameters": {},
    }


def rolled_out_prior(
    archive: Archive,
    bare: Rollouts,
    similar: Sequence[ShotInfo],
    history: Sequence[Observation],
    assumed: Assumptions,
    seed: int,
) -> dict[str, Any]:
    """The fields of `no_prior`, and the trace model, from rollouts that have no anchors yet."""
    device, model, reference = archive.device, bare.model, bare.reference
    others = [info for info in similar if info.shot != reference.info.shot]
    anchors = [reference, *archive.read(nearest_in_scenario(device, others, reference.info))]
    rollouts = bare.anchored([shot for shot in anchors if len(steps_at_risk(device, shot))])
    emulator = Emulator(device, model.features.state_size)
    error = emulator.fit(rollouts, seed, effort=min(1, model.size.epochs / 20))
    points = as_points(device, [seen.settings for seen in history])
    log_rates = torch.zeros(len(history), BINS, dtype=torch.float64)
    if history:
        by_member = rollouts.bins(points.numpy())[0]
        # The last of these, the whole ensemble, serves for shots that no member saw.
        choices = np.concatenate([by_member, mix(by_member)[None]])
        unseen_by = [model.left_out_by.get(seen.shot, -1) for seen in history]
        log_rates[:] = torch.from_numpy(choices[unseen_by, np.arange(len(points))])
    # A few spread-out settings keep "typical" sensible when the history is short.
    spread = from_unit(setting_ranges(device), sobol(8, len(device.settings), seed))
    traced = list(archive.read([seen.shot for seen in history[-MAX_TRACED:]]))
    known = (
        complete_settings(device, i.settings) for i in archive.infos if i.shot in model.left_out_by
    )
    trained: list[Any] = [settings for settings in known if settings]
    return {
        "history_log_rates": log_rates,
        "typical": emulator(torch.cat([points, spread])).mean(0).double(),
        "rollouts": rollouts,
        "emulator": emulator,
        "hyperparameters": {"emulator_error": error},
        "trace_model": TraceModel.fit(rollouts, emulator, traced, assumed.trace_tails),
        "trained": as_points(device, trained[:: 1 + len(trained) // MAX_TRAINED]),
    }


def surface_line(
    device: Device,
    surface: Surface,
    edges: np.ndarray,
    reference: Shot | None,
    bands: Mapping[str, np.ndarray],
) -> Tensor | None:
    """(bin,) a straight line through a surface's rho: in a rollout, or else in the reference."""
    sources = []
    if surface.profile in bands:
        sources.append((bands["time"], bands[surface.profile][QUANTILES.index(0.5)]))
    if reference is not None and surface.profile in reference.signals:
        steps = steps_at_risk(device, reference)
        sources.append((device.times[steps], reference.signals[surface.profile][steps]))
    for times, profiles in sources:
        radii = surface_radii(device, surface, profiles)
        if (found := np.isfinite(radii)).sum() > max(2, len(radii) / 2):
            times, radii = times[found], radii[found]
            middles = ((edges[1:] + edges[:-1]) / 2).clip(times[0], times[-1])
            return torch.from_numpy(np.polyval(np.polyfit(times, radii, 1), middles))
    return None
