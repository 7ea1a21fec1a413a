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
from nextshot.models.slow.changes import movable, resample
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
    span, shiftable = setting_ranges(device).diff(dim=0)[0], movable(device)[0]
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
    # No heating stays no heating, so an offset of the power is a scaling.
    shift, scale = (
        moved * shiftable,
        (1 + moved / usual.clamp(min=0.1 * span) * ~shiftable).clamp(min=0),
    )
    changes = replace(
        changes,
        shift=(shift + states.placed).where(own, changes.shift),
        scale=scale.where(own, changes.scale),
    )
    seen = own & shows
    shown = replace(
        shown, shift=shift.where(seen, shown.shift), scale=scale.where(seen, shown.scale)
    )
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
    acting = carried.changes.apply(usual) / span
    base = carried[[int((acting - acting.median(0).values).abs().sum(1).argmin())]]
    # Traces of a moved plasma may only confirm what was told, and must not add to it.
    plasma, ranks = single[single.kinds == Kind.PLASMA].after(base), torch.arange(CARRIED)
    stated = carried
    for number, each in enumerate(told):
        base = _applied(each, device, base, usual, shows=True)
        plasma = _applied(each, device, plasma, usual, shows=False)
        shows, errors = ranks[:, None] % UNSEEN > 0, normals(CARRIED, 1, number)
        stated = _applied(each, device, stated, usual, shows, errors)
    carried = Hypotheses.joined([stated, carried])[ranks + CARRIED * (ranks % MISTAKEN == 1)]
    others = single[(single.kinds != Kind.PLASMA) & (single.kinds != Kind.USUAL)].after(base)
    fresh = Hypotheses.joined([single[:1], others, plasma])
    pool = Hypotheses.joined([fresh, replace(carried, chances=0 * carried.chances)])
    is_carried = torch.arange(len(pool)) >= len(fresh)
    return pool, is_carried.double() / CARRIED, torch.cat([0 * fresh.kinds, ancestors])
