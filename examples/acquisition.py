"""PYTHONPATH=examples nextshot replay ARCHIVE --optimizer acquisition:Ucb --optimizer nextshot"""

from collections.abc import Mapping

from botorch.acquisition import qUpperConfidenceBound
from botorch.sampling.index_sampler import IndexSampler
from torch import Size

from nextshot import PosteriorOptimizer, Request


class Ucb(PosteriorOptimizer):
    def ask(self, request: Request) -> Mapping[str, float]:
        sampler = IndexSampler(Size([256]), seed=self.seed)
        bound = qUpperConfidenceBound(self.botorch_model(request), beta=2.0, sampler=sampler)
        return self.maximize(bound, request)
