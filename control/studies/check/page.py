"""The check as one page, for a review committee."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nextshot.control.report import figures
from nextshot.control.report.html import data_uri, render_template
from nextshot.control.report.statistics import Rate
from nextshot.data_pipeline.archive.listing import outcome_text
from nextshot.data_pipeline.archive.shot_plot import draw_label
from nextshot.models.observation import observe
from nextshot.models.slow.similar_shots import usual_span
from nextshot.models.support.design import LATEST

if TYPE_CHECKING:
    from nextshot.control.studies.check.result import Check

SHEET, COLUMNS = 12, 3  # of doubtful labels
BLUE = figures.MARKS[True][0]


def render_page(check: "Check") -> str:
    archive, summary = check.archive, check.summary()
    shown = {doubt.info.shot: doubt for doubt in check.doubts[:SHEET]}
    traced = {shot.info.shot: shot for shot in archive.read(shown) if shot.signals}
    sheet = [traced[number] for number in shown if number in traced]

    def draw_sheet(figure: Figure) -> None:
        for place, shot in enumerate(sheet, 1):
            axes = figure.add_subplot(-(-len(sheet) // COLUMNS), COLUMNS, place)
            draw_label(axes, archive.device, shot)
        figure.supxlabel("time (s)", size=10)

    reliability = summary["forecasts"].get("reliability", [])
    drawings: dict[str, tuple[Callable[[Figure], None], float]] = {
        "controls": (partial(_draw_controls, check), 2.6 * -(-len(check.controls) // COLUMNS)),
        "reliability": (partial(_draw_reliability, reliability), 2.6 * bool(reliability)),
        "sheet": (draw_sheet, 0.4 * bool(sheet) + 1.6 * -(-len(sheet) // COLUMNS)),
    }
    images = {
        name: data_uri("image/svg+xml", figures.to_svg(draw, height, archive.simulated))
        for name, (draw, height) in drawings.items()
        if height
    }
    values: dict[str, Any] = summary | {
        "device": archive.device,
        "check": check,
        "images": images,
        "doubts": [(n, outcome_text(archive.device, d.info), d.why) for n, d in shown.items()],
        "csv": data_uri("text/csv", check.labels()),
    }
    return render_template(__package__, "check.html", **values)


def _draw_controls(check: "Check", figure: Figure) -> None:
    device, rows = check.archive.device, -(-len(check.controls) // COLUMNS)
    observed = (observe(device, info, None, device.endings) for info in check.infos)
    seen = list(filter(None, observed))[-LATEST:]
    horizon = usual_span(device, check.infos, None)[1]
    for place, (name, support) in enumerate(check.controls.items(), 1):
        axes = figure.add_subplot(rows, min(COLUMNS, len(check.controls)), place)
        setting = device.settings[name]
        had_it = {info.shot for info in check.infos if name in info.settings}
        shown = [o for o in seen if o.shot in had_it]
        for stable, (colour, marker, _) in figures.MARKS.items():
            own = [o for o in shown if o.outcome.is_stable(device, horizon) is stable]
            shots, values = [o.shot for o in own], [o.settings[name] for o in own]
            axes.scatter(shots, values, s=16, lw=0, color=colour, marker=marker)
        if support.gap:
            axes.axhspan(*support.gap, color="0.92", zorder=0)
        axes.set(ylim=setting.range, yscale=setting.scale, xlabel="Shot")
        axes.set_ylabel(figures.axis_label(device, name))
        axes.set_title(support.verdict, loc="left", size=10)
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        axes.ticklabel_format(axis="x", useOffset=False, style="plain")


def _draw_reliability(rows: list[dict[str, Any]], figure: Figure) -> None:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="0.5")
    for row in rows:
        rate = Rate("", row["stable"], row["shots"])
        axes.vlines(row["stated"], *rate.interval, color=BLUE)
        axes.plot(row["stated"], rate.share, "o", color=BLUE, clip_on=False)
        place, text = (row["stated"], rate.share), f"{rate.stable} of {rate.shots}"
        axes.annotate(text, place, (7, 0), textcoords="offset points", size=8)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Stated chance", ylabel="Stable, with 95% interval")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
