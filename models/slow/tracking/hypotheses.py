"""The pool of states that the machine may change into."""

from dataclasses import dataclass, replace
from enum import IntEnum

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nextshot.data_pipeline.device import Device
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
    CLIFF = 6


DRAWS = {
    Kind.DELIVERED: 768,
    Kind.PLASMA: 128,
    Kind.HIDDEN: 256,
    Kind.HARMFUL: 256,
    Kind.WEAKENED: 32,
    Kind.CLIFF: 128,
}


FEWEST_EXPLORED = 10  # spells; fewer don't mark out a region that is known
VARIED = 0.2  # of a setting's range; sensor error and scatter alone stay under this


@dataclass(frozen=True)
class Hypotheses:
    """The first is the usual machine.

    Attributes:
        kinds, chances: (hypothesis,) each one's `Kind`, and its chance after a change.
        unchanged: (hypothesis,) its chance on a machine that has never changed.
        changes: As the hazard feels them.
        shown: For each of the kind `DELIVERED`, as the traces show it.
        offsets: (hypothesis of the kind `PLASMA`, state) how far its mean state lies off.
    """

    kinds: Tensor
    chances: Tensor
    unchanged: Tensor
    changes: Changes
    shown: Changes
    offsets: Tensor | None

    @classmethod
    def draw(
        cls,
        device: Device,
        explored: Tensor,
        traces: TraceModel | None,
        assumed: Assumptions,
        seed: int,
    ) -> "Hypotheses":
        """`explored` are the (spell, setting) settings that the archive has had."""
        cliffs = assumed.cliff_chance * (len(explored) >= FEWEST_EXPLORED)
        shown = _sparse(device, explored, DRAWS[Kind.DELIVERED], assumed, seed)
        hidden = _sparse(device, explored, DRAWS[Kind.HIDDEN], assumed, seed + 1)
        weaker = 0.6 * sobol(DRAWS[Kind.WEAKENED], 1, seed)
        parts = {
            Kind.USUAL: (Changes.none(device), assumed.restored * (1 - cliffs)),
            Kind.DELIVERED: (_imperfect(shown, assumed, seed), assumed.delivered),
            Kind.HIDDEN: (_imperfect(hidden, assumed, seed), assumed.hidden),
            Kind.HARMFUL: (_harmful(device, assumed, seed), assumed.harmful),
            Kind.WEAKENED: (
                replace(Changes.none(device, len(weaker)), gain=weaker),
                assumed.weakened,
            ),
        }
        if cliffs:
            parts[Kind.CLIFF] = _cliffs(device, explored, assumed, seed), assumed.restored * cliffs
        offsets = None
        if traces is not None:
            shifts, offsets = traces.plasma_changes(device, DRAWS[Kind.PLASMA], assumed, seed)
            moved = _imperfect(Changes.of(shifts, torch.ones_like(shifts)), assumed, seed)
            parts[Kind.PLASMA] = moved, assumed.plasma
        kinds = [kind for kind, (drawn, _) in parts.items() for _ in range(len(drawn))]
        chances = torch.tensor([parts[k][1] / len(parts[k][0]) for k in kinds], dtype=torch.float64)
        changes = Changes.joined([drawn for drawn, _ in parts.values()])
        unchanged = chances * torch.tensor([kind in (Kind.USUAL, Kind.CLIFF) for kind in kinds])
        shares = chances / chances.sum(), unchanged / unchanged.sum()
        return cls(torch.tensor(kinds), *shares, changes, shown, offsets)

    def weighted(self, weights: Tensor) -> "Hypotheses":
        """With (hypothesis,) weights on the changes within each kind."""
        chances = self.chances.clone()
        for kind in set(self.kinds[self.unchanged == 0].tolist()):
            own = self.kinds == kind
            chances[own] *= weights[own] / weights[own].mean()
        return replace(self, chances=chances)


def never_varied(device: Device, explored: Tensor) -> Tensor:
    """(setting,) those that stayed at one value through enough (spell, setting) settings."""
    if len(explored) < FEWEST_EXPLORED:
        return torch.zeros(len(device.settings), dtype=torch.bool)
    low, high = explored.quantile(explored.new_tensor([0.02, 0.98]), dim=0)
    return high - low < VARIED * setting_ranges(device).diff(dim=0)[0]


def _sparse(
    device: Device, explored: Tensor, count: int, assumed: Assumptions, seed: int
) -> Changes:
    """Each is one shift or scaling of one control, or sometimes two.

    A control that was never varied scales about its usual value: the model knows it there, and
    may have the effect of moving it wrong.
    """
    shiftable, scalable = movable(device)
    ways = torch.cat([shiftable, scalable]).nonzero()[:, 0]
    draws = sobol(count, 5, seed)
    chosen = one_hot(ways[(draws[:, [0, 2]] * len(ways)).long()], 2 * len(scalable))
    sizes = torch.special.ndtri(draws[:, [1, 3]].clamp(1e-3, 1 - 1e-3))
    sizes[:, 1] *= draws[:, 4] < assumed.second_change
    shifts, scalings = (chosen * sizes[..., None]).sum(1).chunk(2, 1)
    low, high = setting_ranges(device)
    spread = assumed.scale_spread * (high - low) / ((high.abs() + low.abs()) / 2)
    spread = spread.clamp(max=assumed.max_log_scale_spread)
    pivots = torch.zeros_like(low)
    if (fixed := never_varied(device, explored) & shiftable).any():
        pivots = explored.median(0).values * fixed
        spread = spread.masked_fill(fixed, assumed.unvaried_spread)
    scale = (scalings * spread).exp()
    return Changes.of(shifts * assumed.shift_spread * (high - low) + (1 - scale) * pivots, scale)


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
    sides = ways[(draws[:, 0] * len(ways)).long()]
    knots = torch.lerp(low, high, 0.1 + 0.8 * draws[:, 1:2])
    return _hinges(device, sides, knots, assumed.harm_slope, draws[:, 2:])


def _cliffs(device: Device, explored: Tensor, assumed: Assumptions, seed: int) -> Changes:
    """A hinge just beyond the settings explored. Most are above a context, which people push."""
    (low, high), size = setting_ranges(device), len(device.settings)
    weights = torch.ones(2, size)
    weights[0, ~movable(device)[1]] = 2.0 * len(device.controls)
    draws = sobol(DRAWS[Kind.CLIFF], 3, seed + 6)
    sides = torch.searchsorted(weights.flatten().cumsum(0) / weights.sum(), draws[:, 0].float())
    beyond = 0.3 * draws[:, 1:2] ** 2 * (high - low)
    knots = torch.where(sides[:, None] < size, explored.amax(0) + beyond, explored.amin(0) - beyond)
    return _hinges(device, sides, knots, assumed.cliff_slope, draws[:, 2:])


def _hinges(device: Device, sides: Tensor, knots: Tensor, slope: float, ranks: Tensor) -> Changes:
    """`sides` count the settings for harm from above, and then again for harm from below."""
    above, below = one_hot(sides, 2 * len(device.settings)).chunk(2, 1)
    slopes = slope * (0.6 * torch.special.ndtri(ranks.clamp(0.01, 0.99))).exp()
    slopes = (above - below) * slopes / setting_ranges(device).diff(dim=0)
    return replace(Changes.none(device, len(sides)), knot=knots, slope=slopes)
