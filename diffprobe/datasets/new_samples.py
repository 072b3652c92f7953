"""Samples that a saved probe is applied to. They need no labels and no splits."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from diffprobe.datasets.arrays import read_arrays
from diffprobe.datasets.images import Decoding, decoded, fitted, is_image, upright
from diffprobe.datasets.listing import File, list_files
from diffprobe.datasets.resizing import at_size, in_colour_for
from diffprobe.datasets.splits import Split, whole_split
from diffprobe.errors import InputError
from diffprobe.files import as_text


def new_samples(given: Any, shape: tuple[int, ...], value_range: Sequence[float] | None) -> Split:
    """From an image file, a folder or zip of them, a PIL image, a list of files or of PIL images, or an array.

    They are prepared as a sweep's data are, for a model that takes `shape`.
    """
    items: Any = [given] if isinstance(given, str | Path | Image.Image) else given
    is_list = type(items) in (list, tuple)
    if is_list and not items:
        raise InputError("the list of images is empty")
    if is_list and isinstance(items[0], str | Path | Image.Image):
        if len(shape) != 3:
            raise InputError(f"the model takes vectors of shape {shape}, not images")
        decoding = Decoding((shape[1], shape[2]), shape[0], value_range)
        if all(isinstance(item, str | Path) for item in items):
            return _from_files(items, decoding)
        if not all(isinstance(item, Image.Image) for item in items):
            raise InputError("give a list of files or a list of PIL images, not a mixture")
        items = np.stack([fitted(upright(image), decoding) for image in items])
    return _from_array(items, shape, value_range)


def _from_files(paths: Sequence[str | Path], decoding: Decoding) -> Split:
    files: list[File] = []
    for path in (Path(each).expanduser() for each in paths):
        if not path.exists():
            raise InputError(f"there is nothing at {path}")
        if path.is_dir() or path.suffix.lower() == ".zip":
            files += filter(is_image, list_files(path).files)
        else:
            files.append(File(PurePosixPath(as_text(path.as_posix())), str(path)))
    where = str(paths[0]) if len(paths) == 1 else "the list"
    if not files:
        raise InputError(f"there are no images in {where}")
    return whole_split("test", decoded(files, decoding, where), names=[str(file.name) for file in files])


def _from_array(given: Any, shape: tuple[int, ...], value_range: Sequence[float] | None) -> Split:
    x = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    is_one_colour_image = x.ndim == 3 and len(shape) == 3 and shape[0] == 3 and 3 in (x.shape[0], x.shape[2])
    is_one_sample = x.ndim == (2 if len(shape) == 3 else 1) or x.shape == shape or is_one_colour_image
    data = read_arrays({"images": x[None] if is_one_sample else x}, "the samples", value_range, keep_copies=True)
    if len(shape) == 3 and len(data.train.shape) == 3:
        data = in_colour_for(shape, at_size(data, (shape[1], shape[2])))
    if data.train.shape != shape:
        raise InputError(f"the model takes samples of shape {shape}, and these have {data.train.shape}")
    return whole_split("test", data.train.storage)
