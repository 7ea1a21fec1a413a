"""Why a proposal is what it is. Each figure is the model's answer for a shot that differs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nextshot.control.export.plasma import SHOWN_OFFSET
from nextshot.control.log.entries import Landing, RecordedShot
from nextshot.control.log.staleness import setup_changes
from nextshot.control.log.state import State
from nextshot.control.optimizers.base import Request, Settings
from nextshot.control.wording import beside, chance_text, label, rounded, surface_name
from nextshot.data_pipeline.device.endings import DISRUPTION
from nextshot.models.slow.predictive.model import Predictive
from nextshot.models.space import as_points

MOVED = 0.015  # of a setting's range; delivery scatters by less
SLIGHT, NOTABLE_LOSS = 0.005, 0.02  # of a chance
MOST_MOVES = 3


def find_landing(
    predictive: Predictive, settings: Settings, surfaces: Mapping[str, float]
) -> Landing | None:
    """None for a shot without a beam. `surfaces` are as on the usual machine."""
    device, heating = predictive.scenario.device, predictive.device.heating
    if heating is None or settings[heating.power] <= 0:
        return None
    offset, moved = predictive.landing(as_points(device, [settings])[0])
    shown, surface = dict(surfaces), surface_name(device)
    if surface in shown:
        shown[surface] += moved
    elif (radii := predictive.surface_radii) is not None:
        shown[surface] = float(radii.mean()) + moved
    return Landing(center=settings[heating.center] + offset, offset=offset, surfaces=shown)


@dataclass(frozen=True)
class Reasons:
    """For the planned `settings`, whose forecast is `chance`."""

    predictive: Predictive
    state: State
    settings: Settings
    chance: float
    landing: Landing | None

    def of_choice(self, request: Request, forgone: float) -> list[str]:
        """`forgone` is the chance that the optimizer gave up in order to learn."""
        learning = f"It is partly there to learn, and gives up {100 * forgone:.0f} points for that."
        sentences = [*self._change(request, forgone), *self.of_beam(), *self._power(request)]
        return sentences + [learning] * (forgone > NOTABLE_LOSS)

    def of_beam(self) -> list[str]:
        device, landing, told = self.predictive.device, self.landing, self.state.told.values()
        if landing is None or device.heating is None:
            return []
        surface, aim = surface_name(device), device.heating.center
        text = f"The beam should land at ρ {landing.center:.2f}"
        if abs(landing.offset) >= SHOWN_OFFSET:
            stated = [t.offset for t in told if (t.about, t.setting) == ("offset", aim)]
            is_told = stated and abs(landing.offset - stated[-1]) < abs(landing.offset) / 2
            source = "as was told" if is_told else "as the shots suggest"
            text += f" ({beside(landing.offset, 'its aim')}, {source})"
        if surface in landing.surfaces:
            miss = round(landing.center, 2) - round(landing.surfaces[surface], 2)
            text += f", {beside(miss, surface)}" + " as told" * any(t.about == "q2" for t in told)
            if abs(miss) > SHOWN_OFFSET:
                there = chance_text(self._with({aim: self.settings[aim] - miss}))
                text += f"; right on {surface}, the chance would be {there}"
        return [f"{text}."]

    def _change(self, request: Request, forgone: float) -> list[str]:
        """What moves since the last shot, after what news, and to what end."""
        device, now = self.predictive.device, self.settings
        last = next((r for r in reversed(self.state.shots) if r.teaches(device)), None)
        if last is None:
            return []
        slack = {name: MOVED * np.ptp(setting.range) for name, setting in device.settings.items()}
        was = {n: v for n, v in last.settings.items() if n in now and abs(v - now[n]) > slack[n]}
        repeat = {name: was[name] for name in device.controls if name in was}
        said = [f"Shot {last.shot}: {last.result(device)}.", *self._news(last)]
        said += [f"The {label(device, name)} is new." for name in was if name not in repeat]
        moves = ", ".join(
            f"{label(device, name)} {rounded(device, name, was[name], unit=False)} → "
            f"{rounded(device, name, now[name])}"
            for name in sorted(repeat, key=lambda n: self._with({n: was[n]}))[:MOST_MOVES]
        )
        again = self._with(repeat)
        if not repeat:
            said.append("No other settings look better, so they barely change.")
        elif any(abs(np.clip(v, *request.bounds[n]) - v) > slack[n] for n, v in repeat.items()):
            said.append(f"A repeat is not allowed now, hence {moves}.")
        else:
            aim = ", in order to learn" if forgone > SLIGHT else ", which is about as safe"
            aim = ", for the goal and requirements" if request.goal or request.caps else aim
            aim *= self.chance - again < SLIGHT
            said.append(f"A repeat would now have {chance_text(again)}, hence {moves}{aim}.")
        if DISRUPTION in last.began(device) and DISRUPTION in self.predictive.endings:
            own, repeated = (chance_text(self._disrupts(each)) for each in ({}, repeat))
            other = f", against {repeated} in a repeat" if repeat else ", unless you require less"
            said.append(f"The chance of another disruption is {own}{other}.")
        return said

    def _news(self, last: RecordedShot) -> list[str]:
        """What else has come to be known since that shot was planned."""
        if last.proposal is None:
            return []
        proposal = self.state.proposals[last.proposal]
        then = self.state.as_of(proposal.basis)
        changes = setup_changes(self.predictive.device, then.setup, self.state.setup)
        changed = [text.partition(":")[0] for text in changes]
        if then.told != self.state.told:
            changed.append("what was told of the machine")
        elif self.landing and proposal.landing and not changed:
            shift = self.landing.offset - proposal.landing.offset
            missed = f"Its beam seems to have landed {beside(shift, 'the expected place')}."
            return [missed] * (abs(shift) >= SHOWN_OFFSET)
        return [f"Changed since: {', '.join(changed)}."] * bool(changed)

    def _power(self, request: Request) -> list[str]:
        device = self.predictive.device
        if device.heating is None or not self.settings[name := device.heating.power]:
            return []
        power, most = self.settings[name], request.bounds[name][1]
        half, full = (chance_text(self._with({name: value})) for value in (power / 2, most))
        more = (
            f"{rounded(device, name, most)} {full}" if power < 0.95 * most else "no more is allowed"
        )
        return [f"Half the power would give {half}, and {more}."]

    def _with(self, other: Settings) -> float:
        """The chance of staying stable with these settings instead, and the same real beams."""
        points = as_points(self.predictive.device, [self.settings, {**self.settings, **other}])
        own, others = self.predictive.chances(points).mean(0).clamp(1e-9, 1 - 1e-9).log().tolist()
        return float(self.chance ** (others / own))

    def _disrupts(self, other: Settings) -> float:
        shares = self.predictive.shares(
            as_points(self.predictive.device, [{**self.settings, **other}])
        )
        share = shares[..., self.predictive.endings.index(DISRUPTION)].mean()
        return float(share) * (1 - self._with(other))
