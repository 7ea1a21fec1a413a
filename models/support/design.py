"""An archive's shots as an experiment's design: what was varied, with what, and to what effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.shot import BEFORE_HEATING, ShotInfo
from nextshot.models.observation import observe
from nextshot.models.space import as_points, setting_ranges

LATEST = 1200  # shots
UNDATED_DAY = 25  # consecutive shots stand in for a day that isn't known
DAY_SPREAD, EFFECT_SPREAD = 0.4, 5.0  # priors of the log hazard: of a day, and across a range


def run_days(infos: Sequence[ShotInfo]) -> list[str]:
    starts = (infos[row - row % UNDATED_DAY].shot for row in range(len(infos)))
    return [info.day or f"from shot {start}" for info, start in zip(infos, starts, strict=True)]


@dataclass(frozen=True)
class Design:
    """Frames with a row for each shot that has its settings and an outcome.

    Attributes:
        settings: As shares of their ranges. A shot without heating has no aim or width, and one
            that ended before its heating came on has no power either.
        shots: Each one's `shot`, `day`, `time` and `event`, and its `entry` into the risk sets.
        scenario: The level of each signal that marks a scenario, and that no setting drives.
    """

    PREVIOUS = "how long the previous shot lasted"

    settings: pd.DataFrame
    shots: pd.DataFrame
    scenario: pd.DataFrame

    @classmethod
    def of(cls, device: Device, infos: Sequence[ShotInfo]) -> Self:
        observed = ((info, observe(device, info, None, device.endings)) for info in infos)
        known = [(info, seen) for info, seen in observed if seen][-LATEST:]
        low, high = setting_ranges(device)
        shares = (as_points(device, [seen.settings for _, seen in known]) - low) / (high - low)
        settings = pd.DataFrame(shares.numpy(), columns=list(device.settings))
        entries = np.array([info.heating_on or -np.inf for info, _ in known])
        if heating := device.heating:
            unheated = np.array([seen.settings[heating.power] == 0 for _, seen in known], bool)
            settings.loc[unheated, [heating.center, heating.width]] = np.nan
            # Only their early onset made these unheated, so as controls they would flatter heating.
            flag = BEFORE_HEATING.format(signal=heating.total)
            early = np.array([flag in info.flags for info, _ in known], bool) & unheated
            settings.loc[early, heating.power], entries[early] = np.nan, np.inf
        shots = pd.DataFrame(
            [(seen.shot, seen.time, seen.event) for _, seen in known],
            columns=["shot", "time", "event"],
        )
        shots["day"], shots["entry"] = run_days([info for info, _ in known]), entries
        scenario = pd.DataFrame([info.scenario for info, _ in known])
        driven = [*device.driven_signals, *device.settings]
        return cls(settings, shots, scenario.drop(columns=driven, errors="ignore"))

    def companions(self, name: str) -> dict[str, float]:
        """A control's rank correlation with whatever moves with it by more than chance."""
        own, days = self.settings[name], self.shots["day"]
        others = self.settings.join(self.scenario).drop(columns=name)
        others["the shot number"] = self.shots["shot"]
        others["the shot's turn in its day"] = days.groupby(days).cumcount()
        others[self.PREVIOUS] = self.shots["time"].groupby(days).shift()
        ranks = others.assign(**{name: own}).corr("spearman")[name].drop(name)
        clear = ranks[ranks.abs() * np.sqrt(others[own.notna()].count()) > 3.5]
        return clear.sort_values(key=abs, ascending=False).round(2).to_dict()

    def day_share(self, name: str) -> float | None:
        """The share of a control's variance that lies between days, beyond what chance gives."""
        own = self.settings[name].dropna()
        by_day = own.groupby(self.shots["day"])
        if by_day.ngroups < 2 or (spare := len(own) - by_day.ngroups) < 5 or own.nunique() < 2:
            return None
        within = ((own - by_day.transform("mean")) ** 2).sum() / spare
        return float(max(0, 1 - within / own.var()))

    def effects(self, name: str, *parts: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """(part,) log hazard ratios across a control's range, and their covariance.

        `parts` stand for the control in a Cox regression with a random effect for each day, and a
        parabola in each other setting. A heated shot enters when its heating comes on.
        """
        rows = self.settings[name].notna() & (self.shots["entry"] < self.shots["time"])
        others = self.settings.drop(columns=name)
        others = others.sub(others.mean()).fillna(0)
        fixed = np.column_stack([*parts, others, others**2])[rows]
        days = pd.get_dummies(self.shots["day"][rows]).to_numpy(float)
        spreads = np.repeat([EFFECT_SPREAD, DAY_SPREAD], [fixed.shape[1], days.shape[1]])
        times, events, entries = self.shots[rows][["time", "event", "entry"]].to_numpy(float).T
        slopes, covariance = cox(
            np.hstack([fixed, days]), times, events, spreads=spreads, entries=entries
        )
        return slopes[: len(parts)], covariance[: len(parts), : len(parts)]


def cox(
    inputs: np.ndarray,
    times: np.ndarray,
    events: np.ndarray,
    *,
    spreads: np.ndarray,
    entries: np.ndarray | float = -np.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """The mode and covariance of (input,) slopes under normal priors, with Breslow's ties."""
    onsets = times[events > 0, None]
    at_risk = (entries < onsets) & (times >= onsets)  # (event, shot)
    slopes = np.zeros(inputs.shape[1])
    for _ in range(30):
        shares = at_risk * np.exp(inputs @ slopes)
        shares /= shares.sum(1, keepdims=True)
        expected, means = shares.sum(0), shares @ inputs
        curvature = (inputs.T * expected) @ inputs - means.T @ means + np.diag(spreads**-2.0)
        step = np.linalg.solve(curvature, inputs.T @ (events - expected) - slopes / spreads**2)
        slopes += step / max(1, np.abs(inputs @ step).max() / 2)
        if np.abs(step).max() < 1e-4:
            break
    return slopes, np.linalg.inv(curvature)
