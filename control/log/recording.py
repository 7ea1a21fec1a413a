"""From what an operator says of a shot to its record, and how that meets an earlier record."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nextshot.control import checks
from nextshot.control.log import labels
from nextshot.control.log.decisions import find_proposal
from nextshot.control.log.entries import Origin, RecordedShot, Role, ScenarioSummary
from nextshot.control.log.labels import LabelFields, label_of
from nextshot.control.log.state import State
from nextshot.control.log.ties import Tie, find_tie, replaced, same_settings, tie_shot
from nextshot.control.wording import endings_text, label, named, quantity, settings_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, Parameter, Part, joined
from nextshot.data_pipeline.prepare.preparation import (
    flat_top_means,
    prepare_shot,
    with_every_setting,
)
from nextshot.data_pipeline.shot import Facts, Shot, ShotInfo
from nextshot.models.observation import complete_settings, departures, shown_window, trip_time

FAR_SHOTS = 1000
"""A shot number this far from the expected one may be a typo."""
CLEARABLE = ("trip", "off_scenario")
NO_PROPOSAL = 0
"""In place of a proposal's id: the shot ran none of them."""


class ConflictError(InputError):
    """A shot is already recorded, differently."""

    def __init__(self, message: Part, recorded: RecordedShot, offered: RecordedShot) -> None:
        super().__init__(message)
        self.recorded, self.offered = recorded, offered

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parts, self.recorded, self.offered)


@dataclass(frozen=True)
class Account:
    """What one call says of a shot, already checked. `file` names the stored copy of `fetched`."""

    shot: int
    settings: dict[str, float] = field(default_factory=dict)
    label: LabelFields | None = None
    measured: dict[str, float] = field(default_factory=dict)
    fetched: Shot | None = None
    file: str | None = None
    trip: float | None = None
    off_scenario: str | None = None
    day: str | None = None
    proposal: int | None = None
    clear: frozenset[str] = frozenset()
    correct: bool = False
    archived: bool = False
    role: Role | None = None
    assume_usual: bool = False
    """An actuator was freed while this was being said, so it can't have been given."""
    every_ending: bool = False
    """`label` lists all the endings that came, whatever the traces show."""

    def with_traces(self, device: Device, shot: Shot, store: Callable[[Shot], str]) -> "Account":
        if shot.info.shot != self.shot:
            raise InputError(f"The source holds shot {shot.info.shot}, not shot {self.shot}.")
        grid = (len(device.times), device.rho_points)
        for name, values in shot.signals.items():
            signal = device.signals.get(name)
            if signal is None or values.shape != grid[: 1 + signal.profile]:
                raise InputError(
                    f"The signal {name} of shot {self.shot} does not fit {device.name} as this "
                    "campaign knows it. Read the shot with the campaign's fetch."
                )
        measured = flat_top_means(device, Shot(shot.info)) | self.measured  # those that it states
        fetched = with_every_setting(device, shot)
        return replace(self, measured=measured, fetched=fetched, file=store(shot))

    def beside_traces(
        self, device: Device, earlier: RecordedShot, counted: Collection[str]
    ) -> "Account":
        """A row of a shot table counts as typed, so that it never replaces the traces on record."""
        if self.fetched is None or self.fetched.signals:
            return self
        row = self.fetched.info
        label = labels.detected_label(device, counted, row) | {"reviewed": True}
        news = {
            name: value
            for name, value in row.settings.items()
            if name not in earlier.settings
            or self.correct
            or not same_settings(device, {name: value}, earlier.settings)
        }
        return replace(
            self,
            settings=news | self.settings,
            label=self.label or (None if label["outcome"] == "unresolved" else label),
            fetched=None,
            file=None,
        )


def to_clear(names: Collection[str], **given: object) -> frozenset[str]:
    """The checked names of what a correction removes."""
    chosen = frozenset([names] if isinstance(names, str) else names)
    for name in chosen:
        if given[checks.choice("clear", name, CLEARABLE)] is not None:
            raise InputError(Parameter(name), " is both given and cleared. Keep one.")
    return chosen


