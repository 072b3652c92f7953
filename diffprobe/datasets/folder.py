"""A folder or a zip archive of images, with or without splits and labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from diffprobe.datasets.assembly import assembled
from diffprobe.datasets.folder_labels import (
    Labelling,
    Splits,
    from_column,
    from_folders,
    from_tables,
    inferred,
    with_listed_splits,
)
from diffprobe.datasets.folder_splits import by_split
from diffprobe.datasets.images import Decoding, decoded, is_image
from diffprobe.datasets.label_files import ImageIndex, find_tables, read_label_table
from diffprobe.datasets.labels import numbered
from diffprobe.datasets.listing import File, list_files
from diffprobe.datasets.masks import IGNORED, Ignore
from diffprobe.datasets.resizing import Resolution, sides
from diffprobe.datasets.roles import role_of, words
from diffprobe.datasets.segmentation_folder import find_masks, read_class_names, read_segmentation
from diffprobe.datasets.splits import DataSplits, Split, whole_split
from diffprobe.errors import InputError, listed, require_choice
from diffprobe.files import as_text


def read_folder(
    path: str,
    resolution: Resolution = None,
    channels: int = 3,
    value_range: Sequence[float] | None = None,
    labels: str = "auto",
    label_column: str | None = None,
    keep_copies: bool = False,
    ignore: Ignore = IGNORED,
) -> DataSplits:
    """`path` is a folder, a zip archive, or a file of labels that lies above its images."""
    require_choice("source of labels", labels, ("auto", "folders", "none"))
    given = Path(path)
    if not given.exists():
        raise InputError(f"there is nothing at {given}")
    root = given if given.is_dir() or given.suffix.lower() == ".zip" else given.parent
    listing = list_files(root)
    images = [file for file in listing.files if is_image(file)]
    if not images:
        raise InputError(f"there are no images in {root}")
    left_out = listing.left_out
    name = as_text(root.absolute().name if root.is_dir() else root.stem)
    decoding = Decoding(sides(resolution), channels, value_range)

    masks = [] if labels == "folders" else find_masks(images)
    images = _without(images, masks)
    if masks and root == given and labels == "auto" and label_column is None:
        class_names = read_class_names(listing.files)
        return read_segmentation(name, images, masks, class_names, decoding, ignore, path, left_out, keep_copies)
    if root != given:
        labelling = _from_named_file(given, listing.files, images, label_column, left_out)
    else:
        splits = by_split(images, path, left_out)
        if labels == "none":
            labelling = Labelling(splits)
        elif labels == "folders":
            labelling = from_folders(splits, path)
        else:
            labelling = _from_folder(listing.files, splits, label_column, path, left_out)
    left_out += labelling.left_out + _other_files(listing.files, labelling)
    labelled = _without_unlabelled_splits(labelling, left_out)
    classes, targets = _classes(labelled, labelling.are_folder_names)
    found = _decoded_splits(labelled, targets, decoding, str(root))
    data = assembled(name, found, classes, left_out, keep_copies)
    return replace(data, label_note=labelling.source or labelling.doubt)


def _without(files: Sequence[File], others: Sequence[File]) -> list[File]:
    excluded = set(others)
    return [file for file in files if file not in excluded]


def _from_folder(
    files: Sequence[File], splits: Splits, label_column: str | None, where: str, left_out: list[str]
) -> Labelling:
    tables = find_tables(files, [entry for entries in splits.values() for entry in entries], label_column)
    splits = with_listed_splits(splits, tables, left_out)
    if len(splits) == 1:
        unread = [file.name for file in files if _may_list_a_split(file)]
        if unread:
            left_out.append(f"any split in {listed(unread, 60)}, which could not be matched with the images")
    if label_column is not None:
        return from_column(splits, tables, label_column, where)
    return inferred(splits, tables, where)


def _may_list_a_split(file: File) -> bool:
    return not is_image(file) and (
        role_of(file.name.stem) in ("validation", "test") or "split" in words(file.name.stem)
    )


def _from_named_file(
    path: Path, files: Sequence[File], images: Sequence[File], label_column: str | None, left_out: list[str]
) -> Labelling:
    named = [file for file in files if Path(file.path) == path]
    table = read_label_table(named[0], ImageIndex(images), label_column, is_named_by_user=True) if named else None
    if table is None:
        raise InputError(f"no column of {path} names the images in its folder")
    if not table.labels:
        raise InputError(table.doubt or f"{path} has no column of labels")
    if len(table.labels) < len(images):
        left_out.append(f"{len(images) - len(table.labels):,} images that {path.name} does not name")
    named_images = [image for image in images if image in table.labels]
    splits = with_listed_splits(by_split(named_images, str(path.parent), left_out), [table], left_out)
    return from_tables(splits, [table])


def _other_files(files: Sequence[File], labelling: Labelling) -> list[str]:
    """A class whose files are all of an unknown kind must not vanish without a word."""
    others = [file for file in files if not is_image(file) and str(file.name) not in labelling.source]
    kinds = Counter(file.name.suffix.lower() or "with no suffix" for file in others)
    if not kinds:
        return []
    return [f"files that are no images: {listed((f'{count:,} {kind}' for kind, count in kinds.most_common()), 60)}"]


def _without_unlabelled_splits(labelling: Labelling, left_out: list[str]) -> Splits:
    """A competition's test images have no labels, so they are not even decoded."""
    kept = {}
    for role, entries in labelling.splits.items():
        if role == "train" or not labelling.source or any(entry.label for entry in entries):
            kept[role] = entries
        else:
            left_out.append(f"the {len(entries):,} {role} images, which have no labels")
    return kept


def _decoded_splits(splits: Splits, targets: dict[str, Tensor], decoding: Decoding, where: str) -> dict[str, Split]:
    """All are decoded together, so that they get one value range and one report of damaged files."""
    pixels = decoded([entry.file for entries in splits.values() for entry in entries], decoding, where)
    storages = pixels.split([len(entries) for entries in splits.values()])
    found = {}
    for (role, entries), storage in zip(splits.items(), storages, strict=True):
        found[role] = whole_split(role, storage, targets[role], [str(entry.file.name) for entry in entries])
    return found


def _classes(splits: Splits, are_folder_names: bool) -> tuple[list[str], dict[str, Tensor]]:
    """Folders are sorted as text, as in torchvision. Numbers from a file keep their order as numbers."""
    classes, targets = numbered(
        {role: np.array([entry.label for entry in entries]) for role, entries in splits.items()}
    )
    names = classes.tolist()
    if are_folder_names or not names or not all(name.isdecimal() for name in names):
        return names, targets
    order = sorted(range(len(names)), key=lambda label: int(names[label]))
    renumbered = torch.tensor([*np.argsort(order), -1])  # the last entry serves the label -1
    return [names[label] for label in order], {role: renumbered[labels] for role, labels in targets.items()}
