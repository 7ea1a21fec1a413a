"""A shot's outcome and its other endings, from the device's rules."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import DISRUPTION, OtherRule, Rule
from nextshot.data_pipeline.outcome import SAME_TIME_STEPS
from nextshot.data_pipeline.traces import TIME_SLACK, Trace, despiked, runs, usual_step

# A mode could come and go unseen in a gap of this share of the flat-top.
BLIND_SHARE = 0.15
# A collapse begins where its signal has lost this share.
FIRST_SIGN = 0.1
LASTING_SAMPLES = 4


@dataclass(frozen=True)
class Label:
    """An onset, a time to which the shot was stable, or neither. `flag` says why, if it's odd."""

    onset: float | None = None
    stable_until: float | None = None
    flag: str | None = None
    planned_end: float | None = None


@dataclass
class TracedShot:
    """A shot's traces, with the times in s of its flat-top and of any disruption."""

    device: Device
    traces: Mapping[str, Trace]
    start: float
    end: float
    disruption: float | None = None

    def steps_before(self, onsets: Iterable[float | None], until: float | None) -> np.ndarray:
        """(time,) mask of flat-top before any onset, or of the last few steps if that is short."""
        times, step = self.device.times, self.device.time.step
        slack = TIME_SLACK * step
        stop = min(self.end, until or self.end) + slack
        stop = min([stop, *(onset - slack for onset in onsets if onset is not None)])
        return (times >= min(self.start - slack, stop - 3 * step)) & (times < stop)

    def outcome(self) -> Label:
        """Apply the rule in flat-top. What might hide the event leaves the shot unresolved."""
        device, traces, disruption = self.device, self.traces, self.disruption
        rule, event, start, end = device.event.rule, device.event.name, self.start, self.end
        current = device.flat_top.current if device.flat_top else None
        if rule is None and device.event.key == DISRUPTION and current in traces:
            is_lost = disruption is not None and disruption <= end + 2.5 * device.time.step
            return Label(onset=disruption) if is_lost else Label(stable_until=end)
        if rule is None:
            return Label(flag="unresolved: it has no label, and the device has no event rule")
        if rule.signal not in traces:
            return Label(flag=f"unresolved: it has no label, and no {rule.signal} to make one from")
        amplitude = traces[rule.signal].without_gaps()
        fall, planned = self._collapse()
        latest = end
        if fall is not None and planned and device.event.collapse is not None:
            # Feedback can lower a drive just as a mode begins, so one soon after still counts.
            end, latest = fall, min(end, fall + device.event.collapse.within)
        for onset, _, over in _modes(amplitude, rule):
            if over > start and onset < start:
                return Label(onset=start, flag=f"{event} already there when flat-top began")
            if start <= onset <= latest:
                return Label(onset=onset)
        if disruption is not None and start <= disruption <= end + 2.5 * device.time.step:
            return Label(flag=f"unresolved: disruption at {disruption:.4g} s with no {event}")
        if fall is not None and not planned:
            return Label(flag=f"unresolved: collapse at {fall:.4g} s with no {event}")
        seen = _watched_until(amplitude.times, start, end, device.time.step)
        if seen <= start:
            return Label(flag=f"unresolved: {rule.signal} is missing when flat-top begins")
        if seen < end:
            return Label(stable_until=seen, flag=f"censored: no {rule.signal} after {seen:.4g} s")
        if fall is not None:
            return Label(stable_until=end, planned_end=end, flag=f"ended on purpose at {end:.4g} s")
        return Label(stable_until=end)

    def endings(self, outcome: Label) -> dict[str, float]:
        """When each ending other than the event began in flat-top, and when the plasma was lost.

        A collapse that no mode explains is a disruption, unless the shot is known to be stable.
        """
        device, start, disruption, found = self.device, self.start, self.disruption, {}
        fall, planned = self._collapse()
        end = fall if fall is not None and planned else self.end
        earliest = max(start, (outcome.stable_until or start) - SAME_TIME_STEPS * device.time.step)
        if disruption is not None and earliest <= disruption <= end + 2.5 * device.time.step:
            end = found[DISRUPTION] = disruption
        for key, ending in device.endings.items():
            if isinstance(rule := ending.rule, OtherRule) and (mode := self.other_mode(rule, end)):
                found[key] = min(max(mode[0], start), found.get(key, np.inf))
        if fall is not None and not planned and outcome.stable_until is None:
            assert device.event.collapse is not None
            modes = [outcome.onset, *(time for key, time in found.items() if key != DISRUPTION)]
            if all(time is None or time > fall + device.event.collapse.within for time in modes):
                found[DISRUPTION] = min(fall, found.get(DISRUPTION, np.inf))
        return {key: round(time, 9) for key, time in found.items()}

    def other_mode(self, rule: OtherRule, stop: float) -> tuple[float, float] | None:
        """The onset of the first such mode before `stop`, and when it crossed its threshold."""
        device, traces, start = self.device, self.traces, self.start
        if rule.signal not in traces:
            return None
        trace, main = traces[rule.signal].without_gaps(), device.event.rule
        if rule.step:
            trace = trace.take(trace.times >= start)
            if not len(trace.times):
                return None
            offset = np.median(trace.values[trace.times <= trace.times[0] + 3 * device.time.step])
            trace = replace(trace, values=np.abs(trace.values - offset))
        if main is not None and main.signal in traces:
            event = traces[main.signal].without_gaps()
            own = trace.values > rule.ratio * np.interp(trace.times, event.times, event.values)
            trace = replace(trace, values=np.where(own, trace.values, 0.0))
        for onset, crossed, over in _modes(trace, rule):
            if over > start and crossed < stop:
                return onset, crossed
        return None

    def _collapse(self) -> tuple[float | None, bool]:
        """When the first collapse in flat-top began, and whether its drive was taken away first."""
        rule, traces = self.device.event.collapse, self.traces
        if rule is None or rule.signal not in traces:
            return None, False
        trace = traces[rule.signal].without_gaps()
        trace = trace.take((trace.times >= self.start) & (trace.times <= self.end))
        if len(trace.times) < LASTING_SAMPLES:
            return None, False
        values = despiked(trace.values)
        span = 2 * round(rule.within / usual_step(trace.times) / 2) + 1
        recent = sliding_window_view(np.pad(values, (span - 1, 0), "edge"), span).max(axis=1)
        fallen = (values < (1 - rule.fall) * recent) & (recent > 0.6 * values.max())
        lasting = [first for first, stop in runs(fallen) if stop - first >= LASTING_SAMPLES]
        if not lasting:
            return None, False
        whole = np.flatnonzero(values[: lasting[0]] >= (1 - FIRST_SIGN) * recent[lasting[0]])[-1]
        began, shown = float(trace.times[whole]), float(trace.times[whole + 1])
        for name in rule.drives:
            if name in traces and (cut := _cut(traces[name], shown, rule.within, rule.fall)):
                return min(began, cut), True
        return began, False


