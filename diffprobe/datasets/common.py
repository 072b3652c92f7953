"""Steps that several readers take."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.datasets.splits import DataSplits, Split
from diffprobe.datasets.subsets import held_out
from diffprobe.errors import InputError

MAX_SIDE = 2048
Resolution = int | Sequence[int] | None


def sides(resolution: Resolution) -> tuple[int, int] | None:
    if resolution is None:
        return None
    pair = (resolution, resolution) if isinstance(resolution, int) else tuple(resolution)
    if len(pair) != 2 or not all(1 <= side <= MAX_SIDE for side in pair):
        raise InputError(f"resolution must be one or two numbers from 1 to {MAX_SIDE}, not {resolution}")
    return pair[0], pair[1]


def resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, C, H, W), cropped about the centre to the proportions of `size` and then scaled to it."""
    if images.ndim != 4:
        raise InputError(f"resolution applies to images, not to samples of shape {tuple(images.shape[1:])}")
    if images.shape[2:] == size:
        return images
    scale = min(images.shape[2] / size[0], images.shape[3] / size[1])
    for axis, side in zip((2, 3), size, strict=True):
        kept = max(1, round(side * scale))
        images = images.narrow(axis, (images.shape[axis] - kept) // 2, kept)
    result = images.new_empty(*images.shape[:2], *size)
    for part, into in zip(images.split(256), result.split(256), strict=True):
        scaled = F.interpolate(part.float(), size, mode="bicubic", antialias=True)
        if images.dtype == torch.uint8:
            into.copy_(scaled.round_().clamp_(0, 255))
        else:
            into.copy_(scaled.clamp_(-1, 1))
    return result


def paired(name: str, train: Split, test: Split | None, classes: Sequence[str]) -> DataSplits:
    """Without a test split, a fifth of each class becomes one. Unlabelled data are all kept for training."""
    if test is None:
        train, test = _hold_out_test(train, is_labelled=bool(classes))
    if train.shape != test.shape:
        raise InputError(f"{name} has training samples of shape {train.shape} but test samples of {test.shape}")
    unlearnable = set(test.targets.tolist()) - set(train.targets.tolist())
    if unlearnable:
        raise InputError(f"the class {classes[min(unlearnable)]!r} of {name} has test samples but no training samples")
    return DataSplits(name, train, test, train, classes)


def _hold_out_test(samples: Split, is_labelled: bool) -> tuple[Split, Split]:
    is_test = torch.zeros(len(samples), dtype=torch.bool)
    if is_labelled:
        is_test = held_out(samples.targets, seed=0, folds=1).any(0)
    return samples.take(~is_test), replace(samples.take(is_test), role="test")
