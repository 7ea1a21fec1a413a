"""How the best controls move with the plasma."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from nextshot.data_pipeline.device import Device
from nextshot.models.prior.emulator import Emulator
from nextshot.models.prior.rollouts import Rollouts, mix
from nextshot.models.slow.changes import movable
from nextshot.models.slow.mechanism import surface_radii
from nextshot.models.space import from_unit, setting_ranges, sobol, to_points

PROBES = 48  # settings, the safest of eight times as many, at which sensitivities are measured
STATE_STEP, SETTING_STEP = 0.4, 0.02  # for finite differences: in spreads, and in ranges


def equivalent_shifts(rollouts: Rollouts, emulator: Emulator) -> Tensor:
    """(setting, state) the shift of the controls that mimics a unit offset of each state."""
    probes = _probes(rollouts)
    shifts = _surface_shifts(rollouts, emulator, probes)
    return _mimicking_shifts(rollouts, emulator, probes) if shifts is None else shifts


def as_aim(device: Device, moves: Tensor) -> Tensor:
    """(setting, state) a surface that moves out is met as if the heating had landed further in."""
    aim = device.heating and device.heating.center
    return -moves.new_tensor([name == aim for name in device.settings]).outer(moves)


def _probes(rollouts: Rollouts) -> Tensor:
    """(probe, setting) spread over the controls, in the reference's context."""
    device, usual = rollouts.model.device, rollouts.reference.info.settings
    probes = from_unit(setting_ranges(device), sobol(8 * PROBES, len(device.settings), 0))
    for column, name in enumerate(device.settings):
        if name in device.context and name in usual:
            probes[:, column] = to_points(device, torch.full_like(probes[0], usual[name]))[column]
    return probes


def _surface_shifts(rollouts: Rollouts, emulator: Emulator, probes: Tensor) -> Tensor | None:
    """From how each state moves the mode's surface; None if the heating isn't aimed at one.

    That holds on any archive, while a hazard knows it only if operators varied their aim.
    """
    device, features = rollouts.model.device, rollouts.model.features
    surface = device.event.surface
    if not (device.heating and surface and surface.effect and surface.profile in features.states):
        return None
    usual = emulator.mean_state(probes).mean(0).numpy() + rollouts.offset
    states = usual + STATE_STEP * np.kron([[1], [-1]], np.eye(len(usual)))
    profiles = features.states[surface.profile].decode(
        states[:, features.channels[surface.profile]]
    )
    out, back = torch.from_numpy(surface_radii(device, surface, profiles)).chunk(2)
    moves = (out - back) / (2 * STATE_STEP)
    return as_aim(device, moves) if moves.isfinite().all() else None


def _mimicking_shifts(rollouts: Rollouts, emulator: Emulator, probes: Tensor) -> Tensor:
    """Regress the log hazard's slopes in each state on its slopes in the controls."""
    device = rollouts.model.device
    span, shiftable = setting_ranges(device).diff(dim=0)[0], movable(device)[0]
    probes = probes[emulator(probes).logsumexp(-1).argsort()[: 2 * PROBES : 2]]
    states, drive = (part[..., 2::5, :] for part in rollouts.in_bins(probes.numpy()))

    def with_offset(step: np.ndarray) -> Tensor:
        moved = replace(rollouts, offset=rollouts.offset + step.astype(np.float32))
        return torch.from_numpy(mix(moved.log_onsets(states, drive))).logsumexp(-1).double()

    steps = STATE_STEP * np.eye(len(rollouts.offset))
    by_state = torch.stack([with_offset(s) - with_offset(-s) for s in steps], 1) / (2 * STATE_STEP)
    moves = (SETTING_STEP * span * shiftable).diag()
    ahead, behind = (emulator(probes[:, None] + s * moves).logsumexp(-1) for s in (1, -1))
    by_control = (ahead - behind).double() / (2 * SETTING_STEP)
    by_control, by_state = by_control - by_control.mean(0), by_state - by_state.mean(0)
    ridge = 0.5 * PROBES * torch.eye(len(span))  # a control that hardly matters mimics nothing
    fitted = torch.linalg.solve(by_control.T @ by_control + ridge, by_control.T @ by_state)
    return span[:, None] * fitted
