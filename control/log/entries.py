"""What a campaign's log holds. These classes are its stored format: add fields, remove none."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, TypeAdapter

from nextshot.control.goals.endings import cap_texts
from nextshot.control.goals.goal import Estimate, Goal, Outlook
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER
from nextshot.control.plans.plan import Plan
from nextshot.control.plans.state import HardwareState
from nextshot.control.wording import amount, label, quantity, settings_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import TIMING
from nextshot.data_pipeline.outcome import Outcome
from nextshot.data_pipeline.schema import Span, Strict, added_later
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.forecast import Forecast
from nextshot.models.observation import Knots, Observation, Told, complete_settings, observe

OutcomeKind = Literal["event", "ended", "stable", "fault", "not_fired", "unresolved"]
Origin = Literal["traces", "typed", "corrected", "assumed"]
Verdict = Literal["accepted", "rejected"]
Role = Literal["optimized", "control", "scan", "reference"]
ROLES: tuple[Role, ...] = get_args(Role)
EXPORTED = "exported as "
"""How the reason begins for which an export accepts its proposal."""


class Recipe(Strict):
    """What a scenario is built from. An unset window or horizon is the reference shot's."""

    reference: int | None = None
    free: tuple[str, ...] = ()
    """The freed actuators that the prior is rolled out over."""
    heating_window: Span | None = None
    horizon: float | None = None
    kernel: str = "matern52"
    until: int | None = None
    prior: str | None = None
    """A predictor in place of a model, as package.module:function."""
    archive: str | None = None
    model: str | None = None
    """The digests of an archive and of a model that updates brought in place of the first."""
    endings: tuple[str, ...] = ()
    """Those that spoil a shot; by default the device's event alone."""


class ScenarioSummary(Strict):
    """A built scenario, as far as it is needed without loading it. Times are in s."""

    name: str
    recipe: Recipe
    reference_info: ShotInfo | None
    start: float
    horizon: float
    heating_window: Span | None
    launch: str
    similar_shots: int
    hyperparameters: dict[str, Any]
    warnings: tuple[str, ...]

    @property
    def reference(self) -> int | None:
        return self.recipe.reference

    @property
    def kernel(self) -> str:
        return self.recipe.kernel


class Setup(Strict):
    """Everything but the shots that proposals depend on. Each change logs the whole of it."""

    kind: Literal["setup"] = "setup"
    scenario: ScenarioSummary
    limits: dict[str, Span]
    max_step: dict[str, float]
    shots_per_day: int
    hardware: HardwareState = HardwareState()
    optimizer: str = DEFAULT_OPTIMIZER
    """What chooses the controls. The forecasts are always the default one's."""
    goal: Goal | None = None
    requirements: tuple[str, ...] = ()
    caps: dict[str, float] = Field(default_factory=dict)
    """The highest chance allowed of an ending."""
    free: tuple[str, ...] = ()
    """The context and the actuators that the optimizer chooses, beside the device's controls."""
    seed: int
    model: str | None
    """The model's SHA-256 digest."""
    archive: str
    """Where the archive was copied from."""
    archive_digest: str
    first_shot: int
    simulated: bool
    time_zone: str | None = None
    """That of run days, by its IANA name; by default the host's."""

    @property
    def chosen(self) -> tuple[str, ...]:
        """`free`, with what the goal names."""
        return (*self.free, self.goal.name) if self.goal and self.goal.is_setting else self.free

    @property
    def required(self) -> list[str]:
        """The requirements and the caps, as `require` takes them."""
        return [*self.requirements, *cap_texts(self.caps)]

    def counted(self, device: Device) -> tuple[str, ...]:
        """The endings that spoil a shot."""
        return self.scenario.recipe.endings or (device.event_key,)

    def usual(self, scenario: ScenarioSummary | None = None) -> dict[str, float]:
        """The freed actuators as the reference shot has them; timing as in `scenario`'s window."""
        reference, window = self.scenario.reference_info, (scenario or self.scenario).heating_window
        levels = {name: reference.settings[name] for name in self.scenario.recipe.free if reference}
        return levels | {n: t for n, t in zip(TIMING, window or (), strict=False) if n in self.free}


class LoggedRequest(Strict):
    """A request for a proposal, with every default filled in."""

    origin: Literal["optimizer", "edit", "repeat", "queue"]
    shot: int
    day: str
    settings: dict[str, float]
    """The context; for an edit or a repeat, the controls too."""
    shots_left: int
    exploration: float = 0.5
    chance: float | None = None
    """In place of the goal's, for this proposal."""
    knot_times: tuple[float, ...] = ()
    knots: Knots = ()
    """The moving controls of a shot that is repeated."""
    role: Role = "optimized"
    queued: int | None = None
    """The entry that queued the shot."""
    repeats: int | None = None
    """The shot that is repeated."""


