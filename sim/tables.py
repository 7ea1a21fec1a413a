"""A replay's figures as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nextshot.sim.runs import Run
from nextshot.sim.scoring import Estimate, gap_closed, grouped, summarize

TITLES = {
    "history": "History",
    "familiar": "A familiar scenario",
    "rare": "A scenario seen once",
    "changed": "A changed machine",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def markdown(self) -> str:
        rows = (self.header, ["-"] * len(self.header), *self.rows)
        return "\n".join([f"### {self.title}\n", *(f"| {' | '.join(row)} |" for row in rows)])


def tables(runs: Sequence[Run]) -> list[Table]:
    """One table for each kind of run, then each change of the machine, then calibration."""
    summary = summarize(runs)
    kinds = grouped(runs, "kind")
    made = [_results([row for row in summary["results"] if row["kind"] == kind]) for kind in kinds]
    if "changed" in kinds:
        made.append(by_variant("Gap closed (%) for each change of the machine", kinds["changed"]))
    if summary["calibration"]:
        made.append(_calibration(summary["calibration"]))
    return made


def worded(estimate: Estimate, style: str = ".0f", scale: float = 100) -> str:
    """An estimate with its interval in brackets; by default, a share in per cent."""
    mean, low, high = (None if v is None else format(scale * v, "z" + style) for v in estimate)
    return f"{mean}" if low is None else f"{mean} ({low} to {high})"


def by_variant(title: str, runs: Sequence[Run]) -> Table:
    """Gap closed by each optimizer, for each change or scenario among the days."""
    variants = list(grouped(runs, "variant"))
    rows = []
    for name, own in grouped(runs, "optimizer").items():
        days = grouped(own, "variant")
        rows.append([name, *(worded(gap_closed(days[v])) if v in days else "-" for v in variants)])
    return Table(title, ["optimizer", *variants], rows)


def _results(rows: Sequence[Mapping[str, Any]]) -> Table:
    kind, first = rows[0]["kind"], rows[0]["optimizer"]
    columns: dict[str, tuple[str, str, float]]
    if kind == "history":
        largest = max(row["cumulative_regret"]["mean"] for row in rows)
        unit, scale = ("ms", 1e3) if 0 < largest < 1 else ("s", 1.0)
        columns = {
            "stable_rate": ("stable (%)", ".0f", 100),
            "cumulative_regret": (f"cumulative regret ({unit})", ".1f", scale),
            "lead": (f"regret beyond {first} ({unit})", ".1f", scale),
        }
        note = "Regret is the longest survival on offer less that of the shot chosen."
    else:
        columns = {
            "gap_closed": ("gap closed (%)", ".0f", 100),
            "stable_rate": ("stable (%)", ".0f", 100),
            "cumulative_regret": ("regret (stable shots a day)", ".2f", 1),
            "lead": (f"behind {first} (points of gap)", ".0f", 100),
        }
        note = "Gap closed is 0% for the operators' habits and 100% for the true best settings."
    body = [
        [row["optimizer"], str(row["runs"])]
        + [worded(Estimate(**row[k]), *how[1:]) if k in row else "-" for k, how in columns.items()]
        for row in rows
    ]
    header = ["optimizer", "seeds" if kind == "history" else "days"]
    return Table(TITLES[kind], header + [how[0] for how in columns.values()], body, note)


def _calibration(checks: Mapping[str, Mapping[str, Any]]) -> Table:
    return Table(
        "Calibration of the stated chance of a stable shot",
        ["optimizer", "forecasts", "calibration error", "Brier score", "base rate's Brier score"],
        [
            [
                name,
                str(c["forecasts"]),
                *(f"{c[k]:.3f}" for k in ("ece", "brier", "base_rate_brier")),
            ]
            for name, c in checks.items()
        ],
        "Lower is better. The error is the expected calibration error over ten bins.",
    )
