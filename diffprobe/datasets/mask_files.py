"""Mask files, cropped as their images are and decoded once into a memory-mapped cache."""

import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import median_low

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from diffprobe import __version__
from diffprobe.cache_files import cache_home, one_at_a_time, scratch_array, store_array, stored_array
from diffprobe.datasets.images import FORMATS
from diffprobe.datasets.listing import File
from diffprobe.datasets.masks import FIRST_COLOUR, IGNORED, Ignore, MaskClasses, ignored_values
from diffprobe.datasets.resizing import kept_shares
from diffprobe.errors import InputError, reading
from diffprobe.files import digest
from diffprobe.progress import progress_bar

_QUARTER_TURNS = (5, 6, 7, 8)  # of EXIF's orientations
_FILES_AT_ONCE = 64


@dataclass(frozen=True)
class Pair:
    """An image and its mask, if it has one."""

    image: File
    mask: File | None


@dataclass(frozen=True)
class _Survey:
    """The `values` in one mask, and the `shares` of its height and width that the crop keeps, which is `size`."""

    values: np.ndarray
    shares: tuple[float, float]
    size: tuple[int, int]


def decoded_masks(
    pairs: Sequence[Pair], image_size: tuple[int, int], ignore: Ignore, names: Sequence[str], where: str
) -> tuple[Tensor, MaskClasses]:
    """uint8 (N, H, W) for images that were brought to `image_size`. Masks of several sizes take the median one."""
    stamps = [(pair.image.stamp(), pair.mask and pair.mask.stamp()) for pair in pairs]
    key = digest(stamps, image_size, ignored_values(ignore), __version__)
    store = cache_home() / "images" / f"{key}.npy"
    store_of_values = store.with_suffix(".values.npy")
    with one_at_a_time(key):
        masks = stored_array(store)
        values = stored_array(store_of_values)
        if masks is not None and values is not None:
            return torch.from_numpy(masks), MaskClasses.among(np.array(values), ignore, names, where)
        labelled = [pair for pair in pairs if pair.mask]
        surveys = dict(zip(labelled, _for_each(partial(_survey, image_size=image_size), labelled), strict=True))
        values = np.unique(np.concatenate([survey.values for survey in surveys.values()]))
        classes = MaskClasses.among(values, ignore, names, where)
        masks = _decode_all(pairs, surveys, classes)
        store_array(store, masks)
        store_array(store_of_values, values)
    return torch.from_numpy(masks), classes


def _for_each[Result](function: Callable[[Pair], Result], pairs: Sequence[Pair]) -> Iterator[Result]:
    with ThreadPoolExecutor() as pool, progress_bar(len(pairs), "decode", "mask") as bar:
        for start in range(0, len(pairs), _FILES_AT_ONCE):
            for result in pool.map(function, pairs[start : start + _FILES_AT_ONCE]):
                bar.update()
                yield result


def _survey(pair: Pair, image_size: tuple[int, int]) -> _Survey:
    assert pair.mask is not None
    values = _values(pair.mask)
    height, width = values.shape
    own_size = _upright_size(pair.image)
    if (height - width) * (own_size[0] - own_size[1]) < 0:
        raise InputError(
            f"{pair.mask.name} is {height} x {width}, and its image is shown as {own_size[0]} x {own_size[1]}; "
            "turn the mask as the image is turned"
        )
    shares = kept_shares(own_size, image_size)
    return _Survey(np.unique(values), shares, (max(1, round(shares[0] * height)), max(1, round(shares[1] * width))))


def _decode_all(pairs: Sequence[Pair], surveys: dict[Pair, _Survey], classes: MaskClasses) -> np.ndarray:
    height, width = (median_low(survey.size[axis] for survey in surveys.values()) for axis in (0, 1))

    def decode(pair: Pair) -> np.ndarray | int:
        if pair.mask is None:
            return IGNORED
        mask = Image.fromarray(classes.numbered(_values(pair.mask)))
        top, left = ((1 - share) / 2 for share in surveys[pair].shares)
        box = (left * mask.width, top * mask.height, (1 - left) * mask.width, (1 - top) * mask.height)
        return np.asarray(mask.resize((width, height), Image.Resampling.NEAREST, box))

    masks = scratch_array((len(pairs), height, width), np.uint8)
    for row, mask in enumerate(_for_each(decode, pairs)):
        masks[row] = mask
    return masks


def _values(file: File) -> np.ndarray:
    """(H, W): a palette's indices, grey values, or colours."""
    with reading(file.name), Image.open(io.BytesIO(file.read()), formats=FORMATS) as opened:
        if opened.format == "JPEG":
            raise InputError(f"{file.name} is a JPEG, whose values are not exact; masks must be saved as PNG")
        mask = ImageOps.exif_transpose(opened)
    if len(mask.getbands()) == 1:
        values = np.asarray(mask)
        if values.dtype.kind == "f" and not (values == values.round()).all():
            raise InputError(f"{file.name} has NaN or fractional values, and classes are whole numbers")
        return values.astype(np.int32)
    red, green, blue = np.asarray(mask.convert("RGB")).astype(np.int32).transpose(2, 0, 1)
    return np.where((red == green) & (red == blue), red, FIRST_COLOUR + (red << 16) + (green << 8) + blue)


def _upright_size(file: File) -> tuple[int, int]:
    with reading(file.name), Image.open(io.BytesIO(file.read()), formats=FORMATS) as image:
        if image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
            return image.width, image.height
        return image.height, image.width