class Alternative(Strict):
    """Other deliverable controls that are worth a look."""

    controls: dict[str, float]
    p_stable: float


class Landing(Strict):
    """Where a beam is thought to land, `offset` further out than aimed, and the surfaces; rho."""

    center: float
    offset: float
    surfaces: dict[str, float]


class LoggedProposal(Strict):
    """A proposal as it was made. It follows from `question` and the log up to entry `basis`."""

    kind: Literal["proposal"] = "proposal"
    question: LoggedRequest
    basis: int
    plan: Plan
    forecast: Forecast
    alternatives: tuple[Alternative, ...]
    warnings: tuple[str, ...]
    hypotheses: tuple[str, ...]
    method: int = 1
    """The `METHOD_VERSION` that made it."""
    outlook: Outlook | None = None
    quantities: dict[str, Estimate] = Field(default_factory=dict)
    """The forecasts of those that the goal and the requirements name."""
    unmet: tuple[str, ...] = ()
    """The requirements that it breaks, for which the gate refuses it."""
    reasons: tuple[str, ...] = ()
    """Why these settings, in words."""
    landing: Landing | None = None


class Decision(Strict):
    kind: Literal["decision"] = "decision"
    proposal: int
    verdict: Verdict
    why: str = ""


class RecordedShot(Strict):
    """A shot of the campaign. Times are seconds on the shot clock.

    Attributes:
        outcome: "ended" if it had an ending that the campaign counts, but not the device's event.
        onset, stable_until: Of that event alone. `endings` has when each other one began.
        counts_as: How it ended, if the campaign's endings make that differ from those two.
        why: The cause of a hardware fault, or why the shot was not fired.
        reviewed: A person gave the outcome, rather than the device's event rule.
        trip: When a gyrotron tripped. The shot counts only up to then.
        no_trip: A person said that none did, whatever the traces suggest.
        settings: As delivered, each with its source in `origins`.
        measured: Quantities' means in flat-top before the onset, as typed. They win over traces.
        planned: The settings of `proposal`, whose forecast before firing was `p_stable`.
        off_scenario: A person's reason why the shot departed from the reference.
        departures: How its traces departed from the reference.
        flags: What the source said of the shot, such as signals that were not there yet.
        scenario: The name of the scenario that it was fired under.
        traces: The name of its file in the campaign folder.
        from_table: That file has only a table's row, and no traces.
    """

    kind: Literal["shot"] = "shot"
    shot: int
    day: str
    outcome: OutcomeKind
    onset: float | None = None
    stable_until: float | None = None
    why: str | None = None
    reviewed: bool = True
    trip: float | None = None
    no_trip: bool = False
    settings: dict[str, float] = Field(default_factory=dict)
    origins: dict[str, Origin] = Field(default_factory=dict)
    measured: dict[str, float] = Field(default_factory=dict)
    knots: Knots = ()
    planned: dict[str, float] | None = None
    proposal: int | None = None
    p_stable: float | None = None
    off_scenario: str | None = None
    departures: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    scenario: str
    traces: str | None = None
    from_table: bool = False
    simulated: bool = False
    role: Role = "optimized"
    endings: dict[str, float] | None = added_later()
    counts_as: Outcome | None = added_later()
    heated: Span | None = added_later()
    """When its traces show the heating coming on and going off."""

    def __repr__(self) -> str:
        time = "" if self.survived is None else f" at {self.survived:g} s"
        settings = ", ".join(f"{name} = {value:.4g}" for name, value in self.settings.items())
        return f"<Shot {self.shot} ({self.role}, {self.day}): {self.outcome}{time}; {settings}>"

    @property
    def assumed(self) -> list[str]:
        """The settings that nobody measured or typed, which were taken from the proposal."""
        return [name for name, origin in self.origins.items() if origin == "assumed"]

    @property
    def fired(self) -> bool:
        return self.outcome != "not_fired"

    @property
    def ended(self) -> Outcome | None:
        """As its campaign counts it. None if that is unknown."""
        return self.counts_as or Outcome.of(self.onset, self.stable_until)

    @property
    def survived(self) -> float | None:
        """The time to which the shot was free of every ending that counts."""
        return self.ended.time if self.ended else None

    def ending(self, device: Device) -> str | None:
        """What spoiled it: of several endings, the last."""
        return (self.ended.ending or device.event_key) if self.ended and self.ended.event else None

    def began(self, device: Device) -> dict[str, float]:
        """When each ending began, counted or not, earliest first."""
        known = self.model_dump(include={"shot", "onset", "endings", "flags"})
        return {} if self.why else ShotInfo(**known).began(device)

    @property
    def tripped(self) -> bool:
        """Whether a gyrotron tripped before the outcome was settled."""
        return self.trip is not None and self.survived is not None and self.trip < self.survived

    def teaches(self, device: Device) -> bool:
        """Whether it has an `observation`, which takes far longer to make."""
        return self.survived is not None and complete_settings(device, self.settings) is not None

    def observation(self, device: Device) -> Observation | None:
        """What it teaches, or None while its settings or its outcome are unknown."""
        known = self.model_dump(include={"shot", "day", "settings"})
        known["onset" if (ending := self.ending(device)) else "stable_until"] = self.survived
        seen = observe(device, ShotInfo(**known, heating_lost=self.trip))
        return replace(seen, ending=ending) if seen and seen.event else seen

    def detached(self) -> "RecordedShot":
        """A copy whose settings the caller may change freely."""
        planned = self.planned and dict(self.planned)
        return self.model_copy(update={"settings": dict(self.settings), "planned": planned})

    def result(self, device: Device) -> str:
        """The outcome in words."""
        began = self.began(device)
        endings = ", then ".join(
            f"{device.endings[key].name} at {quantity(time, 's')}" for key, time in began.items()
        )
        ignored = f"{endings} (not counted)" if began else ""
        stable = f"stable until {quantity(self.survived or 0, 's')}"
        text = {
            "event": endings,
            "ended": endings,
            "stable": f"{stable}, with a {ignored}" if began else stable,
            "fault": f"hardware fault ({self.why})",
            "not_fired": f"not fired ({self.why})",
            "unresolved": ignored or "unresolved, awaiting review",
        }[self.outcome]
        return text + (f", gyrotron trip at {quantity(self.trip, 's')}" if self.trip else "")

    def describe(self, device: Device) -> str:
        """The outcome and the settings, on one line."""
        parts = [self.result(device), settings_text(device, self.settings)]
        if self.role != "optimized":
            parts.append(f"{self.role} shot")
        if self.assumed:
            assumed = ", ".join(label(device, name) for name in self.assumed)
            parts.append(f"assumed from the proposal: {assumed}")
        if self.measured:
            typed = (f"{n} = {quantity(v, device.unit_of(n))}" for n, v in self.measured.items())
            parts.append(f"measured {', '.join(typed)}")
        if self.off_scenario or self.departures:
            parts.append("off scenario" + (f" ({self.off_scenario})" if self.off_scenario else ""))
        if self.proposal and self.fired:
            parts.append(f"ran proposal {self.proposal}")
        source = "from a table" if self.from_table else "with traces"
        parts += [f"run day {self.day}", source if self.traces else ""]
        return "; ".join(filter(None, parts))

    def summary(self) -> dict[str, Any]:
        """The record as plain JSON values."""
        return self.model_dump(mode="json", exclude={"kind"}) | {"assumed": self.assumed}


