"""Embeddings of the noise input and of the class."""

import math

import torch
from torch import Tensor, nn

from diffprobe.errors import InputError


class Sinusoids(nn.Module):
    """c_noise (...) -> sines, then cosines (..., size), in float32."""

    freqs: Tensor

    def __init__(self, size: int, fourier: bool = False) -> None:
        super().__init__()
        half = size // 2
        self.turn = 2 * math.pi if fourier else 1.0
        if fourier:
            freqs = 16 * torch.randn(half)
        else:
            freqs = 1e-4 ** (torch.arange(half) / max(half - 1, 1))
        self.register_buffer("freqs", freqs, persistent=fourier)

    def forward(self, c_noise: Tensor) -> Tensor:
        angles = c_noise[..., None] * (self.turn * self.freqs)
        return torch.cat([angles.sin(), angles.cos()], dim=-1)


def class_embedding(classes: int, size: int) -> nn.Embedding | None:
    """A row for each class and a last one for the null class; None for a network without classes."""
    if classes < 0:
        raise InputError(f"classes must be 0 or more, not {classes}")
    return nn.Embedding(classes + 1, size) if classes else None


def with_mean_as_null_class(table: Tensor) -> Tensor:
    """(classes, D) -> (classes + 1, D), for a network that was trained with no null class. The mean favours none."""
    rows = table.detach().float()
    return torch.cat([rows, rows.mean(0, keepdim=True)])
