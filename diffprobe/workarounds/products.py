"""A matrix product for a CPU. For speed: on AMD processors, oneDNN's convolution beats MKL's product."""

import torch
from torch import Tensor
from torch.nn import functional as F


def inner_products(a: Tensor, b: Tensor) -> Tensor:
    """a (N, D), b (M, D) -> a b^T, as a 1x1 convolution where that is the faster."""
    if not (a.is_cpu and a.dtype == torch.float32 and min(*a.shape, len(b)) >= 32):
        return a @ b.T
    pixels = a.contiguous()[None, :, None].permute(0, 3, 1, 2)
    return F.conv2d(pixels, b[:, :, None, None]).permute(0, 2, 3, 1).reshape(len(a), len(b))
