"""What an ingest did: the shots kept, each one skipped and why, and the coverage of each signal."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.shot import Shot


class Result(NamedTuple):
    """What became of one shot.

    Attributes:
        status: added, updated, unchanged or skipped.
        outcome: event, stable or unresolved; or why it was skipped.
        filled: The share of flat-top that each of its signals covers.
        ending: How it ended, when every ending counts; None if it was stable or is unresolved.
    """

    shot: int
    status: str
    outcome: str
    flags: tuple[str, ...] = ()
    filled: tuple[tuple[str, float], ...] = ()
    ending: str | None = None

    @classmethod
    def of(cls, shot: Shot, status: str, device: Device) -> Self:
        info, filled, flags = shot.info, [], shot.info.flags
        if info.start is not None and info.end is not None:
            half = device.time.step / 2
            held = (device.times > info.start - half) & (device.times < info.end + half)
            for name, values in shot.signals.items():
                known = np.isfinite(values if values.ndim == 1 else values[:, values.shape[1] // 2])
                filled.append((name, float(known[held].sum() / max(held.sum(), 1))))
        unknown = [name for name in device.settings if name not in info.settings]
        if (heating := device.heating) and info.settings.get(heating.power) == 0:
            unknown = [name for name in unknown if name not in heating.settings]
        if unknown:
            flags += (f"unknown settings: {', '.join(unknown)}",)
        if ended := info.ended(device):  # it is unresolved only where the event alone counts
            flags = tuple(flag.removeprefix("unresolved: ") for flag in flags)
        ending = ended.ending if ended else None
        return cls(info.shot, status, info.outcome, flags, tuple(filled), ending)


@dataclass
class IngestReport:
    """The results of one ingest, by shot."""

    archive: str
    device: Device = field(repr=False)
    sources: list[dict[str, Any]] = field(default_factory=list)
    results: dict[int, Result] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    relabelled: list[dict[str, object]] = field(default_factory=list, repr=False)

    def add_source(self, name: str, layout: str, shots: int, notes: list[str]) -> None:
        self.sources.append({"source": name, "layout": layout, "shots": shots, "notes": notes})

    def add(self, result: Result) -> None:
        """Note a result. Of a shot in several sources, the first change to the archive is told."""
        earlier = self.results.get(result.shot)
        if earlier is not None and earlier.status != "skipped":
            if result.status == "skipped":
                self.notes.append(f"one copy of shot {result.shot} was skipped: {result.outcome}")
                return
            if earlier.status != "unchanged":
                result = result._replace(status=earlier.status)
        self.results[result.shot] = result

    @property
    def kept(self) -> list[int]:
        return sorted(shot for shot, result in self.results.items() if result.status != "skipped")

    @property
    def skipped(self) -> dict[int, str]:
        """Why each skipped shot was skipped."""
        results = sorted(self.results.items())
        return {shot: result.outcome for shot, result in results if result.status == "skipped"}

    @property
    def first_trouble(self) -> str:
        """One sentence for an ingest that kept nothing."""
        reasons = [f"Shot {shot}: {why.rstrip('.')}." for shot, why in self.skipped.items()]
        return next(iter(reasons + [f"{note.rstrip('.')}." for note in self.notes]), "")

    def summary(self) -> dict[str, Any]:
        """All of the report, ready for JSON."""
        kept = [self.results[shot] for shot in self.kept]
        statuses, outcomes = Counter(r.status for r in kept), Counter(r.outcome for r in kept)
        endings = Counter(r.ending or r.outcome for r in kept)
        filled, flagged = defaultdict(list), defaultdict(list)
        for result in kept:
            for name, share in result.filled:
                filled[name].append(share)
            for flag in result.flags:
                flagged[_kind(flag)].append(result.shot)
        coverage = {
            name: {"shots": len(shares), "filled": round(float(np.mean(shares or [0.0])), 3)}
            for name, shares in ((name, filled.get(name, [])) for name in self.device.signals)
        }
        return {
            "archive": self.archive,
            "sources": self.sources,
            "kept": len(kept),
            **{status: statuses[status] for status in ("added", "updated", "unchanged")},
            "outcomes": {name: outcomes[name] for name in ("event", "stable", "unresolved")},
            "endings": {
                name: endings[name] for name in (*self.device.endings, "stable", "unresolved")
            },
            "skipped": [{"shot": shot, "why": why} for shot, why in self.skipped.items()],
            "flags": [{"flag": flag, "shots": shots} for flag, shots in flagged.items()],
            "coverage": coverage if filled else {},
            "notes": self.notes,
            "relabelled": self.relabelled,
        }


def _kind(flag: str) -> str:
    """A flag without its time or size, so that shots flagged for one reason are told together."""
    flag = re.sub(r"it reaches [^,]+, where \S+ is the most expected", "it is too large", flag)
    return re.sub(r" (at|after) [-+\d.e]+ s", lambda m: "" if m[1] == "at" else " a time", flag)
