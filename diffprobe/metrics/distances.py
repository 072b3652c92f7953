"""How far two sets of features lie apart."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.metrics.linalg import inner_products
from diffprobe.randomness import stream


def unit_directions(dimension: int, count: int = 512, seed: int = 0) -> Tensor:
    return F.normalize(torch.randn(count, dimension, generator=stream(seed, "directions")))


def sliced_wasserstein(a: Tensor, b: Tensor, directions: Tensor) -> float:
    """The mean over `directions` (P, D) of the squared 2-Wasserstein distance between a and b, both (N, D)."""

    def ordered(x: Tensor) -> Tensor:
        lines = inner_products(directions.to(x), x)
        return torch.from_numpy(np.sort(lines.numpy())) if x.is_cpu else lines.sort().values  # numpy's is faster

    return float(ordered(a).sub_(ordered(b)).square_().mean(1).double().mean())


def linear_cka(a: Tensor, b: Tensor) -> float:
    """Centred kernel alignment of a (N, C) and b (N, D): 1 if one is a rotation of the other, 0 if constant."""
    a, b = (x.double() - x.double().mean(0) for x in (a, b))
    scale = (a.T @ a).norm() * (b.T @ b).norm()
    return float((a.T @ b).square().sum() / scale) if scale > 0 else 0.0
