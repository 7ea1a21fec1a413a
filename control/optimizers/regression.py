"""Bayesian optimization as BoTorch does it: an exact GP on how long each shot lasted.

`plain` is the multi-scale method in its simplest form, with the rollout prior as the GP's mean.
The others have no prior. None of them knows that a stable shot is censored.
"""

import threading
import warnings
from functools import partial

import torch
from botorch.acquisition import LogExpectedImprovement, UpperConfidenceBound
from botorch.exceptions import BotorchWarning, ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from gpytorch import means, settings
from gpytorch.kernels import MaternKernel, RBFKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from gpytorch.mlls import ExactMarginalLogLikelihood
from gpytorch.priors import LogNormalPrior
from torch import Tensor

from nextshot.control.optimizers.base import Baseline, Request, Settings
from nextshot.control.optimizers.search import search
from nextshot.control.optimizers.space import Space
from nextshot.models.observation import Observation
from nextshot.models.slow.config import SMOOTHNESS
from nextshot.models.slow.scenario import Scenario
from nextshot.models.space import as_points, as_settings, from_unit, setting_ranges, sobol

MAX_HISTORY = 300
REFIT_GROWTH = 1.25  # hyperparameters are fitted again once the data have grown this much
SHOT_SCALE = 1000.0
_GENERATOR = threading.Lock()


class RolloutMean(means.Mean):
    """The share of the way to the horizon that the dynamics model expects a shot to last."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.prior, self.horizon = scenario.prior, scenario.horizon
        self.ranges = setting_ranges(scenario.device)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.lasting(self.prior.uncorrected(from_unit(self.ranges, inputs[..., :-1])))

    def lasting(self, log_rates: Tensor) -> Tensor:
        return self.prior.model_survival(log_rates, self.horizon)[1]


class RegressionOptimizer:
    """Inputs are the settings, in ranges, and the shot number; outputs run from 0 to 1."""

    def __init__(self, baseline: Baseline, scenario: Scenario, seed: int) -> None:
        self.baseline, self.scenario, self.seed = baseline, scenario, seed
        self.ranges = setting_ranges(scenario.device)
        history = scenario.history[-MAX_HISTORY:]
        self.first_shot = history[0].shot if history else 0
        self.inputs, self.outputs = self._as_data(history)
        self.mean = means.ZeroMean() if baseline.mean == "zero" else means.ConstantMean()
        if baseline.mean == "prior":
            # An archive shot's residual must be from a member that never saw it.
            self.mean = RolloutMean(scenario)
            unseen = self.mean.lasting(scenario.history_log_rates[-MAX_HISTORY:])
            self.outputs += self.mean(self.inputs) - unseen
        count = len(scenario.device.settings)
        nu = SMOOTHNESS[scenario.kernel]
        kernel = (partial(MaternKernel, nu) if nu else RBFKernel)(
            ard_num_dims=count,
            active_dims=range(count),
            lengthscale_prior=LogNormalPrior(-0.9, 0.8),
        ).initialize(lengthscale=0.3)
        self.kernel = ScaleKernel(kernel, outputscale_prior=LogNormalPrior(-2.8, 1.0))
        self.kernel.initialize(outputscale=0.05)
        if baseline.time_kernel:
            forgetting = LogNormalPrior(-1.0, 1.5)
            kernel = MaternKernel(0.5, active_dims=[count], lengthscale_prior=forgetting)
            self.kernel.base_kernel = self.kernel.base_kernel * kernel
            self.kernel.active_dims = None
        self.likelihood = GaussianLikelihood(LogNormalPrior(-2.8, 1.0)).initialize(noise=0.06)
        self._fitted_on = 0

    def tell(self, observation: Observation) -> None:
        inputs, outputs = self._as_data([observation])
        self.inputs = torch.cat([self.inputs, inputs])
        self.outputs = torch.cat([self.outputs, outputs])

    def ask(self, request: Request) -> Settings:
        device = self.scenario.device
        # BoTorch draws from torch's one generator when it retries a fit or takes a sample.
        with _GENERATOR, torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            warnings.simplefilter("ignore", BotorchWarning)  # outputs are unstandardised on purpose
            torch.manual_seed(self.seed + request.shot)
            model = self.model()
            with torch.no_grad(), settings.fast_pred_var():
                if self.baseline.acquisition == "thompson":
                    return as_settings(device, self._thompson(model, request))
                points = search(device, request, partial(self._score, model, request), self.seed)
        return as_settings(device, points[0])

    def model(self) -> SingleTaskGP:
        """The GP, given every shot so far."""
        model = SingleTaskGP(
            self.inputs,
            self.outputs[:, None],
            likelihood=self.likelihood,
            covar_module=self.kernel,
            mean_module=self.mean,
            outcome_transform=None,
        )
        if not len(self.outputs):
            model.train_inputs = model.train_targets = None  # type: ignore[assignment]
        elif len(self.outputs) >= REFIT_GROWTH * self._fitted_on:
            self._fitted_on = len(self.outputs)
            try:
                fit_gpytorch_mll(ExactMarginalLogLikelihood(self.likelihood, model))
            except ModelFittingError:
                warnings.warn(
                    "A GP fit failed, so it keeps its last hyperparameters.", stacklevel=1
                )
        return model.eval()

    def as_inputs(self, points: Tensor, shots: Tensor | int) -> Tensor:
        """(point, setting + 1)."""
        time = (torch.as_tensor(shots).double().expand(len(points)) - self.first_shot) / SHOT_SCALE
        return torch.column_stack([(points - self.ranges[0]) / self.ranges.diff(dim=0), time])

    def _as_data(self, observations: list[Observation]) -> tuple[Tensor, Tensor]:
        scenario = self.scenario
        points = as_points(scenario.device, [o.settings for o in observations])
        shots = torch.tensor([o.shot for o in observations])
        times = torch.tensor([o.time for o in observations], dtype=torch.float64)
        lasted = (times - scenario.start) / (scenario.horizon - scenario.start)
        return self.as_inputs(points, shots), lasted.clamp(0, 1)

    def _score(self, model: SingleTaskGP, request: Request, points: Tensor) -> Tensor:
        inputs = self.as_inputs(points, request.shot)[:, None]
        if self.baseline.acquisition == "ucb":
            return UpperConfidenceBound(model, self.baseline.beta)(inputs)
        # Outcomes are noisy, so the incumbent is the best mean of past controls at this context.
        low, high = Space(self.scenario.device, request).box
        past = from_unit(self.ranges, self.inputs[:, :-1]).clamp(low, high)
        past = self.as_inputs(torch.cat([past, low[None]]), request.shot)
        return LogExpectedImprovement(model, model.posterior(past).mean.max())(inputs)

    def _thompson(self, model: SingleTaskGP, request: Request) -> Tensor:
        device = self.scenario.device
        points = as_points(device, list(request.offers))
        if not request.offers:
            unit = sobol(512, len(device.settings), self.seed + request.shot)
            space = Space(device, request)
            points = space.settle(from_unit(space.box, unit))
        return points[model.posterior(self.as_inputs(points, request.shot)).rsample().argmax()]
