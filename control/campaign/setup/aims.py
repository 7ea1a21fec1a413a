"""Changing what a campaign is after: its goal, its requirements, and what may move how far."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nextshot.control import checks
from nextshot.control.goals.endings import split_caps
from nextshot.control.goals.goal import checked_goal
from nextshot.control.goals.requirements import checked_requirements, parse_all, require_possible
from nextshot.control.log.entries import Setup
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import checked_names, freed
from nextshot.data_pipeline.errors import InputError, Parameter


@dataclass(frozen=True)
class Aims:
    """As `Campaign.configure` takes them. What is None stays as it is."""

    maximize: str | None = None
    minimize: str | None = None
    chance: float | None = None
    no_goal: bool = False
    free: Collection[str] = ()
    require: Sequence[str] | None = None
    no_free: Collection[str] = ()
    max_step: Mapping[str, float | None] = field(default_factory=dict)

    def fields(self, own_device: Device, before: Setup) -> dict[str, Any]:
        """The checked fields of Setup. `own_device` is the archive's."""
        if self.no_goal and (self.maximize or self.minimize):
            raise InputError(Parameter("no_goal"), " removes the goal, and one is given. Keep one.")
        free = self._free(own_device, before.free)
        device, goal = freed(own_device, free), None if self.no_goal else before.goal
        goal = checked_goal(device, goal, self.maximize, self.minimize, self.chance)
        fields: dict[str, Any] = {"goal": goal, "free": free}
        if self.require is not None:
            linear, fields["caps"] = split_caps(device, self.require)
            fields["requirements"] = checked_requirements(device, linear)
            require_possible(device, parse_all(fields["requirements"]), before.limits)
        # A context that is no longer chosen loses its largest step.
        device = freed(own_device, before.model_copy(update=fields).chosen)
        kept = {name: size for name, size in before.max_step.items() if name in device.controls}
        fields["max_step"] = checks.steps(device, checks.merged(device, kept, self.max_step))
        return fields

    def _free(self, device: Device, before: Collection[str]) -> tuple[str, ...]:
        """A freed actuator has become a setting of every record, so only context can go back."""
        added, removed = (checked_names(device, names) for names in (self.free, self.no_free))
        for name in [self.no_free] if isinstance(self.no_free, str) else self.no_free:
            if name not in device.context or name in added:
                raise InputError(
                    Parameter("no_free"),
                    f" is {name}, but only context that was freed earlier can be dictated again. "
                    "To hold a control or an actuator, give it a limit with equal ends.",
                )
        return checked_names(device, {*before, *added}.difference(removed))
