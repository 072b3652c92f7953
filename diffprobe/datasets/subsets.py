"""Seeded, stratified choices of rows. None depends on what the classes are called.

scikit-learn's splitters do depend on that, and their subsets of different sizes are not nested.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from diffprobe.randomness import stream

FOLDS = 5


@dataclass(frozen=True)
class _Shuffle:
    """`rows` in random order, and for each of them its `rank` among its class and the `class_size`."""

    rows: Tensor
    rank: Tensor
    class_size: Tensor


def _shuffle(labels: Tensor, *key: int | str) -> _Shuffle:
    rows = torch.randperm(len(labels), generator=stream(*key))
    _, classes, counts = labels.cpu()[rows].unique(return_inverse=True, return_counts=True)
    grouped, by_class = classes.sort(stable=True)
    rank = torch.empty_like(rows)
    rank[by_class] = torch.arange(len(labels)) - torch.searchsorted(grouped, grouped)
    return _Shuffle(rows, rank, counts[classes])


def balanced_rows(labels: Tensor, size: int, seed: int) -> Tensor:
    """`size` rows taken from the classes in turn, so that each subset lies inside every larger one."""
    shuffle = _shuffle(labels, seed, "subset")
    return shuffle.rows[shuffle.rank.argsort(stable=True)[:size]].sort().values


def stratified_rows(labels: Tensor, size: int, every_class: bool = False) -> Tensor:
    """`size` rows in which the classes keep their shares. Always the same ones, so results are paired."""
    shuffle = _shuffle(labels, "stratified")
    quantile = (shuffle.rank + 0.5) / shuffle.class_size
    if every_class:
        quantile[shuffle.rank == 0] = 0
    return shuffle.rows[quantile.argsort(stable=True)[:size]].sort().values


def first_of_each(groups: Tensor) -> Tensor:
    """(N,): the first row that has each row's group."""
    _, numbers = groups.unique(return_inverse=True)
    rows = torch.arange(len(groups))
    return torch.full_like(rows, len(groups)).scatter_reduce(0, numbers, rows, "amin")[numbers]


def held_out(labels: Tensor, seed: int, folds: int = FOLDS, groups: Tensor | None = None) -> Tensor:
    """Masks (folds, N), each of another fifth of every class. A class's only sample is never held out.

    Rows of one of the `groups` count as one sample, and stay together.
    """
    if groups is not None:
        leaders, followed = first_of_each(groups).unique(return_inverse=True)
        return held_out(labels[leaders], seed, folds)[:, followed]
    shuffle = _shuffle(labels, seed, "folds")
    fold = torch.empty_like(shuffle.rows)
    fold[shuffle.rows] = torch.where(shuffle.class_size > 1, shuffle.rank % FOLDS, -1)
    masks = fold == torch.arange(folds)[:, None]
    return masks[masks.any(1)].to(labels.device)
