"""From wanted controls to a plan that the working hardware can deliver inside the limits."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from nextshot.control import checks
from nextshot.control.plans.access import check_reference
from nextshot.control.plans.delivery import Delivery, deliver, tolerance
from nextshot.control.plans.launchers import resolution, total_power, working_launchers
from nextshot.control.plans.plan import Beam, Heating, Plan, Step
from nextshot.control.plans.profiles import fine_cells, sampled_gaussian
from nextshot.control.plans.reach import (
    Limits,
    faults_text,
    hard_bounds,
    limit_text,
    reachable,
    too_brief,
)
from nextshot.control.plans.state import ALL_WELL, HardwareState
from nextshot.control.wording import label, settings_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, joined
from nextshot.data_pipeline.shot import Shot, enclosed_volume
from nextshot.models.observation import Knots

ILLUSTRATIVE = "The hardware figures are illustrative, and so are this plan's angles and duties."
VOLUME_ERROR = (
    ". On DIII-D equilibria that understates dV/drho by 7-18% at rho 0.2-0.5, and so overstates "
    "MW/m³ there"
)
_LUMPY = 0.35  # The mismatch above which the wanted profile describes the deliverable one poorly.


def make_plan(
    device: Device,
    settings: Mapping[str, float],
    *,
    state: HardwareState = ALL_WELL,
    limits: Limits | None = None,
    reference: Shot | None = None,
    heating_window: tuple[float, float] | None = None,
    knots: Knots = (),
    within: Limits | None = None,
) -> Plan:
    """The deliverable plan nearest to `settings`, with its controls inside `limits` at every knot.

    Args:
        settings: The context and the wanted controls.
        reference: Supplies V(rho), and the field and density that access is checked against.
        heating_window: On and off in s; by default the reference's flat-top, or the whole shot.
        knots: Wanted controls that move. What a knot leaves out comes from `settings`.
        within: Narrower spans inside `limits`, such as a step from the last shot. The mirrors'
            resolution may take a plan just outside these, and never outside `limits`.

    Raises:
        InputError: Nothing is feasible. The message names the limit at fault.
    """
    _check_request(device, settings, knots)
    hardware, plasma = device.hardware, reference.info.scenario if reference else {}
    device = device.in_plasma(plasma)
    bounds = hard_bounds(device, {**(limits or {}), **(within or {})})
    heating = _heating(device, reference)
    steps = []
    for time, moved in knots or [(None, {})]:
        wanted = {name: float({**settings, **moved}[name]) for name in device.settings}
        allowed = {
            name: device.settings[name].nearest(float(np.clip(wanted[name], *span)))
            for name, span in bounds.items()
        }
        steps.append(Step(time=time, wanted=wanted, delivered=wanted | allowed))
    usual = heating_window or _whole_shot(device, reference)
    window = device.heating_window(steps[0].delivered, usual) or usual
    if window != usual and window[0] >= window[1]:
        raise InputError(
            f"The heating would come on at {window[0]:g} s and go off at {window[1]:g} s. Give a "
            "time inside the campaign's heating window."
        )
    warnings: list[str] = []
    if hardware and heating:
        allocator = StepAllocator(device, heating, state, window[1] - window[0])
        steps = allocator.allocate(steps, allocator.inside(bounds, hard_bounds(device, limits)))
        aims = {(b.name, b.angle) for step in steps for b in step.beams if b.angle and b.power}
        warnings = allocator.warnings(steps) + hardware.untraced(plasma, aims)
    plan = Plan(
        settings=_mean(steps, window, [step.delivered for step in steps]),
        wanted=_mean(steps, window, [step.wanted for step in steps]),
        steps=tuple(_controls_only(device, step) for step in steps),
        heating=heating,
        heating_window=window,
        launch=hardware.launch if hardware else "unknown",
        state=state,
        illustrative=bool(hardware and hardware.illustrative),
    )
    warnings += check_reference(device, plan, reference)
    return plan.model_copy(update={"warnings": (*warnings, *[ILLUSTRATIVE] * plan.illustrative)})


def plan_exactly(
    device: Device, settings: Mapping[str, float], limits: Limits | None = None, **conditions: Any
) -> Plan:
    """A plan for exactly `settings`, to the hardware's resolution. It refuses, never moves them."""
    _check_request(device, settings, ())
    pins = {}
    for name, limit in hard_bounds(device, limits).items():
        if name not in checks.idle(device, settings):
            checks.within(device, name, settings[name], limit)
            pins[name] = (settings[name], settings[name])
    return make_plan(device, settings, limits=limits, within=pins, **conditions)


