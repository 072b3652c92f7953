"""Distributions of the noise level in training, to take the place of a preconditioning's own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from diffprobe.denoisers.preconditioning import Preconditioning
from diffprobe.errors import InputError, require_positive
from diffprobe.transfer import sent


class NoiseDistribution(ABC):
    """A subclass implements `draw`."""

    @abstractmethod
    def draw(self, count: int, device: torch.device) -> Tensor:
        """Levels (count,), from the global generator."""


class LogNormal(NoiseDistribution):
    """EDM's choice. For a flow it is the logit-normal time of Stable Diffusion 3, which has mean 0 and std 1.

    Args:
        mean: Of ln sigma.
        std: Of ln sigma.
    """

    def __init__(self, mean: float = -1.2, std: float = 1.2) -> None:
        require_positive(std=std)
        self.mean = mean
        self.std = std

    def draw(self, count: int, device: torch.device) -> Tensor:
        return torch.empty(count, device=device).log_normal_(self.mean, self.std)


class LogUniform(NoiseDistribution):
    """Every factor of ten between two levels is as likely as any other.

    Args:
        low: The lowest sigma.
        high: The highest sigma.
    """

    def __init__(self, low: float = 0.002, high: float = 80.0) -> None:
        require_positive(low=low, high=high)
        if low >= high:
            raise InputError(f"low must be below high, but they are {low} and {high}")
        self.low = low
        self.high = high

    def draw(self, count: int, device: torch.device) -> Tensor:
        return torch.empty(count, device=device).uniform_(math.log(self.low), math.log(self.high)).exp()


class UniformFlowTime(NoiseDistribution):
    """SiT's choice: sigma / (1 + sigma) is uniform."""

    def draw(self, count: int, device: torch.device) -> Tensor:
        u = torch.rand(count, device=device)
        return u / (1 - u)


def draw_sigmas(
    preconditioning: Preconditioning,
    levels: Sequence[float],
    count: int,
    device: torch.device,
    distribution: NoiseDistribution | None = None,
) -> Tensor:
    """(count,): uniformly from `levels` if there are any, else from the distribution or the preconditioning's own."""
    if levels:
        return sent(torch.tensor(levels), device)[torch.randint(len(levels), (count,), device=device)]
    if distribution is None:
        return preconditioning.draw(count, device)
    return distribution.draw(count, device).clamp(preconditioning.levels.low, preconditioning.levels.high)
