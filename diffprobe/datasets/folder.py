"""A folder of images: class folders, with or without split folders above them, or no folders at all."""

import os
import re
import unicodedata
from pathlib import Path

import torch

from diffprobe.datasets.common import Resolution, paired, sides
from diffprobe.datasets.images import decoded
from diffprobe.errors import InputError
from diffprobe.evaluation.data import DataSplits, whole

# HEIC is listed so that such photographs raise an error instead of being passed over.
_IMAGE = re.compile(r"\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[pgb]m|jp2|avif|hei[cf])", re.IGNORECASE)
_TRAIN, _TEST = ("train", "training"), ("test", "testing", "val", "valid", "validation")


def _visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")


def _images(root: Path) -> dict[Path, tuple[str, ...]]:
    """Each image with the parts of its path under `root`, in an order that ignores formats and file systems."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    found = {}
    for folder, folders, names in os.walk(root, followlinks=True, onerror=refuse):
        folders[:] = filter(_visible, folders)
        for path in (Path(folder, name) for name in filter(_visible, names)):
            if _IMAGE.fullmatch(path.suffix):
                found[path] = tuple(unicodedata.normalize("NFC", part) for part in path.relative_to(root).parts)
    return dict(sorted(found.items(), key=lambda item: (item[1][:-1], Path(item[1][-1]).stem, item[1][-1])))


def _split_files(root: Path) -> dict[str, dict[Path, tuple[str, ...]]]:
    """For each split, its images with their paths below the split's folder."""
    images = _images(root)
    if not images:
        raise InputError(f"there are no images in {root}")
    tops: dict[str, dict[Path, tuple[str, ...]]] = {}
    for path, parts in images.items():
        tops.setdefault(parts[0].lower(), {})[path] = parts[1:]
    train = next((tops[name] for name in _TRAIN if name in tops), None)
    tests = [tops[name] for name in _TEST if name in tops]
    if train is None or (not tests and len(tops) > 1 and all(len(parts) == 1 for parts in train.values())):
        return {"train": images}  # a class may be called "train"
    others = [files for name, files in tops.items() if name not in _TRAIN + _TEST]
    if others:
        raise InputError(f"{next(iter(others[0]))} lies beside the train folder, in no split; move it into one")

    def labelled(files: dict[Path, tuple[str, ...]]) -> bool:
        return any(len(parts) > 1 for parts in files.values())

    test = next((files for files in tests if labelled(files) == labelled(train)), None)
    return {"train": train} | ({"test": test} if test else {})


def read_folder(path: str, resolution: Resolution = None, channels: int = 3) -> DataSplits:
    root = Path(path)
    files = _split_files(root)
    everything = {file: parts for split in files.values() for file, parts in split.items()}
    classes = sorted({parts[0] for parts in everything.values() if len(parts) > 1})
    for loose in (file for file, parts in everything.items() if classes and len(parts) == 1):
        raise InputError(f"{loose} lies beside class folders, so its class is unknown; move it into one")
    index, splits = {name: label for label, name in enumerate(classes)}, {}
    for role, members in files.items():
        labels = torch.tensor([index[parts[0]] for parts in members.values()]) if classes else None
        names = [file.relative_to(root).as_posix() for file in members]
        splits[role] = whole(role, decoded(list(members), sides(resolution), channels), labels, names)
    return paired(root.absolute().name, splits["train"], splits.get("test"), classes)
