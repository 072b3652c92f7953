"""Seeded, stratified choices of rows. None depends on what the classes are called."""

import torch
from torch import Tensor

from diffprobe.randomness import stream


def _class_ranks(labels: Tensor, *key: int | str) -> tuple[Tensor, Tensor, Tensor]:
    """A shuffle of the rows; then, for each shuffled row, its position in its class and that class's size."""
    order = torch.randperm(len(labels), generator=stream(*key))
    _, classes, counts = labels.cpu()[order].unique(return_inverse=True, return_counts=True)
    grouped, by_class = classes.sort(stable=True)
    ranks = torch.empty_like(order)
    ranks[by_class] = torch.arange(len(labels)) - torch.searchsorted(grouped, grouped)
    return order, ranks, counts[classes]


def balanced_rows(labels: Tensor, size: int, seed: int) -> Tensor:
    """`size` rows taken from the classes in turn, so that each subset lies inside every larger one."""
    order, ranks, _ = _class_ranks(labels, seed, "subset")
    return order[ranks.argsort(stable=True)[:size]].sort().values


def stratified_rows(labels: Tensor, size: int) -> Tensor:
    """`size` rows in which the classes keep their shares. Always the same ones, so results are paired."""
    order, ranks, counts = _class_ranks(labels, "stratified")
    return order[((ranks + 0.5) / counts).argsort(stable=True)[:size]].sort().values


def held_out(labels: Tensor, seed: int, folds: int = 5) -> Tensor:
    """Masks (folds, N), each of another fifth of every class. A class's only sample is never held out."""
    order, ranks, counts = _class_ranks(labels, seed, "folds")
    fold = torch.empty_like(order)
    fold[order] = torch.where(counts > 1, ranks % 5, -1)
    masks = fold == torch.arange(folds)[:, None]
    return masks[masks.any(1)].to(labels.device)
