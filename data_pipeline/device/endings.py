"""The ways in which a shot can be spoiled, and how each is told from the traces."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from nextshot.data_pipeline.schema import Strict

DISRUPTION = "disruption"
"""The ending that a lost current, or a collapse of unknown cause, counts as."""


class Rule(Strict):
    """A mode: `signal` above `threshold` for `duration` seconds without a break."""

    signal: str
    threshold: PositiveFloat
    duration: NonNegativeFloat = 0.0
    onset_fraction: float | None = Field(default=None, gt=0, le=1)
    """The onset is where the signal reached this share of its peak; at the threshold if unset."""


class OtherRule(Rule):
    """The rule of a mode other than the event."""

    ratio: NonNegativeFloat = 0.0
    """Below this share of the event's signal, it is only a harmonic of the event."""
    step: bool = False
    """The threshold is on the signal's change since flat-top began, for a signal with an offset."""


class SecondMode(OtherRule):
    """A mode that is flagged. It is also the rule of the device's `ending`, if that is given."""

    name: str
    ending: str | None = None


class Collapse(Strict):
    """A lasting fall of `signal` by the share `fall`, in at most `within` seconds.

    It was on purpose if one of `drives` fell first. Otherwise it may hide the event.
    """

    signal: str
    fall: float = Field(gt=0, lt=1)
    within: PositiveFloat
    drives: tuple[str, ...] = ()


class Surface(Strict):
    """The rational surface at which a mode grows: where the state `profile` equals `level`."""

    profile: str = "q"
    level: float = 2.0
    effect: float = Field(default=0.97, ge=0, lt=1)
    """The share of onsets that half of full power there is expected to prevent; 0 for none."""


class Ending(Strict):
    """One way in which a shot is spoiled. Without a rule, only a person or a table can give it."""

    name: str
    """As it reads in a sentence, after "a"."""
    rule: OtherRule | None = None
    surface: Surface | None = None


class Event(Strict):
    """The device's first ending, which its models forecast from traces."""

    name: str
    key: str | None = None
    """What it is called among the endings, if not by its name. A `DISRUPTION` needs no rule."""
    rule: Rule | None = None
    surface: Surface | None = None
    """If not given, q = 2 on a device that has Gaussian heating and a state profile `q`."""
    second_mode: SecondMode | None = None
    collapse: Collapse | None = None

    @property
    def rules(self) -> list[Rule]:
        return [rule for rule in (self.rule, self.second_mode) if rule is not None]
