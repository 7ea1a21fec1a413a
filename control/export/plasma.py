"""The few numbers by which an operator checks that a plan suits its plasma."""

from collections.abc import Mapping

import numpy as np

from nextshot.control.plans.access import Bands, cutoff_margin
from nextshot.control.plans.plan import Plan
from nextshot.control.wording import quantity, signal_label
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.shot import Shot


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
