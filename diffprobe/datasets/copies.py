"""Which samples are copies of each other: the same, mirrored, or the same picture saved again with some loss.

Only samples of one class are compared, because a copy under another label gives no answer away.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.datasets.splits import Split
from diffprobe.datasets.subsets import first_of_each
from diffprobe.randomness import stream

# Two images are one picture if they differ by less than this share of their contrast.
_TOLERANCE = 0.15
_FEW = 0.01
_THUMBNAIL_SIDE = 4
_BLOCK = 512


def find_originals(*splits: Split) -> Tensor:
    """(N,) for all the splits' samples in turn: the number of the first sample that each one copies, or its own."""
    sketches = torch.cat([_sketch(chunk) for split in splits for chunk in split.chunks(_BLOCK)])
    labels = torch.cat([split.targets for split in splits])
    pairs = _candidate_pairs(sketches, labels)
    distance = torch.cat([_distance(*(_samples(splits, rows) for rows in some.T)) for some in pairs.split(_BLOCK)])
    exact = _first_of_each_group(pairs[distance == 0], len(labels))
    alike = _first_of_each_group(pairs[distance < _TOLERANCE], len(labels))
    alike = torch.where(_is_most_of_its_class(alike, exact, labels), exact, alike)
    # Any large set has a few different pictures that look the same. Those few are not worth changing a split for.
    return alike if (alike != exact).float().mean() > _FEW else exact


def _is_most_of_its_class(groups: Tensor, exact: Tensor, labels: Tensor) -> Tensor:
    """(N,). Where most of a class's different pictures are alike, that is just what the class looks like."""
    is_distinct = exact == torch.arange(len(labels))
    _, classes = labels.unique(return_inverse=True)
    group_size = groups.bincount(is_distinct, minlength=len(labels))[groups]
    return 2 * group_size > classes.bincount(is_distinct)[classes]


def _sketch(x: Tensor) -> Tensor:
    """A few numbers for each sample, which mirroring leaves as they are. The last is an image's contrast."""
    if x.ndim != 4:
        directions = torch.randn(x[0].numel(), 8, dtype=torch.float64, generator=stream("sketch"))
        return F.pad((x.flatten(1).double() @ directions).float(), (0, 1))
    thumbnail = F.adaptive_avg_pool2d(x, _THUMBNAIL_SIDE)
    mirrored = thumbnail.flip(-1)
    halves = [
        (thumbnail + mirrored)[..., : _THUMBNAIL_SIDE // 2],
        (thumbnail - mirrored).abs()[..., : _THUMBNAIL_SIDE // 2],
    ]
    return torch.cat([torch.cat(halves, -1).flatten(1) / 2, _contrast(x)[:, None]], 1)


def _contrast(x: Tensor) -> Tensor:
    return (x - x.mean((2, 3), keepdim=True)).flatten(1).norm(dim=1) / x[0].numel() ** 0.5


def _candidate_pairs(sketches: Tensor, labels: Tensor) -> Tensor:
    """(P, 2): each sample with the most similar earlier one, in an order that brings copies near each other."""
    weights = torch.rand(sketches.shape[1], dtype=torch.float64, generator=stream("order"))
    order = (sketches.double() @ weights).argsort(stable=True)
    order = order[labels[order].argsort(stable=True)]
    pairs = []
    for start in range(0, len(order), _BLOCK):
        first = max(start - _BLOCK, 0)
        rows = order[start : start + _BLOCK]
        earlier = order[first : start + _BLOCK]
        gaps = torch.cdist(sketches[rows].double(), sketches[earlier].double()) / sketches.shape[1] ** 0.5
        is_excluded = torch.ones_like(gaps, dtype=torch.bool).triu(start - first) | (
            labels[rows, None] != labels[earlier]
        )
        gap, nearest = gaps.masked_fill_(is_excluded, torch.inf).min(1)
        is_near = gap <= _TOLERANCE / 2 * sketches[rows, -1] + 1e-5
        pairs.append(torch.stack([rows, earlier[nearest]], 1)[is_near])
    return torch.cat(pairs)


def _samples(splits: tuple[Split, ...], numbers: Tensor) -> Tensor:
    x = torch.empty(len(numbers), *splits[0].shape)
    for split in splits:
        is_here = (numbers >= 0) & (numbers < len(split))
        x[is_here] = split.samples(numbers[is_here])
        numbers = numbers - len(split)
    return x


def _distance(a: Tensor, b: Tensor) -> Tensor:
    """(P,), as a share of the contrast. Vectors are either the same or far apart."""
    if a.ndim != 4 or not len(a):
        return (a != b).flatten(1).any(1).float()
    gap = torch.minimum((a - b).flatten(1).norm(dim=1), (a - b.flip(-1)).flatten(1).norm(dim=1))
    return gap / a[0].numel() ** 0.5 / _contrast(a).clamp(min=1e-12)


def _first_of_each_group(pairs: Tensor, count: int) -> Tensor:
    """(count,): the lowest number in each sample's chain of `pairs`. A sample leads one pair at most."""
    root = torch.arange(count)
    root[pairs[:, 0]] = pairs[:, 1]
    while not torch.equal(root, root[root]):
        root = root[root]
    return first_of_each(root)
