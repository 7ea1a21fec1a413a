"""A proposal as users see it: what was logged, how it stands now, and what follows from it."""

import math
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nextshot.control.export.bundle import Bundle
from nextshot.control.export.plasma import plasma_facts, rational_surfaces
from nextshot.control.log.cautions import ignored_endings
from nextshot.control.log.entries import Entry, LoggedProposal, Setup
from nextshot.control.log.folder import Folder
from nextshot.control.log.staleness import staleness
from nextshot.control.log.state import State
from nextshot.control.log.store import Log
from nextshot.control.log.ties import replaced
from nextshot.control.plans.access import Bands, check_predictions
from nextshot.control.plans.plan import Plan
from nextshot.control.plans.trajectories import trajectories
from nextshot.control.wording import digits, plainly, settings_text
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Shot
from nextshot.models.forecast import Forecast
from nextshot.models.prior.waveforms import with_ramp_down

if TYPE_CHECKING:
    import xarray as xr

    from nextshot.models.slow.scenario import Scenario

PLAIN_ATTRIBUTES = (
    *("id", "when", "who", "origin", "shot", "day", "shots_left", "exploration"),
    *("context", "controls", "settings", "wanted"),
    *("warnings", "hypotheses", "reasons", "shots_used", "decision", "stale", "simulated"),
    *("optimizer", "method", "role", "queued", "repeats"),
)


