"""torch Datasets, read once into arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset

from diffprobe.datasets.arrays import MAX_BYTES
from diffprobe.datasets.images import Decoding, fitted, upright
from diffprobe.datasets.roles import UNUSED, role_of
from diffprobe.errors import InputError, listed
from diffprobe.progress import progress_bar
from diffprobe.randomness import keyed

_SAMPLE_KEYS = ("image", "img", "images", "pixel_values", "x")
_LABEL_KEYS = ("label", "labels", "target", "class", "y")


def is_dataset(data: Any) -> bool:
    """A Hugging Face data set has the same two methods, and is no subclass."""
    return isinstance(data, Dataset) or hasattr(data, "column_names")


def as_arrays(datasets: Mapping[str, Any], decoding: Decoding) -> dict[str, Any]:
    """From a data set for each split, under names such as train, val and test. `decoding` applies to PIL images."""
    arrays: dict[str, Any] = {}
    for name, dataset in datasets.items():
        role = role_of(name)
        if role in (None, UNUSED) or f"{role}_images" in arrays:
            raise InputError(f"the data sets are called {listed(datasets)}; call them train, validation and test")
        samples, labels = _read(dataset, decoding, f"the {role} data set")
        arrays[f"{role}_images"] = samples
        if labels:
            arrays[f"{role}_labels"] = np.array(labels)
    names = {classes for dataset in datasets.values() for classes in _class_lists(dataset)}
    if len(names) > 1:
        raise InputError("the data sets have different `classes`, so their labels do not mean the same")
    if names:
        arrays["classes"] = np.array(names.pop())
    return arrays


def _class_lists(dataset: Any) -> list[tuple[str, ...]]:
    """The names of the classes, once for each data set that this one is made of."""
    if isinstance(dataset, Subset):
        return _class_lists(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        return [classes for part in dataset.datasets for classes in _class_lists(part)]
    return [tuple(dataset.classes)] if hasattr(dataset, "classes") else []


def _read(dataset: Any, decoding: Decoding, what: str) -> tuple[np.ndarray, list[Any]]:
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__") or not len(dataset):
        raise InputError(f"{what} is empty or has no length; give a map-style Dataset")
    samples: list[np.ndarray] = []
    labels = []
    # A random transform gives the same images each time, and leaves the caller's generator alone.
    with keyed("torch dataset"), progress_bar(len(dataset), "read", "sample") as bar:
        for row in range(len(dataset)):
            sample, label = _parts(dataset[row], what)
            samples.append(fitted(upright(sample), decoding) if isinstance(sample, Image.Image) else _plain(sample))
            if label is not None:
                labels.append(_plain(label))
            if samples[-1].shape != samples[0].shape:
                raise InputError(
                    f"{what} has samples of shapes {samples[0].shape} and {samples[-1].shape}; resize them"
                )
            if samples[0].nbytes * len(dataset) > MAX_BYTES:
                raise InputError(f"{what} is larger than 16 GiB; use an image folder")
            bar.update()
    return np.stack(samples), labels


def _parts(item: Any, what: str) -> tuple[Any, Any]:
    """The sample, and its label or None."""
    if isinstance(item, Mapping):
        keys = [key for key in _SAMPLE_KEYS if key in item]
        if not keys:
            raise InputError(f"the items of {what} have the keys {listed(item)}; call them image and label")
        return item[keys[0]], next((item[key] for key in _LABEL_KEYS if key in item), None)
    if isinstance(item, tuple | list):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _plain(value: Any) -> np.ndarray:
    return value.detach().cpu().numpy() if torch.is_tensor(value) else np.asarray(value)
