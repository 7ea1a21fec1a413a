"""Tables with a row for each shot, or for each of its modes: settings, outcomes, labels."""

import datetime
import re
from collections import defaultdict
from typing import Any, get_args

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.origins import Origin
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Facts, Launch
from nextshot.data_pipeline.sources.base import ShotTable
from nextshot.data_pipeline.sources.tables.columns import origins_of, read_times, shot_rows
from nextshot.data_pipeline.sources.tables.table import Table
from nextshot.data_pipeline.units import conversion, reread_as, true_unit

SPREADSHEET_EPOCH = datetime.date(1899, 12, 30)
YES = {"1", "true", "yes", "y", "t"}
NO = {"0", "false", "no", "n", "f"}


class _Rows:
    """What each row says, by quantity, and the first thing that is wrong with it."""

    def __init__(self, table: Table, device: Device) -> None:
        self.table, self.device = table, device
        self.values: dict[int, dict[str, Any]] = defaultdict(dict)
        self.settings: dict[int, dict[str, float]] = defaultdict(dict)
        self.problems: dict[int, str] = {}
        self.found: set[str] = set()

    def refuse(self, row: int, why: str) -> None:
        self.problems.setdefault(row, f"line {self.table.lines[row]}: {why}")

    def read_time(self, name: str) -> None:
        if (found := read_times(self.table, self.device, name)) is None:
            return
        self.found.add(name)
        self.problems |= found[1]
        for row in np.flatnonzero(~np.isnan(found[0])).tolist():
            time = self.values[row][name] = round(float(found[0][row]), 9)
            if not min(0, self.device.time.start) < time + (name == "start") or (
                time > self.device.latest_time
            ):
                self.refuse(row, f"{name} is {time:g} s, off the shot clock; blank means none")

    def read_text(self, name: str) -> None:
        if (found := self.table.find(origins_of(self.device, name))) is not None:
            self.found.add(name)
            for row, text in enumerate(self.table.texts(found[0])):
                if text is not None:
                    self.values[row][name] = text

    def read_setting(self, name: str) -> None:
        setting, signal = self.device.settings[name], self.device.signals.get(name)
        targets = [Origin(name=f"{name}_target")] if setting.role == "context" else []
        if (found := self.table.find(targets + origins_of(self.device, name))) is None:
            return
        self.found.add(name)
        column, origin = found
        claimed = unit = origin.unit or setting.unit
        values, problems = self.table.numbers(column, claimed)
        self.problems |= problems
        try:
            if signal is not None and signal.unit == setting.unit:
                unit = true_unit(values * origin.scale, claimed, signal)
            values = values * origin.scale * conversion(unit, setting.unit)
        except InputError as error:
            raise InputError(f"{self.table.name}, {name}: {error}. Check its unit.") from None
        if unit != claimed:
            self.table.notes.append(reread_as(name, claimed, unit))
        low, high = setting.range
        lowest = max(2 * low - high, 0) if low >= 0 else 2 * low - high
        for row in np.flatnonzero(~np.isnan(values)).tolist():
            value = self.settings[row][name] = float(f"{values[row]:.12g}")
            if not lowest <= value <= 2 * high - low:
                self.refuse(row, f"{name} is {value:g}, far outside {low:g} to {high:g}")

    def facts(self, row: int) -> Facts:
        """What a row states. Raises InputError if it can't be used."""
        values = self.values[row]
        if (event := self._had_event(row)) is not None:
            # Survival tables give one time, and say in another column which kind it is.
            time = values.pop("onset", values.get("time", None if event else values.get("end")))
            if event:
                values.pop("stable_until", None)
            if time is not None:
                values.setdefault("onset" if event else "stable_until", time)
        if "category" in values and not self._truth(row, "category"):
            values.pop("onset", None)
        if "onset" in values and values.pop("stable_until", -np.inf) > values["onset"]:
            self.refuse(row, "it has an onset and is also stable until later; blank one of them")
        if values.get("fault", "").lower() in NO:
            del values["fault"]
        if "day" in values:
            values["day"] = _day(values["day"])
        if "launch" in values:
            values["launch"] = re.sub(
                r"([-_ ]?(eccd|current|ip))?\.?$", "", values["launch"].lower()
            )
            if values["launch"] not in get_args(Launch):
                self.refuse(row, f"launch is '{values['launch'][:40]}', not co, counter or radial")
        if row in self.problems:
            raise InputError(self.problems[row])
        known = {name: value for name, value in values.items() if name in Facts.model_fields}
        return Facts(settings=self.settings[row], **known)

    def _had_event(self, row: int) -> bool | None:
        if "event" in self.values[row]:
            return self._truth(row, "event")
        return not self._truth(row, "censored") if "censored" in self.values[row] else None

    def _truth(self, row: int, name: str) -> bool:
        text = self.values[row].get(name, "").lower()
        word = re.sub(r"[.,]0*(e\+00)?$", "", text)
        if word not in YES | NO:
            self.refuse(row, f"{name} is '{text[:40]}', not 1 or 0")
        return word in YES


def read_shot_table(table: Table, device: Device) -> ShotTable:
    """Each shot's facts. In a table of intervals, a shot's onset is its first interval's start."""
    by_shot, rows = shot_rows(table, device), _Rows(table, device)
    for name in device.settings:
        rows.read_setting(name)
    for name in ("onset", "stable_until", "start", "end"):
        rows.read_time(name)
    for name in ("fault", "day", "launch", "event", "censored"):
        rows.read_text(name)
    if rows.found & {"event", "censored"}:
        rows.read_time("time")
    if intervals := table.find([Origin(name="t_end")]) is not None:
        rows.read_text("category")
    if not rows.found - {"event", "censored", "category"}:
        wanted = ", ".join([*device.settings, "onset", "stable_until"])
        raise InputError(
            f"{table.name} has no traces against a time column, and none of {wanted}. It has "
            f"{', '.join(table.headings[:20])}. Rename them, or map them in a --device file."
        )
    facts, refused = {}, {}
    for shot, own in by_shot.items():
        try:
            if problem := table.misshapen(own):
                raise InputError(problem)
            facts[shot] = _agreed([rows.facts(row) for row in own.tolist()], intervals)
        except InputError as error:
            refused[shot] = str(error)
    if "onset" in rows.found and (blank := sum(not own.has_outcome for own in facts.values())):
        table.notes.append(f"shots with no outcome: {blank}; a stable one needs a stable_until")
    return ShotTable(table.name, facts, refused, table.closing_notes())


def _agreed(rows: list[Facts], intervals: bool) -> Facts:
    if intervals:
        return min(rows, key=lambda facts: np.inf if facts.onset is None else facts.onset)
    if any(facts != rows[0] for facts in rows):
        raise InputError("it has several rows, which differ; keep one")
    return rows[0]


def _day(text: str) -> str:
    """A run day's name. It only groups shots, so any spelling does, less the time of day."""
    text = re.sub(r"[T ,]+\d{1,2}:\d\d.*", "", text)
    if re.fullmatch(r"[3-6]\d{4}", text):
        return (SPREADSHEET_EPOCH + datetime.timedelta(int(text))).isoformat()
    for spelling in ("%Y/%m/%d", "%d.%m.%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y"):
        try:
            return datetime.datetime.strptime(text, spelling).date().isoformat()
        except ValueError:
            continue
    return text[:40]
