"""Classifiers on frozen features. Each sees the training split only, and reports on held-out parts of it."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.metrics.folds import held_out
from diffprobe.metrics.linalg import Standardiser, inner_products
from diffprobe.metrics.logistic import Regression
from diffprobe.randomness import keyed, stream

C_GRID = [4.0**power for power in range(-6, 6)]
CROSS_VALIDATED_UP_TO = 5000


@dataclass(frozen=True)
class Classifier:
    """`logits` maps (M, D) to (M, classes). `held_logits` are for the training rows `held`, unseen."""

    logits: Callable[[Tensor], Tensor]
    held: Tensor
    held_logits: Tensor
    c: float | None = None


def _decorrelate(x: Tensor, standardise: Standardiser) -> tuple[Tensor, Tensor]:
    """The standardised features in their eigenbasis with a column of ones, and that basis (R, D)."""
    wide = x.shape[1] > len(x)  # then the solution lies in the span of the samples
    sample = standardise(x[:: max(1, len(x) // (16 * x.shape[1]))])
    gram = inner_products(sample, sample) if wide else sample.T @ sample
    # The shift leaves the eigenvectors as they are. Without it, dead features make LAPACK return NaN.
    shifted, vectors = torch.linalg.eigh((gram / len(sample)).double() + torch.eye(len(gram), device=x.device))
    basis = vectors.T.float().contiguous()
    if wide:
        basis = F.normalize(basis[shifted - 1 > 1e-6 * shifted.max()] @ sample)
    rotated = x.new_ones(len(x), len(basis) + 1)
    for rows, into in zip(x.split(4096), rotated.split(4096), strict=True):
        into[:, :-1] = inner_products(standardise(rows), basis)
    return rotated, basis


def linear_probe(x: Tensor, labels: Tensor, classes: int, seed: int = 0, c: float | None = None) -> Classifier:
    """Logistic regression on standardised x (N, D). `c` is scikit-learn's C; by default it is searched.

    The search weakens the penalty until the held-out log-loss stops falling, then refits on all rows.
    """
    standardise = Standardiser(x)
    rotated, basis = _decorrelate(x, standardise)
    masks = held_out(labels, seed, 5 if len(x) <= CROSS_VALIDATED_UP_TO else 1)
    folds, held = masks.nonzero().T
    theta, held_logits = x.new_zeros(max(len(masks), 1), classes, len(basis) + 1), x.new_zeros(0, classes)
    penalty = 1 / (len(x) * (c or 1))
    if len(held):
        search = Regression(rotated, labels, ~masks / (~masks).sum(1, keepdim=True), theta)
        lowest = math.inf
        for candidate in (1 / (len(x) * option) for option in ([c] if c else C_GRID)):
            search.solve(candidate, tolerance=1e-4)
            logits = search.logits[folds, :, held]
            loss = float(F.cross_entropy(logits, labels[held]))
            gain = lowest - loss
            if gain > 0:
                lowest, penalty, theta, held_logits = loss, candidate, search.theta, logits
            # A strong penalty gains little at first, so a small gain only counts once it is weak.
            if gain < (2e-4 if candidate < 2e-3 else -2e-3):
                break
    final = Regression(rotated, labels, x.new_full((1, len(x)), 1 / len(x)), theta.mean(0, keepdim=True))
    final.solve(penalty, tolerance=2e-8)
    weight, bias = final.theta[0, :, :-1] @ basis, final.theta[0, :, -1]
    return Classifier(lambda z: F.linear(standardise(z), weight, bias), held, held_logits, 1 / (len(x) * penalty))


def knn_probe(x: Tensor, labels: Tensor, classes: int, neighbours: int = 20) -> Classifier:
    """A vote among the nearest by cosine on standardised features, held out by leaving each row out."""
    standardise = Standardiser(x)
    bank = F.normalize(standardise(x))
    neighbours = max(1, min(neighbours, len(x) // classes, len(x) - 1))

    def votes(queries: Tensor, own: Tensor | None = None) -> Tensor:
        parts = []
        for rows in torch.arange(len(queries), device=x.device).split(512):
            similarity = inner_products(F.normalize(standardise(queries[rows])), bank)
            if own is not None:
                similarity.scatter_(1, own[rows, None], -math.inf)
            nearness, nearest = similarity.topk(neighbours)
            ballots = 1 + nearness / (4 * neighbours)  # nearness only breaks ties
            parts.append(x.new_zeros(len(rows), classes).scatter_add_(1, labels[nearest], ballots))
        return torch.cat(parts)

    held = torch.randperm(len(x), generator=stream("knn"))[:10000].to(x.device)
    return Classifier(votes, held, votes(x[held], held))


def mlp_probe(x: Tensor, labels: Tensor, classes: int, seed: int = 0, width: int = 256) -> Classifier:
    """A two-layer ReLU network on x (N, D), stopped on a held-out fifth. x may lie on another device."""
    standardise, device = Standardiser(x), labels.device
    mask = held_out(labels, seed, 1).any(0).cpu()
    held, kept = mask.nonzero()[:, 0], (~mask).nonzero()[:, 0]
    with keyed(seed, "posterior probe"):
        network = nn.Sequential(nn.Linear(x.shape[1], width), nn.ReLU(), nn.Linear(width, classes)).to(device)
    rate = min(3e-3, 0.02 / math.sqrt(x.shape[1]))
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)

    @torch.no_grad()
    def logits(z: Tensor, rows: Tensor | None = None) -> Tensor:
        parts = z.split(1024) if rows is None else (z[part] for part in rows.split(1024))
        return torch.cat([network(standardise(part.to(device))) for part in parts])

    best, best_epoch, weights = -1.0, 0, network.state_dict()
    for epoch in range(100):
        for rows in kept[torch.randperm(len(kept), generator=stream(seed, epoch))].split(128):
            with torch.enable_grad():
                F.cross_entropy(network(standardise(x[rows].to(device))), labels[rows]).backward()
            optimiser.step()
            optimiser.zero_grad()
        score = float((logits(x, held).argmax(1) == labels[held]).sum()) if len(held) else epoch
        if score > best:
            best, best_epoch, weights = score, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= max(3, min(20, 20000 // len(kept))):
            break
    network.load_state_dict(weights)
    return Classifier(logits, held.to(device), logits(x, held))
