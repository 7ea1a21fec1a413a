"""All that the slow model expects of the coming shot, as functions of its settings.

log hazard(t | x) = baseline(t) + contrast(t | x, particle, state of the machine) + f(x, shot, day)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.forecast import Forecast
from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.belief import CLEAR, Today
from nextshot.models.slow.echo import Echoes
from nextshot.models.slow.gp.kernel import Inputs
from nextshot.models.slow.predictive.endings import Shares
from nextshot.models.slow.predictive.quantity import Quantity
from nextshot.models.slow.scenario import Scenario
from nextshot.models.slow.spells import Spell, heated_span
from nextshot.models.slow.tracking.hypotheses import Kind
from nextshot.models.space import GOLDEN, as_points, canonical, to_values, without_heating

DRAWS = 8  # of the GP, for each hypothesis
LUCK = ((-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6))  # Gauss-Hermite nodes and weights


@dataclass(frozen=True)
class Predictive:
    """Points are (point, setting), in the order of `device`. Gradients flow through them.

    Attributes:
        device: The campaign's. Its last settings may be the heating's timing, which the scenario's
            device lacks: the slow model takes a shot as heated for a while, and unheated otherwise.
        past: Every earlier shot, in order.
        quantity: Fits the model of a quantity, by name.
        hypotheses: Those of `today` that are asked; fewer make a quick screen.
    """

    device: Device
    scenario: Scenario
    today: Today
    past: Sequence[Observation]
    quantity: Callable[[str], Quantity]
    shot: int
    day: str | None
    hypotheses: tuple[int | None, ...] = (None,)

    def survival(self, points: Tensor, times: Tensor, seed: int | None = None) -> Tensor:
        """(sample, point, time) equally likely values of the true chance of lasting so long.

        Each point's are right. With a `seed`, so is their dependence from point to point.
        """
        own, _ = self.split(points)
        heated, unheated = self.lived(points, times)
        spells = [(canonical(self.scenario.device, own), heated)]
        if unheated.any():
            spells.append((without_heating(self.scenario.device, own), unheated))
        return self._survival(spells, times, seed)

    def chances(self, points: Tensor) -> Tensor:
        """(sample, point) the `survival` to the horizon."""
        return self.survival(points, points.new_tensor([self.scenario.horizon]))[..., 0]

    def forecast(self, spells: Sequence[Spell], factors: Tensor) -> Forecast:
        """For one shot, whose hazard has these further (spell, bin) factors."""
        scenario, prior = self.scenario, self.scenario.prior
        points = canonical(
            scenario.device, as_points(scenario.device, [s.settings for s in spells])
        )
        grid = np.linspace(
            scenario.start, scenario.end, (8 if scenario.fitted.echo else 2) * BINS + 1
        )
        times = torch.from_numpy(
            np.union1d(grid, [scenario.horizon, *(s.begin for s in spells[1:])])
        )
        lived = [prior.shares(times.clamp(s.begin, s.end)) - prior.shares(s.begin) for s in spells]
        parts = [
            (point[None], part * f) for point, part, f in zip(points, lived, factors, strict=True)
        ]
        # The steady or the last heated spell stands for the shot.
        parts.sort(key=lambda part: -float(part[1].sum()))
        samples = self._survival(parts, times, None)[:, 0]
        final = samples[:, times == scenario.horizon][:, 0]
        low, high = final.quantile(final.new_tensor([0.1, 0.9])).tolist()
        shares = self.shares(parts[0][0]).mean(0)[0] * (1 - final.mean())
        endings = dict(zip(self._shares.endings, shares.tolist(), strict=True))
        return Forecast(
            tuple(times.tolist()),
            tuple(samples.mean(0).tolist()),
            scenario.horizon,
            (low, high),
            endings,
        )

    def shares(self, points: Tensor) -> Tensor:
        """(sample, point, ending) of the chance of a spoiled shot, in the order of `endings`."""
        return self._shares(self.today.believed.apply(self.scenario.device, self.split(points)[0]))

    @property
    def endings(self) -> Sequence[str]:
        return self._shares.endings

    @property
    def cause(self) -> str | None:
        """The likeliest kind of change, if the shots clearly show that there has been one."""
        changed = (kinds := self.today.states.kinds)[kinds != Kind.USUAL]
        return (
            Kind(int(changed.mode().values)).name.lower()
            if len(changed) > CLEAR * len(kinds)
            else None
        )

    def offsets(self, point: Tensor) -> Tensor:
        """(hypothesis, setting) how much higher than set a (setting,) point acts, in its units."""
        device, changes = self.scenario.device, self.today.states.changes
        return to_values(device, changes.apply(device, point)) - to_values(device, point)

    def plasma_offsets(self, point: Tensor) -> Tensor:
        """(hypothesis, setting) the part of `offsets` that is a moved plasma's, seen or told."""
        device, shift = self.scenario.device, self.today.states.of_plasma
        return to_values(device, point + shift) - to_values(device, point)

    def harm(self, point: Tensor) -> float:
        """The factor by which a change has raised the hazard at a (setting,) point."""
        return float(self.today.states.changes.harm(point).median().exp())

    def landing(self, point: Tensor) -> tuple[float, float]:
        """In rho: how much further out than aimed the beam lands, and than usual its surface lies.

        A shift that nothing explains is put down to the beam.
        """
        device, states, traces = self.scenario.device, self.today.states, self.scenario.trace_model
        assert device.heating is not None
        aim = list(device.settings).index(device.heating.center)
        of_plasma = self.plasma_offsets(point)[:, aim]
        # The place that matters may have moved more or less than the surface that traces show.
        shown = states.offsets @ traces.shifts[aim] if traces else of_plasma
        return float((self.offsets(point)[:, aim] - of_plasma).median()), -float(shown.median())

    @property
    def surface_radii(self) -> Tensor | None:
        """(bin,) of the event's surface on the usual machine, in rho, if that is known."""
        return self.scenario.modes[0].radii if self.scenario.modes else None

    def log_onsets(self, acting: Tensor) -> Tensor:
        """(point, bin) the mean log of the expected onsets, for settings as they really act."""
        device, today = self.scenario.device, self.today
        acting = canonical(device, acting)
        residual = today.posterior.residual(self._inputs.at(device, acting))[0]
        return today.particles.log_rates(acting).logsumexp(2).mean(0) + residual.mean(0)[:, None]

    @property
    def carry_over(self) -> float:
        """The factor on the hazard for what came just before: an ending, or a night."""
        usual = self.scenario.mean.centre[None]
        preceded, alone = (self.residual(usual, preceded=flag)[0] for flag in (True, False))
        return float((preceded - alone).mean().exp())

    def knows(self, name: str) -> bool:
        return name in self.device.settings or self.quantity(name).known

    def value(self, name: str, points: Tensor) -> tuple[Tensor, Tensor]:
        """The (point,) mean and standard deviation of a setting, or else of a quantity."""
        if name in self.device.settings:
            values = to_values(self.device, points)[:, list(self.device.settings).index(name)]
            return values, torch.zeros_like(values)
        return self.quantity(name).forecast(*self.split(points), self.day)

    def residual(
        self, points: Tensor, joint: bool = False, preceded: bool = True
    ) -> tuple[Tensor, Tensor]:
        """As `Posterior.residual`; if not `preceded`, as if no shot before had any effect."""
        device = self.scenario.device
        inputs = self._inputs.at(device, self.today.believed.apply(device, points))
        inputs = replace(inputs, precedents=inputs.precedents * preceded)
        return self.today.posterior.residual(inputs, joint)

    def split(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The scenario's own settings, and the (point, 2) heating windows in s."""
        scenario, heating, names = self.scenario, self.device.heating, list(self.device.settings)
        usual = scenario.heating_window or (scenario.start, scenario.end)
        windows = points.new_tensor(usual).expand(len(points), 2)
        for end, name in enumerate((heating.on, heating.off) if heating else ()):
            if name is not None and points.shape[1] == len(names):
                windows = windows.select_scatter(points[:, names.index(name)], 1, end)
        return points[:, : len(scenario.device.settings)], windows

    def lived(self, points: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """([point,] time, bin) how much of each bin has passed with the heating on, and off."""
        scenario, shares = self.scenario, self.scenario.prior.shares
        on, off = heated_span(scenario.edges, scenario.heating_window) or (-np.inf, np.inf)
        if self.device.heating and self.device.heating.timing:
            on, off = self.split(points)[1].split(1, 1)
        heated = shares(times.clamp(on, off)) - shares(on)
        return heated, shares(times) - heated

    def _survival(
        self, spells: Sequence[tuple[Tensor, Tensor]], times: Tensor, seed: int | None
    ) -> Tensor:
        """S = exp(−∫ hazard), for each spell's points and how much of each bin it has `lived`."""
        rows, onsets = slice(*self.hypotheses), torch.zeros(())
        particles, changes = self.today.particles[rows], self.today.states.changes[rows, None]
        noise = self._noise(spells[0][0], len(particles), seed)
        for points, lived in spells:
            own: slice | Tensor = slice(None)
            if not points.requires_grad:  # unheated spells are mostly alike
                points, own = points.unique(dim=0, return_inverse=True)
            mean, variance = self.residual(points)
            rates = particles.log_rates(points, changes).exp().sum(2)[:, own].double()
            pattern = "hpb,tb->hpt" if lived.ndim == 2 else "hpb,ptb->hpt"
            factors = (mean[rows, own] + variance[own].sqrt() * noise).exp()
            onsets = onsets + torch.einsum(pattern, rates, lived) * factors[..., None]
        # A shot's own luck is part of its true chance, and no doubt about it.
        luck, onsets = self.scenario.fitted.shot, onsets.flatten(0, 1)
        lasted = [weight * (-onsets * np.exp(luck * node)).exp() for node, weight in LUCK]
        survival = torch.stack(lasted).sum(0)
        if (echo := self.scenario.fitted.echo) is None:
            return survival
        echoes = Echoes(self.scenario.device, echo, self.past, self.scenario.start)
        return echoes.mixed(survival, spells[0][0], times, self.shot)

    def _noise(self, points: Tensor, hypotheses: int, seed: int | None) -> Tensor:
        """(draw, hypothesis, point) standard normals: even quantiles, or else correlated draws."""
        if seed is None:
            stagger = (0.5 + GOLDEN * torch.arange(hypotheses, dtype=torch.float64)) % 1
            return torch.special.ndtri((torch.arange(DRAWS)[:, None] + stagger) / DRAWS)[..., None]
        covariance = self.residual(points, joint=True)[1] + 1e-5 * torch.eye(len(points))
        factor = torch.linalg.cholesky(covariance) / covariance.diagonal().sqrt()[:, None]
        generator = torch.Generator().manual_seed(seed)
        half = torch.randn(
            DRAWS // 2, hypotheses, len(points), generator=generator, dtype=torch.float64
        )
        return torch.cat([half, -half]) @ factor.T

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs.coming(self.scenario.device, self.past, self.shot, self.day)

    @cached_property
    def _shares(self) -> Shares:
        return Shares(self.scenario, self.today.particles, self.past)
