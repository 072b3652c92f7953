"""The data sets that have a name. Official splits are taken as they are, so that results can be compared."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch

from diffprobe.cache_files import cache_home, one_at_a_time
from diffprobe.datasets.assembly import hold_out_test
from diffprobe.datasets.images import Decoding, decoded
from diffprobe.datasets.listing import File
from diffprobe.datasets.resizing import Resolution, sides
from diffprobe.datasets.splits import DataSplits, whole_split
from diffprobe.errors import reading, require_choice, require_positive
from diffprobe.randomness import stream
from diffprobe.theory import Mixture


def data_root(root: str | None = None) -> Path:
    return Path(root or os.environ.get("DIFFPROBE_DATA") or cache_home() / "data").expanduser().absolute()


@contextmanager
def _fetching(name: str, root: str | None) -> Iterator[Path]:
    folder = data_root(root)
    with one_at_a_time(name), reading(f"{name} from {folder}, or download it there"):
        yield folder


def _torchvision(kind: str, folder: Path, **arguments: Any) -> Any:
    from torchvision import datasets

    return getattr(datasets, kind)(folder, download=True, **arguments)


def _cifar(name: str, root: str | None, coarse: bool = False) -> DataSplits:
    splits = {}
    with _fetching(name, root) as folder:
        for role in ("train", "test"):
            dataset = _torchvision(name.upper(), folder, train=role == "train")
            labels = dataset.targets
            classes = dataset.classes
            if coarse:
                labels = _cifar_file(folder / dataset.base_folder / role)["coarse_labels"]
                classes = _cifar_file(folder / dataset.base_folder / "meta")["coarse_label_names"]
            images = torch.from_numpy(dataset.data).permute(0, 3, 1, 2).contiguous()
            splits[role] = whole_split(role, images, torch.tensor(labels))
    name = f"{name}_coarse" if coarse else name
    return DataSplits(name, splits["train"], splits["test"], splits["train"], classes, shuffled=True)


def _cifar_file(path: Path) -> dict[str, Any]:
    """The pickle is safe to open, because torchvision has just verified its checksum."""
    return pickle.loads(path.read_bytes(), encoding="latin1")


def read_cifar10(root: str | None = None) -> DataSplits:
    return _cifar("cifar10", root)


def read_cifar100(root: str | None = None, labels: str = "fine") -> DataSplits:
    require_choice("CIFAR-100 labels", labels, ("fine", "coarse"))
    return _cifar("cifar100", root, labels == "coarse")


def read_flowers(root: str | None = None, resolution: Resolution = None, channels: int = 3) -> DataSplits:
    """Trains on the official training and validation splits together, as is usual for linear probes."""
    from scipy.io import loadmat

    with _fetching("flowers102", root) as folder:
        classes = _torchvision("Flowers102", folder).classes  # this downloads the files and verifies them
        flowers = folder / "flowers-102"
        official = loadmat(flowers / "setid.mat", squeeze_me=True)
        labels = torch.tensor(loadmat(flowers / "imagelabels.mat", squeeze_me=True)["labels"].tolist()) - 1
    numbers_by_split = {
        "train": official["trnid"].tolist() + official["valid"].tolist(),
        "test": official["tstid"].tolist(),
    }
    splits = {}
    for role, numbers in numbers_by_split.items():
        names = [f"image_{number:05d}.jpg" for number in numbers]
        files = [File(PurePosixPath(name), str(flowers / "jpg" / name)) for name in names]
        images = decoded(files, Decoding(sides(resolution or 64), channels), str(flowers / "jpg"))
        splits[role] = whole_split(role, images, labels[torch.tensor(numbers) - 1], names)
    return DataSplits("flowers102", splits["train"], splits["test"], splits["train"], classes)


def read_digits() -> DataSplits:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.round(digits.images[:, None] * 255 / 16).astype(np.uint8)
    train, test = hold_out_test(whole_split("train", torch.from_numpy(images), torch.from_numpy(digits.target)))
    return DataSplits("digits", train, test, train, [str(label) for label in digits.target_names])


def draw_molrg(
    train_size: int = 6000, test_size: int = 6000, test_sets: int = 5, **mixture_arguments: Any
) -> DataSplits:
    """The test split is `test_sets` sets of `test_size`, each from its own seed, one after the other.

    One more such set is the validation split.
    """
    require_positive(train_size=train_size, test_size=test_size, test_sets=test_sets)
    mixture = Mixture(**mixture_arguments)
    train = whole_split("train", *mixture.sample(train_size, stream(mixture.seed, "train")))
    tests = [mixture.sample(test_size, stream(mixture.seed, "test", index)) for index in range(test_sets)]
    test = whole_split("test", torch.cat([x for x, _ in tests]), torch.cat([y for _, y in tests]))
    validation = whole_split("validation", *mixture.sample(test_size, stream(mixture.seed, "validation")))
    classes = [str(label) for label in range(mixture.classes)]
    return DataSplits("molrg", train, test, train, classes, mixture=mixture, validation=validation)
