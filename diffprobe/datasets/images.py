"""Image files, decoded once into a memory-mapped cache."""

import io
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from diffprobe import __version__
from diffprobe.cache_files import cache_home, one_at_a_time, scratch_array, store_array, stored_array
from diffprobe.datasets.listing import File
from diffprobe.datasets.ranges import ValueRange, checked_range, inferred_range
from diffprobe.datasets.resizing import sides
from diffprobe.errors import InputError, RunError, cause_of, listed
from diffprobe.files import digest, remove_partial, write_text
from diffprobe.progress import progress_bar

# Named, so that no file reaches a decoder that runs an outside program, as PostScript's does.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
# HEIC is listed so that such photographs raise an error instead of being passed over.
_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[pgb]m|jp2|avif|hei[cf])", re.IGNORECASE)
_USUAL_RANGES: dict[str, ValueRange] = {"uint8": (0, 255), "uint16": (0, 65535), "int32": (0, 65535), "float32": (0, 1)}
_DAMAGED_NAMED = 220


@dataclass(frozen=True)
class Decoding:
    """What images become. Without a `size`, all must have the same. Without a `value_range`, it is inferred."""

    size: tuple[int, int] | None
    channels: int = 3
    value_range: Sequence[float] | None = None


@dataclass(frozen=True)
class _Decoded:
    """uint8 `pixels` (C, H, W), from a file whose values had the type `dtype` and ran from `low` to `high`."""

    pixels: np.ndarray
    dtype: str
    low: float
    high: float


def is_image(file: File) -> bool:
    return _SUFFIX.fullmatch(file.name.suffix) is not None


def upright(image: Image.Image) -> Image.Image:
    """The image as a viewer shows it: rotated, and over white where transparent. Deep grey ones keep their values."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def decoded(files: Sequence[File], decoding: Decoding, where: str) -> Tensor:
    """uint8 (N, channels, height, width). `where` names the files' folder in an error."""
    if decoding.channels not in (1, 3):
        raise InputError(f"channels must be 1 or 3, not {decoding.channels}")
    store = cache_home() / "images" / f"{digest([file.stamp() for file in files], decoding, __version__)}.npy"
    with one_at_a_time(store.stem):  # under DDP, one rank decodes and the others wait for it
        images = stored_array(store)
        if images is None:
            images = _decode_in_their_range(files, decoding, where)
            with suppress(OSError):
                remove_partial(store.parent, store.name)
            store_array(store, images)
    return torch.from_numpy(images)


def _decode_in_their_range(files: Sequence[File], decoding: Decoding, where: str) -> np.ndarray:
    """The range is known only once all files have been seen. If it is not the usual one, they are decoded again."""
    images, extremes = _decode_all(files, decoding, _USUAL_RANGES, where)
    ranges = dict(_USUAL_RANGES)
    for dtype, (low, high) in extremes.items():
        if decoding.value_range is None:
            ranges[dtype] = inferred_range(low, high, dtype, where)
        else:
            ranges[dtype] = checked_range(decoding.value_range, low, high, where)
    return images if ranges == _USUAL_RANGES else _decode_all(files, decoding, ranges, where)[0]


def _decode_all(
    files: Sequence[File], decoding: Decoding, ranges: dict[str, ValueRange], where: str
) -> tuple[np.ndarray, dict[str, ValueRange]]:
    """The images, and the lowest and highest value among the files of each type."""
    images = np.empty(0, np.uint8)
    extremes: dict[str, ValueRange] = {}
    damaged = {}
    decode = partial(_decode, decoding=decoding, ranges=ranges)
    with ThreadPoolExecutor() as pool, progress_bar(len(files), "decode", "image") as bar:
        for start in range(0, len(files), 256):
            for row, result in enumerate(pool.map(decode, files[start : start + 256]), start):
                bar.update()
                if isinstance(result, str):
                    damaged[str(files[row].name)] = result
                    continue
                if not images.size:
                    images = scratch_array((len(files), *result.pixels.shape), np.uint8)
                _require_same_size(result.pixels, images, f"{files[row].name} in {where}")
                images[row] = result.pixels
                low, high = extremes.get(result.dtype, (np.inf, -np.inf))
                extremes[result.dtype] = min(low, result.low), max(high, result.high)
    if damaged:
        raise InputError(_damage_report(damaged, where))
    return images, extremes


def _require_same_size(pixels: np.ndarray, images: np.ndarray, what: str) -> None:
    _, height, width = pixels.shape
    sides([height, width])
    if pixels.shape != images.shape[1:]:
        others = f"{images.shape[2]} x {images.shape[3]}"
        raise InputError(f"{what} is {height} x {width}, but others are {others}; set a resolution")


def _decode(file: File, decoding: Decoding, ranges: dict[str, ValueRange]) -> _Decoded | str:
    """The image, or why it cannot be read."""
    try:
        with Image.open(io.BytesIO(file.read()), formats=FORMATS) as opened:
            image = upright(opened)
    except UnidentifiedImageError:
        return "no image of a known format"
    except Exception as error:  # each decoder has errors of its own
        return cause_of(error)
    values = np.asarray(image)
    low = float(values.min())
    high = float(values.max())
    if not np.isfinite([low, high]).all():
        return "NaN or infinite pixels"
    black, white = ranges[values.dtype.name]
    if image.mode != "RGB" or (black, white) != (0, 255):
        levels = (values.astype(np.float64) - black) / (white - black) * 255
        image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8)).convert("RGB")
    return _Decoded(fitted(image, decoding), values.dtype.name, low, high)


def fitted(image: Image.Image, decoding: Decoding) -> np.ndarray:
    """(channels, height, width), cropped about the centre to the proportions of the size and then scaled to it."""
    if decoding.size and image.size != decoding.size[::-1]:
        image = ImageOps.fit(image, decoding.size[::-1], Image.Resampling.BICUBIC)
    if decoding.channels == 1 and image.mode == "RGB":
        image = image.convert("L")
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def _damage_report(damaged: dict[str, str], where: str) -> str:
    """All are named at once, so that a large folder is not decoded again for each. A long list goes to a file."""
    names = listed(damaged, _DAMAGED_NAMED)
    report = (
        f"cannot read {len(damaged):,} of the images in {where}: {names} (the first: {next(iter(damaged.values()))})"
    )
    if names != ", ".join(damaged):
        path = cache_home() / f"damaged-{digest(where)[:8]}.txt"
        with suppress(RunError):
            write_text(path, "".join(f"{name}\t{cause}\n" for name, cause in damaged.items()))
            report += f"; all are listed in {path}"
    return report
