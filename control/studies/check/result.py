"""The check of an archive: as data, in words, and as one page for a review committee."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nextshot.control import checks
from nextshot.control.report import figures
from nextshot.control.report.html import render_template
from nextshot.control.report.logbook import to_csv
from nextshot.control.report.statistics import Rate
from nextshot.control.studies.check.doubts import Doubt, doubtful_labels
from nextshot.control.studies.check.walk import FEWEST_KNOWN, RIVALS, Walk, walk_forward
from nextshot.control.wording import heading
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.listing import outcome_text
from nextshot.data_pipeline.archive.shot_plot import draw_label
from nextshot.data_pipeline.errors import Command, InputError
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.fast.model import Model
from nextshot.models.observation import observe
from nextshot.models.slow.scenario.building import require_same_device
from nextshot.models.slow.similar_shots import similar_shots, usual_span
from nextshot.models.support.design import LATEST
from nextshot.models.support.verdicts import Support, judge_controls

BACKTEST = (
    "A backtest can't show that the advice would have worked: nobody ran it. It forecasts only "
    "what operators chose, so it shares whatever confounds the archive."
)
SHEET, COLUMNS = 12, 3  # of doubtful labels
BLUE = figures.MARKS[True][0]


@dataclass(frozen=True, repr=False)
class Check:
    """`infos` are the shots that were judged: the reference's scenario, or else all."""

    archive: Archive
    reference: int | None
    has_model: bool
    infos: list[ShotInfo]
    controls: dict[str, Support]
    walk: Walk | None
    doubts: list[Doubt]

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{name} {own.verdict}" for name, own in self.controls.items())
        return f"<Check of {len(self.infos)} shots: {verdicts}>"

    def summary(self) -> dict[str, Any]:
        """All of it, ready for JSON."""
        walk = self.walk or Walk()
        return {
            "device": self.archive.device.name,
            "simulated": self.archive.simulated,
            "shots": len(self.infos),
            "reference": self.reference,
            "controls": {name: asdict(support) for name, support in self.controls.items()},
            "forecasts": walk.scores() | {"fits": walk.fits, "days": walk.days},
            "doubtful_labels": self._doubt_rows(),
        }

    def sentences(self) -> list[str]:
        """What the walk forward found."""
        if self.walk is None:
            return ["The walk forward was left out."]
        if not (scores := self.walk.scores())["shots"]:
            return [
                f"There is no walk forward. It needs {FEWEST_KNOWN} shots of one scenario with "
                "settings and an outcome, and then another day of them."
            ]
        said = [
            f"{'The model and the GP' if self.has_model else 'The GP alone'} forecast "
            f"{scores['shots']} shots, each from earlier ones. {scores['expected']:.0f} stable "
            f"shots were expected, and there were {scores['stable']}."
        ]
        for rival in RIVALS:
            judged = "from too few days to judge"
            if intervals := scores["skill_intervals"]:
                low, high = intervals[rival]
                word = "better" if low > 0 else "worse" if high < 0 else "no clear difference"
                judged = f"95% interval {low:+.0%} to {high:+.0%}: {word}"
            skill = scores["skill"][rival]
            said.append(f"Skill against the {rival.replace('_', ' ')}: {skill:+.0%} ({judged}).")
        alarms = (
            f"It said that the machine seemed to have changed on {scores['alarm_days']} of "
            f"{len(self.walk.days)} days. Each that the logbook doesn't bear out is a false alarm."
        )
        return [*said, alarms, BACKTEST]

    def labels(self) -> str:
        """The doubtful labels as they stand, as a CSV table to correct and give to `ingest`."""
        return to_csv(self._doubt_rows()) if self.doubts else "shot,onset,stable_until\n"

    def page(self) -> str:
        """One HTML page that needs nothing beside it."""
        return _page(self)

    def _doubt_rows(self) -> list[dict[str, Any]]:
        device = self.archive.device
        return [
            doubt.info.model_dump(include={"shot", "onset", "stable_until"})
            | {f"{key}_onset": doubt.info.began(device).get(key) for key in device.other_endings}
            | {"doubt": doubt.why}
            for doubt in self.doubts
        ]


def check(
    archive: Archive | str | Path,
    model: Model | str | Path | None = None,
    reference: int | None = None,
    *,
    walk: bool = True,
    seed: int = 0,
    workers: Workers = LOCAL,
    progress: Progress = silent,
) -> Check:
    """Judge each control, walk forward through the shots, and list the labels most in doubt.

    Args:
        model: It is trained again on earlier shots wherever it has seen later ones. Without one,
            the GP alone forecasts.
        reference: Judge only this shot's scenario.
        walk: False leaves out the walk forward, which takes nearly all of the time.
    """
    archive = archive if isinstance(archive, Archive) else Archive.open(archive)
    if not archive.infos:
        raise InputError(f"{archive.folder} holds no shots. Add some with ", Command("ingest"), ".")
    model = Model.load(model) if isinstance(model, str | Path) else model
    if model is not None:
        require_same_device(archive.device, model)
    seed, anchor = checks.whole("seed", seed, 0, 2**32 - 1), None
    if reference is not None:
        anchor = archive.shot(reference := checks.shot_number(reference, "reference")).info
    infos, walked = similar_shots(archive.device, archive.infos, anchor), None
    if walk and archive.device.controls:
        walked = walk_forward(archive, model, anchor, seed=seed, workers=workers, progress=progress)
    controls = judge_controls(archive.device, infos)
    doubts = doubtful_labels(archive, infos, walked or Walk())
    return Check(archive, reference, model is not None, infos, controls, walked, doubts)


def _page(check: Check) -> str:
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
    images = {}
    for name, (draw, height) in drawings.items():
        if height:
            with figures.drawing(height, archive.simulated) as figure:
                draw(figure)
            images[name] = figures.svg_uri(figure)
    values: dict[str, Any] = summary | {
        "device": archive.device,
        "check": check,
        "images": images,
        "doubts": [(n, outcome_text(archive.device, d.info), d.why) for n, d in shown.items()],
        "csv": figures.data_uri("text/csv", check.labels()),
    }
    return render_template(__package__, "check.html", **values)


def _draw_controls(check: Check, figure: Figure) -> None:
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
        axes.set_ylabel(heading(device, name))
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
