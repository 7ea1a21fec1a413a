"""Fitting the particles, the GP's scales and the baseline to the archive's own shots."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.archived import sample_particles
from nextshot.models.slow.config import Assumptions, Hyperparameters
from nextshot.models.slow.echo import fit_echo
from nextshot.models.slow.gp.kernel import Residual
from nextshot.models.slow.gp.likelihood import Fit, fit_censored, newton_step
from nextshot.models.slow.scenario.building import MAX_FITTED
from nextshot.models.slow.scenario.predictor import TRUST
from nextshot.models.slow.spells import Spells

if TYPE_CHECKING:
    from nextshot.models.slow.scenario.scenario import Scenario

POOR_EMULATOR = 0.3  # its mean error in the log hazard
ROUGH = (
    "The emulator misses the model's own hazard by a factor of {:.1f} on average, so the prior is "
    "rough. Narrower ranges in the device file would help."
)
FAILED = "Fitting the GP to the archive failed ({}); it uses its defaults."
UNSETTLED = (
    "The GP's fit to the archive did not converge, so its chances are rough. Check the archive's "
    "labels, or try another kernel."
)
LENGTH = 0.3  # of a setting's range, the residual's expected lengthscale
MAX_ITERATIONS = 60
FEW_ONSETS = 15
LOG_SPREADS = {
    "fading_shots": 1.5,
    "drift_shots": 1.5,
    "carry_over": 1.2,
}  # of the priors; else 0.6


def expected_hyperparameters(
    settings: int, trust: float | None, mechanism: bool = False
) -> dict[str, Any]:
    """Before any shot is seen. The better the mean is informed, the less is left to the GP."""
    trust = float(np.clip(trust or 0, 0, 1))
    spread = 1.0 - 0.7 * max(trust, mechanism)
    expected = Hyperparameters(lengths=(LENGTH,) * settings, settings=spread, trust=trust)
    return expected.model_dump() | {"baseline_shift": [0.0] * BINS}


def fit(scenario: "Scenario", assumed: Assumptions, seed: int) -> "Scenario":
    """With particles and hyperparameters that fit its history, each given the other."""
    model, error = scenario.model, scenario.hyperparameters.get("emulator_error", 0.0)
    trust = model.trust if model else None if scenario.emulator is None else TRUST
    mechanism = bool(scenario.modes and assumed.mechanism)
    values = expected_hyperparameters(len(scenario.device.settings), trust, mechanism)
    if mechanism and (heating := scenario.device.heating):
        beam = {heating.center: assumed.aim_length, heating.width: assumed.width_length}
        values["lengths"] = [beam.get(name, LENGTH) for name in scenario.device.settings]
    values |= {"emulator_error": error, "assumptions": assumed.model_dump()}
    warnings = [ROUGH.format(np.exp(error))] if error > POOR_EMULATOR else []
    start = replace(scenario, hyperparameters=values, particles=None, warnings=warnings)
    if not (history := scenario.history):
        return start
    spells, residual = start.spells(history[-MAX_FITTED:]), start.residual
    try:
        draws = sample_particles(residual, spells, seed)
        log_rates = spells.log_rates(start.mean.particles(draws)).logsumexp(2).mean(0)
        scales, shift, converged = _fit_scales(residual, spells, log_rates, values["trust"])
        values = values | scales | {"baseline_shift": shift.tolist()}
        residual = replace(start, hyperparameters=values).residual
        draws = sample_particles(residual, spells, seed, draws)
    except (ArithmeticError, torch.linalg.LinAlgError) as failure:
        return replace(start, warnings=[*warnings, FAILED.format(failure)])
    warnings = warnings + [UNSETTLED] * (not converged)
    fitted = replace(start, hyperparameters=values, particles=draws, warnings=warnings)
    likelihoods = fitted.archived(history).left_out_likelihoods().clamp(min=1e-12)
    echo = fit_echo(scenario.device, history, likelihoods, scenario.end - scenario.start)
    return replace(fitted, hyperparameters=values | {"echo": echo and echo.model_dump()})


def _fit_scales(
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
