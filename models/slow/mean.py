"""The GP's mean: the dynamics model and the mechanism, in proportions that shots decide.

    contrast = weight × model + (1 − weight) × mechanism + curvature

What is uncertain in it is carried as particles, each a vector of standard normals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.prior.emulator import Prior
from nextshot.models.slow.changes import Changes, movable
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.mechanism import PARAMETERS, Mode, heavy_tailed
from nextshot.models.space import canonical, from_unit, heating_columns, setting_ranges, sobol

SAMPLED = 64  # settings like the archive's, over which levels and slopes are measured
FEWEST_TRAINED = 10  # shots; fewer don't mark out a region that the model knows
SEEN_FROM = 0.035  # of a setting's range
ENOUGH_SEEN = 10.0  # shots so near to a value, by which a model half knows it


class Mean:
    """All that is fixed, for one scenario.

    Args:
        trained: (shot, setting) the settings that the dynamics model learned from; None for a
            prior that wasn't learned from an archive, and is taken as it stands.
        fired: (shot, setting) those of the scenario's own shots.

    Attributes:
        centre, harmless: (setting,) the usual settings, and the same with no power.
        highest: (setting,) of each context, the highest that shots have had.
        slope_spreads, confounding: (setting,) of the real and of the only apparent linear effects.
    """

    def __init__(
        self,
        device: Device,
        prior: Prior,
        trust: float,
        modes: Sequence[Mode],
        trained: Tensor | None,
        fired: Tensor,
        assumed: Assumptions,
    ) -> None:
        self.device, self.prior, self.trust, self.assumed = device, prior, trust, assumed
        self.modes = [replace(m, effect=1 - (1 - m.effect) ** assumed.mechanism) for m in modes]
        self.given = prior.emulator is not None and trained is None
        ranges, size = setting_ranges(device), len(device.settings)
        self.span, self.trained = ranges.diff(dim=0)[0], fired if trained is None else trained
        usual = self.trained[:: max(1, len(self.trained) // SAMPLED)]
        spread = from_unit(ranges, sobol(SAMPLED, size, 0))[: max(0, SAMPLED - 4 * len(usual))]
        controls = movable(device)[1]
        self.highest = torch.full_like(self.span, torch.inf)
        if len(self.trained) and not self.given:
            self.highest = self.highest.where(controls, self.trained.amax(0))
        self.sample = canonical(device, torch.cat([usual, spread.minimum(self.highest)]))
        self.centre = self.sample.mean(0)

        power, aims = torch.zeros(2, size, dtype=torch.bool)
        if device.heating is not None:
            column, aims = heating_columns(device)
            power = torch.arange(size) == column
        self.harmless = self.centre * ~power
        self.heating, curved = power | aims, controls & ~aims
        self.curvatures = curved * torch.where(power, assumed.power_curvature, assumed.curvature)
        self.slope_spreads = torch.where(
            self.heating, assumed.power_slope_spread, assumed.slope_spread
        )
        if modes and assumed.mechanism:
            self.slope_spreads[aims] = assumed.beam_slope_spread
        self.confounding = curved * torch.where(
            power, assumed.power_confounding, assumed.confounding
        )
        self.box = torch.stack([ranges[0] - self.span, ranges[1] + self.span])
        if trained is not None and len(trained) >= FEWEST_TRAINED:
            self.box = torch.stack([trained.amin(0), trained.amax(0)])
        self.model_slopes = self.slopes(prior.contrast(self.sample)) * (trained is not None)

    @property
    def dimensions(self) -> int:
        return 2 + 2 * len(self.span) + (PARAMETERS + 1) * len(self.modes)

    def offsets(self, points: Tensor) -> Tensor:
        """(..., setting) from the usual settings, in ranges."""
        return (points - self.centre) / self.span

    def slopes(self, log_ratios: Tensor) -> Tensor:
        """(..., setting) the linear part of (..., point, bin) log ratios at the `sample`."""
        offsets = self.offsets(self.sample)
        moments = offsets.T @ offsets + 0.002 * len(offsets) * torch.eye(len(self.span))
        return log_ratios.double().mean(-1) @ torch.linalg.solve(moments, offsets.T).T

    def particles(self, normals: Tensor) -> "Particles":
        """From (particle, dimension) standard normals."""
        assumed, size = self.assumed, len(self.span)
        trust, share, shift, rise = normals[:, : 2 + 2 * size].split([1, 1, size, size], 1)
        of_modes = normals[:, 2 + 2 * size :].unflatten(1, (len(self.modes), PARAMETERS + 1))
        trust = (self.trust + assumed.trust_spread * trust).clamp(min=0)
        weight = trust = trust * (self.prior.emulator is not None)
        unexpected = self.model_slopes
        if self.modes and self.prior.emulator is not None:
            weight = trust * torch.special.ndtr(share) * self._seen(of_modes[:, 0])
            benefit = self.modes[0].log_ratios(self.device, of_modes[:, 0, 1:], self.sample)
            unexpected = unexpected - self.slopes(benefit) * self.heating
        # The model learned the archive's slopes. Only a share of what is unexpected is real.
        apparent = self.confounding**2 / (self.confounding**2 + self.slope_spreads**2 + 1e-9)
        shift = heavy_tailed(shift) * self.span * movable(self.device)[0]
        particles = Particles(
            self,
            weight=weight,
            level=torch.zeros_like(trust),
            slopes=trust * self.model_slopes * ~self.heating,
            tilt=-apparent * unexpected * torch.where(self.heating, weight, trust),
            shift=assumed.standing_shift * shift,
            curvature=self.curvatures * (0.75 + rise).clamp(min=0) * (not self.given),
            limit=assumed.limit_slope * (1.5 * rise).exp(),  # some limits are very sharp
            of_modes=of_modes,
        )
        if self.given:
            return particles
        # All agree with the model on the archive's rate of onsets, which the GP then corrects.
        own = particles.contrasts(self.sample).logsumexp(-2).logsumexp((1, 2))[:, None]
        return replace(particles, level=self.prior.contrast(self.sample).logsumexp((0, 1)) - own)

    def familiarity(self, points: Tensor, columns: slice | list[int] = slice(None)) -> Tensor:
        """(point, column) from 0 to 1, how well the model's own shots cover each such value."""
        apart = (points[:, None] - self.trained[:, columns]) / (SEEN_FROM * self.span[columns])
        near = (-apart.square() / 2).exp()
        if self.device.heating is not None:  # a shot with no power shows nothing of its aim
            power, aims = heating_columns(self.device)
            near = near * ((self.trained[:, power, None] > 0) | ~aims[columns])
        count = near.sum(1)
        return count / (count + ENOUGH_SEEN)

    def _seen(self, of_mode: Tensor) -> Tensor:
        """(particle, 1) a model can't know of a place at which none of its shots were aimed."""
        assert self.device.heating is not None
        aim = list(self.device.settings).index(self.device.heating.center)
        places = self.modes[0].places(self.device, of_mode[:, 1:]).mean(1, keepdim=True)
        return self.familiarity(places, [aim])


