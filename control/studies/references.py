"""Choosing a reference shot: those near a wanted scenario, ranked by how well they are known."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nextshot.control import checks
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.listing import find_column
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.slow.similar_shots import similar_shots

if TYPE_CHECKING:
    from nextshot.models.fast.model import Model

CANDIDATES = 60  # the nearest, which are rolled out
ENOUGH_SHOTS = 30  # with so many similar shots, a scenario counts as half known
NEAR_SETTING = 0.1  # of a setting's range, which counts as one tolerance


@dataclass(frozen=True)
class Candidate:
    """A shot that could be the reference.

    Attributes:
        distance: From the wanted scenario, in tolerances.
        similar, onsets: The shots of its scenario with an outcome, and those with an onset. With a
            model, only those that it trained on.
        lasted: The share of its flat-top that was free of the event.
        error: The model's rms error on its traces, out of sample, in each signal's spread.
        score: exp(−distance² / 2) × similar / (similar + 30) × lasted × exp(−error).
    """

    shot: int
    day: str | None
    values: dict[str, float]
    distance: float
    similar: int
    onsets: int
    lasted: float
    error: float | None
    score: float


def rank_references(
    archive: Archive,
    like: Mapping[str, float],
    model: "Model | None" = None,
    among: Collection[int] | None = None,
) -> list[Candidate]:
    """The best references for a scenario such as `{"ip": 1.0, "beta_n": 3.2}`, best first."""
    device = archive.device
    wanted = {find_column(device, name): checks.number("like", v) for name, v in like.items()}
    if not wanted:
        raise InputError(Parameter("like"), " is empty. Give a wanted value, as in ip=1.0.")
    usable = [info for info in archive.infos if info.survived is not None]
    known = [info for info in usable if model is None or info.shot in model.trained_on]
    near = sorted(
        (distance, -info.shot, info)
        for info in usable
        if (among is None or info.shot in among) and (model is None or info.start is not None)
        if (distance := _distance(device, wanted, info)) is not None
    )[:CANDIDATES]
    errors: dict[int, float] = {}
    if model is not None and near:
        from nextshot.models.slow.scenario.building import require_same_device
        from nextshot.models.training.fine_tuning import trace_errors

        require_same_device(device, model)
        errors = trace_errors(model, archive.read([info.shot for *_, info in near]))
    ranked = []
    for distance, _, info in near:
        if model is not None and info.shot not in errors:
            continue
        alike, error = similar_shots(device, known, info), errors.get(info.shot)
        lasted = _lasted(device, info)
        log_score = math.log(max(lasted * len(alike) / (len(alike) + ENOUGH_SHOTS), 1e-6))
        log_score -= distance**2 / 2 + (error or 0)
        onsets = sum(other.onset is not None for other in alike)
        figures = distance, len(alike), onsets, lasted, error, math.exp(log_score)
        candidate = Candidate(info.shot, info.day, info.scenario | info.settings, *figures)
        ranked.append((log_score, candidate))
    return [candidate for _, candidate in sorted(ranked, key=lambda pair: -pair[0])]


def _distance(device: Device, wanted: Mapping[str, float], info: ShotInfo) -> float | None:
    values, apart = info.scenario | info.settings, []
    for name, value in wanted.items():
        if name not in values:
            return None
        signal = device.signals.get(name)
        tolerance = signal and signal.scenario_tolerance
        tolerance = tolerance or NEAR_SETTING * float(np.ptp(device.settings[name].range))
        gap = abs(value) - abs(values[name]) if signal and signal.signed else value - values[name]
        apart.append(min(abs(gap) / tolerance, 1e6))
    return math.hypot(*apart)


def _lasted(device: Device, info: ShotInfo) -> float:
    if info.onset is None:
        return 1.0
    start, end = info.start or device.time.start, info.end or device.time.end
    return float(np.clip((info.onset - start) / max(end - start, device.time.step), 0, 1))
