"""Random views of images: crop, flip and colour jitter.

torchvision's transforms draw one view for a whole batch from the global generator. Here each sample has its own,
which depends only on its id and the key.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.randomness import sample_noise
from diffprobe.transfer import sent

SMALLEST_AREA = 0.3
LARGEST_ASPECT = 4 / 3


def augmented(x: Tensor, ids: Tensor, *key: int | str) -> Tensor:
    """One view of each image in x (B, C, H, W). Other data come back unchanged."""
    if x.ndim != 4:
        return x
    uniform = sent(torch.special.ndtr(sample_noise(ids, (8,), *key)), x.device)
    return _jitter(_crop_and_flip(x, uniform[:, :5]), uniform[:, 5:])


def _crop_and_flip(x: Tensor, uniform: Tensor) -> Tensor:
    area, aspect, left, top, flip = uniform.T
    side = (SMALLEST_AREA + (1 - SMALLEST_AREA) * area).sqrt()
    stretch = ((2 * aspect - 1) * math.log(LARGEST_ASPECT) / 2).exp()
    width = (side * stretch).clamp(max=1)
    height = (side / stretch).clamp(max=1)
    theta = x.new_zeros(len(x), 2, 3)
    theta[:, 0, 0] = torch.where(flip < 0.5, -width, width)
    theta[:, 0, 2] = (2 * left - 1) * (1 - width)
    theta[:, 1, 1] = height
    theta[:, 1, 2] = (2 * top - 1) * (1 - height)
    grid = F.affine_grid(theta, list(x.shape), align_corners=False)
    return F.grid_sample(x, grid, padding_mode="border", align_corners=False)


def _jitter(x: Tensor, uniform: Tensor) -> Tensor:
    """Changes brightness, contrast and saturation by up to 40% each."""
    brightness, contrast, saturation = (0.6 + 0.8 * uniform.T)[:, :, None, None, None]
    image = (x + 1) / 2 * brightness
    image = torch.lerp(image.mean((1, 2, 3), keepdim=True), image, contrast)
    image = torch.lerp(image.mean(1, keepdim=True), image, saturation)
    return 2 * image.clamp(0, 1) - 1