def _modes(trace: Trace, rule: Rule) -> Iterator[tuple[float, float, float]]:
    """Each mode's onset, and the times at which it went above and back below the threshold."""
    values, step = trace.values, usual_step(trace.times)
    # A trailing mean delays a signal by half its window, and makes a brief burst look longer.
    times, blur = trace.times - trace.window / 2, trace.window / 2
    for first, stop in runs(values > rule.threshold):
        lasted = min(times[stop - 1] - times[first] + step, (stop - first) * 2 * step) - blur
        if lasted < rule.duration * (1 - 1e-4):
            continue
        onset = first
        if rule.onset_fraction is not None:
            # A share of a weak mode's peak can lie under the noise, where it would never be found.
            noise = np.median(values[:first]) if first else 0.0
            level = max(rule.onset_fraction * values[first:stop].max(), noise)
            reached = first + int(np.argmax(values[first:stop] >= level))
            below = np.flatnonzero(values[:reached] <= level)
            onset = int(below[-1]) + 1 if len(below) else 0
        yield float(times[onset]), float(times[first]), float(times[stop - 1])


def _cut(drive: Trace, shown: float, within: float, fall: float) -> float | None:
    """The last time at which a drive was whole, if it was falling for good by the time `shown`."""
    drive = drive.without_gaps()
    times, values = drive.times, drive.values
    before = (times >= shown - 2 * within) & (times <= shown)
    after = (times > shown) & (times <= shown + within)
    if not before.any():
        return None
    level = np.median(values[before])
    remaining = values[after].min() if after.any() else values[before][-1]
    stays_down = not after.any() or np.median(values[after]) < (1 - FIRST_SIGN) * level
    falling = values[before][-1] < (1 - FIRST_SIGN / 2) * level
    if not (falling and stays_down and remaining < (1 - fall / 2) * level):
        return None
    return float(times[before & (values >= (1 - FIRST_SIGN / 2) * level)][-1])


def _watched_until(times: np.ndarray, start: float, end: float, step: float) -> float:
    edges = np.concatenate([[start], times[(times > start) & (times <= end)]])
    blind = np.flatnonzero(np.diff(edges) > max(BLIND_SHARE * (end - start), 3 * usual_step(times)))
    if len(blind):
        return float(edges[blind[0]])
    return end if times[-1] >= end - 2.5 * step else float(edges[-1])
