"""Which gyrotrons work right now."""

from typing import Any

from pydantic import Field, PositiveFloat

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.hardware import Gyrotron
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.schema import Strict


class Condition(Strict):
    """How one gyrotron departs from the device file: its `power` in MW, `stuck` in degrees."""

    out: bool = False
    power: PositiveFloat | None = None
    stuck: float | None = None


class HardwareState(Strict):
    """The gyrotrons that are not as the device file describes them."""

    gyrotrons: dict[str, Condition] = Field(default_factory=dict)

    def condition(self, name: str) -> Condition:
        return self.gyrotrons.get(name, Condition())

    def change(
        self,
        device: Device,
        name: str,
        *,
        out: bool | None = None,
        power: float | None = None,
        stuck: float | None = None,
        restore: bool = False,
    ) -> "HardwareState":
        """The state after one gyrotron goes out, comes back, is derated or has its mirror stick.

        What is not given stays as it was, unless `restore` clears it first.
        """
        name, rated = find_gyrotron(device, name)
        fields = {} if restore else self.condition(name).model_dump()
        if out is not None:
            fields["out"] = out
        if power is not None:
            if not 0 < power <= rated.power:
                raise InputError(
                    f"{name} is rated at {rated.power:g} MW and can't be derated to {power:g} MW. "
                    "Give a power above 0 and up to its rating, or take it out."
                )
            fields["power"] = power if power < rated.power else None
        if stuck is not None:
            low, high = rated.angles
            if not low <= stuck <= high:
                raise InputError(
                    f"{name}'s mirror moves from {low:g}° to {high:g}°, so where {stuck:g}° "
                    "deposits is unknown. Check the angle, or take the gyrotron out."
                )
            fields["stuck"] = stuck
        conditions = self.gyrotrons | {name: Condition(**fields)}
        return HardwareState(gyrotrons={n: c for n, c in conditions.items() if c != Condition()})

    def describe(self) -> list[str]:
        """A phrase for each fault."""
        phrases = []
        for name, condition in self.gyrotrons.items():
            if condition.out:
                phrases.append(f"{name} is out")
            if condition.power is not None:
                phrases.append(f"{name} is derated to {condition.power:g} MW")
            if condition.stuck is not None:
                phrases.append(f"{name}'s mirror is stuck at {condition.stuck:g}°")
        return phrases

    def table(self, device: Device) -> list[dict[str, Any]]:
        """A row for each of the device's gyrotrons."""
        return [
            {
                "name": name,
                "out": self.condition(name).out,
                "power": self.condition(name).power or rated.power,
                "rated_power": rated.power,
                "stuck": self.condition(name).stuck,
                "supply": rated.supply,
            }
            for name, rated in (device.hardware.gyrotrons if device.hardware else {}).items()
        ]


ALL_WELL = HardwareState()


def find_gyrotron(device: Device, name: str) -> tuple[str, Gyrotron]:
    """A gyrotron and its name as the device file spells it."""
    if device.hardware is None:
        raise InputError(f"{device.name} has no gyrotrons. List them under [hardware] in its file.")
    for known, gyrotron in device.hardware.gyrotrons.items():
        if known.casefold() == name.strip().casefold():
            return known, gyrotron
    names = ", ".join(device.hardware.gyrotrons)
    raise InputError(f"{device.name} has no gyrotron named '{name}'. Choose from {names}.")
