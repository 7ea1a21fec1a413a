"""The write-up of a campaign: one HTML page that needs nothing beside it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import resources
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from nextshot.control.log.folder import Folder
from nextshot.control.log.staleness import setup_facts
from nextshot.control.log.state import State
from nextshot.control.report import breakdown, figures
from nextshot.control.report.frames import shot_row
from nextshot.control.report.logbook import logbook, logbook_csv, to_csv
from nextshot.control.report.statistics import (
    OWN_CHOICE,
    Comparison,
    Counted,
    Rate,
    compare,
    count_shots,
    headline,
)
from nextshot.control.wording import chance_text, digits, label, quantity
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError

MOST_GROUPS = 60  # in the figure; the table has them all


@dataclass(frozen=True)
class Exhibit:
    """A figure and its data, each as a data: URI."""

    svg: str
    csv: str


def render_report(
    folder: Folder, state: State, chances: xr.DataArray | None = None, inferred: Sequence[str] = ()
) -> str:
    """`chances` is a stability map, and `inferred` what seems by now to have changed."""
    device = folder.device
    counted, entries = count_shots(device, state), logbook(device, state)
    matched = folder.archive.device  # a context that the optimizer chose is matched all the same
    comparisons = compare(
        matched, state, counted, lambda then: folder.scenario(then).without(state.settled).history
    )
    rates = [rate for each in comparisons for rate in _rates(each, len(comparisons) > 1)]
    groups = breakdown.groups(matched, counted)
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
        endings=Counter(key for record in state.shots for key in record.began(device)),
        rejected=sum(state.verdict(number) == "rejected" for number in state.proposals),
        skill=_skill(counted),
        groups=groups,
        controls=breakdown.against_controls(matched, counted),
        matched=matched.context,
        goal=breakdown.goal_result(folder, state, headline(counted)),
        proposed=any(shot.proposed for shot in headline(counted)),
        own_choice=Rate.of("", (shot.stable for shot in counted if shot.role == OWN_CHOICE)),
        inferences=breakdown.inferences(state),
        inferred=inferred,
        held=chances.attrs["held"] if chances is not None else "",
        exhibits=_exhibits(device, state.simulated, rates, counted, groups, chances),
        entries=entries,
        entries_csv=data_uri("text/csv", logbook_csv(entries)),
    )


def settings_figure(device: Device, state: State) -> Figure:
    if not (rows := [shot_row(device, shot) for shot in count_shots(device, state)]):
        raise InputError("There is no shot to plot yet. Record one first.")
    draw = partial(figures.draw_settings, rows=rows, device=device)
    return figures.to_figure(draw, 1.2 + 1.2 * len(device.settings), state.simulated)


def render_template(package: str, file: str, device: Device, **values: Any) -> str:
    """A template may extend this package's page.html."""
    template = resources.files(package).joinpath(file).read_text("utf-8")
    loader = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(chance=chance_text, quantity=quantity, label=partial(label, device))
    environment.globals.update(digits=partial(digits, device))
    return environment.from_string(template).render(device=device, **values)


def _rates(comparison: Comparison, one_of_several: bool) -> list[Rate]:
    rates, scenario = (comparison.own, comparison.past), comparison.scenario
    reference = "" if scenario.reference is None else f", reference {scenario.reference}"
    under = f"{reference}, to {quantity(scenario.horizon, 's')}" if one_of_several else ""
    return [replace(rate, name=rate.name + under) for rate in rates if rate.shots]


def _exhibits(
    device: Device,
    simulated: bool,
    rates: list[Rate],
    counted: list[Counted],
    groups: dict[str, list[Rate]],
    chances: xr.DataArray | None,
) -> dict[str, Exhibit]:
    def exhibit(draw: Callable[..., None], rows: figures.Rows, height: float) -> Exhibit:
        drawing: Callable[[Figure], None] = partial(draw, rows=rows)
        table = to_csv([row | {"simulated": simulated} for row in rows])
        svg = figures.to_svg(drawing, height, simulated)
        return Exhibit(data_uri("image/svg+xml", svg), data_uri("text/csv", table))

    exhibits, shots = {}, [shot_row(device, shot) for shot in counted]
    grouped = [replace(r, name=f"{title}: {r.name}") for title in groups for r in groups[title]]
    for key, each in {"rates": rates, "groups": grouped[:MOST_GROUPS]}.items():
        if rows := [_rate_row(rate) for rate in each]:
            exhibits[key] = exhibit(figures.draw_rates, rows, 1.0 + 0.3 * len(rows))
    if chances is not None:
        rows = chances.to_dataframe("p_stable").reset_index().to_dict("records")
        draw = partial(figures.draw_map, device=device, shots=shots)
        exhibits["map"] = exhibit(draw, rows, 4.2)
    if any(row["p_stable"] is not None for row in shots):
        exhibits["forecasts"] = exhibit(figures.draw_forecasts, shots, 3.4)
    if any(shot.record.settings for shot in counted):
        draw = partial(figures.draw_settings, device=device)
        exhibits["settings"] = exhibit(draw, shots, 1.2 + 1.2 * len(device.settings))
    return exhibits


def _rate_row(rate: Rate) -> dict[str, Any]:
    row = {"group": rate.name, "stable": rate.stable, "shots": rate.shots, "rate": rate.share}
    return row | dict(zip(("low", "high"), rate.interval, strict=True))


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
