"""What people know of the machine's state, and how changes add up.

Once a change is clear, or a control's offset is told, the pool is replaced by one that holds what
is believed so far, and fresh changes on top of that.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.observation import Told
from nextshot.models.slow.changes import resample
from nextshot.models.slow.tracking.hypotheses import Hypotheses, Kind
from nextshot.models.space import normals, setting_ranges, to_points, to_values

CHANCES = {"change": 0.9, "unchanged": 0.0}  # of a change; work may leave a machine as it was
ERROR = (0.005, 0.015)  # the least and the most that a stated offset is off, in the control's range
CARRIED = 128  # hypotheses that stand for the belief so far
UNSEEN, MISTAKEN = 4, 16  # one told offset in so many shows in no trace, or is simply wrong


def _applied(
    told: Told,
    device: Device,
    states: Hypotheses,
    usual: Tensor,
    shows: Tensor | bool,
    errors: Tensor | float = 0.0,
) -> Hypotheses:
    """With its control set near the (setting,) `usual` point, and all else as it was.

    `shows` and `errors` are (hypothesis, 1): whether traces show it, and standard normals.
    """
    own = torch.tensor([name == told.setting for name in device.settings])
    span = setting_ranges(device).diff(dim=0)[0]
    error = (abs(told.offset) / 4 * own).clamp(ERROR[0] * span, ERROR[1] * span) * errors
    moved = to_points(device, to_values(device, usual) + told.offset * own) + error - usual
    changes, shown = states.changes, states.shown
    if told.about == "q2":
        # A shift of unknown cause stays, unless this explains it.
        unknown = changes.shift - shown.shift - states.placed
        inferred = states.offsets.any(1, keepdim=True)
        explained = (inferred | ((unknown - moved).abs() < unknown.abs())) & (changes.scale == 1)
        shift = changes.shift - states.placed - unknown * explained + moved
        changes = replace(changes, shift=shift.where(own, changes.shift))
        return replace(states, changes=changes, placed=moved.where(own, states.placed))
    shift, seen = (moved + states.placed).where(own, changes.shift), own & shows
    changes = replace(changes, shift=shift, scale=changes.scale.where(~own, 1))
    shown = replace(shown, shift=moved.where(seen, shown.shift), scale=shown.scale.where(~seen, 1))
    return replace(states, changes=changes, shown=shown)


def rebased(
    device: Device,
    single: Hypotheses,
    pool: Hypotheses,
    belief: Tensor,
    told: Sequence[Told],
    usual: Tensor,
) -> tuple[Hypotheses, Tensor, Tensor]:
    """A new pool, the (hypothesis,) belief over it, and what each hypothesis was in the old one.

    `single` are changes of the usual machine, and `usual` the (setting,) settings of late.
    """
    ancestors, span = resample(belief.log(), CARRIED), setting_ranges(device).diff(dim=0)
    carried = pool[ancestors]
    acting = torch.cat([c.apply(device, usual) / span for c in (carried.changes, carried.shown)], 1)
    base = carried[[int((acting - acting.median(0).values).abs().sum(1).argmin())]]
    stated, ranks = carried, torch.arange(CARRIED)
    for number, each in enumerate(told):
        base = _applied(each, device, base, usual, shows=True)
        shows, errors = ranks[:, None] % UNSEEN > 0, normals(CARRIED, 1, number)
        stated = _applied(each, device, stated, usual, shows, errors)
    carried = Hypotheses.joined([stated, carried])[ranks + CARRIED * (ranks % MISTAKEN == 1)]
    fresh = Hypotheses.joined([single[:1], _on_top(single[1:], base)])
    pool = Hypotheses.joined([fresh, replace(carried, chances=0 * carried.chances)])
    is_carried = torch.arange(len(pool)) >= len(fresh)
    return pool, is_carried.double() / CARRIED, torch.cat([0 * fresh.kinds, ancestors])


def _on_top(single: Hypotheses, base: Hypotheses) -> Hypotheses:
    """A moved plasma can't add to a told surface that no trace has shown yet.

    If it is near that, it confirms it, and otherwise it takes its place.
    """
    after, own = single.after(base), single.changes.shift
    unshown = base.placed * ~base.offsets.any() * (single.kinds == Kind.PLASMA)[:, None]
    confirms = (own - unshown).abs() < unshown.abs() / 2
    changes = replace(after.changes, shift=after.changes.shift - own.where(confirms, unshown))
    return replace(after, changes=changes, placed=after.placed - unshown * ~confirms)
