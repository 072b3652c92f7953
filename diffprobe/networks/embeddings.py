"""Embeddings of the noise input."""

import math

import torch
from torch import Tensor, nn


class Sinusoids(nn.Module):
    """c_noise (...) -> sines, then cosines (..., size), in float32."""

    freqs: Tensor

    def __init__(self, size: int, fourier: bool = False) -> None:
        super().__init__()
        half = size // 2
        self.turn = 2 * math.pi if fourier else 1.0
        freqs = 16 * torch.randn(half) if fourier else 1e-4 ** (torch.arange(half) / max(half - 1, 1))
        self.register_buffer("freqs", freqs, persistent=fourier)

    def forward(self, c_noise: Tensor) -> Tensor:
        angles = c_noise[..., None] * (self.turn * self.freqs)
        return torch.cat([angles.sin(), angles.cos()], dim=-1)
