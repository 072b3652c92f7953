"""Image files, decoded once into a memory-mapped cache."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from PIL import Image, ImageOps
from torch import Tensor

from diffprobe import __version__
from diffprobe.datasets.common import sides
from diffprobe.errors import InputError, reading
from diffprobe.files import atomic, cache_home, digest, remove_partial
from diffprobe.progress import progress_bar

# Named, so that no file reaches a decoder that runs an outside program, as PostScript's does.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")


def _upright(path: Path) -> Image.Image:
    """The image as a viewer shows it: rotated, in 8-bit colour, and over white where transparent."""
    with reading(path), Image.open(path, formats=_FORMATS) as file:
        image = ImageOps.exif_transpose(file)
        if image.mode == "F":
            raise InputError(f"{path} holds floating-point pixels of unknown range; save it with 8 or 16 bits")
        if image.mode.startswith("I"):
            image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")


def _decode(path: Path, size: tuple[int, int], channels: int, may_scale: bool) -> bytes:
    image = _upright(path)
    height, width = size
    if image.size != (width, height):
        if not may_scale:
            raise InputError(
                f"{path} is {image.height} x {image.width}, but others are {height} x {width}; set a resolution"
            )
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    if channels == 1:
        image = image.convert("L")
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).tobytes()


def decoded(paths: Sequence[Path], size: tuple[int, int] | None, channels: int) -> Tensor:
    """uint8 (N, channels, *size). Without a size, all images must have the same."""
    if channels not in (1, 3):
        raise InputError(f"channels must be 1 or 3, not {channels}")
    stamps = []
    for path in paths:
        with reading(path):
            status = path.stat()
        stamps.append((str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    store = cache_home() / "images" / f"{digest(stamps, size, channels, __version__)}.npy"
    store.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(store.with_suffix(".lock")):  # under DDP, one rank decodes and the others wait for it
        if not store.exists():
            remove_partial(store.parent, store.name)
            _write(store, paths, size, channels)
    with reading(f"the decoded images {store} (delete the file to decode them again)"):
        return torch.from_numpy(np.load(store, mmap_mode="c"))


def _write(store: Path, paths: Sequence[Path], size: tuple[int, int] | None, channels: int) -> None:
    target = size or sides(_upright(paths[0]).size[::-1])
    assert target
    decode = partial(_decode, size=target, channels=channels, may_scale=size is not None)
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(paths), channels, *target)}
    with atomic(store) as file, ThreadPoolExecutor() as pool, progress_bar(len(paths), "decode", "image") as bar:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(paths), 256):
            for pixels in pool.map(decode, paths[start : start + 256]):
                file.write(pixels)
                bar.update()
