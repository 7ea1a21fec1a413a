"""Fitting the prior's standing errors, and the GP's scales, to the archive's own shots."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.changes import stretched
from nextshot.models.slow.config import ASSUMED
from nextshot.models.slow.gp.kernel import Residual, split_scales
from nextshot.models.slow.gp.likelihood import Fit, fit_censored, newton_step
from nextshot.models.slow.spells import Spells
from nextshot.models.slow.surface import Surface
from nextshot.models.space import normals

MAX_ITERATIONS = 100
STARTS = 128  # shifts that are tried first, since a narrow optimum has no slope far from it
LOG_SPREADS = {"fading_shots": 1.5, "drift_shots": 1.5}  # of the scales' priors; else 0.8
TRUST_SPREAD = 0.3


def fit_hyperparameters(
    expected: Mapping[str, Any], kernel: str, surface: Surface, spells: Spells, departures: Tensor
) -> tuple[dict[str, Any], bool]:
    """Maximise the evidence under priors centred on `expected`, and say whether that converged.

    Args:
        surface: Uncorrected; its baseline is the model's own.
        departures: (spell, bin) from the ensemble's log hazard to that of a member that never saw
            the shot. The ensemble is too good on its own training shots.
    """
    centres, outcomes, device = split_scales(expected), spells.outcomes, surface.device
    # Each of these is in standard deviations of its prior.
    logs = {name: torch.zeros_like(value) for name, value in centres.items()}
    bends, slopes = torch.zeros(BINS, dtype=torch.float64), torch.zeros(2, dtype=torch.float64)
    standing = torch.zeros(2, len(device.settings), dtype=torch.float64)
    standing[0] = _likeliest_shift(surface, spells, departures)
    free = [values.requires_grad_() for values in (*logs.values(), bends, slopes, standing)]
    last: Fit | None = None
    # A good model has the level and the timing right, whatever a few unlucky shots did.
    doubt = 1 - min(expected["trust"], 1) * max(0.7, 1 - len(spells.points) / 60)

    def current() -> tuple[dict[str, Tensor], Surface, Tensor]:
        scales = {n: centres[n] * (LOG_SPREADS.get(n, 0.8) * logs[n]).exp() for n in logs}
        # The baseline's shift is a level, a slope and bends.
        shift = (0.15 * bends[2:]).cumsum(0).cumsum(0)
        shift = torch.cat([shift.new_zeros(2), shift]) + 0.3 * bends[1] * torch.arange(BINS)
        shift = (shift - shift.mean() + bends[0]) * doubt
        safe, risky = (expected["trust"] + TRUST_SPREAD * slopes).clamp(min=0)
        moved = standing[0] * ASSUMED.standing_shift, standing[1] * ASSUMED.standing_log_scale
        corrected = replace(
            surface,
            standing=stretched(device, *moved),
            trust=(safe + risky) / 2,
            bend=(risky - safe) / 2,
        )
        return scales, corrected, shift + torch.tensor(expected["baseline_shift"])

    def loss() -> Tensor:
        nonlocal last
        scales, corrected, shift = current()
        covariance = Residual(kernel, scales).among(spells.inputs)
        log_rates = surface.prior.typical + shift + corrected.contrast(spells.points, departures)
        exposure, at_onsets = outcomes.terms(log_rates.clamp(max=12))
        with torch.no_grad():
            last = fit_censored(covariance, exposure, outcomes.events, last, tolerance=0.003)
        step = newton_step(covariance, exposure, outcomes.events, last.mean, last.variance)
        penalty = sum(values.square().sum() for values in free) / 2
        total = penalty - step.evidence - at_onsets.sum()
        optimizer.zero_grad()
        total.backward()
        return total

    optimizer = torch.optim.LBFGS(
        free, max_iter=MAX_ITERATIONS, tolerance_change=3e-3, line_search_fn="strong_wolfe"
    )
    optimizer.step(loss)
    work, limits = optimizer.state[free[0]], optimizer.defaults
    converged = work["n_iter"] < limits["max_iter"] and work["func_evals"] < limits["max_eval"]
    scales, corrected, shift = current()
    fitted = scales | {"baseline_shift": shift}
    if surface.prior.emulator is not None:
        fitted |= {"shift": corrected.standing.shift, "scale": corrected.standing.scale}
        fitted |= {name: getattr(corrected, name) for name in ("trust", "bend")}
    return dict(expected) | {name: value.tolist() for name, value in fitted.items()}, converged


def _likeliest_shift(surface: Surface, spells: Spells, departures: Tensor) -> Tensor:
    """(setting,) in standard deviations, by the Poisson likelihood with a free level and no GP."""
    draws = normals(STARTS, spells.points.shape[1], 0)
    draws[0] = 0
    shifts = stretched(surface.device, draws * ASSUMED.standing_shift, 0 * draws)
    contrast = surface.contrast(shifts[:, None].apply(spells.points), departures)
    exposure, at_onsets = spells.outcomes.terms(surface.prior.typical + contrast)
    evidence = at_onsets.sum(1) - spells.outcomes.events.sum() * exposure.sum(1).log()
    draws = draws * (shifts.shift != 0)
    return draws[(evidence - draws.square().sum(1) / 2).argmax()]
