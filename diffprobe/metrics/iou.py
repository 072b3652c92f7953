"""Intersection over union, from what each image adds to the confusion matrix."""

from dataclasses import replace

import torch
from torch import Tensor

from diffprobe.metrics.uncertainty import Estimate, from_influence


def overlaps(predicted: Tensor, truth: Tensor, classes: int) -> Tensor:
    """For classes (B, H, W): the pixels in each class's intersection and in its union, (B, 2, classes).

    Pixels whose truth is beyond the classes count for nothing.
    """
    truth = truth.flatten(1).long().clamp(max=classes)
    predicted = predicted.flatten(1).masked_fill(truth == classes, classes)
    ones = torch.ones(1, dtype=torch.long, device=truth.device).expand_as(truth)

    def count(labels: Tensor) -> Tensor:
        return ones.new_zeros(len(labels), classes + 1).scatter_add_(1, labels, ones)[:, :classes]

    intersection = count(truth.masked_fill(predicted != truth, classes))
    return torch.stack([intersection, count(truth) + count(predicted) - intersection], 1)


def class_iou(counts: Tensor) -> Tensor:
    """(N, 2, classes) -> (classes,), which is NaN for a class whose union is empty."""
    intersection, union = counts.double().sum(0)
    return intersection / union


def mean_iou(counts: Tensor, is_counted: Tensor | None = None) -> Estimate:
    """The mean over the classes with a union, from `overlaps` (N, 2, classes). The images are the samples.

    With `is_counted` (N,), it is the value of those images alone, paired with any other value on all N.
    """
    if is_counted is None:
        is_counted = torch.ones(len(counts), dtype=torch.bool)
    counts = counts.double() * is_counted[:, None, None]
    total = counts.sum(0)
    value = _mean_of_classes(total)
    count = int(is_counted.sum())
    # A rare class lies in few images, so its IoU is far from linear in them. The jackknife allows for that.
    without = _mean_of_classes(total - counts)
    changes = (without[is_counted].mean() - without) * is_counted
    variance = (1 - 1 / count) * float(changes.square().sum())
    estimate = from_influence(float(value), changes, variance)
    return replace(estimate, low=max(estimate.low, 0), high=min(estimate.high, 1), count=count)


def _mean_of_classes(totals: Tensor) -> Tensor:
    """(..., 2, classes) -> (...)."""
    return (totals[..., 0, :] / totals[..., 1, :]).nanmean(-1).nan_to_num()
