"""What the slow model has inferred, and where it is guessing, in words."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nextshot.control.optimizers.base import Settings
from nextshot.control.wording import amount, label, quantity
from nextshot.data_pipeline.device import Device
from nextshot.models.observation import Observation
from nextshot.models.slow.changes import Changes
from nextshot.models.slow.predictive.forecaster import Forecaster
from nextshot.models.slow.tracking.hypotheses import Kind, never_varied
from nextshot.models.space import as_points, setting_ranges, to_values

NOTABLE_SHARE = 0.03  # of a control's range
NOTABLE_FACTOR = 1.4
FAR = 0.25  # from the nearest past shot, in ranges
LIKELY = 0.5
CAUSES = {
    Kind.DELIVERED: "The shots fit a control that is delivered otherwise than logged.",
    Kind.PLASMA: "The traces put this down to a plasma that differs from the reference.",
}


def describe_changes(forecaster: Forecaster, shot: int, day: str | None) -> list[str]:
    belief = forecaster.belief
    scenario, posterior = belief.scenario, belief.posterior(day)
    device, past = scenario.device, scenario.history + belief.observations
    if not past:
        return []
    point = as_points(device, [past[-1].settings])
    changes, kinds = posterior.changes[posterior.believed], posterior.kinds[posterior.believed]
    sentences = _harm(device, changes)
    if ((kinds != Kind.USUAL) & (kinds != Kind.CLIFF)).double().mean() > LIKELY:
        traced = any(seen.traces for seen in belief.observations) or not belief.observations
        fixed = never_varied(device, belief.archived.spells.points)
        sentences = _shifts(device, changes, kinds, point, traced, fixed) + sentences
        sentences = sentences or ["The machine has probably changed, but it isn't yet clear how."]
        if belief.hints and not belief.observations:
            return sentences
        if not belief.observations:
            return ["The archive's last day showed a change, which is taken to last.", *sentences]
    if not belief.observations:
        return []
    trust = float(posterior.surface.trust * changes.gain.mean())
    if scenario.emulator is not None and trust < 0.5:
        sentences.append(
            f"Only about {trust:.0%} of the differences that the dynamics model predicts show "
            "in the shots, so the advice leans on the shots themselves."
        )
    factor = posterior.recent_factor(point, shot, day)
    if max(factor, 1 / factor) > NOTABLE_FACTOR:
        sentences.append(
            f"Near the last settings, the risk of a {device.event.name} is about {factor:.1f} "
            "times what earlier shots led to expect. Wall condition is one possible cause."
        )
    return sentences


def _shifts(
    device: Device, changes: Changes, kinds: Tensor, point: Tensor, traced: bool, fixed: Tensor
) -> list[str]:
    cause = "A plasma that has changed the other way would look the same."
    if traced:
        cause = CAUSES.get(Kind(int(kinds.mode().values)), "The traces don't show why.")
    offsets, sentences = to_values(device, changes.apply(point)) - to_values(device, point), []
    for column, (name, setting) in enumerate(device.settings.items()):
        low, middle, high = np.quantile(offsets[:, column].numpy(), [0.16, 0.5, 0.84])
        spread = (high - low) / 2
        effect = float(changes.scale[:, column].median())
        if fixed[column] and max(effect, 1 / effect) > NOTABLE_FACTOR:
            sentences.append(
                f"{label(device, name)} has {'more' if effect > 1 else 'less'} effect than the "
                "model expects. The archive never varied it in this scenario."
            )
        elif abs(middle) > max(spread, NOTABLE_SHARE * (setting.range[1] - setting.range[0])):
            sentences.append(
                f"{label(device, name)} acts as if it were "
                f"{quantity(float(f'{abs(middle):.2g}'), setting.unit)} "
                f"{'higher' if middle > 0 else 'lower'} than set, ±{float(f'{spread:.1g}'):g}. "
                f"{cause}"
            )
    return sentences


def _harm(device: Device, changes: Changes) -> list[str]:
    knots = to_values(device, changes.knot)
    return [
        f"{label(device, name)} seems to be harmful {side} about "
        f"{quantity(float(knots[harmed, column].median()), device.settings[name].unit, 2)}."
        for column, name in enumerate(device.settings)
        for sign, side in ((1, "above"), (-1, "below"))
        if (harmed := sign * changes.slope[:, column] > 0).double().mean() > LIKELY
    ]


def outside_data(device: Device, past: Sequence[Observation], settings: Settings) -> str | None:
    if not past:
        return "No shot of this scenario is on record, so the forecast rests on the prior alone."
    points = as_points(device, [o.settings for o in past]).numpy()
    point = as_points(device, [settings]).numpy()[0]
    span = setting_ranges(device).diff(dim=0).numpy()[0]
    known = np.ones(points.shape, bool)
    if heating := device.heating:
        # A shot without power has only stand-ins for its aim and width.
        aim = np.isin(list(device.settings), (heating.center, heating.width))
        heated = np.array([o.settings[heating.power] > 0 for o in past])
        if heated.any():
            known = heated[:, None] | ~aim
    low = points.min(0, where=known, initial=np.inf)
    high = points.max(0, where=known, initial=-np.inf)
    least, most = (to_values(device, torch.from_numpy(end)).tolist() for end in (low, high))
    beyond = [
        f"{label(device, name)} is {amount(device, name, settings[name])}, and past shots had "
        f"{quantity(least[i], '1')} to {quantity(most[i], setting.unit)}"
        for i, (name, setting) in enumerate(device.settings.items())
        if max(low[i] - point[i], point[i] - high[i]) > NOTABLE_SHARE * span[i]
    ]
    if beyond:
        return f"Outside the data of this scenario: {'; '.join(beyond)}."
    if np.linalg.norm((points - point) / span, axis=1).min() > FAR:
        return "Outside the data of this scenario: no past shot combined settings like these."
    return None
