"""Zero mean and unit variance for each feature."""

import torch
from torch import Tensor


class Standardiser:
    """Learns from x (N, D), which it reads in parts. Columns that are constant up to rounding become zero."""

    def __init__(self, x: Tensor) -> None:
        parts = x.split(4096)
        self.mean = (torch.stack([part.sum(0) for part in parts]).double().sum(0) / len(x)).float()
        squares = torch.stack([(part - self.mean).square_().sum(0) for part in parts])
        deviation = (squares.sum(0) / len(x)).sqrt()
        self.scale = torch.where(deviation > 1e-6 * self.mean.abs(), 1 / deviation, 0)

    def to(self, device: torch.device) -> "Standardiser":
        self.mean = self.mean.to(device)
        self.scale = self.scale.to(device)
        return self

    def __call__(self, x: Tensor) -> Tensor:
        return (x - self.mean.to(x.device)).mul_(self.scale.to(x.device))
