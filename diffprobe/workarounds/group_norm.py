"""Group normalisation for channels-last maps. For speed and memory.

On a CPU, torch's kernel walks small maps one group at a time, which leaves its vector units idle. On CUDA, autocast
turns them into float32, which the backward pass then holds.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class GroupNorm(nn.GroupNorm):
    """nn.GroupNorm, with another kernel where torch's is slow."""

    @classmethod
    def like(cls, layer: nn.GroupNorm) -> "GroupNorm":
        """A replacement for `layer` that shares its weights."""
        replacement = cls(layer.num_groups, layer.num_channels, layer.eps, layer.affine, device="meta")
        replacement.weight = layer.weight
        replacement.bias = layer.bias
        return replacement

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda and x.dtype == torch.bfloat16 and self.affine:
            return self._in_bf16(x)
        if not self._torch_is_slow_on(x):
            return super().forward(x)
        rows = x.permute(0, 2, 3, 1)
        normalised = _GroupNormalise.apply(rows.flatten(1, 2), self.weight, self.bias, self.num_groups, self.eps)
        return normalised.view(rows.shape).permute(0, 3, 1, 2)

    def _in_bf16(self, x: Tensor) -> Tensor:
        """The kernel still adds up in float32."""
        with torch.autocast("cuda", enabled=False):
            return F.group_norm(x, self.num_groups, self.weight.to(x.dtype), self.bias.to(x.dtype), self.eps)

    def _torch_is_slow_on(self, x: Tensor) -> bool:
        if not (x.is_cpu and x.ndim == 4 and self.affine):
            return False
        channels_last = x.stride(1) == 1
        return channels_last and x.shape[2] * x.shape[3] < 1024 and self.num_channels < 16 * self.num_groups


def _group_mean(per_channel: Tensor, groups: int) -> Tensor:
    """(B, 1, C) -> each channel's group mean (B, 1, C), float32."""
    grouped = per_channel.float().view(len(per_channel), groups, -1)
    return grouped.mean(2, keepdim=True).expand_as(grouped).reshape(per_channel.shape)


class _GroupNormalise(torch.autograd.Function):
    """Group normalisation of (B, pixels, C), from sums that run along whole rows of channels."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float) -> Tensor:
        pixels = x.shape[1]
        centred = x - (_group_mean(x.sum(1, keepdim=True), groups) / pixels).to(x.dtype)
        squares = centred * centred
        inverse_deviation = (_group_mean(squares.sum(1, keepdim=True), groups) / pixels + eps).rsqrt()
        ctx.groups = groups
        ctx.save_for_backward(centred, inverse_deviation, weight)
        return torch.addcmul(bias.to(x.dtype), centred, (inverse_deviation * weight).to(x.dtype), out=squares)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        centred, inverse_deviation, weight = ctx.saved_tensors
        pixels = centred.shape[1]
        dtype = centred.dtype
        products = grad * centred
        d_bias = grad.sum(1, keepdim=True).float()
        d_weight = products.sum(1, keepdim=True) * inverse_deviation
        offset = _group_mean(d_bias * weight, ctx.groups) * inverse_deviation / -pixels
        slope = _group_mean(d_weight * weight, ctx.groups) * inverse_deviation.square() / -pixels
        d_x = torch.addcmul(offset.to(dtype), centred, slope.to(dtype), out=products)
        d_x.addcmul_(grad, (inverse_deviation * weight).to(dtype))
        return d_x, d_weight.sum((0, 1)), d_bias.sum((0, 1)), None, None
