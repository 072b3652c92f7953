"""The data sets that have a name."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from diffprobe.datasets.arrays import read_arrays
from diffprobe.datasets.common import Resolution, paired, sides
from diffprobe.datasets.images import decoded
from diffprobe.errors import reading, require_choice, require_positive
from diffprobe.evaluation.data import DataSplits, whole
from diffprobe.files import cache_home
from diffprobe.randomness import stream
from diffprobe.theory import Mixture


def data_root(root: str | None = None) -> Path:
    return Path(root or os.environ.get("DIFFPROBE_DATA") or cache_home() / "data").expanduser().absolute()


@contextmanager
def _fetching(name: str, root: str | None) -> Iterator[Path]:
    folder = data_root(root)
    cache_home().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_home() / f"{name}.lock"), reading(f"{name} from {folder}, or download it there"):
        yield folder


def _torchvision(kind: str, folder: Path, **arguments: Any) -> Any:
    from torchvision import datasets

    return getattr(datasets, kind)(folder, download=True, **arguments)


def _cifar(name: str, root: str | None, coarse: bool = False) -> DataSplits:
    splits = []
    with _fetching(name, root) as folder:
        for role in ("train", "test"):
            part = _torchvision(name.upper(), folder, train=role == "train")
            labels, classes = part.targets, part.classes
            if coarse:  # torchvision has just verified both files' checksums
                files = ((folder / part.base_folder / file).read_bytes() for file in (role, "meta"))
                entries, meta = (pickle.loads(content, encoding="latin1") for content in files)
                labels, classes = entries["coarse_labels"], meta["coarse_label_names"]
            images = torch.from_numpy(part.data).permute(0, 3, 1, 2).contiguous()
            splits.append(whole(role, images, torch.tensor(labels)))
    return replace(paired(name + "_coarse" * coarse, splits[0], splits[1], classes), shuffled=True)


def read_cifar10(root: str | None = None) -> DataSplits:
    return _cifar("cifar10", root)


def read_cifar100(root: str | None = None, labels: str = "fine") -> DataSplits:
    require_choice("CIFAR-100 labels", labels, ("fine", "coarse"))
    return _cifar("cifar100", root, labels == "coarse")


def read_flowers(root: str | None = None, resolution: Resolution = None, channels: int = 3) -> DataSplits:
    """Trains on the official training and validation splits together, as is usual for linear probes."""
    with _fetching("flowers102", root) as folder:
        train, val, test = (_torchvision("Flowers102", folder, split=split) for split in ("train", "val", "test"))
    splits = []
    for role, parts in (("train", [train, val]), ("test", [test])):
        files = [file for part in parts for file in part._image_files]
        labels = torch.tensor([label for part in parts for label in part._labels])
        images = decoded(files, sides(resolution or 64), channels)
        splits.append(whole(role, images, labels, [file.name for file in files]))
    return paired("flowers102", splits[0], splits[1], train.classes)


def read_digits() -> DataSplits:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.round(digits.images * 255 / 16).astype(np.uint8)
    return read_arrays({"x_train": images, "y_train": digits.target}, "digits")


def draw_molrg(
    train_size: int = 6000, test_size: int = 6000, test_sets: int = 5, **mixture_arguments: Any
) -> DataSplits:
    """The test split is `test_sets` sets of `test_size`, each from its own seed, one after the other."""
    require_positive(train_size=train_size, test_size=test_size, test_sets=test_sets)
    mixture = Mixture(**mixture_arguments)
    train = whole("train", *mixture.sample(train_size, stream(mixture.seed, "train")))
    tests = [mixture.sample(test_size, stream(mixture.seed, "test", index)) for index in range(test_sets)]
    test = whole("test", torch.cat([x for x, _ in tests]), torch.cat([y for _, y in tests]))
    classes = [str(label) for label in range(mixture.classes)]
    return DataSplits("molrg", train, test, train, classes, mixture=mixture)
