"""What the slow model has inferred, and where it is guessing, in words."""

from collections.abc import Sequence

import numpy as np

from nextshot.control.optimizers.base import Settings
from nextshot.control.wording import quantity
from nextshot.data_pipeline.device import Device
from nextshot.models.observation import Observation
from nextshot.models.slow.belief import Belief
from nextshot.models.slow.kernel import Sites
from nextshot.models.space import as_points, setting_ranges

NOTABLE_SHARE = 0.03  # of a control's range
NOTABLE_FACTOR = 1.4
FAR = 0.25  # from the nearest past shot, in ranges


def describe_changes(belief: Belief, shot: int, day: str | None) -> list[str]:
    if not belief.observations:
        return []
    posterior, device = belief.posterior, belief.scenario.device
    point = as_points(device, [belief.observations[-1].settings])
    sentences = []
    if belief.scenario.emulator is not None:
        offsets = (posterior.hypotheses.changes.apply(point) - point)[:, 0]
        plasma = (
            point * 0
            if belief.plasma_change is None
            else belief.plasma_change.apply(point)[0] - point
        )
        for column, (name, setting) in enumerate(device.settings.items()):
            mean, spread = float(offsets[:, column].mean()), float(offsets[:, column].std())
            if abs(mean) > max(spread, NOTABLE_SHARE * (setting.range[1] - setting.range[0])):
                cause = (
                    "The traces put this down to a plasma that differs from the reference."
                    if plasma[0, column] / mean > 0.5
                    else "A plasma that has changed the other way would look the same."
                )
                sentences.append(
                    f"{setting.description or name} ({name}) acts as if it were "
                    f"{quantity(float(f'{abs(mean):.2g}'), setting.unit)} "
                    f"{'higher' if mean > 0 else 'lower'} than set, ±{float(f'{spread:.1g}'):g}. "
                    f"{cause}"
                )
        trust = float(posterior.hypotheses.trust.mean())
        if trust < 0.5:
            sentences.append(
                f"Only about {trust:.0%} of the differences that the dynamics model predicts show "
                "in the shots, so the advice leans on the shots themselves."
            )
    before = posterior.background.at(Sites.options(device, point, shot, day))[0]
    factor = float((posterior.residual(point, shot, day)[0] - before).mean().exp())
    if max(factor, 1 / factor) > NOTABLE_FACTOR:
        sentences.append(
            f"Near the last settings, the risk of a {device.event.name} is about {factor:.1f} "
            "times what earlier shots led to expect. Wall condition is one possible cause."
        )
    return sentences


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
    beyond = [
        f"{name} is {quantity(point[i], setting.unit)}, and past shots had "
        f"{quantity(low[i], '1')} to {quantity(high[i], setting.unit)}"
        for i, (name, setting) in enumerate(device.settings.items())
        if max(low[i] - point[i], point[i] - high[i]) > NOTABLE_SHARE * span[i]
    ]
    if beyond:
        return f"Outside the data of this scenario: {'; '.join(beyond)}."
    if np.linalg.norm((points - point) / span, axis=1).min() > FAR:
        return "Outside the data of this scenario: no past shot combined settings like these."
    return None
