"""Data from an .npz file or from arrays in memory."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from diffprobe.datasets.common import MAX_SIDE, paired
from diffprobe.datasets.splits import DataSplits, whole_split
from diffprobe.errors import InputError, reading

MAX_BYTES = 16 * 2**30
_KEYS = {
    "train": [("train_images", "train_labels"), ("x_train", "y_train"), ("X_train", "y_train")],
    "test": [("test_images", "test_labels"), ("x_test", "y_test"), ("X_test", "y_test")],
}


def read_npz(path: str, value_range: Sequence[float] | None = None) -> DataSplits:
    with reading(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > MAX_BYTES:
            raise InputError(f"{path} unpacks to {size / 2**30:.0f} GiB; the limit is 16. Use an image folder")
        with np.load(path, allow_pickle=False) as file:
            return read_arrays(file, Path(path).stem, value_range, where=path)


def read_arrays(
    arrays: Mapping[str, Any], name: str = "arrays", value_range: Sequence[float] | None = None, where: str = "the data"
) -> DataSplits:
    """From train_images, train_labels, test_images and test_labels, or x_train, y_train, x_test and y_test."""
    samples, labels = _by_split(arrays, where)
    values = np.unique(np.concatenate(list(labels.values()))) if labels else np.array([])
    if samples["train"].ndim == 4:
        value_range = value_range or _value_range(list(samples.values()), where)
    splits = {}
    for role, x in samples.items():
        storage = _pixels(x, value_range, where) if value_range else torch.tensor(x, dtype=torch.float32)
        targets = torch.from_numpy(np.searchsorted(values, labels[role].astype(values.dtype))) if labels else None
        splits[role] = whole_split(role, storage, targets)
    return paired(name, splits["train"], splits.get("test"), _class_names(values, arrays))


def _by_split(arrays: Mapping[str, Any], where: str) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The checked samples, and the labels if there are any, under `train` and `test`."""
    samples = {}
    labels = {}
    for role, spellings in _KEYS.items():
        for x_key, y_key in spellings:
            if x_key in arrays:
                samples[role] = _samples(np.asarray(arrays[x_key]), f"{x_key} in {where}")
                if y_key in arrays:
                    labels[role] = _labels(np.asarray(arrays[y_key]), len(samples[role]), f"{y_key} in {where}")
    misnamed_test = "test" not in samples and any("test" in key.lower() for key in arrays)
    partly_labelled = 0 < len(labels) < len(samples)
    if "train" not in samples or misnamed_test or partly_labelled:
        raise InputError(
            f"{where} holds {', '.join(arrays) or 'nothing'}; it needs train_images, train_labels, test_images and "
            "test_labels, or x_train, y_train, x_test and y_test"
        )
    return samples, labels


def _class_names(values: np.ndarray, arrays: Mapping[str, Any]) -> list[str]:
    """The sorted label `values` as text, or their entries in the array `classes`."""
    if values.dtype.kind == "i" and "classes" in arrays and values[0] >= 0 and values[-1] < len(arrays["classes"]):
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
    is_one_hot = y.ndim == 2 and min(y.shape) > 1 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all()
    if is_one_hot:
        y = y.argmax(1)
    if y.size != count or np.squeeze(y).ndim > 1:
        raise InputError(f"{what} has shape {y.shape}, but there are {count} samples, each needing one label")
    if y.dtype.kind == "f" and not (np.isfinite(y) & (y == y.round())).all():
        raise InputError(f"{what} has NaN or fractional labels; classes must be whole numbers or strings")
    return y.ravel().astype(np.int64 if y.dtype.kind in "buif" else str)


def _value_range(images: list[np.ndarray], where: str) -> tuple[float, float]:
    """The values of black and white, if the data leave no doubt."""
    ranges = set()
    for x in images:
        low = float(x.min())
        high = float(x.max())
        if x.dtype == np.uint8 or (low >= 0 and 64 <= high <= 255):
            ranges.add((0, 255))
        elif x.dtype == np.uint16 and high > 16383:
            ranges.add((0, 65535))
        elif low >= -1e-3 and 0.25 <= high <= 1.001:
            ranges.add((0, 1))
        elif -1.001 <= low <= -0.75 and high <= 1.001:
            ranges.add((-1, 1))
        else:
            raise InputError(
                f"{where} has {x.dtype} images from {low:.4g} to {high:.4g}, which is not clearly 0 to 1, -1 to 1 "
                "or 0 to 255; save them as uint8, or give value_range"
            )
    if len(ranges) > 1:
        raise InputError(f"the training and test images in {where} have different ranges: {sorted(ranges)}")
    return ranges.pop()


def _pixels(x: np.ndarray, value_range: Sequence[float], where: str) -> Tensor:
    """uint8 if that loses nothing, else float32 in [-1, 1]. Transparent parts become white."""
    if len(value_range) != 2 or value_range[0] >= value_range[1]:
        raise InputError(f"value_range must be the values of black and white, not {value_range}")
    low, high = value_range
    rounding = (high - low) / 500
    if x.min() < low - rounding or x.max() > high + rounding:
        raise InputError(f"{where} has values from {x.min()} to {x.max()}, outside value_range {value_range}")
    has_alpha = x.ndim == 4 and x.shape[1] == 4
    if x.dtype == np.uint8 and (low, high) == (0, 255) and not has_alpha:
        return torch.from_numpy(np.array(x, order="C"))
    levels = torch.from_numpy(x.astype(np.float32, order="C")).sub_(low).mul_(255 / (high - low))
    if has_alpha:
        levels = (255 - (255 - levels[:, :3]) * levels[:, 3:] / 255).round_()
    if all((part - part.round()).abs().max() < 1e-3 for part in levels.split(1024)):
        return levels.round_().to(torch.uint8)
    return levels.div_(127.5).sub_(1)
