"""The slow model as a BoTorch model."""

from collections.abc import Sequence
from typing import Any

import torch
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.models.ensemble import EnsembleModel
from botorch.posteriors.ensemble import EnsemblePosterior
from torch import Tensor

from nextshot.models.slow.predictive.model import Predictive
from nextshot.models.space import normals, to_points


class SlowModel(EnsembleModel):
    """Inputs are every setting, in the order and the units of `device`.

    The first output is the chance of staying stable, and `quantities` follow. The posterior is an
    ensemble of draws. Each point's is right, but a draw holds the GP at one quantile for all
    points, so a batch (q > 1) looks more alike than it is.
    """

    def __init__(self, predictive: Predictive, quantities: Sequence[str] = ()) -> None:
        super().__init__()
        self.predictive, self.device = predictive, predictive.device
        self.quantities = tuple(quantities)
        self._num_outputs = 1 + len(self.quantities)

    def forward(self, X: Tensor) -> Tensor:
        """(..., draw, q, output) for (..., q, setting)."""
        points = to_points(self.device, X.double().flatten(0, -2))
        outputs = [self.predictive.chances(points)]
        for seed, name in enumerate(self.quantities):
            mean, spread = self.predictive.value(name, points)
            half = normals(len(outputs[0]) // 2, 1, seed)
            outputs.append(mean + spread * torch.cat([half, -half]))
        return torch.stack(outputs, -1).unflatten(1, X.shape[:-1]).movedim(0, -3).to(X.dtype)

    def posterior(  # type: ignore[override]  # as EnsembleModel's, which differs from Model's
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        posterior_transform: Any = None,
        **options: Any,
    ) -> EnsemblePosterior:
        """BoTorch's own weighted sum of outputs takes only Gaussians, so it is applied here."""
        if not isinstance(posterior_transform, ScalarizedPosteriorTransform):
            return super().posterior(X, output_indices, posterior_transform, **options)
        values = super().posterior(X, output_indices, **options).values
        return EnsemblePosterior(posterior_transform.evaluate(values)[..., None])
