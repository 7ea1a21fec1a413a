"""The record of a replay."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextshot.data_pipeline.schema import Strict, added_later

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Turn(Strict):
    """One shot that an optimizer chose.

    Attributes:
        survived: The onset, or the time to which the shot was stable, in s.
        regret: In history, the longest survival on offer less this shot's, in s. On a
            simulated day, the best chance of a stable shot less `score`; or, if the plant doesn't
            tell those, 1 for a shot that wasn't stable.
        forecast: The optimizer's chance of a stable shot, stated before it saw the outcome.
        p_range: The 80% interval of `forecast`.
        score: The true chance of a stable shot, where a plant tells it.
        expected_regret: In history, the highest true chance on offer less `score`.
        reported_change: Its proposal said that the machine has changed.
    """

    shot: int
    settings: dict[str, float]
    survived: float | None
    stable: bool
    regret: float
    forecast: float | None = None
    p_range: tuple[float, float] | None = None
    score: float | None = None
    expected_regret: float | None = None
    reported_change: bool | None = added_later()


class Run(Strict):
    """One optimizer through one seed of history, or through one virtual day.

    Attributes:
        kind: "history", or the kind of day.
        index: The seed or the day; runs of the same kind and index are paired.
        variant: The day's scenario, or the change of its machine.
        group: The kind of that change, as in `Experiment`.
        history: In history, how many similar shots the GPs started from, if not all.
        kernel: The GPs' kernel.
        archive: Names the archive, where runs on several are scored together.
        habit, best: The day's true chance of a stable shot for operators' habits, and at best.
    """

    optimizer: str
    kind: str
    index: int
    turns: tuple[Turn, ...]
    variant: str | None = None
    group: str | None = None
    history: int | None = None
    kernel: str = "matern52"
    archive: str | None = None
    habit: float | None = None
    best: float | None = None

    @property
    def contest(self) -> tuple[str, int | None, str]:
        """Optimizers are compared among the runs that share this."""
        return self.kind, self.history, self.kernel


@dataclass(frozen=True, repr=False)
class Replay:
    """All runs of a replay.

    Attributes:
        about: JSON-able facts: the device, whether it is simulated, the pool or the days.
        description: The same in words.
    """

    runs: list[Run]
    about: dict[str, Any]
    description: str

    def __repr__(self) -> str:
        optimizers = ", ".join(dict.fromkeys(run.optimizer for run in self.runs))
        return f"<Replay of {optimizers}: {self.description}>"

    def to_frame(self) -> "pd.DataFrame":
        """A row for each shot of each run."""
        import pandas as pd

        return pd.DataFrame(
            run.model_dump(exclude={"turns"})
            | {"turn": number, **turn.settings, **turn.model_dump(exclude={"settings", "p_range"})}
            | dict(zip(("p_low", "p_high"), turn.p_range or (None, None), strict=True))
            | {"simulated": self.about["simulated"]}
            for run in self.runs
            for number, turn in enumerate(run.turns, 1)
        )

    def summary(self) -> dict[str, Any]:
        """Its figures with their intervals, as plain JSON values."""
        from nextshot.sim.report import summary

        return summary(self)

    def plot(self) -> "Figure":
        from nextshot.sim.report import plot

        return plot(self)

    def save(self, folder: str | Path) -> dict[str, Path]:
        """Write its report, figures and data into a folder."""
        from nextshot.sim.report import write_report

        return write_report(self, Path(folder))