class Proposal:
    """Settings for the next shot, with their forecast and plan.

    Attributes:
        id: Its entry in the log, as are `when` and `who`; all are None if it was not logged.
        origin: "optimizer"; or "edit", "repeat" or "queue" for an operator's choice.
        role: What the shot is for. `queued` is the entry that queued it, if one did.
        repeats: The shot that it repeats, if it is a repeat.
        controls: What the hardware can deliver. `forecast` is for these.
        wanted: The controls before the hardware had its say.
        outlook: With a goal: its value, the trade-off, and the ranges that do about as well.
        quantities: The forecasts of those that the goal and the requirements name.
        method: The version of the method that made it.
        hypotheses: What seems to have changed on the machine, in words.
        reasons: Why these settings, in words.
        landing: Where the beam is thought to land and the surfaces to lie; None without a beam.
    """

    def __init__(
        self,
        folder: Folder,
        log: Log,
        proposal: LoggedProposal,
        entry: Entry | None,
        state: State | None = None,
    ) -> None:
        state = state or log.read()
        folder = folder.choosing(state.setup_at(proposal.basis))
        self._folder, self._log, self._proposal, self._seen = folder, log, proposal, state
        self.device = device = folder.device
        self.id = entry.id if entry else None
        self.when = entry.when if entry else None
        self.who = entry.who if entry else None
        question, plan = proposal.question, proposal.plan
        self.shot = state.number_for(entry.id) if entry else question.shot
        self.origin, self.day = question.origin, question.day
        self.role, self.queued, self.repeats = question.role, question.queued, question.repeats
        self.shots_left, self.exploration = question.shots_left, question.exploration
        self.context = {name: plan.settings[name] for name in device.context}
        self.controls = {name: plan.settings[name] for name in device.controls}
        self.wanted = {name: plan.wanted[name] for name in device.controls}
        self.plan, self.knots, self.forecast = plan, plan.knots, proposal.forecast
        self.alternatives = list(proposal.alternatives)
        self.hypotheses, self.reasons = list(proposal.hypotheses), list(proposal.reasons)
        self.method, self.landing = proposal.method, proposal.landing
        self.outlook, self.quantities = proposal.outlook, dict(proposal.quantities)

    @classmethod
    def logged(cls, folder: Folder, log: Log, state: State, number: int) -> Self:
        return cls(folder, log, state.proposals[number], state.entries[number - 1], state)

    def __repr__(self) -> str:
        settings = settings_text(self.device, self.settings, keys=True)
        return f"<Proposal for shot {self.shot}: {settings}; p_stable {self.forecast.p_stable:.2f}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Proposal):
            return False
        return (self.id, self._proposal) == (other.id, other._proposal)

    def __hash__(self) -> int:
        return hash((self.id, self._proposal.basis))

    def matches(self, other: "Proposal") -> bool:
        """Whether the settings and the chance are the same, to rounding."""
        spans = {name: np.ptp(spec.range) for name, spec in self.device.settings.items()}
        chances = self.forecast.p_stable, other.forecast.p_stable
        return math.isclose(*chances, rel_tol=1e-4, abs_tol=1e-6) and all(
            abs(value - other.settings[name]) <= 1e-4 * spans[name]
            for name, value in self.settings.items()
        )

    def why_it_differs(self, logged: "Proposal") -> str | None:
        """For a recomputed proposal: why it is not the `logged` one, or None if it is."""
        if self.matches(logged):
            return None
        if self.method != logged.method:
            return (
                f"It was made by version {logged.method} of the method, and this release has "
                f"version {self.method}. The log keeps the proposal as it was made."
            )
        return (
            "The method is the same, so check that the campaign's files are whole. Another "
            "processor or release of torch can also tip a close choice."
        )

    @property
    def optimizer(self) -> str:
        """What chose the controls, if its `origin` is the optimizer."""
        return self.setup.optimizer

    @property
    def settings(self) -> dict[str, float]:
        return self.context | self.controls

    @property
    def decision(self) -> str | None:
        """As the log stands now: "accepted", "rejected" or None."""
        return self._log.read().verdict(self.id or 0)

    @property
    def replaces(self) -> list[int]:
        """The plans that were accepted for its shot before it, and that no shot has run."""
        return replaced(self._seen, self.id) if self.id else []

    @property
    def stale(self) -> list[str]:
        """What has changed since it was made; empty while it still holds."""
        state = self._log.read()
        return staleness(self._folder.choosing(state.setup).device, state, self._proposal)

    @cached_property
    def _then(self) -> State:
        return self._log.read().as_of(self._proposal.basis)

    @property
    def setup(self) -> Setup:
        """The campaign's setup when it was made."""
        return self._then.setup

    @property
    def simulated(self) -> bool:
        return self._then.simulated

    @property
    def shots_used(self) -> list[int]:
        """The campaign's shots that it learned from, beside the archive's."""
        return [record.shot for record in self._then.shots if record.teaches(self.device)]

    @property
    def changes(self) -> dict[str, tuple[float, float]]:
        """The last shot's value and this one's, for each setting that differs."""
        fired = (shot.settings for shot in self._then.shots if shot.fired)
        last = {name: value for settings in fired for name, value in settings.items()}
        shown = partial(digits, self.device)
        return {
            name: (last[name], value)
            for name, value in self.settings.items()
            if name in last and shown(name, last[name]) != shown(name, value)
        }

    @property
    def reference_shot(self) -> Shot | None:
        return self._folder.scenario(self.setup.scenario).reference

    @cached_property
    def predicted(self) -> "xr.Dataset | None":
        """The plasma's traces, with dimensions (quantile, time[, rho]); None without a model."""
        if self._bands is None:
            return None
        from nextshot.models.prior.rollouts import labelled

        return labelled(self.device, self._bands)

    @cached_property
    def _bands(self) -> Bands | None:
        return predicted_traces(self._folder, self.setup, self.plan)

    @cached_property
    def trajectories(self) -> "xr.Dataset":
        """Every actuator against time, each gyrotron's power and angle, and `predicted`."""
        scenario = self._folder.scenario(self.setup.scenario)
        heated = scenario.heated_in(self.plan.heating_window)
        actuators = heated.actuators(self.settings, self.knots)
        end = max(self.forecast.horizon, self.plan.heating_window[1])
        actuators = with_ramp_down(self.device, scenario.reference, actuators, end)
        return trajectories(self.device, self.plan, actuators, self.predicted)

    def check_access(self) -> list[str]:
        """Refuse a plan that the predicted plasma makes unsafe, and return lesser warnings."""
        if unmet := self._proposal.unmet:
            raise InputError(
                f"The plan breaks the requirement {' and '.join(map(repr, unmet))}. Change the "
                "settings, or the requirement."
            )
        return check_predictions(self.device, self.plan, self._bands)

    @cached_property
    def warnings(self) -> list[str]:
        """What to know before running it. With a model, the first use costs one rollout."""
        try:
            predicted = self.check_access()
        except InputError as refusal:
            predicted = [f"This plan can't be accepted or exported. {refusal.worded(plainly)}"]
        ignored = ignored_endings(self.device, self._then)
        return [*predicted, *self._proposal.warnings, *ignored]

    @cached_property
    def surfaces(self) -> dict[str, float]:
        """Where the q=2 and q=3/2 surfaces are expected, in rho, as far as that is known."""
        return expected_surfaces(self._folder, self.setup, self.plan)

    def bundle(self) -> Bundle:
        """All that an export needs."""
        setup, surfaces = self.setup, self.landing.surfaces if self.landing else self.surfaces
        made = ("id", "when", "who", "origin", "role", "settings", "shots_used")
        replacing = [
            f"This replaces proposal {number}, which was accepted for shot {self.shot}."
            for number in self.replaces[-1:]
        ]
        provenance = {
            "campaign": self._folder.path.name,
            "model": setup.model,
            "archive": setup.archive_digest,
            "reference": setup.scenario.reference,
        }
        return Bundle(
            self.device,
            self.plan,
            self.trajectories,
            self.forecast,
            self.shot,
            proposal={name: getattr(self, name) for name in made},
            provenance=provenance,
            simulated=self.simulated,
            stale="; ".join(self.stale) or None,
            warnings=[*replacing, *self.warnings],
            plasma=plasma_facts(self.device, self.plan, self.reference_shot, self._bands, surfaces),
            reasons=self.reasons,
            surfaces=surfaces,
            beam_offset=self.landing.offset if self.landing else 0.0,
        )

    def plot(self) -> Any:
        """Its shot sheet, as a matplotlib figure."""
        from nextshot.control.export.sheet import sheet_figure

        return sheet_figure(self.bundle())

    def summary(self) -> dict[str, Any]:
        """The proposal as plain JSON values."""
        return {
            **{name: getattr(self, name) for name in PLAIN_ATTRIBUTES},
            "knots": [{"time": time, "controls": dict(moved)} for time, moved in self.knots],
            "forecast": forecast_summary(self.forecast),
            "alternatives": [other.model_dump() for other in self.alternatives],
            "landing": self.landing and self.landing.model_dump(),
            "outlook": self.outlook and self.outlook.model_dump(mode="json"),
            "quantities": {n: e.model_dump(mode="json") for n, e in self.quantities.items()},
            "changes": {name: list(pair) for name, pair in self.changes.items()},
            "reference": self.setup.scenario.reference,
            "plan": self.plan.model_dump(mode="json", exclude={"heating"}),
        }


