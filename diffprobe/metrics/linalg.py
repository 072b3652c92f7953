"""The two matrix operations that most metrics spend their time in."""

import torch
from torch import Tensor
from torch.nn import functional as F


def inner_products(a: Tensor, b: Tensor) -> Tensor:
    """a (N, D), b (M, D) -> a b^T. On a CPU, a 1x1 convolution beats MKL's product on AMD processors."""
    if not (a.is_cpu and a.dtype == torch.float32 and min(*a.shape, len(b)) >= 32):
        return a @ b.T
    pixels = a.contiguous()[None, :, None].permute(0, 3, 1, 2)
    return F.conv2d(pixels, b[:, :, None, None]).permute(0, 2, 3, 1).reshape(len(a), len(b))


class Standardiser:
    """Gives each column of x (N, D) zero mean and unit variance. Columns constant up to rounding become zero."""

    def __init__(self, x: Tensor) -> None:
        parts = x.split(4096)
        self.mean = (torch.stack([part.sum(0) for part in parts]).double().sum(0) / len(x)).float()
        squares = torch.stack([(part - self.mean).square_().sum(0) for part in parts])
        deviation = (squares.sum(0) / len(x)).sqrt()
        self.scale = torch.where(deviation > 1e-6 * self.mean.abs(), 1 / deviation, 0)

    def __call__(self, x: Tensor) -> Tensor:
        return (x - self.mean.to(x.device)).mul_(self.scale.to(x.device))
