import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import BINS, Prior
from nextshot.models.slow.gp.likelihood import Outcomes, fit_censored, fit_each

COVARIANCE = np.array([[0.8, 0.5, 0.1], [0.5, 0.9, 0.3], [0.1, 0.3, 0.6]])
EXPOSURE, EVENTS = np.array([0.1, 2.5, 0.7]), np.array([1.0, 0.0, 1.0])


def fitted(covariance=COVARIANCE, exposure=EXPOSURE, events=EVENTS):
    return fit_censored(*map(torch.tensor, (covariance, exposure, events)), tolerance=1e-6)


def test_agrees_with_the_exact_posterior_by_quadrature():
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    grid = np.stack(np.meshgrid(nodes, nodes, nodes), -1).reshape(-1, 3)
    mass = np.einsum("i,j,k->ijk", *[weights / weights.sum()] * 3).ravel()
    f = grid @ np.linalg.cholesky(COVARIANCE).T
    mass *= np.exp(f @ EVENTS - np.exp(f) @ EXPOSURE)
    mean = mass @ f / mass.sum()
    fit = fitted()
    assert fit.mean.numpy() == pytest.approx(mean, abs=0.005)
    assert fit.variance.numpy() == pytest.approx(mass @ (f - mean) ** 2 / mass.sum(), rel=0.08)
    assert 0 < np.log(mass.sum()) - float(fit.evidence) < 0.03


def test_is_the_gaussian_that_a_general_optimizer_finds():
    precision = np.linalg.inv(COVARIANCE)

    def negative_bound(free):
        mean, factor = free[:3], np.tril(free[3:].reshape(3, 3))
        spread = factor @ factor.T
        product = precision @ spread
        divergence = np.trace(product) + mean @ precision @ mean - 3 - np.linalg.slogdet(product)[1]
        return divergence / 2 - EVENTS @ mean + EXPOSURE @ np.exp(mean + np.diag(spread) / 2)

    best = minimize(negative_bound, np.r_[np.zeros(3), 0.5 * np.eye(3).ravel()])
    assert fitted().mean.numpy() == pytest.approx(best.x[:3], abs=1e-3)
    assert float(fitted().evidence) == pytest.approx(-best.fun, abs=1e-5)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.floats(-12, 8), st.booleans()), min_size=1, max_size=12))
def test_converges_however_wrong_the_prior_is(shots):
    log_exposure, events = np.array(shots, float).T
    covariance = 1.0 + 0.3 * np.eye(len(shots))
    fit = fitted(covariance, np.exp(log_exposure), events)
    expected = np.exp(log_exposure + (fit.mean + fit.variance / 2).numpy())
    assert fit.mean.numpy() == pytest.approx(covariance @ (events - expected), abs=0.01)


def test_a_batch_is_its_fits_one_by_one():
    exposures = np.stack([EXPOSURE, 5 * EXPOSURE])
    assert fitted(exposure=exposures).mean[1].tolist() == pytest.approx(
        fitted(exposure=exposures[1]).mean.tolist(), abs=1e-4
    )


def test_fits_that_share_a_covariance_come_close_to_their_own():
    exposures = EXPOSURE * np.exp(np.random.default_rng(0).normal(0, 0.8, (12, 3)))
    own = [fitted(exposure=exposure) for exposure in exposures]
    shared = fit_each(*map(torch.tensor, (COVARIANCE, exposures, EVENTS)))
    assert shared.mean.numpy() == pytest.approx(np.stack([fit.mean for fit in own]), abs=0.08)
    evidences = np.array([float(fit.evidence) for fit in own])
    assert np.ptp(shared.evidence.numpy() - evidences) < 0.05 * np.ptp(evidences)


def test_a_stable_shot_is_not_one_that_tore_at_its_end():
    prior = Prior(np.linspace(1, 3, BINS + 1), None, torch.zeros(BINS), torch.zeros(BINS))
    shots = [(3.0, False), (3.0, True), (2.05, True), (4.0, True)]
    outcomes = Outcomes.of(prior, [Observation(1, {}, *shot) for shot in shots])
    assert outcomes.events.tolist() == [0, 1, 1, 0]
    assert outcomes.exposed.sum(1).tolist() == pytest.approx([BINS, BINS, 10.5, BINS])
    assert outcomes.onsets[2].argmax() == 10
