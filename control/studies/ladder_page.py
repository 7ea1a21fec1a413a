"""A plan as a figure, and as one page for the experiment's proposal."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nextshot.control.report import figures
from nextshot.control.report.html import render_template
from nextshot.control.report.logbook import to_csv
from nextshot.control.studies.ladder import Ladder
from nextshot.control.wording import label

HEIGHT = 2.7  # inches
OUTAGE_MARKS = (("#E69F00", "s"), ("#D55E00", "v"), ("#CC79A7", "D"), ("#555555", "^"))


def ladder_figure(ladder: Ladder) -> Figure:
    with figures.drawing(HEIGHT, ladder.simulated) as figure:
        _draw(ladder, figure)
    return figure


def render_page(ladder: Ladder) -> str:
    svg = figures.svg_uri(ladder_figure(ladder))
    csv = figures.data_uri("text/csv", to_csv(ladder.to_frame().to_dict("records")))
    values = {"ladder": ladder, "svg": svg, "csv": csv}
    return render_template(__package__, "ladder.html", ladder.device, **values)


def _draw(ladder: Ladder, figure: Figure) -> None:
    left, right = figure.subplots(1, 2, sharey=True)
    rungs, places = ladder.rungs, np.arange(len(ladder.rungs))
    names = [ladder.rung_text(rung) for rung in rungs]
    climbing = label(ladder.device, ladder.name) if ladder.name else "Rung"
    left.vlines(places, *np.transpose([rung.p_range for rung in rungs]), color="#bbbbbb")
    blue = figures.MARKS[True][0]
    left.plot(places, [rung.p_stable for rung in rungs], "o-", color=blue, label="as set up")
    for cases, (colour, marker) in zip(
        zip(*(rung.outages for rung in rungs), strict=True), OUTAGE_MARKS, strict=False
    ):
        chances = [case.outlook.p_stable if case.outlook else np.nan for case in cases]
        out = f"{', '.join(cases[0].gyrotrons)} out"
        left.plot(places, chances, marker=marker, ls="--", ms=4, lw=1, color=colour, label=out)
    shown = places[:: -(-len(places) // figures.MOST_TICKS)]
    left.set_xticks(shown, [names[place] for place in shown])
    left.set(xlabel=climbing, ylabel="Chance", ylim=(0, 1.03), xlim=(-0.4, len(rungs) - 0.6))
    left.set_title("First shot stable, with 80% interval", loc="left", size=10)
    left.yaxis.set_major_formatter(PercentFormatter(1))
    if rungs[0].outages:
        left.legend(fontsize=8)
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(rungs)))
    for place, rung in enumerate(rungs):
        name = names[place] if place in shown else None
        counts = range(1, ladder.shots + 1)
        right.plot(counts, rung.at_least[1:], ".-", color=shades[place], label=name)
    right.set_xlabel("k")
    right.set_title(f"At least k stable shots in {ladder.shots}", loc="left", size=10)
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    right.legend(title=climbing, fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
