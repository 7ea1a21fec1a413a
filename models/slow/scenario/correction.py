"""Fitting the GP's scales and the baseline to the archive's own shots."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.gp.kernel import Residual
from nextshot.models.slow.gp.likelihood import Fit, fit_censored, newton_step
from nextshot.models.slow.spells import Spells

MAX_ITERATIONS = 60
FEW_ONSETS = 15
LOG_SPREADS = {
    "fading_shots": 1.5,
    "drift_shots": 1.5,
    "carry_over": 1.2,
}  # of the priors; else 0.6


def fit_scales(
    expected: Residual, spells: Spells, log_rates: Tensor, trust: float
) -> tuple[dict[str, Any], Tensor, bool]:
    """Maximise the evidence under priors centred on `expected`, for (spell, bin) `log_rates`.

    Returns:
        The scales, the (bin,) shift of the baseline, and whether the search converged.
    """
    centres, outcomes = expected.scales, spells.outcomes
    # Each of these is in standard deviations of its prior.
    logs = {name: torch.zeros_like(value) for name, value in centres.items()}
    bends = torch.zeros(BINS, dtype=torch.float64)
    free = [values.requires_grad_() for values in (*logs.values(), bends)]
    last: Fit | None = None
    # A good model has the level and the timing right, and a few onsets can't tell them.
    onsets = float(outcomes.events.sum())
    doubt = (1 - 0.7 * min(trust, 1)) * onsets / (onsets + FEW_ONSETS)

    def current() -> tuple[dict[str, Tensor], Tensor]:
        scales = {n: centres[n] * (LOG_SPREADS.get(n, 0.6) * logs[n]).exp() for n in logs}
        # The baseline's shift is a level, a slope and bends.
        shift = (0.15 * bends[2:]).cumsum(0).cumsum(0)
        shift = torch.cat([shift.new_zeros(2), shift]) + 0.3 * bends[1] * torch.arange(BINS)
        return scales, (shift - shift.mean() + bends[0]) * doubt

    def loss() -> Tensor:
        nonlocal last
        scales, shift = current()
        covariance = replace(expected, scales=scales).among(spells.inputs)
        shifted = (log_rates + shift).clamp(max=12)
        exposure = (shifted.exp() * outcomes.exposed).sum(1)
        with torch.no_grad():
            last = fit_censored(covariance, exposure, outcomes.events, last, tolerance=0.003)
        step = newton_step(covariance, exposure, outcomes.events, last.mean, last.variance)
        penalty = sum(values.square().sum() for values in free) / 2
        total = penalty - step.evidence - (shifted * outcomes.onsets).sum()
        optimizer.zero_grad()
        total.backward()
        return total

    optimizer = torch.optim.LBFGS(
        free, max_iter=MAX_ITERATIONS, tolerance_change=1e-2, line_search_fn="strong_wolfe"
    )
    optimizer.step(loss)
    work, limits = optimizer.state[free[0]], optimizer.defaults
    converged = work["n_iter"] < limits["max_iter"] and work["func_evals"] < limits["max_eval"]
    scales, shift = current()
    return {name: value.tolist() for name, value in scales.items()}, shift.detach(), converged
