"""What a shot's traces say about the machine, beyond its one onset time.

A shot's *surprise* is its measured state less the model's, averaged up to its onset. It may be the
response to other settings than the logged ones, as when heating lands elsewhere. Or the plasma
itself may differ in a way that moves the best settings, as when the current profile has changed.
With no dynamics model, the only state is the radius of the mode's surface.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.shot import Shot
from nextshot.models.fast.features import steps_at_risk
from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import BINS, Emulator
from nextshot.models.prior.rollouts import Rollouts, mix
from nextshot.models.slow.changes import movable
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.mechanism import Mode, surface_radii
from nextshot.models.space import from_unit, normals, setting_ranges, sobol, to_points

PROBES = 48  # settings, the safest of eight times as many, at which sensitivities are measured
STATE_STEP, SETTING_STEP = 0.4, 0.02  # for finite differences: in spreads, and in ranges
EMULATOR_ERROR = 0.03  # of a state's spread
SURFACE_SCATTER = 0.035  # rho, from the reference to another shot, until an archive tells better
SURFACE_ERROR = 0.01  # rho; no surface is known to repeat more exactly


@dataclass(frozen=True)
class TraceModel:
    """How surprises scatter on the usual machine, and what a lasting one would mean.

    Attributes:
        shots, surprises: (shot,) and (shot, state) for the archive's latest; NaN if unmeasured.
        centre, covariance: (state,) and (state, state) of a surprise.
        shifts: (setting, state) the shift of the controls that mimics a unit offset of each state.
        growth: (bin, state) how much of its response to the controls a shot shows by each bin.
    """

    shots: Tensor
    surprises: Tensor
    centre: Tensor
    covariance: Tensor
    shifts: Tensor
    growth: Tensor

    @classmethod
    def fit(
        cls, rollouts: Rollouts, emulator: Emulator, shots: Sequence[Shot], tails: float
    ) -> "TraceModel":
        """The model's own scatter, refined by those of the scenario's `shots` that have traces."""
        size = len(rollouts.offset)
        shots = [shot for shot in shots if len(steps_at_risk(rollouts.model.device, shot))]
        errors = rollouts.errors(shots) - rollouts.offset if shots else np.zeros((0, size))
        surprises = torch.from_numpy(errors).double()
        usual = rollouts.model.scatter.cpu() * (1 + 1 / rollouts.anchors)
        probes = _probes(rollouts)
        if (shifts := _surface_shifts(rollouts, emulator, probes)) is None:
            shifts = _mimicking_shifts(rollouts, emulator, probes)
        scatter = _scatter(surprises, usual, EMULATOR_ERROR, tails)
        return cls(_numbers(shots), surprises, *scatter, shifts, _growth(rollouts, probes))

    @classmethod
    def of_surface(
        cls, device: Device, mode: Mode, edges: np.ndarray, shots: Sequence[Shot], tails: float
    ) -> "TraceModel":
        """From `shots` other than the reference, which gave the mode its radii."""
        moves = [mode.moved(device, edges, shot, shot.info.survived or 0) for shot in shots]
        surprises = torch.tensor(moves, dtype=torch.float64)[:, None]
        scatter = _scatter(surprises, torch.tensor([[SURFACE_SCATTER**2]]), SURFACE_ERROR, tails)
        shifts = _as_aim(device, surprises.new_ones(1))
        return cls(_numbers(shots), surprises, *scatter, shifts, surprises.new_ones(BINS, 1))

    def archived(self, shot: int) -> Tensor | None:
        found = self.surprises[self.shots == shot]
        return found[0] if len(found) else None

    def plasma_changes(
        self, device: Device, count: int, assumed: Assumptions, seed: int
    ) -> tuple[Tensor, Tensor]:
        """(count, setting) shifts, and the likeliest (count, state) offsets to cause them."""
        span = setting_ranges(device).diff(dim=0)
        draws = normals(count, 1 + span.shape[1], seed + 4)
        offsets = draws[:, 1:] / span @ self.shifts @ self.covariance
        shifts = offsets @ self.shifts.T
        sizes = (shifts / span).norm(dim=1, keepdim=True).clamp(min=1e-9)
        factors = draws[:, :1] * assumed.shift_spread / sizes
        return factors * shifts, factors * offsets

    @property
    def aside(self) -> Tensor:
        """(state, state) the projection on every direction that moves no best setting."""
        return torch.eye(len(self.centre)) - torch.linalg.pinv(self.shifts, rtol=0.2) @ self.shifts

    def log_likelihood(
        self, surprise: Tensor, expected: Tensor, tails: float, doubt: Tensor
    ) -> Tensor:
        """(hypothesis,) of a (state,) surprise, by Student's t about (hypothesis, state) ones.

        `doubt` is a further (state, state) covariance.
        """
        known = surprise.isfinite()
        factor = torch.linalg.cholesky((self.covariance + doubt)[known][:, known])
        errors = (surprise - self.centre - expected)[:, known]
        distances = torch.linalg.solve_triangular(factor, errors.T, upper=False).square().sum(0)
        misfit = (tails + known.sum()) / 2 * (distances / tails).log1p()
        return -misfit - factor.diagonal().log().sum()


def read_surprise(rollouts: Rollouts, observation: Observation) -> Tensor | None:
    """(state,), or None if the shot has nothing to read."""
    if (shot := observation.traces) is None:
        return None
    # The recorded outcome counts, not the label that came with the traces.
    settings = dict(observation.settings)
    outcome = {"onset": None, "stable_until": observation.time, "settings": settings}
    window = observation.heating_window or rollouts.heating_window
    logged = replace(rollouts, heating_window=window).actuators(settings, observation.knots)
    shot = replace(shot, info=shot.info.model_copy(update=outcome), signals=logged | shot.signals)
    if not len(steps_at_risk(rollouts.model.device, shot)):
        return None
    surprise = torch.from_numpy(rollouts.errors([shot])[0] - rollouts.offset).double()
    return surprise if surprise.isfinite().any() else None


def _numbers(shots: Sequence[Shot]) -> Tensor:
    return torch.tensor([shot.info.shot for shot in shots], dtype=torch.long)


def _scatter(surprises: Tensor, usual: Tensor, error: float, tails: float) -> tuple[Tensor, Tensor]:
    """The centre and covariance of (shot, state) surprises, from the `usual` one and an `error`."""
    size = len(usual)
    centre = torch.cat([surprises, torch.zeros(1, size)]).nanmedian(0).values
    rows, known = (surprises - centre).nan_to_num(), surprises.isfinite().double()
    covariance = usual = usual.double()
    for _ in range(3):  # Student's weights keep the shots of a troubled day from widening it
        distances = (rows * torch.linalg.solve(covariance, rows.T).T).sum(1)
        weights = (tails + size) / (tails + distances)
        root = (known.sum(0) + size / 2).sqrt()
        moments = rows.T * weights @ rows + size / 2 * usual
        covariance = moments / root[:, None] / root
    return centre, covariance + error**2 * torch.eye(size)


def _probes(rollouts: Rollouts) -> Tensor:
    """(probe, setting) spread over the controls, in the reference's context."""
    device, usual = rollouts.model.device, rollouts.reference.info.settings
    probes = from_unit(setting_ranges(device), sobol(8 * PROBES, len(device.settings), 0))
    for column, name in enumerate(device.settings):
        if name in device.context and name in usual:
            probes[:, column] = to_points(device, torch.full_like(probes[0], usual[name]))[column]
    return probes


