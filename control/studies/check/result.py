"""The check of an archive, as data and in words."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nextshot.control import checks
from nextshot.control.report.logbook import to_csv
from nextshot.control.studies.check.doubts import Doubt, doubtful_labels
from nextshot.control.studies.check.walk import FEWEST_KNOWN, RIVALS, Walk, walk_forward
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import Command, InputError
from nextshot.data_pipeline.parallel import LOCAL, Workers
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.fast.model import Model
from nextshot.models.slow.scenario.building import require_same_device
from nextshot.models.slow.similar_shots import similar_shots
from nextshot.models.support.verdicts import Support, judge_controls

BACKTEST = (
    "A backtest can't show that the advice would have worked: nobody ran it. It forecasts only "
    "what operators chose, so it shares whatever confounds the archive."
)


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
        from nextshot.control.studies.check.page import render_page

        return render_page(self)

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
