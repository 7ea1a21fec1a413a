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
from nextshot.models.space import heating_columns, normals, setting_ranges, sobol


class Kind(IntEnum):
    """`Assumptions` describes each."""

    USUAL = 0
    DELIVERED = 1
    PLASMA = 2
    HIDDEN = 3
    HARMED = 4


DRAWS = {Kind.DELIVERED: 768, Kind.PLASMA: 128, Kind.HIDDEN: 256, Kind.HARMED: 128}
SURPLUS = 0.25  # of a loss's size, in the log: heating may fail, but can't deliver much more
LOG_HARM_SPREAD = 0.5
ALIKE = 1 / 3  # the share of harms that raise the hazard of all settings alike
STEEP = 4.0  # typical rises over a control's range, for the others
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
        delivered = _imperfect(shown, assumed.response_error, seed)
        hidden = _sparse(device, DRAWS[Kind.HIDDEN], assumed, seed + 1)
        parts = [
            part(Kind.USUAL, assumed.restored, Changes.none(device)),
            part(Kind.DELIVERED, assumed.delivered, delivered, shown=shown),
            part(Kind.HIDDEN, assumed.hidden, hidden),
            part(Kind.HARMED, assumed.harmed, _harms(device, DRAWS[Kind.HARMED], assumed, seed)),
        ]
        if traces is not None:
            shifts, offsets = traces.plasma_changes(device, DRAWS[Kind.PLASMA], assumed, seed)
            moved = replace(Changes.none(device, len(shifts)), shift=shifts)
            moved = _imperfect(moved, assumed.plasma_error, seed)
            parts.append(part(Kind.PLASMA, assumed.plasma, moved, offsets=offsets))
        pool = cls.joined(parts)
        return replace(pool, chances=pool.chances / pool.chances.sum())

    @property
    def of_plasma(self) -> Tensor:
        """(hypothesis, setting) what a moved plasma adds to its shift, as told or else as seen."""
        seen = self.offsets.any(1, keepdim=True) & ~self.placed.any(1, keepdim=True)
        return (self.changes.shift - self.shown.shift).where(seen, self.placed)

    def after(self, base: "Hypotheses") -> "Hypotheses":
        """Each on top of one that has come about. A plasma that moves is no longer as told."""
        changes, shown = base.changes.then(self.changes), base.shown.then(self.shown)
        offsets = base.offsets + self.offsets
        placed = base.placed * (self.kinds != Kind.PLASMA)[:, None]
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
    scale = scale.where(shiftable | (scale < 1), scale**SURPLUS)
    shift = shifts * assumed.shift_spread * (high - low)
    return replace(Changes.none(device, count), shift=shift, scale=scale)


def _harms(device: Device, count: int, assumed: Assumptions, seed: int) -> Changes:
    """Each raises the hazard: of all settings alike, or beyond some value of one control."""
    either_way, controls = movable(device)
    if device.heating is not None:  # an aim or a width does harm only by missing
        controls = controls & ~heating_columns(device)[1]
    axes = torch.eye(len(controls), dtype=torch.float64)
    ways = torch.cat([axes[controls], -axes[controls & either_way]])
    way, kind, place, size = sobol(count, 4, seed + 3).T[..., None]
    low, high = setting_ranges(device)
    size = assumed.harm * (LOG_HARM_SPREAD * torch.special.ndtri(size.clamp(1e-3, 1 - 1e-3))).exp()
    slopes = ways[(way[:, 0] * len(ways)).long()] * STEEP * size / (high - low) * (kind > ALIKE)
    thresholds = torch.lerp(low, high, 0.1 + 0.8 * place)
    rise = size * (kind <= ALIKE) - (slopes * thresholds).sum(1, keepdim=True)
    return replace(Changes.none(device, count), rise=rise, slopes=slopes)


def _imperfect(shown: Changes, error: float, seed: int) -> Changes:
    """As the hazard meets them: traces give a change's size only roughly."""
    errors = normals(len(shown), 7, seed + 2)[:, -1:]  # a dimension that `_sparse` doesn't use
    factors = 1 + error * errors
    return replace(shown, shift=shown.shift * factors, scale=shown.scale**factors)
