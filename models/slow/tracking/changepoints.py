"""When the machine changed, and into what: a hidden Markov model over a pool of hypotheses.

Before each shot the state is drawn afresh from the pool with some chance r, or else it stays:

    belief ← likelihood × ((1 − r) × belief + r × pool)
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nextshot.models.slow.changes import resample


@dataclass(frozen=True)
class Step:
    """One shot. Arrays are (hypothesis,).

    Attributes:
        before, fresh: The chances before it, and those after a change.
        chance: Of a change just before it.
        ancestors: If the pool has just been replaced, what each hypothesis was in the old one.
    """

    before: Tensor
    fresh: Tensor
    chance: float
    log_likelihood: Tensor
    ancestors: Tensor | None = None

    @property
    def after(self) -> Tensor:
        return (self.before.lerp(self.fresh, self.chance).log() + self.log_likelihood).softmax(0)


def sample_paths(steps: Sequence[Step], count: int, seed: int) -> Tensor:
    """(shot, path) hypotheses, by forward filtering and backward sampling."""
    generator = torch.Generator().manual_seed(seed)
    path = [resample(steps[-1].after.log(), count)]
    for step in steps[:0:-1]:
        later = path[-1]
        stay, leave = (1 - step.chance) * step.before[later], step.chance * step.fresh[later]
        changed = (
            torch.rand(count, generator=generator, dtype=torch.float64) * (stay + leave) > stay
        )
        drawn = torch.multinomial(step.before, count, replacement=True, generator=generator)
        earlier = torch.where(changed, drawn, later)
        path.append(earlier if step.ancestors is None else step.ancestors[earlier])
    return torch.stack(path[::-1])
