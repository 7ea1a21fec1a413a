"""Plants that are given by their traces and their hazard: firing, truth and archives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Protocol, Self

import numpy as np
from scipy.special import ndtri

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.endings import DISRUPTION
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import Facts, Shot, ShotInfo
from nextshot.sim.plant import Experiment, Order, Trial
from nextshot.sim.plants.archives import FIRST_SHOT, reference_for, run_days
from nextshot.sim.plants.operators import Operators

START, END = 1.0, 5.0  # of flat-top, in s
HEATING_WINDOW = (0.8, END)
SCENARIOS = {"main": 0.0, "low": -1.0, "high": 1.0}
"""Each one's level, which a plant turns into a plasma current or the like."""
RARE = {"rare-a": -0.6, "rare-b": 0.55}
WALL_SPREAD, SHOT_SPREAD = 0.2, 0.25  # of the log hazard
HIDDEN_WALL = 0.9  # likewise, for the wall to which operators react
SEQUEL_DELAY = 0.2  # s
LATE_HEATING = 0.1  # the share of archived shots whose heating comes on within flat-top
TROUBLED_DAYS = 0.06  # the share of archived days that ran on a changed machine

_NORMAL = ndtri((np.arange(24) + 0.5) / 24)
_SCATTER = np.array([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])


@dataclass(frozen=True)
class Change:
    """What the logs don't show. Controls are in their own units.

    Attributes:
        shift, scale: Of controls as delivered, so the traces respond.
        hidden_shift: Of controls as the hazard feels them, while the traces stay as they were.
        level: Added to the scenario's, which moves the plasma itself.
        split: Half of the heating lands this far inside its aim, and half as far outside.
        harm: A control, the value above which it harms, and the log hazard added for each unit.
    """

    group: str | None = None
    shift: Mapping[str, float] = field(default_factory=dict)
    scale: Mapping[str, float] = field(default_factory=dict)
    hidden_shift: Mapping[str, float] = field(default_factory=dict)
    level: float = 0.0
    split: float = 0.0
    harm: tuple[str, float, float] | None = None


@dataclass(frozen=True)
class Conditions:
    """All that decides a shot's plasma.

    Attributes:
        scatter: (2,) normal numbers that set this shot apart from its repeats.
    """

    settings: Mapping[str, float]
    heating_window: Span
    level: float
    split: float
    scatter: np.ndarray

    def is_heated(self, times: np.ndarray) -> np.ndarray:
        on, off = self.heating_window
        return (times > on - 1e-6) & (times < off + 1e-6)


class Physics(Protocol):
    """One machine.

    Attributes:
        name: What `nextshot simulate --plant` calls it.
        context: The usual value of each context setting, and its spread in the archive.
        noise: Each state signal's relative error, from sample to sample and for a whole shot.
        memory: The log hazard that a disruption adds to each of the day's next shots.
    """

    name: str
    seed: int
    device: Device
    context: dict[str, tuple[float, float]]
    limits: dict[str, Span]
    changes: dict[str, Change]
    noise: dict[str, tuple[float, float]]
    memory: tuple[float, ...] = ()

    def habit(self, random: np.random.Generator) -> dict[str, float]:
        """Controls as the archive's operators choose them."""

    def actuators(self, asked: Conditions) -> dict[str, np.ndarray]:
        """(time[, rho]) the actuators as they are logged."""

    def states(self, conditions: Conditions) -> dict[str, np.ndarray]:
        """(time[, rho]) the exact state signals."""

    def hazard(self, conditions: Conditions) -> np.ndarray:
        """([mode,] time) onsets a second, of the device's first ending or first two."""

    def sequels(self, conditions: Conditions) -> dict[str, float]:
        """The endings that may follow the event in turn, each with its chance after the last."""
        return {}


