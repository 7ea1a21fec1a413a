"""The pool of states that the machine may change into."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nextshot.data_pipeline.device import Device
from nextshot.models.slow.batch import Batch
from nextshot.models.slow.changes import Changes, movable
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.tracking.trace_evidence import TraceModel
from nextshot.models.space import setting_ranges, sobol


class Kind(IntEnum):
    """`Assumptions` describes each."""

    USUAL = 0
    DELIVERED = 1
    PLASMA = 2
    HIDDEN = 3
    HARMFUL = 4
    WEAKENED = 5


DRAWS = {
    Kind.DELIVERED: 768,
    Kind.PLASMA: 128,
    Kind.HIDDEN: 256,
    Kind.HARMFUL: 256,
    Kind.WEAKENED: 32,
}

MAX_LOG_SCALE_SPREAD = 0.6  # bounds that of a control whose range is centred on zero


@dataclass(frozen=True)
class Hypotheses(Batch):
    """States of the machine. Every array's first axis is the hypothesis.

    Attributes:
        kinds: The `Kind` of each one's latest change.
        chances: Each one's chance after a change.
        changes, shown: As the hazard meets them, and as far as traces show them.
        offsets: (hypothesis, state) how far its mean state lies off, whatever the controls do.
        placed: (hypothesis, setting) the part of its shift that a told surface accounts for.
    """

    kinds: Tensor
    chances: Tensor
    changes: Changes
    shown: Changes
    offsets: Tensor
    placed: Tensor

    @classmethod
    def draw(
        cls, device: Device, traces: TraceModel | None, assumed: Assumptions, seed: int
    ) -> "Hypotheses":
        """Single changes of the usual machine, which comes first."""
        states = 0 if traces is None else len(traces.centre)

        def part(kind: Kind, chance: float, changes: Changes, **known: Any) -> Hypotheses:
            count = len(changes)
            kinds, none = torch.full((count,), kind), Changes.none(device, count)
            chances = torch.full((count,), chance / count, dtype=torch.float64)
            unseen = cls(
                kinds, chances, changes, none, chances.new_zeros(count, states), none.shift
            )
            return replace(unseen, **known)

        shown = _sparse(device, DRAWS[Kind.DELIVERED], assumed, seed)
        hidden = _sparse(device, DRAWS[Kind.HIDDEN], assumed, seed + 1)
        gains = 0.6 * sobol(DRAWS[Kind.WEAKENED], 1, seed)
        parts = [
            part(Kind.USUAL, assumed.restored, Changes.none(device)),
            part(Kind.DELIVERED, assumed.delivered, _imperfect(shown, assumed, seed), shown=shown),
            part(Kind.HIDDEN, assumed.hidden, _imperfect(hidden, assumed, seed)),
            part(Kind.HARMFUL, assumed.harmful, _harmful(device, assumed, seed)),
            part(
                Kind.WEAKENED,
                assumed.weakened,
                replace(Changes.none(device, len(gains)), gain=gains),
            ),
        ]
        if traces is not None:
            shifts, offsets = traces.plasma_changes(device, DRAWS[Kind.PLASMA], assumed, seed)
            moved = _imperfect(Changes.of(shifts, torch.ones_like(shifts)), assumed, seed)
            parts.append(part(Kind.PLASMA, assumed.plasma, moved, offsets=offsets))
        pool = cls.joined(parts)
        return replace(pool, chances=pool.chances / pool.chances.sum())

    def after(self, base: "Hypotheses") -> "Hypotheses":
        """Each on top of one that has already come about."""
        changes, shown = base.changes.then(self.changes), base.shown.then(self.shown)
        offsets, placed = base.offsets + self.offsets, base.placed + self.placed
        return Hypotheses(self.kinds, self.chances, changes, shown, offsets, placed)


def _sparse(device: Device, count: int, assumed: Assumptions, seed: int) -> Changes:
    """Each is one shift or scaling of one control, or sometimes two."""
    shiftable, scalable = movable(device)
    ways = torch.cat([shiftable, scalable]).nonzero()[:, 0]
    draws = sobol(count, 5, seed)
    chosen = one_hot(ways[(draws[:, [0, 2]] * len(ways)).long()], 2 * len(scalable))
    sizes = torch.special.ndtri(draws[:, [1, 3]].clamp(1e-3, 1 - 1e-3))
    sizes[:, 1] *= draws[:, 4] < assumed.second_change
    shifts, scalings = (chosen * sizes[..., None]).sum(1).chunk(2, 1)
    low, high = setting_ranges(device)
    spread = assumed.scale_spread * (high - low) / ((high.abs() + low.abs()) / 2)
    scale = (scalings * spread.clamp(max=MAX_LOG_SCALE_SPREAD)).exp()
    return Changes.of(shifts * assumed.shift_spread * (high - low), scale)


def _imperfect(moved: Changes, assumed: Assumptions, seed: int) -> Changes:
    """No real change is just a move: its size is a little off, and the best is often less good."""
    draws = sobol(len(moved), 8, seed + 2)[:, -2:].clamp(1e-3, 1 - 1e-3)
    factors = 1 + assumed.response_error * torch.special.ndtri(draws[:, :1])
    gain = 1 - assumed.side_loss * draws[:, 1:] ** 2
    return Changes.of(moved.shift * factors, moved.scale**factors, gain)


def _harmful(device: Device, assumed: Assumptions, seed: int) -> Changes:
    """A hinge in one control, from anywhere in its range and to either side.

    Heating harms only from above: too little of it is a scaling.
    """
    (shiftable, controls), (low, high) = movable(device), setting_ranges(device)
    ways = torch.cat([controls, shiftable]).nonzero()[:, 0]
    draws = sobol(DRAWS[Kind.HARMFUL], 3, seed + 3)
    above, below = one_hot(ways[(draws[:, 0] * len(ways)).long()], 2 * len(low)).chunk(2, 1)
    knots = torch.lerp(low, high, 0.1 + 0.8 * draws[:, 1:2])
    slopes = assumed.harm_slope * (0.6 * torch.special.ndtri(draws[:, 2:].clamp(0.01, 0.99))).exp()
    slopes = (above - below) * slopes / (high - low)
    return replace(Changes.none(device, len(draws)), knot=knots, slope=slopes)
