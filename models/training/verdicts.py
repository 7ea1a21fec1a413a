"""What a physicist asks of a model: is it any good in my scenario, and what did it learn?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.fast.model import Model
from nextshot.models.observation import departures
from nextshot.models.training.dataset import Batch
from nextshot.models.training.evaluation import hazard_scores, log_hazards, unseen

FEW_ONSETS = 15
MAX_SCENARIOS = 8
CANDIDATES = 40  # shots that are tried as the middle of each scenario
GOOD = 0.6  # the concordance that the whole 95% interval must exceed


def scenario_verdicts(
    model: Model, infos: Sequence[ShotInfo], batches: Sequence[Batch]
) -> list[dict[str, Any]]:
    """For the commonest scenarios, how well forecasts made without a shot rank it among them."""
    times = max(batch.drive.shape[1] for batch in batches)
    rates = [unseen(model, batch, log_hazards(model, batch)) for batch in batches]
    log_rates = np.concatenate([np.pad(r, ((0, 0), (0, times - r.shape[1]))) for r in rates])
    shots, lengths, events = (
        np.concatenate([getattr(batch, part) for batch in batches])
        for part in ("shots", "lengths", "events")
    )
    judged, verdicts = set(shots.tolist()), []
    for group in _scenarios(model.device, [info for info in infos if info.shot in judged]):
        rows = np.isin(shots, [info.shot for info in group])
        scores = hazard_scores(log_rates[rows], lengths[rows], events[rows], cumulative=True)
        onsets = int(events[rows].sum())
        verdicts.append(
            {
                "scenario": _described(model.device, group),
                "latest_shot": group[-1].shot,
                "shots": len(group),
                "onsets": onsets,
                "concordance": scores["concordance"] if onsets >= FEW_ONSETS else None,
                "verdict": _verdict(onsets, scores["concordance_interval"]),
            }
        )
    return verdicts


def longest_usual_shot(device: Device, infos: list[ShotInfo]) -> int:
    """The longest-lived shot of the commonest scenario."""
    usual = _scenarios(device, infos)[0]
    return max(usual, key=lambda info: (info.survived or 0, info.shot)).shot


def learned_spots(model: Model, batch: Batch) -> list[dict[str, Any]]:
    """The place at which heating counts, for each profile that some members chose to mark it."""
    features = model.features
    if not features.power_size:
        return []
    shots, middles = np.arange(len(batch.lengths)), batch.lengths // 2
    states = batch.states[shots, middles].nan_to_num()
    inputs = (each.to(model.accelerator) for each in (states, batch.drive[shots, middles]))
    nearness = model.hazard.spot(*inputs).cpu()
    weights = (nearness / nearness.sum(-1, keepdim=True)).numpy()
    signals, spots = model.hazard.spot_signals(features), []
    for name in sorted(dict.fromkeys(signals), key=signals.count, reverse=True):
        own = weights[[signal == name for signal in signals]]
        spot = {
            "signal": name,
            "members": len(own),
            "rho": float(np.median(own @ model.device.rho)),
        }
        if name:
            profiles = features.states[name].decode(states[:, features.channels[name]].numpy())
            level = float(np.median((own * profiles).sum(-1)))
            spot |= {"level": level, "unit": model.device.signals[name].unit}
        spots.append(spot)
    return spots


def _scenarios(device: Device, infos: list[ShotInfo]) -> list[list[ShotInfo]]:
    """Groups of shots, the largest first."""
    groups: list[list[ShotInfo]] = []
    while infos and len(groups) < MAX_SCENARIOS:
        middles = infos[:: -(-len(infos) // CANDIDATES)]
        alike = ([i for i in infos if not departures(device, middle, i)] for middle in middles)
        groups.append(max(alike, key=len))
        taken = {info.shot for info in groups[-1]}
        infos = [info for info in infos if info.shot not in taken]
    return groups


def _described(device: Device, group: Sequence[ShotInfo]) -> str:
    parts = [
        f"{name} {np.median(levels):.3g} {signal.unit}".removesuffix(" 1")
        for name, signal in device.signals.items()
        if (levels := [info.scenario[name] for info in group if name in info.scenario])
    ]
    return ", ".join(parts) or "all shots"


def _verdict(onsets: int, interval: Sequence[float] | None) -> str:
    if onsets < FEW_ONSETS or interval is None:
        return "Too few onsets to tell."
    if interval[0] > GOOD:
        return "Yes."
    return "Only weakly." if interval[0] > 0.5 else "No better than chance: expect no help from it."