def _check_request(device: Device, settings: Mapping[str, float], knots: Knots) -> None:
    if missing := [name for name in device.settings if name not in settings]:
        raise InputError(f"A plan needs every setting. Give {', '.join(missing)}.")
    for values in (settings, *(moved for _, moved in knots)):
        for name, value in values.items():
            if name not in device.settings:
                raise InputError(f"{name} is not a setting. Use {', '.join(device.settings)}.")
            if not math.isfinite(value):
                raise InputError(f"{name} is {value}. Give a finite number.")
    times = [time for time, _ in knots]
    on_clock = all(device.time.start <= time <= device.time.end for time in times)
    if not on_clock or any(late <= early for early, late in pairwise(times)):
        raise InputError(
            f"Knots at {', '.join(f'{time:g}' for time in times)} s can't be used. Give rising "
            f"times from {device.time.start:g} to {device.time.end:g} s."
        )


def _whole_shot(device: Device, reference: Shot | None) -> tuple[float, float]:
    if reference and reference.info.start is not None and reference.info.end is not None:
        return reference.info.start, reference.info.end
    return device.time.start, device.time.end


def _heating(device: Device, reference: Shot | None) -> Heating | None:
    if (waveform := device.heating) is None:
        return None
    source = f"approximated as {device.volume:g} m³ × rho², from the device's typical volume"
    if reference is not None and reference.volume is not None:
        source = f"V(rho) of reference shot {reference.info.shot}"
        if np.allclose(reference.volume, reference.volume[-1] * device.rho**2, rtol=1e-4):
            source = (
                f"approximated as {reference.volume[-1]:.3g} m³ × rho², from the volume of "
                f"reference shot {reference.info.shot}"
            )
    source += VOLUME_ERROR if source.startswith("approximated") else ""
    return Heating(
        controls=(waveform.center, waveform.width, waveform.power),
        volume=tuple(enclosed_volume(device, reference).tolist()),
        volume_source=source,
    )


def _mean(
    steps: list[Step], window: tuple[float, float], values: list[dict[str, float]]
) -> dict[str, float]:
    """The mean over the heating window of each setting, joined by straight lines between knots."""
    times, knots = np.linspace(*window, 201), [step.time or 0.0 for step in steps]
    columns = {name: [each[name] for each in values] for name in values[0]}
    return {
        name: float(np.clip(np.interp(times, knots, column).mean(), min(column), max(column)))
        for name, column in columns.items()
    }


def _controls_only(device: Device, step: Step) -> Step:
    names = {*device.controls, *(device.heating.settings if device.heating else ())}
    wanted, delivered = (
        {name: value for name, value in values.items() if name in names}
        for values in (step.wanted, step.delivered)
    )
    return step.model_copy(update={"wanted": wanted, "delivered": delivered})


