"""The blocks that all three UNets share. Attribute names follow the EDM checkpoint layout."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.workarounds.dropout import Dropout
from diffprobe.workarounds.group_norm import GroupNorm
from diffprobe.workarounds.torch_internals import without_tf32

NEAR_ZERO = 1e-5


class Conv(nn.Conv2d):
    """A convolution with Xavier weights of a given gain."""

    def __init__(
        self, inputs: int, outputs: int, size: int, gain: float = 1.0, stride: int = 1, extra_padding: int = 0
    ) -> None:
        self.gain = gain
        super().__init__(inputs, outputs, size, stride=stride, padding=size // 2 + extra_padding)

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight, self.gain)
        assert self.bias is not None
        nn.init.zeros_(self.bias)


class Dense(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)


class ExactConv(Conv):
    """A convolution that stays in float32: bf16 rounds a pixel by about as much as sigma 0.002 moves it."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False), without_tf32(x.device):
            return super().forward(x.float())


def group_norm(channels: int) -> nn.GroupNorm:
    """At most 32 groups, each of at least four channels."""
    groups = max(min(32, channels // 4), 1)
    while channels % groups:
        groups -= 1
    return GroupNorm(groups, channels, eps=1e-6)


class Resample(nn.Module):
    """Halves or doubles the resolution through a separable filter."""

    kernel: Tensor

    def __init__(self, direction: Literal["up", "down"], taps: Sequence[int], padded: bool = True) -> None:
        super().__init__()
        self.up = direction == "up"
        self.box = len(taps) == 2
        self.padding = (len(taps) - 1) // 2 if padded else 0
        line = torch.tensor(taps) / sum(taps)
        self.register_buffer("kernel", line.outer(line) * (4 if self.up else 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.box:
            return F.interpolate(x, scale_factor=2.0) if self.up else F.avg_pool2d(x, 2)
        kernel = self.kernel.expand(x.shape[1], 1, -1, -1)
        convolve = F.conv_transpose2d if self.up else F.conv2d
        return convolve(x, kernel, stride=2, padding=self.padding, groups=x.shape[1])


class Block(nn.Module):
    """A residual block with optional resampling and one-headed attention: (B, in, H, W) -> (B, out, ., .)."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        embedding: int,
        dropout: float,
        scale: float,
        attention: bool = False,
        resample: Resample | None = None,
    ) -> None:
        super().__init__()
        self.scale = scale
        self.attention = attention
        self.resample = resample or nn.Identity()
        self.norm0 = group_norm(inputs)
        self.conv0 = Conv(inputs, outputs, 3)
        self.affine = Dense(embedding, outputs)
        self.norm1 = group_norm(outputs)
        self.conv1 = Conv(outputs, outputs, 3, NEAR_ZERO)
        self.dropout = Dropout(dropout)
        self.skip = Conv(inputs, outputs, 1) if inputs != outputs or resample else nn.Identity()
        if attention:
            self.norm2 = group_norm(outputs)
            self.qkv = Conv(outputs, 3 * outputs, 1, math.sqrt(0.2))
            self.proj = Conv(outputs, outputs, 1, NEAR_ZERO)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        h = self.conv0(self.resample(F.silu(self.norm0(x))))
        h = h.add_(self.affine(embedding)[..., None, None])
        h = self.conv1(self.dropout(F.silu(self.norm1(h))))
        x = h.add_(self.skip(self.resample(x))).mul_(self.scale)
        if self.attention:
            x = self._attend(x).add_(x).mul_(self.scale)
        return x

    def _attend(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        tokens = self.qkv(self.norm2(x)).permute(0, 2, 3, 1).reshape(batch, 1, height * width, channels, 3)
        query, key, value = tokens.movedim(-1, 0).contiguous()
        mixed = F.scaled_dot_product_attention(query, key, value)
        return self.proj(mixed.reshape(batch, height, width, channels).permute(0, 3, 1, 2))


class PlainResample(nn.Module):
    """The classic DDPM's change of resolution: a strided convolution, or repetition and a convolution."""

    def __init__(self, channels: int, direction: Literal["up", "down"]) -> None:
        super().__init__()
        self.resample = Resample("up", (1, 1)) if direction == "up" else nn.Identity()
        self.conv = Conv(channels, channels, 3, stride=1 if direction == "up" else 2)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        return self.conv(self.resample(x))


class PyramidStep(Conv):
    """One step of NCSN++'s input pyramid: convolve, then downsample."""

    def __init__(self, inputs: int, outputs: int, taps: Sequence[int]) -> None:
        super().__init__(inputs, outputs, 3, extra_padding=(len(taps) - 1) // 2)
        self.resample = Resample("down", taps, padded=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.resample(super().forward(x))
