"""What the slow model assumes before it sees a shot, and why. Spreads are standard deviations."""

from dataclasses import dataclass
from typing import Any

from gpytorch.kernels import Kernel, MaternKernel, RBFKernel

from nextshot.data_pipeline.errors import InputError

SMOOTHNESS = {"matern12": 0.5, "matern32": 1.5, "matern52": 2.5, "rbf": None}


def make_kernel(name: str, **options: Any) -> Kernel:
    if name not in SMOOTHNESS:
        raise InputError(f"There is no kernel '{name}'. Choose from {', '.join(SMOOTHNESS)}.")
    nu = SMOOTHNESS[name]
    return RBFKernel(**options) if nu is None else MaternKernel(nu, **options)


@dataclass(frozen=True)
class Assumptions:
    """Zero switches an ingredient off. benchmarks/ablations.py measures what each is worth."""

    change_chance: float = 0.15
    """That the machine changes between two run days, until the archive says otherwise."""
    jitter: float = 0.2
    """How far off a new scenario's prior is, as a share of a change: no model is exact."""
    trust_spread: float = 0.15
    """Of the benefit that safe settings really give, as a share: few onsets have measured it."""
    lookahead: float = 0.5
    """The weight of what a shot teaches, for each later shot; half, as those teach it too."""

    change_chance_days: float = 6.0
    """The run days that `change_chance` is worth, so that a few weeks of archive outweigh it."""
    midday_share: float = 0.05
    """Of a night's chance of a change, for one shot: a whole day is about as risky as a night."""
    readiness: float = 0.25
    """The chance of a change overnight that choices are ready for, whatever forecasts believe.
    Missing a change costs a day; but much more, and one unlucky shot sends the search astray."""
    blind_readiness: float = 0.6
    """The same while shots come without traces, when only trying other settings can find one."""
    harmless_weight: float = 0.15
    """Of a change that costs the usual best settings nothing, against one that ruins them. It might
    as well not have happened."""

    restored: float = 0.15
    """The share of changes that bring the usual machine back, as a repair does."""
    delivered: float = 0.31
    """The share in which a control is delivered otherwise than logged, so that traces respond."""
    plasma: float = 0.15
    """The share in which the plasma itself differs, in a way that moves the best settings."""
    hidden: float = 0.16
    """The share in which the best settings move, and no trace shows it."""
    harmful: float = 0.18
    """The share in which a control starts to harm beyond some value, which no shift describes."""
    weakened: float = 0.05
    """The share in which the controls have lost much of their effect."""

    shift_spread: float = 0.11
    """Of a shift, in the control's range. Much less doesn't matter, and much more gets noticed."""
    scale_spread: float = 0.3
    """Of a scaling, likewise, at mid-range. Losing half of the heating must be conceivable."""
    max_log_scale_spread: float = 0.6
    """Bounds that for a range that is centred on zero."""
    unvaried_spread: float = 1.0
    """Of the log of a control's effect, if the scenario never varied it: the model is guessing."""
    side_loss: float = 0.5
    """The most of the controls' effect that goes with a shift. The best is rarely as good again."""
    second_change: float = 0.2
    """The chance that a change has two parts. Faults mostly come one at a time."""
    harm_slope: float = 7.0
    """The typical log hazard that harm adds over a whole range: enough to spoil most shots."""

    cliff_chance: float = 0.4
    """That an unchanged machine has a limit beyond the archive's settings, as of pressure."""
    cliff_slope: float = 20.0
    """Like `harm_slope`, for such a limit: these are sharp."""
    standing_shift: float = 0.06
    """Of the prior's lasting error in a control, in its range; wide, so the archive decides."""
    standing_log_scale: float = 0.15
    """Of the same as a scaling."""

    trace_tails: float = 8.0
    """Student's degrees of freedom for traces: one strange shot must not settle the matter."""
    brief_shot: float = 0.15
    """The share of a shot below which its traces count for less: a few samples are mostly noise."""
    response_error: float = 0.15
    """The relative error of a change's size as read from traces, which outcomes can then mend."""
    plasma_spread: float = 0.15
    """Of the rest of a changed plasma, in each state's spread: more moves than what matters."""
    outcome_weight: float = 0.7
    """Outcomes count less in tracking changes, which leaves out the luck that shots share."""

    level_spread: float = 0.5
    """Of the log hazard's overall level, about what a model misses in a new scenario."""
    rough_spread: float = 0.3
    """Of the log hazard's detail, which is finer than an archive's shots can resolve. Without it,
    intervals at the optimum are too narrow."""
    rough_length: float = 0.12
    """The size of that detail, in ranges."""
    off_scenario_spread: float = 1.5
    """Of the log hazard of a shot that left its scenario, so it says little of the controls."""


ASSUMED = Assumptions()
