"""Each ending's share of the spoiled shots, by a softmax regression on the settings.

Where endings are modes at different surfaces, the mechanism's hazards are its offsets.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nextshot.models.observation import Observation
from nextshot.models.slow.mean import Particles
from nextshot.models.slow.scenario import Scenario
from nextshot.models.space import as_points, canonical, heating_columns, normals

LEVEL_SPREAD, SLOPE_SPREAD = 1.5, 3.0  # of the priors on log odds; slopes are over a range
OWN_SPREAD = 1.0  # the same, from the archive to a campaign, whose few shots must be able to tell
OTHER_ENDING = -1.5  # the log odds of an ending against the event, before any shot
NEWTON_STEPS, DRAWS = 8, 64


class Shares:
    """The coefficients' posterior is Laplace's approximation."""

    def __init__(
        self, scenario: Scenario, particles: Particles, past: Sequence[Observation]
    ) -> None:
        self.device, self._particles = scenario.device, particles[::8]
        self.endings = scenario.endings or (self.device.event_key,)
        if len(self.endings) == 1:
            return
        spoiled = [
            o for o in past if o.event and (o.ending or self.device.event_key) in self.endings
        ]
        points = as_points(self.device, [seen.settings for seen in spoiled])
        columns = [self.endings.index(seen.ending or self.device.event_key) for seen in spoiled]
        came = one_hot(torch.tensor(columns, dtype=torch.long), len(self.endings))
        archived = {seen.shot for seen in scenario.history}
        features, offsets = self._inputs(points, [seen.shot not in archived for seen in spoiled])
        slopes = [SLOPE_SPREAD] * (features.shape[1] - 2)
        spreads = features.new_tensor([LEVEL_SPREAD, OWN_SPREAD, *slopes])
        precision = spreads.repeat_interleave(len(self.endings)) ** -2
        weights = features.new_zeros(len(spreads), len(self.endings))
        for _ in range(NEWTON_STEPS):
            shares = (offsets + features @ weights).softmax(1)
            spread = shares.diag_embed() - shares[:, :, None] * shares[:, None]
            hessian = torch.einsum("nf,ng,nkl->fkgl", features, features, spread)
            hessian = hessian.reshape(len(precision), -1) + precision.diag()
            slope = (features.T @ (came - shares)).flatten() - precision * weights.flatten()
            weights = weights + torch.linalg.solve(hessian, slope).clamp(-2, 2).view_as(weights)
        draws = normals(DRAWS, len(precision), 0) @ torch.linalg.cholesky(hessian.inverse()).T
        self._weights = weights + draws.view(DRAWS, *weights.shape)

    def __call__(self, points: Tensor) -> Tensor:
        """(sample, point, ending) for (point, setting)."""
        if len(self.endings) == 1:
            return points.new_ones(DRAWS, len(points), 1)
        features, offsets = self._inputs(points, [True] * len(points))
        return (offsets + features @ self._weights).softmax(-1)

    def _inputs(self, points: Tensor, own: Sequence[bool]) -> tuple[Tensor, Tensor]:
        """(point, feature) features, and (point, ending) log odds. `own` are the campaign's."""
        mean, points = self._particles.mean, canonical(self.device, points)
        of_modes = points.new_zeros(len(points), 1)
        if len(mean.modes) > 1:
            of_modes = (
                self._particles.log_rates(points).logsumexp(3).log_softmax(2).mean(0).double()
            )
        known = {mode.ending: of_modes[:, number] for number, mode in enumerate(mean.modes)}
        known = {self.device.event_key: of_modes[:, 0]} | known
        offsets = [known.get(ending, 0 * of_modes[:, 0] + OTHER_ENDING) for ending in self.endings]
        features = [points.new_ones(len(points)), points.new_tensor(own), mean.offsets(points)]
        if self.device.heating is not None:
            # A shot with no power before its mode may have had some after it, and ended by that.
            features.append((points[:, heating_columns(self.device)[0]] <= 0).double())
        return torch.column_stack(features), torch.stack(offsets, 1)
