"""Rollouts from actuators alone: what `Dynamics` computes, arranged for speed.

The prior needs thousands of these. With nothing measured and no gradient to keep, the flags of
what was seen and the variance drop out, and every constant folds into a weight. Shots lie along
the last axis, so that a layer's inputs are rows of one buffer and nothing has to be joined.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from nextshot.models.fast.network import STEP_GAIN, Dense, Dynamics

NORM_EPSILON = 1e-5  # that of torch's layer_norm


class BlindDynamics:
    """An ensemble's weights, each as (member, outputs, inputs).

    The GRU's state is kept at half its size, because σ(2x) − ½ is half of tanh(x), and cheaper.
    """

    def __init__(self, network: Dynamics) -> None:
        self.network = network
        states, width = network.gain.shape[-1], network.encoder.weight.shape[-1]

        def recurrent(layer: Dense) -> tuple[Tensor, Tensor, Tensor]:
            return layer.bias, layer.weight[:, :width], 2 * layer.weight[:, width:]

        encoder, heads = network.encoder, network.heads
        self.from_state = _joined(encoder.weight[:, :states], encoder.bias)
        self.from_drive = _joined(network.enclose @ encoder.weight[:, 2 * states :])
        self.gates = _joined(*recurrent(network.gates))
        self.decoder = _joined(*recurrent(network.decoder))
        bias, from_encoded, from_hidden = recurrent(network.candidate)
        self.candidate = 2 * _joined(from_hidden, bias, from_encoded)
        self.change = STEP_GAIN * _joined(heads.weight[..., :states])
        self.change_bias = STEP_GAIN * _joined(heads.bias[..., :states])

    def __call__(self, drive: Tensor) -> Iterator[Tensor]:
        """For each time of (shot, time, drive), the (member, shot, state) state.

        Every step overwrites the same tensor, so copy what is to be kept.
        """
        network, shots = self.network, len(drive)
        members, width, recurrent = network.members, self.from_drive.shape[1], network.recurrent
        # A row of ones in each buffer meets the biases.
        state_and_one = drive.new_ones(members, self.from_state.shape[-1], shots)
        stack = drive.new_ones(members, 2 * recurrent + 1 + width, shots)
        reset_hidden, _, encoded, hidden = stack.split([recurrent, 1, width, recurrent], 1)
        with_hidden, with_reset_hidden = stack[:, recurrent:], stack[:, :-recurrent]
        state, from_drive = state_and_one[:, :-1], self.from_drive.flatten(0, 1)

        first, *later = drive.unbind(1)
        state.copy_(network.guess((first @ network.enclose).expand(members, -1, -1)).mT)
        hidden.zero_()
        yield state.mT
        for now in later:
            raw = (from_drive @ now.T).view(members, width, shots)
            raw = functional.silu(raw.baddbmm_(self.from_state, state_and_one), inplace=True)
            raw -= raw.mean(1, keepdim=True)
            variance = raw.square().mean(1, keepdim=True)
            torch.mul(raw, variance.add_(NORM_EPSILON).rsqrt_(), out=encoded)
            reset, update = self.gates.bmm(with_hidden).sigmoid_().chunk(2, 1)
            torch.mul(reset, hidden, out=reset_hidden)
            hidden.lerp_(self.candidate.bmm(with_reset_hidden).sigmoid_().sub_(0.5), update)
            decoded = functional.silu(self.decoder.bmm(with_hidden), inplace=True)
            deepened = network.deepen(decoded.mT).mT
            state += torch.baddbmm(self.change_bias, self.change, deepened)
            yield state.mT


def _joined(*weights: Tensor) -> Tensor:
    """(member, outputs, all inputs), from parts that are (member, inputs, outputs)."""
    return torch.cat(weights, 1).mT.contiguous()
