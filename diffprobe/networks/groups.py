"""Several independent networks run as one: x (M, B, ...), c_noise (M, 1) -> (M, B, ...)."""

import copy

import torch
from torch import Tensor, nn

from diffprobe.networks.mlp import MLP


class Separate(nn.ModuleList):
    """Any networks, one after the other."""

    def forward(self, x: Tensor, c_noise: Tensor, *condition: Tensor) -> Tensor:
        outputs = []
        for network, samples, level in zip(self, x, c_noise, strict=True):
            outputs.append(network(samples, level.expand(len(samples)), *condition))
        return torch.stack(outputs)

    def members(self) -> list[nn.Module]:
        return list(self)


class StackedLinear(nn.Module):
    """One linear layer of each member. Its weight is (M, in, out)."""

    def __init__(self, layers: list[nn.Linear]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.stack([layer.weight.detach().T for layer in layers]))
        biases = [layer.bias.detach()[None] for layer in layers if layer.bias is not None]
        self.bias = nn.Parameter(torch.stack(biases)) if biases else None

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight if self.bias is None else torch.baddbmm(self.bias, x, self.weight)

    def member(self, index: int) -> nn.Linear:
        layer = nn.Linear(self.weight.shape[1], self.weight.shape[2], self.bias is not None, device="meta")
        layer.weight = nn.Parameter(self.weight[index].detach().T.contiguous())
        if self.bias is not None:
            layer.bias = nn.Parameter(self.bias[index, 0].detach().clone())
        return layer


class Stacked(nn.Module):
    """MLPs whose layers each run as one batched product, which is several times as fast as `Separate`."""

    def __init__(self, networks: list[nn.Module]) -> None:
        super().__init__()
        self.count = len(networks)
        self.stack = copy.deepcopy(networks[0])
        for name, layer in networks[0].named_modules():
            if isinstance(layer, nn.Linear):
                layers = [dict(network.named_modules())[name] for network in networks]
                self.stack.set_submodule(name, StackedLinear(layers))

    def forward(self, x: Tensor, c_noise: Tensor) -> Tensor:
        return self.stack(x, c_noise)

    def members(self) -> list[nn.Module]:
        return [self._member(index) for index in range(self.count)]

    def _member(self, index: int) -> nn.Module:
        layers = [layer for layer in self.stack.modules() if isinstance(layer, StackedLinear)]
        # The memo hands deepcopy the member's own layer in place of each stacked one.
        return copy.deepcopy(self.stack, {id(layer): layer.member(index) for layer in layers})


def group(networks: list[nn.Module]) -> Separate | Stacked:
    first = networks[0]
    if type(first) is MLP and not first.condition_classes:
        return Stacked(networks)
    return Separate(networks)