def forecast_summary(forecast: Forecast) -> dict[str, Any]:
    """A forecast as plain JSON values. Times are in s."""
    return {
        "p_stable": forecast.p_stable,
        "p_range": list(forecast.p_range),
        "median_onset": forecast.median_onset,
        "horizon": forecast.horizon,
        "endings": dict(forecast.endings),
        "survival": {"time": list(forecast.times), "chance": list(forecast.chances)},
    }


def expected_surfaces(folder: Folder, setup: Setup, plan: Plan) -> dict[str, float]:
    """In rho, on the usual machine."""
    scenario, bands = folder.scenario(setup.scenario), predicted_traces(folder, setup, plan)
    return rational_surfaces(
        folder.device, plan, scenario.reference, bands, scenario.surface_correction
    )


def predicted_traces(folder: Folder, setup: Setup, plan: Plan) -> Bands | None:
    """The plasma's traces under a plan; None without a model."""
    if setup.model is None:
        return None
    return _predict(folder.scenario(setup.scenario), plan.model_dump_json())


@lru_cache(maxsize=8)
def _predict(scenario: "Scenario", plan_json: str) -> Bands | None:
    """Remembered, because a dashboard asks about the same plan on every redraw."""
    plan = Plan.model_validate_json(plan_json)
    if (rollouts := scenario.heated_in(plan.heating_window).rollouts) is None:
        return None
    deposition = plan.deposition(scenario.device)
    return rollouts.bands(rollouts.actuators(plan.settings, plan.knots, deposition))
