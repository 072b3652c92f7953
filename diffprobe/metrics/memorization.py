"""Which generated samples copy a training sample."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.datasets import Split
from diffprobe.metrics.neighbours import RunningBest
from diffprobe.workarounds.products import inner_products

NEIGHBOURS = 8


@dataclass(frozen=True)
class Copies:
    """For each of some samples: whether it is `copied` (B,), and the row of its `nearest` training sample (B,)."""

    copied: Tensor
    nearest: Tensor


CopyRule = Callable[[Tensor], Copies]


@dataclass(frozen=True)
class PixelRule:
    """The rule of Gu et al. (2023): the nearest training sample is closer than a third of the distance to the next."""

    training: Split
    mirrored: bool = False

    def __call__(self, samples: Tensor) -> Copies:
        chunk_size = max(1, min(2048, 2**24 // samples[0].numel()))
        distances, rows = nearest(samples, self.training.chunks(chunk_size), NEIGHBOURS, self.mirrored)
        # Near-duplicates would hide a copy, so the gap may also follow any of the first few neighbours.
        copied = (3 * distances[:, :-1] < distances[:, 1:]).any(1)
        return Copies(copied.cpu(), rows[:, 0].cpu())


@dataclass(frozen=True)
class DescriptorRule:
    """The rule of Zhang et al. (2023): a cosine similarity above `threshold` to some training image.

    `bank` (V, N, D) describes the N training images, as they are and perhaps mirrored.
    """

    describe: Callable[[Tensor], Tensor]
    bank: Tensor
    threshold: float

    def __call__(self, samples: Tensor) -> Copies:
        similarity, rows = best_similarity(self.describe(samples).cpu(), self.bank.flatten(0, 1))
        return Copies(similarity > self.threshold, rows % self.bank.shape[1])


def nearest(queries: Tensor, chunks: Iterable[Tensor], count: int, mirrored: bool = False) -> tuple[Tensor, Tensor]:
    """L2 distances and rows (Q, count) of the nearest distinct samples in `chunks`, nearest first.

    With `mirrored`, a sample is as near as the nearer of itself and its mirror image.
    """
    flat = queries.flatten(1)
    best = RunningBest(flat, count, largest=False)
    for samples, rows in _without_duplicates(chunks):
        gaps = _squared_distances_less_own_norm(flat, samples.to(flat.device), mirrored)
        near, where = gaps.topk(min(count, len(rows)), largest=False)
        best.add(near, rows.to(flat.device)[where])
    return (best.values + flat.square().sum(1, keepdim=True)).clamp(min=0).sqrt(), best.rows


def _without_duplicates(chunks: Iterable[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each chunk's samples that have not come before, with their rows among all."""
    known = set()
    start = 0
    for chunk in chunks:
        fresh = []
        for row, sample in enumerate(chunk.cpu().contiguous().numpy()):
            content = hashlib.sha256(sample.data).digest()
            if content not in known:
                known.add(content)
                fresh.append(row)
        if fresh:
            yield (chunk if len(fresh) == len(chunk) else chunk[fresh]), start + torch.tensor(fresh)
        start += len(chunk)


def _squared_distances_less_own_norm(flat: Tensor, samples: Tensor, mirrored: bool) -> Tensor:
    """|s|^2 - 2 q.s for queries (Q, D) and samples (N, ...). The missing |q|^2 does not change the order."""
    products = inner_products(flat, samples.flatten(1))
    if mirrored:
        torch.maximum(products, inner_products(flat, samples.flip(-1).flatten(1)), out=products)
    return torch.sub(samples.flatten(1).norm(dim=1).square(), products, alpha=2, out=products)


def best_similarity(queries: Tensor, bank: Tensor) -> tuple[Tensor, Tensor]:
    """For descriptors (Q, D): the highest cosine similarity to `bank` (N, D), and its row."""
    distances, rows = nearest(F.normalize(queries), F.normalize(bank).split(2048), 1)
    return 1 - distances[:, 0].square() / 2, rows[:, 0]
