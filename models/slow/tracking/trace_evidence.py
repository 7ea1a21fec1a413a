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
from nextshot.models.prior.emulator import Emulator
from nextshot.models.prior.rollouts import Rollouts
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.mechanism import Mode
from nextshot.models.slow.tracking.sensitivities import as_aim, equivalent_shifts
from nextshot.models.space import normals, setting_ranges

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
    """

    shots: Tensor
    surprises: Tensor
    centre: Tensor
    covariance: Tensor
    shifts: Tensor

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
        scatter = _scatter(surprises, usual, EMULATOR_ERROR, tails)
        return cls(_numbers(shots), surprises, *scatter, equivalent_shifts(rollouts, emulator))

    @classmethod
    def of_surface(
        cls, device: Device, mode: Mode, edges: np.ndarray, shots: Sequence[Shot], tails: float
    ) -> "TraceModel":
        """From `shots` other than the reference, which gave the mode its radii."""
        moves = [mode.moved(device, edges, shot, shot.info.survived or 0) for shot in shots]
        surprises = torch.tensor(moves, dtype=torch.float64)[:, None]
        scatter = _scatter(surprises, torch.tensor([[SURFACE_SCATTER**2]]), SURFACE_ERROR, tails)
        return cls(_numbers(shots), surprises, *scatter, as_aim(device, surprises.new_ones(1)))

    def archived(self, shot: int) -> Tensor | None:
        found = self.surprises[self.shots == shot]
        return found[0] if len(found) else None

    def likeliest_offsets(self, shifts: Tensor, setting: int) -> Tensor:
        """(..., state) of a plasma that has moved by (..., 1) shifts of one setting."""
        along = self.shifts[setting] @ self.covariance
        return shifts * along / (along @ self.shifts[setting]).clamp(min=SURFACE_ERROR**2 / 100)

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
