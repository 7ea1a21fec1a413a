"""The write-up of a campaign: one HTML page that needs nothing beside it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import resources
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
from matplotlib.figure import Figure

from nextshot.control.log.folder import Folder
from nextshot.control.log.staleness import setup_facts
from nextshot.control.log.state import State
from nextshot.control.report import figures
from nextshot.control.report.logbook import logbook, logbook_csv, to_csv
from nextshot.control.report.statistics import Comparison, Counted, Rate, compare, count_shots
from nextshot.control.wording import chance_text, digits, label, quantity
from nextshot.data_pipeline.device import Device


@dataclass(frozen=True)
class Exhibit:
    """A figure and its data, each as a data: URI."""

    svg: str
    csv: str


def render_report(folder: Folder, state: State) -> str:
    device = folder.device
    counted, entries = count_shots(device, state), logbook(device, state)
    comparisons = compare(
        device, state, counted, lambda then: folder.scenario(then).without(state.settled).history
    )
    rates = [rate for each in comparisons for rate in _rates(each, len(comparisons) > 1)]
    return render_template(
        "nextshot.control.report",
        "report.html",
        device,
        name=folder.path.name,
        state=state,
        facts=setup_facts(device, state.setup),
        counted=counted,
        comparisons=comparisons,
        choices=Counter(shot.choice for shot in counted if shot.record.fired),
        rejected=sum(state.verdict(number) == "rejected" for number in state.answers),
        skill=_skill(counted),
        exhibits=_exhibits(device, state.simulated, rates, counted),
        entries=entries,
        entries_csv=data_uri("text/csv", logbook_csv(entries)),
    )


def render_template(package: str, file: str, device: Device, **values: Any) -> str:
    template = resources.files(package).joinpath(file).read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(chance=chance_text, quantity=quantity, label=partial(label, device))
    environment.globals.update(digits=partial(digits, device))
    return environment.from_string(template).render(device=device, **values)


def _rates(comparison: Comparison, one_of_several: bool) -> list[Rate]:
    own, followed, scenario = comparison.own, comparison.followed, comparison.scenario
    rates = (
        [own, comparison.past] if followed.shots == own.shots else [own, followed, comparison.past]
    )
    reference = "" if scenario.reference is None else f", reference {scenario.reference}"
    under = f"{reference}, to {quantity(scenario.horizon, 's')}" if one_of_several else ""
    return [replace(rate, name=rate.name + under) for rate in rates if rate.shots]


def _exhibits(
    device: Device, simulated: bool, rates: list[Rate], counted: list[Counted]
) -> dict[str, Exhibit]:
    def exhibit(draw: Callable[..., None], rows: figures.Rows, height: float) -> Exhibit:
        drawing: Callable[[Figure], None] = partial(draw, rows=rows)
        table = to_csv([row | {"simulated": simulated} for row in rows])
        svg = figures.to_svg(drawing, height, simulated)
        return Exhibit(data_uri("image/svg+xml", svg), data_uri("text/csv", table))

    exhibits, shots = {}, [_shot_row(device, shot) for shot in counted]
    if rates:
        rows = [
            {"group": r.name, "stable": r.stable, "shots": r.shots, "rate": r.share}
            | dict(zip(("low", "high"), r.interval, strict=True))
            for r in rates
        ]
        exhibits["rates"] = exhibit(figures.draw_rates, rows, 1.0 + 0.4 * len(rows))
    if any(row["p_stable"] is not None for row in shots):
        exhibits["forecasts"] = exhibit(figures.draw_forecasts, shots, 3.4)
    if any(shot.record.settings for shot in counted):
        draw = partial(figures.draw_settings, device=device)
        exhibits["settings"] = exhibit(draw, shots, 1.2 + 1.2 * len(device.settings))
    return exhibits


def _shot_row(device: Device, shot: Counted) -> dict[str, Any]:
    record, (low, high) = shot.record, shot.p_range or (None, None)
    return {
        **record.model_dump(include={"shot", "day", "outcome", "onset", "stable_until", "trip"}),
        "stable": shot.stable,
        "excluded": shot.exclusion,
        "choice": shot.choice,
        "p_stable": record.p_stable,
        "p_low": low,
        "p_high": high,
        **{name: record.settings.get(name) for name in device.settings},
        **{f"planned_{name}": (record.planned or {}).get(name) for name in device.settings},
        "assumed": " ".join(record.assumed),
    }


def _skill(counted: list[Counted]) -> dict[str, float] | None:
    """How the forecasts did, on the shots that count and that ran what was forecast."""
    pairs = [
        (s.record.p_stable, s.stable) for s in counted if s.as_planned and s.stable is not None
    ]
    if not pairs:
        return None
    chances, stable = np.array(pairs, dtype=float).T
    brier = float(np.mean((chances - stable) ** 2))
    return {"shots": len(pairs), "expected": chances.sum(), "stable": stable.sum(), "brier": brier}


def data_uri(kind: str, text: str) -> str:
    return f"data:{kind};charset=utf-8,{quote(text, safe='/:=,;() ')}".replace(" ", "%20")
