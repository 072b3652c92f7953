"""Data from an .npz file or from arrays in memory."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from diffprobe.datasets.assembly import assembled, assembled_with_masks
from diffprobe.datasets.labels import numbered
from diffprobe.datasets.mask_arrays import find_mask_keys, with_masks
from diffprobe.datasets.masks import IGNORED, Ignore
from diffprobe.datasets.ranges import ValueRange, checked_range, inferred_range
from diffprobe.datasets.roles import UNUSED, role_of, words
from diffprobe.datasets.splits import DataSplits, whole_split
from diffprobe.errors import MAX_SIDE, InputError, listed, reading
from diffprobe.files import as_text

MAX_BYTES = 16 * 2**30
_KIND_OF_WORD = {"x": "samples", "images": "samples", "y": "labels", "labels": "labels"}


def read_npz(
    path: str, value_range: Sequence[float] | None = None, keep_copies: bool = False, ignore: Ignore = IGNORED
) -> DataSplits:
    with reading(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > MAX_BYTES:
            raise InputError(f"{path} unpacks to {size / 2**30:.0f} GiB; the limit is 16. Use an image folder")
        with np.load(path, allow_pickle=False) as file:
            return read_arrays(file, as_text(Path(path).stem), value_range, path, keep_copies, ignore)


def read_arrays(
    arrays: Mapping[str, Any],
    name: str = "arrays",
    value_range: Sequence[float] | None = None,
    where: str = "the data",
    keep_copies: bool = False,
    ignore: Ignore = IGNORED,
) -> DataSplits:
    """From train_images and train_labels or train_masks, or x_train and y_train, and the same for val and test."""
    sample_keys, label_keys = _keys_by_split(arrays, where)
    samples = {role: _samples(np.asarray(arrays[key]), f"{key} in {where}") for role, key in sample_keys.items()}
    mask_keys = find_mask_keys(arrays, sample_keys, label_keys, where) if samples["train"].ndim == 4 else {}
    label_keys = {role: key for role, key in label_keys.items() if key not in mask_keys.values()}
    labels = {}
    doubt = ""
    for role, key in label_keys.items():
        labels[role] = _labels(np.asarray(arrays[key]), len(samples[role]), f"{key} in {where}")
        doubt = doubt or _why_no_classes(labels[role], key)
    values, targets = numbered(labels) if labels and not doubt else (np.array([]), {})
    if samples["train"].ndim == 4:
        value_range = value_range or _value_range(list(samples.values()), where)
    splits = {}
    for role, x in samples.items():
        storage = _pixels(x, value_range, where) if value_range else torch.tensor(x, dtype=torch.float32)
        splits[role] = whole_split(role, storage, targets.get(role))
    used = [*sample_keys.values(), *label_keys.values(), *mask_keys.values(), "classes", "mask_classes"]
    unused = [key for key in arrays if key not in used]
    left_out = [f"the arrays {listed(unused, 80)}"] if unused else []
    classes = _class_names(values, arrays)
    if not mask_keys:
        return replace(assembled(name, splits, classes, left_out, keep_copies), label_note=doubt)
    names = arrays.get("mask_classes", () if classes else arrays.get("classes", ()))
    splits, mask_classes = with_masks(splits, arrays, mask_keys, ignore, [str(name) for name in names], where)
    if classes:
        return replace(assembled(name, splits, classes, left_out, keep_copies), mask_classes=mask_classes)
    all_have_masks = {role: replace(split, labels=torch.zeros_like(split.labels)) for role, split in splits.items()}
    return assembled_with_masks(name, all_have_masks, mask_classes, left_out, keep_copies)


def _keys_by_split(arrays: Mapping[str, Any], where: str) -> tuple[dict[str, str], dict[str, str]]:
    """The keys of the samples and those of the labels, each under train, test and validation, in that order."""
    found: dict[tuple[str, str], list[str]] = {}
    for key in arrays:
        kinds = [_KIND_OF_WORD[word] for word in words(key) if word in _KIND_OF_WORD]
        role = role_of(key)
        if kinds and len(words(key)) == 1 and not any(map(role_of, arrays)):
            found.setdefault(("train", kinds[0]), []).append(key)
        elif role not in (None, UNUSED):
            found.setdefault((role, kinds[0] if kinds and len(words(key)) == 2 else "other"), []).append(key)
    samples = {}
    labels = {}
    is_clear = True
    for role in ("train", "test", "validation"):
        sample_keys, label_keys, others = (found.get((role, kind), []) for kind in ("samples", "labels", "other"))
        if len(sample_keys) == 1 and len(label_keys) <= 1:
            samples[role] = sample_keys[0]
            if label_keys:
                labels[role] = label_keys[0]
        elif role == "train" or sample_keys or label_keys or others:
            is_clear = False
    if not is_clear or 0 < len(labels) < len(samples):
        raise InputError(
            f"{where} holds {listed(arrays, 160) or 'nothing'}; it needs train_images and train_labels, or x_train "
            "and y_train, and for a test or val split both its samples and its labels under such names"
        )
    return samples, labels


def _class_names(values: np.ndarray, arrays: Mapping[str, Any]) -> list[str]:
    """The sorted label `values` as text, or their entries in the array `classes`."""
    is_index = values.dtype.kind == "i" and len(values) and values[0] >= 0
    if is_index and "classes" in arrays and values[-1] < len(arrays["classes"]):
        return np.asarray(arrays["classes"]).astype(str)[values].tolist()
    return values.astype(str).tolist()


def _samples(x: np.ndarray, what: str) -> np.ndarray:
    """Vectors (N, D) or images (N, C, H, W)."""
    if x.dtype.kind not in "buif" or x.ndim not in (2, 3, 4) or not x.size:
        raise InputError(
            f"{what} must be numbers shaped (N, D), (N, H, W) or as colour images, not {x.dtype} {x.shape}"
        )
    if not (np.isfinite(x.min()) and np.isfinite(x.max())):
        first = np.flatnonzero(~np.isfinite(x).reshape(len(x), -1).all(1))[0]
        raise InputError(f"{what} has NaN or infinite values, first in sample {first}")
    if x.ndim == 2:
        return x
    images = x[:, None] if x.ndim == 3 else _channels_first(x, what)
    if max(images.shape[2:]) > MAX_SIDE:
        raise InputError(f"{what} has images of {images.shape[2]} x {images.shape[3]}; the limit is {MAX_SIDE} a side")
    return images


def _channels_first(images: np.ndarray, what: str) -> np.ndarray:
    axes = [axis for axis in (1, 3) if images.shape[axis] in (1, 3, 4)]
    if len(axes) == 2:  # a side of 4 is likelier than an alpha channel
        axes = [axis for axis in axes if images.shape[axis] != 4]
    if len(axes) != 1:
        raise InputError(f"cannot tell which axis of {what}, shaped {images.shape}, holds 1, 3 or 4 channels")
    return np.moveaxis(images, axes[0], 1)


def _labels(y: np.ndarray, count: int, what: str) -> np.ndarray:
    """(N,) of whole numbers or strings, if they are classes. Otherwise they stay as they are."""
    is_one_hot = y.ndim == 2 and min(y.shape) > 1 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all()
    if is_one_hot:
        y = y.argmax(1)
    if y.size == count and np.squeeze(y).ndim <= 1:
        y = y.ravel()
    if y.shape[:1] != (count,):
        raise InputError(f"{what} has shape {y.shape}, but there are {count} samples, each needing one label")
    if y.ndim > 1 or (y.dtype.kind == "f" and not (np.isfinite(y) & (y == y.round())).all()):
        return y
    return y.astype(np.int64 if y.dtype.kind in "buif" else str)


def _why_no_classes(y: np.ndarray, key: str) -> str:
    if y.ndim > 1:
        return f"{key} has shape {y.shape}, and a class is one label for each sample"
    if y.dtype.kind == "f":
        return f"{key} has NaN or fractional labels, and classes are whole numbers or strings"
    return ""


def _value_range(images: list[np.ndarray], where: str) -> ValueRange:
    """The values of black and white. Splits of one integer type are judged together, since a small one may be dark."""
    if len({x.dtype for x in images}) == 1 and images[0].dtype.kind == "u":
        images = [np.array([extreme for x in images for extreme in (x.min(), x.max())])]
    ranges = {inferred_range(float(x.min()), float(x.max()), x.dtype.name, where) for x in images}
    if len(ranges) > 1:
        raise InputError(f"the training and test images in {where} have different ranges: {sorted(ranges)}")
    return ranges.pop()


def _pixels(x: np.ndarray, value_range: Sequence[float], where: str) -> Tensor:
    """uint8 if that loses nothing, else float32 in [-1, 1]. Transparent parts become white."""
    low, high = checked_range(value_range, float(x.min()), float(x.max()), where)
    has_alpha = x.ndim == 4 and x.shape[1] == 4
    if x.dtype == np.uint8 and (low, high) == (0, 255) and not has_alpha:
        return torch.from_numpy(np.array(x, order="C"))
    levels = torch.from_numpy(x.astype(np.float32, order="C")).sub_(low).mul_(255 / (high - low))
    if has_alpha:
        levels = (255 - (255 - levels[:, :3]) * levels[:, 3:] / 255).round_()
    if all((part - part.round()).abs().max() < 1e-3 for part in levels.split(1024)):
        return levels.round_().to(torch.uint8)
    return levels.div_(127.5).sub_(1)
