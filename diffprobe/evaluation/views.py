"""Random views of images for ICR: crop, flip and colour jitter, keyed by sample."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.randomness import sample_noise


def augmented(x: Tensor, ids: Tensor, *key: int | str) -> Tensor:
    """One view of each image in x (B, C, H, W). Other data come back unchanged."""
    if x.ndim != 4:
        return x
    draws = torch.special.ndtr(sample_noise(ids, (8,), *key)).to(x.device).T
    area, aspect, left, top, flip, *colour = draws
    side, stretch = (0.3 + 0.7 * area).sqrt(), ((2 * aspect - 1) * math.log(4 / 3) / 2).exp()
    width, height = (side * stretch).clamp(max=1), (side / stretch).clamp(max=1)
    theta = x.new_zeros(len(x), 2, 3)
    theta[:, 0, 0], theta[:, 0, 2] = torch.where(flip < 0.5, -width, width), (2 * left - 1) * (1 - width)
    theta[:, 1, 1], theta[:, 1, 2] = height, (2 * top - 1) * (1 - height)
    grid = F.affine_grid(theta, list(x.shape), align_corners=False)
    image = (F.grid_sample(x, grid, padding_mode="border", align_corners=False) + 1) / 2

    brightness, contrast, saturation = ((0.6 + 0.8 * draw)[:, None, None, None] for draw in colour)
    image = image * brightness
    image = torch.lerp(image.mean((1, 2, 3), keepdim=True), image, contrast)
    image = torch.lerp(image.mean(1, keepdim=True), image, saturation)
    return 2 * image.clamp(0, 1) - 1
