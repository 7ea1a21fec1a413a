"""How a shot went: as a person says, as its traces show, and as its campaign counts that."""

from collections.abc import Collection, Mapping
from typing import Any

from nextshot.control import checks
from nextshot.control.log.entries import RecordedShot
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import DISRUPTION
from nextshot.data_pipeline.errors import InputError, Parameter, joined
from nextshot.data_pipeline.outcome import SAME_TIME_STEPS, Outcome
from nextshot.data_pipeline.shot import ShotInfo

LABEL_FIELDS = {"outcome", "onset", "stable_until", "endings", "why", "reviewed"}
LabelFields = dict[str, Any]
"""The `LABEL_FIELDS` of a record. `endings` is None while the traces may still tell them."""


def typed_label(
    onset: float | None,
    stable_until: float | None,
    fault: str | None,
    not_fired: str | None,
    endings: dict[str, float] | None = None,
) -> LabelFields | None:
    """The outcome that a person gave, if any."""
    given: dict[str, object] = {"event": onset, "ended": endings or None if onset is None else None}
    given |= {"stable": stable_until, "fault": fault, "not_fired": not_fired}
    outcomes = [name for name, value in given.items() if value is not None]
    if len(outcomes) > 1:
        raise InputError(
            "A shot has one outcome: give one of ",
            joined(map(Parameter, ("onset", "stable_until", "fault", "not_fired"))),
            ". For a gyrotron that tripped, give the outcome with ",
            Parameter("trip"),
            ".",
        )
    if not outcomes:
        return None
    times = {"onset": onset, "stable_until": stable_until, "endings": endings}
    return {"outcome": outcomes[0], **times, "why": fault or not_fired, "reviewed": True}


def typed_endings(
    device: Device, ending: str | Mapping[str, float] | None, onset: float | None
) -> tuple[float | None, dict[str, float] | None]:
    """The event's onset and those of the others, from a name for `onset` or a time for each."""
    if isinstance(ending, Mapping):
        began = {
            device.ending_named(checks.text("ending", name)): checks.elapsed(device, "ending", time)
            for name, time in ending.items()
        }
        own = began.pop(device.event_key, onset)
        if onset not in (None, own):
            raise InputError(f"The {device.event.name} is given two onsets. Keep one.")
        return own, began
    if ending is None:
        return onset, None
    key = device.ending_named(checks.text("ending", ending))
    if onset is None:
        name = device.endings[key].name
        raise InputError(f"Say when the {name} began, with ", Parameter("onset"), ".")
    return (onset, None) if key == device.event_key else (None, {key: onset})


def label_of(record: RecordedShot) -> LabelFields:
    return {name: getattr(record, name) for name in LABEL_FIELDS}


def detected_label(device: Device, counted: Collection[str], info: ShotInfo) -> LabelFields:
    if (fault := info.stated.updated(info.label).fault) is not None:
        return (typed_label(None, None, fault, None) or {}) | {"reviewed": False}
    times = {"onset": info.onset, "stable_until": info.stable_until}
    found = times | {"endings": other_endings(device, info) or None, "why": None, "reviewed": False}
    return found | {"outcome": judged(device, counted, found, info)["outcome"]}


def other_endings(device: Device, shot: ShotInfo | RecordedShot) -> dict[str, float]:
    return {key: time for key, time in shot.began(device).items() if key != device.event_key}


def with_traced_endings(
    device: Device, counted: Collection[str], label: LabelFields, info: ShotInfo, *, whole: bool
) -> LabelFields:
    """With the endings that the traces show and the person has not denied.

    `whole` says that the label lists all that came. Any outcome explains a mere collapse, and a
    stable shot had none that counts.
    """
    shown = other_endings(device, info)
    if label["why"] is not None or not shown:
        return label
    if label["reviewed"] and any(flag.startswith("unresolved: collapse") for flag in info.flags):
        shown.pop(DISRUPTION, None)
    until = label["stable_until"] if label["outcome"] == "stable" else 0
    kept = {key: time for key, time in shown.items() if key not in counted or time >= until}
    filled = label | {"endings": ({} if whole else kept) | (label["endings"] or {})}
    if label["onset"] is None and label["stable_until"] is None:
        filled["stable_until"] = info.stable_until
    return filled


def judged(
    device: Device, counted: Collection[str], label: LabelFields, info: ShotInfo | None
) -> dict[str, Any]:
    """A record's `outcome` and `counts_as`, in a campaign that those endings spoil a shot of."""
    if label["why"] is not None:
        return {"outcome": label["outcome"], "counts_as": None}
    times = {name: label[name] for name in ("onset", "stable_until", "endings")}
    seen = ShotInfo(shot=0, **times, watched_until=info.watched_until if info else None)
    ended = seen.ended(device, counted)
    by_event = ended is None or ended.ending in (None, device.event_key)
    plain = Outcome.of(seen.onset, seen.stable_until)
    same = (ended and (ended.time, ended.event)) == (plain and (plain.time, plain.event))
    return {
        "outcome": seen.outcome if by_event or seen.onset is not None else "ended",
        "counts_as": None if by_event and same else ended,
    }


def first_onset(label: LabelFields) -> float | None:
    onsets = [label["onset"], *(label["endings"] or {}).values()]
    return min((time for time in onsets if time is not None), default=None)


def agree(device: Device, one: LabelFields, other: LabelFields) -> bool:
    """Whether the outcome is the same, and began at about the same time."""
    onsets = [
        first_onset(each) if each["outcome"] == "ended" else each["onset"] for each in (one, other)
    ]
    close = abs((onsets[0] or 0) - (onsets[1] or 0)) <= SAME_TIME_STEPS * device.time.step
    return one["outcome"] == other["outcome"] and close
