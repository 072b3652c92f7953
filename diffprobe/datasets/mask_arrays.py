"""The masks among a user's arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from diffprobe.datasets.masks import Ignore, MaskClasses
from diffprobe.datasets.roles import role_of, words
from diffprobe.datasets.splits import Split
from diffprobe.errors import InputError, listed


def find_mask_keys(
    arrays: Mapping[str, Any], sample_keys: Mapping[str, str], label_keys: Mapping[str, str], where: str
) -> dict[str, str]:
    """By split: keys such as train_masks, or else those of whole labels that have a height and a width."""
    named = [key for key in arrays if {"mask", "masks"} & set(words(key)) and np.ndim(arrays[key]) > 2]
    keys = {role_of(key) or "train": key for key in named}
    if not named:
        return dict(label_keys) if label_keys and _are_masks(np.asarray(arrays[label_keys["train"]])) else {}
    if len(keys) < len(named) or keys.keys() != sample_keys.keys():
        raise InputError(
            f"{where} has the masks {listed(named, 80)} for {listed(sample_keys.values(), 80)}; "
            "each split needs one array of masks, such as train_masks"
        )
    return keys


def _are_masks(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "bui" and labels.ndim > 2 and np.squeeze(labels[0]).ndim == 2


def with_masks(
    splits: Mapping[str, Split],
    arrays: Mapping[str, Any],
    keys: Mapping[str, str],
    ignore: Ignore,
    names: Sequence[str],
    where: str,
) -> tuple[dict[str, Split], list[str]]:
    """The splits with their masks, and the names of the masks' classes."""
    given = {
        role: _masks(np.asarray(arrays[key]), len(splits[role]), f"{key} in {where}") for role, key in keys.items()
    }
    found = np.unique(np.concatenate([np.unique(masks) for masks in given.values()]))
    classes = MaskClasses.among(found.astype(np.int64), ignore, names, where)
    completed = {}
    for role, split in splits.items():
        numbered = np.stack([classes.numbered(mask) for mask in given[role]])
        completed[role] = replace(split, masks=torch.from_numpy(numbered))
    return completed, classes.names


def _masks(masks: np.ndarray, count: int, what: str) -> np.ndarray:
    """(N, H, W) of whole numbers."""
    if masks.ndim == 4 and 1 in (masks.shape[1], masks.shape[3]):
        masks = masks.squeeze(1 if masks.shape[1] == 1 else 3)
    if masks.ndim != 3 or len(masks) != count or masks.dtype.kind not in "buif":
        raise InputError(f"{what} must be ({count}, H, W) with a class for each pixel, not {masks.dtype} {masks.shape}")
    if masks.dtype.kind == "f" and not all((np.isfinite(mask) & (mask == mask.round())).all() for mask in masks):
        raise InputError(f"{what} has NaN or fractional values, and classes are whole numbers")
    return masks
