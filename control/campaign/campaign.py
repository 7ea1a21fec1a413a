"""One experiment: its log, its proposals and its write-up, behind one object."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from warnings import warn

from nextshot.control import checks
from nextshot.control.campaign import queries, questions, telling
from nextshot.control.campaign.draft import early_onsets
from nextshot.control.campaign.gate import Candidate, Gate
from nextshot.control.campaign.proposal import Proposal
from nextshot.control.campaign.proposing import Proposer
from nextshot.control.campaign.setup import changes, create
from nextshot.control.campaign.setup.aims import Aims
from nextshot.control.campaign.update import Update, prepare_update
from nextshot.control.export import files as export
from nextshot.control.goals.goal import checked_measurements
from nextshot.control.log import cautions, decisions, labels, queue, ties, usual
from nextshot.control.log.entries import (
    ROLES,
    LoggedRequest,
    LoggedTold,
    Note,
    Queued,
    Recipe,
    RecordedShot,
    Setup,
    Withdrawal,
)
from nextshot.control.log.folder import LOG, Folder, Sources
from nextshot.control.log.recording import Account, Recorder, to_clear
from nextshot.control.log.state import State
from nextshot.control.log.store import Log, login
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER, Settings
from nextshot.control.plans.state import HardwareState
from nextshot.control.report.logbook import LogbookRow, logbook, logbook_csv
from nextshot.control.studies import references, stopping
from nextshot.control.studies.highest import Highest, search_highest
from nextshot.control.studies.ladder import Ladder, Series, read_series
from nextshot.control.studies.planning import plan_ladder
from nextshot.control.wording import shots_text
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.description import Setting
from nextshot.data_pipeline.device.freeing import freeable, freed
from nextshot.data_pipeline.errors import Command, InputError
from nextshot.data_pipeline.files import campaign_holding, require_folder, require_not_campaigns
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import Shot
from nextshot.models.forecast import Forecast
from nextshot.models.observation import Observation

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

    from nextshot.control.studies.postmortem import PostMortem
    from nextshot.models.fast.model import Model
    from nextshot.models.slow.predictive.botorch_model import SlowModel
    from nextshot.models.support.verdicts import Support


class Campaign:
    """An experiment's folder. Make one with `create`, and come back to it with `open`.

    Every call sees what other threads and processes have logged, and whatever a call logs is on
    disk when it returns. Times are seconds on the shot clock. Reading and recording load no torch.
    """

    def __init__(self, folder: str | Path) -> None:
        require_folder(Path(folder), "a campaign", LOG, (Command("init"), " starts a campaign."))
        self.folder = Path(folder).absolute()
        self._log = Log(self.folder / LOG)
        self._folder = Folder(self.folder, self._log.read().setups[0].model)
        self._who = login()
        self._proposers: dict[Folder, Proposer] = {}

    @classmethod
    def create(
        cls,
        folder: str | Path,
        archive: Archive | str | Path,
        model: "Model | str | Path | None" = None,
        reference: int | None = None,
        *,
        maximize: str | None = None,
        minimize: str | None = None,
        chance: float | None = None,
        free: Collection[str] = (),
        require: Sequence[str] = (),
        endings: Collection[str] = "all",
        limits: Mapping[str, Span] | None = None,
        max_step: Settings | None = None,
        heating_window: Span | None = None,
        horizon: float | None = None,
        shots_per_day: int = 8,
        kernel: str = "matern52",
        until: int | None = None,
        seed: int = 0,
        optimizer: str = DEFAULT_OPTIMIZER,
        prior: str | None = None,
        time_zone: str | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Start a campaign in a new folder, which gets its own copy of the archive and the model.

        Args:
            model: Without one, the campaign runs on the GP alone. A `Model` that was loaded on a
                GPU rolls the prior out there; the few rollouts between shots use the CPU.
            reference: The past shot to repeat. With a model, a typical one is the default. With
                neither, the GP learns from every shot of the archive.
            maximize, minimize: A setting, or else a state signal's mean in flat-top before the
                onset. With neither, the campaign seeks stable shots.
            chance: Of staying stable, which that goal must keep; by default 0.7.
            free: Context, or actuators such as "torque", for the optimizer to choose as well.
            require: Linear bounds on settings and quantities, such as "pinj + ech_power <= 12";
                and caps on endings, such as "disruption <= 10%".
            endings: Those of the device's that spoil a shot.
            limits: The lowest and highest value allowed, by setting.
            max_step: The largest change from the last shot, by control.
            heating_window: When the heating comes on and goes off; by default, as in the reference.
            horizon: The time that a shot must reach; by default, the end of flat-top.
            until: Learn from no later shot of the archive.
            optimizer: What chooses the controls: a built-in name, or `package.module:factory`.
            prior: Your own predictor in place of a model, as `package.module:function`.
            time_zone: That of run days, as in "America/Los_Angeles"; by default the host's.
        """
        archive = archive if isinstance(archive, Archive) else Archive.open(archive)
        aims = Aims(maximize, minimize, chance, free=free, require=require, max_step=max_step or {})
        setup = create.first_setup(archive.device, aims, limits or {})
        recipe = create.checked_recipe(
            freed(archive.device, setup.chosen),
            Recipe(),
            reference=reference,
            heating_window=heating_window,
            horizon=horizon,
            kernel=kernel,
            until=until,
            endings=endings,
            prior=prior,
        )
        options = dict(setup) | {
            "shots_per_day": checks.shot_count("shots_per_day", shots_per_day),
            "seed": checks.whole("seed", seed, 0, 2**32 - 1),
            "optimizer": create.checked_optimizer(optimizer, has_model=bool(model or prior)),
            "time_zone": None if time_zone is None else checks.time_zone(time_zone),
        }
        create.create_campaign(Path(folder).resolve(), archive, model, recipe, options, progress)
        return cls(folder)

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

    def load(self) -> None:
        """Load the models now, so that the first proposal is as quick as the rest."""
        self.hypotheses()

    # What stands now

    @property
    def revision(self) -> int:
        """The id of the log's newest entry."""
        return self._log.read().revision

    @property
    def setup(self) -> Setup:
        return self._log.read().setup

    @property
    def model_folder(self) -> Path | None:
        return self._sources.model_folder

    @property
    def device(self) -> Device:
        """The archive's, with a control for whatever is freed or is the goal."""
        return self._files.device

    @property
    def freeable(self) -> dict[str, Setting]:
        """What `free` can name."""
        return freeable(self._folder.device)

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
        """The coming shot: the one that the newest proposal is for, or else after the last."""
        return self._log.read().next_shot

    @property
    def shots_left(self) -> int:
        state = self._log.read()
        return state.shots_left(state.run_day)

    @property
    def shots(self) -> list[RecordedShot]:
        """The recorded shots by number, as last corrected."""
        return [record.detached() for record in self._log.read().shots]

    @property
    def default_settings(self) -> dict[str, float]:
        """Where the next shot's settings start from: what an edit keeps, or else mid-range."""
        state, device = self._log.read(), self.device
        return usual.whole(device, state.setup, usual.default_settings(device, state))

    @property
    def default_context(self) -> dict[str, float]:
        return usual.default_context(self.device, self._log.read())

    @property
    def warnings(self) -> list[str]:
        """What to know of the setup and the queue."""
        return cautions.warnings(self.device, self._log.read())

    @property
    def outdated_exports(self) -> dict[str, str]:
        """By who made it, why their last export for a shot to come no longer holds."""
        return cautions.outdated_exports(self.device, self._log.read())

    def status(self) -> dict[str, Any]:
        """How the campaign stands, as plain JSON values."""
        return queries.status(self._files, self._log.read())

    @property
    def proposal(self) -> Proposal | None:
        """The newest proposal, unless it was rejected. It may be stale."""
        state = self._log.read()
        return None if state.on_the_table is None else self._view(state, state.on_the_table)

    @property
    def accepted(self) -> Proposal | None:
        """The accepted plan that the coming shot is taken to run. It may be stale."""
        state = self._log.read()
        number = ties.find_tie(state, state.next_shot).proposal
        return self._view(state, number) if number and state.verdict(number) == "accepted" else None

    @property
    def proposals(self) -> list[Proposal]:
        state = self._log.read()
        return [self._view(state, number) for number in state.proposals]

    @property
    def reference_shot(self) -> Shot | None:
        return self._files.scenario(self.setup.scenario).reference

    def get_proposal(self, proposal: Proposal | int | None = None) -> Proposal:
        """A logged proposal by its id; by default, the newest."""
        if isinstance(proposal, Proposal):
            if proposal.id is None:
                raise InputError("That proposal is not logged. To run its settings, use edit.")
            proposal = proposal.id
        state = self._log.read()
        return self._view(state, decisions.find_proposal(state, proposal))

    def proposal_behind(self, shot: int, delivered: Settings | None = None) -> Proposal | None:
        """The proposal that a shot's record has, or would have if it were made now."""
        state = self._log.read()
        number = ties.tie_shot(self.device, state, shot, delivered or {}).proposal
        return None if number is None else self._view(state, number)

    def proposals_in_doubt(self, shot: int, delivered: Settings | None = None) -> list[Proposal]:
        """Those that a shot may have run, if nothing tells which. `record` then asks."""
        state = self._log.read()
        tie = ties.tie_shot(self.device, state, shot, delivered or {})
        return [self._view(state, number) for number in tie.in_doubt]

    # Asking

    def propose(
        self,
        context: Settings | None = None,
        *,
        exploration: float | str = "balanced",
        shots_left: int | None = None,
        shot: int | None = None,
        day: str | None = None,
        knots: Sequence[float] = (),
        skip_queue: bool = False,
        chance: float | None = None,
    ) -> Proposal:
        """Propose the next shot, and log that. Asking the same again returns the same entry.

        A queued shot comes first, with its own context, unless `skip_queue` is set.

        Args:
            context: What the experiment dictates, such as `{"beta_n": 3.2}`.
            exploration: From "cautious" (0) through "balanced" (0.5) to "exploring" (1).
            shots_left: Today, this one included; by default, what remains of `shots_per_day`.
            knots: Times between which the controls may move; by default, they are constant.
            chance: In place of the goal's, to pick another point of the trade-off.
        """
        state, context = self._log.read(), {} if context is None else context
        shot, day = questions.shot_and_day(state, shot, day)
        queued = None if skip_queue else queue.first_for(state, shot)
        question = questions.for_optimizer(
            self.device,
            state,
            self.default_context | dict(context) if queued else context,
            exploration=exploration,
            shots_left=shots_left,
            shot=shot,
            day=day,
            knots=knots,
            chance=chance,
        )
        if queued:
            question = queue.in_turn(self.device, state, question, queued)
        proposal = self._candidate(state, question)
        if not isinstance(proposal, int):
            state = self._log.append(
                self._who, lambda now: decisions.log_proposal(self.device, now, proposal)
            )
        return self._view(state, decisions.find_proposal(state, None))

    def predict(
        self, settings: Settings, shot: int | None = None, *, day: str | None = None
    ) -> Forecast:
        """Forecast a shot with exactly these settings, whatever the limits and the hardware.

        The heating is one Gaussian; or, for the settings on the table, that plan's summed beams.
        """
        state = self._log.read()
        whole, (shot, day) = self._whole(settings), questions.shot_and_day(state, shot, day)
        plan = state.proposals[state.on_the_table].plan if state.on_the_table else None
        planned = plan and plan.settings == whole and not plan.knots
        beams = plan.deposition(self.device) if plan and planned else None
        with self._proposer.advisor(state) as advisor:
            return advisor.forecast(whole, shot, day, deposition=beams)

    def doubts(self, settings: Settings) -> list[str]:
        """Reasons to distrust a forecast for these settings, such as a lack of data there."""
        state = self._log.read()
        with self._proposer.advisor(state) as advisor:
            doubts = [advisor.outside_data(self._whole(settings)), *advisor.warnings]
        return [*filter(None, doubts), *early_onsets(self._files, state)]

    def what_if(self, settings: Settings) -> Proposal:
        """What `edit` would give, without logging it."""
        state = self._log.read()
        trial = self._candidate(state, questions.for_edit(self.device, state, settings))
        proposal = state.proposals[trial] if isinstance(trial, int) else trial
        return Proposal(self._files, self._log, proposal, None)

    def highest(
        self, name: str | None = None, chance: float = 0.8, context: Settings | None = None
    ) -> Proposal | None:
        """The shot with the highest value of a context that stays stable with that chance."""
        return self.search_highest(name, chance, context).proposal

    def search_highest(
        self, name: str | None = None, chance: float = 0.8, context: Settings | None = None
    ) -> Highest:
        """`highest`, with the range that was searched and an interval for the answer."""
        return search_highest(self._proposer, self._log, name, chance, context or {})

    def recompute(self, proposal: Proposal | int | None = None) -> Proposal:
        """Work a past proposal out again, from the log as it stood then."""
        state = self._log.read()
        logged = state.proposals[self.get_proposal(proposal).id or 0]
        then = state.as_of(logged.basis)
        again = self._proposer_for(then.setup).propose(then, logged.question)
        return Proposal(self._files, self._log, again, None)

    def stability_map(
        self, settings: Settings, x: str, y: str | None = None, points: int = 40
    ) -> "xr.Dataset":
        """The `prior` and `posterior` chance of stability against x and y, all else held."""
        axes = [x] if y is None else [y, x]
        return queries.stability_map(self._proposer, self._log.read(), settings, axes, points)

    def botorch_model(self, quantities: Sequence[str] = ()) -> "SlowModel":
        """The slow model for the coming shot: its chance of staying stable, then `quantities`."""
        from nextshot.models.slow.predictive.botorch_model import SlowModel

        state, device = self._log.read(), self.device
        with self._proposer.advisor(state) as advisor:
            predictive = advisor.predictive(state.next_shot, state.run_day)
            fitted = {
                name: predictive.quantity(
                    checks.known(device, name, device.quantities, "measured signal")
                )
                for name in quantities
            }
        return SlowModel(replace(predictive, quantity=fitted.__getitem__), quantities)

    def observations(self) -> tuple[list[Observation], list[Observation]]:
        """The archive's similar shots and the campaign's own, as the GP is told them."""
        state = self._log.read()
        history = self._files.scenario(state.setup.scenario).without(state.settled).history
        return list(history), self._proposer.observations(state, state.shots)

    def nearest(self, settings: Settings, count: int = 5) -> list[Observation]:
        with self._proposer.advisor(self._log.read()) as advisor:
            return advisor.nearest(self._whole(settings), count)

    def trips(self) -> dict[int, float]:
        """For each archived or recorded shot that counts only up to a gyrotron's trip, its time."""
        return queries.trips(self._files, self._log.read())

    def hypotheses(self) -> list[str]:
        """What seems to have changed on the machine, in words."""
        state = self._log.read()
        with self._proposer.advisor(state) as advisor:
            return advisor.hypotheses(state.next_shot, state.run_day)

    def explain(self, shot: int | None = None) -> "PostMortem":
        """What happened in a recorded shot, by default the last, as far as was known after it."""
        from nextshot.control.studies.postmortem import examine

        state, device = self._log.read(), self.device
        known = [record.shot for record in state.shots if record.teaches(device)]
        shot = max(known, default=None) if shot is None else checks.shot_number(shot)
        if shot is None or shot not in known:
            choice = f"Choose among {shots_text(known)}." if known else "Record one first."
            raise InputError(f"Only a shot with an outcome and settings can be explained. {choice}")
        record = state.records[shot]
        setup = [each for each in state.setups if each.scenario.name == record.scenario][-1]
        records = {number: each for number, each in state.records.items() if number <= shot}
        then = replace(state, records=records, setups=[*state.setups, setup])
        return examine(self._proposer_for(setup), then, record)

    # Deciding

    def accept(self, proposal: Proposal | int | None = None, *, why: str = "") -> Proposal:
        """Accept a proposal, by default the newest. A stale, replaced or unsafe one is refused."""
        return self._gate.accept(self.get_proposal(proposal).id or 0, checks.reason(why))

    def reject(self, proposal: Proposal | int | None = None, *, why: str = "") -> Proposal:
        chosen, why = self.get_proposal(proposal), checks.reason(why)
        self._log.append(
            self._who, lambda now: decisions.log_decision(now, chosen.id or 0, "rejected", why)
        )
        return chosen

    def edit(self, settings: Settings, *, why: str = "") -> Proposal:
        """Accept your own settings. Those left out are as in `default_settings`."""
        state, why = self._log.read(), checks.reason(why)
        question = questions.for_edit(self.device, state, settings)
        return self._gate.accept(self._candidate(state, question), why)

    def repeat(self, of: int | None = None, *, shot: int | None = None, why: str = "") -> Proposal:
        """Accept a past shot's settings once more; by default, the last shot's without a fault."""
        state, why = self._log.read(), checks.reason(why)
        question = questions.for_repeat(self.device, state, of, shot)
        return self._gate.accept(self._candidate(state, question), why)

    def export(
        self,
        out: str | Path,
        format: str | None = None,
        *,
        practice: bool = False,
        settings: Settings | None = None,
    ) -> list[Path]:
        """Write the proposal on the table, or one for `settings`, and log it as accepted.

        Without a format, the ending of `out` picks one, or else it is the control system's target.
        """
        out, state = Path(out), self._log.read()
        format = export.format_for(out) if format is None else format
        export.check_format(format)
        require_not_campaigns(out)
        if settings:
            own = settings.keys() & set(self.device.controls)
            ask = questions.for_edit if own else questions.for_optimizer
            candidate = self._candidate(state, ask(self.device, state, settings))
        else:
            candidate = decisions.find_proposal(state, None)
        folder = out if out.is_dir() else out.parent
        files = self._gate.export(candidate, format, out, practice=practice)
        return [folder / name for name in files]

    def export_files(
        self,
        format: str,
        *,
        practice: bool = False,
        proposal: Proposal | int | None = None,
        preview: bool = False,
    ) -> dict[str, bytes]:
        """The files of an export by name. Unless it is a `preview`, that accepts the proposal."""
        export.check_format(format)
        number = self.get_proposal(proposal).id or 0
        if preview:
            return self._gate.preview(number, format, practice=practice)
        before = self.accepted
        files = self._gate.export(number, format, None, practice=practice)
        if before and before.id in self.get_proposal(number).replaces:
            warn(
                f"This export accepted proposal {number} in place of proposal {before.id}. To "
                "look without accepting, give preview=True.",
                stacklevel=2,
            )
        return files

    # Recording

    def fetch(self, source: str | Path, number: int) -> Shot:
        """Read a shot from a file or an mdsplus:// URL, to look at before it is recorded."""
        from nextshot.data_pipeline.ingest.pipeline import fetch_shot

        number = checks.shot_number(number)
        return fetch_shot(source, self.device, number, time_zone=self.setup.time_zone)

    def record(
        self,
        shot: int,
        settings: Settings | None = None,
        *,
        onset: float | None = None,
        stable_until: float | None = None,
        ending: str | Mapping[str, float] | None = None,
        fault: str | None = None,
        not_fired: str | None = None,
        source: str | Path | Shot | None = None,
        measured: Mapping[str, float] | None = None,
        trip: float | None = None,
        off_scenario: str | None = None,
        day: str | None = None,
        proposal: Proposal | int | None = None,
        clear: Collection[str] = (),
        correct: bool = False,
        role: str | None = None,
    ) -> RecordedShot:
        """Record how a shot went. The same record again changes nothing.

        Args:
            settings: As delivered. The traces win over these, and the proposal fills in the rest.
            ending: What began at `onset`, if not the device's event; or the time of each that came.
            fault: What failed. Like `not_fired`, such a shot teaches nothing.
            source: A file, an mdsplus:// URL or a fetched shot. A typed outcome wins over the one
                found in it. Reading it again later adds what was missing.
            measured: State signals' means in flat-top before the onset, which win over the traces.
            trip: When a gyrotron tripped. The shot then counts only up to that time.
            off_scenario: Why the shot departed from the reference, if no traces show that.
            day: The run day; by default the source's, or today.
            proposal: The one that it ran, or 0 for none; by default, the one accepted for it.
            clear: "trip" or "off_scenario", to remove that from the record.
            correct: Amend an earlier record, keeping whatever is not given.
            role: "optimized", "control", "scan" or "reference"; by default, its proposal's.

        Raises:
            ConflictError: The shot is already recorded, differently.
        """
        device, shot = self.device, checks.shot_number(shot)
        times = checks.times(device, onset=onset, stable_until=stable_until, trip=trip)
        texts = checks.texts(fault=fault, not_fired=not_fired, off_scenario=off_scenario)
        if isinstance(proposal, Proposal):
            proposal = self.get_proposal(proposal).id
        onset, endings = labels.typed_endings(device, ending, times["onset"])
        said = onset, times["stable_until"], texts["fault"], texts["not_fired"], endings
        account = Account(
            shot,
            checks.settings(device, {} if settings is None else settings),
            labels.typed_label(*said),
            every_ending=isinstance(ending, Mapping),
            measured=checked_measurements(device, {} if measured is None else measured),
            trip=times["trip"],
            off_scenario=texts["off_scenario"],
            day=None if day is None else checks.day(day),
            proposal=None if proposal is None else checks.shot_number(proposal, "proposal"),
            clear=to_clear(clear, trip=trip, off_scenario=off_scenario),
            correct=correct,
            archived=shot in self._sources.history(self.setup.scenario.recipe.until),
            role=None if role is None else checks.choice("role", role, ROLES),
        )
        if source is not None:
            fetched = source if isinstance(source, Shot) else self.fetch(source, shot)
            account = account.with_traces(device, fetched, self._files.store_traces)

        def entries(now: State) -> list[RecordedShot]:
            files = self._folder.choosing(now.setup)
            overtaken = files.device.settings.keys() != device.settings.keys()
            told = replace(account, assume_usual=overtaken)
            return Recorder(files.device, now, told, files.read_traces).new()

        return self._log.append(self._who, entries).records[shot].detached()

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
        change = partial(HardwareState.change, out=out, power=power, stuck=stuck, restore=restore)
        device = self.device
        return self._change(lambda now: {"hardware": change(now.hardware, device, name)}).hardware

    def set_limits(self, limits: Mapping[str, Span | None]) -> dict[str, Span]:
        """Set the named limits and keep the others. None removes one."""
        return dict(self._change(partial(create.with_limits, self.device, limits)).limits)

    def configure(
        self,
        *,
        maximize: str | None = None,
        minimize: str | None = None,
        chance: float | None = None,
        free: Collection[str] = (),
        no_goal: bool = False,
        no_free: Collection[str] = (),
        require: Sequence[str] | None = None,
        endings: Collection[str] | None = None,
        max_step: Mapping[str, float | None] | None = None,
        shots_per_day: int | None = None,
        reference: int | None = None,
        heating_window: Span | None = None,
        horizon: float | None = None,
        kernel: str | None = None,
        optimizer: str | None = None,
        prior: str | None = None,
        time_zone: str | None = None,
        progress: Progress = silent,
    ) -> Setup:
        """Change what `create` set, keeping the log.

        A new reference, window, horizon, kernel or `endings` takes as long as `create`. The
        reference may be a shot of the archive, or one recorded here with its traces.

        `free` adds to what is free, and may take as long. `no_free` makes a context dictated
        again; an actuator stays free, and a limit holds it. `require` replaces all requirements.
        An empty `time_zone` is the host's. Naming an `optimizer` or a `prior` allows its code.
        """
        change = changes.of_options(
            self._files,
            self._log.read(),
            aims=Aims(maximize, minimize, chance, no_goal, free, require, no_free, max_step or {}),
            shots_per_day=shots_per_day,
            optimizer=optimizer,
            time_zone=time_zone,
            progress=progress,
            reference=reference,
            heating_window=heating_window,
            horizon=horizon,
            kernel=kernel,
            prior=prior,
            endings=endings,
        )
        return self._change(change)

    # The whole experiment

    def plan(
        self,
        ladder: Series | None = None,
        context: Settings | None = None,
        *,
        shots: int | None = None,
        without: Sequence[str | Sequence[str]] | None = None,
        day: str | None = None,
        progress: Progress = silent,
    ) -> Ladder:
        """Rehearse a day on each rung of a ladder, such as "beta_n=2.8:3.4:0.2". Nothing is logged.

        Args:
            context: The rest of the context; by default, as it last was.
            shots: In a day; by default, `shots_per_day`.
            without: Sets of gyrotrons to rehearse without; by default the strongest one and two.
        """
        held = checks.context(self.device, self.default_context | dict(context or {}))
        state = self._log.read()
        return plan_ladder(self._files, state, ladder, held, shots, without, day, progress)

    def references(self, like: Mapping[str, float]) -> list[references.Candidate]:
        """The archive's best references for a wanted scenario, such as `{"ip": 1.0}`."""
        sources = self._sources
        among = sources.history(self.setup.scenario.recipe.until)
        return references.rank_references(sources.archive, like, sources.model, among)

    def support(self) -> "dict[str, Support]":
        """What the archive's shots of this scenario can tell of each control, as `check` has it."""
        from nextshot.models.slow.similar_shots import similar_shots
        from nextshot.models.support.verdicts import judge_controls

        archive, scenario = self._sources.archive, self.setup.scenario
        known = archive.up_to(scenario.recipe.until)
        return judge_controls(
            archive.device, similar_shots(archive.device, known, scenario.reference_info)
        )

    @property
    def queue(self) -> dict[int, Queued]:
        """The shots that wait, in order, by their entry in the log."""
        return dict(self._log.read().queue)

    def enqueue(
        self,
        role: str,
        settings: Settings | None = None,
        *,
        count: int = 1,
        why: str = "",
        again: bool = True,
    ) -> dict[int, Queued]:
        """Queue shots, and return the queue. What is not given is as in the last optimized one.

        A "control" has no heating, unless controls are given. A "reference" repeats the reference
        shot's settings. Of an "optimized" shot, only the context is fixed. Without `again`, a
        repeat of your last addition adds nothing while that waits, so a retry is safe.
        """
        kind, count = checks.choice("role", role, ROLES), checks.shot_count("count", count)
        shot = partial(queue.one_shot, role=kind, given=settings or {}, why=checks.reason(why))
        return self._add(lambda device, state: [shot(device, state)] * count, again=again)

    def scan(
        self, scan: Series, settings: Settings | None = None, *, why: str = "", again: bool = True
    ) -> dict[int, Queued]:
        """Queue a shot for each value of one setting, such as "ech_center=0.4:0.5:0.05"."""
        (name, values), why = read_series(self.device, "scan", scan), checks.reason(why)
        shots = partial(queue.scan, name=name, values=values, given=settings or {}, why=why)
        return self._add(shots, again=again)

    def dequeue(self, entry: int | None = None) -> dict[int, Queued]:
        """Take one shot out of the queue, or all of them."""
        return dict(self._log.append(self._who, partial(queue.removal, entry=entry)).queue)

    @property
    def told(self) -> dict[int, LoggedTold]:
        """What people have told of the machine, by its entry in the log."""
        return dict(self._log.read().told)

    def tell(
        self,
        *,
        changed: bool = False,
        unchanged: bool = False,
        offset: Settings | None = None,
        q2: float | None = None,
        since: int | None = None,
        why: str = "",
    ) -> dict[int, LoggedTold]:
        """Say what you know of the machine. Later shots may still overrule it.

        Args:
            changed: It has just been worked on, with an effect that is not known.
            unchanged: Nothing has been done to it since the last shot, though a night has passed.
            offset: How much higher than set a control comes out.
            q2: The measured radius of the q=2 surface, in rho.
            since: The first shot for which this holds; by default, the coming one.
        """
        told = telling.statements(
            freed(self._folder.device, self.setup.scenario.recipe.free),
            self._log.read(),
            lambda: self._usual_shot().surfaces.get("q=2"),
            changed=changed,
            unchanged=unchanged,
            offset=offset or {},
            q2=q2,
            since=since,
            why=checks.reason(why),
        )
        return dict(self._log.append(self._who, partial(telling.entries, told=told)).told)

    def retract(self, entry: int) -> dict[int, LoggedTold]:
        """Take back something that was told."""
        return dict(self._log.append(self._who, partial(telling.retraction, entry=entry)).told)

    def advice(self, context: Settings | None = None) -> stopping.Advice:
        """Whether more shots at this context, by default the latest, are likely to add anything."""
        held = checks.context(self.device, self.default_context | dict(context or {}))
        return stopping.advise(self._proposer, self._log.read(), held)

    def update(
        self,
        archive: Archive | str | Path | None = None,
        model: "Model | str | Path | None" = None,
        *,
        force: bool = False,
        progress: Progress = silent,
    ) -> Update:
        """Take a newer archive or model; or with neither, fine-tune on the campaign's shots.

        A model that forecasts worse than the present one is taken only with `force`.
        """
        from nextshot.models.fast.model import Model

        archive = Archive.open(archive) if isinstance(archive, str | Path) else archive
        model = Model.load(model) if isinstance(model, str | Path) else model
        state = self._log.read()
        update = prepare_update(self._folder, state, archive, model, force=force, progress=progress)
        self._log.append(self._who, update.entries)
        return update

    # Writing up

    def logbook(self) -> list[LogbookRow]:
        """A row for each entry of the log, oldest first."""
        return logbook(self.device, self._log.read())

    def logbook_csv(self) -> str:
        return logbook_csv(self.logbook())

    def owns(self, path: str | Path) -> bool:
        """Whether writing there would damage the campaign."""
        return campaign_holding(Path(path)) == self.folder.resolve()

    def report(self) -> str:
        """The write-up, as one self-contained HTML page."""
        from nextshot.control.report.html import render_report

        state = self._log.read()
        chances = queries.usual_map(self._proposer, state)
        return render_report(self._files, state, chances, self.hypotheses())

    def shots_frame(self) -> "pd.DataFrame":
        """A row for each shot: its role, outcome and settings, and the forecast before it."""
        from nextshot.control.report.frames import shots_frame

        return shots_frame(self.device, self._log.read())

    def proposals_frame(self) -> "pd.DataFrame":
        """A row for each proposal, with the decision on it and the shot that ran it."""
        from nextshot.control.report.frames import proposals_frame

        return proposals_frame(self.device, self._log.read())

    def plot(self) -> "Figure":
        """Each shot's settings, planned and delivered, marked by its result."""
        from nextshot.control.report.html import settings_figure

        return settings_figure(self.device, self._log.read())

    def _add(
        self, make: Callable[[Device, State], list[Queued]], *, again: bool
    ) -> dict[int, Queued]:
        def entries(state: State) -> list[Queued]:
            shots = make(self._folder.choosing(state.setup).device, state)
            return queue.addition(state, shots, None if again else self._who)

        return dict(self._log.append(self._who, entries).queue)

    def _change(self, change: changes.Change) -> Setup:
        with self._log.locked(self._who) as log:
            changes.apply(change, self._folder, log)
        return log.state.setup

    @property
    def _files(self) -> Folder:
        return self._folder.choosing(self.setup)

    @property
    def _proposer(self) -> Proposer:
        return self._proposer_for(self.setup)

    def _proposer_for(self, setup: Setup) -> Proposer:
        files = self._folder.choosing(setup)
        return self._proposers.get(files) or self._proposers.setdefault(files, Proposer(files))

    @property
    def _sources(self) -> Sources:
        return self._folder.under(self.setup.scenario.recipe)

    def _usual_shot(self) -> Proposal:
        """The optimizer's choice at the latest context, not logged."""
        state = self._log.read()
        question = questions.for_optimizer(self.device, state, self.default_context)
        return Proposal(self._files, self._log, self._proposer.propose(state, question), None)

    @property
    def _gate(self) -> Gate:
        return Gate(self._files, self._log, self._who)

    def _view(self, state: State, number: int) -> Proposal:
        return Proposal.logged(self._files, self._log, state, number)

    def _candidate(self, state: State, question: LoggedRequest) -> Candidate:
        """The proposal on the table if it answers the question, or else a new one."""
        if decisions.already_proposed(self.device, state, question):
            return decisions.find_proposal(state, None)
        return self._proposer_for(state.setup).propose(state, question)

    def _whole(self, settings: Settings) -> dict[str, float]:
        return questions.whole_settings(self.device, checks.settings(self.device, settings))
