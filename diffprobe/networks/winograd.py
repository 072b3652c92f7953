"""3x3 convolution with a quarter of the multiplications, for float32 inference on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# F(4x4, 3x3) of Lavin and Gray (2016): the transforms of a 6-pixel line, a filter line and the result.
_INPUT = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_FILTER = torch.tensor([[6.0, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = torch.tensor([[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_TO_TILES, _FROM_TILES = torch.kron(_INPUT, _INPUT), torch.kron(_OUTPUT, _OUTPUT)
_TILES_AT_ONCE = 256  # so that the transformed tiles stay in the processor's cache


def gains_from_winograd(layer: nn.Module) -> bool:
    """With fewer channels, the transforms cost more than they save."""
    return (
        isinstance(layer, nn.Conv2d)
        and type(layer).forward is nn.Conv2d.forward
        and type(layer)._conv_forward is nn.Conv2d._conv_forward
        and (layer.kernel_size, layer.stride, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
        and (layer.groups, layer.padding_mode) == (1, "zeros")
        and min(layer.in_channels, layer.out_channels) >= 96
    )


class Winograd:
    """Stands in for the `forward` of a frozen convolution."""

    def __init__(self, layer: nn.Conv2d) -> None:
        self.layer = layer
        self.filters: Tensor | None = None  # made on first use, since a sweep may never reach the decoder

    def __call__(self, x: Tensor) -> Tensor:
        weight, bias = self.layer.weight, self.layer.bias
        if x.ndim != 4 or x.shape[2] % 4 or x.shape[3] % 4:
            return F.conv2d(x, weight, bias, padding=1)
        if self.filters is None:
            taps = weight.permute(2, 3, 1, 0).reshape(9, -1)
            self.filters = (torch.kron(_FILTER, _FILTER) @ taps).view(36, weight.shape[1], -1)
        rows, columns, outputs = x.shape[2] // 4, x.shape[3] // 4, len(weight)
        result = x.new_empty(len(x), rows, 4, columns, 4, outputs)
        count = max(1, _TILES_AT_ONCE // (rows * columns))
        for images, into in zip(x.permute(0, 2, 3, 1).split(count), result.split(count), strict=True):
            tiles = F.pad(images, (0, 0, 1, 1, 1, 1)).unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
            products = torch.bmm((_TO_TILES @ tiles.reshape(36, -1)).view(36, -1, x.shape[1]), self.filters)
            if bias is not None:
                products[7] += bias  # every output pixel takes this product with weight one
            pixels = (_FROM_TILES @ products.view(36, -1)).view(4, 4, -1, rows, columns, outputs)
            into.copy_(pixels.permute(2, 3, 0, 4, 1, 5))
        return result.view(len(x), 4 * rows, 4 * columns, outputs).permute(0, 3, 1, 2)
