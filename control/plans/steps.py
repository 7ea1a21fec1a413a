"""Give each step of a plan its beams, and say in words where the hardware falls short."""

import numpy as np

from nextshot.control.plans.delivery import Delivery, deliver, tolerance
from nextshot.control.plans.launchers import resolution, total_power, working_launchers
from nextshot.control.plans.plan import Beam, Heating, Step
from nextshot.control.plans.profiles import fine_cells, sampled_gaussian
from nextshot.control.plans.reach import Limits, faults_text, limit_text, reachable, too_brief
from nextshot.control.plans.state import HardwareState
from nextshot.control.wording import label, settings_text
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, joined

_LUMPY = 0.35  # The mismatch above which the wanted profile describes the deliverable one poorly.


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