def _growth(rollouts: Rollouts, probes: Tensor) -> Tensor:
    """Regress the running mean of each state on its mean over the whole shot."""
    states = torch.from_numpy(rollouts.in_bins(probes[:PROBES].numpy())[0]).mean(0).double()
    running = (states - states.mean(0)).cumsum(1) / torch.arange(1, states.shape[1] + 1)[:, None]
    whole = running[:, -1:]
    return ((running * whole).sum(0) / (whole.square().sum(0) + 1e-9)).clamp(0, 2)


def _as_aim(device: Device, moves: Tensor) -> Tensor:
    """(setting, state) a surface that moves out is met as if the heating had landed further in."""
    aim = device.heating and device.heating.center
    return -moves.new_tensor([name == aim for name in device.settings]).outer(moves)


def _surface_shifts(rollouts: Rollouts, emulator: Emulator, probes: Tensor) -> Tensor | None:
    """From how each state moves the mode's surface; None if the heating isn't aimed at one.

    That holds on any archive, while a hazard knows it only if operators varied their aim.
    """
    device, features = rollouts.model.device, rollouts.model.features
    surface = device.event.surface
    if not (device.heating and surface and surface.effect and surface.profile in features.states):
        return None
    usual = emulator.mean_state(probes).mean(0).numpy() + rollouts.offset
    states = usual + STATE_STEP * np.kron([[1], [-1]], np.eye(len(usual)))
    profiles = features.states[surface.profile].decode(
        states[:, features.channels[surface.profile]]
    )
    out, back = torch.from_numpy(surface_radii(device, surface, profiles)).chunk(2)
    moves = (out - back) / (2 * STATE_STEP)
    return _as_aim(device, moves) if moves.isfinite().all() else None


def _mimicking_shifts(rollouts: Rollouts, emulator: Emulator, probes: Tensor) -> Tensor:
    """Regress the log hazard's slopes in each state on its slopes in the controls."""
    device = rollouts.model.device
    span, shiftable = setting_ranges(device).diff(dim=0)[0], movable(device)[0]
    probes = probes[emulator(probes).logsumexp(-1).argsort()[: 2 * PROBES : 2]]
    states, drive = (part[..., 2::5, :] for part in rollouts.in_bins(probes.numpy()))

    def with_offset(step: np.ndarray) -> Tensor:
        moved = replace(rollouts, offset=rollouts.offset + step.astype(np.float32))
        return torch.from_numpy(mix(moved.log_onsets(states, drive))).logsumexp(-1).double()

    steps = STATE_STEP * np.eye(len(rollouts.offset))
    by_state = torch.stack([with_offset(s) - with_offset(-s) for s in steps], 1) / (2 * STATE_STEP)
    moves = (SETTING_STEP * span * shiftable).diag()
    ahead, behind = (emulator(probes[:, None] + s * moves).logsumexp(-1) for s in (1, -1))
    by_control = (ahead - behind).double() / (2 * SETTING_STEP)
    by_control, by_state = by_control - by_control.mean(0), by_state - by_state.mean(0)
    ridge = 0.5 * PROBES * torch.eye(len(span))  # a control that hardly matters mimics nothing
    fitted = torch.linalg.solve(by_control.T @ by_control + ridge, by_control.T @ by_state)
    return span[:, None] * fitted