class StepAllocator:
    """The gyrotrons of `device` that can heat for `pulse` seconds in the given `state`."""

    def __init__(
        self, device: Device, heating: Heating, state: HardwareState, pulse: float
    ) -> None:
        assert device.hardware and device.heating
        self.device, self.waveform = device, device.heating
        self.heating, self.state = heating, state
        self.launchers = working_launchers(device.hardware, state, pulse)
        self.unused = {name: Beam(name=name) for name in device.hardware.gyrotrons}
        self.cells = fine_cells(heating.volume)

    def inside(self, spans: Limits, hard: Limits) -> Limits:
        """`spans`, with those that the mirrors might round across a `hard` limit moved off it.

        A span finer than a mirror's step is met by coming near it. At a limit, it becomes the last
        whole step inside, which is met strictly.
        """
        moved = dict(spans)
        slacks = tolerance(self.launchers)[:2] if self.launchers else ()
        for name, slack in zip(self.heating.controls, slacks, strict=False):
            if name in hard:
                (low, high), (least, most), step = spans[name], hard[name], 2.01 * float(slack)
                if high - low < step <= most - least:
                    if high + slack > most:
                        moved[name] = (most - step, most)
                    elif low - slack < least:
                        moved[name] = (least, least + step)
        return moved

    def allocate(self, steps: list[Step], bounds: Limits) -> list[Step]:
        """Allocate each step in turn, among the angles that the mirrors can reach from the last."""
        done: list[Step] = []
        for step in steps:
            done.append(self._allocate(step, bounds, done[-1] if done else None))
        return done

    def _allocate(self, step: Step, bounds: Limits, last: Step | None) -> Step:
        # A heating setting that is context, not a control, must be delivered as it is.
        spans = {name: bounds.get(name, (step.wanted[name],) * 2) for name in self.heating.controls}
        reachable(self.device, self.waveform, self.state, self.launchers, spans)
        if (power := self.device.settings[self.waveform.power]).spacing and self.launchers:
            most = min(step.delivered[self.waveform.power], total_power(self.launchers))
            spans[self.waveform.power] = (power.steps_within((power.range[0], most))[1],) * 2
        if not self.launchers:
            off = step.delivered | {self.waveform.power: 0.0}
            return step.model_copy(update={"delivered": off, "beams": tuple(self.unused.values())})
        movable, angles = self.launchers, None
        if last is not None:
            seconds = (step.time or 0.0) - (last.time or 0.0)
            angles = np.array([beam.angle for beam in last.beams if beam.angle is not None])
            movable = [each.within(seconds, at) for each, at in zip(movable, angles, strict=True)]
        wanted = self.heating.gaussian(step.wanted)
        delivery = deliver(movable, wanted, np.array(list(spans.values())).T, self.cells, angles)
        if any(delivery.broken):
            raise self._refusal(delivery, spans, step.time if last else None)
        return self._with_beams(step, delivery)

    def _with_beams(self, step: Step, delivery: Delivery) -> Step:
        found = delivery.allocation
        beams = self.unused | {
            launcher.name: Beam(
                name=launcher.name,
                angle=found.angles[index],
                duty=found.duties[index],
                power=found.powers[index],
                center=found.centers[index],
                width=found.widths[index],
            )
            for index, launcher in enumerate(self.launchers)
        }
        wanted = sampled_gaussian(*self.heating.gaussian(step.delivered), self.cells)
        summed = sampled_gaussian(found.centers, found.widths, found.powers, self.cells).sum(axis=0)
        controls = dict(zip(self.heating.controls, delivery.controls, strict=True))
        return Step(
            time=step.time,
            wanted=step.wanted,
            delivered=step.delivered | controls,
            beams=tuple(beams.values()),
            mismatch=float(np.linalg.norm(summed - wanted) / (np.linalg.norm(wanted) or 1.0)),
        )

    def _refusal(self, delivery: Delivery, spans: Limits, time: float | None) -> InputError:
        at_fault = [
            limit_text(self.device, name, span)
            for (name, span), broken in zip(spans.items(), delivery.broken, strict=True)
            if broken
        ]
        nearest = settings_text(self.device, dict(zip(spans, delivery.controls, strict=True)))
        slew = "" if time is None else f" at {time:g} s, within the mirrors' slew limit"
        return InputError(
            "The gyrotrons can't meet ",
            joined(at_fault, " and "),
            f" together with the other controls{slew}{faults_text(self.state)}. Change that; the "
            f"nearest plan found has {nearest}.",
        )

    def warnings(self, steps: list[Step]) -> list[str]:
        """What an operator should know about the allocated `steps`."""
        warnings = []
        if brief := too_brief(self.device, self.state, self.launchers):
            warnings.append(f"Left out, since heating outlasts the longest_pulse: {brief}.")
        if not self.launchers:
            return [*warnings, "No gyrotron is available, so this plan has no ECH."]
        warnings += filter(None, map(self._shortfall, steps))
        if (mismatch := max(step.mismatch for step in steps)) > _LUMPY:
            warnings.append(f"The deliverable profile is {mismatch:.0%} rms from the wanted one.")
        return warnings + self._idled_partners(steps)

    def _shortfall(self, step: Step) -> str | None:
        mirror_step = 2 * resolution(self.launchers)
        noticeable = (mirror_step, mirror_step, 0.01 * step.wanted[self.waveform.power])
        short = ", and ".join(
            f"{label(self.device, name)} = {step.delivered[name]:.3g} "
            f"for the wanted {step.wanted[name]:.3g}"
            for name, gap in zip(self.heating.controls, noticeable, strict=True)
            if abs(step.delivered[name] - step.wanted[name]) > gap
        )
        when = "" if step.time is None else f" at {step.time:g} s"
        return f"The plan delivers {short}{when}{faults_text(self.state)}." if short else None

    def _idled_partners(self, steps: list[Step]) -> list[str]:
        powered = {beam.name for step in steps for beam in step.beams if beam.power > 0}
        idle = [each for each in self.launchers if powered and each.name not in powered]
        return [
            f"{stuck.name}'s stuck mirror also idles {other.name}, which shares its supply. "
            f"Take {stuck.name} out to free that power."
            for stuck in idle
            for other in idle
            if stuck.supply == other.supply and len(stuck.angles) == 1 < len(other.angles)
        ]
