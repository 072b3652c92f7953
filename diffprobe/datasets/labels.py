"""From labels as people store them to classes."""

from collections.abc import Collection, Mapping

import numpy as np
import torch
from torch import Tensor

_WORDS_FOR_NO_LABEL = ("", "unlabeled", "unlabelled")


def numbered(labels: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict[str, Tensor]]:
    """The sorted classes, and each split's labels as positions among them, with -1 for no label."""
    values = np.unique(np.concatenate(list(labels.values())))
    blanks = _blanks(values.astype(str).tolist())
    is_class = np.array([value not in blanks for value in values.astype(str).tolist()], bool)
    positions = np.where(is_class, is_class.cumsum() - 1, -1)
    targets = {}
    for role, own in labels.items():
        targets[role] = torch.from_numpy(positions[np.searchsorted(values, own.astype(values.dtype))])
    return values[is_class], targets


def _blanks(values: Collection[str]) -> set[str]:
    """The values that stand for no label. A lone negative number does, except -1 as the opposite of 1."""
    blanks = {value for value in values if value.lower() in _WORDS_FOR_NO_LABEL}
    negatives = {value for value in values if value.startswith("-") and value[1:].isdecimal()}
    if len(negatives) == 1 and set(values) - blanks != {"-1", "1"}:
        blanks |= negatives
    return blanks
