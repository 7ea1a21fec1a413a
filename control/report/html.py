"""The write-up of a campaign: one HTML page that needs nothing beside it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from nextshot.control.log.folder import Folder
from nextshot.control.log.staleness import setup_facts
from nextshot.control.log.state import State
from nextshot.control.report import figures, statistics
from nextshot.control.report.figures import Rows, data_uri
from nextshot.control.report.frames import shot_row
from nextshot.control.report.logbook import logbook, logbook_csv, to_csv
from nextshot.control.report.statistics import Comparison, Counted, Rate, count_shots, headline
from nextshot.control.wording import chance_text, digits, label, quantity
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError

MOST_GROUPS = 60  # in the figure; the table has them all


def render_report(
    folder: Folder, state: State, chances: xr.DataArray | None = None, inferred: Sequence[str] = ()
) -> str:
    """`chances` is a stability map, and `inferred` what seems by now to have changed."""
    device = folder.device
    counted, entries = count_shots(device, state), logbook(device, state)
    matched = folder.archive.device  # a context that the optimizer chose is matched all the same
    comparisons = statistics.compare(
        matched, state, counted, lambda then: folder.scenario(then).without(state.settled).history
    )
    rates = [rate for each in comparisons for rate in _rates(each, len(comparisons) > 1)]
    groups = statistics.groups(matched, counted)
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
        controls=statistics.against_controls(matched, counted),
        matched=matched.context,
        goal=statistics.goal_result(folder, state, headline(counted)),
        proposed=any(shot.proposed for shot in headline(counted)),
        own_choice=Rate.of("", (s.stable for s in counted if s.role == statistics.OWN_CHOICE)),
        inferences=statistics.inferences(state),
        inferred=inferred,
        held=chances.attrs["held"] if chances is not None else "",
        exhibits=_exhibits(device, state.simulated, rates, counted, groups, chances),
        entries=entries,
        entries_csv=data_uri("text/csv", logbook_csv(entries)),
    )


def settings_figure(device: Device, state: State) -> Figure:
    if not (rows := [shot_row(device, shot) for shot in count_shots(device, state)]):
        raise InputError("There is no shot to plot yet. Record one first.")
    with figures.drawing(1.2 + 1.2 * len(device.settings), state.simulated) as figure:
        figures.draw_settings(figure, rows, device)
    return figure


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
) -> dict[str, dict[str, str]]:
    """Each figure's "svg" and its "csv", as data: URIs."""

    def exhibit(draw: Callable[..., None], height: float, rows: Rows, *more: Any) -> dict[str, str]:
        with figures.drawing(height, simulated) as figure:
            draw(figure, rows, *more)
        table = to_csv([row | {"simulated": simulated} for row in rows])
        return {"svg": figures.svg_uri(figure), "csv": data_uri("text/csv", table)}

    exhibits, shots = {}, [shot_row(device, shot) for shot in counted]
    grouped = [replace(r, name=f"{title}: {r.name}") for title in groups for r in groups[title]]
    for key, each in {"rates": rates, "groups": grouped[:MOST_GROUPS]}.items():
        if rows := [_rate_row(rate) for rate in each]:
            exhibits[key] = exhibit(figures.draw_rates, 1.0 + 0.3 * len(rows), rows)
    if chances is not None:
        rows = chances.to_dataframe("p_stable").reset_index().to_dict("records")
        exhibits["map"] = exhibit(figures.draw_map, 4.2, rows, device, shots)
    if any(row["p_stable"] is not None for row in shots):
        exhibits["forecasts"] = exhibit(figures.draw_forecasts, 3.4, shots)
    if any(shot.record.settings for shot in counted):
        height = 1.2 + 1.2 * len(device.settings)
        exhibits["settings"] = exhibit(figures.draw_settings, height, shots, device)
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
