"""Images brought to a size and a number of channels."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.datasets.splits import DataSplits
from diffprobe.errors import InputError, height_and_width

Resolution = int | Sequence[int] | None


def sides(resolution: Resolution) -> tuple[int, int] | None:
    return None if resolution is None else height_and_width(resolution)


def kept_shares(own_size: Sequence[int], size: Sequence[int]) -> tuple[float, float]:
    """How much of its height and of its width an image keeps, when it is cropped to the proportions of `size`."""
    scale = min(own_size[0] / size[0], own_size[1] / size[1])
    return min(1.0, size[0] * scale / own_size[0]), min(1.0, size[1] * scale / own_size[1])


def _centre(own_size: Sequence[int], size: Sequence[int]) -> list[slice]:
    """The rows and the columns that such a crop keeps."""
    scale = min(own_size[0] / size[0], own_size[1] / size[1])
    spans = []
    for own_side, side in zip(own_size, size, strict=True):
        kept = max(1, round(side * scale))
        start = (own_side - kept) // 2
        spans.append(slice(start, start + kept))
    return spans


def at_size(data: DataSplits, size: tuple[int, int]) -> DataSplits:
    """All images `resized`. Their masks are cropped alike, and keep their own scale."""
    scaled = data.with_storage(partial(resized, size=size))
    return scaled.with_storage(partial(_cropped_alike, image_size=data.train.shape[1:], size=size), "masks")


def _cropped_alike(masks: Tensor, image_size: Sequence[int], size: tuple[int, int]) -> Tensor:
    for axis, image_side, span in zip((1, 2), image_size, _centre(image_size, size), strict=True):
        scale = masks.shape[axis] / image_side
        start = round(span.start * scale)
        masks = masks.narrow(axis, start, max(1, round(span.stop * scale) - start))
    return masks


def resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, C, H, W), cropped about the centre to the proportions of `size` and then scaled to it."""
    if images.ndim != 4:
        raise InputError(f"resolution applies to images, not to samples of shape {tuple(images.shape[1:])}")
    if images.shape[2:] == size:
        return images
    rows, columns = _centre(images.shape[2:], size)
    images = images[:, :, rows, columns]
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
