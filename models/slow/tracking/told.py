"""What people know of the machine's state, and how changes add up.

Once a change is clear, or a control's offset is told, the pool is replaced by one that holds what
is believed so far, and fresh changes on top of that.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from nextshot.models.observation import Told
from nextshot.models.slow.changes import Changes, resample
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.tracking.hypotheses import Hypotheses
from nextshot.models.space import normals, setting_ranges

CHANCES = {"change": 0.9, "unchanged": 0.0}  # of a change; work may leave a machine as it was
ERROR = (0.005, 0.015)  # the least and the most that a stated offset is off, in the control's range
CARRIED = 128  # hypotheses that stand for the belief so far
UNSEEN, MISTAKEN = 4, 16  # one told offset in so many shows in no trace, or is simply wrong


def _applied(
    told: Told, scenario: Scenario, states: Hypotheses, shows: Tensor | bool, errors: Tensor
) -> Hypotheses:
    """With its control set, and all else as it was.

    Args:
        shows: (hypothesis, 1) whether traces show an offset.
        errors: (hypothesis, 2) standard normals: of what was told, and of how far the place that
            matters follows a surface.
    """
    device, changes, shown = scenario.device, states.changes, states.shown
    own = torch.tensor([name == told.setting for name in device.settings])
    span = setting_ranges(device).diff(dim=0)[0]
    error = (abs(told.offset) / 4 * own).clamp(ERROR[0] * span, ERROR[1] * span) * errors[:, :1]
    moved = (told.offset + error) * own
    if told.about != "q2":
        stated = replace(Changes.none(device, len(states)), bias=moved)
        changes = _with(changes, replace(stated, shift=states.of_plasma), own)
        return replace(states, changes=changes, shown=_with(shown, stated, own & shows))
    # Traces are now expected to show the surface there, so that they don't move it again.
    traces, offsets, aim = scenario.trace_model, states.offsets, int(own.byte().argmax())
    if traces is not None:
        unshown = moved[:, [aim]] - offsets @ traces.shifts[aim, :, None]
        offsets = offsets + traces.likeliest_offsets(unshown, aim)
    stretch = scenario.fitted.assumptions.plasma_error * errors[:, 1:]
    placed = moved + stretch * (moved - states.of_plasma) * own
    # A shift of unknown cause stays, unless this explains it.
    unknown = changes.shift - shown.shift - states.of_plasma
    explained = ((unknown - moved).abs() < unknown.abs()) & (changes.scale == 1)
    shift = shown.shift + unknown * ~explained + placed
    changes = replace(changes, shift=shift.where(own, changes.shift))
    return replace(states, changes=changes, offsets=offsets, placed=placed)


def _with(changes: Changes, stated: Changes, where: Tensor) -> Changes:
    """As `stated` in some ([hypothesis,] setting) places."""
    names = "shift", "scale", "bias"
    return replace(changes, **{n: vars(stated)[n].where(where, vars(changes)[n]) for n in names})


def rebased(
    scenario: Scenario,
    single: Hypotheses,
    pool: Hypotheses,
    belief: Tensor,
    told: Sequence[Told],
    usual: Tensor,
) -> tuple[Hypotheses, Tensor, Tensor]:
    """A new pool, the (hypothesis,) belief over it, and what each hypothesis was in the old one.

    `single` are changes of the usual machine, and `usual` the (setting,) settings of late.
    """
    device = scenario.device
    ancestors, span = resample(belief.log(), CARRIED), setting_ranges(device).diff(dim=0)
    carried = pool[ancestors]
    acting = torch.cat([c.apply(device, usual) / span for c in (carried.changes, carried.shown)], 1)
    base = carried[[int((acting - acting.median(0).values).abs().sum(1).argmin())]]
    stated, ranks = carried, torch.arange(CARRIED)
    for number, each in enumerate(told):
        base = _applied(each, scenario, base, True, span.new_zeros(1, 2))
        shows, errors = ranks[:, None] % UNSEEN > 0, normals(CARRIED, 2, number)
        stated = _applied(each, scenario, stated, shows, errors)
    carried = Hypotheses.joined([stated, carried])[ranks + CARRIED * (ranks % MISTAKEN == 1)]
    fresh = Hypotheses.joined([single[:1], single[1:].after(base)])
    pool = Hypotheses.joined([fresh, replace(carried, chances=0 * carried.chances)])
    is_carried = torch.arange(len(pool)) >= len(fresh)
    return pool, is_carried.double() / CARRIED, torch.cat([0 * fresh.kinds, ancestors])
