"""Muon (Jordan et al., 2024). torch's own takes no convolution kernels, and needs a second optimiser for the rest."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from diffprobe.networks.groups import StackedLinear
from diffprobe.runtime.devices import has_fast_bf16

MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 5
_QUINTIC = (3.4445, -4.7750, 2.0315)
_RMS_OF_ADAM = 0.2  # updates are scaled to it, so that one learning rate serves both (Liu et al., 2025)
_WITH_MATRIX = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)

Matrices = dict[Tensor, torch.Size]  # a weight -> its shape as (count, rows, columns)


def hidden_matrices(network: nn.Module, channels: int) -> Matrices:
    """The weights of the linear and convolutional layers, except those that read or write the data's `channels`."""
    found: Matrices = {}
    for layer in network.modules():
        if isinstance(layer, StackedLinear) and channels not in layer.weight.shape[1:]:
            found[layer.weight] = layer.weight.shape
        elif isinstance(layer, _WITH_MATRIX) and channels not in layer.weight.shape[:2]:
            found[layer.weight] = layer.weight.flatten(1)[None].shape
    return found


def orthogonalised(matrices: Tensor) -> Tensor:
    """(N, rows, columns), with every singular value moved near 1 by a Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    if has_fast_bf16(x.device):
        x = x.bfloat16()
    a, b, c = _QUINTIC
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


class Muon(torch.optim.Adam):
    """Orthogonalised Nesterov momentum for some `matrices`, and AdamW for the other weights."""

    def __init__(self, weights: Iterable[Tensor], matrices: Matrices, **settings: Any) -> None:
        super().__init__(weights, **settings)
        self.matrices = matrices

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        alike = defaultdict(list)
        for weight, shape in self.matrices.items():
            if weight.grad is not None:
                alike[weight.shape, shape].append(weight)
        for (_, shape), weights in alike.items():
            self._update(weights, shape)
        super().step()
        return loss

    @torch.no_grad()
    def _update(self, weights: list[Tensor], shape: torch.Size) -> None:
        """Weights of one shape share each operation. Their gradients are used up, so Adam passes them over."""
        (settings,) = self.param_groups
        directions = torch.stack(self._nesterov(weights))
        updates = orthogonalised(directions.reshape(-1, *shape[1:])).reshape(directions.shape).contiguous()
        if settings["weight_decay"]:
            torch._foreach_mul_(weights, 1 - settings["lr"] * settings["weight_decay"])
        rate = settings["lr"] * _RMS_OF_ADAM * math.sqrt(max(shape[1:]))
        torch._foreach_add_(weights, updates.unbind(), alpha=-rate)
        for weight in weights:
            weight.grad = None

    def _nesterov(self, weights: list[Tensor]) -> list[Tensor]:
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        momenta = [self._momentum(weight) for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        return list(torch._foreach_lerp(gradients, momenta, MOMENTUM))

    def _momentum(self, weight: Tensor) -> Tensor:
        state = self.state[weight]
        if not state:  # Adam reads a step in every state that it restores
            state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        return state["momentum"]
