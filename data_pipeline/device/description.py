"""The device description: all that nextshot knows about one tokamak."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from nextshot.data_pipeline.device.checks import check_device
from nextshot.data_pipeline.device.endings import Ending, Event, Rule, Surface
from nextshot.data_pipeline.device.file import read_device_table, with_endings
from nextshot.data_pipeline.device.hardware import Hardware
from nextshot.data_pipeline.device.origins import HELPERS, PROFILE_HELPERS, Layout, Origin, Origins
from nextshot.data_pipeline.errors import InputError, require_format
from nextshot.data_pipeline.schema import Span, Strict, explain

FORMAT: Final = 3
"""Each version only added optional keys. An older description of DIII-D is given its endings."""


class Clock(Strict):
    """The time grid that every shot is put on, in seconds on the shot clock."""

    step: PositiveFloat
    start: float = 0.0
    end: float
    horizon: float | None = None
    """The time that a shot must reach; the end of flat-top if unset."""


class Signal(Strict):
    """One measured quantity.

    The models predict a `state` and are driven by an `actuator`. A `label` reveals the event and
    `info` is kept for people; neither ever feeds a forecast.
    """

    role: Literal["state", "actuator", "label", "info"]
    unit: str
    description: str = ""
    profile: bool = False
    components: int = Field(default=4, ge=1)
    """Principal components that the models keep of a state profile."""
    signed: bool = False
    """The sign is a direction, so models and scenario checks use the magnitude."""
    plausible: tuple[float, float] | None = None
    """A sample outside this range is a bad measurement, and becomes a gap."""
    typical: tuple[PositiveFloat, PositiveFloat] | None = None
    """The range of a shot's high magnitudes. A whole trace outside it is in another unit."""
    scenario_tolerance: PositiveFloat | None = None
    """Shots that differ by more than this, in `unit`, belong to different scenarios."""


class Setting(Strict):
    """A number that sets up a shot: dictated (`context`) or optimized (`control`)."""

    role: Literal["context", "control"]
    unit: str
    description: str = ""
    range: tuple[float, float]
    scale: Literal["linear", "log"] = "linear"
    step: PositiveFloat | None = None
    """It takes only the low end of its range, plus multiples of this."""
    whole: bool = False
    """It takes only whole numbers."""
    max_rate: NonNegativeFloat | None = None
    """How fast it may move during a shot, in `unit` a second. Without it, it is held."""

    @model_validator(mode="before")
    @classmethod
    def _only_numbers(cls, table: Any) -> Any:
        if isinstance(table, dict):
            ends = span if isinstance(span := table.get("range"), list) else ()
            is_listed = table.keys() & {"choices", "values", "categories", "options", "levels"}
            is_worded = any(isinstance(end, str) and end[:1].isalpha() for end in ends)
            kind = table.get("kind", table.get("type", (is_listed or is_worded) and "categorical"))
            if kind:
                raise ValueError(
                    f"{kind} settings are not supported. A setting is a number in a `range`, "
                    "perhaps with a `step` or whole = true"
                )
        return table

    @property
    def spacing(self) -> float | None:
        """Between the values that it can take, if it is stepped or whole."""
        return self.step or (1.0 if self.whole else None)

    def nearest(self, value: float) -> float:
        """The nearest value that it can take, whatever its range."""
        if (step := self.spacing) is None:
            return value
        return float(f"{self.range[0] + step * round((value - self.range[0]) / step):.12g}")

    def steps_within(self, span: tuple[float, float]) -> tuple[float, float]:
        """The lowest and highest value in a span that it can take; reversed if there is none."""
        if (step := self.spacing) is None:
            return span
        inward = step * (0.5 - 1e-6)
        return self.nearest(span[0] + inward), self.nearest(span[1] - inward)

    def apart(self, one: float, other: float) -> float:
        """The distance between two values as a share of its range, on its scale."""
        low, high = self.range
        if self.scale == "log" and min(one, other) > 0:
            return float(abs(np.log(one / other)) / np.log(high / low))
        return abs(one - other) / (high - low)

    @property
    def plausible(self) -> tuple[float, float]:
        """`range`, widened by its own length on each side, but not through zero."""
        low, high = self.range
        return max(2 * low - high, 0) if low >= 0 else 2 * low - high, 2 * high - low


