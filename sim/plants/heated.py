"""What the drawn and the TORAX plants share of ECH: its controls, habits and changes."""

from typing import Any

import numpy as np

from nextshot.data_pipeline.deposition import gaussian_deposition
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.shot import enclosed_volume
from nextshot.sim.plants.hazard_plant import END, Change, Conditions, Physics

LIMITS = {"ech_center": (0.2, 0.7), "ech_width": (0.03, 0.12), "ech_power": (0.0, 3.0)}


def heated_device(name: str, context: str, table: dict[str, Any]) -> Device:
    """A device with ECH. `table` has its states, and the unit and range of its context."""
    controls = {
        "ech_center": {"unit": "rho", "range": (0.1, 0.8), "description": "ECH aim"},
        "ech_width": {"unit": "rho", "range": (0.02, 0.15), "description": "ECH width"},
        "ech_power": {"unit": "MW", "range": (0.0, 3.5), "description": "ECH power"},
    }
    actuators = {
        f"{context}_target": {"unit": table["context"]["unit"]},
        "ip": {"unit": "MA", "scenario_tolerance": 0.025},
        "ech_power": {"unit": "MW"},
        "ech_deposition": {"unit": "MW/m^3", "profile": True},
    }
    aim = {"center": "ech_center", "width": "ech_width", "power": "ech_power"}
    return Device.model_validate(
        {
            "name": name,
            "time": {"step": 0.1, "end": END},
            "event": {"name": "tearing mode"},
            "volume": 19.0,
            "settings": {context: {"role": "context", **table["context"]}}
            | {name: {"role": "control", **about} for name, about in controls.items()},
            "signals": {name: {"role": "state", **about} for name, about in table["states"].items()}
            | {name: {"role": "actuator", **about} for name, about in actuators.items()},
            "waveforms": [
                {"kind": "scaled", "setting": context, "signal": f"{context}_target"},
                {"kind": "gaussian", **aim, "profile": "ech_deposition", "total": "ech_power"},
            ],
        }
    )


class HeatedPhysics(Physics):
    """Its current is `ip` MA in the main scenario, and `ip_spread` more for each level."""

    limits = LIMITS
    usual_aim: float
    ip: float
    ip_spread: float

    def habit(self, random: np.random.Generator) -> dict[str, float]:
        """Operators don't know where to aim, and leave the heating off in an eighth of shots."""
        return {
            "ech_center": float(np.clip(random.normal(self.usual_aim, 0.13), 0.12, 0.78)),
            "ech_width": 0.025 * (0.14 / 0.025) ** random.random(),
            "ech_power": random.uniform(0.5, 3.3) * (random.random() > 0.125),
        }

    def actuators(self, asked: Conditions) -> dict[str, np.ndarray]:
        device, settings = self.device, asked.settings
        (context,), steady = device.context, np.ones(len(device.times))
        power = settings["ech_power"] * asked.is_heated(device.times)
        aim = settings["ech_center"], settings["ech_width"]
        return {
            f"{context}_target": settings[context] * steady,
            "ip": (self.ip + self.ip_spread * asked.level) * steady,
            "ech_power": power,
            "ech_deposition": gaussian_deposition(*aim, power, enclosed_volume(device)),
        }


def heating_changes(random: np.random.Generator) -> dict[str, Change]:
    """In the order in which trials meet them."""

    def miss() -> float:
        return random.uniform(0.06, 0.1)

    side = random.choice([-1, 1])
    return {
        "aim-inward": Change("shown", shift={"ech_center": -miss()}),
        "harmful-power": Change("other", harm=("ech_power", random.uniform(0.9, 1.4), 2.5)),
        "aim-outward": Change("shown", shift={"ech_center": miss()}),
        "hidden-place": Change("hidden", hidden_shift={"ech_center": side * miss()}),
        "current-profile": Change("shown", level=-side * random.uniform(0.8, 1.2)),
        "split-beam": Change("other", split=miss()),
        "less-power": Change("shown", scale={"ech_power": random.uniform(0.3, 0.5)}),
    }
