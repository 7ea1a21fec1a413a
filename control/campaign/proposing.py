"""From the log to the advisor that answers for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from nextshot.control import checks
from nextshot.control.campaign.draft import Draft
from nextshot.control.log.entries import (
    LoggedProposal,
    LoggedRequest,
    LoggedTold,
    RecordedShot,
    ScenarioSummary,
)
from nextshot.control.log.folder import Folder
from nextshot.control.log.state import State
from nextshot.control.plans.plan import Plan
from nextshot.models.observation import Observation, Told, departures

if TYPE_CHECKING:
    from nextshot.control.optimizers.default import Advisor
    from nextshot.models.slow.scenario import Scenario

TRACED_SHOTS = 32  # the latest whose traces are loaded; `Belief` looks back over 31 at most


class Proposer:
    """Keeps one advisor in step with the log, telling it only the shots that are new."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.device = folder, folder.device
        self._lock = threading.RLock()
        self._advisor: Advisor | None = None
        self._scenario_name = ""
        self._records: list[RecordedShot] = []

    @contextmanager
    def advisor(self, state: State) -> Iterator["Advisor"]:
        """The advisor that knows exactly what `state` does, for one thread at a time."""
        with self._lock:
            known, self._advisor = self._advisor, None  # in case telling it is interrupted
            told, new = self._records, state.shots[len(self._records) :]
            if (
                known is None
                or self._scenario_name != state.setup.scenario.name
                or state.shots[: len(told)] != told
                or known.scenario.told_radius != self._told_radius(state)
                or {r.shot for r in new} & {past.shot for past in known.scenario.history}
                or any(self._earlier(state, record) is not None for record in new)
            ):
                known, new = self._new_advisor(state), state.shots
            for observation in self.observations(state, new):
                known.tell(observation)
            known.hear(list(self._heard(state, known.scenario)))
            self._advisor, self._records = known, state.shots
            self._scenario_name = state.setup.scenario.name
            yield known

    def _new_advisor(self, state: State) -> "Advisor":
        from nextshot.control.optimizers.default import Advisor

        earlier = {}
        for record in state.shots:
            if (reference := self._earlier(state, record)) is not None:
                earlier[reference] = self.folder.scenario(state.scenarios[record.scenario])
        scenario = self.folder.scenario(state.setup.scenario).without(state.settled)
        if (radius := self._told_radius(state)) is not None:
            scenario = replace(scenario, told_radius=radius, particles=None)
        return Advisor(
            scenario,
            state.setup.seed,
            earlier=earlier,
            campaign_device=self.device,
            archived=partial(self.folder.measured, state.setup.scenario, scenario.history),
        )

    def _earlier(self, state: State, record: RecordedShot) -> int | None:
        """The reference that a shot was fired under, if it is of another scenario than today's."""
        then = state.scenarios[record.scenario]
        return then.reference if self._has_left(then, state.setup.scenario) else None

    def _has_left(self, then: ScenarioSummary, now: ScenarioSummary) -> bool:
        old = then.reference_info
        return bool(old and departures(self.device, now.reference_info, old))

    def _standing(self, state: State) -> list[tuple[int, LoggedTold]]:
        """What was told, by entry and in order of shots; but no radius of another scenario."""
        now = state.setup.scenario
        return [
            (entry, told)
            for entry, told in sorted(state.told.items(), key=lambda pair: pair[1].since)
            if told.radius is None or not self._has_left(state.setup_at(entry).scenario, now)
        ]

    def _told_radius(self, state: State) -> float | None:
        """The surface's first, where the scenario shows none from which it could be an offset."""
        radii = (told.radius for _, told in self._standing(state) if told.setting is None)
        return next(filter(None, radii), None)

    def _heard(self, state: State, scenario: "Scenario") -> Iterator[Told]:
        """A radius counts from today's usual one, which a rebuilt scenario may have moved."""
        radii, heating = scenario.modes[0].radii if scenario.modes else None, self.device.heating
        for entry, told in self._standing(state):
            if told.radius is not None and radii is not None and heating:
                rebuilt = state.setup_at(entry).scenario.name != state.setup.scenario.name
                if rebuilt or told.setting is None:
                    offset = round(float(radii.mean()) - told.radius, 4)
                    told = told.model_copy(update={"setting": heating.center, "offset": offset})
            yield told

    def observations(self, state: State, records: list[RecordedShot]) -> list[Observation]:
        taught = [(r, seen) for r in records if (seen := r.observation(self.device))]
        older = len(taught) - TRACED_SHOTS
        return [self._in_context(state, *pair, row >= older) for row, pair in enumerate(taught)]

    def _in_context(
        self, state: State, record: RecordedShot, seen: Observation, recent: bool
    ) -> Observation:
        """With what only the campaign knows: the shot's reference, its knots and its traces."""
        traces = self.folder.traces(record) if recent or record.departures else None
        then, present = state.scenarios[record.scenario], state.setup.scenario
        planned, launches = then.heating_window, {then.launch, present.launch} - {"unknown"}
        reference, departed = self._earlier(state, record), bool(record.departures)
        if departed and traces and not departures(self.device, present.reference_info, traces.info):
            reference, departed = None, False  # the scenario changed before the reference did
        return replace(
            seen,
            reference=reference,
            off_scenario=departed or record.off_scenario is not None or len(launches) > 1,
            knots=record.knots,
            heating_window=record.heated or self.device.heating_window(seen.settings, planned),
            measured=record.measured,
            traces=traces if recent and traces and traces.signals else None,
        )

    def propose(
        self, state: State, question: LoggedRequest, chosen: Plan | None = None
    ) -> LoggedProposal:
        """Depends on nothing but its arguments and the folder, so it can be recomputed."""
        self.folder.require_device(state.setup.scenario)
        for name in self.device.context:
            if name in state.setup.limits:
                checks.within(self.device, name, question.settings[name], state.setup.limits[name])
        with self.advisor(state) as advisor:
            return Draft(self.folder, advisor, state, question).finish(chosen)