class ScaledWaveform(Strict):
    """A setting that scales the reference shot's waveform of `signal`.

    It is measured at time `at`, or else as the level held before the onset. Where a shot lacks
    `signal`, it is measured from `achieved` and the waveform is a constant.
    """

    kind: Literal["scaled"]
    setting: str
    signal: str
    at: float | None = None
    achieved: str | None = None
    ramp: str | None = None
    """A setting for how long the waveform takes to rise to its level, in s."""
    through: str | None = None
    """The actuator that is scaled in proportion, if `signal` is a state under feedback."""
    learned: tuple[float, float] | None = None
    """The values that the dynamics model knows. It takes any other as the nearest of these."""

    @property
    def settings(self) -> tuple[str, ...]:
        return (self.setting,) if self.ramp is None else (self.setting, self.ramp)


class GaussianWaveform(Strict):
    """Three settings that make a Gaussian power density `profile`, with its `total` power."""

    kind: Literal["gaussian"]
    center: str
    width: str
    power: str
    profile: str
    total: str
    on: str | None = None
    off: str | None = None
    """Settings for when it comes on and goes off, once a campaign has freed them."""

    @property
    def settings(self) -> tuple[str, ...]:
        return (self.center, self.width, self.power)

    @property
    def timing(self) -> tuple[str, ...]:
        return tuple(name for name in (self.on, self.off) if name is not None)


class FlatTop(Strict):
    """The longest time for which the plasma current is held, at `minimum` or more."""

    current: str
    target: str | None = None
    minimum: PositiveFloat
    quench: PositiveFloat
    """A current that is lost within this many seconds has disrupted."""