class Recorder:
    """Joins an account with whatever is already recorded of that shot."""

    def __init__(
        self, device: Device, state: State, account: Account, read: Callable[[str], Shot]
    ) -> None:
        self.earlier = earlier = state.records.get(account.shot)
        self.counted = state.setup.counted(device)
        stored = read(earlier.traces) if earlier and earlier.traces else None
        self.stored = stored and with_every_setting(device, stored)
        if earlier and self.stored and self.stored.signals:
            account = account.beside_traces(device, earlier, self.counted)
        self.device, self.state, self.account = device, state, account
        fetched = account.fetched and with_every_setting(device, account.fetched)
        self.traces = fetched or self.stored
        self.proposal, self.in_doubt = self._tie()
        self.logged = state.proposals[self.proposal] if self.proposal else None
        self.plan = self.logged.plan if self.logged else None
        self.scenario = self._scenario()

    def new(self) -> list[RecordedShot]:
        """The record to append, or none if the log already says all of this."""
        account, earlier = self.account, self.earlier
        if earlier is None and account.correct:
            raise InputError(
                f"Shot {account.shot} is not recorded, so there is nothing to correct."
            )
        offered = self._record()
        if earlier is None:
            return [offered]
        if offered.model_copy(update={"warnings": earlier.warnings}) == earlier:
            return []
        if not (account.correct or self._only_adds(earlier, offered)):
            raise ConflictError(
                (
                    f"Shot {account.shot} is already recorded, differently.\n"
                    f"  recorded: {earlier.describe(self.device)}\n"
                    f"  offered:  {offered.describe(self.device)}\n"
                    "To replace it, record it again with ",
                    Parameter("correct", True),
                    ".",
                ),
                earlier,
                offered,
            )
        return [offered]

    def _tie(self) -> Tie:
        """The proposal that is named, or else the log's. Delivered settings may settle a doubt."""
        account, state = self.account, self.state
        if account.proposal == NO_PROPOSAL:
            return Tie()
        if account.proposal is not None:
            basis = state.proposals[find_proposal(state, account.proposal)].basis
            known = state.as_of(basis).records.get(account.shot)
            if self.earlier and known and known.fired:
                raise InputError(
                    f"Proposal {account.proposal} was made after shot {account.shot} was "
                    "recorded, so the shot can't have run it. Give an earlier one as ",
                    Parameter("proposal"),
                    ".",
                )
            return Tie(account.proposal)
        delivered = account.settings | (self.traces.info.settings if self.traces else {})
        return tie_shot(self.device, state, account.shot, delivered)

    def _scenario(self) -> ScenarioSummary:
        """That of the accepted plan, even if the setup has changed since the shot was fired."""
        state, earlier, proposal = self.state, self.earlier, self.proposal
        newly_tied = earlier is None or earlier.proposal != proposal
        if proposal and newly_tied and state.verdict(proposal) == "accepted":
            return state.setup_at(state.proposals[proposal].basis).scenario
        return state.scenarios[earlier.scenario] if earlier else state.setup.scenario

    def _record(self) -> RecordedShot:
        account, label = self.account, self._with_traced_endings(self._label())
        trip = self._given_or_earlier("trip")
        denied = "trip" in account.clear or bool(self.earlier and self.earlier.no_trip)
        if trip is None and not denied:
            trip = self._detected_trip()
        info = self._measure(label, trip)
        plan, reference = self.plan, self.scenario.reference_info
        planned = dict(plan.settings) if plan else None
        fired = label["outcome"] != "not_fired"
        settings, origins = self._settings(info, planned if fired else None)
        as_planned = same_settings(self.device, planned or {}, settings)
        record = RecordedShot(
            shot=account.shot,
            day=self._given_or_earlier("day") or self.state.day_of_shot(info.day if info else None),
            **label | labels.judged(self.device, self.counted, label, info),
            trip=trip,
            heated=shown_window(self.device, info, trip or denied) if info else None,
            no_trip=denied and trip is None,
            settings=settings,
            origins=origins,
            measured=(self.earlier.measured if self.earlier else {}) | account.measured,
            knots=plan.knots if plan and as_planned else (),
            planned=planned,
            proposal=self.proposal,
            p_stable=self.logged.forecast.p_stable if self.logged else None,
            off_scenario=self._given_or_earlier("off_scenario"),
            departures=tuple(departures(self.device, reference, info)) if info else (),
            flags=info.flags if info else (),
            scenario=self.scenario.name,
            traces=account.file or (self.earlier.traces if self.earlier else None),
            from_table=bool(self.traces and not self.traces.signals),
            simulated=bool(info and info.simulated),
            role=self._role(),
        )
        self._require_settings(record)
        return record.model_copy(update={"warnings": tuple(self._warnings(record))})

    def _role(self) -> Role:
        """As given, or else as on record, unless the shot is newly tied to a proposal."""
        earlier, number = self.earlier, self.proposal
        if self.account.role:
            return self.account.role
        if earlier and number in (None, earlier.proposal):
            return earlier.role
        plans = (number,) if number else self.in_doubt
        roles = {self.state.proposals[plan].question.role for plan in plans}
        return roles.pop() if len(roles) == 1 else "optimized"

    def _given_or_earlier(self, name: str) -> Any:
        if name in self.account.clear:
            return None
        given = getattr(self.account, name)
        return getattr(self.earlier, name, None) if given is None else given

    def _label(self) -> LabelFields:
        """A person's word wins over the rule's, if that person saw the traces or agrees anyway."""
        account, earlier = self.account, self.earlier
        if account.label:
            return account.label
        if account.fetched:
            detected = labels.detected_label(self.device, self.counted, account.fetched.info)
            from_table = self.stored is not None and not self.stored.signals
            if earlier and from_table and detected["outcome"] == "unresolved":
                return label_of(earlier)
            stands = (
                earlier is not None
                and earlier.reviewed
                and not account.correct
                and (
                    earlier.traces is not None
                    or earlier.outcome == "fault"
                    or detected["outcome"] == "unresolved"
                    or labels.agree(self.device, detected, label_of(earlier))
                )
            )
            if not stands:
                return detected
        if earlier is None:
            raise InputError(
                f"Say how shot {account.shot} went: give its onset, the time that it was stable "
                "until, a fault, why it was not fired, or a source to read it from."
            )
        return label_of(earlier)

    def _with_traced_endings(self, label: LabelFields) -> LabelFields:
        if self.traces is None:
            return label | {"endings": label["endings"] or None}
        account, earlier, whole = self.account, self.earlier, self.account.every_ending
        if not account.label and earlier and label == label_of(earlier):
            whole = label["endings"] is not None and account.file in (None, earlier.traces)
        info = self.traces.info
        return labels.with_traced_endings(self.device, self.counted, label, info, whole=whole)

    def _detected_trip(self) -> float | None:
        """When the heating fell, unless the plan was for it to fall or to end."""
        window, plan = self.scenario.heating_window, self.plan
        if self.traces is None or window is None or self.device.heating is None:
            return None
        settings, knots = (plan.settings, plan.knots) if plan else ({}, ())
        window = self.device.heating_window(settings | self.account.settings, window)
        powers = [controls[self.device.heating.power] for _, controls in knots]
        planned = any(np.diff(powers) < -0.1 * max(powers, default=0))
        return None if planned else trip_time(self.device, self.traces.info, window)

    def _measure(self, label: LabelFields, trip: float | None) -> ShotInfo | None:
        """What the traces say, measured again if a person has moved the end of the useful part."""
        if self.traces is None:
            return None
        info, survived = self.traces.info, labels.first_onset(label) or label["stable_until"]
        detected = labels.detected_label(self.device, self.counted, info)
        if not survived or not self.traces.signals:
            return info
        same_endings = (label["endings"] or {}) == (info.endings or {})
        if trip and trip < survived and trip != info.heating_lost:
            facts = Facts(stable_until=trip)
        elif labels.agree(self.device, label, detected) and same_endings:
            return info
        else:
            facts = Facts(**{name: label[name] for name in ("onset", "stable_until", "endings")})
        again = prepare_shot(
            self.device,
            info.shot,
            self.traces.signals,
            stated=info.stated,
            label=facts,
            volume=self.traces.volume,
        ).info
        flags = tuple(flag for flag in info.flags if not flag.startswith("unresolved"))
        measured = {"settings": again.settings, "scenario": again.scenario, "flags": flags}
        return info.model_copy(update=measured)

    def _settings(
        self, info: ShotInfo | None, planned: dict[str, float] | None
    ) -> tuple[dict[str, float], dict[str, Origin]]:
        """Each setting from its best source: a correction, traces, typing, and last the plan."""
        account, earlier = self.account, self.earlier
        measured = info.settings if info else {}
        found: dict[str, tuple[float, Origin]] = {}
        if earlier:
            sure = (name for name in earlier.origins if name not in earlier.assumed)
            found = {name: (earlier.settings[name], earlier.origins[name]) for name in sure}
        corrected = {name: source for name, source in found.items() if source[1] == "corrected"}
        found |= {name: (value, "typed") for name, value in account.settings.items()}
        found |= {name: (value, "traces") for name, value in measured.items()} | corrected
        if account.fetched is None or account.correct:
            found |= {n: (v, "corrected") for n, v in account.settings.items() if found[n][0] != v}
        if complete_settings(self.device, {n: source[0] for n, source in found.items()}) is None:
            # A plan or a record may be older than the freeing of an actuator.
            older = planned or (found and (earlier or account.assume_usual))
            usual = self.state.setup.usual(self.scenario) if older else {}
            for name, value in (usual | (planned or {})).items():
                found.setdefault(name, (value, "assumed"))
        names = [name for name in self.device.settings if name in found]
        return {name: found[name][0] for name in names}, {name: found[name][1] for name in names}

    def _require_settings(self, record: RecordedShot) -> None:
        known = complete_settings(self.device, record.settings) is not None
        if not (known or self.traces or (record.survived is None and not record.endings)):
            if self.in_doubt:
                raise InputError(
                    f"{self._doubt()} Name the one that it ran as ",
                    Parameter("proposal"),
                    ", or give its settings or its traces.",
                )
            missing = [name for name in self.device.settings if name not in record.settings]
            raise InputError(
                f"Shot {record.shot} has no value for ",
                joined(named(self.device, name) for name in missing),
                ", and no open proposal to assume them from. Give each, or the shot's traces.",
            )

    def _doubt(self) -> str:
        choices = " or ".join(
            f"proposal {number} (for shot {self.state.proposals[number].question.shot})"
            for number in self.in_doubt
        )
        return f"It is not clear whether shot {self.account.shot} ran {choices}."

    def _only_adds(self, earlier: RecordedShot, offered: RecordedShot) -> bool:
        """Whether the new version completes the earlier one and contradicts nobody."""
        account = self.account
        fuller = _samples(account.fetched) > _samples(self.stored)
        said = ("outcome", "onset", "why") + ("stable_until",) * (earlier.outcome != "ended")
        same_label = all(getattr(earlier, name) == getattr(offered, name) for name in said) and (
            (earlier.endings or {}).items() <= (offered.endings or {}).items()
        )
        undecided = earlier.outcome == "unresolved" and not (earlier.reviewed and earlier.endings)
        redetected = fuller and not (earlier.reviewed or offered.reviewed)
        as_typed = all(earlier.settings.get(n, v) == v for n, v in account.settings.items())
        return (
            (same_label or redetected or undecided)
            and (fuller or (offered.traces == earlier.traces and as_typed))
            and all(earlier.measured.get(n, v) == v for n, v in account.measured.items())
            and account.day in (None, earlier.day)
            and account.role in (None, earlier.role)
            and account.trip in (None, earlier.trip)
            and account.off_scenario in (None, earlier.off_scenario)
            and all(getattr(earlier, name) is None for name in account.clear)
            and earlier.proposal in (None, offered.proposal)
        )

    def _tie_warnings(self, record: RecordedShot) -> list[str]:
        state, number, warnings = self.state, self.proposal, []
        if self.in_doubt:
            warnings.append(f"{self._doubt()} It has no proposal until you name one.")
        if number is None:
            if self.account.proposal is None and (offered := find_tie(state, record.shot).proposal):
                warnings = warnings or [f"It did not run proposal {offered}, and has no proposal."]
            return warnings
        if not same_settings(self.device, record.planned or {}, record.settings):
            planned = settings_text(self.device, record.planned or {})
            warnings.append(f"It differs from proposal {number} ({planned}). Check that it ran it.")
        if record.assumed and state.verdict(number) != "accepted":
            warnings.append(
                f"Proposal {number} was never accepted, and the shot is assumed to have run it. "
                "If it did not, correct its settings."
            )
        elif record.assumed and self.account.proposal is None and not self.earlier:
            warnings += [
                f"It is taken to have run proposal {number}, which replaced proposal {earlier}."
                for earlier in replaced(state, number)[-1:]
            ]
        meant = state.proposals[number].question.shot
        if state.ran.get(number, record.shot) != record.shot:
            warnings.append(f"Shot {state.ran[number]} is on record with proposal {number} too.")
        elif meant != record.shot and meant not in state.records:
            warnings.append(f"It is taken to have run proposal {number}, made for shot {meant}.")
        return warnings

    def _warnings(self, record: RecordedShot) -> list[str]:
        device, account = self.device, self.account
        warnings = self._tie_warnings(record) if record.fired else []
        overruled = {n: v for n, v in account.settings.items() if record.settings[n] != v}
        if not same_settings(device, overruled, record.settings):
            typed = settings_text(device, overruled)
            warnings.append(f"The traces disagree with what was typed ({typed}), and win.")
        began = record.began(device)
        shown = labels.other_endings(device, self.traces.info) if self.traces else {}
        if not record.why and (denied := [key for key in shown if key not in began]):
            warnings.append(
                f"Its traces show {endings_text(device, denied, 'and')}. Your outcome wins."
            )
        if ignored := [key for key in began if key not in self.counted]:
            warnings.append(f"The campaign's setup does not count {endings_text(device, ignored)}.")
        if record.outcome == "unresolved":
            warnings.append("It teaches nothing until you record its onset or that it was stable.")
        elif record.survived and complete_settings(device, record.settings) is None:
            missing = (label(device, n) for n in device.settings if n not in record.settings)
            warnings.append(f"It teaches nothing while these are unknown: {', '.join(missing)}.")
        if record.tripped and record.trip:
            warnings.append(f"It counts only as stable until {quantity(record.trip, 's')}.")
        if any(flag.startswith("missing") for flag in record.flags):
            warnings.append("To complete it, read it again once the missing signals are there.")
        expected = self.state.next_shot
        if not (self.earlier or account.archived) and abs(record.shot - expected) > FAR_SHOTS:
            warnings.append(
                f"The shot expected next was {expected}. If {record.shot} is a typo, withdraw it."
            )
        if account.archived and record.outcome != "unresolved":
            warnings.append("The archive has this shot too. This record takes its place.")
        return warnings


def _samples(shot: Shot | None) -> int:
    if shot is None:
        return -1
    measured = sum(int(np.isfinite(values).sum()) for values in shot.signals.values())
    return measured + len(shot.info.settings) + (shot.info.survived is not None)
