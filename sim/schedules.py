"""The kinds of trial: how many days each has, and when its machine changes."""

from dataclasses import dataclass

from nextshot.data_pipeline.errors import InputError
from nextshot.sim.plant import Trial

KINDS = {
    "familiar": "A familiar scenario",
    "rare": "A scenario seen once",
    "changed": "A changed machine",
    "overnight": "A change after a good day",
    "midday": "A change at midday",
    "inherited": "A change that the archive's last day shows",
    "consecutive": "Consecutive days of one campaign",
}
DEFAULT_KINDS = ("familiar", "rare", "changed", "overnight")
ARCHIVED_DAY = 20  # shots


@dataclass(frozen=True)
class Schedule:
    """A trial's shots.

    Attributes:
        days: The number of shots on each run day.
        unscored: The first shots, which come before the change.
        archived: Shots that operators fire on the day before, and add to the archive.
    """

    trial: Trial
    days: tuple[int, ...]
    unscored: int = 0
    archived: int = 0

    @property
    def slots(self) -> list[tuple[int, int]]:
        """For each turn, its day and the shots left on that day, itself included."""
        return [(day, left) for day, count in enumerate(self.days) for left in range(count, 0, -1)]


def schedules(kind: str, days: int, shots: int, seed: int) -> list[Schedule]:
    """The trials that give `days` scored days of `shots` shots each."""
    if kind not in KINDS:
        raise InputError(f"There is no kind of day '{kind}'. Choose from {', '.join(KINDS)}.")
    if kind == "consecutive":
        return [Schedule(Trial(kind, 0, seed), (shots,) * days)]
    return [_schedule(kind, index, shots, seed) for index in range(days)]


def _schedule(kind: str, index: int, shots: int, seed: int) -> Schedule:
    morning = shots // 2
    match kind:
        case "changed":
            return Schedule(Trial(kind, index, seed, 0), (shots,))
        case "overnight":
            return Schedule(Trial(kind, index, seed, shots), (shots, shots), unscored=shots)
        case "midday":
            return Schedule(Trial(kind, index, seed, morning), (morning + shots,), unscored=morning)
        case "inherited":
            return Schedule(
                Trial(kind, index, seed, -ARCHIVED_DAY), (shots,), archived=ARCHIVED_DAY
            )
    return Schedule(Trial(kind, index, seed), (shots,))
