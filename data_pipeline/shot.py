"""One shot, as every layer sees it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from pydantic import Field

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import DISRUPTION
from nextshot.data_pipeline.outcome import Outcome
from nextshot.data_pipeline.schema import Strict, added_later

Launch = Literal["co", "counter", "radial", "unknown"]
OUTCOME_FIELDS = ("onset", "stable_until", "fault", "untimed_event", "endings")
BEFORE_HEATING = "onset before {signal} came on"
"""A flag. Archives store these words, and the verdicts look for them."""


class Facts(Strict):
    """What a file or a person states about a shot. It wins over what the traces suggest."""

    settings: dict[str, float] = Field(default_factory=dict)
    onset: float | None = None
    stable_until: float | None = None
    fault: str | None = None
    """Why the shot's outcome must not be used."""
    untimed_event: bool | None = None
    """The event came, but only the traces can say when."""
    start: float | None = None
    end: float | None = None
    disruption: float | None = None
    day: str | None = None
    launch: Launch | None = None
    endings: dict[str, float] | None = added_later()
    """When each ending other than the event began. Empty says that none came."""
    measured: dict[str, float] | None = added_later()
    """Quantities' means in flat-top before the onset."""
    clock_time: str | None = added_later()
    """The time of day on `day`, if it came with a time zone, as in 22:10:00Z."""

    @property
    def has_outcome(self) -> bool:
        return any(getattr(self, name) is not None for name in OUTCOME_FIELDS)

    def updated(self, newer: Self) -> Self:
        """These facts, with those of `newer` in their place where it has any."""
        outcome = dict.fromkeys(OUTCOME_FIELDS) if newer.has_outcome else {}
        stated = {name: value for name, value in newer if value is not None}
        measured = (self.measured or {}) | (newer.measured or {})
        merged = {"settings": self.settings | newer.settings, "measured": measured or None}
        clock = {"clock_time": newer.clock_time} if newer.day else {}
        return self.model_copy(update=outcome | stated | merged | clock)


NO_FACTS = Facts()


class ShotInfo(Strict):
    """A shot without its traces. Times are seconds on the shot clock.

    `onset` and `stable_until` are of the device's event alone. At most one is set; with neither,
    nothing is known of the event. `ended` gives the outcome when other endings count.
    """

    shot: int
    settings: dict[str, float] = Field(default_factory=dict)
    """As delivered before the onset. Unknown ones are left out; no ECH is a power of 0 alone."""
    onset: float | None = None
    stable_until: float | None = None
    start: float | None = None
    """Start of flat-top, or of the record on a device that has none."""
    end: float | None = None
    """End of flat-top, or of the record."""
    day: str | None = None
    launch: Launch = "unknown"
    scenario: dict[str, float] = Field(default_factory=dict)
    """The level, before the onset, of each signal that has a scenario tolerance."""
    heating_on: float | None = None
    """When the heating first reached its level in flat-top; None if unknown or unheated."""
    heating_lost: float | None = None
    """When the heating fell well below its level, by a trip or by plan, with the shot still on."""
    flags: tuple[str, ...] = ()
    provenance: dict[str, str] = Field(default_factory=dict)
    simulated: bool = False
    stated: Facts = NO_FACTS
    """By the source of the traces."""
    label: Facts = NO_FACTS
    """By the user. It wins over all else, and is kept when the shot is read again."""
    endings: dict[str, float] | None = added_later()
    """When each ending other than the event began. Ask `began`, which also reads older shots."""
    watched_until: float | None = added_later()
    """The time to which those were looked for, if that is past the event's onset."""

    @property
    def measured(self) -> dict[str, float]:
        """The quantities' means that a table or a person gave."""
        return (self.stated.measured or {}) | (self.label.measured or {})

    def began(self, device: Device) -> dict[str, float]:
        """When each ending that was seen began, the event included, earliest first."""
        seen = {} if self.onset is None else {device.event_key: self.onset}
        seen |= self._flagged_endings(device) if self.endings is None else self.endings
        known = [key for key in device.endings if key in seen]
        return {key: seen[key] for key in sorted(known, key=seen.__getitem__)}

    def ended(self, device: Device, counted: Collection[str] | None = None) -> Outcome | None:
        """The outcome if these endings spoil a shot, or else all. None if it is unknown.

        The onset is that of the first of them. The ending is the last, so that a mode which locks
        and disrupts is a disruption from when the mode began.
        """
        began = self.began(device)
        if spoilers := [key for key in began if counted is None or key in counted]:
            return Outcome(began[spoilers[0]], True, spoilers[-1])
        if self.onset is not None:
            return Outcome(self.watched_until or self.onset, False)
        return Outcome.of(None, self.stable_until)

    def _flagged_endings(self, device: Device) -> dict[str, float]:
        """Before shots had endings, their flags told of them."""
        facts, second = self.stated.updated(self.label), device.event.second_mode
        if facts.fault is not None:
            return {}
        keys = dict.fromkeys(("unresolved: disruption", "unresolved: collapse"), DISRUPTION)
        keys |= {second.name: second.ending} if second and second.ending else {}
        told = (re.match(r"(.+?) at (-?[\d.e+-]+) s", flag) for flag in self.flags)
        seen = {keys[match[1]]: float(match[2]) for match in told if match and match[1] in keys}
        if self.onset is not None and facts.disruption is not None:
            seen[DISRUPTION] = facts.disruption
        return seen

    @property
    def outcome(self) -> Literal["event", "stable", "unresolved"]:
        if self.onset is not None:
            return "event"
        return "unresolved" if self.stable_until is None else "stable"

    @property
    def survived(self) -> float | None:
        """The time to which the shot is known to have been free of the event."""
        return self.stable_until if self.onset is None else self.onset

    def is_stable(self, device: Device, horizon: float) -> bool | None:
        """None if that is unknown."""
        outcome = Outcome.of(self.onset, self.stable_until)
        return outcome.is_stable(device, horizon) if outcome else None


@dataclass(frozen=True)
class Shot:
    """A shot on its device's grids, in its device's units.

    Attributes:
        signals: float32, (time,) or (time, rho). A gap is NaN and an absent signal is left out.
        volume: (rho,) enclosed volume in m³, if known.
    """

    info: ShotInfo
    signals: dict[str, np.ndarray] = field(default_factory=dict)
    volume: np.ndarray | None = None

    def with_info(self, **fields: object) -> Self:
        return replace(self, info=self.info.model_copy(update=fields))


def enclosed_volume(device: Device, shot: Shot | None = None) -> np.ndarray:
    """(rho,) in m³: the shot's own V(rho), or else the device's typical volume times rho²."""
    if shot is not None and shot.volume is not None:
        return shot.volume
    return device.volume * device.rho**2
