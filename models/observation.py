"""What a shot, or a person, tells the slow model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.outcome import SAME_TIME_STEPS, Outcome
from nextshot.data_pipeline.schema import Span, Strict
from nextshot.data_pipeline.shot import Shot, ShotInfo

Knots = tuple[tuple[float, Mapping[str, float]], ...]
"""Controls that move: (time in s, controls) in time order, joined by straight lines."""


@dataclass(frozen=True)
class Observation:
    """A shot's delivered settings and its outcome.

    Attributes:
        settings: Every context and control; for moving controls, their mean over time.
        time: The onset if `event`, else the time to which the shot was stable, in s.
        day: The run day, if known.
        reference: The reference shot in force when it was fired, if not the present one.
        off_scenario: It departed from its reference, so its outcome says less about the controls.
        traces: The shot's signals, if they were recorded and it is one of the latest.
        heating_window: When its heating came on and went off, in s; by default as the scenario's.
        measured: Quantities' means in flat-top before the onset, as they were typed.
        ending: Which of the device's endings the event was, if that is known.
        observational: Operators chose its settings, for reasons that no signal may record.
    """

    shot: int
    settings: Mapping[str, float]
    time: float
    event: bool
    day: str | None = None
    reference: int | None = None
    off_scenario: bool = False
    knots: Knots = ()
    traces: Shot | None = field(default=None, compare=False, repr=False)
    heating_window: Span | None = None
    measured: Mapping[str, float] = field(default_factory=dict)
    ending: str | None = None
    observational: bool = False

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.time, self.event, self.ending)


class Told(Strict):
    """What a person knows of the machine, from the shot `since` on.

    Attributes:
        setting, offset: This control acts as if it were so much higher than set. If that is
            `about` "q2", the plasma has moved, which says nothing of what is delivered.
        radius: That of the q=2 surface, in rho, from which the offset of the aim follows.
    """

    about: Literal["change", "unchanged", "offset", "q2"]
    since: int
    setting: str | None = None
    offset: float = 0.0
    radius: float | None = None


def complete_settings(device: Device, settings: Mapping[str, float]) -> dict[str, float] | None:
    """Every setting in the device's order, or None if one that matters is unknown.

    With no heating power, its aim and timing don't matter, and mid-range stands in for them.
    """
    known = dict(settings)
    if (heating := device.heating) and known.get(heating.power) == 0:
        for name in (heating.center, heating.width, *heating.timing):
            known.setdefault(name, sum(device.settings[name].range) / 2)
    if not known.keys() >= device.settings.keys():
        return None
    return {name: known[name] for name in device.settings}


def observe(
    device: Device,
    info: ShotInfo,
    heating_window: Span | None = None,
    endings: Collection[str] = (),
) -> Observation | None:
    """What a shot teaches, or None if its settings or its outcome are unknown.

    Archived, recorded and simulated shots all come through here. A shot counts under its delivered
    settings and its own heating window, and only up to a trip of its heating. `endings` are
    those that spoil it; by default the device's event alone.
    """
    settings = complete_settings(device, info.settings)
    outcome = info.ended(device, endings or [device.event_key])
    if settings is None or outcome is None:
        return None
    trip = trip_time(device, info, heating_window)
    outcome, own = outcome.censored_at(trip), shown_window(device, info, trip)
    return Observation(
        info.shot,
        settings,
        outcome.time,
        outcome.event,
        info.day,
        heating_window=own,
        ending=outcome.ending,
    )


def shown_window(device: Device, info: ShotInfo, tripped: object) -> Span | None:
    """When its traces show the heating on. A trip, even a false one, doesn't end it."""
    if info.heating_on is None:
        return None
    return info.heating_on, (not tripped and info.heating_lost) or device.time.end


def trip_time(device: Device, info: ShotInfo, heating_window: Span | None) -> float | None:
    """When the heating fell, unless that was at the end of its window."""
    if info.heating_lost is None or heating_window is None:
        return info.heating_lost
    early = info.heating_lost < heating_window[1] - 2 * SAME_TIME_STEPS * device.time.step
    return info.heating_lost if early else None


def departures(device: Device, reference: ShotInfo | None, info: ShotInfo) -> list[str]:
    """A sentence for each way in which a shot left its reference's scenario."""
    if reference is None:
        return []
    found = [
        f"{name} was {info.scenario[name]:.3g} {device.signals[name].unit}, against "
        f"{reference.scenario[name]:.3g} in the reference shot."
        for name, distance in scenario_distances(device, reference, info).items()
        if distance > 1
    ]
    if "unknown" not in (reference.launch, info.launch) and reference.launch != info.launch:
        found.append(
            f"The launch was {info.launch}, against {reference.launch} in the reference shot."
        )
    return found


def scenario_distances(device: Device, one: ShotInfo, other: ShotInfo) -> dict[str, float]:
    """In tolerances, for each scenario signal that both shots have and that no setting drives."""
    driven = device.driven_signals
    return {
        name: abs(abs(one.scenario[name]) - abs(other.scenario[name])) / signal.scenario_tolerance
        for name, signal in device.signals.items()
        if signal.scenario_tolerance and name in one.scenario and name in other.scenario
        if name not in driven
    }