@dataclass(frozen=True)
class Machine:
    """A plant in one scenario, on one day.

    Attributes:
        wall, hidden_wall: In standard deviations. No signal shows the second.
        restless: Whether each shot draws a hidden wall of its own.
    """

    physics: Physics
    recipe: str
    wall: float
    change: Change = field(default_factory=Change)
    hidden_wall: float = 0.0
    restless: bool = False

    def true_chance(self, order: Order) -> float:
        onsets = [self._expected_onsets(order, scatter)[:, -1].sum() for scatter in _SCATTER]
        return float(np.exp(-np.outer(onsets, np.exp(self._spread * _NORMAL))).mean())

    def true_endings(self, order: Order) -> dict[str, float]:
        """The chance that each ending is the last to begin, as `ShotInfo.ended` has it."""
        onsets = np.array([self._expected_onsets(order, scatter) for scatter in _SCATTER])
        free = np.exp(-np.multiply.outer(np.exp(self._spread * _NORMAL), onsets))
        begins = -np.diff(free)  # (frailty, scatter, mode, time)
        if onsets.shape[1] == 2:
            other = free[:, :, ::-1]
            begins *= 1 - (other[..., 1:] + other[..., :-1]) / 2 + other[..., -1:]
        device = self.physics.device
        chances = dict(zip(device.endings, begins.sum(-1).mean((0, 1)).tolist(), strict=False))
        last = device.event_key
        for key, chance in self.physics.sequels(self._delivered(order, np.zeros(2))).items():
            chances[key] = chances[last] * chance
            chances[last] -= chances[key]
            last = key
        return chances

    def after(self, order: Order, fired: Mapping[tuple[int, int], ShotInfo]) -> Self:
        """With the wall that earlier shots, by their day and turn, leave for this order."""
        spoiled = sum(
            effect
            for back, effect in enumerate(self.physics.memory, 1)
            if (info := fired.get((order.day, order.turn - back)))
            and DISRUPTION in info.began(self.physics.device)
        )
        return replace(self, hidden_wall=self.hidden_wall + spoiled / HIDDEN_WALL)

    def fire(self, order: Order, luck: Sequence[int]) -> Shot:
        physics, random = self.physics, np.random.default_rng(luck)
        scatter, frailty = random.standard_normal(2), random.lognormal(0, self._spread)
        began = self._began(order, scatter, frailty, random)
        onset = began.pop(physics.device.event_key, None)
        stated = Facts(
            onset=onset,
            stable_until=END if onset is None else None,
            endings=began if physics.device.other_endings else None,
            start=START,
            end=END,
            day=order.date,
        )
        signals = physics.actuators(self._asked(order, scatter))
        for name, exact in physics.states(self._delivered(order, scatter)).items():
            signals[name] = measured(exact, *physics.noise[name], random)
        origin = {"plant": physics.name, "seed": str(physics.seed), "recipe": self.recipe}
        return prepare_shot(
            physics.device, order.shot, signals, stated=stated, provenance=origin, simulated=True
        )

    @property
    def _spread(self) -> float:
        return np.hypot(SHOT_SPREAD, HIDDEN_WALL * self.restless)

    def _began(
        self, order: Order, scatter: np.ndarray, frailty: float, random: np.random.Generator
    ) -> dict[str, float]:
        """When each ending that comes begins, in s."""
        device, began = self.physics.device, {}
        onsets = frailty * self._expected_onsets(order, scatter)
        for key, expected in zip(device.endings, onsets, strict=False):
            if (needed := random.exponential()) < expected[-1]:
                began[key] = round(float(np.interp(needed, expected, device.times)) + 5e-4, 3)
        time = began.get(device.event_key)
        for key, chance in self.physics.sequels(self._delivered(order, scatter)).items():
            if time is None or random.random() > chance:
                break
            began[key] = time = round(time + min(SEQUEL_DELAY, (END - time) / 2), 5)
        return began

    def _asked(self, order: Order, scatter: np.ndarray) -> Conditions:
        window, level = order.heating_window or HEATING_WINDOW, (SCENARIOS | RARE)[self.recipe]
        return Conditions(order.settings, window, level, 0.0, scatter)

    def _delivered(self, order: Order, scatter: np.ndarray) -> Conditions:
        asked, change = self._asked(order, scatter), self.change
        settings = {
            name: value * change.scale.get(name, 1) + change.shift.get(name, 0)
            for name, value in asked.settings.items()
        }
        return replace(
            asked, settings=settings, level=asked.level + change.level, split=change.split
        )

    def _expected_onsets(self, order: Order, scatter: np.ndarray) -> np.ndarray:
        """(mode, time) the cumulative hazard."""
        device, delivered = self.physics.device, self._delivered(order, scatter)
        felt = {n: v + self.change.hidden_shift.get(n, 0) for n, v in delivered.settings.items()}
        hazard = self.physics.hazard(replace(delivered, settings=felt))
        if self.change.harm:
            name, above, slope = self.change.harm
            acting = delivered.is_heated(device.times) if device.heating else 1
            hazard = hazard * np.exp(slope * max(felt[name] - above, 0) * acting)
        at_risk = (device.times > START + 1e-6) & (device.times < END + 1e-6)
        walls = np.exp(WALL_SPREAD * self.wall + HIDDEN_WALL * self.hidden_wall)
        return np.cumsum(np.atleast_2d(hazard) * at_risk, 1) * device.time.step * walls