class Device(Strict):
    """A tokamak, as read from its TOML file."""

    format: Annotated[Literal[1, 2, 3], AfterValidator(lambda _: FORMAT)] = FORMAT
    name: str = Field(min_length=1)
    time: Clock
    event: Event
    other_endings: dict[str, Ending] = Field(default_factory=dict)
    flat_top: FlatTop | None = None
    rho_points: int = Field(default=33, ge=3, le=201)
    volume: PositiveFloat = 1.0
    """A typical plasma volume in m³, for shots that have no V(rho)."""
    signals: dict[str, Signal] = Field(default_factory=dict)
    settings: dict[str, Setting] = Field(default_factory=dict)
    waveforms: tuple[
        Annotated[ScaledWaveform | GaussianWaveform, Field(discriminator="kind")], ...
    ] = ()
    hardware: Hardware | None = None
    sources: dict[Layout, dict[str, Origins]] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, table: Any) -> Any:
        is_older = isinstance(table, dict) and table.get("format") in (1, 2)
        return with_endings(table) if is_older else table

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        q = self.signals.get("q")
        if self.event.surface is None and self.heating and q and q.profile and q.role == "state":
            object.__setattr__(self, "event", self.event.model_copy(update={"surface": Surface()}))
        # The context is a file's path. Any other device's units have passed, which spares pint.
        check_device(self, units=info.context is not None)
        return self

    @property
    def event_key(self) -> str:
        """The event's name among the endings."""
        return self.event.key or self.event.name

    @property
    def endings(self) -> dict[str, Event | Ending]:
        """Every way in which a shot can be spoiled, the event first."""
        others, second = dict(self.other_endings), self.event.second_mode
        if second and second.ending in others and others[second.ending].rule is None:
            others[second.ending] = others[second.ending].model_copy(update={"rule": second})
        return {self.event_key: self.event, **others}

    @property
    def rules(self) -> list[Rule]:
        """Of the event, of its second mode and of the other endings."""
        return self.event.rules + [e.rule for e in self.other_endings.values() if e.rule]

    def ending_named(self, text: str) -> str:
        """The key of the ending that a person means by its key or its name, in any case."""
        said = text.strip().casefold()
        for key, ending in self.endings.items():
            if {said, said.removesuffix(".")} & {key.casefold(), ending.name.casefold()}:
                return key
        known = ", ".join(self.endings)
        raise InputError(f"{self.name} has no ending called {text!r:.60}. Choose from {known}.")

    @property
    def times(self) -> np.ndarray:
        """(time,) in s. The value at t uses no sample later than t."""
        steps = round((self.time.end - self.time.start) / self.time.step)
        return _grid(self.time.start, self.time.step, steps).copy()

    @property
    def rho(self) -> np.ndarray:
        """(rho,) normalised minor radius, from 0 to 1."""
        return _radii(self.rho_points).copy()

    @property
    def latest_time(self) -> float:
        """A later time than this, in s, is a mistake and not a shot that outlasted the clock."""
        return 2 * self.time.end - self.time.start

    def origins(self, layout: Layout) -> dict[str, tuple[Origin, ...]]:
        """Where a layout keeps each quantity."""
        return self.sources.get(layout, {})

    @property
    def traced(self) -> list[str]:
        """Every quantity that a source may hold against time."""
        return list(dict.fromkeys([*self.signals, *self.settings, *PROFILE_HELPERS, "volume"]))

    def is_profile(self, name: str) -> bool:
        return self.signals[name].profile if name in self.signals else name in PROFILE_HELPERS

    def can_idle(self, name: str) -> bool:
        """Whether a signal is a power that may be off for a whole shot."""
        heating, collapse = self.heating, self.event.collapse
        return bool((heating and name == heating.total) or (collapse and name in collapse.drives))

    def unit_of(self, name: str) -> str:
        """The unit of a signal, a setting, a helper or an ending's onset."""
        described = self.signals.get(name) or self.settings.get(name)
        return described.unit if described else "s" if name in self.other_endings else HELPERS[name]

    def plausible(self, name: str) -> tuple[float, float]:
        """The range outside which a value is a mistake."""
        if name in self.signals or name not in self.settings:
            return (name in self.signals and self.signals[name].plausible) or (-1e38, 1e38)
        return self.settings[name].plausible

    def in_plasma(self, levels: Mapping[str, float]) -> Self:
        """With its angle tables as they are at these levels of signals."""
        if self.hardware is None:
            return self
        return self.model_copy(update={"hardware": self.hardware.in_plasma(levels)})

    @property
    def context(self) -> list[str]:
        return [name for name, setting in self.settings.items() if setting.role == "context"]

    @property
    def controls(self) -> list[str]:
        return [name for name, setting in self.settings.items() if setting.role == "control"]

    @property
    def scaled(self) -> list[ScaledWaveform]:
        return [w for w in self.waveforms if isinstance(w, ScaledWaveform)]

    @property
    def heating(self) -> GaussianWaveform | None:
        """The waveform that deposits power against rho, if the device has one."""
        return next((w for w in self.waveforms if isinstance(w, GaussianWaveform)), None)

    def heating_window(self, settings: Mapping[str, float], usual: Span | None) -> Span | None:
        """When a shot's heating is on, in s: as `usual`, but for any timing among its settings."""
        if usual is None or (heating := self.heating) is None:
            return usual
        return settings.get(heating.on or "", usual[0]), settings.get(heating.off or "", usual[1])

    @property
    def driven_signals(self) -> set[str]:
        """The signals that a setting scales, or stands for."""
        return {name for w in self.scaled for name in (w.signal, w.achieved, w.through) if name}

    @property
    def quantities(self) -> list[str]:
        """The state signals whose mean in flat-top a goal or a requirement can name."""
        return [name for name, s in self.signals.items() if s.role == "state" and not s.profile]


@lru_cache(16)
def _grid(start: float, step: float, steps: int) -> np.ndarray:
    return start + step * np.arange(steps + 1)


@lru_cache(16)
def _radii(points: int) -> np.ndarray:
    return np.linspace(0.0, 1.0, points)


def load_device(path: str | Path | None = None) -> Device:
    """Read a device file, or the built-in DIII-D if `path` is None."""
    table = read_device_table(None if path is None else Path(path))
    if str(version := table.pop("format", 1)) not in ("1", "2", "3"):
        require_format(str(path), version, FORMAT)
    try:
        device = Device.model_validate(table | {"format": int(version)}, context=path)
    except ValidationError as error:
        hint = "" if "name" in table else '. To change only some of DIII-D, add extends = "DIII-D"'
        raise InputError(f"{path} is not a valid device file: {explain(error)}{hint}") from error
    if device.heating and device.heating.timing:
        raise InputError(
            f"{path} gives its heating `on` or `off`. Remove that, and free ech_on or ech_off in "
            "the campaign."
        )
    return device
