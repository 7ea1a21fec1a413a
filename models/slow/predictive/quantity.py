"""A measured quantity: the dynamics model's prediction, corrected by a GP on past shots.

    y = prior(x) + size(x) × (level + linear(x) + Matérn(x) + day + campaign + brevity + shot)

The sizes of these parts maximise the evidence.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from nextshot.data_pipeline.prepare.preparation import flat_top_means
from nextshot.models.observation import Observation
from nextshot.models.slow.gp.kernel import Inputs, coordinates, correlation
from nextshot.models.slow.scenario import Scenario
from nextshot.models.space import as_points, canonical, without_heating

TRACED = 32  # the campaign's latest shots, whose traces count; one that is opened again has no more
MOST_SHOTS = 160
ENOUGH = 8  # shots; fewer can't tell the residuals' spread
GUESSED_SPREAD = 0.1  # of the quantity, while nothing else tells
USUAL_SIZES = torch.tensor([8.0, 1.0, 0.3, 0.5, 0.1, 0.2]).double()
"""In spreads of the residuals: linear over a range, Matérn, day, campaign, brevity and shot."""
UPDATES = 12
STRAY = 30.0  # times the usual value; a far lower one may be real, as after a failed start
LENGTH = 0.5  # of the Matérn part, in ranges


class Quantity:
    """One state signal's mean in flat-top before the onset, in its own unit.

    Attributes:
        known: There is a model that predicts it, or a shot that measured it.
        shots: How many it has learned from.
        strays: The shots that are left out, as their value seems to be in another unit.
        spread: About how much shots differ from the prior.
    """

    def __init__(
        self,
        scenario: Scenario,
        name: str,
        archived: Sequence[Observation],
        own: Sequence[Observation],
    ) -> None:
        self.scenario, self.name, device = scenario, name, scenario.device
        self._codec = scenario.model.features.states.get(name) if scenario.model else None
        rows = [(seen, seen.measured.get(name), False) for seen in archived]
        for age, seen in enumerate(own, -len(own)):
            traced = flat_top_means(device, seen.traces) if seen.traces and age >= -TRACED else {}
            if not seen.off_scenario and seen.reference is None:
                rows.append((seen, {**traced, **seen.measured}.get(name), True))
        rows = [row for row in rows if row[1] is not None][-MOST_SHOTS:]
        strays = _strays(np.array([value for _, value, _ in rows], float))
        self.strays = [seen.shot for seen, *_ in compress(rows, strays)]
        rows = list(compress(rows, ~strays))
        self.shots = len(rows)
        self.known = bool(rows) or self._codec is not None
        shots, whole = [seen for seen, *_ in rows], (scenario.start, scenario.end)
        values = torch.tensor([value for _, value, _ in rows], dtype=torch.float64)
        windows = [seen.heating_window or scenario.heating_window or whole for seen in shots]
        points = as_points(device, [seen.settings for seen in shots])
        expected = self.prior(points, torch.tensor(windows).double().reshape(-1, 2))
        self._usual = float(expected.abs().mean()) if rows else 0.0
        residuals = (values - expected) / self._size(expected)
        self._level = float(residuals.mean()) if rows else 0.0
        self.spread = self._spread(values, residuals)
        self._inputs, self._own = Inputs.of(device, shots), torch.tensor([row[2] for row in rows])
        self._centre = self._inputs.settings.mean(0).nan_to_num()
        # An early onset leaves a short sample, and only of early flat-top.
        lived = torch.tensor([seen.time - scenario.start for seen in shots], dtype=torch.float64)
        brevity = 1 / (lived / (scenario.horizon - scenario.start)).clamp(0.05, 1) - 1
        if rows:
            self._fit((residuals - self._level) / self.spread, brevity)

    def prior(self, points: Tensor, windows: Tensor) -> Tensor:
        """(point,) for (point, setting) settings with (point, 2) heating windows in s."""
        scenario, device = self.scenario, self.scenario.device
        if self._codec is None or scenario.emulator is None or scenario.rollouts is None:
            return torch.zeros(len(points), dtype=torch.float64)
        channel = scenario.rollouts.model.features.channels[self.name].start
        both = torch.stack([canonical(device, points), without_heating(device, points)])
        heated, cold = scenario.emulator.mean_state(both)[..., channel].double()
        share = windows.clamp(scenario.start, scenario.end).diff()[:, 0] / (
            scenario.end - scenario.start
        )
        code = torch.lerp(cold, heated, share) + float(scenario.rollouts.offset[channel])
        return float(self._codec.mean[0]) + code * float(self._codec.basis[0, 0])

    def forecast(self, points: Tensor, windows: Tensor, day: str | None) -> tuple[Tensor, Tensor]:
        """The (point,) mean and standard deviation of what the campaign's next shot measures."""
        expected = self.prior(points, windows)
        size = self._size(expected)
        mean = expected + size * self._level
        if not len(self._own):
            return mean, torch.full_like(mean, self.spread)
        coming = Inputs.coming(self.scenario.device, [], 0, day).at(self.scenario.device, points)
        variances = self._variances
        cross = 1 + self._parts(coming, torch.ones(len(points), dtype=torch.bool)) @ variances[:-2]
        offsets = coordinates(self.scenario.device, points) - self._centre
        before = 1 + variances[0] * offsets.square().sum(1) + variances[1:].sum()
        left = before - (cross @ self._inverse * cross).sum(1)
        spread = size * self.spread
        return mean + spread * (cross @ self._weights), spread * left.clamp(min=1e-6).sqrt()

    def _size(self, expected: Tensor) -> Tensor:
        """(point,) errors grow with a value beyond the usual, as scatter in confinement does."""
        if not self._usual:
            return torch.ones_like(expected)
        return (expected.abs() / self._usual).clamp(min=1)

    def _spread(self, values: Tensor, residuals: Tensor) -> float:
        size = float(values.abs().mean()) if len(values) else 0.0
        if len(values) >= ENOUGH:
            return max(float(residuals.std()), 0.002 * size) or 1.0
        if self._codec is None or (model := self.scenario.model) is None:
            return GUESSED_SPREAD * size or 1.0
        channel = model.features.channels[self.name].start
        return float(model.scatter[channel, channel].sqrt()) * abs(float(self._codec.basis[0, 0]))

    def _parts(self, inputs: Inputs, own: Tensor) -> Tensor:
        """(site, shot, part) each part's covariance with the past shots, but for a shot's own."""
        past = self._inputs
        parts = [
            (inputs.settings - self._centre) @ (past.settings - self._centre).T,
            correlation("matern52", inputs.settings, past.settings, LENGTH),
            (inputs.day[:, None] == past.day).double(),
            (own[:, None] & self._own).double(),
        ]
        return torch.stack(torch.broadcast_tensors(*parts), -1)

    def _fit(self, residuals: Tensor, brevity: Tensor) -> None:
        """MacKay's updates of the variances, for which each usual size counts as one shot."""
        own = torch.stack([brevity.diag(), torch.eye(len(residuals))], -1)
        parts = torch.cat([self._parts(self._inputs, self._own), own], -1)
        variances = USUAL_SIZES.square()
        for _ in range(UPDATES):
            self._variances, self._inverse = variances, (1 + parts @ variances).inverse()
            self._weights = self._inverse @ residuals
            shown = torch.einsum("i,ijp,j->p", self._weights, parts, self._weights) * variances**2
            known = torch.einsum("ij,ijp->p", self._inverse, parts) * variances
            variances = (shown + USUAL_SIZES.square()) / (known + 1)


def _strays(values: np.ndarray) -> np.ndarray:
    """(shot,) which are far too high, if most lie within a factor of three."""
    if len(values) < 3:
        return np.zeros(len(values), bool)
    low, high = np.quantile(np.abs(values), [0.25, 0.75], method="nearest")
    return (3 * low > high) & (np.abs(values) > STRAY * high)
