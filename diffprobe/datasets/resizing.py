"""Images brought to a size and a number of channels."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from diffprobe.datasets.scaling import centre, in_three_channels, stored_at
from diffprobe.datasets.splits import DataSplits
from diffprobe.errors import height_and_width

Resolution = int | Sequence[int] | None


def sides(resolution: Resolution) -> tuple[int, int] | None:
    return None if resolution is None else height_and_width(resolution)


def kept_shares(own_size: Sequence[int], size: Sequence[int]) -> tuple[float, float]:
    """How much of its height and of its width an image keeps, when it is cropped to the proportions of `size`."""
    scale = min(own_size[0] / size[0], own_size[1] / size[1])
    return min(1.0, size[0] * scale / own_size[0]), min(1.0, size[1] * scale / own_size[1])


def at_size(data: DataSplits, size: tuple[int, int]) -> DataSplits:
    """All images cropped about the centre and scaled. Their masks are cropped alike, and keep their own scale."""
    scaled = data.with_storage(partial(stored_at, size=size))
    return scaled.with_storage(partial(_cropped_alike, image_size=data.train.shape[1:], size=size), "masks")


def _cropped_alike(masks: Tensor, image_size: Sequence[int], size: tuple[int, int]) -> Tensor:
    for axis, image_side, span in zip((1, 2), image_size, centre(image_size, size), strict=True):
        scale = masks.shape[axis] / image_side
        start = round(span.start * scale)
        masks = masks.narrow(axis, start, max(1, round(span.stop * scale) - start))
    return masks


def in_colour_for(shape: Sequence[int], data: DataSplits) -> DataSplits:
    """Grey images with three equal channels, if `shape` has three. No pixel is copied."""
    if len(shape) != 3 or len(data.train.shape) != 3 or (data.train.shape[0], shape[0]) != (1, 3):
        return data
    return data.with_storage(in_three_channels)
