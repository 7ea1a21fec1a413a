"""Changing what a campaign is after: its goal, its requirements and the actuators that are free."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from nextshot.control.goals.endings import split_caps
from nextshot.control.goals.goal import checked_goal
from nextshot.control.goals.requirements import checked_requirements, parse_all, require_possible
from nextshot.control.log.entries import Setup
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import checked_names, freed
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.schema import Span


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

    def fields(
        self, device: Device, before: Setup | None, limits: dict[str, Span]
    ) -> dict[str, Any]:
        """The checked fields of Setup. `device` is the archive's."""
        if self.no_goal and (self.maximize or self.minimize):
            raise InputError(Parameter("no_goal"), " removes the goal, and one is given. Keep one.")
        free = self._free(device, before.free if before else ())
        device = freed(device, free)
        goal = before.goal if before and not self.no_goal else None
        goal = checked_goal(device, goal, self.maximize, self.minimize, self.chance)
        texts, caps = (before.requirements, before.caps) if before else ((), {})
        if self.require is not None:
            linear, caps = split_caps(device, self.require)
            texts = checked_requirements(device, linear)
            require_possible(device, parse_all(texts), limits)
        return {"goal": goal, "free": free, "requirements": texts, "caps": caps}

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


def chosen_device(device: Device, fields: dict[str, Any]) -> Device:
    """The archive's device, as a campaign with these `Aims.fields` sees it."""
    return freed(device, Setup.model_construct(**fields).chosen)
