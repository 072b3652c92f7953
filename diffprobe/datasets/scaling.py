"""Cropping and scaling of images, at once or as they are read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.errors import InputError

_MOST_PIXELS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Enlarged:
    """Stands for `resized(source, size)` as a split's storage. Only the rows that are read are scaled."""

    source: "Storage"
    size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.source)

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.source.shape[:2], *self.size

    @property
    def dtype(self) -> torch.dtype:
        return self.source.dtype

    def index_select(self, dim: int, rows: Tensor) -> Tensor:
        return resized(self.source.index_select(dim, rows), self.size)


Storage = Tensor | Enlarged


def stored_at(images: Storage, size: tuple[int, int]) -> Storage:
    """The images at another size, in no more memory than they take now."""
    _require_images(images)
    if isinstance(images, Enlarged) or size[0] * size[1] > images.shape[2] * images.shape[3]:
        return Enlarged(images, size)
    return resized(images, size)


def in_three_channels(images: Storage) -> Storage:
    """Grey images. No pixel is copied."""
    if isinstance(images, Enlarged):
        return replace(images, source=in_three_channels(images.source))
    return images.expand(-1, 3, -1, -1)


def resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, C, H, W), cropped about the centre to the proportions of `size` and then scaled to it."""
    _require_images(images)
    if images.shape[2:] == size:
        return images
    rows, columns = centre(images.shape[2:], size)
    images = images[:, :, rows, columns]
    result = images.new_empty(*images.shape[:2], *size)
    count = max(1, min(256, _MOST_PIXELS_AT_ONCE // (size[0] * size[1])))
    for part, into in zip(images.split(count), result.split(count), strict=True):
        scaled = F.interpolate(part.float(), size, mode="bicubic", antialias=True)
        if images.dtype == torch.uint8:
            into.copy_(scaled.round_().clamp_(0, 255))
        else:
            into.copy_(scaled.clamp_(-1, 1))
    return result


def centre(own_size: Sequence[int], size: Sequence[int]) -> list[slice]:
    """The rows and the columns that an image keeps, when it is cropped to the proportions of `size`."""
    scale = min(own_size[0] / size[0], own_size[1] / size[1])
    spans = []
    for own_side, side in zip(own_size, size, strict=True):
        kept = max(1, round(side * scale))
        start = (own_side - kept) // 2
        spans.append(slice(start, start + kept))
    return spans


def _require_images(images: Storage) -> None:
    if len(images.shape) != 4:
        raise InputError(f"resolution applies to images, not to samples of shape {tuple(images.shape[1:])}")
