"""The class-specific signal-to-noise ratio."""

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.metrics.uncertainty import Estimate, ratio_of_means
from diffprobe.randomness import keyed


def class_basis(samples: Tensor, rank: int = 5) -> Tensor:
    """The top right singular vectors (D, rank) of one class's uncentred samples (N, D); zero beyond N."""
    if min(samples.shape) <= 256:
        vectors = torch.linalg.svd(samples, full_matrices=False).Vh.T
    else:
        with keyed("class basis"):
            vectors = torch.svd_lowrank(samples.cpu(), q=rank + 27, niter=4)[2]
    return F.pad(vectors[:, :rank], (0, max(0, rank - vectors.shape[1])))


def csnr(posterior: Tensor, labels: Tensor, bases: Tensor) -> Estimate:
    """Equation 8 for estimates (N, D) with classes (N,) and orthonormal bases (classes, D, rank)."""
    columns = bases.double().transpose(0, 1).flatten(1)
    parts = [(part.double() @ columns).square() for part in posterior.split(1024)]
    energy = torch.cat(parts).view(len(labels), len(bases), -1).sum(2)
    own = F.one_hot(labels, len(bases)).bool()
    return ratio_of_means((energy * own).sum(1), (energy * ~own).sum(1))
