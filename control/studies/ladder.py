"""An experiment's plan: a ladder of one setting, and what to expect of a day on each rung."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from nextshot.control import checks
from nextshot.control.wording import amount, chance_text, digits, heading, label, quantity
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, Parameter

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_VALUES = 25

Series = str | Mapping[str, Sequence[float]]
"""Values of one setting: "beta_n=2.8:3.4:0.2", "beta_n=2.8,3.1" or {"beta_n": [2.8, 3.1]}."""
Table = tuple[str, list[str], list[list[str]]]
"""A title, a header and rows."""


@dataclass(frozen=True)
class RehearsedDay:
    """A day that starts with the shot `settings`.

    Attributes:
        p_stable, p_range: That shot's chance of staying stable, and the 80% interval of it.
        at_least: The chance of at least 0, 1, 2, ... stable shots in the day.
    """

    settings: dict[str, float]
    p_stable: float
    p_range: tuple[float, float]
    at_least: tuple[float, ...]

    @property
    def expected_stable(self) -> float:
        return sum(self.at_least[1:])


@dataclass(frozen=True)
class Outage:
    """The day with some gyrotrons out, or else why it can't be run."""

    gyrotrons: tuple[str, ...]
    outlook: RehearsedDay | None
    refusal: str | None = None


@dataclass(frozen=True)
class Fallback:
    """What to run next if a rung's first shot has the event, at its typical time `onset` in s."""

    onset: float
    settings: dict[str, float]
    p_stable: float


@dataclass(frozen=True)
class Rung(RehearsedDay):
    outages: tuple[Outage, ...]
    if_it_tears: Fallback
    warnings: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Ladder:
    """Each rung is a day of its own, of `shots` shots, from what is known now.

    Attributes:
        name: The setting that climbs; None on a device that has no context.
        facts: The campaign's setup, in words.
    """

    device: Device
    campaign: str
    name: str | None
    shots: int
    rungs: list[Rung]
    facts: dict[str, str]
    simulated: bool

    def __repr__(self) -> str:
        chances = ", ".join(f"{self.rung_text(r)}: {chance_text(r.p_stable)}" for r in self.rungs)
        return f"<Ladder of {self.name}{' (simulated)' * self.simulated}: {chances}>"

    def rung_text(self, rung: Rung) -> str:
        return amount(self.device, self.name, rung.settings[self.name]) if self.name else "all"

    @property
    def warnings(self) -> list[str]:
        """Each once, with the rungs that it is about unless that is all of them."""
        about: dict[str, list[str]] = {}
        for rung in self.rungs:
            for warning in rung.warnings:
                about.setdefault(warning, []).append(self.rung_text(rung))
        return [
            text if len(rungs) == len(self.rungs) else f"At {', '.join(rungs)}: {text}"
            for text, rungs in about.items()
        ]

    def summary(self) -> dict[str, Any]:
        """The plan as plain JSON values."""
        rungs = [asdict(rung) | {"expected_stable": rung.expected_stable} for rung in self.rungs]
        return {"name": self.name, "shots": self.shots, "simulated": self.simulated, "rungs": rungs}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each rung, and one more for each of its outages that can be run."""
        import pandas as pd

        return pd.DataFrame(
            {"gyrotrons_out": " ".join(out), **day.settings, "p_stable": day.p_stable}
            | dict(zip(("p_low", "p_high"), day.p_range, strict=True))
            | {f"at_least_{k}": chance for k, chance in enumerate(day.at_least) if k}
            | {"expected_stable": day.expected_stable, "simulated": self.simulated}
            for rung in self.rungs
            for out, day in [((), rung), *((o.gyrotrons, o.outlook) for o in rung.outages)]
            if day is not None
        )

    def plot(self) -> "Figure":
        from nextshot.control.studies.ladder_page import ladder_figure

        return ladder_figure(self)

    def page(self) -> str:
        """One self-contained HTML page, for the experiment's proposal."""
        from nextshot.control.studies.ladder_page import render_page

        return render_page(self)

    def tables(self) -> list[Table]:
        """The plan as text, for the terminal, the page and the dashboard alike."""
        device, name = self.device, self.name
        head = [label(device, name) if name else "Rung"]
        others = [other for other in device.settings if other != name]
        columns = [heading(device, other) for other in others]
        counts = sorted({1, *(math.ceil(self.shots * share) for share in (0.25, 0.5, 0.75))})
        day = ["First shot's chance", *(f"≥{k} of {self.shots}" for k in counts), "Expected"]

        def values(settings: Mapping[str, float]) -> list[str]:
            return [digits(device, other, settings[other]) for other in others]

        def chances(outlook: RehearsedDay) -> list[str]:
            low, high = outlook.p_range
            first = f"{chance_text(outlook.p_stable)} ({100 * low:.0f} to {high:.0%})"
            at_least = [chance_text(outlook.at_least[k]) for k in counts]
            return [*values(outlook.settings), first, *at_least, f"{outlook.expected_stable:.1f}"]

        rungs, outages, tears = [], [], []
        for rung in self.rungs:
            at, then = self.rung_text(rung), rung.if_it_tears
            rungs.append([at, *chances(rung)])
            after = [quantity(then.onset, "s", 2), *values(then.settings)]
            tears.append([at, *after, chance_text(then.p_stable)])
            for outage in rung.outages:
                impossible = [*["–"] * len(others), "can't be run", *["–"] * (len(day) - 1)]
                cells = chances(outage.outlook) if outage.outlook else impossible
                outages.append([at, ", ".join(outage.gyrotrons), *cells])
        tables = [
            ("Stable shots on each rung", [*head, *columns, *day], rungs),
            ("With gyrotrons out", [*head, "Out", *columns, *day], outages),
            (
                f"What to run next if the first shot has a {device.event.name}",
                [*head, "Onset at", *columns, "Chance"],
                tears,
            ),
        ]
        return [table for table in tables if table[2]]


def read_series(device: Device, argument: str, series: Series) -> tuple[str, list[float]]:
    """A setting's name and its checked values, in the order given."""
    if isinstance(series, str):
        series = _parse(argument, series)
    if not isinstance(series, Mapping) or len(series) != 1:
        raise InputError(Parameter(argument), " takes one setting, as in beta_n=2.8:3.4:0.2.")
    ((name, values),) = series.items()
    if not hasattr(values, "__len__") or not 0 < len(values) <= MOST_VALUES:
        raise InputError(Parameter(argument), f" takes a list of 1 to {MOST_VALUES} values.")
    return name, [checks.setting(device, name, value, checks.ASKED_MARGIN) for value in values]


def _parse(argument: str, text: str) -> dict[str, list[float]]:
    name, _, numbers = (part.strip() for part in text.partition("="))
    try:
        if ":" not in numbers:
            return {name: [float(number) for number in numbers.split(",")]}
        first, last, step = map(float, numbers.split(":"))
        step = math.copysign(step, last - first)
        count = math.floor((last - first) / step + 1e-9) + 1
    except (ValueError, ArithmeticError):
        raise InputError(
            "Can't read ",
            Parameter(argument),
            f", {text!r:.60}. Write NAME=FIRST:LAST:STEP, as in beta_n=2.8:3.4:0.2, or list the "
            "values, as in beta_n=2.8,3.1.",
        ) from None
    return {name: [float(f"{first + k * step:.12g}") for k in range(min(count, MOST_VALUES + 1))]}
