"""The few numbers by which an operator checks that a plan suits its plasma."""

from collections.abc import Mapping

import numpy as np

from nextshot.control.plans.access import MEDIAN, Bands, cutoff_margin
from nextshot.control.plans.plan import Plan
from nextshot.control.wording import quantity, signal_label, surface_name
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.shot import Shot

SAFETY_FACTOR = "q"
RATIONAL_SURFACES = {"q=2": 2.0, "q=3/2": 1.5}


def rational_surfaces(
    device: Device,
    plan: Plan,
    reference: Shot | None,
    predicted: Bands | None,
    correction: float = 0.0,
) -> dict[str, float]:
    """Their rho while the heating is on: as predicted, or else as in the reference shot.

    `correction` moves the mode's own surface outward.
    """
    from nextshot.models.slow.mechanism import surface_radius

    if predicted is not None and SAFETY_FACTOR in predicted:
        times, profiles = predicted["time"], predicted[SAFETY_FACTOR][MEDIAN]
    elif reference and SAFETY_FACTOR in reference.signals:
        before = device.times <= (reference.info.survived or np.inf)
        times, profiles = device.times[before], reference.signals[SAFETY_FACTOR][before]
    else:
        return {}
    if profiles.ndim != 2:
        return {}
    on, off = plan.heating_window
    usable = profiles[(times >= on) & (times <= off) & np.isfinite(profiles).all(axis=1)]
    if not len(usable):
        return {}
    q = np.median(usable, axis=0)
    found = {name: surface_radius(device.rho, q, at) for name, at in RATIONAL_SURFACES.items()}
    own = surface_name(device)
    return {name: at + correction * (name == own) for name, at in found.items() if at is not None}


def plasma_facts(
    device: Device,
    plan: Plan,
    reference: Shot | None,
    predicted: Bands | None,
    surfaces: Mapping[str, float],
) -> dict[str, str]:
    """The current, the field, the rational surfaces and the margin to cutoff, where they apply."""
    levels = (reference.info.scenario if reference else {}) | plan.settings
    names = (
        device.flat_top and device.flat_top.current,
        device.hardware and device.hardware.signals.field,
    )
    facts = {
        signal_label(device, name): (
            quantity(levels[name], device.signals[name].unit, 3) if name in levels else "unknown"
        )
        for name in names
        if name
    }
    if "q" in device.signals:
        facts["q=2 surface"] = f"rho {surfaces['q=2']:.3f}" if "q=2" in surfaces else "unknown"
    if any(beam.power > 0 for step in plan.steps for beam in step.beams):
        margin = cutoff_margin(device, plan, reference, predicted)
        facts["Margin to ECH cutoff"] = (
            "unknown" if margin is None else f"{np.floor(100 * margin):.0f}%"
        )
    return facts
