"""Batches of images as one picture."""

from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from diffprobe.encoders.pixels import rounded_to_bytes
from diffprobe.files import atomic


def as_bytes(images: Tensor) -> np.ndarray:
    """(..., C, H, W) in [-1, 1] -> uint8 (..., H, W, C)."""
    return rounded_to_bytes(images).movedim(-3, -1).cpu().numpy()


def mosaic(images: Tensor, columns: int) -> np.ndarray:
    """Images (N, C, H, W) as uint8 (H, W, 3) on white, with small ones enlarged to about 64 pixels."""
    from torchvision.utils import make_grid

    zoom = max(1, 64 // images.shape[2])
    enlarged = images.repeat_interleave(zoom, 2).repeat_interleave(zoom, 3)
    return as_bytes(make_grid(enlarged, nrow=columns, pad_value=1))


def save_picture(picture: np.ndarray, path: Path) -> None:
    with atomic(path) as file:
        Image.fromarray(picture).save(file, format="png")
