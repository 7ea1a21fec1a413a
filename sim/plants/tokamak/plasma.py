"""Energy, particle, momentum and current balance of many plasmas at once.

Scalars have the shape (..., 1) and profiles (..., rho), with any leading shape that broadcasts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nextshot.sim.plants.tokamak.transport import (
    DEVICE,
    EDGES,
    RHO,
    SHARES,
    Diffusion,
    average,
    unit_average,
)

FLAT_TOP = (1.5, 5.5)
PLASMA_END = 6.5
MINOR_RADIUS = 0.59
MAJOR_RADIUS = 1.7
VOLUME = DEVICE.volume
BEAM_LIMITS = (0.3, 14.0)
THERMAL_SHARE = 0.8
"""The rest of the pressure is in fast ions."""
MU0 = 4e-7 * np.pi
PUMP_OUT = 0.025
"""The share by which a MW of ECH shortens the particles' confinement."""
TRIANGULARITY = 0.46
RAMP_START, RAMP_TIME = 0.4, 0.7

_INNER = EDGES[1:-1]
_PEDESTAL = 1 - 0.75 / (1 + np.exp((0.92 - _INNER) / 0.015))
TRANSPORT = Diffusion((0.5 + 2.0 * _INNER**2) * _PEDESTAL, edge_loss=60.0)
RESISTIVE = Diffusion(0.3 + _INNER**2, edge_loss=0.0)

BEAM_SHAPE = unit_average(np.exp(-((RHO / 0.5) ** 2)))
FUEL_SHAPE = unit_average(0.035 * BEAM_SHAPE + np.exp(-(((1 - RHO) / 0.2) ** 2)))
_BEAM_DWELL = float(average(TRANSPORT.steady(BEAM_SHAPE))[0])
_WORTH = TRANSPORT.steady(np.ones_like(RHO)) / _BEAM_DWELL
"""(rho,) the stored energy that a watt at each radius sustains, relative to a watt of beams."""
_FUEL_DWELL = float(TRANSPORT.steady(FUEL_SHAPE).mean())
_GRADIENT = np.asarray(np.gradient(np.eye(len(RHO)), RHO, axis=1), np.float32)
_ENCLOSED = np.clip(RHO[None] ** 2 - EDGES[:-1, None] ** 2, 0, SHARES[:, None])
_ENCLOSED[0, 0] = 1.0
_MEAN_INSIDE = (_ENCLOSED / _ENCLOSED.sum(axis=0)).astype(np.float32)
_SHAPING = (1 + 0.6 * RHO**2) / (1 + 0.6 * 0.95**2)
_TRAPPED = np.sqrt(RHO * MINOR_RADIUS / MAJOR_RADIUS)


@dataclass(frozen=True)
class Conditions:
    """What one shot holds fixed; each is float32 (..., 1).

    Attributes:
        ip, bt, density, torque, beta_n: Flat-top levels in MA, T, 1e19 m^-3, N m and 1.
        peaking: How strongly the ohmic current follows the electron temperature.
        confinement, stability: Factors near one on the energy confinement time and on -Δ'.
        ramp: How long the beta_n target takes to rise, in s.
    """

    ip: np.ndarray
    bt: np.ndarray
    density: np.ndarray
    torque: np.ndarray
    beta_n: np.ndarray
    peaking: np.ndarray
    confinement: np.ndarray
    stability: np.ndarray
    ramp: np.ndarray = field(default_factory=lambda: np.array([RAMP_TIME], np.float32))

    @classmethod
    def stacked(cls, each: Sequence["Conditions"]) -> "Conditions":
        """Along a new first axis."""
        rows = (np.broadcast_arrays(*vars(one).values()) for one in each)
        return cls(*map(np.stack, zip(*rows, strict=True)))


def current_ramp(time: np.ndarray | float) -> np.ndarray:
    """The programmed current as a share of its flat-top level."""
    return np.asarray(np.interp(time, [0, *FLAT_TOP, PLASMA_END], [0.2, 1, 1, 0.2]))


