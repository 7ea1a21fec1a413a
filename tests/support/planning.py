"""Plans and what they are made from, for tests."""

import numpy as np
import xarray as xr

from nextshot.control.export.bundle import Bundle
from nextshot.control.plans.planning import make_plan
from nextshot.control.plans.state import ALL_WELL
from nextshot.control.plans.trajectories import trajectories
from nextshot.data_pipeline.device import Device, load_device
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.models.forecast import Forecast
from nextshot.models.prior.waveforms import planned_actuators

DEVICE = load_device()
WINDOW = (1.2, 5.5)
KNOTS = ((1.5, {"ech_center": 0.35}), (3.0, {"ech_center": 0.45}), (5.0, {"ech_center": 0.5}))
COILS = Device.model_validate(
    {
        "name": "Coils only",
        "time": {"step": 0.001, "end": 0.01},
        "event": {"name": "disruption"},
        "signals": {"vf": {"role": "actuator", "unit": "A"}},
        "settings": {"vf": {"role": "control", "unit": "A", "range": [1000, 2000]}},
        "waveforms": [{"kind": "scaled", "setting": "vf", "signal": "vf"}],
    }
)


def settings(center=0.45, width=0.05, power=2.0, beta_n=3.0):
    return {"beta_n": beta_n, "ech_center": center, "ech_width": width, "ech_power": power}


def out(*names):
    state = ALL_WELL
    for name in names:
        state = state.change(DEVICE, name, out=True)
    return state


def with_hardware(*, each=None, **fields):
    """The built-in device with other `fields` in its hardware, and `each` gyrotron changed."""
    hardware = DEVICE.hardware.model_dump() | fields
    for name, changed in (each or {}).items():
        hardware["gyrotrons"][name] |= changed
    return Device.model_validate(DEVICE.model_dump() | {"hardware": hardware})


def reference(*, volume=None, launch="co", onset=None, **levels):
    """A shot whose signals hold `levels`: numbers, or arrays against time or rho."""
    levels = {"bt": -1.9, "density": 4.0, "pinj": 8.0} | levels
    shapes = {True: (len(DEVICE.times), DEVICE.rho_points), False: (len(DEVICE.times),)}
    signals = {
        name: np.broadcast_to(level, shapes[DEVICE.signals[name].profile]).astype(np.float32)
        for name, level in levels.items()
    }
    info = ShotInfo(shot=7, settings=settings(), start=1.5, end=5.5, onset=onset, launch=launch)
    return Shot(info, signals, volume)


def predictions(**bands):
    """Flat predicted traces over flat-top, each from its (low, median, high)."""
    times = DEVICE.times[75:276]
    return xr.Dataset(
        {
            name: (("quantile", "time"), np.outer(band, np.ones(len(times))), {"units": "u"})
            for name, band in bands.items()
        },
        {"quantile": [0.1, 0.5, 0.9], "time": times},
    )


def waveforms(device, plan, predicted=None):
    start, end = window = plan.heating_window
    actuators = planned_actuators(
        device, None, plan.settings, start=start, end=end, heating_window=window, knots=plan.knots
    )
    return trajectories(device, plan, actuators, predicted)


def bundle(plan=None, device=DEVICE, predicted=None, **fields):
    plan = plan or make_plan(device, settings(), heating_window=WINDOW)
    defaults = {"proposal": {"id": 4}, "provenance": {"model": "abc"}, "simulated": False}
    start, end = plan.heating_window
    forecast = Forecast((start, end), (1.0, 0.7), end, (0.5, 0.85))
    return Bundle(
        device, plan, waveforms(device, plan, predicted), forecast, 12, **defaults | fields
    )
