"""A walk forward through an archive, with each forecast made from earlier shots alone."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nextshot.control.optimizers.base import Request
from nextshot.control.optimizers.default import Advisor
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import NextshotError
from nextshot.data_pipeline.parallel import Workers
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.fast.model import Model
from nextshot.models.observation import Observation, observe
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.similar_shots import similar_shots, typical_shot
from nextshot.models.support.design import run_days
from nextshot.models.training.pipeline import train

FITS = 2
WALKED, MOST_WALKED = 0.6, 400  # the latest share of a scenario's shots, and at most so many
FEWEST_KNOWN = 15
RIVALS = "base_rate", "previous_shot"


@dataclass
class Walk:
    """Rows for each fit, each run day and each shot that was scored."""

    fits: list[dict[str, Any]] = field(default_factory=list)
    days: list[dict[str, Any]] = field(default_factory=list)
    shots: list[dict[str, Any]] = field(default_factory=list)

    def scores(self) -> dict[str, Any]:
        """Skill is the share of a rival's Brier score that is saved. Its interval draws days."""
        if not self.shots:
            return {"shots": 0}
        shots = pd.DataFrame(self.shots)
        errors = shots[["p_stable", *RIVALS]].sub(shots["stable"], axis=0) ** 2
        daily = errors.groupby(shots["day"]).sum().to_numpy()
        drawn = np.random.default_rng(0).choice(daily, (1000, len(daily))).sum(1)
        saved = (drawn[:, 1:] - drawn[:, :1]) / daily[:, 1:].sum(0)
        intervals = np.quantile(saved, [0.025, 0.975], axis=0).T
        brier = errors.mean()
        bins = shots.groupby((5 * shots["p_stable"]).astype(int).clip(upper=4))
        reliability = bins.agg(
            shots=("shot", "size"), stable=("stable", "sum"), stated=("p_stable", "mean")
        )
        return {
            "shots": len(shots),
            "stable": int(shots["stable"].sum()),
            "expected": float(shots["p_stable"].sum()),
            "brier": brier.to_dict(),
            "skill": {name: 1 - brier["p_stable"] / brier[name] for name in RIVALS},
            "skill_intervals": dict(zip(RIVALS, intervals.tolist(), strict=True))
            if len(daily) >= 4
            else None,
            "reliability": reliability.to_dict("records"),
            "alarm_days": sum(bool(day["alarms"]) for day in self.days),
        }