class Withdrawal(Strict):
    kind: Literal["withdrawal"] = "withdrawal"
    shot: int
    why: str


class Note(Strict):
    kind: Literal["note"] = "note"
    text: str
    shot: int | None = None


class Queued(Strict):
    """A shot to come. `settings` are its context if it is to be optimized, or else all of them."""

    kind: Literal["queued"] = "queued"
    role: Role
    settings: dict[str, float]
    why: str = ""

    def describe(self, device: Device) -> str:
        settings = settings_text(device, self.settings)
        return ": ".join(filter(None, [f"{self.role} shot", settings, self.why]))


class LoggedTold(Told):
    kind: Literal["told"] = "told"
    why: str = ""

    def describe(self, device: Device) -> str:
        fact = f"the machine {'has been changed' if self.about == 'change' else 'is as it was'}"
        if self.radius is not None:
            fact = f"q=2 is at rho {self.radius:g}"
            fact += f", against {self.radius + self.offset:.3g} expected" if self.setting else ""
        elif self.setting is not None:
            size = amount(device, self.setting, abs(self.offset))
            side = "lower" if self.offset < 0 else "higher"
            fact = f"{label(device, self.setting)} comes out {size} {side} than set"
        return f"from shot {self.since}, {fact}" + (f" ({self.why})" if self.why else "")


class Retraction(Strict):
    """Takes back an entry that queued a shot or told something."""

    kind: Literal["retraction"] = "retraction"
    entry: int


News = Setup | RecordedShot | Withdrawal | LoggedTold | Retraction
"""The entries that can make a proposal stale."""
Body = News | LoggedProposal | Decision | Note | Queued
BODY: TypeAdapter[Body] = TypeAdapter(Annotated[Body, Field(discriminator="kind")])


@dataclass(frozen=True)
class Entry:
    """One line of the log. Ids count from 1, and `when` is ISO 8601 in UTC."""

    id: int
    when: str
    who: str
    body: Body
