"""A replay's figures as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nextshot.sim.runs import Run
from nextshot.sim.schedules import KINDS
from nextshot.sim.scoring import Estimate, gap_closed, grouped, summarize

TITLES = {"history": "History", **KINDS}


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
    """One table for each contest, then each change of the machine, then calibration."""
    summary, made = summarize(runs), []
    for contest, title in titles(runs).items():
        rows = [r for r in summary["results"] if (r["kind"], r["history"], r["kernel"]) == contest]
        made.append(_results(title, rows))
    for kernel, changed in grouped((r for r in runs if r.group and r.best), "kernel").items():
        made.append(by_variant(f"Gap closed (%) for each change of the machine, {kernel}", changed))
    if summary["calibration"]:
        made.append(_calibration(summary["calibration"]))
    return made


def titles(runs: Sequence[Run]) -> dict[tuple[str, int | None, str], str]:
    """Each contest's title, which names its kernel if there are several."""
    made = {}
    for kind, history, kernel in grouped(runs, "contest"):
        parts = [TITLES[kind]]
        if history is not None:
            parts.append(f"from {history} known shots")
        if len(grouped(runs, "kernel")) > 1:
            parts.append(kernel)
        made[kind, history, kernel] = ", ".join(parts)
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


def _results(title: str, rows: Sequence[Mapping[str, Any]]) -> Table:
    kind, first = rows[0]["kind"], rows[0]["optimizer"]
    columns: dict[str, tuple[str, str, float]]
    if kind == "history":
        largest = max(row["cumulative_regret"]["mean"] for row in rows)
        unit, scale = ("ms", 1e3) if 0 < largest < 1 else ("s", 1.0)
        columns = {
            "stable_rate": ("stable (%)", ".0f", 100),
            "cumulative_regret": (f"cumulative regret ({unit})", ".1f", scale),
            "lead": (f"regret beyond {first} ({unit})", ".1f", scale),
            "expected_regret": ("expected regret (shots)", ".2f", 1),
            "expected_lead": (f"beyond {first} (shots)", ".2f", 1),
        }
        note = "Regret is the longest survival on offer less that of the shot chosen."
        if "expected_regret" in rows[0]:
            note += " Expected regret is the same in the plant's true chances."
    else:
        columns = {
            "gap_closed": ("gap closed (%)", ".0f", 100),
            "stable_rate": ("stable (%)", ".0f", 100),
            "cumulative_regret": ("regret (stable shots a day)", ".2f", 1),
            "lead": (f"behind {first} (points of gap)", ".0f", 100),
        }
        note = "Gap closed is 0% for the operators' habits and 100% for the true best settings."
        if "gap_closed" not in rows[0]:
            note = "The plant tells no true chances, so regret counts the shots that were spoiled."
    columns = {key: how for key, how in columns.items() if any(key in row for row in rows)}
    body = [
        [row["optimizer"], str(row["runs"])]
        + [worded(Estimate(**row[k]), *how[1:]) if k in row else "-" for k, how in columns.items()]
        for row in rows
    ]
    header = ["optimizer", "seeds" if kind == "history" else "days"]
    return Table(title, header + [how[0] for how in columns.values()], body, note)


def _calibration(checks: Mapping[str, Mapping[str, Any]]) -> Table:
    scores = {
        "ece": "calibration error",
        "brier": "Brier score",
        "base_rate_brier": "base rate's Brier score",
    }
    truths = {
        "error": "from the true chance (points)",
        "bias": "bias (points)",
        "coverage": "truth in 80% interval (%)",
    }
    truths = {key: name for key, name in truths.items() if any(key in c for c in checks.values())}
    rows = [
        [name, str(check["forecasts"])]
        + [worded(Estimate(**check[key])) if key in check else "-" for key in truths]
        + [f"{check[key]:.3f}" for key in scores]
        for name, check in checks.items()
    ]
    return Table(
        "Calibration of the stated chance of a stable shot",
        ["optimizer", "forecasts", *truths.values(), *scores.values()],
        rows,
        "The calibration error is against outcomes, over ten bins. Lower scores are better.",
    )
