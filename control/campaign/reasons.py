"""Why a proposal is what it is. Each figure is the model's answer for a shot that differs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nextshot.control.log.entries import Landing, LoggedRequest, RecordedShot
from nextshot.control.log.recording import same_settings
from nextshot.control.log.staleness import setup_changes
from nextshot.control.log.state import State
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER, Request, Settings
from nextshot.control.wording import SHOWN_OFFSET, beside, chance_text, label, rounded, surface_name
from nextshot.data_pipeline.device.endings import DISRUPTION
from nextshot.models.slow.predictive.model import Predictive
from nextshot.models.space import as_points

MOVED = 0.015  # of a setting's range; delivery scatters by less
SLIGHT = 0.015  # of a chance; it shows as two points
MUCH_DOUBT = 0.22  # the standard deviation of a chance
MOST_MOVES = 4
NO_RESULT = "no shot of this campaign has a result yet, so the archive decides"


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


def _sentences(*texts: str) -> list[str]:
    return [f"{text[0].upper()}{text[1:]}." for text in texts if text]


@dataclass(frozen=True)
class Reasons:
    """For the planned `settings`, whose forecast is `chance`."""

    predictive: Predictive
    state: State
    settings: Settings
    chance: float
    landing: Landing | None

    def of_choice(self, request: Request, forgone: float) -> list[str]:
        """A sentence on what changes, and one on the heating.

        `forgone` is the chance that the optimizer gave up in order to learn.
        """
        device = self.predictive.device
        last = next((r for r in reversed(self.state.shots) if r.teaches(device)), None)
        change = self._change(last, request, forgone) if last else NO_RESULT
        if forgone >= SLIGHT:
            change += f"; it gives up {100 * forgone:.0f} points in order to learn"
        elif self._finds_out(request):
            change += "; much is unknown, so it also serves to find out"
        heating = "; ".join([*self._beam(), *self._power(request)])
        return _sentences(change, heating, self._after_disruption(last) if last else "")

    def of_order(self, question: LoggedRequest) -> list[str]:
        """For settings that a person chose."""
        if not (queued := self.state.queue.get(question.queued or 0)):
            return _sentences(*self._beam())
        why = f" ({queued.why})" if queued.why else ""
        return _sentences(f"this is a queued {queued.role} shot{why}", *self._beam())

    def _finds_out(self, request: Request) -> bool:
        """Whether doubt counted in its favour, and there is a lot."""
        curious = request.shots_left > 1 and request.exploration >= 0.5 and not request.goal
        if not curious or self.state.setup.optimizer != DEFAULT_OPTIMIZER:
            return False
        point = as_points(self.predictive.device, [self.settings])
        return bool(self.predictive.chances(point).std() > MUCH_DOUBT)

    def _change(self, last: RecordedShot, request: Request, forgone: float) -> str:
        """What moves since the last shot, after what news, and to what end."""
        device, was, repeat = self.predictive.device, self._differing(last), self._repeat(last)
        role = f"{last.role} " * (last.role != "optimized")
        news = "; ".join([last.result(device), *self._news(last)])
        text = f"after {role}shot {last.shot} ({news})"
        if asked := [self._move(name, was[name]) for name in was if name not in repeat]:
            text += f", and as you ask for {', '.join(asked)}"
        goal = request.goal and request.goal.name
        weightiest = sorted(repeat, key=lambda name: (name != goal, self._with({name: was[name]})))
        moves = ", ".join(self._move(name, was[name]) for name in weightiest[:MOST_MOVES])
        if any(self._apart(n, v, np.clip(v, *request.bounds[n])) for n, v in repeat.items()):
            return f"{text}, a repeat is not allowed, hence {moves}"
        again = self._with(repeat)
        text += f", a repeat would have {chance_text(again)}"
        as_forecast = not asked and same_settings(device, last.planned or {}, last.settings)
        if as_forecast and last.p_stable is not None:
            text += f" (it had {chance_text(last.p_stable)})"
        if not repeat:
            return f"{text}, and the controls barely change"
        return f"{text}{self._purpose(request, again, forgone)} {moves}"

    def _repeat(self, last: RecordedShot) -> dict[str, float]:
        controls = self.predictive.device.controls
        return {name: was for name, was in self._differing(last).items() if name in controls}

    def _differing(self, last: RecordedShot) -> dict[str, float]:
        """That shot's settings, where these differ both from them and from its plan."""
        now, heating, planned = self.settings, self.predictive.device.heating, last.planned or {}
        unaimed = heating and not last.settings[heating.power] * now[heating.power]
        return {
            name: was
            for name, was in last.settings.items()
            if name in now
            and not (heating and unaimed and name in (heating.center, heating.width))
            and all(self._apart(name, now[name], v) for v in (was, planned.get(name, was)))
        }

    def _apart(self, name: str, one: float, other: float) -> bool:
        return bool(abs(one - other) > MOVED * np.ptp(self.predictive.device.settings[name].range))

    def _move(self, name: str, was: float) -> str:
        device, now = self.predictive.device, self.settings[name]
        what = (f"lower {label(device, name)}", f"higher {label(device, name)}")
        if heating := device.heating:
            what = {
                heating.center: ("an aim further in", "an aim further out"),
                heating.width: ("a narrower beam", "a wider beam"),
                heating.power: ("less power", "more power"),
            }.get(name, what)
        start, end = rounded(device, name, was, unit=False), rounded(device, name, now)
        return f"{what[int(now > was)]} ({start} → {end})"

    def _purpose(self, request: Request, again: float, forgone: float) -> str:
        """The words that lead from a repeat, whose chance is `again`, to the moves."""
        if self.chance - again >= 0.01:  # so they show as different
            return f", against {chance_text(self.chance)} with"
        if (optimizer := self.state.setup.optimizer) != DEFAULT_OPTIMIZER:
            return f", but the optimizer '{optimizer}' chose"
        if request.goal or (again - self.chance >= SLIGHT and self.state.setup.required):
            return ", but the goal calls for" if request.goal else ", but the requirements call for"
        if forgone >= SLIGHT or again - self.chance >= SLIGHT:
            return ", but this tries"
        return ", and it is about as safe to try"

    def _after_disruption(self, last: RecordedShot) -> str:
        began = last.began(self.predictive.device)
        if DISRUPTION not in began or DISRUPTION not in self.predictive.endings:
            return ""
        text = f"the chance of another disruption is {chance_text(self._disrupts({}))}"
        if repeat := self._repeat(last):
            return f"{text}, against {chance_text(self._disrupts(repeat))} in a repeat"
        return f"{text}; nothing is done differently, unless you require a lower one"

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
            missed = f"its beam seems to have landed {beside(shift, 'the expected place')}"
            return [missed] * (abs(shift) >= SHOWN_OFFSET)
        return [f"changed since: {', '.join(changed)}"] * bool(changed)

    def _beam(self) -> list[str]:
        device, landing, told = self.predictive.device, self.landing, self.state.told.values()
        if landing is None or device.heating is None:
            return []
        surface, aim = surface_name(device), device.heating.center
        text = f"the beam should land at ρ {landing.center:.2f}"
        if abs(landing.offset) >= SHOWN_OFFSET:
            stated = [t.offset for t in told if (t.about, t.setting) == ("offset", aim)]
            source = f"though {stated[-1]:+.2f} was told" if stated else "as the shots suggest"
            if stated and abs(landing.offset - stated[-1]) < SHOWN_OFFSET:
                source = "as was told"
            text += f" ({beside(landing.offset, 'its aim')}, {source})"
        if surface in landing.surfaces:
            miss = round(landing.center, 2) - round(landing.surfaces[surface], 2)
            radius = landing.surfaces[surface]
            as_told = any(t.radius and abs(t.radius - radius) < 2 * SHOWN_OFFSET for t in told)
            text += f", {beside(miss, surface)}" + " as told" * as_told
            if round(abs(miss), 2) > SHOWN_OFFSET:
                there = self._with({aim: self.settings[aim] - miss})
                text += f" (landing on {surface} would give {self._against(there)})"
        elif self.predictive.scenario.modes:
            text += f", but nothing shows where {surface} is, so tell it if you know"
        return [text]

    def _power(self, request: Request) -> list[str]:
        device = self.predictive.device
        if device.heating is None:
            return []
        name = device.heating.power
        power, most = self.settings[name], request.bounds[name][1]
        half, full = (self._against(self._with({name: value})) for value in (power / 2, most))
        less = f"half the power would give {half}" if power else "it has no heating"
        if power >= 0.95 * most:
            return [f"{less}, and no more is allowed"]
        return [f"{less}, and {rounded(device, name, most)} would give {full}"]

    def _against(self, chance: float) -> str:
        """Another shot's chance, beside this one's."""
        return "only " * (0.005 <= chance <= self.chance - SLIGHT) + chance_text(chance)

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
