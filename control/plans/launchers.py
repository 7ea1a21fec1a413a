"""The gyrotrons that can be used for one shot, each with the places that it can reach."""

from dataclasses import dataclass, replace

import numpy as np

from nextshot.control.plans.state import HardwareState
from nextshot.data_pipeline.device.hardware import Hardware


@dataclass(frozen=True)
class Launcher:
    """A working gyrotron.

    Attributes:
        power: In MW at full duty, after any derating.
        supply: Equal for launchers that share a duty cycle.
        slew: In degrees per second.
        angles: (position,) in degrees; one only for a stuck mirror.
        centers: (position,) in rho.
        widths: (position,) in rho.
        least_duty: Of its supply, which is the highest among the gyrotrons on that.
    """

    name: str
    power: float
    supply: str
    slew: float
    angles: np.ndarray
    centers: np.ndarray
    widths: np.ndarray
    least_duty: float = 0.0

    def within(self, seconds: float, angle: float) -> "Launcher":
        """Only the positions that the mirror can reach from `angle` in `seconds`."""
        near = np.abs(self.angles - angle) <= self.slew * seconds + 1e-9
        return replace(
            self, angles=self.angles[near], centers=self.centers[near], widths=self.widths[near]
        )


def working_launchers(hardware: Hardware, state: HardwareState, pulse: float) -> list[Launcher]:
    """The gyrotrons that are not out, and that can run for `pulse` seconds."""
    launchers = []
    for name, rated in hardware.gyrotrons.items():
        condition = state.condition(name)
        if condition.out or pulse > rated.longest_pulse + 1e-9:
            continue
        angles = rated.positions if condition.stuck is None else np.array([condition.stuck])
        centers, widths = hardware.tables[rated.table].deposition(angles)
        supply = f"shared {rated.supply}" if rated.supply else f"own {name}"
        power = condition.power or rated.power
        sharing = [
            g for g in hardware.gyrotrons.values() if rated.supply and g.supply == rated.supply
        ]
        least = max(each.least_duty for each in (rated, *sharing))
        launchers.append(Launcher(name, power, supply, rated.slew, angles, centers, widths, least))
    return launchers


def total_power(launchers: list[Launcher]) -> float:
    """In MW, rounded so that a sum of ratings equals the figure that a person would type."""
    return round(sum(launcher.power for launcher in launchers), 9)


def least_power(launchers: list[Launcher]) -> float:
    """In MW, the least that every supply can give on its own."""
    supplies = ([each for each in launchers if each.supply == one.supply] for one in launchers)
    return max(round(own[0].least_duty * total_power(own), 9) for own in supplies)


def positions(launchers: list[Launcher]) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the width, in rho, of every position of every launcher."""
    return (
        np.concatenate([launcher.centers for launcher in launchers]),
        np.concatenate([launcher.widths for launcher in launchers]),
    )


def resolution(launchers: list[Launcher]) -> float:
    """Half of the largest move in rho that one mirror step makes, and at least 0.002."""
    steps = [np.abs(np.diff(launcher.centers)).max(initial=0.0) for launcher in launchers]
    return float(np.clip(max(steps) / 2, 0.002, 0.01))