def gas_ramp(time: np.ndarray | float) -> np.ndarray:
    """The gas flow as a share of its flat-top level."""
    return np.asarray(np.interp(time, [0, 0.6, FLAT_TOP[1], PLASMA_END], [0.4, 1, 1, 0.4]))


def pressure_ramp(time: np.ndarray | float) -> np.ndarray:
    """The beta_n target and the beam torque as shares of their flat-top levels."""
    return np.asarray(np.interp(time, [0.4, 1.1, FLAT_TOP[1], 6.0], [0.3, 1, 1, 0.3]))


def target_ramp(time: np.ndarray | float, duration: np.ndarray | float) -> np.ndarray:
    """`pressure_ramp`, for a beta_n target that takes `duration` seconds to rise."""
    stretch = np.float32(RAMP_TIME) / np.asarray(duration, np.float32)
    stretched = RAMP_START + (np.asarray(time) - RAMP_START) * stretch.astype(float)
    rising = np.minimum(stretched, FLAT_TOP[1])
    return pressure_ramp(np.where((stretch == 1) | (np.asarray(time) > FLAT_TOP[1]), time, rising))


class Plasma:
    """The state of a batch of plasmas, from breakdown on.

    Attributes:
        pressure, excess: Total pressure, and the electrons' less the ions', in kPa.
        ne, momentum: In 1e19 m^-3, and that times kHz.
        current, bootstrap, driven: Current densities over the mean current density.
        pinj: Beam power in MW.
    """

    def __init__(self, conditions: Conditions, batch: tuple[int, ...]) -> None:
        self.conditions = conditions
        flat = np.ones((*batch, len(RHO)), np.float32)
        self.ip = conditions.ip * float(current_ramp(0))
        self.pinj = flat[..., :1] * BEAM_LIMITS[0]
        self.pressure = flat * 2 * TRANSPORT.steady(BEAM_SHAPE) / _BEAM_DWELL
        self.ne = flat * 0.4 * conditions.density * TRANSPORT.steady(FUEL_SHAPE) / _FUEL_DWELL
        self.excess = self.momentum = self.bootstrap = self.driven = 0 * flat
        self.current = unit_average(flat * (1.02 - RHO**2) ** (0.6 * conditions.peaking))

    def advance(
        self, time: float, step: float, deposition: np.ndarray, island: np.ndarray | float = 0.0
    ) -> None:
        """Move on to `time`, under ECH `deposition` (MW/m³) and an island of that width in rho."""
        fixed = self.conditions
        self.ip = fixed.ip * float(current_ramp(time))
        ech = VOLUME * average(deposition)
        target = target_ramp(time, fixed.ramp).astype(np.float32) * fixed.beta_n
        self._feed_back(target, deposition)
        tau = self._confinement_time(self.pinj + ech) / (1 + 2.5 * island) / _BEAM_DWELL

        beams = self.pinj / VOLUME * BEAM_SHAPE
        to_kpa = 1e3 / 1.5
        self.pressure = TRANSPORT.advance(self.pressure, to_kpa * (beams + deposition), tau, step)
        self.excess = TRANSPORT.advance(
            self.excess, to_kpa * (deposition - 0.3 * beams), tau, step, damping=2 * fixed.density
        )

        particle_tau = 0.25 / _FUEL_DWELL
        fuel = fixed.density * float(gas_ramp(time)) / 0.25 * FUEL_SHAPE
        pump_out = 1 + PUMP_OUT * ech + 0.8 * island
        self.ne = TRANSPORT.advance(self.ne, fuel, particle_tau / pump_out, step)

        torque = 240 * float(pressure_ramp(time)) * fixed.torque * BEAM_SHAPE
        drag = 1 + (ech / 2.2) ** 4 + (island / 0.06) ** 2
        self.momentum = TRANSPORT.advance(self.momentum, torque, tau / drag, step)
        self._diffuse_current(deposition, step)

    def _feed_back(self, target: np.ndarray, deposition: np.ndarray) -> None:
        energy = self.energy
        wanted = energy * target / self.beta_n
        tau = self._confinement_time(self.pinj + VOLUME * average(deposition))
        demand = wanted / tau - VOLUME * average(deposition * _WORTH) + (wanted - energy) / 0.2
        self.pinj = np.clip(demand, *BEAM_LIMITS)

    def _confinement_time(self, power: np.ndarray) -> np.ndarray:
        fixed = self.conditions
        return 0.41 * fixed.confinement * self.ip * (fixed.density / 4.5) ** 0.3 / np.sqrt(power)

    def _diffuse_current(self, deposition: np.ndarray, step: float) -> None:
        te = self.te
        poloidal_field = self.ip * (RHO + 0.1) * (self.current @ _MEAN_INSIDE)
        gradient = np.minimum(self.pressure @ _GRADIENT, 0)
        self.bootstrap = -0.005 * _TRAPPED * gradient / (poloidal_field * self.ip)
        absorbed = deposition / (1 + deposition / 0.8)
        self.driven = VOLUME * 0.02 * absorbed * te / self.ne * (1 - _TRAPPED) / self.ip
        other = self.bootstrap + self.driven
        conductivity = (te**1.5 * (1 - _TRAPPED) * (1.02 - RHO**2)) ** self.conditions.peaking
        ohmic = unit_average(conductivity) * (1 - average(other))
        settled = ohmic + other
        tau = 18 * (average(te) / 2) ** 1.5 + 10
        self.current = settled + RESISTIVE.relax(self.current - settled, tau, step)

    @property
    def energy(self) -> np.ndarray:
        """In MJ."""
        return 1.5e-3 * VOLUME * average(self.pressure)

    @property
    def beta_n(self) -> np.ndarray:
        beta = 2 * MU0 * 1e3 * average(self.pressure) / self.conditions.bt**2
        return 100 * beta * MINOR_RADIUS * self.conditions.bt / self.ip

    @property
    def te(self) -> np.ndarray:
        """In keV."""
        return self._temperature(self.pressure + self.excess)

    @property
    def ti(self) -> np.ndarray:
        """In keV."""
        return self._temperature(self.pressure - self.excess)

    def _temperature(self, twice_pressure: np.ndarray) -> np.ndarray:
        return np.maximum(THERMAL_SHARE / 2 / 1.602 * twice_pressure / self.ne, 0.02)

    @property
    def rotation(self) -> np.ndarray:
        """In kHz."""
        return self.momentum / self.ne

    @property
    def q(self) -> np.ndarray:
        edge = 3.0 * 5 * MINOR_RADIUS**2 * self.conditions.bt / (MAJOR_RADIUS * self.ip)
        return edge * _SHAPING / (self.current @ _MEAN_INSIDE)

    @property
    def li(self) -> np.ndarray:
        return 1.1 * average((RHO * (self.current @ _MEAN_INSIDE)) ** 2)

    @property
    def vloop(self) -> np.ndarray:
        """The resistive loop voltage in V."""
        ohmic = self.ip * (1 - average(self.bootstrap + self.driven))
        return ohmic / (0.3 + average(self.te**1.5))

    @property
    def resonance(self) -> np.ndarray:
        """The rho of the outermost q=2 surface, or of the least q if that is above 2."""
        q = self.q
        last = len(RHO) - 1
        below = q <= np.maximum(q.min(axis=-1, keepdims=True), 2)
        index = np.minimum(last - below[..., ::-1].argmax(axis=-1, keepdims=True), last - 1)
        inner, outer = (np.take_along_axis(q, index + side, axis=-1) for side in (0, 1))
        return RHO[index] + np.clip((2 - inner) / np.maximum(outer - inner, 1e-6), 0, 1) / last
