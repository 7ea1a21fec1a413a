"""What people know of the machine's state, as evidence for the hidden Markov model."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.slow.changes import movable
from nextshot.models.slow.tracking.hypotheses import Hypotheses, Kind
from nextshot.models.space import setting_ranges, to_values

CHANCE = 0.9  # that the state is drawn afresh; work on a machine may leave it as it was
ERROR = (0.005, 0.015)  # the least and the most that a stated offset is off, in the control's range


@dataclass(frozen=True)
class Hint:
    """The machine may have changed just before the shot `since`.

    Attributes:
        setting, offset: From then on, this control acts as if it were so much higher than set.
        of_plasma: That is because the plasma has moved, and says nothing of what is delivered.
    """

    since: int
    setting: str | None = None
    offset: float = 0.0
    of_plasma: bool = False

    def log_likelihood(self, device: Device, pool: Hypotheses, usual: Tensor) -> Tensor:
        """(hypothesis,) normal in each one's offset near the (setting,) `usual` settings."""
        if self.setting is None:
            return torch.zeros_like(pool.chances)
        column = list(device.settings).index(self.setting)
        low, high = device.settings[self.setting].range
        error = min(max(abs(self.offset) / 4, ERROR[0] * (high - low)), ERROR[1] * (high - low))
        unrelated = pool.kinds == (Kind.DELIVERED if self.of_plasma else Kind.PLASMA)
        # A scaling matches an offset at one value, not on both sides of it. Power only scales.
        aside = setting_ranges(device).diff(dim=0) / 4 * movable(device)[0]
        points = usual + torch.cat([-aside, aside])
        moved = to_values(device, pool.changes[:, None].apply(points)) - to_values(device, points)
        offsets = moved[..., column].masked_fill(unrelated[:, None], 0)
        return -((offsets - self.offset) / error).square().mean(1) / 2


def with_hints(
    hints: Sequence[tuple[int, Tensor]], rows: range, chances: Tensor, likelihoods: Tensor
) -> tuple[Tensor, Tensor]:
    """The (row,) chances of a change and (row, hypothesis) log likelihoods, given each hint's."""
    chances, likelihoods = chances.clone(), likelihoods.clone()
    for row, likelihood in hints:
        if row in rows:
            chances[row - rows.start] = CHANCE
            likelihoods[row - rows.start] += likelihood
    return chances, likelihoods
