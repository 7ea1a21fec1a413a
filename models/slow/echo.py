"""On some machines a shot ends much as the last ones did, more exactly than any hazard allows.

So a forecast is a mixture: the hazard's curve, and logistic curves around the latest onsets at like
settings. The archive sets the weights. Where onsets are a matter of chance, it leaves no echo.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from nextshot.data_pipeline.device import Device
from nextshot.models.observation import Observation
from nextshot.models.slow.config import Echo
from nextshot.models.slow.gp.kernel import coordinates
from nextshot.models.space import as_points

LAGS = torch.tensor([0.7, 0.2, 0.1], dtype=torch.float64)  # shares of the last shots
NEAR_IN_TIME = 10  # shot numbers; a longer gap is a pause, after which the machine is another
NEEDED = 8.0  # the gain in log likelihood that shows an echo to be no accident


@dataclass(frozen=True)
class Echoes:
    """Of the `past` shots, on a coming one whose risk begins at `start`."""

    device: Device
    echo: Echo
    past: Sequence[Observation]
    start: float

    def mixed(self, chances: Tensor, points: Tensor, times: Tensor, shot: int) -> Tensor:
        """The hazard's (point, time) chances of no event, with the echoes mixed in."""
        onsets, apart = _latest(self.device, self.past, shot, points)
        weights, onsets, width = _weights(self.echo, apart), onsets[:, None], self.echo.width
        echoes = (
            logsigmoid((onsets - times) / width) - logsigmoid((onsets - self.start) / width)
        ).exp()
        return (1 - weights.sum(-1, keepdim=True)) * chances + weights @ echoes


def fit_echo(
    device: Device, history: Sequence[Observation], likelihoods: Tensor, span: float
) -> Echo | None:
    """By a grid search, given the hazard's (shot,) density of each onset, or else its survival."""
    points = as_points(device, [seen.settings for seen in history])
    before = [
        _latest(device, history[max(0, row - len(LAGS)) : row], seen.shot, points[[row]])
        for row, seen in enumerate(history)
    ]
    onsets, apart = torch.stack([o for o, _ in before]), torch.cat([a for _, a in before])
    times = torch.tensor([seen.time for seen in history], dtype=torch.float64)[:, None]
    events = torch.tensor([seen.event for seen in history])[:, None]

    def gain(echo: Echo) -> float:
        later = ((onsets - times) / echo.width).sigmoid()
        echoes, weights = (
            torch.where(events, later * (1 - later) / echo.width, later),
            _weights(echo, apart),
        )
        mixed = (1 - weights.sum(1)) * likelihoods + (weights * echoes).sum(1)
        return float((mixed / likelihoods).log().sum())

    widths = [share * span for share in (0.004, 0.008, 0.016, 0.032)]
    grid = product((0.2, 0.35, 0.5, 0.65, 0.8), (0.03, 0.1, 0.3, 1.0, 3.0), widths)
    best = max((Echo(weight=a, length=b, width=c) for a, b, c in grid), key=gain)
    return best if gain(best) > NEEDED else None


def _weights(echo: Echo, apart: Tensor) -> Tensor:
    return echo.weight * LAGS * (-apart / echo.length).exp()


def _latest(
    device: Device, past: Sequence[Observation], shot: int, points: Tensor
) -> tuple[Tensor, Tensor]:
    """The (lag,) onsets, and their (point, lag) distances; infinite for a shot that has no echo."""
    onsets = torch.zeros_like(LAGS)
    apart = torch.full((len(points), len(LAGS)), torch.inf, dtype=torch.float64)
    for lag, seen in enumerate(past[: -len(LAGS) - 1 : -1]):
        if seen.event and 0 < shot - seen.shot <= NEAR_IN_TIME:
            own = coordinates(device, as_points(device, [seen.settings]))
            onsets[lag], apart[:, lag] = seen.time, (coordinates(device, points) - own).norm(dim=1)
    return onsets, apart
