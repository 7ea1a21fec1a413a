"""The slow model: the prior, as corrected by the archive's shots and the campaign's own.

    log hazard(t | x) = surface(t | x, state of the machine) + f(x, shot, day)

The machine's state is carried as a sample of hypotheses. The residual f is a GP, which is
integrated out for each of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nextshot.data_pipeline.schema import Span
from nextshot.models.forecast import Forecast
from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.changes import Changes, resample
from nextshot.models.slow.echo import Echoes
from nextshot.models.slow.gp.kernel import Inputs, Residual
from nextshot.models.slow.gp.likelihood import fit_censored
from nextshot.models.slow.spells import Spell
from nextshot.models.slow.surface import Surface
from nextshot.models.space import as_points, canonical, without_heating

KEPT = 96  # hypotheses that stand for the posterior


def _nodes(count: int) -> Tensor:
    """Equally likely values of a standard normal."""
    nodes = torch.special.ndtri((torch.arange(count).double() + 0.5) / count)
    return nodes / nodes.square().mean().sqrt()


NODES, FEW_NODES = _nodes(32), _nodes(8)


def _multipliers(variance: Tensor) -> Tensor:
    """(point, node) equally likely values of exp(f − its mean)."""
    return (variance.sqrt()[:, None] * NODES).exp()


def _summed(rates: Tensor, shares: Tensor) -> Tensor:
    """(hypothesis, point, time) from (hypothesis, point, bin) and ([point,] time, bin)."""
    return rates @ shares.T if shares.ndim == 2 else torch.einsum("hpb,ptb->hpt", rates, shares)


class Background:
    """The residual, conditioned on spells whose prior is taken as it stands."""

    def __init__(
        self, residual: Residual, inputs: Inputs, exposure: Tensor, events: Tensor
    ) -> None:
        self.residual, self.inputs = residual, inputs
        self.fit = fit_censored(residual.among(inputs), exposure, events)
        self.weights = self.fit.weights

    def at(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """The (point,) mean, and two (point, spell) factors of the covariance that is lost."""
        cross = self.residual.between(inputs, self.inputs)
        return cross @ self.weights, cross @ self.fit.inverse, cross


@dataclass(frozen=True)
class Paths:
    """Histories of the machine through the recent spells, up to the coming shot.

    Attributes:
        now, kinds: (path,) its state at the coming shot, and that state's `Kind`.
        exposure, events: (path, spell) the onsets that it expects, and (spell,) those that came.
        log_weights: (path,) all that weighs it, but for the GP's evidence.
        log_beliefs: (path,) what further turns a readiness for change into a belief.
    """

    now: Changes
    kinds: Tensor
    inputs: Inputs
    exposure: Tensor
    events: Tensor
    log_weights: Tensor
    log_beliefs: Tensor


class Posterior:
    """What is held of the coming shot.

    Attributes:
        changes, kinds: (hypothesis,) equally likely states of the machine, as choices take them.
        believed: (hypothesis,) indices into those, in the proportions that forecasts take.
        window: When the heating is on.
    """

    def __init__(
        self,
        surface: Surface,
        background: Background,
        paths: Paths,
        window: Span | None,
        echoes: Echoes | None,
    ) -> None:
        self.surface, self.background, self.window = surface, background, window
        self.device, self.prior, self.inputs = surface.device, surface.prior, paths.inputs
        self._echoes = echoes
        mean, left, self._cross = background.at(self.inputs)
        covariance = background.residual.among(self.inputs) - left @ self._cross.T
        exposure = paths.exposure * mean.exp()
        # A rough fit is enough to weigh the paths; those that are kept get a close one.
        rough = fit_censored(covariance, exposure, paths.events, tolerance=0.5)
        kept = resample(rough.evidence + paths.log_weights, KEPT)
        self.changes, self.kinds = paths.now[kept], paths.kinds[kept]
        self.believed = resample(paths.log_beliefs[kept], KEPT)
        fit = fit_censored(covariance, exposure[kept], paths.events)
        self.converged = fit.converged and background.fit.converged
        self._weights, self._inverse = fit.weights, fit.inverse.mean(0)

    def residual(
        self, points: Tensor, shot: int, day: str | None, joint: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The (hypothesis, point) mean of f, and its variance or, if `joint`, its covariance."""
        kernel = self.background.residual
        inputs = Inputs.options(self.device, points, shot, day)
        mean, left, right = self.background.at(inputs)
        cross = kernel.between(inputs, self.inputs) - left @ self._cross.T
        left, right = torch.cat([left, cross @ self._inverse], 1), torch.cat([right, cross], 1)
        if joint:
            spread = kernel.between(inputs, inputs) - left @ right.T
        else:
            spread = (kernel.variance - (left * right).sum(1)).clamp(min=0)
        return mean + self._weights @ cross.T, spread

    def recent_factor(self, points: Tensor, shot: int, day: str | None) -> float:
        """By which the recent shots have multiplied the hazard at these settings."""
        before = self.background.at(Inputs.options(self.device, points, shot, day))[0]
        return float((self.residual(points, shot, day)[0] - before).mean().exp())

    def rates(self, points: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """(hypothesis, point, bin) the expected onsets without f, for steady (point, setting)."""
        return self.surface.log_rates(self.changes[rows][:, None], points).clamp_(max=20).exp_()

    def shares(self, times: Tensor, windows: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(time, bin) how much of each bin has passed with the heating on, and with it off.

        With each point's own (point, 2) heating `windows`, they are (point, time, bin).
        """
        passed = self.prior.shares(times)
        window = self.window if windows is None else (windows[:, :1], windows[:, 1:])
        if window is None:
            return passed, torch.zeros_like(passed)
        heated = self.prior.shares(times.clamp(*window)) - self.prior.shares(window[0])
        return heated, passed - heated

    def heated_onsets(
        self, points: Tensor, times: Tensor, windows: Tensor | None, rows: slice = slice(None)
    ) -> Tensor:
        """(hypothesis, point, time) expected inside the window, without f."""
        return _summed(self.rates(points, rows), self.shares(times, windows)[0].float())

    def unheated_onsets(
        self,
        points: Tensor,
        times: Tensor,
        shot: int,
        day: str | None,
        windows: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """(hypothesis, point, time) expected outside the window, and the (point,) variance of f."""
        shares = self.shares(times, windows)[1]
        if not shares.any():
            return torch.zeros(KEPT, len(points), len(times)), torch.zeros(len(points))
        cold, rows = without_heating(self.device, points), torch.arange(len(points))
        if not cold.requires_grad:
            cold, rows = cold.unique(dim=0, return_inverse=True)
        mean, variance = self.residual(cold, shot, day)
        rates = self.rates(cold).double() * mean.exp()[..., None]
        return _summed(rates[:, rows], shares), variance[rows]

    def stable_chances(
        self,
        points: Tensor,
        horizon: float,
        shot: int,
        day: str | None,
        windows: Tensor | None = None,
    ) -> Tensor:
        """(hypothesis, point, node) equally likely chances of reaching the horizon."""
        time = torch.tensor([horizon], dtype=torch.float64)
        mean, variance = self.residual(points, shot, day)
        heated = self.heated_onsets(points, time, windows) * mean.exp()[..., None]
        unheated, own = self.unheated_onsets(points, time, shot, day, windows)
        onsets = heated * _multipliers(variance) + unheated * _multipliers(own)
        return torch.exp(-onsets[self.believed])

    def echoed(self, chances: Tensor, points: Tensor, times: Tensor, shot: int) -> Tensor:
        return self._echoes.mixed(chances, points, times, shot) if self._echoes else chances

    def forecast(
        self, spells: Sequence[Spell], factors: Tensor, horizon: float, shot: int, day: str | None
    ) -> Forecast:
        """For one shot, whose hazard has these further (spell, bin) factors."""
        prior, edges = self.prior, self.prior.edges
        points = canonical(self.device, as_points(self.device, [s.settings for s in spells]))
        mean, variance = self.residual(points, shot, day)
        rates = (self.rates(points).double() * mean.exp()[..., None])[self.believed] * factors
        steps = (8 if self._echoes else 2) * BINS
        marks = [horizon, *(spell.begin for spell in spells[1:])]
        times = np.union1d(np.linspace(edges[0], edges[-1], steps + 1), marks)
        clock = torch.from_numpy(times)
        lived = [prior.shares(clock.clamp(s.begin, s.end)) - prior.shares(s.begin) for s in spells]
        onsets = torch.einsum("hsb,stb->hts", rates, torch.stack(lived))
        curve = torch.exp(-onsets @ _multipliers(variance)).mean((0, 2))

        # A shot's own luck is part of its true chance, and no doubt about it.
        luck = self.background.residual.scales["shot"]
        doubt = (variance - luck**2).clamp(min=0)
        final = onsets[:, np.searchsorted(times, horizon)] @ _multipliers(doubt)
        chances = torch.exp(-final[..., None] * (luck * FEW_NODES).exp()).mean(-1)
        ends = chances.quantile(torch.tensor([0.1, 0.9], dtype=torch.float64))
        steady = points[-1:]
        low, high = self.echoed(ends[None], steady, clock[clock == horizon], shot)[0].tolist()
        curve = self.echoed(curve[None], steady, clock, shot)[0]
        return Forecast(tuple(times.tolist()), tuple(curve.tolist()), horizon, (low, high))
