"""3x3 convolution with a quarter of the multiplications, for float32 inference on a CPU. For speed."""

from functools import cached_property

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
_TO_TILES = torch.kron(_INPUT, _INPUT)
_FROM_TILES = torch.kron(_OUTPUT, _OUTPUT)
_TILES_AT_ONCE = 256  # so that the transformed tiles stay in the processor's cache


def gains_from_winograd(layer: nn.Conv2d) -> bool:
    """With AVX-512, oneDNN's direct convolution is the faster. With few channels, the transforms cost too much."""
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        return False
    is_plain = type(layer).forward is nn.Conv2d.forward and layer.groups == 1 and layer.padding_mode == "zeros"
    keeps_size = layer.stride == (1, 1) and layer.padding == (1, 1) and layer.dilation == (1, 1)
    return is_plain and keeps_size and layer.kernel_size == (3, 3) and min(layer.in_channels, layer.out_channels) >= 96


class Winograd(nn.Module):
    """Stands in for a frozen convolution."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer = layer

    @cached_property
    def filters(self) -> Tensor:
        """(36, inputs, outputs). They are made on first use, since a sweep may never reach the decoder."""
        weight = self.layer.weight
        taps = weight.permute(2, 3, 1, 0).reshape(9, -1)
        return (torch.kron(_FILTER, _FILTER) @ taps).view(36, weight.shape[1], -1)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 4 or x.shape[2] % 4 or x.shape[3] % 4:
            return self.layer(x)
        batch, _, height, width = x.shape
        result = x.new_empty(batch, height // 4, 4, width // 4, 4, self.layer.out_channels)
        images_at_once = max(1, _TILES_AT_ONCE * 16 // (height * width))
        for images, into in zip(x.split(images_at_once), result.split(images_at_once), strict=True):
            into.copy_(self._convolve_tiles(images.permute(0, 2, 3, 1)))
        return result.view(batch, height, width, -1).permute(0, 3, 1, 2)

    def _convolve_tiles(self, images: Tensor) -> Tensor:
        """(B, H, W, inputs) -> (B, H / 4, 4, W / 4, 4, outputs)."""
        batch, height, width, inputs = images.shape
        tiles = F.pad(images, (0, 0, 1, 1, 1, 1)).unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
        transformed = (_TO_TILES @ tiles.reshape(36, -1)).view(36, -1, inputs)
        products = torch.bmm(transformed, self.filters)
        if self.layer.bias is not None:
            products[7] += self.layer.bias  # every output pixel takes this product with weight one
        pixels = (_FROM_TILES @ products.view(36, -1)).view(4, 4, batch, height // 4, width // 4, -1)
        return pixels.permute(2, 3, 0, 4, 1, 5)