@dataclass(frozen=True)
class Particles:
    """Equally likely mean functions. Every array's first axis is the particle.

    Attributes:
        weight, level: (particle, 1) of the model's contrast, and what is added to the whole.
        slopes: (particle, setting) the model's, in settings that the mechanism says nothing of.
        tilt: (particle, setting) takes the confounding out, for shots that operators didn't choose.
        shift: (particle, setting) the model is right for settings that are so much higher.
        curvature, limit: (particle, setting) of a control, and a context's slope beyond `highest`.
        of_modes: (particle, mode, 1 + parameter) normals: each mode's level, and its mechanism's.
    """

    mean: Mean
    weight: Tensor
    level: Tensor
    slopes: Tensor
    tilt: Tensor
    shift: Tensor
    curvature: Tensor
    limit: Tensor
    of_modes: Tensor

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, rows: Any) -> "Particles":
        return replace(self, **{n: a[rows] for n, a in vars(self).items() if n != "mean"})

    @property
    def displacements(self) -> Tensor:
        """(particle,) the normal that puts the event's place off its surface; zero with none."""
        return self.of_modes[:, :1, 2].sum(1)

    def contrasts(
        self, points: Tensor, observational: Tensor | bool = True, departures: Tensor | float = 0.0
    ) -> Tensor:
        """(particle, point, mode, bin) log hazard ratios for ([particle,] point, setting).

        There is one mode at least. `departures` are (point, bin), from the ensemble to a member.
        """
        mean, device = self.mean, self.mean.device
        offsets, chosen = mean.offsets(points), ~torch.as_tensor(observational)[..., None]
        linear = (self.slopes[:, None] + self.tilt[:, None] * chosen) * offsets
        bowl = self.curvature[:, None] * ((points - mean.harmless) / mean.span).square()
        beyond = self.limit[:, None] * ((points - mean.highest) / mean.span).clamp(min=0)
        shared = ((linear + bowl + beyond).sum(-1) + self.level).float()[..., None]
        first = shared.expand(-1, -1, len(mean.prior.typical))
        if mean.prior.emulator is not None:
            # Beyond its shots a network is guessing, so only its slopes carry on.
            known = canonical(device, (points + self.shift[:, None]).clamp(*mean.box))
            linear = mean.offsets(known) @ (mean.model_slopes * ~mean.heating)
            contrast = mean.prior.contrast(known) + (departures - linear[..., None]).float()
            first = contrast * self.weight.float()[..., None] + shared
        if not mean.modes:
            return first[:, :, None]
        levels, benefits = self.of_modes[..., 0, None, None].float(), []
        for number, mode in enumerate(mean.modes):
            benefits.append(mode.log_ratios(device, self.of_modes[:, number, 1:], points))
        first = first + benefits[0] * (1 - self.weight.float()).clamp(min=0)[..., None]
        others = [shared + benefits[n] + 1.5 * levels[:, n] - 1 for n in range(1, len(benefits))]
        return torch.stack([first, *(other.expand_as(first) for other in others)], 2)

    def log_rates(
        self,
        points: Tensor,
        changes: Changes | None = None,
        observational: Tensor | bool = False,
        departures: Tensor | float = 0.0,
    ) -> Tensor:
        """(particle, point, mode, bin) the log of the expected onsets, without the GP's residual.

        `changes` are (particle, point), and broadcast.
        """
        baseline = self.mean.prior.baseline.float()
        if changes is not None:
            baseline = baseline + changes.harm(points).float()[..., None]
            points = canonical(self.mean.device, changes.apply(self.mean.device, points))
        return (self.contrasts(points, observational, departures) + baseline).clamp(max=12)
