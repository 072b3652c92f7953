"""Several independent networks run as one: x (M, B, ...), c_noise (M, 1) -> (M, B, ...)."""

import copy

import torch
from torch import Tensor, nn

from diffprobe.networks.mlp import MLP


class Separate(nn.ModuleList):
    """Any networks, one after the other."""

    def forward(self, x: Tensor, c_noise: Tensor) -> Tensor:
        parts = zip(self, x, c_noise, strict=True)
        return torch.stack([network(rows, level.expand(len(rows))) for network, rows, level in parts])

    def members(self) -> list[nn.Module]:
        return list(self)


class _StackedLinear(nn.Module):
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
    """MLPs whose layers each run as one batched product."""

    def __init__(self, networks: list[nn.Module]) -> None:
        super().__init__()
        self.count = len(networks)
        self.stack = copy.deepcopy(networks[0])
        self.linear = [name for name, layer in self.stack.named_modules() if isinstance(layer, nn.Linear)]
        for name in self.linear:
            layers = [dict(network.named_modules())[name] for network in networks]
            self.stack.set_submodule(name, _StackedLinear(layers))

    def forward(self, x: Tensor, c_noise: Tensor) -> Tensor:
        return self.stack(x, c_noise)

    def members(self) -> list[nn.Module]:
        stacked = dict(self.stack.named_modules())
        # The memo hands deepcopy each member's own layer in place of the stacked one.
        return [
            copy.deepcopy(self.stack, {id(stacked[name]): stacked[name].member(index) for name in self.linear})
            for index in range(self.count)
        ]


def group(networks: list[nn.Module]) -> Separate | Stacked:
    return Stacked(networks) if type(networks[0]) is MLP else Separate(networks)