class HazardPlant:
    """A `Plant`. Trials of one index share their context and their change, whatever their kind."""

    def __init__(self, physics: Physics, archive: Archive, trial: Trial) -> None:
        self.physics, self.trial, self.operators = physics, trial, Operators.of(archive)
        self._fired: dict[tuple[int, int], ShotInfo] = {}
        random = np.random.default_rng((physics.seed, trial.seed, trial.index))
        self.recipe = list(RARE)[trial.index % len(RARE)] if trial.kind == "rare" else "main"
        name, self.change = list(physics.changes.items())[trial.index % len(physics.changes)]
        changes = trial.change_at is not None
        self.experiment = Experiment(
            context={
                name: round(usual + spread * random.uniform(-0.6, 0.6), 2)
                for name, (usual, spread) in physics.context.items()
            },
            reference=reference_for(archive, self.recipe),
            limits=physics.limits,
            heating_window=HEATING_WINDOW if physics.device.heating else None,
            variant=name if changes else self.recipe,
            group=self.change.group if changes else None,
        )

    def fire(self, order: Order) -> Shot:
        since_change = order.turn - (self.trial.change_at or 0)
        shot = self._machine(order).fire(order, self._luck(1, since_change))
        self._fired[order.day, order.turn] = shot.info
        return shot

    def true_chance(self, orders: Sequence[Order]) -> np.ndarray:
        return np.array([self._machine(order).true_chance(order) for order in orders])

    def true_endings(self, orders: Sequence[Order]) -> list[dict[str, float]]:
        return [self._machine(order).true_endings(order) for order in orders]

    def habits(self, count: int) -> list[dict[str, float]]:
        orders = (order for _, order in _orders(self.physics, count, self.operators))
        return [{n: o.settings[n] for n in self.physics.limits} for o in islice(orders, count)]

    def _machine(self, order: Order) -> Machine:
        day = order.day - (self.trial.kind == "overnight")  # so the changed days pair up
        wall = np.random.default_rng(self._luck(2, day)).normal()
        change = self.change if self.trial.is_changed(order.turn) else Change()
        hidden = self.operators.day_wall(self._luck(2, day)), self.operators.react_by_shot
        return Machine(self.physics, self.recipe, wall, change, *hidden).after(order, self._fired)

    def _luck(self, stream: int, number: int) -> tuple[int, ...]:
        return stream, self.physics.seed, self.trial.seed, self.trial.index, number % 2**32


def archived_shots(physics: Physics, shots: int, operators: Operators) -> Iterator[Shot]:
    """Those of an archive that will hold `shots`, as the plant's operators would run it."""
    fired: dict[tuple[int, int], ShotInfo] = {}
    for machine, order in _orders(physics, shots, operators):
        shot = machine.after(order, fired).fire(order, (0, physics.seed, order.shot))
        fired[order.day, order.turn] = shot.info
        yield shot


def _orders(physics: Physics, shots: int, operators: Operators) -> Iterator[tuple[Machine, Order]]:
    random, indices = np.random.default_rng((3, physics.seed)), count()
    rare = {int((0.3 + 0.2 * k) * shots): name for k, name in enumerate(RARE)}
    changes, first = list(physics.changes.values()), 0
    for run, (day, wall, length) in enumerate(run_days(random)):
        planned = ("main", "low", "main", "high")[run % 4]
        troubled = random.random() < TROUBLED_DAYS and first < 0.6 * shots
        change, first = changes[random.integers(len(changes))], first + length
        for index in islice(indices, length):
            window = HEATING_WINDOW
            settings, hidden = operators.choose(physics.habit(random), physics.limits, run, index)
            for name, (usual, spread) in physics.context.items():
                settings[name] = usual + spread * np.clip(random.normal(), -2.5, 2.5)
            if random.random() < LATE_HEATING and index not in rare:
                window = (round(random.uniform(1.5, 3), 1), END)
            settings = {name: round(float(value), 3) for name, value in settings.items()}
            machine = Machine(physics, rare.get(index, planned), wall, hidden_wall=hidden)
            order = Order(FIRST_SHOT + index, day, run, index, settings, window)
            yield replace(machine, change=change) if troubled else machine, order


def measured(
    exact: np.ndarray, noise: float, bias: float, random: np.random.Generator
) -> np.ndarray:
    """(time[, rho]) with relative errors. A profile is a fit, so its errors are smooth in rho."""
    ripples = np.ones(1)
    if exact.ndim == 2:
        rho = np.linspace(0, 1, exact.shape[1])
        ripples = np.cos(np.pi * np.arange(6)[:, None] * rho) / np.sqrt(3.5)
    draws = random.standard_normal((len(exact) + 1, len(ripples)))
    return exact * np.exp((noise * draws[1:] + bias * draws[0]) @ ripples)
