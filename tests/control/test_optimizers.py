import numpy as np
import pytest
import torch
import toy
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from nextshot import InputError
from nextshot.control.optimizers.registry import OPTIMIZERS, make_optimizer

POINTS = torch.tensor([[0.5, 0.3], [0.5, 0.45], [0.6, 0.7]]).double()


def shots(count, best):
    random = np.random.default_rng(0)
    drawn = ({"load": random.uniform(0.4, 0.6), "aim": random.random()} for _ in range(count))
    return [toy.fire(shot, settings, random, best) for shot, settings in enumerate(drawn)]


def told(name, observations):
    optimizer = make_optimizer(name, toy.scenario(), 0)
    for observation in observations:
        optimizer.tell(observation)
    return optimizer


def prior_mean(points):
    """The mean of an exponential lifetime that is cut off at 1."""
    onsets = np.exp(toy.log_onsets(*np.asarray(points).T))
    return (1 - np.exp(-onsets)) / onsets


def test_with_no_data_the_plain_posterior_is_the_prior():
    plain = told("plain", [])
    mean = plain.model().posterior(plain.as_inputs(POINTS, 1)).mean[:, 0]
    assert mean.tolist() == pytest.approx(prior_mean(POINTS), abs=1e-3)


def test_the_plain_gp_agrees_with_scikit_learn():
    observations = shots(25, best=0.7)
    plain = told("plain", observations)
    model = plain.model()
    posterior = model.posterior(plain.as_inputs(POINTS, 26))
    lengths = model.covar_module.base_kernel.lengthscale[0].tolist()
    kernel = model.covar_module.outputscale.item() * Matern(lengths, nu=2.5)
    inputs = [list(o.settings.values()) for o in observations]
    other = GaussianProcessRegressor(kernel, alpha=model.likelihood.noise.item(), optimizer=None)
    other.fit(inputs, [o.time for o in observations] - prior_mean(inputs))
    mean, spread = other.predict(POINTS.numpy(), return_std=True)
    assert posterior.mean[:, 0].tolist() == pytest.approx(mean + prior_mean(POINTS), abs=2e-3)
    assert posterior.variance[:, 0].sqrt().tolist() == pytest.approx(spread, abs=1e-4)


@pytest.mark.parametrize(
    "name", sorted(set(OPTIMIZERS) - {"random", "dynamics", "repeat-best", "textbook"})
)
def test_every_learner_overcomes_a_wrong_prior_given_enough_shots(name):
    assert told(name, shots(120, 0.75)).ask(toy.request(121))["aim"] == pytest.approx(0.75, abs=0.1)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_keeps_to_bounds_and_offers_and_repeats_itself(name):
    bounded = toy.request(bounds={"aim": (0.1, 0.3)})
    chosen = told(name, []).ask(bounded)
    assert chosen == told(name, []).ask(bounded)
    assert chosen["load"] == 0.5
    assert 0.1 <= chosen["aim"] <= 0.3
    offers = tuple(o.settings for o in shots(5, 0.5))
    assert told(name, shots(3, 0.5)).ask(toy.request(4, offers=offers)) in offers


def test_an_optimizer_can_be_named_by_its_import_path():
    own = make_optimizer("nextshot.control.optimizers.simple:DynamicsAlone", toy.scenario(), 0)
    assert own.ask(toy.request())["aim"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("name", "message"),
    [("best", "Choose from nextshot"), ("no.such:thing", "PYTHONPATH"), ("plain", "Give model")],
)
def test_unusable_names_are_explained(name, message):
    with pytest.raises(InputError, match=message):
        make_optimizer(name, toy.scenario(None), 0)
