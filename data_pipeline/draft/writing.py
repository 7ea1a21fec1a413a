"""The text of a drafted device file, in which every guess is marked."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextshot.data_pipeline.device.checks import RESERVED
from nextshot.data_pipeline.device.description import FORMAT
from nextshot.data_pipeline.device.endings import DISRUPTION
from nextshot.data_pipeline.draft.outcomes import find_outcomes
from nextshot.data_pipeline.draft.survey import Seen, Survey, survey
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.sources.tables.numbers import PLACEHOLDERS
from nextshot.data_pipeline.sources.tables.table import key
from nextshot.data_pipeline.traces import despiked, held_level, usual_step
from nextshot.data_pipeline.units import conversion, convertible

SET = "target|set|request|program|command|demand|ec|icr?h|lh|nbi|pinj|beam|rf|gas|puff|fill|prefill"
SET += "|valve|coil|angle|mirror|bank|bias|delay|heat|bt$|b_t$|b_?tor|field|wall|oh$|vf$"
MEASURED = "measured|achieved|mean|av(g|e)|peak|max|energy|w_?(mhd|dia|th)|stored|yield|neutron|y$"
MEASURED += "|tau|confine|beta|t_?[ei]0?($|_)|result|score|objective|efficien|p_?rad|h98|loss"
MODE = "mirnov|n_?[12]|mhd|mode|db|b_?r$|b_?dot|saddle|lock"
DAY = "date|day|datum|fecha|timestamp|when"
NO_SETTING = "(flat_top_|t_)?(start|end)|time|fault|launch|category|unnamed.*|index.*|idx"
FLAGS = {"event", "censored", "ending"}
UNTIMED = {*FLAGS, "day", "tokamak"}
STEPS = 300


def draft_device(sources: str | Path | Sequence[str | Path]) -> str:
    """A short device file for a table of shots and any traces, given as files or folders."""
    sources = [sources] if isinstance(sources, str | Path) else sources
    draft = _Draft(found := survey(sources))
    if not (draft.settings or draft.signals):
        raise InputError(
            f"No column of {', '.join(map(str, sources))} holds numbers that differ between shots "
            f"or in time. {''.join(found.skipped[:1]) or 'Name a table that has the settings.'}"
        )
    return "\n".join(draft.lines()) + "\n"


class _Draft:
    def __init__(self, found: Survey) -> None:
        self.found, self.log = found, dict(found.log)
        self.outcomes = find_outcomes(list(found.log.values()), list(found.traces.values()))
        self.roles = dict(self.outcomes.columns)
        self.traces = {
            n: seen for n, seen in found.traces.items() if seen not in self.roles.values()
        }
        for role, pattern in (("day", DAY), ("tokamak", "tokamak$|machine$")):
            if seen := next((seen for seen in self.log.values() if seen.named(pattern)), None):
                self.roles[role] = self.log.pop(seen.name)
        self.missing: dict[str, float] = {}
        self.units = self._time_units()
        self.settings: dict[str, Seen] = {}
        self.signals: dict[str, Seen] = {}
        self.left_out = [f"# Skipped: {' '.join(why.split())}" for why in found.skipped[:3]]
        self._sort_columns()

    def _time_units(self) -> dict[str, str]:
        """A time without a unit is in the one that makes it about as long as the others."""
        times = {role: seen for role, seen in self.roles.items() if role not in UNTIMED}
        times |= {"time": self.found.time} if self.found.time.parts else {}
        units, length = {}, None
        for role, seen in sorted(times.items(), key=lambda pair: pair[1].unit is None):
            size = _times(seen).max(initial=1e-9)
            wanted = length or (size / 1e3 if size > 100 else size)
            fits = {abs(np.log(size * conversion(u, "s") / wanted)): u for u in ("s", "ms", "us")}
            units[role] = seen.unit or fits[min(fits)]
            length = length or size * conversion(units[role], "s")
        return units

    def _sort_columns(self) -> None:
        """Logs list what was set before what came of it, so the order decides where names don't."""
        order = list(self.log)
        told = [order.index(seen.name) for seen in self.roles.values() if seen.name in order]
        for seen in self.log.values():
            if seen in self.roles.values() or re.fullmatch(NO_SETTING, seen.name):
                continue
            levels = set(self._levels(seen).tolist())
            if len(seen.values) < (seen.cells.total() - seen.cells[""]) / 2 or not levels:
                if 1 < len(seen.cells) <= 8 and not seen.named("comment|note|remark|operator"):
                    self._leave_out(seen, "categorical settings are not supported")
            elif len(levels) == 1 or (levels == {0, 1} and not seen.named(SET)):
                if seen.name not in self.traces:
                    self._leave_out(seen, "it never varies, or only says yes or no")
            else:
                is_late = bool(self.settings and told) and order.index(seen.name) > max(told)
                is_result = seen.named(MEASURED) or is_late
                is_set = seen.named(SET) and not seen.named("measured|achieved")
                (self.signals if is_result and not is_set else self.settings)[seen.name] = seen
        if not (told or self.signals or self.traces) and len(self.settings) > 1:
            self.signals.update([self.settings.popitem()])
        is_logged = bool(self.settings.keys() - self.traces.keys())
        for name, seen in self.traces.items():
            self.signals[name] = seen
            if seen.named(SET) and not is_logged and np.ptp(_held(seen)) > 0.1 * _top(seen):
                # In the file of a shot that left it off, it looked like a column of the log.
                parts = [_held(seen), *(self.log[name].parts if name in self.log else ())]
                self.settings[name] = Seen(name, seen.label, seen.unit, parts=parts)

    def _levels(self, seen: Seen) -> np.ndarray:
        """Its values, less a placeholder such as -999 that stands far from the others."""
        odd = np.isin(np.abs(values := seen.values), PLACEHOLDERS)
        if odd.any() and np.abs(values[odd]).min() > 3 * np.abs(values[~odd]).max(initial=0):
            self.missing[seen.name] = float(values[odd][0])
            return values[~odd]
        return values

    def _leave_out(self, seen: Seen, why: str) -> None:
        self.left_out.append(f"# {seen.label} is left out: {why}.")

    def lines(self) -> Iterator[str]:
        stated = self.roles.get("tokamak")
        name = self.found.tokamak or (stated and stated.cells.most_common(1)[0][0].upper())
        yield "# A draft. Check each line marked GUESS, then give this file to ingest as --device."
        yield from (_line("format", FORMAT), _line("name", name or "My machine", not name), "")
        clock = self._clock()
        yield _line("time", clock, "in s; a shot is good if it lasts until the horizon")
        (event_key, event_name), *others = self.outcomes.endings.items()
        rule, keyed = list(self._rule(clock["step"])), event_key != event_name
        if not self.outcomes.columns and rule:
            event_name = "mode"
        elif not self.outcomes.columns and self._current():
            event_key, event_name, keyed = DISRUPTION, DISRUPTION, True
        yield from ("", "[event]", _line("name", event_name, "what spoils a shot"), *rule)
        yield from [_line("key", event_key)] * keyed
        yield from _section("other_endings", [_line(k, {"name": n}, True) for k, n in others])
        if current := self._current():
            flat_top = {"current": _name(current), "minimum": _round(0.1 * _top(current))}
            flat_top["quench"] = _round(0.02 * clock["horizon"])
            yield from _section("flat_top", [_line(*pair, True) for pair in flat_top.items()])
        settings = [self._setting(seen) for seen in self.settings.values()]
        about = (
            "# GUESS: nextshot may choose each of these, within the range that you have tried.\n"
            '# Give role = "context" to one that you dictate. Move a result to [signals].'
        )
        yield from _section("settings", [about] * bool(settings) + settings + self.left_out)
        signals = [self._signal(seen) for seen in self.signals.values()]
        about = "# GUESS: the roles. A state can be a goal; a label shows the event."
        yield from _section("signals", [about] * bool(signals) + signals)
        for seen in (self.traces[name] for name in self.settings if name in self.traces):
            yield from ("", "[[waveforms]]", _line("kind", "scaled"))
            yield _line("setting", _name(seen), "it scales the trace of the same name")
            yield _line("signal", _name(seen))
        yield from _section("sources.table", list(self._sources(clock["horizon"])))

    def _seconds(self, role: str) -> np.ndarray:
        if (seen := self.found.time if role == "time" else self.roles.get(role)) is None:
            return np.empty(0)
        return _times(seen) * conversion(self.units[role], "s") if seen.parts else np.empty(0)

    def _current(self) -> Seen | None:
        named = (s for s in self.traces.values() if s.named("i_?p(l|la|lasma)?$|plasma_current"))
        return next((seen for seen in named if convertible(seen.unit or "A", "A")), None)

    def _clock(self) -> dict[str, float]:
        onsets, until, traced = map(self._seconds, ("onset", "stable_until", "time"))
        per_unit = conversion(self.units.get("time"), "s")
        horizon = traced.max(initial=0) or _round(1.05 * onsets.max(initial=0), math.ceil) or 1.0
        if current := self._current():
            pairs = zip(current.times, map(np.abs, current.parts), strict=True)
            ends = [times[ip >= 0.95 * (held_level(ip) or 0)].max(initial=0) for times, ip in pairs]
            horizon = float(np.quantile(ends, 0.8)) * per_unit
        if len(whole := until[~np.isin(until, onsets)]):
            horizon = float(np.median(whole))
        elif len(onsets) and not self.outcomes.onsets_only:
            horizon = float(np.quantile(onsets, 0.8))
        horizon = _round(horizon, math.floor)
        end = _round(max([1.05 * horizon, *traced[-1:], *onsets[-1:], *until[-1:]]), math.ceil)
        start = _round(traced[0], math.floor) if len(traced) and traced[0] > end / 2 else 0.0
        native = per_unit * np.median([usual_step(times) for times in self.found.time.parts] or 0)
        step = _round(max((end - start) / STEPS, min(native, end / 20)), digits=1)
        return {"start": start, "end": end, "step": step, "horizon": horizon}

    def _rule(self, step: float) -> Iterator[str]:
        """For an amplitude that is far higher in some shots than it is when quiet."""
        for seen in (s for s in self.signals.values() if s.times and s.named(MODE)):
            peaks = [despiked(np.nan_to_num(part)).max() for part in seen.parts if part.ndim == 1]
            threshold = _round(0.25 * np.quantile(peaks or [0], 0.9))
            if threshold > 3 * np.abs(np.quantile(seen.values, [0.01, 0.2])).max():
                rule = {"signal": _name(seen), "threshold": threshold, "duration": _round(3 * step)}
                yield _line("rule", rule, "for shots that no table labels")
                return

    def _setting(self, seen: Seen) -> str:
        levels = self._levels(seen)
        low, high = (float(f"{level:.6g}") for level in (levels.min(), levels.max()))
        setting: dict[str, Any] = {"role": "control", "unit": seen.unit or "1"}
        setting |= {"range": [low, high], "description": seen.label}
        if 0 < 100 * low <= high and np.median(levels) < high / 4:  # as evenly spread ones aren't
            setting["scale"] = "log"
        elif seen.unit is None and not (levels % 1).any():
            setting["whole"] = True
        return _line(_name(seen), setting)

    def _signal(self, seen: Seen) -> str:
        role = "label" if seen.times and seen.named(MODE) else "state"
        if seen.name in self.settings or (seen.times and seen.named(SET)):
            role = "actuator"
        unit = self.settings.get(seen.name, seen).unit or seen.unit or "1"
        signal: dict[str, Any] = {"role": role, "unit": unit, "description": seen.label}
        signal |= {"profile": True} if seen.parts[0].ndim == 2 else {}
        signal |= {"signed": True} if seen is self._current() else {}
        return _line(_name(seen), signal)

    def _sources(self, horizon: float) -> Iterator[str]:
        if headings := list(self.found.shot_headings):
            yield _line("shot", headings if headings[1:] else headings[0])
        timed = {"time": self.found.time} if set(self.found.time.headings) - {"time"} else {}
        timed |= {"time": self.found.time} if self.found.time.unit is None else {}
        for role, seen in (timed | self.roles).items():
            more: dict[str, Any] = {}
            if role in self.outcomes.stable:
                more["stable"] = self.outcomes.stable[role]
            if role == "stable_until":
                more["default"] = horizon
            if seen.headings:
                unit = self.units.get(role)
                guess = "its unit" if unit and seen.unit is None else role not in ("time", "day")
                yield _line(role, _origins(seen, unit, more), guess)
        untimed = self.roles.keys().isdisjoint({"onset", "stable_until", "time_until"})
        if untimed and any(self.roles[role].cells for role in self.roles.keys() & FLAGS):
            onset = {"name": "onset", "default": _round(horizon / 2)}
            yield _line("onset", onset, "no column says when a shot was spoiled")
        is_traced = not self.outcomes.columns and self._current()
        lacks_until = untimed or (self.outcomes.onsets_only and "stable_until" not in self.roles)
        if headings and lacks_until and not is_traced:
            until = {"name": "stable_until", "default": horizon}
            yield _line("stable_until", until, "how long a stable shot lasted")
        for seen in (self.settings | self.signals).values():
            more = {"missing": self.missing[seen.name]} if seen.name in self.missing else {}
            if seen.headings and (more or key(seen.name) != key(seen.label)):
                yield _line(_name(seen), _origins(seen, None, more), bool(more))


