"""A folder in which each image has a mask of the same name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import torch

from diffprobe.datasets.assembly import assembled_with_masks
from diffprobe.datasets.folder_splits import by_split
from diffprobe.datasets.images import Decoding, decoded
from diffprobe.datasets.listing import File
from diffprobe.datasets.mask_files import Pair, decoded_masks
from diffprobe.datasets.masks import Ignore
from diffprobe.datasets.splits import DataSplits, whole_split
from diffprobe.errors import InputError, listed, reading

_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
_MASK_FOLDERS = ("masks", "mask", "labels", "annotations", "segmentations", "segmentationclass")
_CLASS_FILE = "classes.txt"


@dataclass(frozen=True)
class _Place:
    """Where a file lies: in the folder `parent`/FOLDER/`inner`, with FOLDER that of the images or of the masks."""

    parent: tuple[str, ...]
    inner: tuple[str, ...]
    stem: str


def _place_of(file: File, folder_names: Sequence[str]) -> _Place | None:
    """The innermost folder with a telling name counts, since a whole data set may be called `images`."""
    folders = file.name.parts[:-1]
    for depth in reversed(range(len(folders))):
        if folders[depth].lower() in folder_names:
            return _Place(folders[:depth], folders[depth + 1 :], file.name.stem)
        if folders[depth].lower() in (*_IMAGE_FOLDERS, *_MASK_FOLDERS):
            return None
    return None


def find_masks(pictures: Sequence[File]) -> list[File]:
    """The files in a folder of masks that lies beside a folder of images."""
    parents = {place.parent for file in pictures if (place := _place_of(file, _IMAGE_FOLDERS))}
    return [file for file in pictures if (place := _place_of(file, _MASK_FOLDERS)) and place.parent in parents]


def read_segmentation(
    name: str,
    images: Sequence[File],
    masks: Sequence[File],
    class_names: Sequence[str],
    decoding: Decoding,
    ignore: Ignore,
    where: str,
    left_out: list[str],
    keep_copies: bool,
) -> DataSplits:
    """Training images with no mask serve the denoiser alone."""
    mask_of = _matched(images, masks, where)
    by_role = _by_split([image for image in images if _place_of(image, _IMAGE_FOLDERS)], where, left_out)
    strays = [image.name for image in images if not _place_of(image, _IMAGE_FOLDERS)]
    if strays:
        left_out.append(f"pictures that are in no folder of images or masks: {listed(strays, 60)}")
    pairs = [Pair(image, mask_of.get(image)) for files in by_role.values() for image in files]
    if not any(pair.mask for pair in pairs):
        raise InputError(f"no image in the splits of {where} has a mask")
    pixels = decoded([pair.image for pair in pairs], decoding, where)
    numbered, classes = decoded_masks(pairs, (pixels.shape[2], pixels.shape[3]), ignore, class_names, where)
    found = {}
    start = 0
    for role, files in by_role.items():
        rows = slice(start, start + len(files))
        has_mask = torch.tensor([file in mask_of for file in files])
        split = whole_split(role, pixels[rows], torch.where(has_mask, 0, -1), [str(file.name) for file in files])
        found[role] = replace(split, masks=numbered[rows])
        start = rows.stop
    return assembled_with_masks(name, found, classes.names, left_out, keep_copies)


def _by_split(images: Sequence[File], where: str, left_out: list[str]) -> dict[str, list[File]]:
    """The folder of images says nothing about a split, whether it lies above the splits or below them."""
    originals = {}
    for image in images:
        place = _place_of(image, _IMAGE_FOLDERS)
        assert place is not None
        originals[replace(image, name=PurePosixPath(*place.parent, *place.inner, image.name.name))] = image
    splits = by_split(list(originals), where, left_out)
    return {role: [originals[entry.file] for entry in entries] for role, entries in splits.items()}


def _matched(images: Sequence[File], masks: Sequence[File], where: str) -> dict[File, File]:
    """Each image's mask. Its name may have one more word at its end, as in 001_mask.png."""
    images_at: dict[_Place | None, list[File]] = {}
    for image in images:
        images_at.setdefault(_place_of(image, _IMAGE_FOLDERS), []).append(image)
    mask_of: dict[File, File] = {}
    orphans = []
    for mask in masks:
        place = _place_of(mask, _MASK_FOLDERS)
        assert place is not None
        owners = images_at.get(place) or images_at.get(replace(place, stem=place.stem.rpartition("_")[0]))
        if not owners:
            orphans.append(mask.name)
        elif len(owners) > 1:
            raise InputError(f"{mask.name} in {where} could belong to {listed(file.name for file in owners)}; keep one")
        elif mask_of.setdefault(owners[0], mask) != mask:
            raise InputError(f"{owners[0].name} in {where} has two masks, {mask_of[owners[0]].name} and {mask.name}")
    if orphans:
        raise InputError(f"{where} has masks with no image of their name: {listed(orphans, 160)}")
    return mask_of


def read_class_names(files: Sequence[File]) -> list[str]:
    """The lines of the uppermost classes.txt, if there is one."""
    lists = [file for file in files if file.name.name.lower() == _CLASS_FILE]
    if not lists:
        return []
    file = min(lists, key=lambda file: len(file.name.parts))
    with reading(file.name):
        return [line.strip() for line in file.read().decode("utf-8-sig").rstrip().splitlines()]
