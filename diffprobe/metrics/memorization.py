"""Which generated samples copy a training sample."""

import hashlib
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.metrics.linalg import inner_products

NEIGHBOURS = 8


def nearest(queries: Tensor, chunks: Iterable[Tensor], count: int, mirrored: bool = False) -> tuple[Tensor, Tensor]:
    """L2 distances and rows (Q, count) of the nearest distinct samples in `chunks`, nearest first.

    With `mirrored`, a sample is as near as the nearer of itself and its mirror image.
    """
    flat, start, known = queries.flatten(1), 0, set()
    best, rows = flat.new_empty(len(flat), 0), torch.empty(len(flat), 0, dtype=torch.long, device=flat.device)
    for chunk in chunks:
        fresh = []
        for row, sample in enumerate(chunk.cpu().contiguous().numpy()):
            if (name := hashlib.sha256(sample.data).digest()) not in known:
                known.add(name)
                fresh.append(row)
        if fresh:
            ids = torch.tensor(fresh, device=flat.device)
            samples = (chunk if len(fresh) == len(chunk) else chunk[fresh]).to(flat.device)
            products = inner_products(flat, samples.flatten(1))
            if mirrored:
                torch.maximum(products, inner_products(flat, samples.flip(-1).flatten(1)), out=products)
            squared = torch.sub(samples.flatten(1).norm(dim=1).square(), products, alpha=2, out=products)
            near, where = squared.topk(min(count, len(ids)), largest=False)
            best, rows = torch.cat([best, near], 1), torch.cat([rows, start + ids[where]], 1)
            best, order = best.topk(min(count, best.shape[1]), largest=False)
            rows = rows.gather(1, order)
        start += len(chunk)
    return (best + flat.square().sum(1, keepdim=True)).clamp(min=0).sqrt(), rows


def pixel_copies(distances: Tensor) -> Tensor:
    """The rule of Gu et al. (2023): the nearest is closer than a third of the distance to the second.

    Near-duplicates would hide a copy, so the gap may also follow the first few neighbours.
    """
    return (3 * distances[:, :-1] < distances[:, 1:]).any(1)


def best_similarity(queries: Tensor, bank: Tensor) -> tuple[Tensor, Tensor]:
    """For descriptors (Q, D): the highest cosine similarity to `bank` (N, D), and its row."""
    distances, rows = nearest(F.normalize(queries), F.normalize(bank).split(2048), 1)
    return 1 - distances[:, 0].square() / 2, rows[:, 0]