def walk_forward(
    archive: Archive,
    model: Model | None,
    reference: ShotInfo | None,
    *,
    seed: int,
    workers: Workers,
    progress: Progress,
) -> Walk:
    """Through the reference's scenario, or the commonest. Between fits it learns as a campaign."""
    device, walk = archive.device, Walk()
    usable = [info for info in archive.infos if observe(device, info, None, device.endings)]
    later = usable[len(usable) // 2 :]
    anchors = [reference] if reference else later[:: len(later) // 40 + 1]
    alike = max((similar_shots(device, usable, one) for one in anchors), key=len, default=[])
    dates = iter(run_days(alike))
    days = [(day, list(infos)) for day, infos in groupby(alike, lambda _: next(dates))]
    known = np.cumsum([0, *(len(infos) for _, infos in days)])[:-1]
    least = max(FEWEST_KNOWN, (1 - WALKED) * len(alike), len(alike) - MOST_WALKED)
    walked = np.flatnonzero(known >= min(least, max(known.max(initial=0), FEWEST_KNOWN)))
    with tempfile.TemporaryDirectory() as scratch:
        for rows in filter(len, np.array_split(walked, FITS)):
            earlier, until = alike[: known[rows[0]]], days[rows[0]][1][0].shot - 1
            blind = model
            if model and model.last_seen > until:
                like = {"preset": model.card["preset"], "seed": model.card["seed"]}
                folder = Path(scratch, str(until))
                blind = train(
                    archive, folder, until=until, **like, workers=workers, progress=progress
                )
            traced = any(info.start is not None for info in earlier)
            own = typical_shot(device, earlier) if traced else earlier[-1].shot
            own = reference.shot if reference and reference.shot <= until else own
            history = [info.shot for info in archive.up_to(until)]
            scenario = Scenario.build(
                archive, blind, own, history=history, endings=tuple(device.endings), seed=seed
            )
            fit = {"until": until, "reference": own, "horizon": scenario.horizon}
            walk.fits.append(fit | {"retrained": blind is not model})
            advisor = Advisor(scenario, seed)
            for day, infos in (days[row] for row in rows):
                progress("Walking forward", len(walk.days), len(walked))
                _walk_day(walk, advisor, day, list(_observed(archive, scenario, infos)))
    progress("Walking forward", len(walked), len(walked))
    return walk


def _observed(
    archive: Archive, scenario: Scenario, infos: Sequence[ShotInfo]
) -> Iterator[Observation]:
    read = archive.read([info.shot for info in infos] if scenario.model else [])
    traces = {shot.info.shot: shot for shot in read if shot.signals}
    for info in infos:
        if seen := observe(archive.device, info, scenario.heating_window, scenario.endings):
            yield replace(seen, traces=traces.get(info.shot), observational=True)


def _walk_day(walk: Walk, advisor: Advisor, day: str, shots: list[Observation]) -> None:
    scenario, device, first = advisor.scenario, advisor.device, shots[0]
    context = {name: first.settings[name] for name in device.context}
    bounds = {name: device.settings[name].range for name in device.controls}
    advice = advisor.ask(Request(first.shot, context, bounds, first.day))
    chance, alarms = advisor.forecast(advice, first.shot, first.day).p_stable, list[str]()
    for seen in shots:
        _require_earlier(advisor, seen.shot)
        alarms = alarms or advisor.hypotheses(seen.shot, seen.day)
        stable = seen.outcome.is_stable(device, scenario.horizon)
        if stable is not None and not _heated_late(scenario, seen):
            forecast = advisor.forecast(seen.settings, seen.shot, seen.day)
            row = {"shot": seen.shot, "day": day, "stable": stable, "p_stable": forecast.p_stable}
            walk.shots.append(row | _rivals(scenario, advisor.past))
        advisor.tell(seen)
    scored = [row["stable"] for row in walk.shots if row["shot"] >= first.shot]
    ran = pd.DataFrame([seen.settings for seen in shots]).median()
    walk.days.append(
        {
            "day": day,
            "advice": {name: advice[name] for name in bounds},
            "p_stable": chance,
            "ran": ran[list(bounds)].to_dict(),
            "shots": len(scored),
            "stable": sum(scored),
            "alarms": alarms,
        }
    )


def _require_earlier(advisor: Advisor, shot: int) -> None:
    scenario = advisor.scenario
    seen = [past.shot for past in advisor.past]
    seen += [scenario.model.last_seen] if scenario.model else []
    seen += [scenario.reference.info.shot] if scenario.reference else []
    if max(seen) >= shot:
        raise NextshotError(
            f"The forecast of shot {shot} would rest on shot {max(seen)}, so the walk forward was "
            "stopped. That is a fault in nextshot; please report it."
        )


def _heated_late(scenario: Scenario, seen: Observation) -> bool:
    """A forecast is of the reference's timing, and so not of this shot."""
    if not (scenario.heating_window and seen.heating_window):
        return False
    delay = seen.heating_window[0] - max(scenario.heating_window[0], scenario.start)
    return delay > 0.1 * (scenario.horizon - scenario.start)


def _rivals(scenario: Scenario, past: Sequence[Observation]) -> dict[str, float]:
    """The stable rate so far, and that after shots which ended as the previous one did."""
    judged = (seen.outcome.is_stable(scenario.device, scenario.horizon) for seen in past)
    stable = np.array([each for each in judged if each is not None], float)
    after_like = stable[1:][stable[:-1] == stable[-1:]]
    rates = ((each.sum() + 1) / (len(each) + 2) for each in (stable, after_like))
    return dict(zip(RIVALS, map(float, rates), strict=True))
