"""How a shot ended, and the one rule for whether that counts as stable."""

from dataclasses import dataclass

from nextshot.data_pipeline.device import Device

SAME_TIME_STEPS = 3
"""Times this many steps apart count as the same, since a record ends a sample or two early."""


@dataclass(frozen=True)
class Outcome:
    """A right-censored time to the event.

    Attributes:
        time: In s, the onset if `event`, or else the time to which the shot was free of it.
        ending: Which ending it was, where that is known: of several, the last to begin.
    """

    time: float
    event: bool
    ending: str | None = None

    @classmethod
    def of(cls, onset: float | None, stable_until: float | None) -> "Outcome | None":
        """From the two times that files and people give; None if neither is known."""
        if onset is not None:
            return cls(onset, True)
        return None if stable_until is None else cls(stable_until, False)

    def censored_at(self, trip: float | None) -> "Outcome":
        """What is known of the settings that held only until `trip`."""
        return self if trip is None or trip >= self.time else Outcome(trip, False)

    def is_stable(self, device: Device, horizon: float) -> bool | None:
        """Whether no event came before the horizon; None if the shot ended too early to tell."""
        if self.event:
            return self.time >= horizon
        return True if self.time >= horizon - SAME_TIME_STEPS * device.time.step - 1e-9 else None
