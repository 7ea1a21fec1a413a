"""When the machine changed, and into what: a hidden Markov model over a pool of hypotheses.

Before each shot the state is drawn afresh from the pool with some chance r, or else it stays:

    belief ← likelihood × ((1 − r) × belief + r × pool)

Arrays of likelihoods are (shot, hypothesis), in logs. `start` and `pool` are (hypothesis,) chances.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from nextshot.models.slow.changes import resample
from nextshot.models.slow.config import Assumptions

RATES = torch.linspace(0.01, 0.99, 25, dtype=torch.float64)


def nights(days: Sequence[str | None]) -> Tensor:
    """(shot,) whether a night came before each. Shots with no day are taken to share one."""
    later = [one != other for one, other in pairwise(days)]
    return torch.tensor([True, *later][: len(days)], dtype=torch.bool)


def change_chances(after_night: Tensor, rate: Tensor | float, assumed: Assumptions) -> Tensor:
    return rate * torch.where(after_night, 1.0, assumed.midday_share).double()


def forward(
    start: Tensor, pool: Tensor, chances: Tensor, likelihoods: Tensor
) -> tuple[Tensor, Tensor]:
    """The (shot + 1, ..., hypothesis) belief before the first shot and after each; its evidence."""
    beliefs, evidence = [start], torch.zeros(start.shape[:-1], dtype=torch.float64)
    scaled = (likelihoods - likelihoods.amax(1, keepdim=True)).double().exp().clamp(min=1e-100)
    for chance, likelihood in zip(chances, scaled, strict=True):
        belief = torch.lerp(beliefs[-1], pool, chance[..., None]) * likelihood
        evidence = evidence + belief.sum(-1).log()
        beliefs.append(belief / belief.sum(-1, keepdim=True))
    return torch.stack(beliefs), evidence


def change_rate(
    start: Tensor, pool: Tensor, after_night: Tensor, likelihoods: Tensor, assumed: Assumptions
) -> float:
    """The posterior mean of the chance of a change overnight, under a beta prior."""
    chances = change_chances(after_night[:, None], RATES, assumed)
    _, evidence = forward(start.expand(len(RATES), -1), pool, chances, likelihoods)
    changed = assumed.change_chance * assumed.change_chance_days
    quiet = assumed.change_chance_days - changed
    prior = (changed - 1) * RATES.log() + (quiet - 1) * (1 - RATES).log()
    return float((prior + evidence).softmax(0) @ RATES)


def likeliest_path(beliefs: Tensor, pool: Tensor, chances: Tensor) -> Tensor:
    """(shot,) hypotheses, found backwards: one of the start unless those are unlikely."""

    def best(belief: Tensor) -> int:
        unchanged = beliefs[0] > 0
        return int((belief * (unchanged == (belief[unchanged].sum() >= 0.5))).argmax())

    path = [best(beliefs[-1])]  # from the last shot back to before the first
    for before, chance in zip(beliefs[:-1].flip(0), chances.flip(0), strict=True):
        stayed = (1 - chance) * before[path[-1]] >= chance * pool[path[-1]]
        path.append(path[-1] if stayed else best(before))
    return torch.tensor(path[-2::-1])


def sample_paths(
    start: Tensor,
    pool: Tensor,
    chances: Tensor,
    likelihoods: Tensor,
    ready: Tensor,
    count: int,
    seed: int,
) -> tuple[Tensor, Tensor]:
    """(path, shot) hypotheses, by forward filtering and backward sampling.

    They are drawn under the `ready` chances of a change. The (path,) log weights that turn these
    into `chances` are returned too.
    """
    beliefs, _ = forward(start, pool, ready, likelihoods)
    generator = torch.Generator().manual_seed(seed)
    path = [resample(beliefs[-1].log(), count)]
    log_weights = torch.zeros(count, dtype=torch.float64)
    for shot in reversed(range(len(chances))):
        later, before = path[-1], beliefs[shot]
        stay, leave = (1 - ready[shot]) * before[later], ready[shot] * pool[later]
        changed = (
            torch.rand(count, generator=generator, dtype=torch.float64) * (stay + leave) > stay
        )
        ratios = chances[shot] / ready[shot], (1 - chances[shot]) / (1 - ready[shot])
        log_weights += torch.where(changed, *ratios).log()
        earlier = torch.multinomial(before, count, replacement=True, generator=generator)
        path.append(torch.where(changed, earlier, later))
    return torch.stack(path[-2::-1], 1), log_weights
