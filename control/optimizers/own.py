"""A base for your own acquisition function on nextshot's posterior."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from nextshot.control.optimizers.base import Request, Settings
from nextshot.control.optimizers.search import search
from nextshot.models.slow.predictive.forecaster import Forecaster
from nextshot.models.space import as_settings, to_values

if TYPE_CHECKING:
    from nextshot.models.slow.predictive.botorch_model import SlowModel


class PosteriorOptimizer(Forecaster):
    """It learns from shots and forecasts them as nextshot does. Add `ask`."""

    def botorch_model(self, request: Request) -> "SlowModel":
        """The requested shot's chance of staying stable, against every setting."""
        from nextshot.models.slow.predictive.botorch_model import SlowModel

        return SlowModel(self.predictive(request.shot, request.day))

    def maximize(self, acquisition: Callable[[Tensor], Tensor], request: Request) -> Settings:
        """The best allowed settings, or offer, by a score of (point, 1, setting) in their units."""

        @torch.no_grad()
        def score(points: Tensor) -> Tensor:
            return acquisition(to_values(self.device, points)[:, None])

        return as_settings(self.device, search(self.device, request, score, self.seed)[0])
