"""Samplers. Each sample has its own random stream, so it does not depend on its batch."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

from diffprobe.denoisers.levels import Levels
from diffprobe.errors import InputError

Denoise = Callable[[Tensor, float], Tensor]
Noise = Callable[[int], Tensor]  # the index of a step -> standard normal (B, ...)


def schedule(levels: Levels, sampler: str, steps: int | None = None) -> list[float]:
    """Descending levels: EDM's (80 to 0.002, rho 7) within the valid range, or a DDPM's own timesteps."""
    is_whole_schedule = len(levels.only) >= len(levels.table) and not levels.are_few
    if levels.only and not is_whole_schedule:
        raise InputError("sampling needs a diffusion model; this one knows only separate noise levels")
    if steps is not None and steps < 2:
        raise InputError(f"sampling needs two or more steps, not {steps}")
    if sampler == "ancestral" and levels.table:
        return _own_timesteps(levels, steps)
    return _edm_schedule(levels, steps or (18 if sampler == "heun" else 1000))


def _own_timesteps(levels: Levels, steps: int | None) -> list[float]:
    table = [sigma for sigma in levels.table if sigma > 0]
    count = min(steps or len(table), len(table))
    timesteps = torch.linspace(len(table) - 1, 0, count).round().long()
    return [table[timestep] for timestep in timesteps.tolist()]


def _edm_schedule(levels: Levels, steps: int, rho: int = 7) -> list[float]:
    highest = levels.nearest(80)
    lowest = levels.nearest(0.002)
    roots = torch.linspace(highest ** (1 / rho), lowest ** (1 / rho), steps, dtype=torch.float64)
    return list(dict.fromkeys(levels.nearest(sigma) for sigma in (roots**rho).tolist()))


def heun(denoise: Denoise, sigmas: list[float], noise: Noise) -> Tensor:
    """Algorithm 1 of Karras et al. (2022): second-order steps along dx/dsigma = (x - D) / sigma."""
    x = sigmas[0] * noise(0)
    for sigma, below in pairwise(sigmas):
        slope = (x - denoise(x, sigma)) / sigma
        guess = x + (below - sigma) * slope
        x = x + (below - sigma) * (slope + (guess - denoise(guess, below)) / below) / 2
    return denoise(x, sigmas[-1])


def ancestral(denoise: Denoise, sigmas: list[float], noise: Noise) -> Tensor:
    """DDPM sampling in terms of sigma: draw each level from q(x_below | x, x0 = D). Nothing is clipped."""
    x = (1 + sigmas[0] ** 2) ** 0.5 * noise(0)
    for step, (sigma, below) in enumerate(pairwise(sigmas), start=1):
        kept = (below / sigma) ** 2
        x = torch.lerp(denoise(x, sigma), x, kept) + below * (1 - kept) ** 0.5 * noise(step)
    return denoise(x, sigmas[-1])


SAMPLERS = {"heun": heun, "ancestral": ancestral}
