"""Images brought to a size and a number of channels."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.datasets.splits import DataSplits
from diffprobe.errors import InputError

MAX_SIDE = 2048
Resolution = int | Sequence[int] | None


def sides(resolution: Resolution) -> tuple[int, int] | None:
    if resolution is None:
        return None
    pair = (resolution, resolution) if isinstance(resolution, int) else tuple(resolution)
    if len(pair) != 2 or not all(1 <= side <= MAX_SIDE for side in pair):
        raise InputError(f"resolution must be one or two numbers from 1 to {MAX_SIDE}, not {resolution}")
    return pair[0], pair[1]


def resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, C, H, W), cropped about the centre to the proportions of `size` and then scaled to it."""
    if images.ndim != 4:
        raise InputError(f"resolution applies to images, not to samples of shape {tuple(images.shape[1:])}")
    if images.shape[2:] == size:
        return images
    scale = min(images.shape[2] / size[0], images.shape[3] / size[1])
    for axis, side in zip((2, 3), size, strict=True):
        kept = max(1, round(side * scale))
        images = images.narrow(axis, (images.shape[axis] - kept) // 2, kept)
    result = images.new_empty(*images.shape[:2], *size)
    for part, into in zip(images.split(256), result.split(256), strict=True):
        scaled = F.interpolate(part.float(), size, mode="bicubic", antialias=True)
        if images.dtype == torch.uint8:
            into.copy_(scaled.round_().clamp_(0, 255))
        else:
            into.copy_(scaled.clamp_(-1, 1))
    return result


def in_colour_for(shape: Sequence[int], data: DataSplits) -> DataSplits:
    """Grey images with three equal channels, if `shape` has three. No pixel is copied."""
    if len(shape) != 3 or len(data.train.shape) != 3 or (data.train.shape[0], shape[0]) != (1, 3):
        return data
    return data.with_storage(lambda images: images.expand(-1, 3, -1, -1))
