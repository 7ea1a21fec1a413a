"""Which columns of a logbook say how and when each shot ended, going by their names and cells."""

import re
from dataclasses import dataclass, field

from nextshot.data_pipeline.draft.survey import Seen
from nextshot.data_pipeline.sources.tables.columns import PLACEHOLDERS
from nextshot.data_pipeline.sources.tables.numbers import NO, YES
from nextshot.data_pipeline.units import convertible

BAD = "disr|quench|lock|mode|tear|ntm|event|fail|crash|trip|collapse|vde|unstable"
GOOD = "ok|good|stable|normal|no($|ne|t |[ _-]?(mode|disr|tear|lock|event))|never|surviv|succe"
GOOD += "|complet|clean|ramp|soft|full|nominal|fine|quiet|pass|planned|censored"
DUD = "no.?(plasma|breakdown|data)|abort|misfire|test|fault|dud|skip|calib|vacuum|unknown|[?]|n/?a$"
LASTED = "life|surviv|durat|length|lasted|end($|_)|time$|stable_until|t_stable|censored_at"
PROGRAMMED = "ramp|delay|puff|gas|ec|nbi|beam|heat|rf|program|planned|request|flat|valve|coil"
MODE = "mirnov|n_?[12]|mhd|mode|db|b_?r$|b_?dot|saddle|lock"
VERDICT = "outcome|result|status|end(ing|ed)?$|terminat|fate|verdict"
NOTHING = {"-", "--", "–", "—", "n/a", "na", "nan", "inf"}
NAMES = {"disr": "disruption", "lock": "locked mode", "tear": "tearing mode", "fail": "failure"}


@dataclass
class Outcomes:
    """The columns that tell of outcomes.

    Attributes:
        columns: By what the device file calls each: `onset`, `ending`, another ending's key...
        stable: For some of those, the cells that mean a stable shot.
        endings: The name of each ending by its key, the event first.
    """

    columns: dict[str, Seen] = field(default_factory=dict)
    stable: dict[str, list[str]] = field(default_factory=dict)
    endings: dict[str, str] = field(default_factory=dict)


def find_outcomes(log: list[Seen], traces: list[Seen]) -> Outcomes:
    found, times = Outcomes(), [seen for seen in log if _is_time(seen)]
    onsets = [seen for seen in times if seen.named(f"onset|t?({BAD})")]
    onsets.sort(key=lambda seen: not seen.named("onset"))
    lasted = [seen for seen in times if seen.named(LASTED) and seen not in onsets]
    found.columns = dict(zip(("onset", "stable_until"), onsets[:1] + lasted[:1], strict=False))
    if not onsets and lasted and lasted[0].named("stable|censored"):
        found.columns = {"stable_until": lasted[0]}
    if onsets and (marks := _marks_of_none(onsets[0])):
        found.stable["onset"] = marks
    for seen in log:
        if seen in times or not seen.named(f"{VERDICT}|{BAD}|{GOOD}") or seen.named("note|normal"):
            continue
        words = {re.sub(r"\.0*(e\+00)?$", "", word) for word in seen.cells} - {""}
        if words and words <= YES | NO and (words - {"ok"}):
            if not found.stable:
                found.columns["event" if seen.named(BAD) else "censored"] = seen
        elif not len(seen.values) and len(words) <= 12 and seen.named(f"{VERDICT}|{BAD}"):
            _take_verdicts(found, seen)
    for seen in traces if not found.columns else ():
        if seen.named("t(ime)?_(until|to)_"):
            found.columns["time_until"] = seen
        elif seen.named(BAD) and set(seen.values.tolist()) == {0, 1}:
            found.columns["event"] = seen
    if not found.endings:
        name = "end of the plasma" if lasted else "failure"
        flags = (found.columns.get(role) for role in ("event", "time_until"))
        if named := next(filter(None, (*flags, *onsets)), None):
            name = _ending_name(named.name)
        elif any(seen.named(MODE) for seen in traces) and not lasted:
            name = "mode"
        found.endings[name] = name
    for seen in onsets[1:]:
        key = next((k for k, n in found.endings.items() if n == _ending_name(seen.name)), seen.name)
        if key != next(iter(found.endings)):
            found.endings[key], found.columns[key] = _ending_name(seen.name), seen
    return found


def _is_time(seen: Seen) -> bool:
    if not len(seen.values) or seen.named(PROGRAMMED) or set(seen.values.tolist()) <= {0, 1}:
        return False
    if seen.unit is not None:
        return convertible(seen.unit, "s")
    return seen.named(rf"onset|t($|_|{BAD})|at$|{LASTED}|time")


def _marks_of_none(onset: Seen) -> list[str]:
    """The cells that say that there was no onset: words, impossible times, or else blanks."""

    def is_mark(cell: str) -> bool:
        try:
            return not 0 < (time := float(cell.replace(",", "."))) < 1e99 or time in PLACEHOLDERS
        except ValueError:
            return cell in NOTHING or re.match(f"{GOOD}|>", cell) is not None

    return sorted(filter(is_mark, onset.cells)) or [""] * ("" in onset.cells)


def _take_verdicts(found: Outcomes, seen: Seen) -> None:
    """A column of words, such as ok, locked and disrupted."""
    words = [word for word, _ in seen.cells.most_common() if word and not re.match(DUD, word)]
    good = [word for word in words if re.match(GOOD, word) or word in NOTHING]
    if not good and "" not in seen.cells:
        good = [word for word in words if not re.search(BAD, word)]
    if (bad := [word for word in words if word not in good]) and "ending" not in found.columns:
        found.columns["ending"], found.stable["ending"] = seen, good or [""]
        found.endings = {word: _ending_name(word if word[2:] else seen.name) for word in bad}


def _ending_name(words: str) -> str:
    known = next((name for stem, name in NAMES.items() if stem in words), None)
    rest = re.sub(r"\b(onset|time|t|at|of|to|until)\b", "", words.replace("_", " "))
    return known or " ".join(rest.split()) or "mode"
