"""Two layers whose stock CPU kernels cost more than the convolutions around them."""

import math
from typing import Any

import torch
from torch import Tensor, nn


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
        y = centred * centred
        inverse = (_group_mean(y.sum(1, keepdim=True), groups) / pixels + eps).rsqrt()
        ctx.groups = groups
        ctx.save_for_backward(centred, inverse, weight)
        return torch.addcmul(bias.to(x.dtype), centred, (inverse * weight).to(x.dtype), out=y)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        centred, inverse, weight = ctx.saved_tensors
        pixels, dtype = centred.shape[1], centred.dtype
        result = grad * centred
        d_bias, d_weight = grad.sum(1, keepdim=True).float(), result.sum(1, keepdim=True) * inverse
        offset = _group_mean(d_bias * weight, ctx.groups) * inverse / -pixels
        slope = _group_mean(d_weight * weight, ctx.groups) * inverse.square() / -pixels
        torch.addcmul(offset.to(dtype), centred, slope.to(dtype), out=result)
        result.addcmul_(grad, (inverse * weight).to(dtype))
        return result, d_weight.sum((0, 1)), d_bias.sum((0, 1)), None, None


class GroupNorm(nn.GroupNorm):
    """torch's channels-last CPU kernel walks small maps one group at a time, which wastes its vector units."""

    def forward(self, x: Tensor) -> Tensor:
        slow = x.is_cpu and x.ndim == 4 and x.stride(1) == 1 and x.shape[2] * x.shape[3] < 1024
        if not (slow and self.affine and self.num_channels < 16 * self.num_groups):
            return super().forward(x)
        rows = x.permute(0, 2, 3, 1)
        normalised = _GroupNormalise.apply(rows.flatten(1, 2), self.weight, self.bias, self.num_groups, self.eps)
        return normalised.view(rows.shape).permute(0, 3, 1, 2)


class Dropout(nn.Dropout):
    """On the CPU, cuts each 64-bit random number into four decisions. For (B, C, H, W) maps."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        words = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()].view(x.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
        dropped = min(round(self.p * 2**16), 2**16 - 1)
        mask = draws.ge_(dropped - 2**15).to(x.dtype)
        return (x * mask).mul_(2**16 / (2**16 - dropped))
