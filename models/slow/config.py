"""What the slow model assumes, and what it fits. Spreads are standard deviations.

Unless said otherwise, they are of the log hazard, and settings are measured in their ranges.
"""

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, field_validator

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.schema import Strict

SMOOTHNESS = {"matern12": 0.5, "matern32": 1.5, "matern52": 2.5, "rbf": None}


def check_kernel(name: str) -> str:
    if name not in SMOOTHNESS:
        raise InputError(f"There is no kernel '{name}'. Choose from {', '.join(SMOOTHNESS)}.")
    return name


class Assumptions(Strict):
    """Zero switches an ingredient off. benchmarks/ablations.py measures what each is worth."""

    mechanism: float = 1.0
    """A factor on the effect that the device file expects of current drive at a mode's surface."""
    trust_spread: float = 0.25
    """Of the factor on the dynamics model's contrasts, about what its card found."""
    standing_shift: float = 0.03
    """Of the dynamics model's lasting error in a control, as a rule; its tails are heavy."""
    curvature: float = 6.0
    """Of the rise away from a control's usual value: at its extremes, every actuator does harm."""
    power_curvature: float = 1.5
    """The same for the heating's power, from none."""
    limit_slope: float = 5.0
    """The typical rise once a context, such as the pressure, is pushed beyond every past shot's."""
    slope_spread: float = 2.0
    """Of the linear effect of a setting that the model has missed."""
    power_slope_spread: float = 0.6
    """The same for the heating's power, whose main effect the mechanism gives."""
    beam_slope_spread: float = 0.15
    """The same for its aim and width where there is a mechanism: they act only by hitting."""
    aim_length: float = 0.12
    """The residual's expected lengthscale in the aim then: a miss says little of a hit."""
    width_length: float = 0.8
    """And in the width: how wide a beam should be is left to the mechanism."""
    confounding: float = 1.5
    """Of the linear effect that a control only seems to have, because of why operators chose it."""
    power_confounding: float = 4.0
    """The same for the heating's power, which operators raise when they expect trouble."""
    level_spread: float = 0.5
    """Of the overall level, about what a good model misses; twice that with none."""
    off_scenario_spread: float = 1.5
    """Of a shot that left its scenario, so that it says little of the controls."""
    lookahead: float = 0.5
    """The weight of what a shot teaches, for each later shot; half, as those teach it too."""

    change_chance: float = 0.1
    """That the machine changes between two run days."""
    midday_share: float = 0.05
    """Of that, between two shots: a whole day is about as risky as a night."""
    restored: float = 0.2
    """The share of changes that bring the usual machine back, as a repair does."""
    delivered: float = 0.4
    """The share in which a control is delivered otherwise than logged, so that traces respond."""
    plasma: float = 0.2
    """The share in which the plasma itself differs, in a way that moves the best settings."""
    hidden: float = 0.2
    """The share in which the best settings move, and no trace shows it."""
    harmed: float = 0.08
    """The share in which the hazard rises, everywhere or beyond some value of one control.
    The five shares count in proportion."""

    shift_spread: float = 0.11
    """Of a shift of a control. Much less doesn't matter, and much more gets noticed."""
    scale_spread: float = 0.3
    """Of a scaling, likewise, at mid-range. Losing half of the heating must be conceivable."""
    harm: float = 1.5
    """The typical rise of the log hazard, where a change raises it."""
    second_change: float = 0.2
    """The chance that a change has two parts. Faults mostly come one at a time."""

    trace_tails: float = 8.0
    """Student's degrees of freedom for traces: one strange shot must not settle the matter."""
    brief_shot: float = 0.15
    """The share of a shot below which its traces count for less: a few samples are mostly noise."""
    response_error: float = 0.15
    """The relative error of a change's size as read from traces, which outcomes can then mend."""
    plasma_error: float = 0.35
    """The same for a plasma that has moved: the place that matters may not move as far."""
    gap_doubt: float = 4.0
    """The variance of the model's error in traces where no shot has been, in that of changes."""


class Echo(Strict):
    """How closely onsets repeat.

    Attributes:
        weight: In the forecast of an exact repeat.
        length: Over which that fades with the settings' distance.
        width: The logistic's scale, in s.
    """

    weight: float
    length: float
    width: float


class Hyperparameters(Strict):
    """What is fitted to an archive. The defaults are its priors' centres.

    Attributes:
        lengths, settings: Of the residual's dependence on each setting, and its spread.
        fading, fading_shots: The spread of a further such part, and the shots that it lasts.
        drift, drift_shots: The same for the level.
        day, shot: The spreads of a run day's level, and of one shot's.
        carry_over: Of the effect of being a day's first shot, and of following each ending.
        trust: The factor on the prior's contrasts that its own tests found; 0 without one.
        baseline_shift: (bin,) from the prior's log hazard of a typical shot to the archive's.
    """

    model_config = ConfigDict(extra="ignore")  # earlier methods fitted other things too

    lengths: tuple[PositiveFloat, ...]
    settings: NonNegativeFloat
    fading: NonNegativeFloat = 0.3
    fading_shots: PositiveFloat = 500.0
    drift: NonNegativeFloat = 0.25
    drift_shots: PositiveFloat = 200.0
    day: NonNegativeFloat = 0.3
    shot: NonNegativeFloat = 0.25
    carry_over: tuple[NonNegativeFloat, ...] = ()
    trust: float = 0.0
    baseline_shift: tuple[float, ...] = ()
    emulator_error: float = 0.0
    echo: Echo | None = None
    assumptions: Assumptions = Field(default_factory=Assumptions)

    @field_validator("assumptions", mode="wrap")
    @classmethod
    def _still_assumed(cls, stored: object, _: object) -> Assumptions:
        return Assumptions.model_validate(stored, extra="ignore")
