"""A folder of images: class folders, with or without split folders above them, or no folders at all."""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import torch

from diffprobe.datasets.common import Resolution, paired, sides
from diffprobe.datasets.images import decoded
from diffprobe.datasets.splits import DataSplits, whole_split
from diffprobe.errors import InputError

# HEIC is listed so that such photographs raise an error instead of being passed over.
_IMAGE = re.compile(r"\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[pgb]m|jp2|avif|hei[cf])", re.IGNORECASE)
_TRAIN = ("train", "training")
_TEST = ("test", "testing", "val", "valid", "validation")


@dataclass(frozen=True)
class _ImageFile:
    """A file, with the names of the `folders` that it lies in below some root."""

    path: Path
    folders: tuple[str, ...]

    def one_level_down(self) -> "_ImageFile":
        return _ImageFile(self.path, self.folders[1:])


def _visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def _find_images(root: Path) -> list[_ImageFile]:
    """In an order that ignores formats and file systems."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    images = []
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=refuse):
        subfolders[:] = filter(_visible, subfolders)
        folders = tuple(map(_composed, Path(folder).relative_to(root).parts))
        for name in filter(_visible, names):
            if _IMAGE.fullmatch(Path(name).suffix):
                images.append(_ImageFile(Path(folder, name), folders))
    if not images:
        raise InputError(f"there are no images in {root}")
    return sorted(images, key=lambda image: (image.folders, _composed(image.path.stem), image.path.suffix))


def _has_classes(images: list[_ImageFile]) -> bool:
    return any(image.folders for image in images)


def _by_split(images: list[_ImageFile]) -> dict[str, list[_ImageFile]]:
    """The images under `train` and perhaps `test`, with their folders below the split's own."""
    top_folders: dict[str, list[_ImageFile]] = {}
    for image in images:
        top = image.folders[0].lower() if image.folders else ""
        top_folders.setdefault(top, []).append(image.one_level_down())
    trains = [top_folders[name] for name in _TRAIN if name in top_folders]
    tests = [top_folders[name] for name in _TEST if name in top_folders]
    others = [members for name, members in top_folders.items() if name not in _TRAIN + _TEST]
    if not trains:
        return {"train": images}
    train = trains[0]
    train_is_a_class = not tests and len(top_folders) > 1 and not _has_classes(train)
    if train_is_a_class:
        return {"train": images}
    if others:
        raise InputError(f"{others[0][0].path} lies beside the train folder, in no split; move it into one")
    for test in tests:
        if _has_classes(test) == _has_classes(train):
            return {"train": train, "test": test}
    return {"train": train}


def _class_names(images: list[_ImageFile]) -> list[str]:
    classes = sorted({image.folders[0] for image in images if image.folders})
    loose = [image.path for image in images if not image.folders]
    if classes and loose:
        raise InputError(f"{loose[0]} lies beside class folders, so its class is unknown; move it into one")
    return classes


def read_folder(path: str, resolution: Resolution = None, channels: int = 3) -> DataSplits:
    root = Path(path)
    images_by_split = _by_split(_find_images(root))
    classes = _class_names([image for images in images_by_split.values() for image in images])
    label_of = {name: label for label, name in enumerate(classes)}
    splits = {}
    for role, images in images_by_split.items():
        paths = [image.path for image in images]
        labels = torch.tensor([label_of[image.folders[0]] for image in images]) if classes else None
        names = [path.relative_to(root).as_posix() for path in paths]
        splits[role] = whole_split(role, decoded(paths, sides(resolution), channels), labels, names)
    return paired(root.absolute().name, splits["train"], splits.get("test"), classes)
