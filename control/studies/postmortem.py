"""What happened in a recorded shot, and whether a setting is to blame.

The settings are read off the traces over time, and taken as they are thought to act. Each in turn
is then mended. One that made the risk at the onset over twice as high more likely than not did it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from math import exp
from operator import itemgetter
from typing import Any
from warnings import catch_warnings

import numpy as np
import torch
from matplotlib.figure import Figure

from nextshot.control.campaign.proposing import Proposer
from nextshot.control.log.entries import RecordedShot
from nextshot.control.log.state import State
from nextshot.control.optimizers.base import Settings
from nextshot.control.plans.access import MEDIAN
from nextshot.control.plans.plan import Plan
from nextshot.control.report import figures
from nextshot.control.wording import beside, label, quantity, rounded, signal_label, surface_name
from nextshot.data_pipeline.device.description import ScaledWaveform
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import Shot
from nextshot.models.observation import complete_settings
from nextshot.models.slow.mechanism import surface_radii
from nextshot.models.slow.predictive.model import Predictive
from nextshot.models.slow.spells import divide
from nextshot.models.space import to_points

Series = dict[str, np.ndarray]
BLAMED, SUSPECT = 2.0, 1.4  # times the risk; the latter for a setting that went astray
TRIED = 13  # values of a control, among which the best is sought
ASTRAY = 0.1  # of a setting's range, from the plan or from the usual context
TOLERANCE = 0.08  # of an actuator's highest planned value
RISK, LANDS, COLUMNS = "Risk (onsets per s)", "thought to land", 3
LINES = (("#0072B2", "-"), ("0.4", "--"), ("#D55E00", "-"))


@dataclass(frozen=True, repr=False)
class PostMortem:
    """Times are in s.

    Attributes:
        cause: The setting that is to blame, or None if nothing stands out or the shot was stable.
        factors: By setting, how many times lower the risk at the end would have been once mended:
            a control at its best, or a context as usual in this scenario.
        departures: When each signal left its forecast for good, earliest first.
        panels: By title and line, values at `times`; NaN where unknown.
    """

    shot: int
    sentences: list[str]
    cause: str | None
    factors: dict[str, float]
    departures: dict[str, float]
    times: np.ndarray
    panels: dict[str, Series]
    simulated: bool

    def __repr__(self) -> str:
        return " ".join(self.sentences)

    def summary(self) -> dict[str, Any]:
        """As plain JSON values."""
        panels = {
            title: {name: np.where(np.isnan(y), None, y).tolist() for name, y in lines.items()}  # type: ignore[call-overload]
            for title, lines in self.panels.items()
        }
        return vars(self) | {"times": self.times.tolist(), "panels": panels}

    def plot(self) -> Figure:
        """The risk, the beam against its surface, and measured traces against predicted ones."""
        rows = -(-len(self.panels) // COLUMNS)
        with figures.drawing(0.2 + 2.4 * rows, self.simulated) as figure:
            for place, (title, lines) in enumerate(self.panels.items(), 1):
                axes = figure.add_subplot(rows, min(COLUMNS, len(self.panels)), place)
                if "low" in lines:
                    axes.fill_between(self.times, lines["low"], lines["high"], color="0.9")
                shown = {name: y for name, y in lines.items() if name not in ("low", "high")}
                for (name, values), (colour, dashes) in zip(shown.items(), LINES, strict=False):
                    axes.plot(self.times, values, dashes, color=colour, marker=".", label=name)
                axes.margins(y=0.3)
                axes.set_title(title, loc="left", size=10)
                axes.set(xlabel="time (s)", ylim=(0 if title == RISK else None, None))
                axes.legend(fontsize=8)
        return figure

    def png(self) -> bytes:
        self.plot().savefig(picture := BytesIO(), format="png", dpi=150)
        return picture.getvalue()


def examine(proposer: Proposer, state: State, record: RecordedShot) -> PostMortem:
    """`state` ends with that shot, so that no later one has a say."""
    with proposer.advisor(state) as advisor:
        advisor.hear([told for told in advisor.belief.told if told.since <= record.shot])
        predictive = advisor.predictive(record.shot + 1, record.day)
    logged = state.proposals.get(record.proposal or 0)
    plan = logged.plan if logged else None
    shot = _Traced(predictive, record, plan, proposer.folder.traces(record))
    device, compared = shot.device, shot.compared()
    acting, radii = shot.acting()
    better, factors = shot.mended(acting, state.setup.limits)
    intended = dict(shot.planned)
    if logged and logged.landing and device.heating:  # its aim may have allowed for an offset
        intended[device.heating.center] = logged.landing.center
    meant = intended | {name: better[name] for name in device.context}
    astray = {
        name: abs(acting[name][-1] - meant[name]) > ASTRAY * np.ptp(setting.range)
        for name, setting in device.settings.items()
    }
    blamed = [name for name in factors if factors[name] >= (SUSPECT if astray[name] else BLAMED)]
    cause = max(blamed, key=factors.__getitem__) if blamed and record.ending(device) else None

    sentences = [f"Shot {record.shot}: {record.result(device)}."]
    if cause:
        ran, acted, best = (
            rounded(device, cause, v)
            for v in (shot.ran[cause][-1], acting[cause][-1], better[cause])
        )
        text = f"{label(device, cause)} was {ran}" + f", but acted like {acted}" * (acted != ran)
        text += f". At {'the usual ' * (cause in device.context)}{best}"
        if device.heating and cause == device.heating.center:
            text = "The beam missed. With the best aim"
        elif device.heating and cause == device.heating.power and shot.outside_window:
            on, off = shot.outside_window
            text = f"The heating was off then, as it is planned from {on:g} to {off:g} s"
            text += f". With {best} on"
        sentences.append(f"{text}, the risk would have been {factors[cause]:.1f} times lower.")
    elif record.ending(device):
        sentences.append("Nothing stands out: no setting doubled the risk. It may have been luck.")
    if radii:
        lands, aim, *surface = (radius[-1] for radius in radii.values())
        text = f"On what was known then, the beam aimed at ρ {aim:.2f} landed at {lands:.2f}"
        miss = "".join(f", {beside(lands - at, surface_name(device))} at the end" for at in surface)
        sentences.append(f"{text}{miss}.")
    left = {name: time for name, lines in compared.items() if (time := shot.departure(lines))}
    left = dict(sorted(left.items(), key=itemgetter(1)))  # of those that tie, actuators first
    if first := [f"{signal_label(device, n)} by {quantity(left[n], 's', 2)}" for n in left]:
        sentences.append(f"First to leave the forecast: {', then '.join(first[:3])}.")
    elif compared:
        sentences.append("No trace strayed far from its forecast.")
    else:
        trip = ", and the trip is taken to have cut all power" * record.tripped
        sentences.append(f"With no traces to compare, only its settings are judged{trip}.")

    planned = shot.over_time(intended, {}, None)
    panels = {RISK: {"as it ran": shot.risk(acting), "as planned": shot.risk(planned)}}
    panels |= {"Beam and surface (ρ)": radii} if radii else {}
    for name in dict.fromkeys([*shot.shown.values(), *left, *shot.bands, *compared]):
        if name in compared and len(panels) < 2 * COLUMNS:
            unit = device.signals[name].unit
            panels[signal_label(device, name) + f" ({unit})" * (unit != "1")] = compared[name]
    said = [*sentences, *record.departures]
    return PostMortem(record.shot, said, cause, factors, left, shot.times, panels, state.simulated)


class _Traced:
    """A shot in stretches as long as the slow model's bins. Each ends at one of `times`."""

    def __init__(
        self, predictive: Predictive, record: RecordedShot, plan: Plan | None, traces: Shot | None
    ) -> None:
        self.predictive, self.record = predictive, record
        self.settings = complete_settings(predictive.device, record.settings) or {}
        self.planned = self.settings | (plan.settings if plan else {})
        window = plan.heating_window if plan else record.heated
        self.scenario = predictive.scenario.heated_in(window or predictive.scenario.heating_window)
        self.device = device = self.scenario.device
        edges, end = self.scenario.edges, min(record.survived or 0, self.scenario.end)
        self.width = max(min(edges[1], end) - edges[0], 1.5 * device.time.step)
        self.times = end - self.width * np.arange(max(1, (end - edges[0]) // self.width))[::-1]
        self.bins = np.searchsorted(edges[1:-1], self.times - self.width / 2)
        self.measured = {
            name: self.binned(abs(values) if device.signals[name].signed else values)
            for name, values in (traces.signals if traces else {}).items()
        }
        self.bands: Series = {}
        if rollouts := self.scenario.rollouts:
            beams = plan.deposition(predictive.device) if plan else None
            bands = rollouts.bands(rollouts.actuators(self.planned, record.knots, beams))
            times = bands.pop("time")
            self.bands = {n: self.binned(band.swapaxes(0, 1), times) for n, band in bands.items()}
        scaled = (each for each in device.waveforms if isinstance(each, ScaledWaveform))
        self.shown = {each.setting: each.achieved for each in scaled if each.achieved}
        self.shown |= {device.heating.power: device.heating.total} if device.heating else {}
        self.ran = self.over_time(self.settings, self.measured, record.trip)

    @property
    def outside_window(self) -> Span | None:
        """The heating's window, if the last stretch lies outside it."""
        window, middle = self.scenario.heating_window, self.times[-1] - self.width / 2
        return window if window and not window[0] < middle < window[1] else None

    def binned(self, values: np.ndarray, times: np.ndarray | None = None) -> np.ndarray:
        """(stretch, ...) medians of (time, ...) values; NaN where there are none."""
        ages = self.times[:, None] - (self.device.times if times is None else times)
        with catch_warnings(action="ignore", category=RuntimeWarning):
            return np.array([np.nanmedian(values[(a > 0) & (a <= self.width)], 0) for a in ages])

    def over_time(self, settings: Settings, measured: Series, trip: float | None) -> Series:
        """Each setting, as measured where it is."""
        device, middles = self.device, self.times - self.width / 2
        edges, window = self.scenario.edges, self.scenario.heating_window
        spells = divide(device, edges, settings, self.record.knots, window)
        held = [next(s.settings for s in spells if time < s.end) for time in middles]
        values = {name: np.array([each[name] for each in held]) for name in device.settings}
        traces = {
            name: measured[signal] for name, signal in self.shown.items() if signal in measured
        }
        if heating := device.heating:
            values[heating.power] = values[heating.power] * (middles < (trip or np.inf))
            if (profile := measured.get(heating.profile)) is not None:
                total = profile.sum(1)
                traces[heating.center] = profile @ device.rho / np.where(total > 0, total, np.nan)
        return values | {n: np.where(np.isnan(y), values[n], y) for n, y in traces.items()}

    def acting(self) -> tuple[Series, Series]:
        """The settings that would do the same on the usual machine, and the radii that matter."""
        device, predictive, ran = self.device, self.predictive, self.ran
        points = self._points(ran)
        offsets = predictive.offsets(points[:, None]).median(1).values.numpy()
        acting = {name: ran[name] + offsets[:, column] for column, name in enumerate(ran)}
        if not (heating := device.heating) or not ran[heating.power].any():
            return acting, {}
        offset, moved = predictive.landing(points[-1])
        aim = ran[heating.center]
        radii = {LANDS: aim + offset, "aimed": aim}  # then the surface
        if (surface := device.event.surface) and (usual := predictive.surface_radii) is not None:
            expected = usual.numpy()[self.bins]
            if surface.profile in self.bands:
                predicted = surface_radii(device, surface, self.bands[surface.profile][:, MEDIAN])
                expected = np.where(np.isnan(predicted), expected, predicted)
            profiles = self.measured.get(surface.profile, np.full((len(aim), 2), np.nan))
            found = surface_radii(device, surface, profiles)
            radii[surface_name(device)] = found = np.where(np.isnan(found), expected + moved, found)
            acting[heating.center] = radii[LANDS] - (found - expected)
        return acting, radii

    def risk(self, acting: Series) -> np.ndarray:
        log_onsets = self.predictive.log_onsets(self._points(acting)).numpy()
        return (
            np.exp(log_onsets[range(len(self.bins)), self.bins]) / np.diff(self.scenario.edges)[0]
        )

    def mended(self, acting: Series, limits: Mapping[str, Span]) -> tuple[dict[str, float], ...]:
        """For the last stretch, each setting's better value, and the factor that it would gain.

        Controls are judged in the usual context, which may itself have moved their best values.
        """
        last, better, factors = {name: values[-1] for name, values in acting.items()}, {}, {}
        reference = self.scenario.reference
        past = [o.settings for o in self.scenario.history] or [
            last | (reference.info.settings if reference else {})
        ]
        usual = {name: np.median([each[name] for each in past]) for name in self.device.context}
        for name, setting in self.device.settings.items():
            trials = np.linspace(*limits.get(name, setting.range), TRIED)
            trials, held = (usual[name][None], last) if name in usual else (trials, last | usual)
            points = self._points(held | {name: np.append(trials, last[name])})
            *others, own = self.predictive.log_onsets(points)[:, self.bins[-1]].tolist()
            better[name], factors[name] = float(trials[np.argmin(others)]), exp(own - min(others))
        return better, factors

    def compared(self) -> dict[str, Series]:
        """By scalar signal: measured, and expected with its band from "low" to "high"."""
        bands, states = {}, {name: band.T for name, band in self.bands.items() if band.ndim == 2}
        for name, values in self.scenario.actuators(self.planned, self.record.knots).items():
            if values.ndim == 1:
                bands[name] = self.binned(values) + np.outer(
                    [-1, 0, 1], TOLERANCE * np.nanmax(abs(values))
                )
        return {
            name: {"measured": self.measured[name], "expected": middle, "low": low, "high": high}
            for name, (low, middle, high) in (bands | states).items()
            if name in self.measured and np.isfinite(self.measured[name]).any()
        }

    def departure(self, lines: Series) -> float | None:
        """From when it stayed far outside its band."""
        error = abs(lines["measured"] - lines["expected"])
        outside = error > lines["high"] - lines["low"]  # 2.6 standard deviations
        lasting = np.logical_and.accumulate(outside[::-1])[::-1]
        return float(self.times[lasting][0]) if lasting.any() else None

    def _points(self, values: Mapping[str, Any]) -> torch.Tensor:
        columns = np.broadcast_arrays(*(values[name] for name in self.device.settings))
        return to_points(self.device, torch.from_numpy(np.stack(columns, -1).astype(float)))
