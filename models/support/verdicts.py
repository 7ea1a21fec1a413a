"""A verdict on each control, in plain words, with the shots that would settle it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.space import as_settings, from_unit, setting_ranges
from nextshot.models.support.design import Design
from nextshot.models.support.doubts import of_labels

Grade = Literal["supported", "weak", "unsupported"]

# Each pair holds the limits of weak and of unsupported.
SHOTS, ONSETS = (40, 10), (10, 1)
SPAN = 0.3, 0.15  # of the range, that holds nine shots in ten
GAP = 0.3, 0.5  # of that span
TOGETHER = 0.5, 0.9  # as a rank correlation
BY_DAY = 0.5, 0.95  # of the variance
STRAYS = 0.04  # the share of shots that a gap may hold


@dataclass(frozen=True)
class Support:
    """What the shots can tell of one control. Values are in its own unit.

    Attributes:
        span: Holds nine shots in ten.
        gap: The widest stretch inside the span with next to no shots, if it is wide.
        moves_with: Rank correlations that are more than chance.
        day_share: Of its variance, the share between days.
        within_days, between_days: The log hazard ratio across the span, and its standard error.
        scan: Values for consecutive shots of one day that would begin to settle it.
    """

    verdict: Grade
    why: str
    shots: int
    span: Span | None = None
    gap: Span | None = None
    moves_with: dict[str, float] | None = None
    day_share: float | None = None
    within_days: tuple[float, float] | None = None
    between_days: tuple[float, float] | None = None
    scan: tuple[float, ...] = ()

    def command(self, name: str) -> str:
        return f"nextshot scan CAMPAIGN {name}={','.join(f'{value:g}' for value in self.scan)}"


def judge_controls(device: Device, infos: Sequence[ShotInfo]) -> dict[str, Support]:
    if not device.controls:
        return {}
    design, doubt = Design.of(device, infos), of_labels(infos)
    return {name: _Control(device, design, name).support(doubt) for name in device.controls}


class _Control:
    """Its values are shares of its range, until they are told."""

    def __init__(self, device: Device, design: Design, name: str) -> None:
        self.device, self.design, self.name = device, design, name
        self.own = design.settings[name]
        self.shares = np.sort(self.own.dropna())
        self.onsets = int(design.shots["event"][self.own.notna()].sum())

    def support(self, label_doubt: str) -> Support:
        if (shots := len(self.shares)) < SHOTS[1]:
            why = f"Too few shots have it and an outcome: {shots}."
            return Support("unsupported", why, shots, scan=self._values([0.5, 0.35, 0.65, 0.2]))
        low, high = np.quantile(self.shares, [0.05, 0.95])
        inner, strays = self.shares.clip(low, high), max(1, round(STRAYS * shots))
        widest = int((inner[strays:] - inner[:-strays]).argmax())
        gap = inner[widest], inner[widest + strays]
        empty = (gap[1] - gap[0]) / max(high - low, SPAN[1])
        moves_with, day_share = self.design.companions(self.name), self.design.day_share(self.name)
        within, between, apart = self._by_day(high - low) if day_share is not None else (None,) * 3

        span = f"Nine shots in ten have it from {self._text(low, high)}"
        doubts = [
            (2 * bool(label_doubt), label_doubt),
            (_past(-shots, -np.array(SHOTS)), f"Only {shots} shots have it."),
            (_past(-self.onsets, -np.array(ONSETS)), f"{self.onsets} of its shots had an onset."),
            (_past(low - high, -np.array(SPAN)), f"{span}, a narrow part of its range."),
            (_past(empty, GAP), f"Next to no shot has it from {self._text(*gap)}."),
            *self._confounders(moves_with, day_share or 0, apart or 0),
        ]
        worst = max(grade for grade, _ in doubts)
        in_turn = np.quantile(self.shares, [0.2, 0.8, 0.8, 0.2, 0.2, 0.8])  # so a drift cancels
        inside = np.interp([0.5, 0.25, 0.75], [0, 1], gap) if empty > GAP[0] else []
        beyond = [low - 0.08, high + 0.08, low - 0.16, high + 0.16] if high - low < SPAN[0] else []
        unseen = [*inside, *beyond]
        sound = f"{span}, and nothing on record confounds it."
        grades: tuple[Grade, ...] = "supported", "weak", "unsupported"
        return Support(
            verdict=grades[worst],
            why=" ".join(text for grade, text in doubts if grade) or sound,
            shots=shots,
            span=(self._value(low), self._value(high)),
            gap=(self._value(gap[0]), self._value(gap[1])) if empty > GAP[0] else None,
            moves_with=moves_with,
            day_share=day_share,
            within_days=within,
            between_days=between,
            scan=self._values(unseen or in_turn) if worst else (),
        )

    def _by_day(self, span: float) -> tuple[tuple[float, float], tuple[float, float], float]:
        """Its effects within and between days, and their difference in standard errors."""
        daily = self.own.groupby(self.design.shots["day"]).transform("mean")
        slopes, covariance = self.design.effects(self.name, self.own - daily, daily)
        within, between = (span * np.array([slopes, np.sqrt(covariance.diagonal())])).T.tolist()
        apart = abs(slopes[0] - slopes[1]) / np.sqrt([1, -1] @ covariance @ [1, -1])
        return (within[0], within[1]), (between[0], between[1]), apart

    def _confounders(
        self, moves_with: dict[str, float], day_share: float, apart: float
    ) -> Iterator[tuple[int, str]]:
        for other, rank in moves_with.items():
            # Operators who answer the last outcome are answering the machine's condition.
            limits = (TOGETHER[0] / 2, TOGETHER[1]) if other == Design.PREVIOUS else TOGETHER
            yield _past(abs(rank), limits), f"It moves with {other} ({rank:+.2f})."
        yield (
            _past(day_share, BY_DAY),
            f"{day_share:.0%} of its variance is between days, when the machine differs too.",
        )
        # Where days hardly differ in it, their means say nothing of its effect.
        if day_share > 0.1 and apart > 2:
            yield 1, "Its effect within a day disagrees with that between days."
        if self._seems_only_to_harm():
            yield (
                1,
                "Even at low power, more of it goes with more onsets. Either it only harms, or "
                "operators used more when they expected trouble.",
            )

    def _seems_only_to_harm(self) -> bool:
        if self.device.heating is None or self.name != self.device.heating.power:
            return False
        knee = self.own.quantile(2 / 3)
        whole, lower = (
            slopes[0] / np.sqrt(covariance[0, 0])
            for parts in ([self.own], [self.own.clip(upper=knee), self.own.clip(lower=knee)])
            for slopes, covariance in [self.design.effects(self.name, *parts)]
        )
        return bool(whole > 2 and lower > 0.5)

    def _value(self, share: float) -> float:
        """Rounded to a thousandth of the range or so."""
        point = from_unit(setting_ranges(self.device), torch.tensor(share, dtype=torch.float64))
        value, setting = as_settings(self.device, point)[self.name], self.device.settings[self.name]
        finest = value if setting.scale == "log" else np.ptp(setting.range)
        return round(value, 2 - int(np.floor(np.log10(finest))))

    def _values(self, shares: Sequence[float] | np.ndarray) -> tuple[float, ...]:
        return tuple(map(self._value, np.clip(shares, 0.05, 0.95)))

    def _text(self, low: float, high: float) -> str:
        unit = self.device.settings[self.name].unit
        return f"{self._value(low):g} to {self._value(high):g} {unit}".removesuffix(" 1").strip()


def _past(value: float, limits: Sequence[float] | np.ndarray) -> int:
    return sum(bool(value > limit) for limit in limits)
