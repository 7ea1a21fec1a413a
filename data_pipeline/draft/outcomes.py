"""Which columns of a logbook say how and when each shot ended, going by their names and cells."""

import re
from dataclasses import dataclass, field

from nextshot.data_pipeline.draft.survey import Seen
from nextshot.data_pipeline.sources.tables.numbers import NO, PLACEHOLDERS, YES
from nextshot.data_pipeline.units import convertible

BAD = "disr|quench|lock|mode|tear|ntm|event|fail|crash|trip|collapse|vde|unstable"
GOOD = "ok|good|stable|normal|no($|ne|t |[ _-]?(mode|disr|tear|lock|event))|never|surviv|succe"
GOOD += "|complet|clean|ramp|soft|full|nominal|fine|quiet|pass|planned|censored"
DUD = "no.?(plasma|breakdown|data)|abort|misfire|test|fault|dud|skip|calib|vacuum|unknown|[?]|n/?a$"
LASTED = "life|surviv|durat|length|lasted|end($|_)|time$|stable_until|t_stable|censored_at"
PROGRAMMED = "ramp|delay|puff|gas|ec|nbi|beam|heat|rf|program|planned|request|flat|valve|coil"
VERDICT = "outcome|result|status|end(ing|ed)?$|terminat|fate|verdict"
NOTHING = {"-", "--", "–", "—", "n/a", "na", "nan", "inf"}
TICKS = {"x", "✓", *YES}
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

    @property
    def onsets_only(self) -> bool:
        """Whether stable shots have no time in the column of onsets."""
        if (onset := self.columns.get("onset")) is None:
            return False
        is_flagged = not self.columns.keys().isdisjoint({"event", "censored", "ending"})
        return "onset" in self.stable or (is_flagged and onset.cells[""] > 0.1 * len(onset.values))


def find_outcomes(log: list[Seen], traces: list[Seen]) -> Outcomes:
    found, (onsets, lasted) = Outcomes(), _times(log)
    for seen in log:
        if seen not in (*onsets, *lasted) and not seen.named("note|normal"):
            _take_verdicts(found, seen, has_onset=bool(onsets))
    for seen in traces if not (found.columns or onsets or lasted) else ():
        if seen.named("t(ime)?_(until|to)_"):
            found.columns["time_until"] = seen
        elif seen.named(BAD) and set(seen.values.tolist()) == {0, 1}:
            found.columns["event"] = seen
    if not found.endings:
        flags = (seen for seen in found.columns.values() if seen.named(BAD))
        named = next((seen.name for seen in (*flags, *onsets)), None)
        name = _ending_name(named) if named else "end of the plasma" if lasted else "failure"
        found.endings[name] = name
    event = next(iter(found.endings.values()))
    onsets.sort(key=lambda seen: _ending_name(seen.name) != event)
    if onsets and (marks := _marks_of_none(onsets[0], blank=not found.columns)):
        found.stable["onset"] = marks
    is_censoring = not onsets and lasted and lasted[0].named("stable|censored")
    roles = ("stable_until",) if is_censoring else ("onset", "stable_until")
    found.columns |= zip(roles, onsets[:1] + lasted[:1], strict=False)
    for seen in (seen for seen in onsets[1:] if _ending_name(seen.name) != event):
        name = _ending_name(seen.name)
        key = next((key for key, known in found.endings.items() if known == name), seen.name)
        found.endings[key], found.columns[key] = name, seen
    return found


def _times(log: list[Seen]) -> tuple[list[Seen], list[Seen]]:
    """The columns of onsets, and those of how long each shot lasted."""
    times = [seen for seen in log if _is_time(seen)]
    onsets = [seen for seen in times if seen.named(f"onset|t?({BAD})")]
    onsets.sort(key=lambda seen: not seen.named("onset"))
    lasted = [seen for seen in times if seen.named(LASTED) and seen not in onsets]
    if onsets or lasted:
        return onsets, lasted
    # In any language: a time that some shots lack, or else a time that is the last number.
    onsets = [seen for seen in times if len(seen.values) < seen.cells.total()][-1:]
    last = [seen for seen in log if len(seen.values)][-1:]
    return onsets, [seen for seen in last if seen in times and not onsets]


def _is_time(seen: Seen) -> bool:
    if not len(seen.values) or seen.named(PROGRAMMED) or set(seen.values.tolist()) <= {0, 1}:
        return False
    if seen.unit is not None:
        return convertible(seen.unit, "s")
    return seen.named(rf"onset|t($|_|{BAD})|at$|{LASTED}|time")


def _marks_of_none(onset: Seen, blank: bool) -> list[str]:
    """The cells that say that there was no onset: words, impossible times, or else a `blank`."""

    def is_mark(cell: str) -> bool:
        try:
            return not 0 < (time := float(cell.replace(",", "."))) < 1e99 or time in PLACEHOLDERS
        except ValueError:
            return cell in NOTHING or re.fullmatch(rf">.*|(?!{DUD})\D+", cell) is not None

    return sorted(filter(is_mark, onset.cells)) or [""] * (blank and "" in onset.cells)


def _take_verdicts(found: Outcomes, seen: Seen, has_onset: bool) -> None:
    """A column of yes and no, or of words such as ok, locked and disrupted."""
    words = [word for word, _ in seen.cells.most_common() if word and not re.match(DUD, word)]
    flags = {re.sub(r"\.0*(e\+00)?$", "", word) for word in words}
    if flags & NO - {"ok"} and flags <= YES | NO:
        if seen.named(BAD) or (seen.named(f"{VERDICT}|{GOOD}") and not has_onset):
            found.columns["event" if seen.named(BAD) else "censored"] = seen
    elif seen.named(f"{VERDICT}|{BAD}") and not (seen.named(PROGRAMMED) or len(seen.values)):
        good = [word for word in words if re.match(GOOD, word) or word in NOTHING]
        if not good and "" not in seen.cells:
            good = [word for word in words if not re.search(BAD, word)]
        if 0 < len(bad := [word for word in words if word not in good]) <= 8 and not found.endings:
            found.columns["ending"], found.stable["ending"] = seen, good or [""]
            found.endings = {
                word: _ending_name(seen.name if word in TICKS else word) for word in bad
            }


def _ending_name(words: str) -> str:
    known = next((name for stem, name in NAMES.items() if stem in words), None)
    rest = re.sub(r"\b(onset|time|t|at|of|to|until)\b", "", words.replace("_", " "))
    return known or " ".join(rest.split()) or "mode"
