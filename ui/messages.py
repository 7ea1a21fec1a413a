"""What the HTTP service takes and gives. Times are seconds on the shot clock."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, RootModel

from nextshot.control.goals.goal import Estimate, Outlook
from nextshot.control.log.entries import Alternative, OutcomeKind, Role
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import Command, Parameter, Term
from nextshot.data_pipeline.schema import Strict

ROUTES = {name: f"GET /{name}" for name in ("logbook", "queue", "status")}
ROUTES |= {name: f"POST /{name}" for name in ("predict", "propose")}
SERIES = "One setting's values, as in {}, or a list of them by its name."
Series = str | dict[str, list[float]]


def word(term: Term) -> str:
    """Part of an error, as a client of the service would spell it."""
    match term:
        case Command(name):
            return ROUTES.get(name, f"nextshot {name}, on the server")
        case Parameter(name, value) if value is not None:
            return f"{name}={json.dumps(value)}"
    return term.name


class Settings(RootModel[dict[str, FiniteFloat]]):
    """Settings by name, in the device's units."""

    model_config = ConfigDict(strict=True)


class Context(Settings):
    """What the experiment dictates."""


def describe_settings(device: Device, names: list[str]) -> dict[str, Any]:
    """The JSON Schema of some settings, which are only known once the campaign is open."""
    properties = {}
    for name in names:
        spec = device.settings[name]
        low, high = spec.range
        properties[name] = {
            "type": "number",
            "description": f"{spec.description or name}, from {low:g} to {high:g} [{spec.unit}]",
        }
    example = {name: sum(device.settings[name].range) / 2 for name in names}
    return {
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "examples": [example],
    }


class Asked(Strict):
    """A request body. Strict, so that `true` is not taken for one second."""

    model_config = ConfigDict(strict=True)


class Propose(Asked):
    context: Context = Context({})
    exploration: Literal["cautious", "balanced", "exploring"] | float = "balanced"
    shots_left: int | None = Field(None, description="Today, this one included.")
    shot: int | None = None
    knots: list[float] = Field([], description="Times in s between which the controls may move.")
    skip_queue: bool = Field(False, description="Optimize this shot, and leave the queue waiting.")
    chance: float | None = Field(None, description="In place of the goal's, from the trade-off.")


class Aims(Asked):
    """What is left out stays as it is."""

    maximize: str | None = Field(None, description="A setting, or a state signal's flat-top mean.")
    minimize: str | None = None
    chance: float | None = Field(None, description="Of staying stable, which the goal must keep.")
    no_goal: bool = Field(False, description="Seek stable shots again.")
    free: list[str] = Field(
        [], description="More context or actuators for the optimizer to choose."
    )
    no_free: list[str] = Field([], description="Freed context that is to be dictated again.")
    require: list[str] | None = Field(None, description="All requirements, as in `ech_power <= 2`.")
    endings: list[str] | None = Field(None, description="Those that spoil a shot, or `all`.")


class Predict(Asked):
    settings: Settings
    shot: int | None = None


class Decide(Asked):
    why: str = ""


class Edit(Decide):
    settings: Settings


class Repeat(Decide):
    of: int | None = Field(None, description="The shot to repeat; by default, the last good one.")
    shot: int | None = Field(None, description="The number of the shot to come.")


class Record(Asked):
    """Give one of onset, stable_until, fault and not_fired, or fetch."""

    shot: int
    settings: Settings = Settings({})
    onset: float | None = Field(None, description="In s.")
    ending: str | dict[str, FiniteFloat] | None = Field(
        None, description="What began at the onset, if not the event; or each one's time, in s."
    )
    stable_until: float | None = Field(None, description="In s.")
    fault: str | None = Field(None, description="What failed.")
    not_fired: str | None = Field(None, description="Why not.")
    measured: dict[str, FiniteFloat] = Field({}, description="State signals' flat-top means.")
    fetch: bool = Field(False, description="Read the shot from the server's --source.")
    trip: float | None = Field(None, description="When a gyrotron tripped, in s.")
    off_scenario: str | None = Field(None, description="How it departed from the reference.")
    day: str | None = Field(None, description="The run day, as in 2025-03-14.")
    proposal: int | None = Field(None, description="The one that it ran, or 0 for none.")
    clear: list[Literal["trip", "off_scenario"]] = Field([], description="To remove.")
    correct: bool = Field(False, description="Amend an earlier record.")
    role: Role | None = Field(None, description="By default, that of its proposal.")


