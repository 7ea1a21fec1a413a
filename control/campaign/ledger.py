"""The half of a campaign that keeps the books: shots, notes and changes."""

import copy
import getpass
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from nextshot.control import checks
from nextshot.control.campaign import create, queries
from nextshot.control.log.entries import Note, RecordedShot, Setup, Withdrawal
from nextshot.control.log.folder import LOG, Folder
from nextshot.control.log.recording import Account, Recorder, typed_label
from nextshot.control.log.state import State
from nextshot.control.log.store import Log
from nextshot.control.optimizers.base import Settings
from nextshot.control.plans.state import HardwareState
from nextshot.control.report.logbook import LogbookRow, logbook, logbook_csv
from nextshot.data_pipeline.errors import Command, InputError, require_folder
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import Shot


class Ledger:
    """What `Campaign` logs and reads back. Only `configure` ever loads torch."""

    def __init__(self, folder: str | Path) -> None:
        require_folder(Path(folder), "a campaign", LOG, (Command("init"), " starts a campaign."))
        self.folder = Path(folder).absolute()
        self._log = Log(self.folder / LOG)
        self._files = Folder(self.folder, self.setup.model)
        self._who = login()
        self.device = self._files.device
        self.model_folder = self._files.model_folder

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        return cls(folder)

    def __repr__(self) -> str:
        return f"Campaign.open({str(self.folder)!r})"

    def as_user(self, name: str) -> Self:
        """The same campaign, signing its entries with `name`."""
        signed = copy.copy(self)
        signed._who = checks.text("name", name)
        return signed

    # What stands now

    @property
    def revision(self) -> int:
        """The id of the log's newest entry."""
        return self._log.read().revision

    @property
    def setup(self) -> Setup:
        return self._log.read().setup

    @property
    def limits(self) -> dict[str, Span]:
        return dict(self.setup.limits)

    @property
    def hardware_state(self) -> HardwareState:
        return self.setup.hardware

    @property
    def simulated(self) -> bool:
        return self._log.read().simulated

    @property
    def next_shot(self) -> int:
        return self._log.read().next_shot

    @property
    def shots_left(self) -> int:
        state = self._log.read()
        return state.shots_left(state.run_day)

    @property
    def shots(self) -> list[RecordedShot]:
        """The recorded shots by number, as last corrected."""
        return [record.detached() for record in self._log.read().shots]

    def status(self) -> dict[str, Any]:
        """How the campaign stands, as plain JSON values."""
        return queries.status(self._files, self._log.read())

    # Recording

    def fetch(self, source: str | Path, number: int) -> Shot:
        """Read a shot from a file or an mdsplus:// URL, to look at before it is recorded."""
        from nextshot.data_pipeline.ingest.pipeline import fetch_shot

        return fetch_shot(source, self.device, checks.shot_number(number))

    def record(
        self,
        shot: int,
        settings: Settings | None = None,
        *,
        onset: float | None = None,
        stable_until: float | None = None,
        fault: str | None = None,
        not_fired: str | None = None,
        source: str | Path | Shot | None = None,
        trip: float | None = None,
        off_scenario: str | None = None,
        day: str | None = None,
        correct: bool = False,
    ) -> RecordedShot:
        """Record how a shot went. The same record again changes nothing.

        Args:
            settings: As delivered. The traces win over these, and the proposal fills in the rest.
            fault: What failed. Like `not_fired`, such a shot teaches nothing.
            source: A file, an mdsplus:// URL or a fetched shot. A typed outcome wins over the one
                found in it. Reading it again later adds what was missing.
            trip: When a gyrotron tripped. The shot then counts only up to that time.
            off_scenario: Why the shot departed from the reference, if no traces show that.
            day: The run day; by default the source's, or today.
            correct: Amend an earlier record, keeping whatever is not given.

        Raises:
            ConflictError: The shot is already recorded, differently.
        """
        device, shot = self.device, checks.shot_number(shot)
        times = checks.times(device, onset=onset, stable_until=stable_until, trip=trip)
        texts = checks.texts(fault=fault, not_fired=not_fired, off_scenario=off_scenario)
        account = Account(
            shot,
            checks.settings(device, {} if settings is None else settings),
            typed_label(times["onset"], times["stable_until"], texts["fault"], texts["not_fired"]),
            trip=times["trip"],
            off_scenario=texts["off_scenario"],
            day=None if day is None else checks.day(day),
            correct=correct,
            archived=shot in self._files.history(self.setup.scenario.recipe.until),
        )
        if source is not None:
            fetched = source if isinstance(source, Shot) else self.fetch(source, shot)
            account = account.with_traces(device, fetched, self._files.store_traces)
        read = self._files.read_traces
        state = self._log.append(self._who, lambda now: Recorder(device, now, account, read).new())
        return state.records[shot].detached()

    def withdraw(self, shot: int, why: str) -> None:
        """Take back a record that was made under the wrong number. The log keeps both entries."""
        withdrawal = Withdrawal(shot=checks.shot_number(shot), why=checks.text("why", why))

        def entries(state: State) -> list[Withdrawal]:
            if withdrawal.shot not in state.records:
                raise InputError(f"Shot {shot} is not recorded, so there is nothing to withdraw.")
            return [withdrawal]

        self._log.append(self._who, entries)

    def traces(self, shot: int) -> Shot | None:
        """A recorded shot's signals, if it has any."""
        record = self._log.read().records.get(shot)
        return self._files.traces(record) if record else None

    def note(self, text: str, shot: int | None = None) -> None:
        about = None if shot is None else checks.shot_number(shot)
        note = Note(text=checks.text("text", text), shot=about)

        def entries(state: State) -> list[Note]:
            last = state.entries[-1]
            return [] if (last.body, last.who) == (note, self._who) else [note]

        self._log.append(self._who, entries)

    # Changes, each of which makes earlier proposals stale

    def set_gyrotron(
        self,
        name: str,
        *,
        out: bool | None = None,
        power: float | None = None,
        stuck: float | None = None,
        restore: bool = False,
    ) -> HardwareState:
        """Take a gyrotron out or back, derate it (MW), note a stuck mirror (°), or restore it."""

        def change(setup: Setup) -> dict[str, Any]:
            return {
                "hardware": setup.hardware.change(
                    self.device, name, out=out, power=power, stuck=stuck, restore=restore
                )
            }

        return self._change(change).hardware

    def set_limits(self, limits: Mapping[str, Span | None]) -> dict[str, Span]:
        """Set the named limits and keep the others. None removes one."""

        def change(setup: Setup) -> dict[str, Any]:
            merged = checks.limits(self.device, checks.merged(self.device, setup.limits, limits))
            create.require_feasible(self.device, merged)
            return {"limits": merged}

        return dict(self._change(change).limits)

    def configure(
        self,
        *,
        max_step: Mapping[str, float | None] | None = None,
        shots_per_day: int | None = None,
        reference: int | None = None,
        heating_window: Span | None = None,
        horizon: float | None = None,
        kernel: str | None = None,
        optimizer: str | None = None,
        progress: Progress = silent,
    ) -> Setup:
        """Change what `create` set, keeping the log.

        A new reference, window, horizon or kernel takes as long as `create`. The reference
        may be a shot of the archive, or one recorded here with its traces.
        """
        device, before = self.device, self.setup

        def steps(setup: Setup) -> dict[str, float]:
            return checks.steps(device, checks.merged(device, setup.max_step, max_step or {}))

        steps(before)
        fields: dict[str, Any] = {}
        if shots_per_day is not None:
            fields["shots_per_day"] = checks.shot_count("shots_per_day", shots_per_day)
        if optimizer is not None:
            fields["optimizer"] = create.checked_optimizer(optimizer, has_model=bool(before.model))
        recipe = create.checked_recipe(
            device,
            before.scenario.recipe,
            reference=reference,
            heating_window=heating_window,
            horizon=horizon,
            kernel=kernel,
        )
        if recipe != before.scenario.recipe:
            own = None if recipe.reference is None else self.traces(recipe.reference)
            fields["scenario"] = self._files.build_scenario(recipe, before.seed, progress, own)
        return self._change(lambda setup: fields | {"max_step": steps(setup)})

    # Writing up

    def logbook(self) -> list[LogbookRow]:
        """A row for each entry of the log, oldest first."""
        return logbook(self.device, self._log.read())

    def logbook_csv(self) -> str:
        return logbook_csv(self.logbook())

    def owns(self, path: str | Path) -> bool:
        """Whether writing there would damage the campaign."""
        return self._files.holds(Path(path))

    def _change(self, fields: Callable[[Setup], dict[str, Any]]) -> Setup:
        def entries(state: State) -> list[Setup]:
            changed = state.setup.model_copy(update=fields(state.setup))
            return [] if changed == state.setup else [changed]

        return self._log.append(self._who, entries).setup


def login() -> str:
    try:
        return os.environ.get("NEXTSHOT_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
