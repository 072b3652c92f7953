"""Batches of images as one picture."""

from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from diffprobe.files import atomic


def as_bytes(images: Tensor) -> np.ndarray:
    """(N, C, H, W) in [-1, 1] -> uint8 (N, H, W, C)."""
    return images.add(1).mul_(127.5).round_().clamp_(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()


def mosaic(images: Tensor, columns: int) -> np.ndarray:
    """uint8 (H, W, 3), with small images enlarged to about 64 pixels."""
    tiles, zoom = as_bytes(images.expand(-1, 3, -1, -1)), max(1, 64 // images.shape[2])
    tiles = tiles.repeat(zoom, 1).repeat(zoom, 2)
    tiles = np.pad(tiles, ((0, -len(tiles) % columns), (1, 1), (1, 1), (0, 0)), constant_values=255)
    return np.vstack([np.hstack(list(row)) for row in np.split(tiles, len(tiles) // columns)])


def save_picture(picture: np.ndarray, path: Path) -> None:
    with atomic(path) as file:
        Image.fromarray(picture).save(file, format="png")