class GyrotronChange(Asked):
    name: str
    out: bool | None = None
    power: float | None = Field(None, description="Derate it to this, in MW.")
    stuck: float | None = Field(None, description="The angle of its stuck mirror, in degrees.")
    restore: bool = Field(False, description="First clear all three.")


class Note(Asked):
    text: str
    shot: int | None = None


class Plan(Asked):
    ladder: Series | None = Field(None, description=SERIES.format("beta_n=2.8:3.4:0.2"))
    context: Context = Context({})
    shots: int | None = Field(None, description="In a day.")
    without: list[list[str]] | None = Field(None, description="Sets of gyrotrons that are out.")
    day: str | None = Field(None, description="The run day, as in 2025-03-14.")


class Addition(Decide):
    again: bool = Field(False, description="Add them even if your last addition was the same.")


class Enqueue(Addition):
    role: Role
    settings: Settings = Settings({})
    count: int = 1


class Scan(Addition):
    scan: Series = Field(description=SERIES.format("ech_center=0.4:0.5:0.05"))
    settings: Settings = Settings({})


class Tell(Decide):
    changed: bool = Field(False, description="The machine has just been worked on.")
    offset: Settings = Field(Settings({}), description="How much higher than set each comes out.")
    q2: float | None = Field(None, description="The measured radius of q=2, in rho.")
    since: int | None = Field(None, description="The first shot; by default, the coming one.")
    unchanged: bool = Field(False, description="Nothing has been done to it since the last shot.")


class Advise(Asked):
    context: Context = Context({})


class References(Asked):
    like: dict[str, float] = Field(description='The wanted scenario, as in {"ip": 1.0}.')


class Update(Asked):
    force: bool = Field(False, description="Take the new model even if it forecasts worse.")


class Given(BaseModel):
    """A reply. Beyond its listed fields, it holds whatever the command's --json prints."""

    model_config = ConfigDict(extra="allow")


class Forecast(Given):
    p_stable: float = Field(description="The chance of reaching the horizon with no event.")
    p_range: list[float] = Field(description="The two ends of its 80% credible interval.")
    median_onset: float | None = Field(description="In s; null if likelier to stay stable.")
    horizon: float = Field(description="In s.")
    endings: dict[str, float] = Field(description="The chance of each that spoils a shot.")
    survival: dict[Literal["time", "chance"], list[float]]


class Proposal(Given):
    id: int
    shot: int
    context: dict[str, float]
    controls: dict[str, float]
    forecast: Forecast
    outlook: Outlook | None = Field(description="With a goal: its value, the trade-off and ranges.")
    quantities: dict[str, Estimate] = Field(description="Those that goal and requirements name.")
    alternatives: list[Alternative]
    warnings: list[str]
    decision: Literal["accepted", "rejected"] | None
    stale: list[str] = Field(description="What has changed since; empty while it still holds.")
    simulated: bool


class RecordedShot(Given):
    shot: int
    outcome: OutcomeKind
    onset: float | None
    stable_until: float | None
    endings: dict[str, float] | None = Field(
        None, description="When each other than the event began."
    )
    settings: dict[str, float]
    assumed: list[str] = Field(description="The settings that were taken from the proposal.")
    p_stable: float | None = Field(description="The forecast as it stood before firing.")
    warnings: list[str]


class Gyrotron(Given):
    name: str
    out: bool
    power: float = Field(description="Its present rating, in MW.")
    stuck: float | None


class Problem(BaseModel):
    detail: str
    field: str | None = Field(None, description="The argument or setting at fault, if one is.")
    remedy: str | None = Field(None, description="`change` that field, or a command to run first.")


class Conflict(Problem):
    recorded: RecordedShot
    offered: RecordedShot