def _times(seen: Seen) -> np.ndarray:
    """Its distinct values that can be times in a shot, rising."""
    values = np.sort(seen.values)
    return values[(values > 0) & ~np.isin(values, PLACEHOLDERS)]


def _held(seen: Seen) -> np.ndarray:
    """(shot,) a trace's level."""
    return np.array([level for part in seen.parts if (level := held_level(part)) is not None])


def _top(seen: Seen) -> float:
    return float(np.abs(_held(seen)).max())


def _round(value: float, direction: Any = round, digits: int = 2) -> float:
    place = 10.0 ** (math.floor(math.log10(abs(value) or 1)) + 1 - digits)
    return float(f"{direction(round(value / place, 6)) * place:.6g}")


def _name(seen: Seen) -> str:
    return seen.name + "_" * (seen.name in RESERVED)


def _origins(seen: Seen, unit: str | None, more: dict[str, Any]) -> Any:
    origins = [
        {"name": heading} | ({"unit": own or unit} if own or unit else {}) | more
        for heading, own in seen.headings.items()
    ]
    plain = [origin if len(origin) > 1 else origin["name"] for origin in origins]
    return plain if plain[1:] else plain[0]


def _section(title: str, lines: list[str]) -> list[str]:
    return ["", f"[{title}]", *lines] if lines else []


def _line(name: str, value: Any, guess: str | bool = False) -> str:
    mark = "" if not guess else "  # GUESS" + ("" if guess is True else f": {guess}")
    return f"{name if re.fullmatch('[a-z0-9_]+', name) else _toml(name)} = {_toml(value)}{mark}"


def _toml(value: Any) -> str:
    """On one line, which TOML's writers don't offer."""
    if isinstance(value, dict):
        return f"{{ {', '.join(_line(*pair) for pair in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return f"{value:g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
